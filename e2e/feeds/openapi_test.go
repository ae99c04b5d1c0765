package feeds

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

// An api is the OpenAPI document, and the routes that have given a valid 2xx.
type api struct {
	*openapi3.T
	t    *testing.T
	seen map[string]bool // by "tag METHOD path"
}

func loadAPI(t *testing.T) *api {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(rig.Root(t), "docs", "openapi.yaml"))
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return &api{doc, t, map[string]bool{}}
}

// operations returns them by "METHOD path".
func (a *api) operations() map[string]*openapi3.Operation {
	all := map[string]*openapi3.Operation{}
	for path, item := range a.Paths.Map() {
		for method, operation := range item.Operations() {
			all[method+" "+path] = operation
		}
	}
	return all
}

// conform checks JSON against a schema, and that the schema names every member.
func (a *api) conform(what string, schema *openapi3.SchemaRef, data []byte) {
	a.t.Helper()
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		a.t.Fatalf("%s: %v", what, err)
	}
	if err := errors.Join(schema.Value.VisitJSON(value), undocumented(schema.Value, value)); err != nil {
		a.t.Errorf("%s: %.1000v", what, err)
	}
}

// undocumented is the check that the document cannot ask for, since clients
// must accept the members of later releases.
func undocumented(schema *openapi3.Schema, value any) (err error) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			err = errors.Join(err, undocumented(schema.Items.Value, item))
		}
	case map[string]any:
		for name, member := range value {
			if s := memberSchema(schema, name); s != nil {
				err = errors.Join(err, undocumented(s.Value, member))
			} else if schema.AdditionalProperties.Has == nil {
				err = errors.Join(err, fmt.Errorf("the member %q is not documented", name))
			}
		}
	}
	return err
}

func memberSchema(schema *openapi3.Schema, name string) *openapi3.SchemaRef {
	for _, part := range schema.AllOf {
		if s := memberSchema(part.Value, name); s != nil {
			return s
		}
	}
	if s := schema.Properties[name]; s != nil {
		return s
	}
	return schema.AdditionalProperties.Schema
}

// An endpoint is a server that should have the routes with a tag.
type endpoint struct{ tag, url, token string }

func (e endpoint) send(t *testing.T, route, body string) (status int, mediaType string, reply []byte) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, e.url+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+e.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if reply, err = io.ReadAll(response.Body); err != nil {
		t.Fatal(err)
	}
	mediaType, _, _ = mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode, mediaType, reply
}

// call sends a request, such as "GET /path?query", and holds it and its answer
// against the document.
func (a *api) call(e endpoint, request, body string, want int) string {
	a.t.Helper()
	route, _, _ := strings.Cut(request, "?")
	status, mediaType, reply := e.send(a.t, request, body)
	operation := a.operations()[route]
	documented := operation.Responses.Status(status)
	if status != want || documented == nil {
		a.t.Fatalf("%s of the %s: got %d %.300s, want %d and that it be documented", request, e.tag, status, reply, want)
	}
	switch content := documented.Value.Content[mediaType]; {
	case content == nil && len(reply) > 0:
		a.t.Errorf("%s: %d in %q is not documented", request, status, mediaType)
	case mediaType == "application/json":
		a.conform(request, content.Schema, reply)
	}
	if status/100 == 2 {
		if a.seen[e.tag+" "+route] = true; body != "" {
			a.conform("the body of "+request, operation.RequestBody.Value.Content["application/json"].Schema, []byte(body))
		}
	}
	return string(reply)
}

func TestTheOpenAPIDocumentHasEveryRouteInTheSource(t *testing.T) {
	t.Parallel()
	var routes []string
	for _, dir := range []string{"internal/agent", "publish", "internal/hub", "internal/why"} {
		files, _ := filepath.Glob(filepath.Join(rig.Root(t), dir, "*.go"))
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range regexp.MustCompile(`Handle(?:Func)?\("([A-Z]+ /[^"{]*)`).FindAllSubmatch(source, -1) {
				if route := string(m[1]); route != "GET /ui/" { // the page's own files
					routes = append(routes, route)
				}
			}
		}
	}
	slices.Sort(routes)
	if routes, want := slices.Compact(routes), slices.Sorted(maps.Keys(loadAPI(t).operations())); !slices.Equal(routes, want) {
		t.Errorf("the source has\n%q\nand the document\n%q", routes, want)
	}
}

func TestTheOpenAPIDocumentIsTrue(t *testing.T) {
	t.Parallel()
	a, feedsAddr, tokenFile := loadAPI(t), rig.FreeAddr(t), rig.WriteFile(t, "token", "token")
	hub := endpoint{"hub", rig.Serve(t, rig.Command(t, "hub", "--feeds-listen", feedsAddr, "--token-file", tokenFile, "--stale-after=2m")).URL, "token"}
	feeds := endpoint{tag: "feeds", url: "http://" + feedsAddr}

	// A receiver needs nothing of ours.
	received := make(chan []byte, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && len(received) == 0 {
			received <- body
		}
	}))
	t.Cleanup(receiver.Close)
	ends := rig.Start(t, exec.Command("sleep", "300"))
	agent := endpoint{tag: "agent", url: rig.Serve(t, rig.Command(t, "agent", "--discover=none", "--node-name=real", "--interval=250ms", "--state-dir", t.TempDir(),
		pidFlag("ends", ends), pidFlag("stays", rig.Start(t, exec.Command("sleep", "300"))),
		"--heartbeat-interval=250ms", "--token-file", tokenFile, "--heartbeat-url", hub.url, "--heartbeat-url", receiver.URL)).URL}
	a.conform("an agent's heartbeat", a.Components.Schemas["Heartbeat"], <-received)
	ends.Kill()

	// What this machine may lack: applications, disks, and each of the reasons.
	busy := metrictest.Busy(3)
	busy.Containers[0].Parent, busy.Containers[0].Disks = "host", []metric.Disk{{Device: "sda"}}
	defs := slices.Collect(metric.NodeCatalogue().All())
	for i, reason := range metric.Reasons() {
		defs[i].Set(&busy.Node.Metrics, metric.Absent(reason))
	}
	encode := func(v any) string {
		data, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	a.conform("a full snapshot", a.Components.Schemas["Snapshot"], []byte(encode(busy)))
	heartbeat := busy.Heartbeat()
	heartbeat.AgentID, heartbeat.Seq = "agent", 1
	heartbeat.Findings = []metric.Finding{{
		Kind: metric.KindOOMKill, Container: "a", Runtime: metric.YARN, Name: "a", App: "etl", Queue: "q", Start: busy.Time, End: busy.Time,
		Text: "a was killed.", Culprits: []string{"b"}, CulpritNames: []string{"b"}, LimitCgroup: "/pod",
	}}
	a.call(hub, "POST /api/v1/heartbeat", encode(heartbeat), 204)

	for _, c := range []struct {
		endpoint
		request, text string
	}{{agent, "GET /api/v1/finished", `"ends"`}, {hub, "GET /watcher", `"real"`}, {hub, "GET /api/v1/apps", `"shop-`}} {
		rig.WaitFor(t, c.text+" in "+c.request, func() error {
			if reply := a.call(c.endpoint, c.request, "", 200); !strings.Contains(reply, c.text) {
				return errors.New(reply)
			}
			return nil
		})
	}
	rig.WaitFor(t, "the history", func() error {
		_, err := rig.Get(agent.url + "/api/v1/history?container=ends")
		return err
	})
	for _, e := range []endpoint{hub, feeds} {
		for _, route := range []string{"POST /extender/filter", "POST /extender/prioritize"} {
			a.call(e, route, `{"Pod":{},"Nodes":null,"NodeNames":["real","unknown"]}`, 200)
			a.call(e, route, `{"Pod":{},"Nodes":{"items":[{"metadata":{"name":"real"}}]},"NodeNames":null}`, 200)
			a.call(e, route, "{}", 400)
		}
	}
	a.call(hub, "POST /api/v1/heartbeat", encode(heartbeat), 409)
	a.call(hub, "POST /api/v1/heartbeat", "{}", 400)
	a.call(hub, "POST /api/v1/usage", `{"version":1,"node":"n","batches":[{"seq":1,"run":"r"}]}`, 204)
	a.call(hub, "POST /api/v1/usage", "{}", 400)
	a.call(hub, "POST /api/v1/containers?node="+busy.Node.Name, encode(busy), 204)
	a.call(hub, "GET /api/v1/containers?node=unknown", "", 404)
	a.call(hub, "GET /watcher?host=unknown", "", 404)
	a.call(hub, "GET /api/v1/nodes?limit=10001", "", 400)
	a.call(agent, "GET /api/v1/finished?limit=10001", "", 400)

	guarded := rig.Serve(t, rig.Command(t, "agent", "--discover=none", "--api-token-file", tokenFile)).URL
	a.call(endpoint{"agent", guarded, "wrong"}, "GET /api/v1/finished", "", 401)
	a.call(endpoint{"agent", guarded, "token"}, "GET /api/v1/finished", "", 200)

	for route, operation := range a.operations() {
		for _, e := range []endpoint{agent, hub, feeds} {
			a.exercise(e, route, operation)
		}
	}
}

// exercise checks that e has the route if and only if the tags say so, guarded
// as the document says and with all of its parameters.
func (a *api) exercise(e endpoint, route string, operation *openapi3.Operation) {
	a.t.Helper()
	if !slices.Contains(operation.Tags, e.tag) {
		if status, _, _ := e.send(a.t, route, ""); status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			a.t.Errorf("%s is not tagged %s, and gives %d there", route, e.tag, status)
		}
		return
	}
	if e.token != "" {
		open := operation.Security != nil && len(*operation.Security) == 0
		a.call(endpoint{e.tag, e.url, "wrong"}, route, "", map[bool]int{true: 200, false: 401}[open])
	}
	parameters := operation.Parameters
	if !strings.HasPrefix(route, "GET ") {
		parameters = nil // the caller sends those, with a body
	} else if len(parameters) == 0 || !parameters[0].Value.Required {
		a.call(e, route, "", 200)
	}
	for _, p := range parameters {
		value := map[string]string{"integer": "1", "boolean": "false", "string": "real"}[p.Value.Schema.Value.Type.Slice()[0]]
		if example, ok := p.Value.Schema.Value.Example.(string); ok {
			value = example
		} else if p.Value.Name == "sort" {
			value = "-containers"
		}
		a.call(e, route+"?"+p.Value.Name+"="+value, "", 200)
	}
	if !a.seen[e.tag+" "+route] {
		a.t.Errorf("nothing tests %s of the %s", route, e.tag)
	}
}

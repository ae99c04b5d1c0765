package names

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// serveAPI returns the options for a TLS server that handler answers on.
func serveAPI(t *testing.T, handler http.HandlerFunc) APIOptions {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	return APIOptions{
		URL: server.URL, NodeName: "n1", TokenFile: write(t, dir+"/token", "secret-1\r\n"),
		CAFile: write(t, dir+"/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
	}
}

func podJSON(name, containerID, version string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":%[1]q,"resourceVersion":%q},"spec":{"initContainers":[{"name":"c"}]},
		"status":{"initContainerStatuses":[{"name":"c","containerID":"cri-o://%s"}]}}`, name, version, containerID)
}

func TestCapturedPodList(t *testing.T) {
	list, err := os.Open("testdata/pods.json")
	if err != nil {
		t.Fatal(err)
	}
	defer list.Close()
	a := APIServer(APIOptions{}).(*apiServer)
	if a.pods, a.version, err = parsePodList(list, []string{"app", "absent"}); err != nil || len(a.pods.byUID) != 3 {
		t.Fatalf("got %+v, %v", a.pods, err)
	}
	a.publish(func() {})
	got := decorated(a, metric.Kubernetes, "8755f90a7ad2ffd3e056822f8be11b920cb674ffe65f9a2881c54f19cdd0c99e")
	labels := map[string]string{
		"image": "localhost/load:1", "pod_uid": "d55401a0-fd8e-4f87-b890-f9db97e49417", "qos": "burstable",
		"cpu_limit": "200m", "memory_limit": "128Mi", "app": "load", "pod_owner": "daemonset/load",
	}
	if got.Name != "load" || got.App != "load-c84hl" || got.Queue != "default" || !maps.Equal(got.Labels, labels) ||
		got.AllocatedVCores != metric.Of(0.05) || got.AllocatedMemoryBytes != metric.Of(32<<20) {
		t.Errorf("got %+v", got)
	}
	got = decorated(a, metric.Kubernetes, "13b20a3987edab6ffce1a7c80779927ad71d86ef32526ccd676bc07225501cae")
	if got.App != "besteffort" || got.AllocatedVCores != metric.Absent(metric.Unlimited) {
		t.Errorf("got %+v", got)
	}
}

func TestWatchResumesAndRelists(t *testing.T) {
	t.Parallel()
	var opts atomic.Pointer[APIOptions]
	var log logs
	script := []struct{ want, answer string }{
		{"secret-1 list 0", `{"items":[` + podJSON("listed", id("a"), "5") + `],"metadata":{"resourceVersion":"10"}}`},
		{"secret-1 watch 10", `{"type":"ADDED","object":` + podJSON("added", id("b"), "11") + `}
			{"type":"DELETED","object":` + podJSON("listed", id("a"), "12") + `}
			{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"20"}}}`},
		{"secret-2 watch 20", `{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old"}}`},
		{"secret-2 list 0", `{"metadata":{"resourceVersion":"30"},"items":[` + podJSON("relisted", id("c"), "29") + `]}`},
		{"secret-2 watch 30", ""},
	}
	var source Source
	var step atomic.Int32
	o := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		i := step.Add(1) - 1
		verb := map[string]string{"": "list", "true": "watch"}[r.FormValue("watch")]
		got := fmt.Sprint(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), " ", verb, " ", r.FormValue("resourceVersion"))
		if got != script[i].want || r.FormValue("fieldSelector") != "spec.nodeName=n1" {
			t.Errorf("request %d is %s for %s, want %s", i, got, r.URL, script[i].want)
		}
		switch i {
		case 1:
			write(t, opts.Load().TokenFile, "secret-2")
		case 2:
			if deleted, added := decorated(source, metric.Kubernetes, id("a")), decorated(source, metric.Kubernetes, id("b")); deleted.App != "" || added.App != "added" {
				t.Errorf("after the events: %+v and %+v", deleted, added)
			}
		case 4:
			<-r.Context().Done()
		}
		fmt.Fprint(w, script[i].answer)
	})
	o.Logger = log.logger()
	opts.Store(&o)
	source = APIServer(o)
	start(t, source)
	nodetest.WaitFor(t, "the script has played", func() bool { return int(step.Load()) == len(script) })
	if got := decorated(source, metric.Kubernetes, id("c")); got.App != "relisted" || log.String() != "" {
		t.Errorf("got %+v, and the log %q", got, log.String())
	}
}

func TestWhatFollowsAWatchThatFails(t *testing.T) {
	t.Parallel()
	const bookmark = `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"20"}}}`
	for name, c := range map[string]struct {
		status int
		body   string
		cut    bool
		next   string // the version that the next request asks for; a list asks for 0
		logged bool
	}{
		"cut between events":    {status: 200, body: bookmark, cut: true, next: "20"},
		"cut within an event":   {status: 200, body: bookmark + `{"type":"ADD`, cut: true, next: "20"},
		"ended within an event": {status: 200, body: bookmark + `{"type":"ADD`, next: "20"},
		"malformed event":       {status: 200, body: bookmark + `{"type":]`, next: "0", logged: true},
		"version expired":       {status: 410, next: "0"},
		"version too large":     {status: 504, next: "0", logged: true},
		"overloaded":            {status: 429, next: "10", logged: true},
		"overloaded, as event":  {status: 200, body: `{"type":"ERROR","object":{"code":429}}`, next: "10", logged: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log logs
			var step atomic.Int32
			next := make(chan string, 1)
			opts := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
				switch step.Add(1) {
				case 1:
					fmt.Fprint(w, `{"metadata":{"resourceVersion":"10"}}`)
				case 2:
					w.WriteHeader(c.status)
					fmt.Fprint(w, c.body)
					if w.(http.Flusher).Flush(); c.cut {
						panic(http.ErrAbortHandler)
					}
				case 3:
					next <- r.FormValue("resourceVersion")
					<-r.Context().Done()
				}
			})
			opts.Logger = log.logger()
			start(t, APIServer(opts))
			if got := <-next; got != c.next || (log.String() != "") != c.logged {
				t.Errorf("the next request is from version %s, want %s; the log has %q", got, c.next, log.String())
			}
		})
	}
}

func TestTokenGoesNowhereElse(t *testing.T) {
	var reached atomic.Int32
	elsewhere := serveAPI(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	opts := serveAPI(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	untrusted, broken := elsewhere, elsewhere
	untrusted.CAFile = ""
	broken.TokenFile = write(t, t.TempDir()+"/token", "secret\nsecret")
	for want, opts := range map[string]APIOptions{"307": opts, "certificate": untrusted, "invalid header": broken} {
		if err := APIServer(opts).Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if reached.Load() > 0 {
		t.Error("a request reached the other server")
	}
}

func TestRefusalIsLoggedWithItsCause(t *testing.T) {
	var log logs
	opts := serveAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"kind":"Status","message":"pods is forbidden","code":403}`, http.StatusForbidden)
	})
	opts.Logger = log.logger()
	start(t, APIServer(opts))
	nodetest.WaitFor(t, "the refusal is logged", func() bool { return strings.Contains(log.String(), "pods is forbidden") })
}

func TestQuantities(t *testing.T) {
	for text, want := range map[string]float64{"0": 0, "50m": 0.05, "1.5": 1.5, "100u": 1e-4, "1k": 1e3, "129M": 129e6, "1e3": 1e3, "1E": 1e18, "1.5Gi": 1.5 * (1 << 30)} {
		if got := parseRequest(text); got != metric.Of(want) {
			t.Errorf("%s is %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{"Mi", "-1", "1K", "1mi", "NaN", "0x10", "1e999", "1e3m"} {
		if got := parseRequest(text); got != metric.Absent(metric.Malformed) {
			t.Errorf("%s is %v", text, got)
		}
	}
}

func TestLabelsMustStayApart(t *testing.T) {
	if err := CheckLabels([]string{"app", "app.kubernetes.io/name"}); err != nil {
		t.Error(err)
	}
	for _, keys := range [][]string{{"a.b", "a/b"}, {"pod-uid"}, {"*"}} {
		if CheckLabels(keys) == nil {
			t.Errorf("%q is accepted", keys)
		}
	}
}

func FuzzAPIAnswers(f *testing.F) {
	f.Add(`{"metadata":{"resourceVersion":"1"},"items":[` + podJSON("p\u202e", id("a"), "1") + `]}`)
	f.Add(`{"type":"MODIFIED","object":` + podJSON("p", id("a"), "1") + `}{"type":"ERROR","object":null}`)
	f.Add("1.5Gi")
	f.Fuzz(func(t *testing.T, body string) {
		a := APIServer(APIOptions{Labels: []string{"app"}}).(*apiServer)
		a.pods, _, _ = parsePodList(strings.NewReader(body), a.opts.Labels)
		_ = a.readEvents(strings.NewReader(body), func() {})
		a.publish(func() {})
		for _, e := range a.index {
			if !metric.Printable(e.name) || !metric.Printable(e.app) || !metric.Printable(e.labels["app"]) {
				t.Errorf("not clean: %+v", e)
			}
		}
		if n, ok := parseRequest(body).Float(); ok && n < 0 {
			t.Errorf("%q is %v", body, n)
		}
	})
}

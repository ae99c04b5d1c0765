package yarn

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func containerJSON(seq, vcores int) string {
	return fmt.Sprintf(`{"id":%q,"state":"RUNNING","user":"ana","totalMemoryNeededMB":512,"totalVCoresNeeded":%d}`, testID(seq), vcores)
}

func TestEveryShapeOfAListOfContainers(t *testing.T) {
	one, plain := containerJSON(1, 2), allocation{"ana", metric.Of(2), metric.Of(512 << 20)}
	list := func(fields string) string {
		return `{"containers":{"container":[{"id":"` + testID(1) + `",` + fields + `}]}}`
	}
	for reply, want := range map[string]allocation{
		`{"containers":{"container":[` + one + `]}}`: plain,
		`{"containers":{"container":` + one + `}}`:   plain,
		`{"containers": [` + one + `]}`:              plain,
		`{"container":` + one + `}`:                  plain,
		`{"containers":null}`:                        {},
		`{"containers":""}`:                          {},
		`{"containers":{}}`:                          {},
		`{}`:                                         {},

		list(`"user":1234,"totalVCoresNeeded":"2"`): {user: "1234", vcores: metric.Of(2)},
		list(`"user":"a\n","totalVCoresNeeded":-1`): {user: metric.Clean("a\n"), vcores: metric.Absent(metric.Malformed)},
	} {
		if got, err := decodeContainers([]byte(reply)); err != nil || got[testID(1)] != want {
			t.Errorf("%s: got %v, %v, want %v", reply, got, err, want)
		}
	}
	for _, reply := range []string{"", "<html>", `{"apps":[]}`, `{"containers":[1]}`} {
		if got, err := decodeContainers([]byte(reply)); err == nil {
			t.Errorf("%.50s: got %v, want an error", reply, got)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(`{"containers":{"container":[` + containerJSON(1, 2) + `]}}`))
	f.Add([]byte(`{"nodeInfo":{"totalVCoresAllocatedContainers":"8","totalPmemAllocatedContainersMB":8192}}`))
	f.Add([]byte(`{"queue":"root.etl","clusterInfo":{"haState":"STANDBY"}}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if queue, _ := decodeApplication(reply); !metric.Printable(queue.queue) || !metric.Printable(queue.name) {
			t.Fatalf("accepted the queue %+v", queue)
		}
		if state, _ := decodeState(reply); !metric.Printable(state) {
			t.Fatalf("accepted the state %q", state)
		}
		check := func(a allocation) {
			vcores, known := a.vcores.Float()
			if memory, _ := a.memoryBytes.Float(); known && vcores <= 0 || memory < 0 || !metric.Printable(a.user) {
				t.Fatalf("accepted %+v", a)
			}
		}
		capacity, _ := decodeCapacity(reply)
		check(capacity)
		containers, _ := decodeContainers(reply)
		for _, a := range containers {
			check(a)
		}
	})
}

// A fakeNodeManager answers with no network, so that time can be simulated.
type fakeNodeManager struct {
	mu       sync.Mutex
	vcores   map[int]int // by container
	status   int
	requests []string
}

func (f *fakeNodeManager) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	resource := strings.TrimPrefix(r.URL.Path, "/ws/v1/node/")
	f.requests = append(f.requests, strings.Replace(resource, "containers/"+testID(0)[:len(testID(0))-1], "#", 1))
	status, body := http.StatusNotFound, ""
	var all []string
	for seq, vcores := range f.vcores {
		if all = append(all, containerJSON(seq, vcores)); resource == "containers/"+testID(seq) {
			status, body = f.status, `{"container":`+containerJSON(seq, vcores)+`}`
		}
	}
	switch resource {
	case "info":
		status, body = f.status, `{"nodeInfo":{"totalVCoresAllocatedContainers":24,"totalPmemAllocatedContainersMB":4096}}`
	case "containers":
		status, body = f.status, `{"containers":{"container":[`+strings.Join(all, ",")+`]}}`
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
}

func TestAllocationsFollowTheNodeManagerWithFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		n, err := Load(*complete(Options{URL: "http://nm.invalid", Logger: slog.New(slog.NewTextHandler(&log, nil))}))
		if err != nil {
			t.Fatal(err)
		}
		nm := &fakeNodeManager{vcores: map[int]int{1: 2}, status: http.StatusOK}
		n.poller.client.HTTP.Transport, n.poller.listContainers = nm, true
		running := []int{1}
		look := func() (got string) {
			var inventory monitor.Inventory
			for _, seq := range running {
				inventory.Targets = append(inventory.Targets, monitor.Target{Identity: metric.Identity{ID: testID(seq), Runtime: metric.YARN}})
			}
			n.Decorate(&inventory)
			for _, target := range inventory.Targets {
				got += fmt.Sprintf("%s:%v ", target.User, target.AllocatedVCores)
			}
			return fmt.Sprint(got, "of ", inventory.YARN.VCores)
		}
		after := func(seconds int, change func(), want, wantRequests string) {
			t.Helper()
			nm.mu.Lock()
			change()
			nm.mu.Unlock()
			look()
			time.Sleep(time.Duration(seconds)*time.Second + time.Millisecond)
			synctest.Wait()
			nm.mu.Lock()
			defer nm.mu.Unlock()
			if got, requests := look(), strings.Join(nm.requests, " "); got != want || requests != wantRequests {
				t.Errorf("got %q after %q, want %q after %q", got, requests, want, wantRequests)
			}
			nm.requests = nil
		}
		if got := look(); got != ":warming_up of unsupported" {
			t.Errorf("before the first answer: got %s", got)
		}
		go n.poller.run(t.Context(), func() {})
		after(10, func() {}, "ana:2 of 24", "info containers")
		after(10, func() { nm.vcores[2], running = 1, []int{1, 2, 3} }, "ana:2 ana:1 :unsupported of 24", "#2 #3")
		after(10, func() { nm.vcores[1], running = 4, []int{1} }, "ana:4 of 24", "info containers")
		if !slices.Contains(n.Settings(), Setting{keyVCores, "24", originNodeManager}) {
			t.Errorf("the settings lack the live vcores: %v", n.Settings())
		}
		after(45, func() { nm.status = http.StatusServiceUnavailable }, "ana:stale of 24", "info info info info")
		after(15, func() { nm.status = http.StatusForbidden }, "ana:denied of 24", "info")
		if err := n.Status().RESTErr; err == nil || !strings.Contains(err.Error(), "--yarn-user") {
			t.Errorf("got the status %v", err)
		}
		after(30, func() { nm.status = http.StatusOK }, "ana:4 of 24", "info containers")
		if err := n.Status().RESTErr; err != nil || strings.Count(log.String(), "\n") != 2 {
			t.Errorf("after it is back: got %v, and the log\n%s", err, &log)
		}
	})
}

func TestAllocationsDoNotNeedTheNodesInfo(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ws/v1/node/containers", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"containers":{"container":[`, containerJSON(1, 2), `]}}`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	for base, want := range map[string]metric.Value{"": metric.Of(2), "/wrong": metric.Absent(metric.Stale)} {
		n, err := Load(*complete(Options{URL: server.URL + base}))
		if err != nil {
			t.Fatal(err)
		}
		n.poller.listContainers = true
		n.poller.round(t.Context(), true)
		target := monitor.Target{Identity: metric.Identity{ID: testID(1)}}
		n.poller.Complete(&target)
		if got, err := target.AllocatedVCores, n.Status().RESTErr; got != want || (err == nil) != want.Available() {
			t.Errorf("below %q: got %v and %v, want %v", base, got, err, want)
		}
	}
}

func askOnce(ctx context.Context, o Options) error {
	c, err := newClient(nodeManager, o.URL, complete(o))
	if err == nil {
		_, err = fetch(ctx, c, "info", decodeCapacity)
	}
	return err
}

func TestRefusalsNameTheFixAndRepeatNothing(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/hunter2", http.StatusFound) },
		"not a NodeManager's":        func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"hunter2":1}`) },
		"set --yarn-keytab": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", "Negotiate")
			http.Error(w, "hunter2", http.StatusUnauthorized)
		},
	} {
		server := httptest.NewServer(handler)
		if err := askOnce(t.Context(), Options{URL: server.URL}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
		server.Close()
	}
}

func TestHTTPSAndSimpleAuthentication(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("user.name") == "a&b" {
			fmt.Fprint(w, `{"nodeInfo":{}}`)
		}
	}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	files := nodetest.NewTree(t, nodetest.Files{"ca.jks": "\xfe\xed", "ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	for file, want := range map[string]string{"": "set --yarn-ca-file", "ca.jks": "want PEM", "ca.pem": "<nil>"} {
		if file != "" {
			file = filepath.Join(files.Root, file)
		}
		if err := askOnce(t.Context(), Options{URL: server.URL + "/", User: "a&b", CAFile: file}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", file, err, want)
		}
	}
}

// The exchange itself is tested against a real KDC, in e2e/yarn.
func TestKeytabsAreCheckedAtTheStartAndNeverQuoted(t *testing.T) {
	keys := keytab.New()
	for _, name := range []string{"first", "second/w7"} {
		if err := keys.AddEntry(name, "TEST", "hunter2", time.Now(), 1, etypeID.RC4_HMAC); err != nil {
			t.Fatal(err)
		}
	}
	data, _ := keys.Marshal()
	dir := nodetest.NewTree(t, nodetest.Files{
		"good": string(data), "cut": string(data[:len(data)-9]), "text": "\x05\x02hunter2 hunter2",
		"krb5.conf": "includedir krb5.conf.d/\n[libdefaults]\n dns_canonicalize_hostname = fallback\n" +
			"[realms]\nTEST = {\n auth_to_local_names = {\n a = b\n }\n}\n",
		"nested.conf": "[realms]\nTEST = {\n other = {\n }\n}\n",
	}).Root
	if _, err := readKrb5Conf(filepath.Join(dir, "nested.conf")); err == nil {
		t.Error("want an error for what makes the library panic")
	}
	for _, c := range []struct{ keytab, principal, want string }{
		{"good", "", "first"},
		{"good", "second/w7@TEST", "second/w7"},
		{"good", "second/w7@OTHER", `has no key for "second/w7@OTHER"`},
		{"cut", "", "is not a keytab"},
		{"text", "", "is not a keytab"},
	} {
		k := kerberos{filepath.Join(dir, c.keytab), c.principal, filepath.Join(dir, "krb5.conf"), "HTTP/w7"}
		client, err := k.newClient()
		got := fmt.Sprint(err)
		if err == nil {
			got = client.Credentials.UserName()
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

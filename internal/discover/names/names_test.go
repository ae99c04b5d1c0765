package names

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func id(digit string) string { return strings.Repeat(digit, fullID) }

// decorated returns what source makes of a node with one container.
func decorated(source Source, runtime metric.Runtime, id string) monitor.Target {
	inventory := monitor.Inventory{Targets: []monitor.Target{{Identity: metric.Identity{ID: id, Runtime: runtime}}}}
	source.Decorate(&inventory)
	return inventory.Targets[0]
}

// start runs a source until the test ends, and counts its calls of changed.
func start(t *testing.T, source Source) *atomic.Int32 {
	ctx, cancel := context.WithCancel(t.Context())
	var changes atomic.Int32
	var running sync.WaitGroup
	running.Go(func() { source.Run(ctx, func() { changes.Add(1) }) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return &changes
}

type logs struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLinkThatComesLateNamesItsContainerForGood(t *testing.T) {
	dir := t.TempDir()
	source := LogLinks(dir, nil)
	changes := start(t, source)
	if got := decorated(source, metric.Kubernetes, id("a")); got.Name != "" {
		t.Fatalf("got %+v", got)
	}
	link := write(t, dir+"/web-0_prod_side-car-"+id("a")+".log", "")
	nodetest.WaitFor(t, "the link is read", func() bool { return changes.Load() == 1 })
	if err := os.Remove(link); err != nil {
		t.Fatal(err)
	}
	source.(*logLinks).update(nil)
	if got := decorated(source, metric.Kubernetes, id("a")); got.App != "web-0" || got.Queue != "prod" || got.Name != "side-car" {
		t.Errorf("got %+v", got)
	}
	if decorated(source, metric.Docker, id("a")).Name != "" {
		t.Error("a container of another runtime has the name")
	}
}

// recordOf returns a function that stands for the monitor: it reports whether the
// record of a container that has come and gone is due, and under which identity.
func recordOf(source Source, runtime metric.Runtime, id string) func() (monitor.Target, bool) {
	target := decorated(source, runtime, id)
	source.Decorate(&monitor.Inventory{})
	return func() (monitor.Target, bool) {
		done := len(target.Pending) == 0 || target.Pending[0].Complete(&target)
		return target, done
	}
}

func wantRecordNamed(t *testing.T, record func() (monitor.Target, bool), name string) {
	t.Helper()
	nodetest.WaitFor(t, "the record is due", func() bool { _, due := record(); return due })
	if got, _ := record(); got.Name != name {
		t.Errorf("the record is of %+v, want the name %q", got.Identity, name)
	}
}

func TestNameThatComesAfterItsContainerHasGone(t *testing.T) {
	t.Run("link", func(t *testing.T) {
		dir := t.TempDir()
		source := LogLinks(dir, nil)
		start(t, source)
		record := recordOf(source, metric.Kubernetes, id("a"))
		if _, due := record(); due {
			t.Error("the record does not wait")
		}
		write(t, dir+"/job_prod_c-"+id("a")+".log", "")
		wantRecordNamed(t, record, "c")
	})
	t.Run("socket", func(t *testing.T) {
		source := Socket(metric.Docker, serveDaemon(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `[{"Id":%q,"Names":["/brief"]}]`, id("a"))
		}), nil)
		record := recordOf(source, metric.Docker, id("a"))
		start(t, source)
		wantRecordNamed(t, record, "brief")
	})
	replaced := strings.Replace(podJSON("job", id("b"), "2"), `"containerID"`, `"lastState":{"terminated":{"containerID":"cri-o://`+id("a")+`"}},"containerID"`, 1)
	for name, event := range map[string]string{
		"status":                  `{"type":"MODIFIED","object":` + podJSON("job", id("a"), "2") + `}`,
		"status of a successor":   `{"type":"MODIFIED","object":` + replaced + `}`,
		"status of a removed pod": `{"type":"DELETED","object":` + podJSON("job", id("a"), "2") + `}`,
	} {
		t.Run(name, func(t *testing.T) {
			source := APIServer(APIOptions{}).(*apiServer)
			record := recordOf(source, metric.Kubernetes, id("a"))
			if err := source.readEvents(strings.NewReader(event), func() {}); err != nil {
				t.Fatal(err)
			}
			if got, due := record(); !due || got.App != "job" || got.AllocatedVCores != noRequest {
				t.Errorf("got %+v, due %v", got, due)
			}
		})
	}
}

func TestRecordWaitsOnlyWhileANameCanCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := APIServer(APIOptions{}).(*apiServer)
		record := recordOf(source, metric.Kubernetes, id("a"))
		wantDue := func(when string, want bool) {
			if _, due := record(); due != want {
				t.Errorf("%s: due is %v", when, due)
			}
		}
		source.report(os.ErrNotExist)
		wantDue("while the source fails", true)
		source.report(nil)
		wantDue("once it has recovered", false)
		time.Sleep(nameWait)
		wantDue("long after the container appeared", true)
		if ids := source.ids(true); len(ids) != 0 {
			t.Errorf("still asking about %v", ids)
		}
		time.Sleep(slotLife)
		if source.Decorate(&monitor.Inventory{}); len(source.slots) != 0 {
			t.Error("the container is never forgotten")
		}
	})
}

func TestLinkCutShortByTheKubelet(t *testing.T) {
	nodetest.NeedLinux(t)
	dir, pod := t.TempDir(), strings.Repeat("p", 220)
	write(t, dir+"/"+(pod + "_ns_c-" + id("b"))[:maxLinkName-len(".log")]+".log", "")
	source := LogLinks(dir, nil)
	start(t, source)
	nodetest.WaitFor(t, "the name arrives", func() bool { return decorated(source, metric.Kubernetes, id("b")).App == pod })
}

func TestMissingLinkDirectoryMattersOnlyWithPods(t *testing.T) {
	source := LogLinks(t.TempDir()+"/absent", nil)
	if err := source.Check(t.Context()); err != nil {
		t.Error(err)
	}
	if decorated(source, metric.Kubernetes, id("a")); source.Check(t.Context()) == nil {
		t.Error("the check passes")
	}
}

func FuzzParseLink(f *testing.F) {
	for _, seed := range []string{"p_n_c-" + id("a") + ".log", "p\x1b_n_c-" + id("a") + ".log", "p_n_c-abc.log", "-.log", "__-" + id("a") + ".log"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		id, e := parseLink(file)
		if e != nil && (len(id) < minCutID || e.name == "" || !metric.Printable(e.app) || !metric.Printable(e.queue) || !metric.Printable(e.name)) {
			t.Errorf("%q gives %q, %+v", file, id, e)
		}
	})
}

// serveDaemon is serveSocket for a daemon that has only version 1.52 of the
// API, and answers a list with handler.
func serveDaemon(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.52") })
	mux.Handle("GET /v1.52/containers/json", handler)
	return serveSocket(t, mux.ServeHTTP)
}

// serveSocket returns the path of a Unix socket that handler answers on.
func serveSocket(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	nodetest.NeedLinux(t)
	t.Chdir(t.TempDir()) // the path of a socket must be short
	listener, err := net.Listen("unix", "api.sock")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return "api.sock"
}

func TestSocketGivesNameAndImage(t *testing.T) {
	var asked atomic.Int32
	source := Socket(metric.Docker, serveDaemon(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("all") != "true" || r.FormValue("filters") != `{"id":["`+id("a")+`"]}` {
			t.Errorf("unexpected %s %s", r.Method, r.URL)
		}
		if asked.Add(1) == 1 {
			fmt.Fprint(w, "[]") // the daemon does not list it yet
			return
		}
		fmt.Fprintf(w, `[{"Id":%q,"Names":["/web/alias","/db\u001b"],"Image":"postgres:17","Labels":{%q:"alloc"},"Created":1}]`, id("a"), "com.hashicorp.nomad.alloc_id")
	}), nil)
	changes := start(t, source)
	decorated(source, metric.Docker, id("a"))
	nodetest.WaitFor(t, "the name arrives", func() bool { return changes.Load() == 1 })
	if got := decorated(source, metric.Docker, id("a")); got.Name != metric.Clean("db\x1b") || got.App != "alloc" || got.Labels[metric.LabelImage] != "postgres:17" {
		t.Errorf("got %+v", got)
	}
}

func TestSocketThatHidesItsVersionIsAskedWithNone(t *testing.T) {
	for _, ping := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.52/../info?") },
	} {
		mux := http.NewServeMux()
		mux.Handle("/_ping", ping)
		mux.HandleFunc("/containers/json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "null") })
		if err := Socket(metric.Docker, serveSocket(t, mux.ServeHTTP), nil).Check(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestContainerThatPodmanCannotInspectCostsOnlyItsOwnName(t *testing.T) {
	var log logs
	source := Socket(metric.Podman, serveDaemon(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.FormValue("filters"), id("a")) {
			http.Error(w, `{"cause":"layer not known","message":"broken storage","response":500}`, http.StatusInternalServerError)
			return
		}
		fmt.Fprintf(w, `[{"Id":%q,"Names":["/sound"],"Labels":null}]`, id("b"))
	}), log.logger())
	both := monitor.Inventory{Targets: []monitor.Target{
		{Identity: metric.Identity{ID: id("a"), Runtime: metric.Podman}}, {Identity: metric.Identity{ID: id("b"), Runtime: metric.Podman}},
	}}
	source.Decorate(&both)
	changes := start(t, source)
	nodetest.WaitFor(t, "the name arrives", func() bool { return changes.Load() == 1 })
	if source.Decorate(&both); both.Targets[1].Name != "sound" || !strings.Contains(log.String(), "broken storage") {
		t.Errorf("got %+v, and the log %q", both.Targets[1], log.String())
	}
}

func TestHungSocketHoldsOneRequest(t *testing.T) {
	var asked atomic.Int32
	source := Socket(metric.Podman, serveSocket(t, func(_ http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		<-r.Context().Done()
	}), nil)
	start(t, source)
	decorated(source, metric.Podman, id("a"))
	nodetest.WaitFor(t, "the request hangs", func() bool { return asked.Load() == 1 })
	for i := range 1000 {
		decorated(source, metric.Podman, fmt.Sprintf("%064x", i))
	}
	if n := asked.Load(); n != 1 {
		t.Errorf("%d requests hang", n)
	}
}

func TestBadAnswersOfASocket(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		`403 Forbidden: "no"`: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"message":"no"}`, http.StatusForbidden) },
		"302 Found":           func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		`where "[" should be`: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		"EOF":                 func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"Id":`) },
	} {
		if err := Socket(metric.Docker, serveDaemon(t, handler), nil).Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAbsentSocketIsLoggedOnce(t *testing.T) {
	var log logs
	d := newDirectory(metric.Docker, "socket", log.logger())
	err := Socket(metric.Docker, filepath.Join(t.TempDir(), "absent"), nil).Check(t.Context())
	for _, err := range []error{err, err, nil, nil} {
		d.report(err)
	}
	if got := log.String(); strings.Count(got, "cannot learn") != 1 || strings.Count(got, "available again") != 1 {
		t.Errorf("the log is %s", got)
	}
}

func FuzzParseContainers(f *testing.F) {
	f.Add(`[{"Id":"a","Names":["/\u0007"],"Image":"i","Labels":null},{"Id":"b"}]`)
	f.Add("null")
	f.Fuzz(func(t *testing.T, body string) {
		index := map[string]*entry{}
		_ = parseContainers(strings.NewReader(body), []string{"a"}, index)
		for id, e := range index {
			if id != "a" || !metric.Printable(e.name) || !metric.Printable(e.labels[metric.LabelImage]) {
				t.Errorf("%q: %+v", id, e)
			}
		}
	})
}

package top

import (
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
)

// A hubSession is top on a made-up hub, whose node a has the containers of [smallNode].
type hubSession struct {
	*top
	t      *testing.T
	remote *Remote
	asked  string // the requests for the last frame
}

func withHubSession(t *testing.T, test func(*hubSession)) {
	synctest.Test(t, func(t *testing.T) {
		s := &hubSession{top: newTop(Options{}), t: t}
		s.remote = fakeServer(func(r *http.Request) (int, io.Reader) {
			s.asked += r.URL.RequestURI() + "\n"
			switch r.URL.Query().Get("node") {
			case "a":
				return 200, strings.NewReader(encoded(t, smallNode()))
			case "b":
				return 504, strings.NewReader(`{"error":"the node has stopped\u001b","cause":"silent"}`)
			}
			if body, ok := map[string]string{"nodes": hubNodes, "apps": hubApps, "queues": hubQueues}[path.Base(r.URL.Path)]; ok {
				return 200, strings.NewReader(body)
			}
			return 404, http.NoBody
		}).remote()
		s.refresh()
		test(s)
	})
}

func (s *hubSession) refresh() {
	s.asked = ""
	s.receive(s.remote.next(s.t.Context(), s.query()))
}

// after presses keys, and checks the next frame.
func (s *hubSession) after(keys string, wanted ...string) {
	s.t.Helper()
	s.keys(keys)
	s.refresh()
	wantAll(s.t, s.text(80, 24), wanted...)
}

func TestAHubsNodeOpensToItsContainersAndBack(t *testing.T) {
	withHubSession(t, func(s *hubSession) {
		s.keys("/ a ENTER ENTER")
		wantAll(t, s.text(80, 24), "waiting for the node's next heartbeat")
		s.after("", "5 containers", "busy yarn 300.0", "idle", "esc back")
		s.after("ENTER", "id busy")
		s.after("ESC ESC", "700 nodes", "filter: a")
		s.after("ESC DOWN ENTER", "NOT LIVE: server.test: the node has stopped\ufffd1b")
		s.after("ESC", "700 nodes")
		s.after("i", "state stale")
	})
}

func TestAHubsQueueOpensToItsApplicationsWithTheirNames(t *testing.T) {
	withHubSession(t, func(s *hubSession) {
		s.after("g g", "QUEUE", "\na yarn 5 ", "a.child")
		s.after("ENTER", "queue: a The sums lack 1 stale node.\n", "etl Nightly load a.child 250.0+")
		wantAll(t, s.asked, "apps?limit=500&queue=a&runtime=yarn&")
		s.after("ESC", "\na yarn 5 ")
		s.after("g", "a conflict")
	})
}

func TestTopItselfSortsByWhatAHubCannot(t *testing.T) {
	withHubSession(t, func(s *hubSession) {
		s.after("LEFT", "STATE▼")
		if wantAll(t, s.asked, "nodes?limit=10000&sort=-cpu_total_cores_percent\n", "apps?limit=500&"); s.names() != "b,a" {
			t.Errorf("want the stale node first, got %s", s.names())
		}
	})
}

func TestAHubThatDoesNotAnswerMakesNoNodeStale(t *testing.T) {
	withHubSession(t, func(s *hubSession) {
		s.receive(nil, io.EOF)
		wantAll(t, s.text(80, 24), "NOT LIVE", "\na - -", "\nb - -", "Used - vcores")
	})
}

func TestAPlainTableOfAHubKeepsItsGPUsAndItsWarningsUnderAFilter(t *testing.T) {
	answers := map[string]string{
		"nodes":  `{"nodes":[],"time":"2026-01-02T03:04:05Z","coverage":{"nodes":2,"stale_nodes":1}}`,
		"apps":   `{"apps":[{"id":"ml-a","metrics":{"cpu_per_core_percent":10,"gpu_percent":700}},{"id":"ml-b","metrics":{"cpu_per_core_percent":90,"gpu_percent":5}}]}`,
		"queues": `{"queues":[{"name":"ml","lacks_stale_nodes":true,"metrics":{"cpu_per_core_percent":100,"cpu_vcores":1,"gpu_percent":705}}]}`,
	}
	server := fakeServer(func(r *http.Request) (int, io.Reader) {
		if body, ok := answers[path.Base(r.URL.Path)]; ok {
			return 200, strings.NewReader(body)
		}
		return 404, http.NoBody
	})
	for opts, wanted := range map[Options][]string{
		{Apps: true, Filter: "ml", Sort: "gpu"}: {"700.0 - - ml-b"},
		{Queues: true, Filter: "ml"}:            {"Used 1.00+ vcores", "The sums lack 1 stale node.", "100.0+"},
		{Apps: true, Sort: "oom"}:               {"no column oom, so they are sorted by CPU"},
	} {
		var out strings.Builder
		if err := Write(t.Context(), &out, server.remote(), opts); err != nil {
			t.Fatal(err)
		}
		wantAll(t, strings.Join(strings.Fields(out.String()), " "), wanted...)
	}
}

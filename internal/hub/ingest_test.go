package hub

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
)

// figures returns all that the lists say, but for the time.
func (r *rig) figures() string {
	return encode([]listing{r.list("nodes"), r.list("apps"), r.list("queues")})
}

func TestABadHeartbeatIsRefusedByNameAndChangesNothing(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		good := beat("a", 10, 10, running("app", "q", 1))
		good.Seq = 4
		r.send(good)
		before := r.figures()

		// Each would show, were it taken, and would use up the next number.
		changed := func(change func(*metric.Heartbeat)) string {
			h := beat("a", 70, 70, running("app", "q", 2), running("new", "q", 1))
			h.Seq = 6
			change(h)
			return encode(h)
		}
		whole := changed(func(*metric.Heartbeat) {})
		for _, c := range []struct {
			body  string
			cause cause
			text  string
		}{
			{"", malformed, "EOF"},
			{"[]", malformed, "expected"},
			{whole[:len(whole)-1], malformed, "EOF"},
			{whole + "{}", malformed, "follows"},
			{whole + `"`, malformed, "follows"},
			{strings.Replace(whole, `"cpu_vcores":2`, `"cpu_vcores":"2"`, 1), malformed, "apps: metrics: cpu_vcores"},
			{strings.Replace(whole, `"cpu_vcores":2`, `"cpu_vcores":1e999`, 1), malformed, "finite"},
			{strings.Replace(whole, `"seq":6`, `"seq":-6`, 1), malformed, "seq"},
			{`{"x":` + strings.Repeat("[", 1<<19), malformed, "malformed"},
			{changed(func(h *metric.Heartbeat) { h.Apps = slices.Repeat(h.Apps, 501) }), malformed, "limit of 1000"},
			{whole + strings.Repeat(" ", metric.MaxHeartbeatBytes), oversized, "1 MiB"},
			{"{}", invalid, "version is 0"},
			{`{"version":2,"node":"of another form"}`, invalid, "version is 2"},
			{strings.Replace(whole, `"name":"a"`, "\"name\":\"\xff\"", 1), invalid, "printable"},
			{changed(func(h *metric.Heartbeat) { h.Node.Name = "" }), invalid, "required"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.CPUTotalCoresPercent = metric.Of(-1) }), invalid, "cpu_total_cores_percent is -1"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.MemoryUsedPercent = metric.Of(101) }), invalid, "memory_used_percent is 101"},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].Metrics.CPUVCores = metric.Of(1e12) }), invalid, `"new": cpu_vcores`},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].Metrics.CPUPerCorePercent = metric.Of(1e4) }), invalid, "from 0 to 8000"},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].Metrics.MemoryFootprintBytes = metric.Of(1e15) }), invalid, "memory_footprint_bytes"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.ContainersCPUVCores = metric.Of(81) }), invalid, "containers_cpu_vcores is 81"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.CPUPerCorePercent = metric.Of(801) }), invalid, "cpu_per_core_percent is 801"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.Containers = metric.Of(1e15) }), invalid, "containers is"},
			{changed(func(h *metric.Heartbeat) { h.Node.Metrics.ContainersCPUMissing = metric.Of(1e15) }), invalid, "containers_cpu_missing"},
			{changed(func(h *metric.Heartbeat) {
				h.Node.Metrics.Containers, h.Node.Metrics.ContainersMemoryMissing = metric.Of(2), metric.Of(3)
			}), invalid, "containers_memory_missing is 3"},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].Metrics.CPUAllocationPercent = metric.Of(1e8) }), invalid, "cpu_allocation_percent"},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].Metrics.MemoryAllocationPercent = metric.Of(1e8) }), invalid, "memory_allocation_percent"},
			{changed(func(h *metric.Heartbeat) { h.Apps[1].ID = "app" }), invalid, "twice"},
			{changed(func(h *metric.Heartbeat) { h.Seq = 5 }), replayed, "replay"},
			{changed(func(h *metric.Heartbeat) { h.Seq = 4 }), outOfOrder, "out of order"},
		} {
			r.wantRefusal(r.do(http.MethodPost, "/api/v1/heartbeat", c.body), c.cause, c.text)
		}
		r.pass(time.Second)
		if after := r.figures(); after != before {
			t.Errorf("the hub went from\n%s\nto\n%s", before, after)
		}
		r.send(good)
		r.wantMetrics(`jiffymon_hub_heartbeats_total{result="accepted"} 2`, `jiffymon_hub_heartbeats_total{result="replayed"} 1`)
	})
}

func TestUseFarAboveYARNsShareOfANodeIsNotAbsurd(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		h := beat("a", 100, 10, running("app", "q", 4))
		h.Node.Metrics.VCores, h.Node.Metrics.YARNCPULimitPercent, h.Apps[0].Metrics.CPUVCores = metric.Of(64), metric.Of(1), metric.Of(6400)
		r.send(h)
	})
}

func TestARestartedAgentTakesOverAndItsPastIsNotReplayed(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		first, second := beat("a", 10, 0), beat("a", 20, 0)
		second.AgentID, second.Time = "restarted", first.Time.Add(-time.Hour)
		r.send(first, first, second)
		r.wantRefusal(r.post(first), replayed, "replay")
		r.pass(time.Second)
		if n := r.list("nodes").Nodes[0]; n.Conflict || n.Load != metric.Of(20) {
			t.Errorf("the node is %+v", n)
		}
	})
}

func TestAHeartbeatThatWaitedForAStoppedHubIsNotFresh(t *testing.T) {
	for stopped, want := range map[time.Duration]string{staleAfter / 2: "alive early late", 2 * staleAfter: "alive"} {
		synctest.Test(t, func(t *testing.T) {
			h := New(Options{StaleAfter: staleAfter, ForgetAfter: forgetAfter})
			r := &rig{h, t, h.Handler(), http.Header{}}
			r.pass(stopped)
			r.send(beat("early", 1, 1)) // read before the hub has noticed
			h.refresh()
			r.send(beat("late", 1, 1))
			h.refresh()
			r.pass(catchUp - time.Second)
			r.send(beat("alive", 1, 1))
			h.refresh()
			if got := r.list("nodes?stale=false&sort=name").names(); got != want {
				t.Errorf("after a stop of %v the live nodes are %q, want %q", stopped, got, want)
			}
		})
	}
}

func TestTwoAgentsThatClaimOneNameAreFlagged(t *testing.T) {
	for _, survivor := range []int{0, 1} {
		var log bytes.Buffer
		withHub(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(r *rig) {
			agents := []*metric.Heartbeat{beat("a", 10, 0), beat("a", 20, 0)}
			agents[1].AgentID = "another"
			r.send(agents...)
			for range 20 {
				agents[0].Seq++
				r.wantRefusal(r.post(agents[0]), conflict, "another agent")
				r.send(agents[1])
				if n := r.list("nodes?conflict=true").Nodes[0]; !n.Conflict || n.Load.Available() || r.scores("{}", "a")["a"] != 0 {
					t.Fatalf("the node is %+v", n)
				}
			}
			r.wantMetrics("jiffymon_hub_node_conflicts 1")

			for range staleAfter/time.Second + 2 {
				agents[survivor].Seq++
				r.post(agents[survivor])
				r.pass(time.Second)
			}
			if n := r.list("nodes").Nodes[0]; n.Conflict || n.Load != agents[survivor].Node.Metrics.CPUTotalCoresPercent {
				t.Errorf("with only agent %d left the node is %+v", survivor, n)
			}
		})
		if strings.Count(log.String(), "two agents") != 1 {
			t.Errorf("want one warning in\n%s", &log)
		}
	}
}

func TestPastItsLimitsTheHubRefusesNodesAndCountsApplications(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.store.limits = limits{nodes: 2, apps: 3, tallies: 3, shares: 4, nameBytes: 1000}
		apps := []metric.App{running("1", "", 1), running("2", "", 1), running("3", "", 1), running("4", "", 1)}
		a, b, c := beat("a", 1, 1, apps...), beat("b", 1, 1, apps[:3]...), beat("c", 1, 1)
		r.send(a, b, a, b)
		c.Seq++
		r.wantRefusal(r.post(c), full, "2 nodes")
		if l := r.list("apps"); l.names() != "1 2 3" || l.Coverage != (coverage{Nodes: 2, AppsOmitted: 1 + 2}) {
			t.Errorf("the applications are %q, with %+v", l.names(), l.Coverage)
		}
		r.pass(staleAfter + forgetAfter)
		r.send(c)
	})
}

func TestATokenGuardsAllButTheProbes(t *testing.T) {
	page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	withHub(t, Options{Page: page, Tokens: func() []string { return []string{"new", "old"} }}, func(r *rig) {
		h := beat("a", 1, 1)
		h.Seq = 1
		reads := []string{"/", "/api/v1/nodes", "/api/v1/apps", "/api/v1/queues", "/metrics", "/watcher"}
		for _, wrong := range []string{"", "Bearer", "Bearer ", "Bearer ne", "Bearer newer", "new", "Basic OndyOm5n"} {
			r.header.Set("Authorization", wrong)
			r.wantRefusal(r.post(h), unauthenticated, "token")
			r.wantRefusal(r.do(http.MethodPost, "/extender/prioritize", "{}"), unauthenticated, "token")
			for _, path := range reads {
				r.wantRefusal(r.do(http.MethodGet, path, ""), unauthenticated, "token")
			}
		}
		if healthz, readyz := r.do(http.MethodGet, "/healthz", ""), r.do(http.MethodGet, "/readyz", ""); healthz.Code != 200 || readyz.Code != 200 {
			t.Errorf("the probes give %d and %d", healthz.Code, readyz.Code)
		}

		r.header.Set("Authorization", "Basic Om9sZA==") // no user, and "old"
		r.wantRefusal(r.post(h), unauthenticated, "token")
		r.pass(time.Second)
		if names := r.list("nodes").names(); names != "" {
			t.Errorf("the hub lists %q", names)
		}
		r.header.Set("Authorization", "bearer new")
		r.send(h)
	})
}

func TestAPageOfAnotherSiteCannotPost(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.header.Set("Sec-Fetch-Site", "cross-site")
		if w := r.post(beat("a", 1, 1)); w.Code != http.StatusForbidden {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}

func TestWhichNodesACertificateNames(t *testing.T) {
	c := &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:a"}, DNSNames: []string{"b.example", "*.example"}}
	for node, want := range map[string]bool{"a": true, "b.example": true, "b": false, "c.example": false} {
		if namesNode(c, node) != want {
			t.Errorf("for %q: want %v", node, want)
		}
	}
}

package hub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

// wantMetrics checks lines of /metrics. One after a ! must begin no line.
func (r *rig) wantMetrics(lines ...string) {
	r.t.Helper()
	scrape := r.do(http.MethodGet, "/metrics", "").Body.String()
	for _, line := range lines {
		if start, absent := strings.CutPrefix(line, "!"); absent && strings.Contains(scrape, "\n"+start) || !absent && !strings.Contains(scrape, "\n"+line+"\n") {
			r.t.Errorf("want %s in\n%s", line, scrape)
		}
	}
}

func TestListsAreSortedFilteredAndPaged(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		pod := func(namespace string) metric.App {
			a := running("web", namespace, 0.25)
			a.Runtime, a.User = metric.Kubernetes, ""
			return a
		}
		r.send(beat("gone", 0, 0))
		r.pass(staleAfter)
		r.send(warming("new"), beat("swapping", 5, 99), beat("idle", 10, 10, running("sort", "batch", 1), pod("east")),
			beat("busy", 80, 10, running("sort", "", 1), running("scan", "adhoc", 1.5), pod("west")))
		for path, want := range map[string]string{
			"nodes":                               "idle busy swapping gone new",
			"nodes?sort=-load_percent":            "swapping busy idle gone new",
			"nodes?sort=cpu_total_cores_percent":  "swapping idle busy gone new",
			"nodes?sort=-name&offset=1&limit=2":   "new idle",
			"nodes?offset=9223372036854775807":    "",
			"nodes?stale=false&q=n":               "swapping new",
			"apps":                                "sort scan web web",
			"apps?queue=batch":                    "sort",
			"apps?user=etl&sort=name":             "scan sort",
			"apps?sort=-cpu_allocation_percent":   "scan sort web web",
			"queues":                              "batch adhoc east west",
			"queues?runtime=kubernetes&sort=name": "east west",
		} {
			if got := r.list(path).names(); got != want {
				t.Errorf("%s gives %q, want %q", path, got, want)
			}
		}
		if l := r.list("nodes?stale=false&limit=1"); l.Total != 4 || l.Coverage != (coverage{Nodes: 5, StaleNodes: 1}) {
			t.Errorf("the total is %d, with %+v", l.Total, l.Coverage)
		}
		for path, want := range map[string]string{
			"nodes?sort=nothing": "key of a figure", "nodes?limit=0": "1 to 10000", "apps?limit=10001": "1 to 10000", "apps?offset=-1": "from 0", "nodes?stale=yes": "true or false",
			"queues?user=etl": "q, parent, runtime", "apps?q=a&q=b": "more than once", "apps?q=%zz": "malformed",
		} {
			r.wantRefusal(r.do(http.MethodGet, "/api/v1/"+path, ""), malformed, want)
		}
	})
}

func TestAParentQueueHoldsItsChildrenAndNothingIsSummedTwice(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		job := running("job_7", "gpu.large", 0.125) // a Slurm partition is no path
		job.Runtime = metric.Slurm
		r.send(beat("a", 1, 1, running("etl", "root.eng.etl", 2), running("ml", "root.eng.ml", 1), job),
			beat("b", 1, 1, running("etl", "root.eng.etl", 2), running("direct", "root.eng", 0.5), running("other", "root.engine", 0.25)))
		var got []string
		for _, q := range r.list("queues").Queues {
			got = append(got, fmt.Sprintf("%s<%s %d %v", q.Name, q.Parent, q.Apps, q.Metrics["cpu_vcores"]))
		}
		if want := []string{
			"root< 4 5.75", "root.eng<root 3 5.5", "root.eng.etl<root.eng 1 4", "root.eng.ml<root.eng 1 1", "root.engine<root 1 0.25", "gpu.large< 1 0.125",
		}; !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		for path, want := range map[string]string{
			"queues?parent=": "root gpu.large", "queues?parent=root": "root.eng root.engine", "apps?queue=root.eng": "etl ml direct", "apps?queue=gpu": "",
		} {
			if got := r.list(path).names(); got != want {
				t.Errorf("%s gives %q, want %q", path, got, want)
			}
		}
		r.wantMetrics(`jiffymon_parent_queue_cpu_vcores{queue="root.eng",runtime="yarn"} 5.5`, `jiffymon_queue_cpu_vcores{queue="root.eng",runtime="yarn"} 0.5`,
			`!jiffymon_queue_containers{queue="root",`, `!jiffymon_parent_queue_containers{queue="root.engine"`)
	})
}

func TestASilentNodeLosesItsFiguresAndSumsSaySo(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.wantMetrics(`jiffymon_hub_nodes{state="live"} 0`, "!jiffymon_cluster_cpu")
		a, b := beat("a", 10, 10, running("both", "q", 0.5), running("alone", "p", 1)), beat("b", 50, 50, running("both", "q", 1.5))
		// Only the hub's own clock counts.
		a.Time, b.Time = time.Now().Add(24*time.Hour), time.Now().Add(-24*time.Hour)
		r.send(a, b)
		queue := func(key string) string { return "jiffymon_queue_" + key + `{queue="q",runtime="yarn"} ` }
		r.wantMetrics("jiffymon_cluster_cpu_per_core_percent 240", queue("cpu_vcores")+"2", queue("cpu_allocation_percent")+"50")

		keepB := func(d time.Duration) {
			for range d / time.Second {
				r.send(b)
			}
		}
		keepB(staleAfter)
		if n := r.list("nodes").Nodes[1]; n.Name != "a" || !n.Stale || n.Load.Available() || n.Windows != nil || len(n.Unavailable) != len(n.Metrics) {
			t.Errorf("the last node is %+v", n)
		}
		apps := r.list("apps").Apps
		if both := apps[0]; both.Metrics["cpu_vcores"] != metric.Of(1.5) || both.Metrics["cpu_missing"] != metric.Of(1) || both.Nodes != 2 || both.StaleNodes != 1 {
			t.Errorf("the application on both nodes is %+v", both)
		}
		if alone, p := apps[1], r.list("queues").Queues[1]; alone.Unavailable["cpu_vcores"] != "stale" || p.Unavailable["cpu_vcores"] != "stale" {
			t.Errorf("the application on the stale node is %+v, in %+v", alone, p)
		}
		r.wantMetrics("jiffymon_cluster_cpu_per_core_percent 200", `jiffymon_cluster_nodes_missing{metric="cpu_per_core_percent"} 1`,
			`jiffymon_hub_nodes{state="stale"} 1`, queue("cpu_allocation_percent")+"75", `!jiffymon_queue_cpu_vcores{queue="p"`, "!jiffymon_cluster_vcores")

		keepB(forgetAfter)
		if got := r.list("nodes").names() + " " + r.list("apps").names() + " " + r.list("queues").names(); got != "b both q" {
			t.Errorf("the hub still lists %q", got)
		}
	})
}

func TestReadersDoNotWaitForAHeartbeat(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.send(beat("a", 10, 10, running("app", "q", 1)))
		r.store.mu.Lock()
		defer r.store.mu.Unlock()
		for _, path := range []string{"/api/v1/nodes?sort=name", "/api/v1/apps", "/api/v1/queues", "/metrics", "/watcher", "/watcher/health", "/healthz"} {
			if w := r.do(http.MethodGet, path, ""); w.Code != http.StatusOK {
				t.Errorf("%s: %d", path, w.Code)
			}
		}
		if r.scores("{}", "a")["a"] == 0 || r.do(http.MethodPost, "/extender/filter", extenderBody("{}", "a")).Code != http.StatusOK {
			t.Error("the extender gives no answer")
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("sort=-vcores&limit=1&offset=1&q=a&stale=false")
	f.Add("sort=--&%")
	s := newStore(staleAfter, forgetAfter)
	for _, name := range []string{"a", "ab", "c"} {
		h := beat(name, 1, 1)
		h.Seq = 1
		s.apply(h, time.Now())
	}
	v := s.view(time.Now(), nil, nil)
	f.Fuzz(func(t *testing.T, raw string) {
		if q, err := nodeSchema.parseQuery(raw); err == nil {
			if rows, total := v.nodes.page(q); total > 3 || len(rows) != max(0, min(q.limit, total-q.offset)) {
				t.Fatalf("%d rows of %d for %+v", len(rows), total, q)
			}
		}
	})
}

package hub

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
)

func extenderBody(pod string, nodes ...string) string {
	return fmt.Sprintf(`{"Pod":%s,"Nodes":null,"NodeNames":%s}`, pod, encode(nodes))
}

func (r *rig) scores(pod string, nodes ...string) map[string]int {
	r.t.Helper()
	var list []hostPriority
	r.ask(http.MethodPost, "/extender/prioritize", extenderBody(pod, nodes...), &list)
	scores := map[string]int{}
	for _, p := range list {
		scores[p.Host] = p.Score
	}
	return scores
}

// place returns the node with the top score, which must have it alone.
func (r *rig) place(pod string, nodes ...string) string {
	r.t.Helper()
	scores := r.scores(pod, nodes...)
	top := slices.Max(slices.Collect(maps.Values(scores)))
	winners := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return scores[node] < top })
	if len(winners) != 1 {
		r.t.Fatalf("the scores are %v", scores)
	}
	return winners[0]
}

func TestOnlyLiveNodesWithARateScore(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.send(beat("stale", 0, 0))
		r.pass(staleAfter)
		firstRate, lull, surge, noMemory := beat("first rate", 30, 0), beat("lull", 80, 0), beat("surge", 0, 0), beat("no memory", 0, 0)
		firstRate.Node.Windows = nil
		lull.Node.Metrics.CPUTotalCoresPercent, surge.Node.Metrics.CPUTotalCoresPercent = metric.Of(0), metric.Of(80)
		noMemory.Node.Metrics.MemoryUsedPercent = metric.Absent(metric.Denied)
		r.send(beat("idle", 0, 0), beat("half", 50, 50), beat("full", 101, 0), warming("warming"), firstRate, lull, surge, noMemory)
		want := map[string]int{
			"idle": 10, "first rate": 7, "half": 3, "lull": 3, "surge": 3, "full": 1, "no memory": 1, "warming": 0, "stale": 0, "unknown": 0,
		}
		if got := r.scores("{}", slices.Collect(maps.Keys(want))...); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAHubWhoseViewStandsStillOffersNoNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(Options{StaleAfter: staleAfter, ForgetAfter: forgetAfter})
		r := &rig{h, t, h.Handler(), http.Header{}}
		r.send(beat("a", 0, 0))
		h.refresh()
		r.pass(staleAfter)
		if score, health := r.scores("{}", "a")["a"], r.do(http.MethodGet, "/healthz", "").Code; score != 0 || health != http.StatusServiceUnavailable {
			t.Errorf("the score is %d, and /healthz gives %d", score, health)
		}
	})
}

func TestABurstIsSpreadAndItsChargesFade(t *testing.T) {
	const oneCore = `{"spec":{"containers":[{"resources":{"requests":{"cpu":"750m"}}},{"resources":{"requests":{"cpu":"250m"}}}]}}`
	withHub(t, Options{}, func(r *rig) {
		nodes := []*metric.Heartbeat{beat("a", 10, 10), beat("b", 10, 10), beat("c", 55, 10)}
		r.send(nodes...)
		placed := map[string]int{}
		for n := 1; n <= 31; n++ {
			placed[r.place(oneCore, "a", "b", "c")]++
			// A pod is a quarter of a node, so the first four go to the idle two.
			if n == 4 && !maps.Equal(placed, map[string]int{"a": 2, "b": 2}) || n == 31 && !maps.Equal(placed, map[string]int{"a": 11, "b": 11, "c": 9}) {
				t.Errorf("%d pods went to %v", n, placed)
			}
		}
		r.pass(chargeLifetime + time.Second)
		r.send(nodes...)
		if got := r.scores("{}", "a", "c"); got["a"] != 8 || got["c"] != 5 || len(r.charges.byNode) != 1 {
			t.Errorf("long after, the scores are %v and the charges %v", got, r.charges.byNode)
		}
	})
}

func TestTheFilterRefusesOnlyNodesKnownToBeOverloaded(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.send(beat("stale", 99, 99))
		r.pass(staleAfter)
		spike := beat("spike", 20, 20)
		spike.Node.Metrics.CPUTotalCoresPercent = metric.Of(100)
		r.send(beat("hot", 91, 10), beat("full", 10, 96), spike, warming("warming"))
		wantAnswer := func(body, want string) {
			t.Helper()
			if got := r.do(http.MethodPost, "/extender/filter", body).Body.String(); got != want+"\n" {
				t.Errorf("got  %swant %s", got, want)
			}
		}
		const hot = `"hot":"node(s) used over 90% of their CPU"`
		wantAnswer(extenderBody("{}", "stale", "hot", "full", "spike", "warming", "unknown"), `{"Nodes":null,"NodeNames":["stale","spike","warming","unknown"],`+
			`"FailedAndUnresolvableNodes":{"full":"node(s) used over 95% of their memory",`+hot+`}}`)
		wantAnswer(extenderBody("{}", "hot"), `{"Nodes":null,"NodeNames":[],"FailedAndUnresolvableNodes":{`+hot+`}}`)
		wantAnswer(extenderBody(`{"metadata":{"ownerReferences":[{"kind":"DaemonSet","name":"logs"}]}}`, "hot"),
			`{"Nodes":null,"NodeNames":["hot"],"FailedAndUnresolvableNodes":{}}`)

		// The scheduler goes on with the objects that it gets back.
		const whole = `{"metadata":{"labels":{"name":"hot"},"name":"spike"},"status":{"allocatable":{"cpu":"4"}}}`
		wantAnswer(`{"Pod":{},"Nodes":{"metadata":{},"items":[{"metadata":{"name":"hot"}}, `+whole+`]},"NodeNames":null}`,
			`{"Nodes":{"items":[`+whole+`]},"NodeNames":null,"FailedAndUnresolvableNodes":{`+hot+`}}`)

		for body, want := range map[string]string{`{"Pod":{}}`: "neither", `{"NodeNames":[1]}`: "NodeNames"} {
			r.wantRefusal(r.do(http.MethodPost, "/extender/filter", body), malformed, want)
		}
	})
}

func TestQuantitiesAsKubernetesWritesThem(t *testing.T) {
	for text, want := range map[string]float64{
		`"250m"`: 0.25, `"2"`: 2, `1.5`: 1.5, `"1536Mi"`: 1536 << 20, `"129e6"`: 129e6, `"1E"`: 1e18, `"1E3"`: 1000, `"5k"`: 5000,
		`"-1"`: 0, `"NaN"`: 0, `"1KiB"`: 0, `"1ii"`: 0, `null`: 0,
	} {
		var q amount
		if err := json.Unmarshal([]byte(text), &q); err != nil || float64(q) != want {
			t.Errorf("%s is %v, want %v: %v", text, q, want, err)
		}
	}
}

func FuzzExtenderArgs(f *testing.F) {
	f.Add([]byte(extenderBody(`{"spec":{"resources":{"requests":{"cpu":"1e3","memory":"1Gi"}}}}`, "a")))
	f.Add([]byte(`{"nodenames":["a"],"nodes":{"items":[{"metadata":{"name":"a"}},{}]}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		args, err := parseExtenderArgs(body)
		if err != nil {
			return
		}
		pod := args.pod.estimate()
		if args.nodes != nil && len(args.nodes) != len(args.names) || !(pod.cores > 0 && pod.bytes > 0) || math.IsInf(pod.cores+pod.bytes, 0) {
			t.Fatalf("%d names for %d nodes, and a pod of %+v", len(args.names), len(args.nodes), pod)
		}
		if w := idleHub(t).do(http.MethodPost, "/extender/filter", string(body)); w.Code != http.StatusOK || !json.Valid(w.Body.Bytes()) {
			t.Fatalf("got %d %s", w.Code, w.Body)
		}
	})
}

func TestTheWatcherFeedLeavesOutNodesWithNoFigures(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.send(beat("stale", 0, 0))
		r.pass(staleAfter)
		if w := r.do(http.MethodGet, "/watcher/health", ""); w.Code != http.StatusServiceUnavailable {
			t.Errorf("with no live node the health is %d", w.Code)
		}
		r.send(beat("a", 100.5, 61), warming("warming"))
		now := time.Now().Unix()
		want := fmt.Sprintf(`{"timestamp":%d,"window":{"duration":"15m","start":%d,"end":%[1]d},"source":"jiffymon","data":{"NodeMetricsMap":{"a":{"metrics":[`+
			`{"name":"cpu","type":"CPU","operator":"AVG","rollup":"15m","value":100},{"name":"cpu","type":"CPU","operator":"STD","rollup":"15m","value":0.5},`+
			`{"name":"memory","type":"Memory","operator":"AVG","rollup":"15m","value":61},{"name":"memory","type":"Memory","operator":"STD","rollup":"15m","value":0.5}],`+
			`"tags":{},"metadata":{"dataCenter":""}}}}}`+"\n", now, now-900)
		for _, path := range []string{"/watcher", "/watcher?host=a"} {
			if got := r.do(http.MethodGet, path, "").Body.String(); got != want {
				t.Errorf("%s gives\n%swant\n%s", path, got, want)
			}
		}
		r.wantRefusal(r.do(http.MethodGet, "/watcher?host=stale", ""), unknownNode, `"stale"`)
	})
}

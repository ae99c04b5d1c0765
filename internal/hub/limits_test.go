package hub

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// idleHub returns a hub that renews its view only when the test says so.
func idleHub(t *testing.T) *rig {
	h := New(Options{StaleAfter: time.Hour, ForgetAfter: time.Hour})
	return &rig{h, t, h.Handler(), http.Header{}}
}

func (r *rig) stream(path string, body io.Reader) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, body))
	return w
}

// padded returns head, then about size bytes of an item over and over, then tail.
func padded(head, item string, size int, tail string) io.Reader {
	return io.MultiReader(strings.NewReader(head), io.LimitReader(metrictest.Endless(item), int64(size-size%len(item))), strings.NewReader(tail))
}

func TestABodyPastALimitIsRefusedBeforeItIsBuilt(t *testing.T) {
	const heartbeat, filter = "/api/v1/heartbeat", "/extender/filter"
	for name, c := range map[string]struct {
		path      string
		body      io.Reader
		mebibytes int64
		cause     cause
		text      string
	}{
		"heartbeat":    {heartbeat, metrictest.Endless(" "), 24, oversized, "1 MiB"},
		"applications": {heartbeat, padded(`{"apps":[`, "{},", 1000<<10, "{}]}"), 24, malformed, "limit of 1000"},
		"extender":     {filter, metrictest.Endless(" "), 64, oversized, "16 MiB"},
		"names":        {filter, padded(`{"NodeNames":[`, `"",`, 15<<20, `""]}`), 64, malformed, "limit of 32768"},
		"nodes":        {filter, padded(`{"Nodes":{"items":[`, "{},", 15<<20, "{}]}}"), 64, malformed, "limit of 32768"},
		"pod":          {filter, padded(`{"Pod":{"spec":{"containers":[`, "{},", 15<<20, "{}]}}}"), 64, malformed, "limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			nodetest.Capped(t, c.mebibytes, func(t *testing.T) {
				r := idleHub(t)
				r.wantRefusal(r.stream(c.path, c.body), c.cause, c.text)
			})
		})
	}
}

func TestAResourceManagersAnswerWithNoEndIsCutOff(t *testing.T) {
	nodetest.Capped(t, 24, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			pipes := metrictest.ServePipes(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.Copy(w, metrictest.Endless(" ")) // until the hub leaves
			}))
			manager := managerAt(t, "http://rm")
			manager.HTTP.Transport = &http.Transport{DialContext: pipes.Dial}
			if _, err := askYARN(t.Context(), manager); err == nil || !strings.Contains(err.Error(), "64 MiB") {
				t.Errorf("got %v", err)
			}
		})
	})
}

func TestAFloodOfNodesIsRefused(t *testing.T) {
	nodetest.Capped(t, 48, func(t *testing.T) {
		r, h := idleHub(t), beat("", 1, 1)
		h.Seq = 1
		for i := range 10 * MaxNodes {
			h.Node.Name = strconv.Itoa(i)
			r.store.apply(h, time.Now())
		}
		r.wantRefusal(r.post(h), full, "8192 nodes")
		r.refresh()
		if l := r.list("nodes"); l.Total != MaxNodes || len(l.Nodes) != defaultLimit {
			t.Errorf("%d nodes of %d are listed", len(l.Nodes), l.Total)
		}
		r.wantRefusal(r.do(http.MethodGet, "/api/v1/nodes?limit=1000000000", ""), malformed, "1 to 10000")
	})
}

func TestAFloodOfApplicationsIsCounted(t *testing.T) {
	for name, c := range map[string]struct {
		id                   func(node, app int) int
		nodes, apps, counted int
		mebibytes            int64
	}{
		"each on one node":  {func(node, app int) int { return node*1000 + app }, 1500, maxApps, maxApps, 224},
		"all on every node": {func(_, app int) int { return app }, 5000, 1000, maxShares, 96},
	} {
		t.Run(name, func(t *testing.T) {
			nodetest.Capped(t, c.mebibytes, func(t *testing.T) {
				r, h := idleHub(t), beat("", 1, 1, slices.Repeat([]metric.App{running("", "q", 0)}, 1000)...)
				h.Seq = 1
				for node := range c.nodes {
					h.Node.Name = strconv.Itoa(node)
					for app := range h.Apps {
						h.Apps[app].ID = strconv.Itoa(c.id(node, app))
					}
					r.store.apply(h, time.Now())
				}
				r.refresh()
				if l := r.list("apps?limit=1"); l.Total != c.apps || l.Coverage != (coverage{Nodes: c.nodes, AppsOmitted: c.nodes*1000 - c.counted}) {
					t.Errorf("%d applications, with %+v", l.Total, l.Coverage)
				}
			})
		})
	}
}

func TestApplicationsPastEachLimitAreCountedUntilThereIsRoom(t *testing.T) {
	deep := strings.Repeat(".q", 127)
	for name, c := range map[string]struct {
		app          func(n int) metric.App
		nodes, pairs int
	}{
		"long names":    {func(n int) metric.App { return running(fmt.Sprintf("%01016d", n), "q", 0) }, 40, maxNameBytes / 1024},
		"queues":        {func(n int) metric.App { return running(strconv.Itoa(n), strconv.Itoa(n), 0) }, 20, maxQueues},
		"parent queues": {func(n int) metric.App { return running(strconv.Itoa(n), strconv.Itoa(n)+deep, 0) }, 2, maxQueues / 128},
		"on two nodes":  {func(n int) metric.App { return running(strconv.Itoa(n%40_000), "q", 0) }, 80, 40_000 + maxTallies},
	} {
		t.Run(name, func(t *testing.T) {
			r, h := idleHub(t), beat("", 1, 1, make([]metric.App, 1000)...)
			for h.Seq = 1; h.Seq <= 2; h.Seq++ {
				for node := range c.nodes {
					h.Node.Name = strconv.Itoa(node)
					for i := range h.Apps {
						h.Apps[i] = c.app(node*1000 + i)
					}
					r.store.apply(h, time.Now())
				}
				if got := r.store.view(time.Now(), nil, nil).coverage.AppsOmitted; got != c.nodes*1000-c.pairs {
					t.Errorf("round %d: %d are omitted, want %d", h.Seq, got, c.nodes*1000-c.pairs)
				}
				r.store.expire(time.Now().Add(3 * time.Hour))
			}
		})
	}
}

func TestManyApplicationsAreRenewedLessOftenThanNodesAndSaySo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, h := idleHub(t), beat("", 1, 1, make([]metric.App, 1000)...)
		for node := range 2*appsPerRefresh/1000 + 1 {
			h.Seq, h.Node.Name = 1, strconv.Itoa(node)
			for i := range h.Apps {
				h.Apps[i] = running(strconv.Itoa(node*1000+i), "q", 0)
			}
			r.store.apply(h, time.Now())
		}
		for _, want := range []time.Duration{0, refreshInterval, 0} {
			r.refresh()
			var nodes, apps struct{ Time time.Time }
			r.ask(http.MethodGet, "/api/v1/nodes?limit=1", "", &nodes)
			r.ask(http.MethodGet, "/api/v1/apps?limit=1", "", &apps)
			if time.Since(nodes.Time) != 0 || time.Since(apps.Time) != want {
				t.Errorf("the nodes are %v old and the applications %v, want 0s and %v", time.Since(nodes.Time), time.Since(apps.Time), want)
			}
			time.Sleep(refreshInterval)
		}
	})
}

func TestLargeBodiesShareOneBudget(t *testing.T) {
	nodetest.Capped(t, 96, func(t *testing.T) {
		withHub(t, Options{}, func(r *rig) {
			rest, stalled := io.Pipe()
			for range 200 {
				go r.stream("/api/v1/heartbeat", io.MultiReader(padded("", " ", 1000<<10, ""), rest))
				synctest.Wait()
			}
			large := func() *httptest.ResponseRecorder {
				return r.stream("/api/v1/heartbeat", padded("", " ", 1000<<10, "{}"))
			}
			r.wantRefusal(large(), busy, "24 MiB")
			r.send(beat("small", 10, 10))
			stalled.Close()
			synctest.Wait()
			r.wantRefusal(large(), invalid, "version")
		})
	})
}

func TestOnlyTheBusiestQueuesHaveSeries(t *testing.T) {
	nodetest.Capped(t, 128, func(t *testing.T) {
		r, h := idleHub(t), beat("", 1, 1, make([]metric.App, 1000)...)
		for node := range 16 {
			h.Seq, h.Node.Name = 1, strconv.Itoa(node)
			for app := range h.Apps {
				name := strconv.Itoa(node*1000 + app)
				h.Apps[app] = running(name, name, float64(node)/100)
			}
			r.store.apply(h, time.Now())
		}
		r.refresh()
		scrape := r.do("GET", "/metrics", "").Body.String()
		if n := strings.Count(scrape, "\njiffymon_queue_containers{"); n != maxQueueSeries ||
			!strings.Contains(scrape, `queue="15999"`) || !strings.Contains(scrape, "\njiffymon_hub_queues_omitted 11000\n") {
			t.Errorf("%d queues have series, in %.2000s", n, scrape)
		}
	})
}

func TestOnlyANodesLastAgentsAreRemembered(t *testing.T) {
	nodetest.Capped(t, 24, func(t *testing.T) {
		const agents = 50_000
		r, h := idleHub(t), beat("a", 1, 1)
		h.Seq = 1
		as := func(n int) *metric.Heartbeat {
			h.AgentID = strings.Repeat("x", 1000) + strconv.Itoa(n)
			return h
		}
		for n := 1; n <= agents; n++ {
			r.store.apply(as(n), time.Now())
		}
		r.wantRefusal(r.post(as(agents-maxFormerAgents)), replayed, "replay")
		if w := r.post(as(agents - maxFormerAgents - 1)); w.Code != http.StatusNoContent {
			t.Errorf("an agent that should be forgotten: %d %s", w.Code, w.Body)
		}
	})
}

func TestStalledSendersHoldOnlyTheirOwnRoute(t *testing.T) {
	nodetest.Capped(t, 128, func(t *testing.T) {
		withHub(t, Options{}, func(r *rig) {
			start := strings.Repeat(" ", 90<<10)
			rest, stalled := io.Pipe()
			flood := func(path string) {
				for range 2000 {
					go r.stream(path, io.MultiReader(strings.NewReader(start), rest))
				}
				r.pass(queueTimeout)
			}
			flood("/extender/filter")
			r.send(beat("a", 10, 10))
			r.wantRefusal(r.do(http.MethodPost, "/extender/filter", "{}"), busy, "limit is 4")

			flood("/api/v1/heartbeat")
			w := r.post(beat("b", 10, 10))
			if r.wantRefusal(w, busy, "limit is 256"); w.Header().Get("Retry-After") == "" || r.list("nodes").names() != "a" {
				t.Errorf("the header is %v, and the nodes are %q", w.Header(), r.list("nodes").names())
			}
			stalled.Close()
			r.send(beat("b", 10, 10))
		})
	})
}

func TestAClientThatStallsIsCutOff(t *testing.T) {
	nodetest.Capped(t, 24, func(t *testing.T) {
		withHub(t, Options{}, func(r *rig) {
			pipes, start := metrictest.ServePipes(r.t, r.handler), time.Now()
			answer, err := io.ReadAll(pipes.Send(r.t, "POST /api/v1/heartbeat HTTP/1.1\r\nHost: hub\r\nContent-Length: 9\r\n\r\n{"))
			if took := time.Since(start); err != nil || took != 10*time.Second || !strings.Contains(string(answer), "did not arrive whole") {
				t.Errorf("with half a body, after %v: %q, %v", took, answer, err)
			}

			for wait, served := range map[time.Duration]bool{29 * time.Second: true, 31 * time.Second: false} {
				conn := pipes.Send(r.t, "GET /api/v1/nodes HTTP/1.1\r\nHost: hub\r\nConnection: close\r\n\r\n")
				r.pass(wait)
				if answer, err := io.ReadAll(conn); err != nil || len(answer) > 0 != served {
					t.Errorf("a reader that waits %v gets %q, %v", wait, answer, err)
				}
			}
		})
	})
}

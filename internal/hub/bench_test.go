package hub

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

// The large cluster. Smaller ones have applications and queues in proportion.
const (
	largeNodes, largeApps, largeQueues = 8000, 10240, 1200
	appsPerNode                        = 10
)

// A cluster is a hub, and the latest heartbeat of each of its nodes.
type cluster struct {
	*Hub
	heartbeats []*metric.Heartbeat // in random order
	next       int
}

func newCluster(b *testing.B, nodes int) *cluster {
	c := &cluster{Hub: New(Options{StaleAfter: time.Hour})}
	random, figures := rand.New(rand.NewPCG(1, 2)), metrictest.Busy(0).Heartbeat().Node.Metrics
	for n := range nodes {
		cpu, memory := 100*random.Float64(), 100*random.Float64()
		h := beat(fmt.Sprintf("worker-%d.example", n), cpu, memory)
		figures.CPUTotalCoresPercent, figures.MemoryUsedPercent = metric.Of(cpu), metric.Of(memory)
		h.Node.Metrics = figures
		for i := range appsPerNode {
			app := (n*appsPerNode + i) * 7919 % (largeApps * nodes / largeNodes) // a prime scatters them
			queue := fmt.Sprintf("root.team-%d", app%(largeQueues*nodes/largeNodes))
			h.Apps = append(h.Apps, running(fmt.Sprintf("application_1410901177871_%05d", app), queue, 2*random.Float64()))
		}
		c.heartbeats = append(c.heartbeats, h)
	}
	for range nodes {
		c.applyNext(b)
	}
	random.Shuffle(nodes, func(i, j int) { c.heartbeats[i], c.heartbeats[j] = c.heartbeats[j], c.heartbeats[i] })
	c.refresh()
	return c
}

func (c *cluster) advance() *metric.Heartbeat {
	h := c.heartbeats[c.next%len(c.heartbeats)]
	c.next++
	h.Seq++
	return h
}

func (c *cluster) applyNext(b *testing.B) {
	if refused := c.store.apply(c.advance(), time.Now()); refused != nil {
		b.Error(refused)
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// median returns nanoseconds. Unlike a mean, it ignores the times at which
// another process had the CPU.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

// BenchmarkHeartbeat has two clusters take turns, for a few heartbeats of each
// of their nodes at a time, so that each has the processor's caches to itself.
func BenchmarkHeartbeat(b *testing.B) {
	clusters := []*cluster{newCluster(b, largeNodes/10), newCluster(b, largeNodes)}
	var decoding, applying [2][]time.Duration
	var d decoder
	for b.Loop() {
		for i, c := range clusters {
			bodies := make([][]byte, largeNodes)
			for n := range bodies {
				bodies[n] = []byte(encode(c.advance()))
			}
			for _, body := range bodies {
				var h *metric.Heartbeat
				var refused *refusal
				decoding[i] = append(decoding[i], timed(func() { h, refused = d.decode(body) }))
				if refused == nil {
					applying[i] = append(applying[i], timed(func() { refused = c.store.apply(h, time.Now()) }))
				}
				if refused != nil {
					b.Fatal(refused)
				}
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(decoding[1]), "decode-ns")
	b.ReportMetric(median(applying[0]), "apply-800-ns")
	b.ReportMetric(median(applying[1]), "apply-8000-ns")
	b.ReportMetric(median(applying[1])/median(applying[0]), "8000/800")
}

// sumAndSort is what the hub must not do: total the latest heartbeats afresh,
// and sort the totals, for each question.
func sumAndSort(heartbeats []*metric.Heartbeat, sum func(h *metric.Heartbeat, totals map[string]float64)) []string {
	type entry struct {
		name  string
		total float64
	}
	totals := make(map[string]float64, largeApps)
	for _, h := range heartbeats {
		sum(h, totals)
	}
	all := make([]entry, 0, len(totals))
	for name, total := range totals {
		all = append(all, entry{name, total})
	}
	slices.SortFunc(all, func(a, b entry) int { return cmp.Compare(a.total, b.total) })
	var names []string
	for _, e := range all[:10] {
		names = append(names, e.name)
	}
	return names
}

// BenchmarkTopTen times the choice of rows, from the query's text on, against
// the baseline's. The whole answer, with its JSON, is timed beside them.
func BenchmarkTopTen(b *testing.B) {
	c := newCluster(b, largeNodes)
	v := c.view.Load()
	b.Run("nodes", func(b *testing.B) {
		benchmarkTopTen(b, c, v.nodes, func(n *nodeRow) string { return n.Name }, func(h *metric.Heartbeat, totals map[string]float64) {
			totals[h.Node.Name], _ = loadPercent(h.Node.Metrics.CPUTotalCoresPercent, h.Node.Metrics.MemoryUsedPercent).Float()
		})
	})
	b.Run("apps", func(b *testing.B) {
		benchmarkTopTen(b, c, v.apps, func(a *appRow) string { return a.ID }, func(h *metric.Heartbeat, totals map[string]float64) {
			for i := range h.Apps {
				vcores, _ := h.Apps[i].Metrics.CPUVCores.Float()
				totals[h.Apps[i].ID] -= vcores
			}
		})
	})
}

func benchmarkTopTen[R any](b *testing.B, c *cluster, t *table[R], name func(R) string, sum func(*metric.Heartbeat, map[string]float64)) {
	handler, request := c.Handler(), httptest.NewRequest(http.MethodGet, "/api/v1/"+t.schema.name+"?limit=10", nil)
	var baseline, kept, answer []time.Duration
	for b.Loop() {
		var want []string
		var got []R
		baseline = append(baseline, timed(func() { want = sumAndSort(c.heartbeats, sum) }))
		kept = append(kept, timed(func() { got, _ = t.page(must(t.schema.parseQuery(request.URL.RawQuery))) }))
		answer = append(answer, timed(func() { handler.ServeHTTP(httptest.NewRecorder(), request) }))
		if !slices.EqualFunc(got, want, func(row R, want string) bool { return name(row) == want }) {
			b.Fatalf("the first ten are not %v", want)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(baseline), "baseline-ns")
	b.ReportMetric(median(kept), "hub-ns")
	b.ReportMetric(median(baseline)/median(kept), "baseline/hub")
	b.ReportMetric(median(answer), "with-json-ns")
}

// BenchmarkRefresh times what the hub does twice a second.
func BenchmarkRefresh(b *testing.B) {
	c := newCluster(b, largeNodes)
	var times []time.Duration
	for b.Loop() {
		times = append(times, timed(c.refresh))
	}
	b.ReportMetric(median(times), "ns/op")
}

// BenchmarkReadersBesideIngest reads while two goroutines apply heartbeats as
// fast as they can, and counts the waits for the store's lock in the profiles.
// The mutex profile names who held a lock, and the block profile who waited.
func BenchmarkReadersBesideIngest(b *testing.B) {
	c := newCluster(b, largeNodes)
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)

	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	for half := range slices.Chunk(c.heartbeats, largeNodes/2) {
		running.Go(func() {
			for sender := (&cluster{Hub: c.Hub, heartbeats: half}); ctx.Err() == nil; {
				sender.applyNext(b)
			}
		})
	}
	handler, candidates := c.Handler(), extenderBody("{}", c.heartbeats[0].Node.Name, c.heartbeats[1].Node.Name)
	for b.Loop() {
		for _, path := range []string{"/api/v1/nodes?limit=10", "/api/v1/apps?limit=10", "/api/v1/queues?limit=10&sort=name", "/watcher/health"} {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
		}
		for _, path := range []string{"/extender/filter", "/extender/prioritize"} {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(candidates)))
		}
	}
	stop()
	running.Wait()

	for _, profile := range []string{"mutex", "block"} {
		var text bytes.Buffer
		if err := pprof.Lookup(profile).WriteTo(&text, 1); err != nil {
			b.Fatal(err)
		}
		var ingest, readers float64
		for record := range strings.SplitSeq(text.String(), "\n\n") {
			var cycles, count float64
			for line := range strings.Lines(record) {
				if n, _ := fmt.Sscanf(line, "%f %f @", &cycles, &count); n == 2 {
					break
				}
			}
			switch {
			case !strings.Contains(record, "sync.(*Mutex)") || !strings.Contains(record, "hub.(*store)"):
			case strings.Contains(record, "ServeHTTP"):
				readers += count
			default:
				ingest += count
			}
		}
		b.ReportMetric(ingest, profile+"-ingest")
		b.ReportMetric(readers, profile+"-readers")
	}
}

package hub

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// A stalledClient reads nothing of its answer until it leaves.
type stalledClient struct {
	http.ResponseWriter
	leaves chan struct{}
}

func (c stalledClient) Write([]byte) (int, error) {
	<-c.leaves
	return 0, io.ErrClosedPipe
}

// fill reports the most nodes, applications, tallies and shares that a hub takes,
// with nearly all the queues and names that it has room for.
func (r *rig) fill(seq uint64) {
	h, pods, wide := beat("", 1, 1), maxApps-maxTallies, 0
	h.Seq, h.Node.Metrics = seq, metrictest.Busy(0).Node.Metrics
	for node := range MaxNodes {
		h.Node.Name, h.Apps = fmt.Sprintf("worker-%d.example", node), h.Apps[:0]
		for i := node; i < pods; i += MaxNodes {
			pod := running(fmt.Sprintf("%0100d", i), fmt.Sprint("namespace-", i%16_000), float64(i*7919%1000)/1000)
			pod.Runtime = metric.Kubernetes
			h.Apps = append(h.Apps, pod)
		}
		for i := node; i < maxShares-pods; i += MaxNodes {
			h.Apps = append(h.Apps, running(fmt.Sprintf("%0100d", wide%maxTallies), "root.batch", float64(i*7919%1000)/1000))
			wide++
		}
		if refused := r.store.apply(h, time.Now()); refused != nil {
			r.t.Fatal(refused)
		}
	}
}

// Of the chart's 640 MiB, this leaves 170 for a connection from each node, and 50
// for the program and its sockets. BenchmarkHubAtScale in e2e/feeds measures a hub with those.
func TestEveryLimitAtOnceFitsTheChartsMemory(t *testing.T) {
	nodetest.Capped(t, 420, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r, leave := idleHub(t), make(chan struct{})
			defer close(leave)
			stall := func(method, path string, body io.Reader) {
				go func() {
					defer func() { _ = recover() }() // as a server does when a handler aborts
					r.handler.ServeHTTP(stalledClient{httptest.NewRecorder(), leave}, httptest.NewRequest(method, path, body))
				}()
				synctest.Wait()
			}
			// Each reader asks of another view, and so would keep that one alive.
			for round := range readsInFlight {
				if round < largeReadsInFlight {
					r.fill(uint64(round + 1))
				}
				time.Sleep(5 * time.Second)
				r.refresh()
				if l := r.list("apps?limit=1"); l.Total != maxApps || l.Coverage != (coverage{Nodes: MaxNodes}) {
					t.Fatalf("%d applications, with %+v", l.Total, l.Coverage)
				}
				for _, path := range []string{"/api/v1/nodes?limit=10000", "/api/v1/apps?limit=10000", "/api/v1/queues?limit=10000", "/metrics", "/watcher"} {
					stall(http.MethodGet, path, nil)
				}
				node := `{"metadata":{"name":"n","labels":{"a":"` + strings.Repeat("x", 8<<10) + `"}}},`
				stall(http.MethodPost, "/extender/filter", padded(`{"Nodes":{"items":[`, node, 4<<20, "{}]}}"))
			}
			time.Sleep(5 * time.Second)
			r.refresh()
			if s := r.store; s.tallies != maxTallies || s.shares != maxShares {
				t.Errorf("the store has only %d tallies and %d shares", s.tallies, s.shares)
			}
		})
	})
}

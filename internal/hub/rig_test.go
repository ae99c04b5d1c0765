package hub

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

const (
	staleAfter  = 15 * time.Second
	forgetAfter = time.Minute
)

// A rig is a running hub.
type rig struct {
	*Hub
	t       *testing.T
	handler http.Handler
	header  http.Header // of every request
}

// withHub calls test with a hub that runs on a fake clock.
func withHub(t *testing.T, opts Options, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(startHub(t, opts)) })
}

func startHub(t *testing.T, opts Options) *rig {
	opts.StaleAfter, opts.ForgetAfter, opts.FilterCPUPercent, opts.FilterMemoryPercent = staleAfter, forgetAfter, 90, 95
	h, done := New(opts), make(chan struct{})
	go func() {
		defer close(done)
		h.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
	return &rig{h, t, h.Handler(), http.Header{}}
}

// pass lets time go by.
func (*rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) do(method, path, body string) *httptest.ResponseRecorder {
	request, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header = r.header.Clone()
	r.handler.ServeHTTP(w, request)
	return w
}

// ask decodes an answer that must be 200.
func (r *rig) ask(method, path, body string, reply any) {
	r.t.Helper()
	w := r.do(method, path, body)
	if err := json.Unmarshal(w.Body.Bytes(), reply); err != nil || w.Code != http.StatusOK {
		r.t.Fatalf("%s: %d %s: %v", path, w.Code, w.Body, err)
	}
}

func (r *rig) post(h *metric.Heartbeat) *httptest.ResponseRecorder {
	return r.do(http.MethodPost, "/api/v1/heartbeat", encode(h))
}

// send posts the next heartbeat of each agent, and waits for the second within
// which they must show.
func (r *rig) send(heartbeats ...*metric.Heartbeat) {
	r.t.Helper()
	for _, h := range heartbeats {
		h.Seq++
		if w := r.post(h); w.Code != http.StatusNoContent {
			r.t.Fatalf("heartbeat %d of %s: %d %s", h.Seq, h.Node.Name, w.Code, w.Body)
		}
	}
	r.pass(time.Second)
}

func (r *rig) wantRefusal(w *httptest.ResponseRecorder, c cause, text string) {
	r.t.Helper()
	var got struct{ Error, Cause string }
	if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || w.Code != c.status || got.Cause != c.name || !strings.Contains(got.Error, text) {
		r.t.Errorf("got %d %.300s, want %v with %q", w.Code, w.Body, c, text)
	}
}

// A listed is a row of any list.
type listed struct {
	ID, Name, Queue, User, Parent string
	Stale, Conflict               bool
	Load                          metric.Value `json:"load_percent"`
	Nodes, Apps                   int
	StaleNodes                    int `json:"stale_nodes"`
	Windows                       []metric.Window
	Metrics                       map[string]metric.Value
	Unavailable                   map[string]string
}

type listing struct {
	Nodes, Apps, Queues []listed
	Total               int
	Coverage            coverage
}

func (r *rig) list(path string) (l listing) {
	r.t.Helper()
	r.ask(http.MethodGet, "/api/v1/"+path, "", &l)
	return l
}

// names returns those of the rows, with spaces between.
func (l listing) names() string {
	var names []string
	for _, row := range slices.Concat(l.Nodes, l.Apps, l.Queues) {
		names = append(names, row.ID+row.Name)
	}
	return strings.Join(names, " ")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode(v any) string { return string(must(json.Marshal(v))) }

// beat returns a heartbeat, with no Seq yet, of a node of 4 CPUs and 8 GiB
// whose use has been steady.
func beat(name string, cpu, memory float64, apps ...metric.App) *metric.Heartbeat {
	steady := func(percent float64) metric.Summary {
		v := metric.Of(percent)
		return metric.Summary{Coverage: 1, Mean: v, StdDev: metric.Of(0.5), P50: v, P95: v, P99: v, Max: v}
	}
	h := &metric.Heartbeat{Version: metric.HeartbeatVersion, AgentID: "agent-of-" + name, Time: time.Unix(1e9, 0).UTC(), IntervalSeconds: 3, Apps: apps}
	h.Node = metric.Node{Name: name, Metrics: metric.NodeMetrics{
		CPULogicalCores: metric.Of(4), CPUTotalCoresPercent: metric.Of(cpu), CPUPerCorePercent: metric.Of(4 * cpu),
		MemoryTotalBytes: metric.Of(int64(8 << 30)), MemoryUsedPercent: metric.Of(memory),
	}}
	for _, seconds := range []int{60, 300, 900} {
		h.Node.Windows = append(h.Node.Windows, metric.Window{Seconds: seconds, CPU: steady(cpu), Memory: steady(memory)})
	}
	return h
}

// warming returns the heartbeat of an agent that has no rate yet.
func warming(name string) *metric.Heartbeat {
	h := beat(name, 0, 10)
	h.Node.Metrics.CPUTotalCoresPercent, h.Node.Windows = metric.Absent(metric.WarmingUp), nil
	return h
}

// running returns one container of a YARN application, which has reserved 2
// vcores and 1 GiB and uses half of that memory.
func running(id, queue string, vcores float64) metric.App {
	zero := metric.Of(0)
	return metric.App{ID: id, Runtime: metric.YARN, Queue: queue, User: "etl", Metrics: metric.Usage{
		Containers: metric.Of(1), CPUPerCorePercent: metric.Of(100 * vcores), CPUVCores: metric.Of(vcores), CPUMissing: zero,
		MemoryFootprintBytes: metric.Of(1 << 29), MemoryMissing: zero,
		AllocatedVCores: metric.Of(2), AllocatedMemoryBytes: metric.Of(1 << 30), AllocationMissing: zero,
		CPUAllocationPercent: metric.Of(50 * vcores), MemoryAllocationPercent: metric.Of(50),
	}}
}

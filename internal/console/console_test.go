package console

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/history"
	"jiffymon/internal/ledger"
	"jiffymon/metric"
)

var quiet = slog.New(slog.DiscardHandler)

// recorded has a pod that uses a core and 300 bytes, of which a build inside it has a quarter
// and 100. There is a sample each second from start on, but for those that are left out.
func recorded(t *testing.T, start time.Time, seconds int, leftOut func(second int) bool) history.Source {
	recorder, err := history.Open(history.Options{StateDir: t.TempDir(), Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	snapshots := make(chan *metric.Snapshot)
	go func() {
		defer close(snapshots)
		for i := range seconds {
			container := func(id, parent string, cores, bytes float64) metric.Container {
				return metric.Container{
					Identity: metric.Identity{ID: id, Runtime: metric.Cgroup, Parent: parent, Parents: metric.Parents{CPU: parent, Memory: parent}},
					Metrics: metric.ContainerMetrics{
						CPUPerCorePercent: metric.Of(100 * cores), CPUSeconds: metric.Of(cores * float64(i)), MemoryFootprintBytes: metric.Of(bytes), CPULimitCores: metric.Of(2),
					},
				}
			}
			if !leftOut(i) {
				snapshots <- &metric.Snapshot{
					Version: metric.Version, Time: start.Add(time.Duration(i) * time.Second), IntervalSeconds: 1,
					Node:       metric.Node{Name: "n", Metrics: metric.NodeMetrics{CPUPerCorePercent: metric.Of(150)}},
					Containers: []metric.Container{container("build", "pod", 0.25, 100), container("pod", "", 1, 300)},
				}
			}
		}
	}()
	recorder.Run(t.Context(), snapshots)
	return recorder.Source()
}

func text(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func TestATimelineCountsWhatIsNestedOnceAndLeavesAnOutageEmpty(t *testing.T) {
	start := time.Now().Add(-3 * time.Hour).Truncate(time.Hour)
	source := recorded(t, start, 40, func(second int) bool { return second >= 4 && second < 36 })
	gap := strings.Repeat("null,", 16)
	node, err := TimelineOf(t.Context(), source, start, start.Add(39*time.Second), "")
	if err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf(`[{"name":"pod","container":"pod","values":[0.75,0.75,%s0.75,0.75]},{"name":"build","container":"build","values":[0.25,0.25,%[1]s0.25,0.25]}]`, gap)
	if text(node.CPUUsers) != want || text(node.Series["cpu"]) != "[1.5,1.5,"+gap+"1.5,1.5]" || node.MemoryUsers[0].Values[0] != metric.Of(200) {
		t.Errorf("got %s", text(node))
	}
	pod, err := TimelineOf(t.Context(), source, start, start.Add(3*time.Second), "pod")
	if err != nil || text(pod.Series["cpu"]) != "[1,1]" || text(pod.Series["cpu_limit"]) != "[2,2]" || pod.Series["cpu_reserved"] != nil || pod.Container.ID != "pod" {
		t.Errorf("got %s, %v", text(pod), err)
	}
}

func TestALongTimelineHasTheSameFiguresByTheMinute(t *testing.T) {
	start := time.Now().Add(-3 * time.Hour).Truncate(time.Hour)
	got, err := TimelineOf(t.Context(), recorded(t, start, 2430, func(int) bool { return false }), start, start.Add(2429*time.Second), "")
	if err != nil || got.StepSeconds != 60 || text(got.CPUUsers[0].Values) != "["+strings.Repeat("0.75,", 40)+"0.75]" {
		t.Errorf("got %s, %v", text(got), err)
	}
}

func get(handler http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return w
}

func TestEndedListsTheLatestOfARangeThatMatch(t *testing.T) {
	ring, start := &ledger.Ring{}, time.Now().Add(-24*time.Hour).UTC().Truncate(time.Minute)
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	for i := range 600 {
		ring.Finished(metric.Record{Identity: metric.Identity{ID: fmt.Sprint("job-", i), Runtime: metric.Process}, End: at(i)})
	}
	between := func(first, last int) string {
		return "since=" + at(first).Format(time.RFC3339) + "&until=" + at(last).Format(time.RFC3339)
	}
	for query, want := range map[string]string{
		"limit=2": "[job-599 job-598] true", between(10, 12): "[job-12 job-11 job-10] false", "container=job-0": "[job-0] false",
		"seq=8&container=job-7": "[job-7] false", "seq=8&container=job-9": "[] false",
		between(0, 60) + "&q=JOB-5+4": "[job-54] false", between(-9, -1): "[] false",
	} {
		var page endedPage
		err := json.Unmarshal(get(EndedRoute(ring, quiet), query).Body.Bytes(), &page)
		ids := []string{}
		for _, rec := range page.Ended {
			ids = append(ids, rec.ID)
		}
		if got := fmt.Sprint(ids, page.More); err != nil || got != want {
			t.Errorf("%s: got %s, %v, want %s", query, got, err, want)
		}
	}
	for _, query := range []string{"limit=0", "limit=1001", "since=soon", "other=1", "q=%zz"} {
		if w := get(EndedRoute(ring, quiet), query); w.Code != http.StatusBadRequest {
			t.Errorf("%s: got %d", query, w.Code)
		}
	}
}

func TestTheHeaviestUserShowsHoweverManyCameBeforeIt(t *testing.T) {
	const jobs = 3 * maxUsers
	c, node := &chart{snapshots: make([]int, 1), sums: map[string][]sum{}}, newNodeChart()
	for i := range jobs + 2 {
		container := metric.Container{Identity: metric.Identity{ID: fmt.Sprint(min(i, jobs)), Runtime: metric.Process}}
		if container.Metrics.CPUPerCorePercent = metric.Of(1); i >= jobs {
			container.Metrics.CPUPerCorePercent = metric.Of(100 * (jobs + 2) / 2)
		}
		if i > jobs {
			container.Workload = "named late"
		}
		node.add(c, 0, &metric.Snapshot{Time: time.Unix(int64(i+1000), 0), IntervalSeconds: 1, Containers: []metric.Container{container}})
	}
	if node.finish(c); c.CPUUsers[0].Name != "named late" || c.CPUUsers[0].Values[0] != metric.Of(1) || len(node.users) > maxUsers+2 {
		t.Errorf("got %s of %d", text(c.CPUUsers), len(node.users))
	}
}

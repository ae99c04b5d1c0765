package top

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A fakeServer answers requests without a network.
type fakeServer func(*http.Request) (status int, body io.Reader)

func (f fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := f(r)
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Location": {"/elsewhere"}}, Body: io.NopCloser(body)}, nil
}

func (f fakeServer) remote() *Remote {
	r := NewRemote(&url.URL{Scheme: "http", Host: "server.test", Path: "/prefix"}, nil)
	r.Interval, r.Client.Transport = time.Second, f
	return r
}

func answering(status int, body string) fakeServer {
	return func(*http.Request) (int, io.Reader) { return status, strings.NewReader(body) }
}

func encoded(t testing.TB, s *metric.Snapshot) string {
	data, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRemoteSaysWhatIsWrong(t *testing.T) {
	for want, server := range map[string]fakeServer{
		"server.test: connection refused":   answering(0, ""),
		"401: the server wants credentials": answering(401, ""),
		"a redirect, which is not followed": answering(302, ""),
		"neither an agent nor a hub":        answering(404, ""),
		"503 Service Unavailable":           answering(503, ""),
		"not that of an agent or a hub":     answering(200, "<html>"),
		"has version 2":                     answering(200, `{"version":2}`),
		"stopped sampling":                  answering(200, encoded(t, smallNode().Expired())),
	} {
		var out strings.Builder
		if err := Write(t.Context(), &out, server.remote(), Options{}); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v and %q, want %q", err, &out, want)
		}
	}
}

func TestRemoteRefusesAnAnswerThatWouldFillMemory(t *testing.T) {
	nodetest.Capped(t, 320, func(t *testing.T) {
		// Three bytes of JSON make a container of many hundreds.
		hollow := func(head, tail string) io.Reader {
			return io.MultiReader(strings.NewReader(head), io.LimitReader(metrictest.Endless("{},"), 30<<20), strings.NewReader(tail))
		}
		for body, want := range map[io.Reader]string{
			metrictest.Endless(" "):                       "larger than 64 MiB",
			hollow(`{"containers":[`, `{}]}`):             "more than 500000 items",
			hollow(`{"containers":[{"disks":[`, `{}]}]}`): "more than 500000 items",
		} {
			remote := fakeServer(func(*http.Request) (int, io.Reader) { return 200, body }).remote()
			if _, err := remote.next(t.Context(), query{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestAMissingRouteIsNotBlamedOnTheKindOfServer(t *testing.T) {
	err := answering(404, "").remote().Get(t.Context(), "finished", nil, nil) // as a hub answers report
	if err == nil || err.Error() != "status 404: it has no /api/v1/finished" {
		t.Errorf("got %v", err)
	}
}

func TestRemoteRefusesASnapshotThatKeepsComingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := smallNode()
		s.Time = s.Time.Add(-time.Hour) // a wrong clock alone is no fault
		remote, start := answering(200, encoded(t, s)).remote(), time.Now()
		for range 10 {
			if _, err := remote.next(t.Context(), query{}); err != nil {
				break
			}
		}
		if took := time.Since(start); took != s.MaxAge()+time.Second {
			t.Errorf("it was taken as live for %v", took)
		}
	})
}

const (
	hubNodes = `{"nodes":[{"name":"a","metrics":{"cpu_total_cores_percent":62.5},"conflict":true},
		{"name":"b","metrics":{"cpu_total_cores_percent":null},"unavailable":{"cpu_total_cores_percent":"stale"},"stale":true}],
		"total":700,"time":"2026-01-02T03:04:05Z","coverage":{"nodes":700,"stale_nodes":1}}`
	hubApps   = `{"apps":[{"id":"etl","name":"Nightly load","queue":"a.child","runtime":"yarn","nodes":2,"metrics":{"cpu_per_core_percent":250,"cpu_missing":1,"memory_footprint_bytes":1024}}],"total":1}`
	hubQueues = `{"queues":[{"name":"a","runtime":"yarn","apps":5,"metrics":{"containers":3,"cpu_vcores":2}},
		{"name":"a.child","parent":"a","metrics":{"containers":3,"cpu_vcores":2}},{"name":"b","metrics":{"containers":4,"cpu_vcores":null}}]}`
)

func TestTopHasAHubSortAndFilterAndShowsWhatItLacks(t *testing.T) {
	var asked []string
	remote := fakeServer(func(r *http.Request) (int, io.Reader) {
		asked = append(asked, r.URL.RequestURI())
		body, ok := map[string]string{"nodes": hubNodes, "apps": hubApps, "queues": hubQueues}[strings.TrimPrefix(r.URL.Path, "/prefix/api/v1/")]
		if !ok {
			return 404, http.NoBody
		}
		return 200, strings.NewReader(body)
	}).remote()
	remote.Interval = time.Hour // a new query does not wait

	top := newTop(Options{Sort: "throttled"}) // which nodes do not have
	f, err := remote.next(t.Context(), top.query())
	if err != nil {
		t.Fatal(err)
	}
	top.receive(f, nil)
	wantAll(t, top.text(80, 24), "700 nodes", "Used 2.00+ vcores and -, by the 7 containers", "lack 1 stale node.", "a conflict 62.5", "b stale -", "1-2 of 700")

	top.keys("g m r / e&=")
	top.receive(remote.next(t.Context(), top.query()))
	wantAll(t, strings.Join(asked, "\n"),
		"nodes?limit=500&sort=-cpu_total_cores_percent\n", "apps?limit=500&q=e%26%3D&sort=memory_footprint_bytes\n")
	top.keys("ESC")
	wantAll(t, top.text(80, 24), "250.0+", "1.0Ki\n")

	top.receive(nil, io.EOF)
	if got := top.text(80, 24); strings.Contains(got, "250") || strings.Contains(got, "2.00") {
		t.Errorf("an old figure is shown:\n%s", got)
	}
}

func TestAHeadingMeansTheSameOnAnAgentAndOnAHub(t *testing.T) {
	// YARN has 4 vcores on 2 cores, and each container uses 6% of a core.
	s := &metric.Snapshot{Node: metric.Node{Metrics: metric.NodeMetrics{CPULogicalCores: metric.Of(2), VCores: metric.Of(4)}}}
	for runtime, want := range map[metric.Runtime]string{metric.Kubernetes: "0.06", metric.Slurm: "0.06", metric.YARN: "0.12"} {
		s.Containers = []metric.Container{{
			Identity: metric.Identity{ID: "c", Runtime: runtime, App: "app"},
			Metrics:  metric.ContainerMetrics{CPUPerCorePercent: metric.Of(6), CPUVCores: metric.Of(0.12)},
		}}
		var hub cluster
		hub.apps.Apps = []hubItem[metric.App]{{value: s.Heartbeat().Apps[0]}}
		for name, sheet := range map[string]*sheet{"top": containerSheet(s, rates{}), "top --group": containerSheet(s, rates{}).byApp(), "the hub": hub.appSheet()} {
			if at := sheet.index("vcores"); sheet.rows[0].cells[at].format(&sheet.fields[at]) != want {
				t.Errorf("%s shows %v for %s, want %s", name, sheet.rows[0].cells[at].value, runtime, want)
			}
		}
		var out strings.Builder
		if err := table.WriteSnapshot(&out, s); err != nil || !strings.Contains(out.String(), " "+want+" ") {
			t.Errorf("want %s in\n%s%v", want, &out, err)
		}
	}

	keys := map[string]string{}
	for _, f := range allFields() {
		// A node's memory is all of it, and a container's is its footprint.
		if key, seen := keys[f.title]; seen && key != f.key && !strings.HasPrefix(f.key, "memory_used_") && !strings.HasPrefix(key, "memory_used_") {
			t.Errorf("%s is both %s and %s", f.title, key, f.key)
		}
		keys[f.title] = f.key
	}
}

func FuzzRemoteAnswer(f *testing.F) {
	f.Add([]byte(`{"version":1,"node":{"name":"\u001b"},"containers":[{"id":"\u202e","app":"a","metrics":{"cpu_per_core_percent":-1e308}}]}`), false)
	for _, body := range []string{hubNodes, hubApps[:len(hubApps)-1] + "," + hubNodes[1:]} {
		f.Add([]byte(body), true)
	}
	f.Fuzz(func(t *testing.T, body []byte, hub bool) {
		remote := fakeServer(func(*http.Request) (int, io.Reader) { return 200, bytes.NewReader(body) }).remote()
		remote.hub = hub
		frame, err := remote.next(t.Context(), query{})
		if err != nil {
			return
		}
		top := newTop(Options{})
		top.receive(frame, nil)
		for key := range strings.FieldsSeq("DOWN i ESC ENTER ESC g ENTER ENTER ESC g i ESC ENTER") {
			top.keys(key)
			for _, l := range top.render(80, 24) {
				if !printableLine(l.String()) {
					t.Fatalf("after %s: %q", key, l)
				}
			}
		}
	})
}

package publish

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/internal/respond"
	"jiffymon/metric"
)

const acceptProtobuf = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"

type source struct {
	atomic.Pointer[metric.Snapshot]
}

func (s *source) Latest() *metric.Snapshot { return s.Load() }

func sourceOf(snapshot *metric.Snapshot) *source {
	s := new(source)
	s.Store(snapshot)
	return s
}

func newHandler(t testing.TB, s Source, opts HandlerOptions) http.Handler {
	t.Helper()
	h, err := NewHandler(s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// get sends a request with headers given as names and values in turn.
func get(h http.Handler, path string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func wantStatus(t *testing.T, h http.Handler, want map[string]int) {
	t.Helper()
	for path, status := range want {
		if w := get(h, path); w.Code != status {
			t.Errorf("%s: status %d, want %d: %.200s", path, w.Code, status, w.Body)
		}
	}
}

func wantLine(t *testing.T, h http.Handler, line string) {
	t.Helper()
	if !strings.Contains(get(h, "/metrics").Body.String(), "\n"+line+"\n") {
		t.Errorf("the scrape lacks the line %s", line)
	}
}

func TestBeforeTheFirstSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, sourceOf(nil), HandlerOptions{})
		wantStatus(t, h, map[string]int{"/healthz": 200, "/readyz": 503, "/api/v1/snapshot": 503, "/metrics": 200, "/": 404})
		if body := get(h, "/metrics").Body.String(); strings.Contains(body, "jiffymon_node") || !strings.Contains(body, "jiffymon_build_info") {
			t.Errorf("want only the agent's own metrics:\n%s", body)
		}
		time.Sleep(startupGrace + time.Second)
		wantStatus(t, h, map[string]int{"/healthz": 503})
	})
}

func TestAStoppedLoopFailsHealthAndItsFiguresAreWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tick := func() *metric.Snapshot {
			s := metrictest.Busy(3)
			s.IntervalSeconds = 1
			return s
		}
		src := sourceOf(tick())
		h := newHandler(t, src, HandlerOptions{})
		time.Sleep(5 * time.Second)
		wantStatus(t, h, map[string]int{"/healthz": 200, "/readyz": 200})
		wantLine(t, h, "# TYPE jiffymon_container_cpu_seconds_total counter")

		time.Sleep(time.Second)
		wantStatus(t, h, map[string]int{"/healthz": 503, "/readyz": 200})
		wantLine(t, h, "jiffymon_snapshot_age_seconds 6")
		wantLine(t, h, `jiffymon_unavailable_figures{figure="cpu_seconds",reason="stale",scope="container"} 3`)
		for name := range parseScrape(t, get(h, "/metrics")) {
			figure := strings.HasPrefix(name, "jiffymon_container_") || strings.HasPrefix(name, "jiffymon_node_")
			if figure && !strings.HasSuffix(name, "_info") {
				t.Errorf("%s is still served", name)
			}
		}
		var served metric.Snapshot
		if err := json.Unmarshal(get(h, "/api/v1/snapshot").Body.Bytes(), &served); err != nil {
			t.Fatal(err)
		}
		if served.Containers[0].Metrics != metric.ContainerCatalogue().Absent(metric.Stale) {
			t.Errorf("JSON still has figures: %+v", served.Containers[0].Metrics)
		}

		src.Store(tick())
		wantStatus(t, h, map[string]int{"/healthz": 200})
	})
}

func TestAScrapeIsTextUnlessProtobufIsAskedFor(t *testing.T) {
	h := newHandler(t, sourceOf(nil), HandlerOptions{})
	for accept, want := range map[string]string{
		"": "text/plain", "*/*": "text/plain", "text/html,*/*;q=0.8": "text/plain", "application/openmetrics-text": "text/plain",
		acceptProtobuf + ";q=0.7,text/plain;q=0.3": "application/vnd.google.protobuf",
	} {
		if got := get(h, "/metrics", "Accept", accept).Header().Get("Content-Type"); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s", accept, got)
		}
	}
}

func TestGzipOnlyWhenEnabledAndAccepted(t *testing.T) {
	src := sourceOf(metrictest.Busy(100))
	plain := get(newHandler(t, src, HandlerOptions{}), "/api/v1/snapshot", "Accept-Encoding", "gzip").Body.Bytes()
	h := newHandler(t, src, HandlerOptions{Gzip: true})
	for offer, want := range map[string]bool{
		"gzip": true, "br, GZIP ; q=0.5": true, "": false, "identity": false, "gzip;q=0": false, "gzip; q=0.0, br": false,
	} {
		w := get(h, "/api/v1/snapshot", "Accept-Encoding", offer)
		if got := w.Header().Get("Content-Encoding") == "gzip"; got != want {
			t.Fatalf("%q: compressed is %v", offer, got)
		}
		var body io.Reader = w.Body
		if want {
			unzipped, err := gzip.NewReader(body)
			if err != nil {
				t.Fatal(err)
			}
			body = unzipped
		}
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%q: the body differs (error %v)", offer, err)
		}
	}
}

type failingCollector struct{}

func (failingCollector) Describe(chan<- *prometheus.Desc) {}
func (failingCollector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.NewInvalidMetric(prometheus.NewDesc("broken", "", nil, nil), errors.New("broken"))
}

func TestAFailingCollectorCostsOnlyItself(t *testing.T) {
	extra := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "extra"}, func() float64 { return 7 })
	h := newHandler(t, sourceOf(metrictest.Busy(1)), HandlerOptions{Collectors: []prometheus.Collector{failingCollector{}, extra}})
	wantLine(t, h, "extra 7")
	wantLine(t, h, `jiffymon_http_errors_total{reason="internal"} 1`)
	wantLine(t, h, "# TYPE jiffymon_container_cpu_seconds_total counter")
}

type finishedFunc func(uint64, int) ([]metric.Record, error)

func (f finishedFunc) After(seq uint64, limit int) ([]metric.Record, error) { return f(seq, limit) }

// ledgerOf has the records numbered from 1 to n.
func ledgerOf(n uint64) finishedFunc {
	return func(after uint64, limit int) (records []metric.Record, _ error) {
		for seq := after; seq < n && len(records) < limit; seq++ {
			records = append(records, metric.Record{Seq: seq + 1})
		}
		return records, nil
	}
}

func TestFinishedIsPaged(t *testing.T) {
	h := newHandler(t, sourceOf(nil), HandlerOptions{Finished: ledgerOf(1500)})
	for query, want := range map[string][2]int{"": {1, 1000}, "after=1000": {1001, 500}, "after=7&limit=2": {8, 2}, "limit=251": {1, 251}, "limit=10000": {1, 1500}} {
		var page struct{ Finished []metric.Record }
		if err := json.Unmarshal(get(h, "/api/v1/finished?"+query).Body.Bytes(), &page); err != nil {
			t.Fatal(err)
		}
		if got := [2]int{int(page.Finished[0].Seq), len(page.Finished)}; got != want {
			t.Errorf("%q: first and count are %v, want %v", query, got, want)
		}
	}
	if got := get(h, "/api/v1/finished?after=1500").Body.String(); got != `{"finished":[]}`+"\n" {
		t.Errorf("an empty page is %s", got)
	}
	for _, query := range []string{"after=-1", "after=x", "after=18446744073709551616", "limit=0", "limit=10001", "limit=1.5"} {
		name, _, _ := strings.Cut(query, "=")
		if w := get(h, "/api/v1/finished?"+query); w.Code != 400 || !strings.Contains(w.Body.String(), name+"=") {
			t.Errorf("%s: %d %s", query, w.Code, w.Body)
		}
	}
}

func TestOneAnswerNeverHoldsAWholeLedger(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		h := newHandler(t, sourceOf(nil), HandlerOptions{Finished: ledgerOf(1e9)})
		wantStatus(t, h, map[string]int{"/api/v1/finished": 200, "/api/v1/finished?limit=1000000000": 400})
	})
}

func TestSlowReadersOfTheLargestPagesHoldLittle(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			named := finishedFunc(func(after uint64, limit int) ([]metric.Record, error) {
				records, err := ledgerOf(1e9)(after, limit)
				for i := range records {
					records[i].Name = strings.Repeat("x", 1000)
				}
				return records, err
			})
			l := metrictest.ServePipes(t, newHandler(t, sourceOf(nil), HandlerOptions{Finished: named}))
			for range maxInFlight {
				l.Send(t, "GET /api/v1/finished?limit=10000 HTTP/1.1\r\nHost: agent\r\n\r\n")
			}
			synctest.Wait()
		})
	})
}

func TestALedgerThatFailsHalfwayGivesNoShortPage(t *testing.T) {
	failing := finishedFunc(func(after uint64, limit int) ([]metric.Record, error) {
		if after > 0 {
			return nil, errors.New("I/O error")
		}
		return ledgerOf(1000)(after, limit)
	})
	server := httptest.NewServer(newHandler(t, sourceOf(nil), HandlerOptions{Finished: failing}))
	defer server.Close()
	response, err := http.Get(server.URL + "/api/v1/finished")
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
	}
	if err == nil {
		t.Error("the answer passes for whole")
	}
}

func TestFinishedWithoutAWorkingLedger(t *testing.T) {
	wantStatus(t, newHandler(t, sourceOf(nil), HandlerOptions{}), map[string]int{"/api/v1/finished": 404})

	broken := finishedFunc(func(uint64, int) ([]metric.Record, error) { return nil, errors.New("read /private/path") })
	w := get(newHandler(t, sourceOf(nil), HandlerOptions{Finished: broken}), "/api/v1/finished")
	if w.Code != 500 || strings.Contains(w.Body.String(), "private") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func FuzzParseFinishedQuery(f *testing.F) {
	for _, seed := range []string{"", "after=3&limit=10", "after=%zz", "limit=-1;x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if _, limit, err := parseFinishedQuery(query); err == nil && (limit < 1 || limit > maxFinishedLimit) {
			t.Errorf("accepted the limit %d", limit)
		}
	})
}

func TestClientsThatNeverReadHoldOneRouteBriefly(t *testing.T) {
	nodetest.Capped(t, 80, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			h := newHandler(t, sourceOf(metrictest.Busy(50)), HandlerOptions{})
			l := metrictest.ServePipes(t, h)
			const clients = 1000
			for range clients {
				l.Send(t, "GET /api/v1/snapshot HTTP/1.1\r\nHost: agent\r\n\r\n")
			}
			synctest.Wait()
			wantStatus(t, h, map[string]int{"/api/v1/snapshot": 503, "/metrics": 200, "/healthz": 200})
			wantLine(t, h, fmt.Sprintf(`jiffymon_http_errors_total{reason="busy"} %d`, clients-maxInFlight+1))

			time.Sleep(respond.StallTimeout)
			synctest.Wait()
			wantStatus(t, h, map[string]int{"/api/v1/snapshot": 200})
			wantLine(t, h, fmt.Sprintf(`jiffymon_http_errors_total{reason="write"} %d`, maxInFlight))
		})
	})
}

func TestSlowReadersOfALargeNodeKeepFewSnapshotsAlive(t *testing.T) {
	nodetest.Capped(t, 96, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			src := sourceOf(metrictest.Busy(5000))
			h := newHandler(t, src, HandlerOptions{Gzip: true, Prometheus: PrometheusOptions{CAdvisorNames: true}})
			l := metrictest.ServePipes(t, h)
			for _, path := range slices.Repeat([]string{"/metrics", "/api/v1/snapshot"}, maxInFlight) {
				next := *src.Load()
				next.Containers = slices.Clone(next.Containers)
				src.Store(&next)
				l.Send(t, "GET "+path+" HTTP/1.1\r\nHost: agent\r\nAccept-Encoding: gzip\r\n\r\n")
				synctest.Wait()
			}
			if w := get(h, "/metrics"); w.Code != 503 || !strings.Contains(w.Body.String(), "limit is 2") {
				t.Errorf("got %d %.200s", w.Code, w.Body)
			}
		})
	})
}

func TestAClientThatDawdlesGetsAnErrorAndNoShortAnswer(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			l := metrictest.ServePipes(t, newHandler(t, sourceOf(metrictest.Busy(300)), HandlerOptions{}))
			client := http.Client{Transport: &http.Transport{DialContext: l.Dial, DisableCompression: true}}
			start := time.Now()
			response, err := client.Get("http://agent/metrics")
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			for err == nil {
				time.Sleep(respond.StallTimeout / 4)
				_, err = io.CopyN(io.Discard, response.Body, responseBuffer)
			}
			if took := time.Since(start); !errors.Is(err, io.ErrUnexpectedEOF) || took < responseTimeout || took > responseTimeout+respond.StallTimeout {
				t.Errorf("the response ended after %v with: %v", took, err)
			}
		})
	})
}

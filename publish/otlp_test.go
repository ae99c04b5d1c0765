package publish

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"jiffymon/internal/httpclient"
	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// A tickingSource has a new snapshot every second from start, until stop.
type tickingSource struct{ start, stop time.Time }

func (src tickingSource) Latest() *metric.Snapshot {
	s := example()
	elapsed := min(time.Since(src.start), src.stop.Sub(src.start)).Truncate(time.Second)
	s.Seq, s.Time = 1+uint64(elapsed/time.Second), src.start.Add(elapsed)
	return s
}

// An otlpRun is what a receiver saw of an exporter.
type otlpRun struct {
	at     []time.Duration
	bodies [][]byte
	log    string
}

// runOTLP runs an exporter on a fake clock, with a source that ticks for the
// first ten minutes. The receiver gives the replies in turn, and then accepts.
func runOTLP(t *testing.T, duration time.Duration, replies []http.HandlerFunc, variables ...string) (run otlpRun) {
	setEnv(t, variables...)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		l := metrictest.ServePipes(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			mu.Lock()
			n := len(run.at)
			run.at, run.bodies = append(run.at, time.Since(start)), append(run.bodies, body)
			mu.Unlock()
			if n < len(replies) {
				replies[n](w, r)
			}
		}))
		var log bytes.Buffer
		e, err := NewOTLPExporter(tickingSource{start, start.Add(10 * time.Minute)}, OTLPOptions{
			Endpoint: "http://localhost/?key=query-secret", Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		e.client.Transport.(*http.Transport).DialContext = l.Dial
		ctx, cancel := context.WithTimeout(t.Context(), duration)
		defer cancel()
		e.Run(ctx)
		if took := time.Since(start); took != duration {
			t.Errorf("Run returned after %v, want %v", took, duration)
		}
		run.log = log.String()
	})
	if strings.Contains(run.log, "secret") {
		t.Errorf("the log has a secret:\n%s", run.log)
	}
	return run
}

func reply(status int, body []byte, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}
}

func rpcStatus(message string) []byte {
	code := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 3)
	return protowire.AppendString(protowire.AppendTag(code, 2, protowire.BytesType), message)
}

func TestOTLPExportsOnceRatesExistAndNeverAStaleSnapshot(t *testing.T) {
	run := runOTLP(t, time.Hour, nil, "OTEL_METRIC_EXPORT_INTERVAL=240000")
	if want := []time.Duration{time.Second, 241 * time.Second, 481 * time.Second}; !slices.Equal(run.at, want) {
		t.Errorf("exports at %v, want %v", run.at, want)
	}
	if strings.Count(run.log, "\n") != 1 {
		t.Errorf("want one line of log:\n%s", run.log)
	}
}

func partialSuccess(rejected int64, message string) []byte {
	body, _ := proto.Marshal(&collectorpb.ExportMetricsServiceResponse{
		PartialSuccess: &collectorpb.ExportMetricsPartialSuccess{RejectedDataPoints: rejected, ErrorMessage: message},
	})
	return body
}

func TestOTLPRetriesOnlyWhatTheProtocolAllows(t *testing.T) {
	for name, c := range map[string]struct {
		reply   http.HandlerFunc
		retried bool
		logged  string
	}{
		"429":           {reply(429, nil), true, "429 Too Many Requests"},
		"502":           {reply(502, []byte("<html>")), true, "502 Bad Gateway"},
		"503":           {reply(503, nil), true, "503"},
		"504":           {reply(504, nil), true, "504"},
		"disconnect":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true, "EOF"},
		"hang":          {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, true, "unreachable"},
		"400":           {reply(400, rpcStatus("bad\nunit")), false, "400 bad\ufffd0aunit"},
		"401":           {reply(401, rpcStatus("header-secret has expired")), false, "(hidden) has expired"},
		"413":           {reply(413, nil), false, "413"},
		"500":           {reply(500, []byte{0xff}), false, "500"},
		"404":           {reply(404, rpcStatus("no route /?key=query-secret")), false, "key=(hidden)"},
		"redirect":      {reply(307, nil, "Location", "/elsewhere"), false, "307"},
		"partial":       {reply(200, partialSuccess(3, "too old")), false, "3 points rejected: too old"},
		"wordy partial": {reply(200, partialSuccess(3, strings.Repeat("old ", 1<<19))), false, "3 points rejected: old"},
		"warning":       {reply(200, partialSuccess(0, "use gzip")), false, `accepts exports, with a warning" receiver=localhost warning="use gzip"`},
		"empty partial": {reply(200, partialSuccess(0, "")), false, "accepts exports\" receiver"},
	} {
		t.Run(name, func(t *testing.T) {
			run := runOTLP(t, 15*time.Second, []http.HandlerFunc{c.reply}, "_HEADERS=Authorization=Bearer%20header-secret")
			if retried := len(run.at) == 2 && bytes.Equal(run.bodies[0], run.bodies[1]); retried != c.retried || !retried && len(run.at) != 1 {
				t.Errorf("requests at %v", run.at)
			}
			if !strings.Contains(run.log, c.logged) {
				t.Errorf("the log lacks %q:\n%s", c.logged, run.log)
			}
		})
	}
}

func TestOTLPBacksOffAndResumesWithFreshFigures(t *testing.T) {
	const failures = 9
	run := runOTLP(t, 5*time.Minute, slices.Repeat([]http.HandlerFunc{reply(503, nil)}, failures))
	for i := range failures {
		longest := min(otlpFirstBackoff<<i, otlpMaxBackoff)
		if pause := run.at[i+1] - run.at[i]; pause < longest/2 || pause > longest {
			t.Errorf("pause %d is %v, want half to all of %v", i+1, pause, longest)
		}
	}
	if bytes.Equal(run.bodies[0], run.bodies[failures]) {
		t.Error("after the outage the first snapshot was still being sent")
	}
	if strings.Count(run.log, "\n") != 2 {
		t.Errorf("want a line for the outage and one for its end:\n%s", run.log)
	}
}

func TestOTLPHonoursRetryAfterPastItsOwnInterval(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"40":                               41 * time.Second,
		"Sat, 01 Jan 2000 00:02:00 GMT":    2 * time.Minute, // synctest's clock starts at midnight
		"Saturday, 01-Jan-00 00:02:00 GMT": 2 * time.Minute,
		"Sat Jan  1 00:02:00 2000":         2 * time.Minute,
		"99999999999999999999999":          time.Second + httpclient.MaxRetryAfter,
		"4000000000":                       time.Second + httpclient.MaxRetryAfter,
	} {
		run := runOTLP(t, 11*time.Minute, []http.HandlerFunc{reply(429, nil, "Retry-After", value)})
		if len(run.at) < 2 || run.at[1] != want {
			t.Errorf("%s: requests at %v, want the second at %v", value, run.at, want)
		}
	}
}

func TestAnOTLPReplyWithNoEndIsAFinalFailureWhateverItsStatus(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		for _, status := range []int{200, 503} {
			run := runOTLP(t, 15*time.Second, []http.HandlerFunc{endlessReply(status)})
			if len(run.at) != 1 || !strings.Contains(run.log, "result=refused") || !strings.Contains(run.log, "limit of 4 MiB") {
				t.Errorf("status %d: requests at %v, and the log is\n%s", status, run.at, run.log)
			}
		}
	})
}

func endlessReply(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.Copy(w, metrictest.Endless(" ")) // until the client leaves
	}
}

func TestHandshakesWithASilentOTLPReceiverDoNotPileUp(t *testing.T) {
	setEnv(t)
	synctest.Test(t, func(t *testing.T) {
		e, err := NewOTLPExporter(tickingSource{time.Now(), time.Now().Add(time.Hour)}, OTLPOptions{Endpoint: "https://localhost"})
		if err != nil {
			t.Fatal(err)
		}
		open := metrictest.Silence(t, e.client.Transport.(*http.Transport))
		go e.Run(t.Context())
		time.Sleep(10 * time.Minute)
		if synctest.Wait(); open.Load() > 1 {
			t.Errorf("%d connections are open", open.Load())
		}
	})
}

func TestOTLPOverMutualTLSWithGzipAndHeaders(t *testing.T) {
	received := make(chan struct{}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		defer func() { received <- struct{}{} }()
		unzipped, err := gzip.NewReader(r.Body)
		if err != nil {
			t.Error(err)
			return
		}
		body, err := io.ReadAll(unzipped)
		var request collectorpb.ExportMetricsServiceRequest
		if err != nil || proto.Unmarshal(body, &request) != nil || len(request.ResourceMetrics) != 3 || r.URL.Path != "/v1/metrics" ||
			r.Header.Get("Content-Type") != "application/x-protobuf" || r.Header.Get("Content-Encoding") != "gzip" || r.Header.Get("Key") != "k" ||
			r.UserAgent() != "jiffymon/unknown (Go)" {
			t.Errorf("got %s %v, %d resources, error %v", r.URL, r.Header, len(request.ResourceMetrics), err)
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()

	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	setEnv(t, "_ENDPOINT="+server.URL, "_COMPRESSION=gzip", "_HEADERS=key=k",
		"_TIMEOUT=120000", "_CERTIFICATE="+file, "_CLIENT_CERTIFICATE="+file, "_CLIENT_KEY="+file)
	e, err := NewOTLPExporter(nil, OTLPOptions{})
	if err != nil {
		t.Fatal(err)
	}
	e.export(t.Context(), example(), time.Now())
	if len(received) != 1 {
		t.Error("nothing arrived")
	}
	wantLine(t, newHandler(t, sourceOf(nil), HandlerOptions{Collectors: []prometheus.Collector{e.Collector()}}),
		`jiffymon_otlp_requests_total{result="accepted"} 1`)
}

func FuzzStatusMessage(f *testing.F) {
	f.Add(rpcStatus("bad unit"))
	f.Add([]byte("<html>"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if message := statusMessage(reply); !bytes.Contains(reply, []byte(message)) {
			t.Errorf("%q is not in the reply", message)
		}
	})
}

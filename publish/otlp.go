package publish

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/proto"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

const (
	otlpFirstBackoff = time.Second
	otlpMaxBackoff   = 30 * time.Second
	otlpMaxReply     = 4 << 20 // as the specification recommends
	otlpPollInterval = 100 * time.Millisecond
)

// OTLPOptions configures [NewOTLPExporter]. Settings that it leaves unset come from
// OpenTelemetry's standard OTEL_* variables.
type OTLPOptions struct {
	// Endpoint is the receiver's URL, with or without /v1/metrics at its end.
	Endpoint string
	// Interval is the time between exports. The default is 15 seconds.
	Interval time.Duration
	// Metrics selects figures, as [PrometheusOptions.Metrics] does.
	Metrics []string
	// Version is the agent's.
	Version string
	// BootTime is when the node's counters began. If it is zero, their start is sent as unknown.
	BootTime time.Time
	// StateDir, if set, records what has been sent, so that sums continue after a
	// restart of the agent. Only one exporter may use it at a time.
	StateDir string
	Logger   *slog.Logger
}

// An OTLPExporter pushes snapshots to an OpenTelemetry receiver, as protobuf
// over HTTP. It keeps no queue: sums are cumulative, so the first export after
// an outage includes all that was missed.
type OTLPExporter struct {
	source   Source
	settings otlpSettings
	encoder  *otlpEncoder
	sent     sumsFile
	client   *httpclient.Client
	logger   *slog.Logger
	secrets  []string // kept out of the log
	requests *prometheus.CounterVec

	backoff time.Duration // the longest pause after the next failure
	last    string        // the last result
	warned  bool          // the last result came with a message
}

// The values of the result label of jiffymon_otlp_requests_total.
const (
	otlpAccepted    = "accepted"
	otlpPartial     = "partial"     // some points were rejected
	otlpRefused     = "refused"     // the same request must not be sent again
	otlpUnreachable = "unreachable" // worth another try
)

// NewOTLPExporter returns an exporter of source's snapshots, or nil if neither
// the options nor the variables ask for one.
func NewOTLPExporter(source Source, opts OTLPOptions) (*OTLPExporter, error) {
	settings, err := readOTLPSettings(&opts)
	if err != nil || settings.url == nil {
		return nil, err
	}
	figures, err := selectFigures(opts.Metrics)
	if err != nil {
		return nil, err
	}
	secrets := settings.secrets()
	settings.header.Set("Content-Type", "application/x-protobuf")
	settings.header.Set("User-Agent", "jiffymon/"+cmp.Or(opts.Version, "unknown")+" (Go)")
	if settings.gzip {
		settings.header.Set("Content-Encoding", "gzip")
	}
	e := &OTLPExporter{
		source:   source,
		settings: settings,
		secrets:  secrets,
		encoder:  newOTLPEncoder(figures, settings.resource, opts.BootTime),
		client:   httpclient.New(httpclient.Options{Timeout: settings.timeout, Proxy: true, TLS: settings.tls}),
		logger:   cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)).With("receiver", settings.url.Host),
		requests: newCounters("jiffymon_otlp_requests_total", "Requests to the OTLP receiver, by result.",
			"result", otlpAccepted, otlpPartial, otlpRefused, otlpUnreachable),
		backoff: otlpFirstBackoff,
	}
	e.sent = sumsFile{dir: opts.StateDir, log: e.logger}
	e.sent.load(e.encoder.sums)
	return e, nil
}

// Collector returns the exporter's own metrics, for [HandlerOptions.Collectors].
func (e *OTLPExporter) Collector() prometheus.Collector { return e.requests }

// Run exports until ctx ends: as soon as a snapshot can have rates, and then at
// every interval. It never sends a snapshot twice.
func (e *OTLPExporter) Run(ctx context.Context) {
	defer e.client.CloseIdleConnections()
	for sent := uint64(1); ; {
		pause := otlpPollInterval
		if s := e.source.Latest(); s != nil && s.Seq > sent && time.Since(s.Time) <= s.MaxAge() {
			next := time.Now().Add(e.settings.interval)
			sent = s.Seq
			e.export(ctx, s, next)
			e.sent.save(e.encoder.sums)
			pause = time.Until(next)
		}
		if !task.Sleep(ctx, pause) {
			return
		}
	}
}

// export sends s. It tries a request again until the next export is due.
func (e *OTLPExporter) export(ctx context.Context, s *metric.Snapshot, next time.Time) {
	// Report one result for all requests, or a single bad one would be logged at every export.
	result, cause := otlpAccepted, error(nil)
	for body, err := range e.encoder.requests(s) {
		r := otlpRefused
		if err == nil {
			r, err = e.deliver(ctx, body, next)
		}
		if r == otlpUnreachable || r == otlpRefused {
			e.encoder.markLost()
		}
		if r == otlpUnreachable {
			return
		}
		if r != otlpAccepted || cause == nil {
			result, cause = r, err
		}
	}
	e.report(result, cause)
}

// deliver posts one request, and retries it until the deadline.
func (e *OTLPExporter) deliver(ctx context.Context, body []byte, deadline time.Time) (result string, err error) {
	if e.settings.gzip {
		body = gzipped(body)
	}
	for {
		result, retryAfter, err := e.post(ctx, body)
		if ctx.Err() != nil {
			return otlpUnreachable, ctx.Err()
		}
		e.requests.WithLabelValues(result).Inc()
		if result != otlpUnreachable {
			e.backoff = otlpFirstBackoff
			return result, err
		}
		e.report(result, err)
		pause := max(retryAfter, e.backoff/2+rand.N(e.backoff/2))
		e.backoff = min(2*e.backoff, otlpMaxBackoff)
		if !task.Sleep(ctx, pause) || time.Now().After(deadline) {
			return result, err
		}
	}
}

func (e *OTLPExporter) post(ctx context.Context, body []byte) (result string, retryAfter time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.settings.url.String(), bytes.NewReader(body))
	if err != nil {
		return otlpRefused, 0, errors.New("the endpoint is not a valid URL")
	}
	request.Header = e.settings.header.Clone()
	response, err := e.client.Do(request)
	if err != nil {
		return otlpUnreachable, 0, err
	}
	defer response.Body.Close()
	reply, err := httpclient.ReadBody(response.Body, otlpMaxReply)
	if errors.Is(err, httpclient.ErrTooLarge) { // if the reply only breaks off, the status decides
		return otlpRefused, 0, fmt.Errorf("status %d, with a reply above the limit of %d MiB", response.StatusCode, otlpMaxReply>>20)
	}
	if response.StatusCode/100 == 2 {
		result, err = readSuccess(reply)
		return result, 0, err
	}
	err = fmt.Errorf("status %d %s", response.StatusCode, cmp.Or(statusMessage(reply), http.StatusText(response.StatusCode)))
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return otlpUnreachable, httpclient.RetryAfter(response.Header), err
	}
	return otlpRefused, 0, err
}

// readSuccess reads the reply to a request that succeeded, wholly or in part.
// An error beside otlpAccepted is the receiver's warning.
func readSuccess(reply []byte) (result string, err error) {
	var decoded collectorpb.ExportMetricsServiceResponse
	_ = proto.Unmarshal(reply, &decoded) // not every receiver answers in protobuf
	switch partial := decoded.GetPartialSuccess(); {
	case partial.GetRejectedDataPoints() != 0:
		return otlpPartial, fmt.Errorf("%d points rejected: %s", partial.GetRejectedDataPoints(), partial.GetErrorMessage())
	case partial.GetErrorMessage() != "":
		return otlpAccepted, errors.New(partial.GetErrorMessage())
	}
	return otlpAccepted, nil
}

// report logs the result of an export if it differs from the last.
func (e *OTLPExporter) report(result string, cause error) {
	if result == e.last && (cause != nil) == e.warned {
		return
	}
	e.last, e.warned = result, cause != nil
	if cause == nil {
		e.logger.Info("OTLP receiver accepts exports")
		return
	}
	// A receiver may quote the credentials that it refuses.
	text := credential.Redact(cause, e.settings.url, e.secrets...).Error()
	if result == otlpAccepted {
		e.logger.Warn("OTLP receiver accepts exports, with a warning", "warning", metric.Clean(text))
		return
	}
	e.logger.Warn("OTLP export failed", "result", result, "error", metric.Clean(text))
}

// statusMessage returns the message of a google.rpc.Status, if reply is one.
func statusMessage(reply []byte) string {
	// Both messages have a number in field 1 and a text in field 2, so the
	// agent need not link the package of Status.
	var status collectorpb.ExportMetricsPartialSuccess
	_ = proto.Unmarshal(reply, &status) // any other reply has no message
	return status.GetErrorMessage()
}

func gzipped(body []byte) []byte {
	// Nothing here can fail: the level is valid and the writer is memory.
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}

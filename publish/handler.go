package publish

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

const (
	// startupGrace is how long an agent with no snapshot counts as healthy.
	startupGrace = time.Minute

	defaultFinishedLimit = "1000"
	maxFinishedLimit     = 10000
	// finishedBatch is how many records a request holds in memory at a time.
	finishedBatch = 250
)

// A Source has the newest snapshot, or nil before the first.
type Source interface {
	Latest() *metric.Snapshot
}

// A FinishedSource lists containers that have ended.
type FinishedSource interface {
	// After returns at most limit records whose Seq is above seq, oldest first.
	After(seq uint64, limit int) ([]metric.Record, error)
}

// HandlerOptions configures [NewHandler]. Every field is optional.
type HandlerOptions struct {
	// Version is the label of jiffymon_build_info.
	Version    string
	Prometheus PrometheusOptions
	// Gzip compresses responses for clients that accept it. A scrape shrinks
	// to a third and costs more than three times the CPU.
	Gzip bool
	// Finished backs /api/v1/finished, which without it answers 404.
	Finished FinishedSource
	// Findings backs /api/v1/findings and the series of findings.
	Findings FindingSource
	// Collectors add the metrics of other parts of the agent to /metrics.
	Collectors []prometheus.Collector
	Logger     *slog.Logger
}

type handler struct {
	HandlerOptions
	source   Source
	figures  selection
	started  time.Time
	registry *prometheus.Registry
	failures *prometheus.CounterVec
}

// NewHandler returns the agent's routes: /metrics, /api/v1/snapshot,
// /api/v1/finished, /api/v1/findings, /healthz and /readyz. A snapshot past its
// [metric.Snapshot.MaxAge] fails /healthz and is served with no figures.
//
// The handler limits requests in flight and sets its own write deadlines. The
// server must still limit how long a client may take to send a request.
func NewHandler(source Source, opts HandlerOptions) (http.Handler, error) {
	figures, err := selectFigures(opts.Prometheus.Metrics)
	if err != nil {
		return nil, err
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	h := &handler{
		HandlerOptions: opts, source: source, figures: figures, started: time.Now(), registry: prometheus.NewRegistry(),
		failures: newCounters("jiffymon_http_errors_total",
			"Requests that got no full answer: too many at once (busy), a client that left or stopped reading (write), or a fault of the agent (internal).",
			"reason", failedBusy, failedWrite, failedInternal),
	}
	own := []prometheus.Collector{h.failures, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector()}
	for _, c := range append(own, opts.Collectors...) {
		if err := h.registry.Register(c); err != nil {
			return nil, fmt.Errorf("register the agent's own metrics: %w", err)
		}
	}

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", h.limit(h.metrics))
	mux.Handle("GET /api/v1/snapshot", h.limit(h.snapshot))
	mux.Handle("GET /api/v1/finished", h.limit(h.listFinished))
	mux.Handle("GET /api/v1/findings", h.limit(h.listFindings))
	mux.HandleFunc("GET /healthz", h.healthz)
	mux.HandleFunc("GET /readyz", h.readyz)
	return mux, nil
}

// newCounters returns counters with one label. Each value has a series from the start.
func newCounters(name, help, label string, values ...string) *prometheus.CounterVec {
	counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		counters.WithLabelValues(value)
	}
	return counters
}

// The values of the reason label of jiffymon_http_errors_total.
const (
	failedBusy     = "busy"
	failedWrite    = "write"
	failedInternal = "internal"
)

// current returns s, without its figures if it is too old.
func current(s *metric.Snapshot) *metric.Snapshot {
	if s != nil && time.Since(s.Time) > s.MaxAge() {
		return s.Expired()
	}
	return s
}

func (h *handler) metrics(w http.ResponseWriter, r *http.Request) {
	// If a collector fails, the other series are still served.
	own, err := h.registry.Gather()
	if err != nil {
		h.failures.WithLabelValues(failedInternal).Inc()
		h.Logger.Warn("some of the agent's own metrics are missing", "error", err)
	}
	// Text comes first, for curl's "*/*".
	format := expfmt.NegotiateAccept(r.Header, expfmt.NewFormat(expfmt.TypeTextPlain), expfmt.NewFormat(expfmt.TypeProtoDelim))
	build := func(w *familyWriter) {
		if s := current(h.source.Latest()); s != nil {
			writeSnapshot(w, s, h.figures, h.Prometheus)
			w.single("jiffymon_snapshot_age_seconds", "Time since the figures of this scrape were sampled.",
				metric.Gauge, metric.Of(time.Since(s.Time).Seconds()))
		}
		if h.Findings != nil {
			writeFindings(w, h.Findings)
		}
		w.single("jiffymon_build_info", "The agent's version. Always 1.", metric.Gauge, metric.Of(1), "goversion", runtime.Version(), "version", h.Version)
	}
	h.stream(w, r, string(format), func(out io.Writer) error { return writeFamilies(out, format, build, own...) })
}

func (h *handler) snapshot(w http.ResponseWriter, r *http.Request) {
	s := current(h.source.Latest())
	if s == nil {
		w.Header().Set("Retry-After", "1")
		respond.Error(w, http.StatusServiceUnavailable, "no snapshot yet")
		return
	}
	open := *s
	open.Processes = nil // this route needs no credential
	h.stream(w, r, "application/json", func(out io.Writer) error { return WriteJSON(out, &open) })
}

func (h *handler) listFinished(w http.ResponseWriter, r *http.Request) {
	if h.Finished == nil {
		respond.Error(w, http.StatusNotFound, "this agent keeps no record of finished containers")
		return
	}
	after, limit, err := parseFinishedQuery(r.URL.RawQuery)
	if err != nil {
		respond.Error(w, http.StatusBadRequest, err.Error())
		return
	}
	batch, err := h.readFinished(after, limit)
	if err != nil {
		respond.Error(w, http.StatusInternalServerError, "cannot read finished containers: see the agent's log")
		return
	}
	records := func(yield func(metric.Record) bool) {
		for {
			for _, record := range batch {
				if !yield(record) {
					return
				}
			}
			if limit -= len(batch); limit == 0 || len(batch) < finishedBatch {
				return
			}
			if batch, err = h.readFinished(batch[len(batch)-1].Seq, limit); err != nil {
				panic(http.ErrAbortHandler) // the client would take a short page for the last one
			}
		}
	}
	h.stream(w, r, "application/json", func(out io.Writer) error { return writeList(out, struct{}{}, "finished", records) })
}

func (h *handler) readFinished(after uint64, limit int) ([]metric.Record, error) {
	batch, err := h.Finished.After(after, min(limit, finishedBatch))
	if err != nil {
		h.failures.WithLabelValues(failedInternal).Inc()
		h.Logger.Error("cannot read finished containers", "error", err)
	}
	return batch, err
}

func parseFinishedQuery(raw string) (after uint64, limit int, err error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return 0, 0, fmt.Errorf("malformed query: %w", err)
	}
	if after, err = strconv.ParseUint(cmp.Or(query.Get("after"), "0"), 10, 64); err != nil {
		return 0, 0, fmt.Errorf("after=%.40q: want a record's seq, or 0", query.Get("after"))
	}
	if limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), defaultFinishedLimit)); err != nil || limit < 1 || limit > maxFinishedLimit {
		return 0, 0, fmt.Errorf("limit=%.40q: want a number from 1 to %d", query.Get("limit"), maxFinishedLimit)
	}
	return after, limit, nil
}

func (h *handler) healthz(w http.ResponseWriter, _ *http.Request) {
	last, allowed := h.started, startupGrace
	if s := h.source.Latest(); s != nil {
		last, allowed = s.Time, s.MaxAge()
	}
	age := time.Since(last)
	respond.Health(w, age <= allowed, "no snapshot for "+age.Round(time.Second).String())
}

func (h *handler) readyz(w http.ResponseWriter, _ *http.Request) {
	respond.Health(w, h.source.Latest() != nil, "no snapshot yet")
}

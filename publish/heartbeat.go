package publish

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/httpclient"
	"jiffymon/metric"
)

const (
	heartbeatPath            = "/api/v1/heartbeat"
	defaultHeartbeatInterval = 3 * time.Second
	defaultHeartbeatTimeout  = 5 * time.Second
)

// HeartbeatOptions configures [NewHeartbeatSender]. Only URLs is required.
type HeartbeatOptions struct {
	// URLs are the receivers. One with no path gets the hub's, /api/v1/heartbeat.
	URLs []string
	// Interval is the mean time between heartbeats. The default is 3 seconds.
	Interval time.Duration
	// Timeout bounds each request. The default is 5 seconds.
	Timeout time.Duration
	// Token returns the bearer token for a request.
	Token func() string
	// TLS returns the configuration for https receivers. It is called again
	// after each failure.
	TLS func() *tls.Config
	// Findings adds the latest findings to each heartbeat.
	Findings FindingSource
	// Summaries are sent to the receivers that ask for them, as hubs do.
	Summaries SummarySource
	// WithholdSnapshots refuses a hub that asks for the node's containers.
	WithholdSnapshots bool
	// Version is the agent's.
	Version string
	Logger  *slog.Logger
}

// A SummarySource has the summaries of a node's workloads.
type SummarySource interface {
	// Upload returns the body that follows a hub's position, or nil if nothing does.
	Upload(node, position string) ([]byte, error)
	// Done is closed when the last summary has been made.
	Done() <-chan struct{}
}

// A HeartbeatSender posts a [metric.Heartbeat] of the newest snapshot to each
// of its receivers. It keeps no queue, since each heartbeat replaces the last,
// and no receiver waits for another.
type HeartbeatSender struct {
	source    Source
	opts      HeartbeatOptions
	agentID   string
	receivers []*receiver
	results   *prometheus.CounterVec
}

// NewHeartbeatSender returns a sender of source's snapshots.
func NewHeartbeatSender(source Source, opts HeartbeatOptions) (*HeartbeatSender, error) {
	if opts.Interval < 0 || opts.Timeout < 0 {
		return nil, errors.New("the interval and the timeout of heartbeats cannot be negative")
	}
	opts.Interval = cmp.Or(opts.Interval, defaultHeartbeatInterval)
	opts.Timeout = cmp.Or(opts.Timeout, defaultHeartbeatTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &HeartbeatSender{
		source: source, opts: opts, agentID: rand.Text(),
		results: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "jiffymon_heartbeats_total", Help: "Heartbeats sent, by receiver and result.",
		}, []string{"receiver", "result"}),
	}
	for i, text := range opts.URLs {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
			return nil, fmt.Errorf("receiver %d: want an http or https URL", i+1) // the text may hold a key
		}
		if u.Path == "" || u.Path == "/" {
			u.Path = heartbeatPath
		}
		if slices.ContainsFunc(s.receivers, func(r *receiver) bool { return r.url == u.String() }) {
			return nil, fmt.Errorf("receiver %d repeats an earlier one", i+1)
		}
		s.receivers = append(s.receivers, newReceiver(s, u))
	}
	return s, nil
}

// Collector returns the sender's own metrics, for [HandlerOptions.Collectors].
func (s *HeartbeatSender) Collector() prometheus.Collector { return s.results }

// Run sends heartbeats until ctx ends.
func (s *HeartbeatSender) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, r := range s.receivers {
		running.Go(func() { r.run(ctx) })
	}
	running.Wait()
}

func (s *HeartbeatSender) newClient(secure *tls.Config) *httpclient.Client {
	return httpclient.New(httpclient.Options{Timeout: s.opts.Timeout, Proxy: true, TLS: secure, DisableCompression: true})
}

// encode returns the heartbeat of a snapshot. Where that would be too long for
// a receiver, the least busy applications are left out and counted.
func (s *HeartbeatSender) encode(snapshot *metric.Snapshot, seq uint64) ([]byte, error) {
	h := snapshot.Heartbeat()
	h.AgentID, h.Seq, h.IntervalSeconds = s.agentID, seq, s.opts.Interval.Seconds()
	if s.opts.Findings != nil {
		h.Findings = freshFindings(s.opts.Findings)
		h.Findings = h.Findings[:min(len(h.Findings), metric.MaxHeartbeatFindings)]
	}
	for {
		body, err := json.Marshal(h)
		if err != nil || len(body) <= metric.MaxHeartbeatBytes || len(h.Apps) == 0 {
			return body, err
		}
		fit := len(h.Apps) * metric.MaxHeartbeatBytes / len(body)
		h.Apps, h.AppsOmitted = h.Apps[:fit], h.AppsOmitted+len(h.Apps)-fit
	}
}

package hub

import (
	"cmp"
	"context"
	"crypto/x509"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/archive"
	"jiffymon/internal/task"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

const (
	refreshInterval = 500 * time.Millisecond
	// maxViewAge is how old the view is when the hub no longer counts as alive.
	maxViewAge = 10 * time.Second
	// A gap of more than minPause between two views means that the hub was paused.
	// It then has catchUp to read the heartbeats that arrived meanwhile.
	minPause = 2 * time.Second
	catchUp  = 2 * time.Second
)

// Options configures [New].
type Options struct {
	// StaleAfter is the silence after which a node has no figures, and
	// ForgetAfter the further silence after which it is dropped.
	StaleAfter, ForgetAfter time.Duration
	// The extender's filter refuses a node whose use is above one of these.
	FilterCPUPercent, FilterMemoryPercent float64
	ScoreBy                               Scoring

	// Tokens, if set, returns the bearer tokens that are accepted.
	Tokens func() []string
	// ClientAuthorities, if set, returns the authorities that sign client
	// certificates. A heartbeat then needs one that names its node.
	ClientAuthorities func() *x509.CertPool
	// LocalOnly refuses requests that do not come directly from this machine. It
	// is for a hub with no tokens and no client authorities.
	LocalOnly bool

	// ResourceManagers belong to one YARN cluster, and are tried in turn.
	ResourceManagers []ResourceManager
	// Archive, if set, gets the summaries of workloads. The caller runs it.
	Archive *archive.Archive
	// Page, if set, is served at / and below /ui/.
	Page    http.Handler
	Version string
	Logger  *slog.Logger
}

// A Hub is the state of a cluster, as its agents last reported it.
type Hub struct {
	opts       Options
	store      *store
	view       atomic.Pointer[view]
	yarn       atomic.Pointer[yarnApps]
	pause      atomic.Pointer[pause] // the latest, if any
	charges    charges
	findings   findings
	relays     relays
	relayedOut atomic.Int64 // bytes

	heartbeatBodies, extenderBodies, uploadBodies, relayedBodies bodyReader
	decoders                                                     chan *decoder // the idle decoders
	parsingPod                                                   sync.Mutex    // a pod can take ten times its size while it is parsed

	heartbeats *prometheus.CounterVec
	yarnPolls  *prometheus.CounterVec
}

// A pause is a time for which the hub was stopped or starved.
type pause struct{ start, end time.Time }

// New returns a hub that knows no node. It shows none until it is run.
func New(opts Options) *Hub {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	h := &Hub{
		opts: opts, store: newStore(opts.StaleAfter, opts.ForgetAfter),
		heartbeatBodies: bodyReader{limit: metric.MaxHeartbeatBytes, budget: heartbeatBodyBytes},
		extenderBodies:  bodyReader{limit: maxExtenderBytes, budget: extenderBodyBytes},
		uploadBodies:    bodyReader{limit: usage.MaxUploadBytes, budget: 2 * uploadsInFlight * usage.MaxUploadBytes},
		relayedBodies:   bodyReader{limit: metric.MaxRelayedBytes, budget: relayedBytes},
		relays:          relays{waiting: map[string]*relay{}},
		charges:         charges{byNode: map[string]charge{}},
		decoders:        make(chan *decoder, heartbeatDecoders),
	}
	for range heartbeatDecoders {
		h.decoders <- new(decoder)
	}
	h.heartbeats, h.yarnPolls = newCounters(len(opts.ResourceManagers) > 0)
	h.yarn.Store(new(yarnApps))
	h.view.Store(h.store.view(time.Now(), nil, nil))
	return h
}

// Run keeps what the hub serves up to date, until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	var polling sync.WaitGroup
	defer polling.Wait()
	if len(h.opts.ResourceManagers) > 0 {
		polling.Go(func() { h.followYARN(ctx) })
	}
	for next := time.Now(); task.Sleep(ctx, time.Until(next)); {
		next = time.Now().Add(refreshInterval)
		h.refresh()
	}
}

// Alive reports whether what the hub serves is being kept up to date.
func (h *Hub) Alive() bool { return time.Since(h.view.Load().time) <= maxViewAge }

// arrival returns when a heartbeat that is read now counts as received. Just
// after a pause it may have waited in its socket for the whole pause, and its
// node may have died since.
func (h *Hub) arrival(now time.Time) time.Time {
	if renewed := h.view.Load().time; now.Sub(renewed) > minPause {
		return renewed
	}
	if l := h.pause.Load(); l != nil && now.Sub(l.end) < catchUp {
		return l.start
	}
	return now
}

func (h *Hub) refresh() {
	now := time.Now()
	if renewed := h.view.Load().time; now.Sub(renewed) > minPause {
		h.pause.Store(&pause{renewed, now})
	}
	next := h.store.view(now, *h.yarn.Load(), h.view.Load())
	last := h.view.Swap(next)
	for _, n := range next.nodes.rows {
		if n.conflict && (last.byName[n.Name] == nil || !last.byName[n.Name].conflict) {
			h.opts.Logger.Warn("two agents claim one node's name: give each its own --node-name", "node", n.Name)
		}
	}
}

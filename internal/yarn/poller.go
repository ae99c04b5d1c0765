package yarn

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

const (
	// roundGap is the time between two rounds of requests that doubles while
	// they fail, up to the polling interval.
	roundGap = time.Second
	// singlesGap is the least time between two rounds that succeed. The
	// NodeManager forgets a container about a second after its end.
	singlesGap = 100 * time.Millisecond
	// maxSingles bounds the requests for single containers in one round.
	maxSingles = 64
)

// A poller keeps what the NodeManager says. The list of containers makes that
// read every container's log directories, so it is asked for seldom, to see
// resizes. A new container is asked about by itself, at once.
type poller struct {
	client         *Client
	interval       time.Duration
	listContainers bool

	first   sync.Once
	wake    chan struct{}
	wanted  atomic.Pointer[[]string] // the containers that discovery knows
	answers atomic.Pointer[answers]
	health  health
}

// answers is the result of a round. It is never changed.
type answers struct {
	at         time.Time // of the last round that succeeded
	capacity   allocation
	containers map[string]allocation
	// failed says that the last round did. Then no allocation is current, and
	// otherwise only that of a container not yet asked about: missing says why.
	failed  bool
	missing metric.Reason
}

func (a *answers) allocation(id string) allocation {
	c, known := a.containers[id]
	if !known || a.failed {
		c.vcores, c.memoryBytes = metric.Absent(a.missing), metric.Absent(a.missing)
	}
	return c
}

func newPoller(client *Client, interval time.Duration, log *slog.Logger) *poller {
	p := &poller{client: client, interval: interval, wake: make(chan struct{}, 1)}
	p.health.log = log.With("source", "NodeManager REST")
	p.wanted.Store(new([]string))
	p.answers.Store(&answers{missing: metric.WarmingUp})
	return p
}

// latest returns the last answers. A nil poller has none.
func (p *poller) latest() *answers {
	if p == nil {
		return &answers{}
	}
	return p.answers.Load()
}

// Complete implements [monitor.Lookup]. No record waits for a NodeManager that fails.
func (p *poller) Complete(t *monitor.Target) (done bool) {
	known := p.latest()
	a := known.allocation(t.ID)
	t.User, t.AllocatedVCores, t.AllocatedMemoryBytes = a.user, a.vcores, a.memoryBytes
	_, asked := known.containers[t.ID]
	return asked || known.missing != metric.WarmingUp
}

// want says which containers exist, and never waits.
func (p *poller) want(ids []string) {
	if p != nil {
		p.wanted.Store(&ids)
		p.wakeIfBehind()
	}
}

func (p *poller) wakeIfBehind() {
	known := p.latest().containers
	for _, id := range *p.wanted.Load() {
		if _, asked := known[id]; !asked {
			select {
			case p.wake <- struct{}{}:
			default:
			}
			return
		}
	}
}

// Targets finds none. The poller is a source so that discovery's first pass
// waits for the first round, and the first snapshot has its allocations.
func (p *poller) Targets(ctx context.Context) ([]monitor.Target, error) {
	p.first.Do(func() { p.round(ctx, true) })
	return nil, nil
}

func (p *poller) run(ctx context.Context, changed func()) {
	p.first.Do(func() { p.round(ctx, true) })
	full := time.NewTicker(p.interval)
	defer full.Stop()
	for gap := singlesGap; ; {
		changed()
		failed := p.latest().failed
		if failed {
			gap = min(2*max(gap, roundGap), p.interval)
		} else {
			gap = singlesGap
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(gap):
		}
		if failed {
			full.Reset(p.interval)
			p.round(ctx, true)
			continue
		}
		p.wakeIfBehind()
		select {
		case <-ctx.Done():
			return
		case <-full.C:
			p.round(ctx, true)
		case <-p.wake:
			p.round(ctx, false)
		}
	}
}

func (p *poller) round(ctx context.Context, full bool) {
	old := p.latest()
	next, err := p.ask(ctx, old, full)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		// Users do not change, and the node's last capacity beats the file's.
		next = &answers{at: old.at, capacity: old.capacity, containers: old.containers, failed: true, missing: metric.Stale}
		if f, ok := errors.AsType[*failure](err); ok {
			next.missing = f.reason
		}
	}
	p.health.report(err)
	p.answers.Store(next)
}

func (p *poller) ask(ctx context.Context, old *answers, full bool) (_ *answers, err error) {
	next := &answers{at: old.at, capacity: old.capacity, containers: maps.Clone(old.containers), missing: metric.WarmingUp}
	if full {
		// A proxy may pass on only the containers. If the URL is wrong, their list fails too.
		if capacity, err := fetch(ctx, p.client, "info", decodeCapacity); err == nil {
			next.capacity = capacity
		} else if !errors.Is(err, errNotFound) || !p.listContainers {
			return nil, err
		}
		next.at, next.containers = time.Now(), map[string]allocation{}
	}
	if full && p.listContainers {
		if next.containers, err = fetch(ctx, p.client, "containers", decodeContainers); err != nil {
			return nil, err
		}
	}
	// This also fills in a list that the NodeManager has filtered by user.
	singles := 0
	for _, id := range *p.wanted.Load() {
		if _, known := next.containers[id]; known {
			continue
		}
		last, seen := old.containers[id]
		if singles++; singles > maxSingles {
			if seen {
				next.containers[id] = last
			}
			continue
		}
		one, err := fetch(ctx, p.client, "containers/"+id, decodeContainers)
		if err != nil && !errors.Is(err, errNotFound) {
			return nil, err
		}
		if current, found := one[id]; found {
			last = current
		}
		// One that has ended keeps what it had. One never known is unsupported.
		next.at, next.containers[id] = time.Now(), last
	}
	return next, nil
}

package yarn

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/monitor"
)

const (
	// retryGap doubles after each round of requests that fails, up to the polling
	// interval.
	retryGap = time.Second
	// minRoundGap is the least time between two rounds that succeed. The
	// NodeManager forgets a container about a second after its end.
	minRoundGap = 100 * time.Millisecond
	// maxSingleRequests bounds the requests for single containers in one round.
	maxSingleRequests = 64
)

// A poller keeps the NodeManager's answers. Listing all containers makes the
// NodeManager read every container's log directories, so the poller lists them
// seldom, to see resizes. It asks about each new container singly, at once.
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
	// failed says that the last round failed, so no allocation is current.
	// missing is the reason to give for an allocation that is unknown or not current.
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
		p.wakeForUnknown()
	}
}

func (p *poller) wakeForUnknown() {
	known := p.latest().containers
	for _, id := range *p.wanted.Load() {
		if _, asked := known[id]; !asked {
			task.Wake(p.wake)
			return
		}
	}
}

// firstRound makes the first round of requests, once. Discovery's first pass
// waits for it, so that the first snapshot has allocations.
func (p *poller) firstRound(ctx context.Context, _ func()) {
	p.first.Do(func() { p.round(ctx, true) })
}

func (p *poller) run(ctx context.Context, changed func()) {
	p.firstRound(ctx, changed)
	full := time.NewTicker(p.interval)
	defer full.Stop()
	for gap := minRoundGap; ; {
		changed()
		failed := p.latest().failed
		if failed {
			gap = min(2*max(gap, retryGap), p.interval)
		} else {
			gap = minRoundGap
		}
		if !task.Sleep(ctx, gap) {
			return
		}
		if failed {
			full.Reset(p.interval)
			p.round(ctx, true)
			continue
		}
		p.wakeForUnknown()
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
		// Keep the users, which never change, and the last capacity, which is better
		// than the configured one.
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
		if singles++; singles > maxSingleRequests {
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
		// A container that has ended keeps its last allocation. One that the
		// NodeManager never knew has the zero value, which is unsupported.
		next.at, next.containers[id] = time.Now(), last
	}
	return next, nil
}

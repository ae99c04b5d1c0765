package yarn

import (
	"cmp"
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
	// NodeManager can forget a container a tenth of a second after its end.
	minRoundGap = 5 * time.Millisecond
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
	capacity   allocation
	containers map[string]allocation // nil until a round has succeeded
	// missing is the reason to give for an unknown allocation and, if the round
	// failed, for every allocation.
	missing metric.Reason
}

func (a *answers) failed() bool { return a.missing != metric.WarmingUp }

func newPoller(client *Client, interval time.Duration, log *slog.Logger) *poller {
	p := &poller{client: client, interval: interval, wake: make(chan struct{}, 1)}
	p.health.log = log.With("source", "NodeManager REST")
	p.wanted.Store(new([]string))
	p.answers.Store(&answers{missing: metric.WarmingUp})
	return p
}

// decorate adds the allocations that are known, and wakes run to ask for the rest.
func (p *poller) decorate(inventory *monitor.Inventory) {
	var ids []string
	unknown := false
	for i := range inventory.Targets {
		if t := &inventory.Targets[i]; t.Runtime == metric.YARN {
			if ids = append(ids, t.ID); !p.Complete(t) {
				t.Pending, unknown = append(t.Pending, p), true
			}
		}
	}
	if p.wanted.Store(&ids); unknown {
		task.Wake(p.wake)
	}
}

// Complete implements [monitor.Lookup]. No record waits for a NodeManager that fails.
func (p *poller) Complete(t *monitor.Target) (done bool) {
	known := p.answers.Load()
	a, asked := known.containers[t.ID]
	if !asked || known.failed() {
		a.vcores, a.memoryBytes = metric.Absent(known.missing), metric.Absent(known.missing)
	}
	t.User, t.AllocatedVCores, t.AllocatedMemoryBytes = a.user, a.vcores, a.memoryBytes
	return asked || known.failed()
}

// firstRound makes the first round of requests, once. Discovery's first pass
// waits for it, so that the first snapshot has allocations.
func (p *poller) firstRound(ctx context.Context, _ func()) {
	p.first.Do(func() { p.round(ctx, true) })
}

func (p *poller) run(ctx context.Context, changed func()) {
	p.firstRound(ctx, changed)
	full := time.NewTicker(p.interval)
	for gap := minRoundGap; ctx.Err() == nil; {
		if changed(); p.answers.Load().failed() {
			gap = min(2*max(gap, retryGap), p.interval)
			task.Sleep(ctx, gap)
			full.Reset(p.interval)
			p.round(ctx, true)
			continue
		}
		gap = minRoundGap
		task.Sleep(ctx, gap)
		select {
		case <-ctx.Done():
		case <-full.C:
			p.round(ctx, true)
		case <-p.wake:
			p.round(ctx, false)
		}
	}
}

func (p *poller) round(ctx context.Context, full bool) {
	old := p.answers.Load()
	next, err := p.ask(ctx, old, full)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		// Keep the users, which never change, and the last capacity, which is better
		// than the configured one.
		next = &answers{capacity: old.capacity, containers: old.containers, missing: metric.Stale}
		if f, ok := errors.AsType[*failure](err); ok {
			next.missing = f.reason
		}
	}
	p.health.report(err)
	p.answers.Store(next)
}

func (p *poller) ask(ctx context.Context, old *answers, full bool) (_ *answers, err error) {
	next := &answers{capacity: old.capacity, containers: maps.Clone(old.containers), missing: metric.WarmingUp}
	if full {
		// A proxy may pass on only the containers. If the URL is wrong, their list fails too.
		if capacity, err := fetch(ctx, p.client, "info", decodeCapacity); err == nil {
			next.capacity = capacity
		} else if !errors.Is(err, errNotFound) || !p.listContainers {
			return nil, err
		}
		next.containers = map[string]allocation{}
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
		if last, seen := old.containers[id]; seen {
			next.containers[id] = last // a container that has ended keeps its last allocation
		}
		if singles++; singles > maxSingleRequests {
			continue
		}
		one, err := fetch(ctx, p.client, "containers/"+id, decodeContainers)
		if err != nil && !errors.Is(err, errNotFound) {
			return nil, err
		}
		// If the NodeManager never knew it, it has the zero value, which is unsupported.
		next.containers[id] = cmp.Or(one[id], next.containers[id])
	}
	return next, nil
}

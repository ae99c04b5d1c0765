package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// Every node asks the same ResourceManager, so each asks little.
const (
	maxAppsPerRound = 16
	// maxQueueGap is what [retryGap] doubles to while no ResourceManager answers.
	maxQueueGap = 2 * time.Minute
	// keepQueue is how long an answer lasts at least, so that an application
	// whose tasks come and go is not asked about for each.
	keepQueue = 10 * time.Minute
	// An application can be moved to another queue. Every recheckEvery, the oldest
	// answer about a running application is renewed, if it is older than recheckAge.
	recheckEvery = 10 * time.Second
	recheckAge   = 30 * time.Second
)

// Queues adds each container's queue, which only the ResourceManager knows.
type Queues struct {
	managers []*Client // the active one and its standbys, in any order
	urls     []string  // theirs, without the query

	// These two belong to Run.
	active int    // the manager that last answered
	failed string // the application that a round last failed on

	wake   chan struct{}
	wanted atomic.Pointer[[]string]         // the applications on the node
	known  atomic.Pointer[map[string]queue] // by application; never changed once stored
	health health
}

type queue struct {
	name  string // empty if the ResourceManager has no such application
	asked time.Time
}

// NewQueues returns the Queues of the ResourceManagers at some web addresses.
// It takes its credentials from the options.
func NewQueues(urls []string, o Options) (*Queues, error) {
	q := &Queues{wake: make(chan struct{}, 1)}
	for _, url := range urls {
		manager, err := newClient(resourceManager, url, &o)
		if err != nil {
			return nil, err
		}
		q.managers, q.urls = append(q.managers, manager), append(q.urls, manager.base)
	}
	q.health.log = o.Logger.With("source", "ResourceManager REST")
	q.wanted.Store(new([]string))
	q.known.Store(&map[string]queue{})
	return q, nil
}

func (q *Queues) String() string { return "ResourceManager at " + strings.Join(q.urls, " or ") }

// Check returns nil if a ResourceManager answers that it is the active one.
func (q *Queues) Check(ctx context.Context) (failures error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// All at once, so that one which is switched off does not use up the time.
	answers := make(chan error, len(q.managers))
	for _, manager := range q.managers {
		go func() { answers <- checkActive(ctx, manager) }()
	}
	for range q.managers {
		err := <-answers
		if err == nil {
			return nil
		}
		failures = join(failures, err)
	}
	return failures
}

// Decorate adds the queues that are known, and wakes Run to ask for the rest.
func (q *Queues) Decorate(inventory *monitor.Inventory) {
	var apps []string
	for i := range inventory.Targets {
		if t := &inventory.Targets[i]; t.Runtime == metric.YARN {
			if apps = append(apps, t.App); !q.Complete(t) {
				t.Pending = append(t.Pending, q)
			}
		}
	}
	slices.Sort(apps)
	q.wanted.Store(new(slices.Compact(apps)))
	task.Wake(q.wake)
}

// Complete implements [monitor.Lookup]. No record waits for a ResourceManager that fails.
func (q *Queues) Complete(t *monitor.Target) (done bool) {
	answer, asked := (*q.known.Load())[t.App]
	t.Queue = answer.name
	return asked || q.health.latest() != nil
}

// Run asks about applications until ctx ends.
func (q *Queues) Run(ctx context.Context, changed func()) {
	for gap, recheck := retryGap, time.Tick(recheckEvery); ctx.Err() == nil; {
		var apps []string
		select {
		case <-ctx.Done():
		case <-q.wake:
			apps = q.unknown()
		case <-recheck:
			apps = append(q.unknown(), q.outdated()...)
		}
		if len(apps) == 0 {
			continue
		}
		err := q.round(ctx, apps)
		if ctx.Err() != nil {
			return
		}
		q.health.report(err)
		changed()
		if gap = min(2*gap, maxQueueGap); err == nil {
			gap = retryGap
		}
		task.Sleep(ctx, gap/2+rand.N(gap/2)) // jitter, or all nodes would return to a restarted ResourceManager together
		task.Wake(q.wake)                    // the round may have left some applications
	}
}

// unknown returns the applications for the next round. The one that last failed
// comes last, or it could keep the others waiting for ever.
func (q *Queues) unknown() (apps []string) {
	known, wanted := *q.known.Load(), *q.wanted.Load()
	first := slices.Index(wanted, q.failed) + 1
	for _, app := range slices.Concat(wanted[first:], wanted[:first]) {
		if _, asked := known[app]; !asked && len(apps) < maxAppsPerRound {
			apps = append(apps, app)
		}
	}
	return apps
}

// outdated returns the application to ask about again, if there is one.
func (q *Queues) outdated() (apps []string) {
	known, oldest := *q.known.Load(), time.Now().Add(-recheckAge)
	for _, app := range *q.wanted.Load() {
		if answer := known[app]; answer.name != "" && answer.asked.Before(oldest) {
			apps, oldest = []string{app}, answer.asked
		}
	}
	return apps
}

func (q *Queues) round(ctx context.Context, apps []string) error {
	known, wanted := maps.Clone(*q.known.Load()), *q.wanted.Load()
	defer q.known.Store(&known)
	maps.DeleteFunc(known, func(app string, old queue) bool {
		_, running := slices.BinarySearch(wanted, app)
		return !running && time.Since(old.asked) > keepQueue
	})
	for _, app := range apps {
		name, err := q.ask(ctx, app)
		// After a failure the old answer stands. Its time is renewed so that others go first.
		if old, asked := known[app]; asked || err == nil {
			known[app] = queue{cmp.Or(name, old.name), time.Now()}
		}
		if err != nil {
			q.failed = app
			return err
		}
	}
	return nil
}

// ask tries each ResourceManager in turn. A standby answers with a redirect.
func (q *Queues) ask(ctx context.Context, app string) (_ string, failures error) {
	for range q.managers {
		manager := q.managers[q.active]
		name, err := fetch(ctx, manager, "apps/"+app+"/queue", decodeQueue)
		// Any cgroup's name can yield an id, so an unknown application is no failure.
		// But the same status comes from a server that is no ResourceManager, and from
		// one that is starting, so check which this is.
		if errors.Is(err, errNotFound) || errors.Is(err, statusError(http.StatusBadRequest)) {
			err = checkActive(ctx, manager)
		}
		if err == nil {
			return name, nil
		}
		failures, q.active = join(failures, err), (q.active+1)%len(q.managers)
	}
	return "", failures
}

func checkActive(ctx context.Context, manager *Client) error {
	switch state, err := fetch(ctx, manager, "info", decodeState); {
	case err != nil || state == "ACTIVE":
		return err
	case state == "STANDBY":
		return fmt.Errorf("%s is a standby; give --yarn-rm-url for each ResourceManager", manager.base)
	default:
		return fmt.Errorf("%s is not active, but %.40q", manager.base, state)
	}
}

// join keeps errors on one line.
func join(first, next error) error {
	if first == nil {
		return next
	}
	return fmt.Errorf("%w; and %w", first, next)
}

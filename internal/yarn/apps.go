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

// Apps adds each container's queue and its application's name, which only the
// ResourceManager knows.
type Apps struct {
	managers []*Client // the active one and its standbys, in any order
	urls     []string  // theirs, without the query

	// These two belong to Run.
	active int    // the manager that last answered
	failed string // the application that a round last failed on

	wake   chan struct{}
	wanted atomic.Pointer[[]string]               // the applications on the node
	known  atomic.Pointer[map[string]application] // by application; never changed once stored
	health health
}

// An application is an answer. All but asked is empty if the ResourceManager has no such one.
type application struct {
	queue, name string
	workload    string // from a tag
	asked       time.Time
}

// NewApps returns the Apps of the ResourceManagers at some web addresses.
// It takes its credentials from the options.
func NewApps(urls []string, o Options) (*Apps, error) {
	q := &Apps{wake: make(chan struct{}, 1)}
	for _, url := range urls {
		manager, err := newClient(resourceManager, url, &o)
		if err != nil {
			return nil, err
		}
		q.managers, q.urls = append(q.managers, manager), append(q.urls, manager.base)
	}
	q.health.log = o.Logger.With("source", "ResourceManager REST")
	q.wanted.Store(new([]string))
	q.known.Store(&map[string]application{})
	return q, nil
}

func (q *Apps) String() string { return "ResourceManager at " + strings.Join(q.urls, " or ") }

// Check returns nil if a ResourceManager answers that it is the active one.
func (q *Apps) Check(ctx context.Context) (failures error) {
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

// Decorate adds the answers that are known, and wakes Run to ask for the rest.
func (q *Apps) Decorate(inventory *monitor.Inventory) {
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
func (q *Apps) Complete(t *monitor.Target) (done bool) {
	answer, asked := (*q.known.Load())[t.App]
	t.Queue = answer.queue
	t.Label(metric.LabelAppName, answer.name, metric.LabelWorkload, answer.workload)
	return asked || q.health.latest() != nil
}

// Run asks about applications until ctx ends.
func (q *Apps) Run(ctx context.Context, changed func()) {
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
func (q *Apps) unknown() (apps []string) {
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
func (q *Apps) outdated() (apps []string) {
	known, oldest := *q.known.Load(), time.Now().Add(-recheckAge)
	for _, app := range *q.wanted.Load() {
		if answer := known[app]; answer.queue != "" && answer.asked.Before(oldest) {
			apps, oldest = []string{app}, answer.asked
		}
	}
	return apps
}

func (q *Apps) round(ctx context.Context, apps []string) error {
	known, wanted := maps.Clone(*q.known.Load()), *q.wanted.Load()
	defer q.known.Store(&known)
	maps.DeleteFunc(known, func(app string, old application) bool {
		_, running := slices.BinarySearch(wanted, app)
		return !running && time.Since(old.asked) > keepQueue
	})
	for _, app := range apps {
		old, asked := known[app]
		answer, err := q.ask(ctx, app, old)
		// After a failure the old answer stands. Its time is renewed so that others go first.
		if asked || err == nil {
			known[app] = application{cmp.Or(answer.queue, old.queue), cmp.Or(old.name, answer.name), cmp.Or(old.workload, answer.workload), time.Now()}
		}
		if err != nil {
			q.failed = app
			return err
		}
	}
	return nil
}

// ask tries each ResourceManager in turn. A standby answers with a redirect.
func (q *Apps) ask(ctx context.Context, app string, old application) (_ application, failures error) {
	resource := "apps/" + app
	if old.queue != "" { // only that can change, and it costs the ResourceManager less
		resource += "/queue"
	}
	for range q.managers {
		manager := q.managers[q.active]
		answer, err := fetch(ctx, manager, resource, decodeApplication)
		// Any cgroup's name can yield an id, so an unknown application is no failure.
		// But the same status comes from a server that is no ResourceManager, and from
		// one that is starting, so check which this is.
		if errors.Is(err, errNotFound) || errors.Is(err, statusError(http.StatusBadRequest)) {
			err = checkActive(ctx, manager)
		}
		if err == nil {
			return answer, nil
		}
		failures, q.active = join(failures, err), (q.active+1)%len(q.managers)
	}
	return application{}, failures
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

package names

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// A Source names the containers of one runtime.
type Source interface {
	// Decorate adds what is known so far, without waiting.
	Decorate(inventory *monitor.Inventory)
	// Run follows the source until ctx ends, and calls changed after each answer
	// that may name a container.
	Run(ctx context.Context, changed func())
	// Check asks the source once, and says why it does not work.
	Check(ctx context.Context) error
	// String says what and where the source is.
	String() string
}

// An entry is what a source knows of one container. It is never changed.
type entry struct {
	name, app, queue, user string
	labels                 map[string]string
	vcores, memory, gpus   metric.Value
}

// cleanLabels makes a map of keys and values, less those that are empty.
func cleanLabels(pairs ...string) map[string]string {
	var id metric.Identity
	for pair := range slices.Chunk(pairs, 2) {
		id.Label(pair[0], metric.Clean(pair[1]))
	}
	return id.Labels
}

const (
	// nameWait is how long after a container appears its name is still expected.
	nameWait = 15 * time.Second
	// slotLife is the least time that a container is remembered, so that the
	// monitor can still fetch a name that arrived just before nameWait ended.
	slotLife = 2 * nameWait
)

// A slot is the state of a container that exists, or that appeared within slotLife.
type slot struct {
	entry    *entry            // nil while unknown
	labels   map[string]string // the target's own and the entry's, once merged
	appeared time.Time
	exists   bool
}

// A directory holds a source's answers. A container keeps its entry for as long
// as it exists, even if the source forgets it first. If a container ends before
// the source knows it, the source is still asked, so that its record has a name.
type directory struct {
	runtime metric.Runtime
	source  string // what and where it is
	log     *slog.Logger
	wanted  chan struct{} // a container has appeared that is not known
	failing atomic.Bool

	mu    sync.Mutex
	index map[string]*entry // the source's latest answer, by id
	slots map[string]*slot
}

func newDirectory(runtime metric.Runtime, source string, log *slog.Logger) *directory {
	return &directory{
		runtime: runtime, source: source, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
		wanted: make(chan struct{}, 1), slots: map[string]*slot{},
	}
}

func (d *directory) String() string { return d.source }

func (d *directory) Decorate(inventory *monitor.Inventory) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for _, s := range d.slots {
		s.exists = false
	}
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		if t.Runtime != d.runtime {
			continue
		}
		s := d.slots[t.ID]
		if s == nil {
			s = &slot{entry: d.index[t.ID], appeared: now}
			if d.slots[t.ID] = s; s.entry == nil {
				task.Wake(d.wanted)
			}
		}
		if s.exists = true; s.entry != nil {
			s.apply(t)
		} else {
			t.Pending = append(slices.Clip(t.Pending), d)
		}
	}
	maps.DeleteFunc(d.slots, func(_ string, s *slot) bool { return !s.exists && now.Sub(s.appeared) > slotLife })
}

// Complete implements [monitor.Lookup]. No record waits for a source that fails.
func (d *directory) Complete(t *monitor.Target) (done bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.slots[t.ID]
	if s != nil && s.entry != nil {
		s.apply(t)
	}
	return s == nil || !s.expectsName() || d.failing.Load()
}

func (s *slot) expectsName() bool { return s.entry == nil && time.Since(s.appeared) < nameWait }

func (s *slot) apply(t *monitor.Target) {
	e := s.entry
	t.Name, t.App, t.Queue, t.User = cmp.Or(e.name, t.Name), cmp.Or(e.app, t.App), cmp.Or(e.queue, t.Queue), cmp.Or(e.user, t.User)
	t.AllocatedVCores, t.AllocatedMemoryBytes = cmp.Or(e.vcores, t.AllocatedVCores), cmp.Or(e.memory, t.AllocatedMemoryBytes)
	t.AllocatedGPUs = cmp.Or(e.gpus, t.AllocatedGPUs)
	if len(e.labels) == 0 {
		return
	}
	if s.labels == nil {
		s.labels = map[string]string{}
		maps.Copy(s.labels, t.Labels)
		maps.Copy(s.labels, e.labels)
	}
	t.Labels = s.labels
}

// update takes the source's latest answer, and reports whether it has a new
// entry for a container that exists.
func (d *directory) update(index map[string]*entry) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.index = index
	for id, s := range d.slots {
		if e := index[id]; e != nil && e != s.entry {
			s.entry, s.labels, changed = e, nil, changed || s.exists
		}
	}
	return changed
}

// ids lists the containers to ask about: those without a name, and if all is set,
// every other that exists.
func (d *directory) ids(all bool) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var ids []string
	for id, s := range d.slots {
		if s.expectsName() || s.exists && (all || s.entry == nil) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (d *directory) expectsNames() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(d.slots)), (*slot).expectsName)
}

// report logs when a source starts to fail and when it recovers.
func (d *directory) report(err error) {
	switch failed := d.failing.Swap(err != nil); {
	case err != nil && !failed:
		d.log.Warn("cannot learn the names of containers; figures are not affected", "source", d.source, "error", err)
	case err == nil && failed:
		d.log.Info("names of containers are available again", "source", d.source)
	}
}

// A container's cgroup appears before its runtime can name it. So a source is
// asked at once, then at growing intervals, and in the end once a minute about
// every container, which catches a renaming.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Minute
	// waitingRetry bounds the intervals while a record may be waiting.
	waitingRetry = time.Second
	// minPause is short, since a daemon forgets a container that was run with
	// --rm as soon as it ends.
	minPause = 10 * time.Millisecond
)

// poll is the Run of a source that must be asked. With an error, fetch returns
// nil or a part of the answer.
func (d *directory) poll(ctx context.Context, changed func(), fetch func(ctx context.Context, ids []string) (map[string]*entry, error)) {
	for retry := lastRetry; ; {
		select {
		case <-ctx.Done():
			return
		case <-d.wanted:
			retry = firstRetry
		case <-time.After(retry):
			if retry = min(2*retry, lastRetry); d.expectsNames() {
				retry = min(retry, waitingRetry)
			}
		}
		ids := d.ids(retry == lastRetry)
		if len(ids) == 0 {
			retry = lastRetry
			continue
		}
		began := time.Now()
		index, err := fetch(ctx, ids)
		if ctx.Err() != nil {
			return
		}
		if index != nil && d.update(index) {
			changed()
		}
		d.report(err)
		// Pause between requests, however fast containers appear.
		task.Sleep(ctx, min(max(minPause, 4*time.Since(began)), 10*time.Second))
	}
}

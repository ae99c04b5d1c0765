package diagnose

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"jiffymon/metric"
)

// This file follows a running agent's snapshots.

const (
	// keepFor is how long a finding that is over stays listed.
	keepFor   = 15 * time.Minute
	maxRecent = 256
	// logsPerMinute keeps a node on which everything waits from filling the log.
	logsPerMinute = 20
)

// A Watcher keeps the recent findings of a node, and logs and counts each once.
type Watcher struct {
	log      *slog.Logger
	detector *Detector
	over     []metric.Finding
	ongoing  map[findingKey]bool
	logged   int
	logSince time.Time

	mu     sync.Mutex
	recent []metric.Finding
	counts map[metric.FindingKind]uint64
}

type findingKey struct {
	kind      metric.FindingKind
	container string
	start     time.Time
}

func keyOf(f *metric.Finding) findingKey { return findingKey{f.Kind, f.Container, f.Start} }

// NewWatcher returns a watcher that has seen nothing.
func NewWatcher(log *slog.Logger) *Watcher {
	w := &Watcher{log: log, counts: map[metric.FindingKind]uint64{}}
	for _, kind := range metric.FindingKinds() {
		w.counts[kind] = 0
	}
	w.detector = NewDetector(func(f metric.Finding) {
		f.Ongoing = false
		w.announce(&f)
		w.over = append(w.over[max(0, len(w.over)+1-maxRecent):], f)
	})
	return w
}

// Add takes in the next snapshot. It is for one goroutine.
func (w *Watcher) Add(s *metric.Snapshot) {
	if !w.detector.Add(s) {
		return
	}
	w.over = slices.DeleteFunc(w.over, func(f metric.Finding) bool { return s.Time.Sub(f.End).Abs() > keepFor })
	recent, ongoing := w.detector.Ongoing(), map[findingKey]bool{}
	for i := range recent {
		w.announce(&recent[i])
		ongoing[keyOf(&recent[i])] = true
	}
	w.ongoing, recent = ongoing, append(recent, w.over...)
	// A kill has no second chance to be seen, so waits must not crowd it out.
	urgency := func(f *metric.Finding) time.Time {
		if f.Kind == metric.KindOOMKill {
			return f.End.Add(time.Minute)
		}
		return f.End
	}
	slices.SortStableFunc(recent, func(a, b metric.Finding) int {
		return cmp.Or(urgency(&b).Compare(urgency(&a)), b.Start.Compare(a.Start))
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recent = slices.Clone(recent[:min(len(recent), maxRecent)])
}

// announce counts and logs a finding, unless that was done when it began.
func (w *Watcher) announce(f *metric.Finding) {
	if w.ongoing[keyOf(f)] {
		return
	}
	w.mu.Lock()
	w.counts[f.Kind]++
	w.mu.Unlock()
	if f.End.Sub(w.logSince).Abs() >= time.Minute {
		w.logged, w.logSince = 0, f.End
	}
	if w.logged++; w.logged <= logsPerMinute {
		w.log.Warn("finding", "kind", f.Kind, "container", f.Container, "app", f.App, "culprits", f.Culprits, "text", f.Text)
	} else if w.logged == logsPerMinute+1 {
		w.log.Warn("further findings of this minute are counted and served, but not logged")
	}
}

// Findings returns those that go on or ended in the last 15 minutes, the latest first.
// The caller must not change them.
func (w *Watcher) Findings() []metric.Finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.recent
}

// Counts returns how many findings of each kind there have been.
func (w *Watcher) Counts() map[metric.FindingKind]uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.counts)
}

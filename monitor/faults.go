package monitor

import (
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"sync"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/metric"
)

// faults counts kernel files that turn unreadable. One cause usually strikes
// the same file of every container, so it logs a kind of fault once an hour.
type faults struct {
	log *slog.Logger

	mu       sync.Mutex
	byReason map[metric.Reason]uint64
	logged   map[faultKind]time.Time
}

type faultKind struct {
	file   string
	reason metric.Reason
}

func newFaults(log *slog.Logger) *faults {
	return &faults{log: log, byReason: map[metric.Reason]uint64{}, logged: map[faultKind]time.Time{}}
}

func (f *faults) report(reason metric.Reason, err *fs.PathError) {
	f.mu.Lock()
	f.byReason[reason]++
	f.mu.Unlock()
	if f.isNews(faultKind{path.Base(err.Path), reason}) {
		f.log.Warn("cannot read a kernel file; its figures are unavailable",
			"path", metric.Clean(err.Path), "reason", reason, "error", err.Err)
	}
}

// reportLapse notes that a snapshot expired before the next one came.
func (f *faults) reportLapse(gap time.Duration) {
	if f.isNews(faultKind{reason: metric.Stale}) {
		f.log.Warn("sampling was held up, and every figure was stale for a while; is the agent short of CPU?", "gap", gap.Round(time.Millisecond))
	}
}

// reportExcess notes that containers were left out.
func (f *faults) reportExcess(limit, omitted int) {
	if f.isNews(faultKind{file: "inventory"}) {
		f.log.Warn("the node has more containers than the agent may measure; raise its memory limit, if it has one", "limit", limit, "omitted", omitted)
	}
}

// reportCollector notes that a collector's reads fail.
func (f *faults) reportCollector(h collect.Health) {
	if f.isNews(faultKind{h.Name, h.Reason}) {
		f.log.Warn("a collector's reads fail; some of its figures are unavailable", "collector", h.Name, "reason", h.Reason, "reads", h.Failing)
	}
}

func (f *faults) isNews(kind faultKind) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last, seen := f.logged[kind]; seen && time.Since(last) < time.Hour {
		return false
	}
	f.logged[kind] = time.Now()
	return true
}

func (f *faults) counts() map[metric.Reason]uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.byReason)
}

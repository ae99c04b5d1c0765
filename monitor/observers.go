package monitor

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/collect"
	"jiffymon/internal/kernel"
	"jiffymon/internal/lifecycle"
	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// Observers are sources that need privileges, and make figures exact or cheaper.
// Each may be nil. Only the sampling loop uses them.
type Observers struct {
	Lives   LifeSource
	Cgroups cgroup.RowSource
	Tasks   TaskSource

	// Unlisted is told of cgroups that ran and were removed, and that no inventory
	// has listed: when each ended, by its path. One that is then listed, as Fresh, gets its
	// record. It must not block.
	Unlisted func(ends map[string]time.Time)
}

// A LifeSource follows cgroups from their first process to their removal. Its
// methods must not block.
type LifeSource interface {
	// Follows reports whether the source covers the hierarchy at a directory.
	Follows(mount string) bool
	// Life returns what is known of a cgroup that exists.
	Life(mount string, inode uint64) kernel.Life
	// Removed returns the cgroups that were removed since the last call, in that order.
	Removed() []kernel.Totals
	// Lost counts what the source has had no room for.
	Lost() uint64
}

// A TaskSource reads all processes at once, and reports their forks and exits.
type TaskSource interface {
	procfs.RowSource
	procfs.ExitSource
	// Lost counts the events that the source has had no room for.
	Lost() uint64
}

// Observe has the monitor use observers. It must be called before the first sample.
func (m *Monitor) Observe(o Observers) {
	r := m.reader
	if o.Cgroups != nil && r.cgroups != nil {
		r.iterator = &iterator{Iterator: r.cgroups.NewIterator(o.Cgroups)}
	}
	// A record's CPU time is from the same source as the samples'.
	if o.Lives != nil && m.opts.CPUSource != metric.FromProcfs {
		r.totals = newTotals(o.Lives, o.Unlisted)
		m.containers.schedule.ration = task.Ration{Units: 25, Window: time.Second}
	}
	if r.tasks = o.Tasks; o.Tasks != nil {
		if r.tracker.UseRows(o.Tasks); !m.opts.NoExitAccounting && r.tracker.FollowExits(o.Tasks) == nil {
			r.exitAccountingErr = nil
		}
	}
}

// An iterator is the part of a [cgroup.Iterator] that the sweeper's worker touches.
type iterator struct {
	kernel.Gate
	*cgroup.Iterator
}

// fullSweep reports whether a tick reads every container in full. Without an iterator
// they take turns. With one, a pass over all costs no more than one over a fifth, and
// less than the files of a few dozen containers that are new.
func (r *reader) fullSweep(tick *collect.Tick, all []*container) bool {
	const rowsPerNewContainer = 50
	unread := 0
	for _, c := range all {
		if c.probe != nil && c.state.Phase == lifecycle.New && (r.totals == nil || !r.totals.hasRun(c.probe.path)) {
			unread++
		}
	}
	return tick.Turn(collect.SlowPace, 0) || unread*rowsPerNewContainer > len(all)
}

// sweepRows begins a tick's round of reads with the iterator. If that hangs, its
// rows are left behind with the worker, and the next one reads files.
func (r *reader) sweepRows(all []*container, full bool, round time.Time) {
	var audited []string
	if full {
		audited = r.audited(all)
	}
	kernel.Sweep(&r.sweeper, []*iterator{r.iterator}, func(it *iterator, s *scratch) {
		s.begin(round)
		it.Sweep(&s.cgroups, full, audited)
	})
}

// audited returns the cgroups whose rows are to be compared with their files: a
// few at first, and then one at a time.
func (r *reader) audited(all []*container) (paths []string) {
	const atFirst, stride = 8, 7919 // a prime, so that all get their turn
	for i := 0; i < len(all) && len(paths) < max(1, atFirst-r.audits); i++ {
		if c := all[(r.audits*stride+i)%len(all)]; c.probe != nil && (r.audits == 0 || c.running()) {
			paths = append(paths, c.probe.path)
		}
	}
	r.audits += len(paths)
	return paths
}

// observerFaults are what has been logged of the observers.
type observerFaults struct {
	givenUp int
	lost    bool
}

// lostEvents counts what the observers have had no room for.
func (r *reader) lostEvents() (lost uint64) {
	if r.totals != nil {
		lost += r.totals.source.Lost() + r.totals.dropped
	}
	if r.tasks != nil {
		lost += r.tasks.Lost() + r.tracker.Unreported()
	}
	return lost
}

// reportObservers logs each fault of an observer once, and returns the count of lost events.
func (r *reader) reportObservers() metric.Value {
	log := r.opts.Logger
	var givenUp []string
	if r.iterator != nil && r.iterator.Fresh() {
		for _, d := range r.iterator.GivenUp() {
			givenUp = append(givenUp, d.String())
		}
	}
	if d := r.tracker.RowsGivenUp(); d != nil {
		givenUp = append(givenUp, d.String())
	}
	if len(givenUp) > r.reported.givenUp {
		r.reported.givenUp = len(givenUp)
		log.Warn("eBPF disagrees with the kernel's files, which are read instead", "figures", givenUp)
	}
	if r.totals == nil && r.tasks == nil {
		return metric.Absent(metric.Unsupported)
	}
	lost := r.lostEvents()
	if lost > 0 && !r.reported.lost {
		r.reported.lost = true
		log.Warn("eBPF could not report some events; the figures that lack them are marked incomplete", "ebpf_lost_events", lost)
	}
	return metric.Of(lost)
}

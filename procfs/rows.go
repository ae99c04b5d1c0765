package procfs

import (
	"os"
	"slices"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file takes a round's listing and readings from rows, in place of /proc.

// A RowSource reads every process at once, as an eBPF iterator can. Its pids are
// those of the tracker's proc root.
type RowSource interface {
	// Processes returns the rows in the order in which they were read, and the time
	// that theirs count from. It may reuse spare, and may stop after more than limit.
	Processes(spare []kernel.ProcessRow, limit int) (_ []kernel.ProcessRow, boot time.Time, _ error)
}

// A rowReader is a tracker's state for its [RowSource].
type rowReader struct {
	source  RowSource // nil unless rows are used
	rows    []kernel.ProcessRow
	boot    time.Time
	current bool // the rows are this round's

	disagreement *Disagreement // the reason why source was given up
}

// auditEvery is the number of rounds between two comparisons of rows and files.
const auditEvery = 64

// UseRows has the tracker read processes from a source, for as long as that
// agrees with their files. Call it before the first update.
func (t *Tracker) UseRows(source RowSource) { t.rows.source = source }

// RowsGivenUp returns why the tracker has gone back to files, or nil.
func (t *Tracker) RowsGivenUp() *Disagreement { return t.rows.disagreement }

// readRows reports whether the round has rows.
func (t *Tracker) readRows() bool {
	r := &t.rows
	if r.source != nil && t.round%auditEvery == 1 {
		if _, lasting, err := t.fs.Compare(r.source, t.audited()); err == nil && len(lasting) > 0 {
			*r = rowReader{disagreement: &lasting[0]}
		}
	}
	if r.current = r.source != nil; r.current {
		var err error
		r.rows, r.boot, err = r.source.Processes(r.rows, t.limit)
		r.current = err == nil // the files serve after a failure
	}
	if r.current && t.lacksInit() {
		*r = rowReader{disagreement: &Disagreement{1, "the pid", metric.Absent(metric.Gone), metric.Of(1)}}
	}
	return r.current
}

// lacksInit reports whether init is about to become a root, and has no row. Some
// hardened kernels leave it out of their iterators.
func (t *Tracker) lacksInit() bool {
	return (len(t.rows.rows) == 0 || t.rows.rows[0].PID != 1) && slices.ContainsFunc(t.trees, func(tree *Tree) bool {
		return slices.Contains(tree.pendingRoots, 1) || tree.saved != nil && tree.saved.Root.PID == 1
	})
}

// audited returns a few processes, and others each time.
func (t *Tracker) audited() []int {
	const most = 8
	pids := []int{os.Getpid()}
	for pid := range t.processes {
		if pids = append(pids, pid); len(pids) == most {
			break
		}
	}
	return pids
}

// listRows is listFiles for a round with rows, which have the lineage.
func (t *Tracker) listRows() error {
	since := t.oldestNewRoot()
	var crowded error
	var stretch uint32
	listed := 0
	for i := range t.rows.rows {
		row := &t.rows.rows[i]
		if i > 0 && time.Duration(row.At-t.rows.rows[i-1].At) > kernel.MaxSkew {
			stretch++
		}
		if row.PID == 0 || row.ExitState == dead { // it is being reaped
			continue
		}
		p := t.processAt(int(row.PID))
		if p == nil {
			crowded = errTooManyProcesses
			continue
		}
		if !p.known || p.inode != row.Start || p.lineage.start >= since {
			t.newcomers = append(t.newcomers, p)
			// It may have been reaped, and its pid reused, after its reaper's row was read.
			t.learn(p, lineage{parent: int(row.Parent), session: int(row.Session), start: row.Start / t.fs.root.Tick}, true)
		}
		p.inode, p.listed, p.row, p.stretch = row.Start, t.round, int32(i), stretch
		listed++
	}
	t.dropUnlisted(listed, true)
	return crowded
}

// dead is the exit state of a process whose counters are moving to its reaper's.
const dead = 0x10 // EXIT_DEAD

// takeRows fills in the readings of a tree's members. Unless their rows fit together,
// it takes only the I/O, which the files might deny.
func (t *Tree) takeRows() {
	rows, fit := &t.tracker.rows, t.rowsFit()
	for _, m := range t.members {
		if m.gone || m.Busy() {
			continue
		}
		row := &rows.rows[m.process.row]
		if !t.tracker.follower.groups.has(m.group) {
			m.group = t.tracker.follower.groupOf(row)
		}
		m.io, m.hasRow = ioOf(row), fit
		if m.ioFile.Close(); !fit {
			continue
		}
		m.statFile.Close()
		m.at, m.err = rows.boot.Add(time.Duration(row.At)), nil
		t.tracker.fs.setStat(&m.stat, row)
		m.times = timesOf(row, max(row.Ended, m.group.ended()))
	}
}

// rowsFit reports whether a tree's rows are as good as a reading of its files.
func (t *Tree) rowsFit() bool {
	var first *process
	childFirst, reaped := false, false
	for _, m := range t.members {
		if m.gone {
			continue
		}
		p := m.process
		row := &t.tracker.rows.rows[p.row]
		if first == nil {
			first = p
		}
		// The memory of a process whose first thread has exited shows only in the others.
		if row.Torn || row.ExitState != 0 && row.Threads > 1 || p.stretch != first.stretch {
			return false
		}
		childFirst = childFirst || m.parent != nil && !m.parent.gone && m.parent.process.row > p.row
		reaped = reaped || row.ChildFaults != m.reaped[faults]
	}
	// Once pids have wrapped, a child can be read alive and then again in its parent's counters.
	return !childFirst || !reaped
}

// timesOf takes the CPU time of the threads that have ended from the caller, who may know better.
func timesOf(row *kernel.ProcessRow, ended uint64) cpuTimes {
	own := row.Running + ended
	return cpuTimes{own, systemPart(own, row.SystemShare), row.ChildUser + row.ChildSystem, row.ChildSystem}
}

func ioOf(row *kernel.ProcessRow) [2]metric.Count {
	return [...]metric.Count{metric.CountOf(row.ReadBytes), metric.CountOf(row.WriteBytes)}
}

// setStat sets all but the CPU times, which a row has more exactly than a Stat can.
func (f *FS) setStat(s *Stat, row *kernel.ProcessRow) {
	*s = Stat{
		PID: int(row.PID), PPID: int(row.Parent), Session: int(row.Session), State: 'S', Threads: int(row.Threads),
		Kernel: row.Flags&kernelThread != 0, Forked: row.Flags&forkedOnly != 0,
		Start: row.Start / f.root.Tick, Faults: row.Faults, ChildFaults: row.ChildFaults,
		VirtualBytes: row.VirtualPages * f.pageSize, RSSPages: row.MappedPages + row.AnonymousPages,
	}
	if row.ExitState != 0 {
		s.State = 'Z'
	}
}

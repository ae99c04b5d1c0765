package procfs

import (
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// Usage is a reading of a tree.
type Usage struct {
	At time.Time // when the tree's own processes were read
	// Ended is true when no member runs. Exact is true if, in addition, each member's
	// end was seen and the CPU time that may be missing is negligible.
	Ended, Exact bool
	// Complete is true if the CPU time since the tree was first updated is known
	// to be exact: every process that ended was reaped by a member, or had its final
	// time reported.
	Complete bool
	// ExitStatus is the first root's, where exits are followed.
	ExitStatus metric.Value

	CPU, User, System     metric.Count // nanoseconds
	ReadBytes, WriteBytes metric.Count // as of the last update after [Tree.WantIO]

	RSSBytes, VirtualBytes metric.Value // a shared page counts once per process
	// FootprintBytes counts a shared page once. See [Tree.WantFootprint].
	FootprintBytes     metric.Value
	Processes, Threads metric.Value
}

// Usage returns the result of the last update.
func (t *Tree) Usage() Usage { return t.usage }

// summarise turns the settled members into the tree's Usage.
func (t *Tree) summarise(lostRunning bool) {
	var pages, virtual uint64
	var running, omitted, threads int
	at := time.Now()
	for _, m := range t.members {
		switch {
		case m.unseen:
			if !m.exited {
				running++
				threads++
			}
			continue
		case !m.Fresh():
			t.fail(metric.Stale)
			return
		case m.unread:
			t.fail(kernel.Reason(m.err))
			return
		case !m.ended && m.omitted():
			running++
			omitted++
		case !m.ended:
			running++
			threads += m.stat.Threads
			pages += m.stat.RSSPages
			virtual += m.stat.VirtualBytes
		}
		at = m.at
	}
	if len(t.pendingRoots) > 0 {
		reason, _ := t.rootFailure(t.pendingRoots[0])
		t.fail(reason)
		return
	}
	if t.root == nil {
		t.fail(metric.Gone)
		t.usage.Ended = true
		return
	}

	// The kernel only estimates the split into user and system time. Neither part may fall.
	t.user = max(t.user, t.total[cpuTime]-min(t.total[systemTime], t.total[cpuTime]))
	u := &t.usage
	u.At = at
	// Each unreaped process can lack a tick. Allow the root's, plus 1% of the total.
	ended := running == 0 && !t.holdUp()
	unreaped := t.unreaped(ended || running > 0 && running == omitted)
	negligible := unreaped <= 1+t.total[cpuTime]/100/t.tracker.fs.root.Tick
	u.Exact = ended && (u.Exact || !u.Ended && !lostRunning && negligible)
	u.Ended, u.Complete, u.ExitStatus = ended, !t.missedExits && unreaped == 0, t.root.status
	u.CPU = metric.CountOf(t.total[cpuTime])
	u.User, u.System = metric.CountOf(t.user), metric.CountOf(t.total[cpuTime]-t.user)
	u.RSSBytes = metric.CountOf(pages).Times(t.tracker.fs.pageSize).Value()
	u.VirtualBytes, u.Processes, u.Threads = metric.Of(virtual), metric.Of(running-omitted), metric.Of(threads)
	if t.wantIO {
		u.ReadBytes, u.WriteBytes = t.ioCount(0, bytesRead), t.ioCount(1, bytesWritten)
		t.wantIO = false
	}
}

// unreaped counts the ended processes whose final time is in no member's counters.
// While the tree runs, a parent has one round to reap a zombie. A zombie's row, unlike
// its stat file, is exact.
func (t *Tree) unreaped(ended bool) uint64 {
	n := t.escaped
	if ended {
		n += t.stillAwaited()
	}
	for _, m := range t.members {
		if m != t.root && !m.hasRow && (ended || m.stillZombie || m.ended && m.parent == nil) {
			n++
		}
	}
	for _, d := range t.deductions {
		if ended && !d.awaited && d.unreaped(t.tracker.fs.root.Tick) {
			n++
		}
	}
	return n
}

// ioCount returns an I/O counter, unless a member's io file could not be read.
func (t *Tree) ioCount(field, counter int) metric.Count {
	for _, m := range t.members {
		// A zombie's file belongs to root. Its parent's will show the rest.
		if _, ok := m.io[field].Uint(); !ok && !m.ended && !m.unseen {
			return m.io[field]
		}
	}
	return metric.CountOf(t.total[counter])
}

// fail makes every figure unavailable for this round.
func (t *Tree) fail(r metric.Reason) {
	count, value := metric.NoCount(r), metric.Absent(r)
	t.usage = Usage{
		At: time.Now(), CPU: count, User: count, System: count, ReadBytes: count, WriteBytes: count,
		RSSBytes: value, VirtualBytes: value, FootprintBytes: value, Processes: value, Threads: value,
	}
	t.wantIO = true
}

package procfs

import (
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file keeps a tree's counters.
//
// When a process is reaped, the kernel adds all that it ever used to its reaper's
// "children" counters. Those are the only trace of a child that lived between two
// updates, but they repeat what was already counted for a child that we did see.
// So when a member departs, what was counted for it becomes a deduction, which is
// taken off its reaper's gain before that is added to the total. If no gain covers
// a deduction, the process was reaped outside the tree or not at all.
//
// Only a reaper's counters have all of a process's time: our last reading lacks
// its end, and even its exit event lacks up to a scheduler tick. So an uncovered
// deduction also shows that the tree's CPU time is no longer exact, unless the
// kernel reports each process's final time. final.go deals with that.

// A tally is a set of cumulative counters.
type tally [5]uint64

const (
	cpuTime    = iota // nanoseconds, user and system
	systemTime        // nanoseconds
	bytesRead
	bytesWritten
	// Every process has page faults, and their count is not rounded. So they show
	// whether a child was reaped even if its CPU time is below a tick.
	faults
)

func (t *tally) add(other tally) {
	for i := range t {
		t[i] += other[i]
	}
}

// raise lifts t to at least to, and returns by how much.
func (t *tally) raise(to tally) (rise tally) {
	for i := range t {
		rise[i] = max(t[i], to[i]) - t[i]
		t[i] += rise[i]
	}
	return rise
}

// offset cancels t against other as far as both go.
func (t *tally) offset(other *tally) {
	for i := range t {
		n := min(t[i], other[i])
		t[i] -= n
		other[i] -= n
	}
}

// An account is what has been counted for one member.
type account struct {
	own tally
	// reaped holds the counters that grow when the member reaps a child. The
	// kernel does not split I/O, so all of that is here.
	reaped tally
	// gain is this round's rise of reaped, less the deductions applied to it.
	gain tally
	// deferred is to be deducted from the member's next gain.
	deferred tally
	counted  bool // it has had a reading
	// guessed is set if this round's gain was reduced for a process that an
	// ancestor may have reaped instead.
	guessed bool
	// gainsCPU says that the CPU time in this round's gain counts. Otherwise each
	// child's is counted by itself.
	gainsCPU bool
}

// A deduction is what has been counted for a member that has departed.
type deduction struct {
	*member
	amount tally
	// displaced says that another deduction may have used up the gain that covers
	// this one. The gain that covers the other is then an ancestor's.
	displaced bool
	// awaited says that the kernel will report the member's final CPU time.
	awaited bool
}

// settle turns the round's readings into counters.
func (t *Tree) settle() {
	lostRunning := false
	t.takeFinalTimes()
	t.members = slices.DeleteFunc(t.members, func(m *member) bool {
		if !m.gone {
			t.accept(m)
		}
		if !m.gone {
			return false
		}
		t.raiseToFinal(m)
		d := deduction{member: m, amount: m.own}
		d.amount.add(m.reaped)
		d.amount.add(m.deferred)
		t.deductions = append(t.deductions, d)
		// If the parent is still a member, its counters have the child's last moments.
		lostRunning = lostRunning || !m.ended && !m.exited && (m.parent == nil || m.parent.gone)
		t.release(m)
		return true
	})
	t.applyDeductions()
	for _, m := range t.members {
		if !m.gainsCPU {
			m.gain[cpuTime], m.gain[systemTime] = 0, 0
		}
		t.total.add(m.gain)
		m.gain, m.guessed = tally{}, false
	}
	t.recoverFromRoot()
	t.summarise(lostRunning)
}

// applyDeductions takes the deductions off this round's gains, and keeps only those
// that the next round's gains may cover.
func (t *Tree) applyDeductions() {
	// Members that were certainly reaped before this round's reads go first.
	for _, late := range [...]bool{false, true} {
		for i := range t.deductions {
			if d := &t.deductions[i]; d.mayBeLate() == late {
				d.apply(d.parent)
			}
		}
	}
	var kept []deduction
	for _, d := range t.deductions {
		if d.displaced = d.displaced || d.parent != nil && d.parent.guessed; d.displaced {
			d.apply(d.parent.parent)
		}
		if !d.awaited {
			d.awaited = t.await(&d)
		}
		switch {
		case d.mayBeLate():
			if d.amount != (tally{}) {
				kept = append(kept, d)
			}
		case d.awaited:
		case d.member == t.root && d.ended: // no member can reap it, and its zombie was read
		case d.unreaped(t.tracker.fs.root.Tick):
			t.escaped++
		case d.exited:
			d.carry(t.tracker.fs.root.Tick)
		}
	}
	for _, d := range t.deductions {
		d.late = false
	}
	t.deductions = kept
}

// accept counts a member's reading, which may show that it has vanished.
func (t *Tree) accept(m *member) {
	if m.unread = !m.Fresh() || m.err != nil && !kernel.Absent(m.err); m.unread {
		return
	}
	s := &m.stat
	if m.unseen && m.start == 0 {
		m.start = s.Start
	}
	// A task in state X, or with no threads, is being reaped: its parent's
	// counters may include it already.
	if m.err != nil || s.Start != m.start || s.State == 'X' || s.Threads == 0 && s.Session == 0 {
		m.gone, m.late = true, true
		m.process.inode = 0 // have the next listing check who has the pid
		return
	}
	m.unseen = false
	m.ended, m.stillZombie = s.Ended(), m.ended
	t.tracker.noteSession(t, m.process.pid, lineage{session: s.Session, start: s.Start})
	if !m.exited || m.ended { // else its exit is later than this reading
		t.relink(m)
	}

	own := m.own.raise(tally{cpuTime: m.times.own, systemTime: m.times.ownSystem, faults: s.Faults})
	m.gain = m.reaped.raise(tally{
		cpuTime: m.times.children, systemTime: m.times.childrenSystem, faults: s.ChildFaults,
		bytesRead: orZero(m.io[0]), bytesWritten: orZero(m.io[1]),
	})
	if !m.omitted() {
		t.total.add(own)
	}
	if m.omitted() && !m.counted || t.extent == withoutDescendants {
		m.gain = tally{}
	}
	m.gainsCPU = !t.tracker.follower.exact || !m.counted && !m.forked
	m.counted = true
	m.deferred.offset(&m.gain)
}

// orZero returns 0 for an unavailable count, which raise then ignores.
func orZero(c metric.Count) uint64 {
	n, _ := c.Uint()
	return n
}

// ancestor returns m's ancestor with a pid, or nil. It may have departed. Only an
// ancestor can adopt an orphan.
func (m *member) ancestor(pid int) *member {
	a := m.parent
	for a != nil && a.process.pid != pid {
		a = a.parent
	}
	return a
}

// relink follows an orphan to its new parent.
func (t *Tree) relink(m *member) {
	if m.parent = m.ancestor(m.stat.PPID); m.parent == nil {
		m.setParent(t.tracker.processes[m.stat.PPID].memberOf(t))
	}
}

func (m *member) setParent(parent *member) {
	m.parent = parent
	for a := m.parent; a != nil; a = a.parent {
		if a == m { // a cycle, which only a damaged copy can show
			m.parent = nil
			return
		}
	}
}

// apply takes the deduction off the gain of whoever may have reaped the member. While
// its parent runs, that can only be the parent. Otherwise it is the reaper of the
// parent, or any ancestor that adopts orphans.
func (d *deduction) apply(first *member) {
	for a := first; a != nil; a = a.parent {
		switch {
		case a.gone:
		case a.unread:
			a.deferred.add(d.amount)
			d.amount = tally{}
			return
		default:
			before := d.amount
			d.amount.offset(&a.gain)
			if a == d.parent && !a.ended {
				return
			}
			a.guessed = a.guessed || d.amount != before
		}
	}
}

// mayBeLate reports whether the member, or a departed parent that had reaped it,
// may have been reaped after its reaper was read.
func (d *deduction) mayBeLate() bool {
	for m := d.member; m != nil && m.gone; m = m.parent {
		if m.late {
			return d.parent.survivor() != nil
		}
	}
	return false
}

// unreaped reports whether more is uncovered than the rounding of a reaper's two
// counters can explain.
func (d *deduction) unreaped(tick uint64) bool {
	return d.parent.survivor() == nil || d.amount[faults] > 0 || d.amount[cpuTime] > 2*tick
}

// carry defers the part of an exit event's exact time that the reaper's counters
// have rounded away, since it will show in a later gain.
func (d *deduction) carry(tick uint64) {
	reaper := d.parent.survivor()
	for _, i := range [...]int{cpuTime, systemTime} {
		reaper.deferred[i] = max(reaper.deferred[i], min(reaper.deferred[i]+d.amount[i], 2*tick))
	}
}

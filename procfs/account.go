package procfs

import (
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file keeps a tree's counters.
//
// When a process is reaped, the kernel adds all that it ever used to its
// reaper's "children" counters. Those are the only trace of a child that lived
// between two updates, but they also repeat what we have counted for a child
// that we did see. So a member that departs leaves a debt of what was counted
// for it, and its reaper's gain pays the debt before the rest is credited. A
// debt that nobody pays was reaped outside the tree or not at all, and lapses.
//
// Only a reaper's counters have all of a process's time: our last reading lacks
// its end, and even its exit event lacks up to a scheduler tick. So a debt that
// lapses also shows that the tree's CPU time is no longer exact.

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
	// gain is this round's rise of reaped, less the debts that it has paid.
	gain tally
	// prepaid is debt that waits for the member's next gain.
	prepaid tally
	booked  bool // it has had a reading
	// paidOnAGuess is set if this round's gain has paid for a process that an
	// ancestor may have reaped instead.
	paidOnAGuess bool
}

// A debt is what has been counted for a member that has departed.
type debt struct {
	*member
	amount tally
	// displaced says that another debt may have taken this one's gain, and left
	// its own with an ancestor.
	displaced bool
}

// settle turns the round's readings into counters.
func (t *Tree) settle() {
	lostRunning := false
	t.members = slices.DeleteFunc(t.members, func(m *member) bool {
		if !m.gone {
			t.accept(m)
		}
		if !m.gone {
			return false
		}
		owed := debt{member: m, amount: m.own}
		owed.amount.add(m.reaped)
		owed.amount.add(m.prepaid)
		t.debts = append(t.debts, owed)
		// A parent that is still here to be read has collected all the rest.
		lostRunning = lostRunning || !m.ended && !m.exited && (m.parent == nil || m.parent.gone)
		t.release(m)
		return true
	})
	t.collectDebts()
	for _, m := range t.members {
		t.total.add(m.gain)
		m.gain, m.paidOnAGuess = tally{}, false
	}
	t.summarise(lostRunning)
}

// collectDebts keeps only the debts that the next round may yet pay.
func (t *Tree) collectDebts() {
	tick := t.tracker.fs.nanosPerTick()
	// What is certainly in this round's gains has the first claim on them.
	for _, late := range [...]bool{false, true} {
		for i := range t.debts {
			if d := &t.debts[i]; d.mayBeLate() == late {
				d.collect(d.parent)
			}
		}
	}
	var kept []debt
	for _, d := range t.debts {
		if d.displaced = d.displaced || d.parent != nil && d.parent.paidOnAGuess; d.displaced {
			d.collect(d.parent.parent)
		}
		switch {
		case d.mayBeLate():
			if d.amount != (tally{}) {
				kept = append(kept, d)
			}
		case d.member == t.root && d.ended: // no member can reap it, and its zombie was read
		case d.unreaped(tick):
			t.escaped++
		case d.exited:
			d.carry(tick)
		}
	}
	for _, d := range t.debts {
		d.late = false
	}
	t.debts = kept
}

// accept books a member's reading, which may show it to have vanished.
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
	m.ended, m.neglected = s.Ended(), m.ended
	t.tracker.noteSession(t, m.process.pid, lineage{session: s.Session, start: s.Start})
	if !m.exited || m.ended { // else its exit is later than this reading
		t.relink(m)
	}

	tick := t.tracker.fs.nanosPerTick()
	own := m.own.raise(tally{cpuTime: (s.User + s.System) * tick, systemTime: s.System * tick, faults: s.Faults})
	m.gain = m.reaped.raise(tally{
		cpuTime: (s.ChildUser + s.ChildSystem) * tick, systemTime: s.ChildSystem * tick, faults: s.ChildFaults,
		bytesRead: orZero(m.io[0]), bytesWritten: orZero(m.io[1]),
	})
	if !t.hollow || m != t.root {
		t.total.add(own)
	} else if !m.booked {
		m.gain = tally{}
	}
	m.booked = true
	m.prepaid.offset(&m.gain)
}

// orZero is safe for raise, to which zero means no news.
func orZero(c metric.Count) uint64 {
	n, _ := c.Uint()
	return n
}

// ancestor returns the one with that pid, which may have departed, or nil. Only
// an ancestor can adopt an orphan.
func (m *member) ancestor(pid int) *member {
	elder := m.parent
	for elder != nil && elder.process.pid != pid {
		elder = elder.parent
	}
	return elder
}

// relink follows an orphan to its new parent.
func (t *Tree) relink(m *member) {
	if m.parent = m.ancestor(m.stat.PPID); m.parent != nil {
		return
	}
	m.setParent(t.tracker.processes[m.stat.PPID].memberOf(t))
}

func (m *member) setParent(parent *member) {
	m.parent = parent
	for elder := m.parent; elder != nil; elder = elder.parent {
		if elder == m { // no kernel says so, but a damaged copy may
			m.parent = nil
			return
		}
	}
}

// collect has the debt paid by whoever may have reaped the member. While its
// parent runs that can only be the parent. Otherwise it is the reaper of the
// parent, or any ancestor that adopts orphans.
func (d *debt) collect(first *member) {
	for elder := first; elder != nil; elder = elder.parent {
		switch {
		case elder.gone:
		case elder.unread:
			elder.prepaid.add(d.amount)
			d.amount = tally{}
			return
		default:
			owed := d.amount
			d.amount.offset(&elder.gain)
			if elder == d.parent && !elder.ended {
				return
			}
			elder.paidOnAGuess = elder.paidOnAGuess || d.amount != owed
		}
	}
}

// mayBeLate reports whether the member, or a parent that took its time along,
// may have been reaped after its reaper was read.
func (d *debt) mayBeLate() bool {
	for m := d.member; m != nil && m.gone; m = m.parent {
		if m.late {
			return d.parent.survivor() != nil
		}
	}
	return false
}

// unreaped reports whether more is unpaid than a reaper's two counters can have
// rounded away.
func (d *debt) unreaped(tick uint64) bool {
	return d.parent.survivor() == nil || d.amount[faults] > 0 || d.amount[cpuTime] > 2*tick
}

// carry keeps what the reaper's counters have rounded away of an amount from an
// exit event, since that will show in a later gain.
func (d *debt) carry(tick uint64) {
	reaper := d.parent.survivor()
	for _, i := range [...]int{cpuTime, systemTime} {
		reaper.prepaid[i] = max(reaper.prepaid[i], min(reaper.prepaid[i]+d.amount[i], 2*tick))
	}
}

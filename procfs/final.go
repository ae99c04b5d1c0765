package procfs

import (
	"slices"
	"time"

	"jiffymon/internal/kernel"
)

// This file makes a tree's CPU time exact, from the final time that eBPF reports
// for each thread when the kernel frees it.
//
// In a round that has all its events, every child of a member is a member too. Each
// is then counted by itself, and the CPU time in its reaper's counters is ignored.
// A round that lacks events counts as account.go does without them. Both ways only
// ever add what has not been counted, so a change between them moves no counter.

// freeWait bounds the time from a process's reaping to the report of its final time.
// That is an RCU grace period, which an idle kernel may put off for ten seconds.
const freeWait = 15 * time.Second

// A threadGroup gathers the final times of one process's threads.
type threadGroup struct {
	hostPID int32
	start   uint64 // nanoseconds since boot, as is since
	// A thread that started before since may be in base, the CPU time of the threads
	// that had ended by then. For a process that was seen forked, since is its start.
	since, base uint64
	threads     uint64 // the final times of those that started later
	first       uint64 // the final time of the first thread
	allThreads  uint64 // the kernel's own final count

	freedIn uint64 // the round in which the first thread was freed, or 0
	epoch   uint64 // of its threadGroups
}

// ended returns the least that the threads that have ended can have used.
func (g *threadGroup) ended() uint64 {
	if g == nil {
		return 0
	}
	return g.base + g.threads
}

// threadGroups holds those of the members, by their pids on the host. A pid has
// several if it was reused before the earlier process was freed.
type threadGroups struct {
	byPID map[int32][]*threadGroup // oldest first
	over  []*threadGroup           // those whose first thread was freed, in that order
	epoch uint64                   // counts the losses of events
}

func (gs *threadGroups) clear() { *gs = threadGroups{epoch: gs.epoch + 1} }

// has reports whether every event of a group has been applied to it.
func (gs *threadGroups) has(g *threadGroup) bool { return g != nil && g.epoch == gs.epoch }

// at finds or adds a group.
func (gs *threadGroups) at(hostPID int32, start uint64) (g *threadGroup, added bool) {
	groups := gs.byPID[hostPID]
	i := 0
	for ; i < len(groups) && groups[i].start <= start; i++ {
		if groups[i].start == start {
			return groups[i], false
		}
	}
	if gs.byPID == nil {
		gs.byPID = map[int32][]*threadGroup{}
	}
	g = &threadGroup{hostPID: hostPID, start: start, epoch: gs.epoch}
	gs.byPID[hostPID] = slices.Insert(groups, i, g)
	return g, true
}

func (f *follower) reportsFrees() bool {
	_, hasRows := f.source.(RowSource)
	return hasRows
}

// groupOf returns the group of a member's row, or nil if no events would reach it.
func (f *follower) groupOf(row *kernel.ProcessRow) *threadGroup {
	if !f.started || !f.reportsFrees() {
		return nil
	}
	g, added := f.groups.at(row.HostPID, row.Start)
	if added {
		g.since, g.base = row.At, row.Ended
	}
	return g
}

// fromFork returns the group of a new process. One that is no member gets a group
// only to keep its threads from those of an earlier member with its pid.
func (gs *threadGroups) fromFork(e *kernel.Event, isMember bool) *threadGroup {
	if e.HostPID == 0 || !isMember && gs.byPID[e.HostPID] == nil {
		return nil
	}
	g, _ := gs.at(e.HostPID, e.Start)
	g.since, g.base = e.Start, 0
	return g
}

func (gs *threadGroups) freed(e *kernel.Event, round uint64) {
	for _, g := range slices.Backward(gs.byPID[e.HostPID]) {
		switch {
		case e.Start < g.start:
			continue
		case e.Kind == kernel.ThreadFreed && e.Start >= g.since:
			g.threads += e.Nanos
		case e.Kind == kernel.GroupFreed && e.Start == g.start:
			g.first, g.allThreads, g.freedIn = e.Nanos, e.AllThreads, round
			gs.over = append(gs.over, g)
		}
		return
	}
}

// prune forgets the groups that are over. Each CPU frees its own threads, so the
// others have one round to follow the first.
func (gs *threadGroups) prune(round uint64) {
	gs.over = slices.DeleteFunc(gs.over, func(g *threadGroup) bool {
		if g.freedIn+1 >= round {
			return false
		}
		if rest := slices.DeleteFunc(gs.byPID[g.hostPID], func(other *threadGroup) bool { return other == g }); len(rest) > 0 {
			gs.byPID[g.hostPID] = rest
		} else {
			delete(gs.byPID, g.hostPID)
		}
		return true
	})
}

// An awaited is what is kept of a departed member until its final time has come.
type awaited struct {
	group    *threadGroup
	counted  uint64 // of its own CPU time
	deadline time.Time
}

func (g *threadGroup) final() uint64 { return max(g.allThreads, g.ended()+g.first) }

// raiseToFinal counts the rest of a departing member's CPU time, if that is known already.
func (t *Tree) raiseToFinal(m *member) {
	if t.tracker.follower.exact && t.tracker.follower.groups.has(m.group) && m.group.freedIn != 0 && !m.omitted() {
		t.total.add(m.own.raise(tally{cpuTime: m.group.final()}))
	}
}

// await arranges for a departed member's final time to be counted, and reports
// whether that will make it exact.
func (t *Tree) await(d *deduction) bool {
	f := &t.tracker.follower
	if !f.exact || !f.groups.has(d.group) || d.omitted() {
		return false
	}
	// A reaper that is new to the tree has brought along all of the member's time.
	if reaper := d.parent.survivor(); reaper == nil || !reaper.gainsCPU || d.amount[faults] > 0 {
		t.awaited = append(t.awaited, awaited{d.group, d.own[cpuTime], time.Now().Add(freeWait)})
	}
	return true
}

// takeFinalTimes counts what has been reported of the members that departed earlier.
func (t *Tree) takeFinalTimes() {
	kept := t.awaited[:0]
	for _, a := range t.awaited {
		if a.group.freedIn == 0 {
			if time.Now().Before(a.deadline) {
				kept = append(kept, a)
			} else {
				t.escaped++
				t.tracker.unreported++
			}
			continue
		}
		t.total[cpuTime] += excess(a.group.final(), a.counted)
		if a.counted = max(a.counted, a.group.final()); a.group.freedIn == t.tracker.round {
			kept = append(kept, a)
		}
	}
	clear(t.awaited[len(kept):])
	t.awaited = kept
}

// recoverFromRoot follows a loss of events, after which no final time is awaited any
// more. What the root has reaped of those members is still in its own counters.
func (t *Tree) recoverFromRoot() {
	f, root := &t.tracker.follower, t.root
	if !f.exact && f.reportsFrees() && len(t.awaited) == 0 && root != nil && !root.omitted() && t.extent != withoutDescendants {
		t.total.raise(tally{cpuTime: root.own[cpuTime] + root.reaped[cpuTime]})
	}
}

// stillAwaited counts the departed members whose final time has not come.
func (t *Tree) stillAwaited() (n uint64) {
	for _, a := range t.awaited {
		if a.group.freedIn == 0 {
			n++
		}
	}
	return n
}

// Unreported counts the processes whose final CPU time was expected and never came.
func (t *Tracker) Unreported() uint64 { return t.unreported }

// holdUp reports whether a tree in which nothing runs is to wait for final times. It
// waits one round at most.
func (t *Tree) holdUp() bool {
	if t.heldUp == 0 && t.stillAwaited() > 0 {
		t.heldUp = t.tracker.round
	}
	return t.heldUp == t.tracker.round
}

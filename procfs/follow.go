package procfs

import (
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file adds what /proc cannot show: processes that no member of their tree
// waits for. A fork event adds a member, and an exit event is that member's last
// reading. account.go then keeps its time from being counted twice.

// An ExitSource reports the forks and exits of all processes, under the pids that
// they have in the tracker's proc root. One that is also a [RowSource] must report
// when threads are freed.
type ExitSource interface {
	// Start begins to collect events. It may be called again after Stop.
	Start() error
	// Take returns the events since the last call, each fork before its process's
	// exit, and may reuse spare. A process that has been reaped must have its exit
	// among them. whole is false if any event was lost.
	Take(spare []kernel.Event) (events []kernel.Event, whole bool)
	Stop()
}

// A follower is a tracker's state for exit accounting.
type follower struct {
	source  ExitSource // nil unless exits are followed
	started bool
	events  []kernel.Event
	// departed holds the members of the processes that vanished in this round,
	// since their last events are still to come.
	departed map[int][]*member

	groups threadGroups
	// exact says that this round has every event and the rows to go with them: see final.go.
	exact bool
}

// FollowExits has the tracker use a source of events while it has trees, so that
// no process leaves them unnoticed. It fails if the source cannot be started. Call
// it before the first update.
func (t *Tracker) FollowExits(source ExitSource) error {
	if err := source.Start(); err != nil {
		return err
	}
	source.Stop()
	t.follower.source = source
	return nil
}

// start is called before a listing, so that no process falls between the two. On
// failure the trees are a lower bound, and the next round tries again.
func (f *follower) start() {
	if f.source != nil && !f.started && f.source.Start() == nil {
		f.started, f.departed = true, map[int][]*member{}
	}
}

func (f *follower) stop() {
	if f.started {
		f.source.Stop()
		f.groups.clear()
		*f = follower{source: f.source, groups: f.groups}
	}
}

// follow applies the events up to now. It runs after the round's reads, so it has
// the exit of every process whose time those reads found in a parent.
func (t *Tracker) follow() {
	f, whole := &t.follower, false
	if f.started {
		f.events, whole = f.source.Take(f.events)
		defer clear(f.departed)
	}
	if !whole {
		t.eventsLost()
		return
	}
	f.exact = t.rows.current && f.reportsFrees()
	f.groups.prune(t.round)
	var ended []*process
	room := t.limit
	for _, tree := range t.trees {
		room -= len(tree.members)
	}
	for i := range f.events {
		e := &f.events[i]
		if room < 0 {
			t.eventsLost()
			break
		}
		switch e.Kind {
		case kernel.Fork:
			room -= t.forked(e)
		case kernel.ThreadFreed, kernel.GroupFreed:
			f.groups.freed(e, t.round)
		default:
			if p := t.exited(e); p != nil && !p.known {
				ended = append(ended, p)
			}
		}
	}
	// A process that started and ended since the listing has either been reaped,
	// perhaps before its parent was read, or is a zombie that the next round reads.
	for _, p := range ended {
		if t.processes[p.pid] != p {
			continue
		}
		if _, err := t.buf.Stat(t.fs.dir(p.pid), ""); kernel.Absent(err) {
			t.vanish(p, true)
			delete(t.processes, p.pid)
		}
	}
}

// eventsLost marks every tree as a lower bound, and drops the members that are
// known from events alone: other processes may have reused their pids unnoticed.
func (t *Tracker) eventsLost() {
	t.follower.exact = false
	t.follower.groups.clear()
	for _, tree := range t.trees {
		tree.missedExits, tree.awaited = true, nil
		for _, m := range tree.members {
			if m.unseen && !m.gone {
				t.vanish(m.process, true)
			}
		}
	}
}

// membersAt returns the members that a pid stands for at this point in the events.
func (t *Tracker) membersAt(pid int) ([]*member, *process) {
	if members, ok := t.follower.departed[pid]; ok {
		return members, nil
	}
	if p := t.processes[pid]; p != nil {
		return p.members, p
	}
	return nil, nil
}

// forked applies a fork, and returns the number of trees that the child is in.
func (t *Tracker) forked(e *kernel.Event) int {
	parents, _ := t.membersAt(int(e.Parent))
	pid, group := int(e.PID), t.follower.groups.fromFork(e, len(parents) > 0)
	p := t.processes[pid]
	switch {
	case p != nil && p.known && p.lineage.start*t.fs.root.Tick > e.Nanos:
		// The listing saw a later process with this pid, so the child had ended by then.
		p = &process{pid: pid}
		defer t.vanish(p, false)
	case p != nil && p.exited:
		t.vanish(p, true)
		delete(t.processes, pid)
		p = nil
	}
	delete(t.follower.departed, pid)
	if p == nil && len(parents) > 0 {
		p = &process{pid: pid}
		t.processes[pid] = p
	}
	for _, from := range parents {
		m := p.memberOf(from.tree)
		switch {
		case !from.tree.grows():
			continue
		case m == nil:
			m = from.tree.join(p)
			m.parent, m.unseen = from, true
		case m.parent == nil && !m.counted: // its parent had gone by the listing
			m.setParent(from)
		}
		m.forked, m.group = true, group
	}
	return len(parents)
}

// exited applies an exit, and returns the process if it is still listed.
func (t *Tracker) exited(e *kernel.Event) *process {
	members, p := t.membersAt(int(e.PID))
	for _, m := range members {
		// A second thread with this id belongs to some other process.
		if !m.exited || e.Kind == kernel.GroupExit {
			m.tree.total.add(m.own.raise(tally{cpuTime: e.Nanos, systemTime: systemPart(e.Nanos, e.SystemShare), faults: uint64(e.Faults)}))
			m.exited, m.status = true, metric.Of(int(e.Status))
			t.noteLastParent(m, int(e.Parent))
		}
	}
	if p != nil {
		p.exited = true
	}
	return p
}

// noteLastParent gives a member the parent that it had at its exit, or none if that
// parent is outside the tree. If the pid is a member but no longer an ancestor, it
// has ended since, and the adopter that a later reading showed is kept.
func (t *Tracker) noteLastParent(m *member, pid int) {
	parent := m.ancestor(pid)
	others, _ := t.membersAt(pid)
	if parent != nil || !slices.ContainsFunc(others, func(other *member) bool { return other.tree == m.tree }) {
		m.parent = parent
	}
}

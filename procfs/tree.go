package procfs

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A Tree is one or more root processes and all their descendants. A member stays
// in the tree even if it detaches or outlives its root.
//
// Its counters never fall, and count each ended process once. Without
// [Tracker.FollowExits] they are a lower bound: /proc keeps no trace of what a
// process used since the last update if no member waits for it.
type Tree struct {
	tracker      *Tracker
	closed       bool
	missedExits  bool    // there was a time when its exits were not followed
	escaped      uint64  // members that ended and that no member reaped
	pendingRoots []int   // roots that have not been found yet
	root         *member // the first root that was found
	extent       extent
	members      []*member // parents before their children
	deductions   []deduction
	awaited      []awaited
	heldUp       uint64     // the round in which it had ended, but waited for a final CPU time
	saved        *SavedTree // to be resumed at the next update

	total  tally
	user   uint64 // the part of total's CPU time that was reported as user time
	wantIO bool
	usage  Usage

	footprint footprint
}

// An extent says which processes a tree counts.
type extent uint8

const (
	wholeTree extent = iota
	withoutRoot
	withoutDescendants
)

type member struct {
	reading
	tree    *Tree
	process *process
	start   uint64
	joined  time.Time
	// parent is nil if that is not a member. It may have departed.
	parent *member
	account
	memory

	gone        bool // reaped, or its pid was reused
	late        bool // it went during this round's reads, perhaps after its reaper's
	unread      bool // this round has no reading of it
	ended       bool // a zombie
	stillZombie bool // it was a zombie at the previous reading too

	forked bool         // its fork event has been applied, so those of all its children will be
	unseen bool         // known from its fork alone, and not read yet
	exited bool         // its exit event has been applied
	status metric.Value // from its exit event
	group  *threadGroup // nil unless its threads' final CPU times are reported
}

// NewTree returns a tree without members.
func (t *Tracker) NewTree() *Tree {
	tree := &Tree{tracker: t, wantIO: true}
	tree.footprint.correction = metric.Absent(metric.WarmingUp)
	tree.fail(metric.WarmingUp)
	t.trees = append(t.trees, tree)
	return tree
}

// Add makes the process that has this pid at the next update a root.
func (t *Tree) Add(pid int) {
	if t.tracker.processes[pid].memberOf(t) == nil {
		t.pendingRoots = append(t.pendingRoots, pid)
	}
}

// OmitRoot leaves out the first root itself, which only starts and reaps the
// rest: its own use, and the children that it had reaped by the first update.
func (t *Tree) OmitRoot() { t.extent = withoutRoot }

// OmitDescendants counts only what the roots use themselves. Such a tree is never
// complete, since it cannot tell which of their children should have been roots.
func (t *Tree) OmitDescendants() { t.extent, t.missedExits = withoutDescendants, true }

// grows reports whether the children of members join the tree.
func (t *Tree) grows() bool { return !t.closed && t.extent != withoutDescendants }

// omitted reports whether a member is the root that its tree leaves out.
func (m *member) omitted() bool { return m.tree.extent == withoutRoot && m == m.tree.root }

// WantIO has the next update read I/O too, which doubles its cost.
func (t *Tree) WantIO() { t.wantIO = true }

// Root returns the identity of the first root, once that has been found. Only
// PID and Start are set.
func (t *Tree) Root() (Stat, bool) {
	if t.root == nil {
		return Stat{}, false
	}
	return Stat{PID: t.root.process.pid, Start: t.root.start}, true
}

// RootEnded reports whether the first root has ended, whatever it left behind.
func (t *Tree) RootEnded() bool {
	return t.root != nil && (t.root.gone || t.root.ended) && t.heldUp != t.tracker.round
}

// PIDs returns the members that run.
func (t *Tree) PIDs() []int {
	pids := make([]int, 0, len(t.members))
	for _, m := range t.members {
		if !m.ended && !m.exited {
			pids = append(pids, m.process.pid)
		}
	}
	return pids
}

// MemoryOfOlder returns the memory of the members that joined before a time.
func (t *Tree) MemoryOfOlder(before time.Time) (rssBytes, virtualBytes metric.Value) {
	if !t.usage.RSSBytes.Available() {
		return t.usage.RSSBytes, t.usage.VirtualBytes
	}
	var pages, virtual uint64
	for _, m := range t.members {
		if m.joined.Before(before) {
			pages += m.stat.RSSPages
			virtual += m.stat.VirtualBytes
		}
	}
	return metric.CountOf(pages).Times(t.tracker.fs.pageSize).Value(), metric.Of(virtual)
}

// MayHaveLost reports whether a process may have left the tree without a trace
// before now. That takes a parent that has ended, or one that ignores SIGCHLD.
func (t *Tree) MayHaveLost() bool {
	return slices.ContainsFunc(t.members, func(m *member) bool {
		return m.Busy() || m.ended || m.stat.ChildFaults > 0 || t.tracker.fs.ignoresChildren(m.process.pid)
	})
}

// Close stops following the tree and gives up its descriptors.
func (t *Tree) Close() {
	for _, m := range t.members {
		t.release(m)
	}
	t.closed, t.members, t.deductions, t.awaited, t.pendingRoots = true, nil, nil, nil, nil
}

func (t *Tree) release(m *member) {
	m.process.members = slices.DeleteFunc(m.process.members, func(other *member) bool { return other == m })
	t.tracker.sweeper.Retire(m, m.close)
}

// addRoots turns the pending roots into members. A root that exists but could not
// be read stays pending.
func (t *Tree) addRoots() {
	if t.saved != nil {
		t.resume()
	}
	var roots []*process
	slices.Sort(t.pendingRoots)
	t.pendingRoots = slices.DeleteFunc(slices.Compact(t.pendingRoots), func(pid int) bool {
		if p := t.tracker.processes[pid]; p != nil && p.known {
			roots = append(roots, p)
			return true
		}
		_, pending := t.rootFailure(pid)
		return !pending
	})
	// Roots may descend from each other, and parents have to come first.
	slices.SortStableFunc(roots, func(a, b *process) int { return cmp.Compare(a.lineage.start, b.lineage.start) })
	for _, p := range roots {
		t.join(p)
	}
}

// rootFailure says why a pending root could not be identified. It returns false if
// the process does not exist.
func (t *Tree) rootFailure(pid int) (metric.Reason, bool) {
	switch p := t.tracker.processes[pid]; {
	case p == nil:
		return metric.Denied, t.tracker.fs.HidesProcesses()
	case !p.lookup.Fresh():
		return metric.Stale, true
	default:
		return kernel.Reason(p.lookup.err), !kernel.Absent(p.lookup.err)
	}
}

func (t *Tree) join(p *process) *member {
	if m := p.memberOf(t); m != nil {
		return m
	}
	m := &member{tree: t, process: p, start: p.lineage.start, joined: time.Now()}
	m.dir = t.tracker.fs.dir(p.pid)
	m.parent = t.tracker.processes[p.lineage.parent].memberOf(t)
	p.members = append(p.members, m)
	t.members = append(t.members, m)
	if t.root == nil {
		t.root = m
	}
	if p.known {
		t.tracker.noteSession(t, p.pid, p.lineage)
	}
	return m
}

// plan appends the reads of this round, parents first. If a child is then found
// alive, its time cannot be in that reading of its parent.
func (t *Tree) plan(reads []*reading) []*reading {
	// A reaped child's I/O has moved to its parent's counters, so those must be read.
	t.wantIO = t.wantIO || len(t.deductions) > 0 || slices.ContainsFunc(t.members, func(m *member) bool { return m.gone })
	for _, m := range t.members {
		if m.gone {
			continue
		}
		if !m.Busy() {
			// A single process shares with no other member.
			m.wantIO, m.wantStatm = t.wantIO && !t.tracker.rows.current, t.footprint.wanted && len(t.members) > 1
			m.hasRow = false
		}
		reads = append(reads, &m.reading)
	}
	return reads
}

// interrupted reports whether we were delayed between two of this round's reads, so
// that no single time is right for all of them.
func (t *Tree) interrupted() bool {
	var previous time.Time
	for _, m := range t.members {
		if m.gone || !m.Fresh() || m.hasRow { // rowsFit has seen to rows
			continue
		}
		if !previous.IsZero() && m.at.Sub(previous) > kernel.MaxSkew {
			return true
		}
		previous = m.at
	}
	return false
}

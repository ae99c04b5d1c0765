package procfs

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file measures a tree's footprint from its page tables. The kernel takes
// about 6 ms to walk those of a GiB, and the process can change no mapping
// meanwhile. So a tree is walked only when its sharing may have changed, and all
// walks share a budget.
const (
	// Walks may take a 200th of the time. Up to walkBurst of unused time accumulates.
	walkShare = 200
	walkBurst = 300 * time.Millisecond

	// A tree with more resident bytes than these is never walked.
	maxWalkedProcess = 8 << 30
	maxWalkedTree    = 64 << 30

	// A walk is due when the footprint may be off by a 50th and by leastTolerance bytes.
	toleranceShare = 50
	leastTolerance = 1 << 20
)

// A walk is the reading of one member's page tables. It has its own gate, so a walk
// that hangs makes no other figure stale.
type walk struct {
	kernel.Gate
	dir   string
	smaps smaps
	err   error
	after statm // read when the whole tree has been walked
}

// A walker is a tracker's state for walks.
type walker struct {
	sweeper kernel.Sweeper[kernel.Buffer]
	// withinBudget is when the walks so far will be within their share of the time.
	withinBudget time.Time
}

func (w *walker) allows(now time.Time) bool { return w.withinBudget.Sub(now) < walkShare*walkBurst }

func (w *walker) charge(start time.Time) {
	if w.withinBudget.Before(start) {
		w.withinBudget = start
	}
	w.withinBudget = w.withinBudget.Add(walkShare * time.Since(start))
}

// updateFootprints sets the footprint of each tree that wants one.
func (t *Tracker) updateFootprints() {
	var due []*Tree
	for _, tree := range t.trees {
		wanted := tree.footprint.wanted
		if tree.footprint.wanted = false; !tree.usage.RSSBytes.Available() {
			continue
		}
		if tree.usage.FootprintBytes = metric.Absent(metric.Unsupported); wanted {
			e := tree.estimate()
			tree.usage.FootprintBytes = tree.footprintBytes(e)
			if tree.needsWalk(e) {
				due = append(due, tree)
			}
		}
	}
	slices.SortStableFunc(due, func(a, b *Tree) int { return cmp.Compare(a.footprint.round, b.footprint.round) })
	for _, tree := range due {
		start := time.Now()
		if !t.walker.allows(start) {
			return
		}
		tree.walk()
		tree.usage.FootprintBytes = tree.footprintBytes(tree.estimate())
		t.walker.charge(start)
	}
}

func (t *Tree) tolerance(pages uint64) uint64 {
	return max(pages/toleranceShare, leastTolerance/t.tracker.fs.pageSize)
}

func (t *Tree) needsWalk(e estimate) bool {
	return min(e.change, e.most-e.least) > t.tolerance(e.pages) && !slices.ContainsFunc(t.footprint.walks, (*walk).Busy)
}

// walk measures the footprint, and keeps by how much the estimate is off.
func (t *Tree) walk() {
	f := t.tracker.fs
	t.footprint.round = t.tracker.round
	if e := t.estimate(); e.least > maxWalkedProcess/f.pageSize || e.most > maxWalkedTree/f.pageSize {
		t.correct(metric.Absent(metric.Unsupported))
		return
	}
	walks := map[*member]*walk{}
	t.footprint.walks = nil
	for _, m := range t.members {
		if m.holdsMemory() {
			walks[m] = &walk{dir: m.memoryDir(), after: m.statm}
			t.footprint.walks = append(t.footprint.walks, walks[m])
		}
	}
	if !t.sweepWalks(func(w *walk, buf *kernel.Buffer) { w.smaps, w.err = f.readSmaps(w.dir, buf) }) ||
		!t.sweepWalks(func(w *walk, buf *kernel.Buffer) { w.after = f.readStatm(w.dir, buf, w.after) }) {
		return
	}
	t.footprint.walks = nil

	// A page that one process unmapped during the walk may have been counted for it and
	// again for the next process. Such a walk is discarded.
	var moved uint64
	for m, w := range walks {
		moved += distance(m.statm.mapped, w.after.mapped) + excess(m.statm.anonymous(), w.after.anonymous())
		m.statm = w.after
	}
	if e := t.estimate(); moved <= t.tolerance(e.pages) {
		t.correct(union(walks).Div(metric.Of(f.pageSize)).Sub(metric.Of(e.pages)))
	}
}

// sweepWalks reports whether every read came back in time.
func (t *Tree) sweepWalks(read func(*walk, *kernel.Buffer)) bool {
	kernel.Sweep(&t.tracker.walker.sweeper, t.footprint.walks, read)
	return !slices.ContainsFunc(t.footprint.walks, func(w *walk) bool { return !w.Fresh() })
}

// correct stores the result of a walk, which stands until the tree changes.
func (t *Tree) correct(correction metric.Value) {
	t.footprint.correction, t.footprint.resident = correction, 0
	for _, m := range t.members {
		if m.holdsMemory() {
			m.walked = memoryMark{m.statm, m.inherited, m.stat.Faults}
			t.footprint.resident += m.statm.resident
		}
	}
}

// union returns the bytes that the walked members map between them. The sum of their
// PSS is exact unless a page is shared with a process outside the tree. To cover that
// case, the shared part is at least the largest shared RSS of any member.
func union(walks map[*member]*walk) metric.Value {
	var private, shares, mostShared uint64
	for m, w := range walks {
		if w.err != nil && w.after == (statm{}) {
			continue // it has just ended
		}
		if w.err != nil {
			return metric.Absent(kernel.Reason(w.err))
		}
		if !m.vforked() {
			private += w.smaps.private
			shares += excess(w.smaps.proportional, w.smaps.private)
			mostShared = max(mostShared, excess(w.smaps.resident, w.smaps.private))
		}
	}
	return metric.Of(private + max(shares, mostShared))
}

// vforked reports whether a member runs in its parent's address space, as between
// vfork and exec. Both then show all of it as private. A plain fork never matches,
// since it inherits no page tables for files.
func (m *member) vforked() bool {
	const fewFaults = 100
	return m.stat.Forked && m.stat.Faults < fewFaults && m.parent.holdsMemory() &&
		m.statm.size == m.parent.statm.size && m.statm.mapped == m.parent.statm.mapped
}

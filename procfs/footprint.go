package procfs

import (
	"math"

	"jiffymon/metric"
)

// This file estimates a tree's footprint: the memory that its processes have
// resident, with a page that several of them share counted once.
//
// The estimate needs only stat and statm, which are cheap and open to all. It
// assumes that processes map the same files and shared memory, and that a child
// shares the anonymous memory that it was forked with until it calls exec. Where
// the page tables may be read, walk.go measures by how much that is off, and the
// correction is carried until the next walk. All sizes are in pages.

// copySlack is the uncertainty, in bytes, below which an estimate is always reported.
const copySlack = 32 << 20

// A footprint is a tree's state between walks.
type footprint struct {
	wanted bool
	// correction is the last walk's result minus the estimate at that time. Without
	// a walk it holds the reason.
	correction metric.Value
	resident   uint64 // the members' sum at the last walk
	round      uint64 // of the last attempt
	walks      []*walk
}

// memory is what a footprint keeps of one member.
type memory struct {
	hasInherited bool   // inherited has been set
	inherited    uint64 // the part of its anonymous memory that it was forked with
	walked       memoryMark
}

// A memoryMark holds the figures of a member whose change outdates a walk.
type memoryMark struct {
	statm
	inherited, faults uint64
}

// holdsMemory reports whether a member is part of its tree's memory figures.
func (m *member) holdsMemory() bool {
	return m != nil && !m.gone && !m.unseen && !m.ended && !m.omitted()
}

// WantFootprint has the next update work out [Usage.FootprintBytes].
func (t *Tree) WantFootprint() { t.footprint.wanted = true }

// inherit updates how much of a member's anonymous memory came from its parent.
func (m *member) inherit() {
	switch {
	case !m.stat.Forked:
		m.inherited = 0
	case !m.hasInherited:
		// Pages that the child did not fault in were inherited, even if the parent has freed
		// them since. But one fault can bring a huge page, so the parent's own number of
		// faults is the upper bound.
		m.inherited = excess(m.statm.anonymous(), m.stat.Faults)
		if p := m.parent; p.holdsMemory() {
			m.inherited = max(min(m.inherited, p.stat.Faults), p.statm.anonymous())
		}
	}
	m.hasInherited, m.inherited = true, min(m.inherited, m.statm.anonymous())
}

// An estimate is what stat and statm say of a tree's footprint.
type estimate struct {
	pages uint64
	// copies bounds the inherited pages that children have written to, and so
	// have made their own. They are not in pages.
	copies uint64
	// least and most are the largest RSS and the sum, between which any
	// footprint lies.
	least, most uint64
	// change is how many pages may have become shared or private since the last
	// walk, and kept how many of those that it saw are still resident.
	change, kept uint64
}

func (t *Tree) estimate() (e estimate) {
	var mapped, orphaned, inherited, writes, walked uint64
	for _, m := range t.members {
		if !m.holdsMemory() {
			continue
		}
		m.inherit()
		own := m.statm.anonymous() - m.inherited
		e.pages += own
		e.copies += min(m.inherited, excess(m.stat.Faults, own))
		e.least, e.most = max(e.least, m.stat.RSSPages), e.most+m.stat.RSSPages
		mapped = max(mapped, m.statm.mapped)

		// Inherited pages count with the parent, for as long as that has them.
		var held uint64
		if m.parent.holdsMemory() {
			held = m.parent.statm.anonymous()
		}
		orphaned = max(orphaned, excess(m.inherited, held))

		then := &m.walked
		e.change += distance(m.statm.mapped, then.mapped) + distance(m.inherited, then.inherited)
		e.kept += min(m.statm.resident, then.resident)
		walked += then.resident
		inherited += m.inherited
		// A fault that adds nothing to RSS may have copied a shared page.
		writes += excess(excess(m.stat.Faults, then.faults), excess(m.statm.resident, then.resident))
	}
	e.pages += mapped + orphaned
	e.change += min(writes, inherited) + excess(t.footprint.resident, walked)
	return e
}

// footprintBytes applies the last walk's correction to an estimate.
func (t *Tree) footprintBytes(e estimate) metric.Value {
	pageSize := t.tracker.fs.pageSize
	pages := float64(e.pages)
	if correction, walked := t.footprint.correction.Float(); walked {
		// The correction shrinks in step with the memory that it was measured on.
		pages += correction * float64(e.kept) / float64(max(1, t.footprint.resident))
	} else if e.copies > max(e.pages/2, copySlack/pageSize) {
		return t.footprint.correction // only a walk can tell
	} else {
		pages += float64(e.copies)
	}
	return metric.Of(min(max(math.Round(pages), float64(e.least)), float64(e.most)) * float64(pageSize))
}

// excess returns by how much a is above b.
func excess(a, b uint64) uint64 { return a - min(a, b) }

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }

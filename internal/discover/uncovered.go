package discover

import (
	"slices"
	"strings"
	"time"
)

// This file finds uncovered cgroups: those that no container, service or glob
// accounts for. A container is listed as soon as its name is seen. An uncovered
// cgroup is listed only once it holds a process, because most just group other
// cgroups. Waiting loses nothing: the kernel's counters begin with the cgroup.

const (
	// Past either limit an ancestor is listed, whose figures include the rest.
	maxUncovered         = 256
	maxUncoveredSiblings = 128
	// maxAncestors is the extra room for such ancestors and for top-level cgroups.
	// When that is used up too, the root is listed.
	maxAncestors = 64

	// firstCheckAge is the age at which a new cgroup is first checked for processes.
	firstCheckAge = 500 * time.Millisecond
	// A cgroup is churning when churnCount children, each younger than
	// churnWindow, have ended within that time. It is then listed instead of its
	// children, so that their load shows and their records do not fill the ledger.
	churnCount  = 20
	churnWindow = 10 * time.Second

	// helperCPU is the CPU time from which a [Helper] is listed.
	helperCPU = 10 * time.Second

	// Older cgroups are checked at a rate of one per checkEvery, and at most
	// maxChecks in one scan.
	checkEvery = 100 * time.Millisecond
	maxChecks  = 500
)

// uncovered is the state of an uncovered cgroup.
type uncovered struct {
	next       time.Time // when the next check is due
	ended      int       // short-lived children, since windowFrom
	windowFrom time.Time
	churnUntil time.Time

	found         occupants
	hasContainers bool // a container, a service or a named cgroup has been below it
	truncated     bool // a child was left out of the tree
	listed        bool
}

// occupants is what a check found in a cgroup.
type occupants uint8

const (
	nothing   occupants = iota
	uncounted           // it holds processes
	counted             // it holds processes that a row of another v1 hierarchy measures
)

// childEnded notes that a short-lived child has been removed.
func (l *uncovered) childEnded(now time.Time) {
	if now.Sub(l.windowFrom) > churnWindow {
		l.ended, l.windowFrom = 0, now
	}
	if l.ended++; l.ended >= churnCount {
		l.churnUntil = l.windowFrom.Add(2 * churnWindow)
	}
}

// A scanner checks the uncovered cgroups of a tree for processes.
type scanner struct {
	tree   *tree
	reader *reader
	list   bool // false if it only counts
	// cpuOnly leaves out the cgroups that do not account for CPU time.
	cpuOnly bool

	listed   []*node
	siblings map[*node]int // of listed, by parent
	due      time.Time     // when a new cgroup needs a check; zero if none does

	// Of the latest run.
	now             time.Time
	period          time.Duration
	cgroups, checks int
	unmatched       int
	folded          string // a cgroup that was listed because its children are too many
}

// run makes the checks that are due, and lists the cgroups that hold processes.
func (s *scanner) run(now time.Time) {
	root := s.tree.root
	if root.uncovered == nil {
		return
	}
	s.period = max(walkEvery-pollEvery, time.Duration(s.cgroups)*checkEvery)
	s.now, s.due, s.cgroups, s.checks, s.unmatched, s.folded = now, time.Time{}, 0, 0, 0, ""
	s.makeRoom()
	if s.visitChildren(root) && !root.isTarget() && s.list {
		s.add(root)
	}
	if soonest := now.Add(checkEvery + time.Duration(s.cgroups)*20*time.Microsecond); !s.due.IsZero() && s.due.Before(soonest) {
		s.due = soonest
	}
}

// makeRoom forgets the listed cgroups that are gone. Empty ones stay while there
// is room, so that the monitor can tell their next run from their last.
func (s *scanner) makeRoom() {
	full, siblings := len(s.listed) >= maxUncovered, s.siblings
	s.siblings = map[*node]int{}
	s.listed = slices.DeleteFunc(s.listed, func(n *node) bool {
		crowded := full || siblings[n.parent] >= maxUncoveredSiblings
		if n.present == 0 || crowded && n.isUnit() && n.uncovered.found == nothing && !n.foldsChildren(s.now) {
			n.uncovered.listed = false
			s.tree.changes.note(nextPoll)
			return true
		}
		s.siblings[n.parent]++
		return false
	})
}

// isUnit reports whether an uncovered cgroup is checked and listed together with
// all below it.
func (n *node) isUnit() bool {
	return n.parent != nil && (len(n.children) == 0 || n.isGuest() && !n.uncovered.hasContainers)
}

// foldsChildren reports whether an uncovered cgroup has too many children, or
// too brief ones, to list each.
func (n *node) foldsChildren(now time.Time) bool {
	return n.uncovered.truncated || now.Before(n.uncovered.churnUntil)
}

// visitChildren lists the children of n that hold processes. It reports whether
// n itself must be listed, because some of them cannot be.
func (s *scanner) visitChildren(n *node) (listParent bool) {
	var holders, ancestors []*node
	for _, child := range n.children {
		if child.uncovered == nil || child.present == 0 {
			continue
		}
		s.checkIfDue(child)
		folds := child.foldsChildren(s.now)
		if !child.isUnit() {
			folds = s.visitChildren(child)
		}
		switch {
		case child.uncovered.listed || !s.list || s.cpuOnly && !child.in(0):
		case folds:
			ancestors = append(ancestors, child)
		case n.foldsChildren(s.now) && child.youngerThan(churnWindow, s.now): // it may be as brief as its siblings
		case child.uncovered.found == uncounted:
			holders = append(holders, child)
		}
	}
	limit := maxUncovered
	if n.parent == nil {
		limit += maxAncestors
	}
	room := min(limit-len(s.listed), maxUncoveredSiblings-s.siblings[n])
	crowded := !s.addSome(holders, room)
	crowded = !s.addSome(ancestors, maxUncovered+maxAncestors-len(s.listed)) || crowded
	if crowded {
		s.folded = n.path
	}
	return crowded || n.foldsChildren(s.now)
}

// addSome lists as many of nodes as there is room for, and reports whether that is all.
func (s *scanner) addSome(nodes []*node, room int) bool {
	if room > 0 {
		slices.SortFunc(nodes, comparePaths)
		for _, n := range nodes[:min(len(nodes), room)] {
			s.add(n)
		}
	}
	return len(nodes) <= max(room, 0)
}

func (s *scanner) add(n *node) {
	n.uncovered.listed, n.fresh = true, n.youngerThan(churnWindow, s.now)
	s.listed = append(s.listed, n)
	s.siblings[n.parent]++
	s.tree.changes.note(atOnce)
}

// checkIfDue checks a new cgroup often, and an old one once per period.
func (s *scanner) checkIfDue(n *node) {
	l := n.uncovered
	s.cgroups++
	if l.next.IsZero() && !n.born.IsZero() {
		l.next = n.born.Add(firstCheckAge)
	}
	// The first scan, in which no cgroup has a due time, is exempt from maxChecks.
	if l.next.IsZero() || !s.now.Before(l.next) && s.checks < maxChecks {
		s.checks++
		l.found, l.next = s.check(n), s.now.Add(s.period)
		if n.youngerThan(2*s.period, s.now) {
			l.next = s.now.Add(max(firstCheckAge, s.now.Sub(n.born)/2))
		}
	}
	if l.found != nothing && n.match == nil {
		s.unmatched++
	}
	if n.mayBeNewGuest(s.now) {
		s.due = earliest(s.due, l.next)
	}
}

// mayBeNewGuest reports whether an uncovered cgroup is new enough that its next
// check should not wait for a walk.
func (n *node) mayBeNewGuest(now time.Time) bool {
	return n.youngerThan(walkEvery, now) && !n.uncovered.listed && !n.is(Group) && !n.is(Helper)
}

func (s *scanner) check(n *node) occupants {
	switch {
	case !s.holdsProcesses(n):
		return nothing
	case !n.in(0) && !n.uncovered.listed && s.countedElsewhere(n):
		return counted
	}
	return uncounted
}

// holdsProcesses reports whether n holds processes that no child's row would cover.
func (s *scanner) holdsProcesses(n *node) bool {
	h := n.firstHierarchy()
	hasUsed := func(least time.Duration) bool {
		used, _ := s.reader.cpuTime(s.tree.dir(h, n)) // 0 if unknown
		return used >= least
	}
	if n.is(Helper) && !hasUsed(helperCPU) {
		return false
	}
	if n.isUnit() {
		// Without the pids controller, v1 hides the processes of other pid namespaces.
		if state := s.reader.occupancy(n.path); state == empty || state == unknown && !hasUsed(1) {
			return false
		}
		// The processes may belong to a child that was created a moment ago.
		if s.tree.visit(h, n); n.isUnit() {
			return n.present != 0
		}
	}
	if n.is(Group) && strings.HasSuffix(n.path, ".slice") && n.childrenIn(h) < len(n.children) {
		return false // on v1, systemd pools units in their slice where they have no cgroup
	}
	return s.reader.holdsDirectly(s.tree.dir(h, n))
}

// countedElsewhere is for a v1 cgroup outside the CPU's hierarchy. It reports
// whether n's processes belong to a row that shares no hierarchy with n. Such a
// row reads from /proc the figures that n would add. Processes that we cannot
// see are assumed to have such a row.
func (s *scanner) countedElsewhere(n *node) bool {
	pids := s.reader.pids(n.path)
	if len(pids) == 0 {
		return true
	}
	for _, cgroup := range s.reader.cgroupsOf(pids[0]) {
		// A path from /proc can have leading components that the root hides.
		for names := strings.Split(cgroup, "/"); len(names) > 0; names = names[1:] {
			if row := s.tree.root.rowOnPath(names); row != nil && row.present&n.present == 0 {
				return true
			}
		}
	}
	return false
}

// rowOnPath returns the deepest cgroup on a path below n that is listed, or that
// will be because it accounts for CPU time.
func (n *node) rowOnPath(names []string) (row *node) {
	for _, name := range names {
		if n = n.children[name]; n == nil {
			break
		}
		if n.isKnown() || n.isTarget() || n.uncovered != nil && n.in(0) && n.isUnit() {
			row = n
		}
	}
	return row
}

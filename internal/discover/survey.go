package discover

import (
	"slices"
	"strings"
	"time"
)

// This file finds the processes that are in no runtime's container, and lists
// cgroups that hold them. A container is listed for its name alone. These are
// listed only once they are seen to hold a process, because most unknown
// cgroups just arrange others. Waiting loses nothing: the kernel's counters
// begin with the cgroup.

const (
	// Past either limit an ancestor is listed, whose figures include the rest.
	maxLoose         = 256
	maxLooseSiblings = 128
	// maxAncestors is the room kept for those, and for top-level cgroups. Past
	// that, the ancestor is the root.
	maxAncestors = 64

	// looseDelay is the age at which a new cgroup is first looked into.
	looseDelay = 500 * time.Millisecond
	// A cgroup is churning when churnCount children, each younger than
	// churnWindow, have ended within that time. It is then listed in their
	// place, so that their load shows and their records do not fill the ledger.
	churnCount  = 20
	churnWindow = 10 * time.Second

	// helperCPU is the CPU time from which a [Helper] is listed.
	helperCPU = 10 * time.Second

	// lookEvery spaces the looks into cgroups that are no longer new, and
	// maxLooks bounds those of one survey.
	lookEvery = 100 * time.Millisecond
	maxLooks  = 500
)

// loose is the state of a cgroup that no container, service or glob accounts for.
type loose struct {
	next       time.Time // when the next look is due
	ended      int       // short-lived children, since windowFrom
	windowFrom time.Time
	churnUntil time.Time

	found      finding
	hostsKnown bool // a container, a service or a named cgroup has been below it
	overfull   bool // a child was left out of the tree
	listed     bool
}

// A finding is the result of a look into a cgroup.
type finding uint8

const (
	nothing   finding = iota
	uncounted         // it holds processes
	counted           // it holds processes that a row of another v1 hierarchy measures
)

// childEnded notes that a short-lived child has been removed.
func (l *loose) childEnded(now time.Time) {
	if now.Sub(l.windowFrom) > churnWindow {
		l.ended, l.windowFrom = 0, now
	}
	if l.ended++; l.ended >= churnCount {
		l.churnUntil = l.windowFrom.Add(2 * churnWindow)
	}
}

// A survey looks into the loose cgroups of a tree.
type survey struct {
	tree   *tree
	reader *reader
	list   bool // false if it only counts
	// cpuOnly leaves out the cgroups that do not account for CPU time.
	cpuOnly bool

	listed   []*node
	siblings map[*node]int // of listed, by parent
	due      time.Time     // when a new cgroup needs a look; zero if none does

	// Of the latest run.
	now            time.Time
	period         time.Duration
	cgroups, looks int
	unmatched      int
	folded         string // a cgroup that was listed because its children are too many
}

// run takes the looks that are due, and lists what they show.
func (s *survey) run(now time.Time) {
	root := s.tree.root
	if root.loose == nil {
		return
	}
	s.period = max(walkEvery-pollEvery, time.Duration(s.cgroups)*lookEvery)
	s.now, s.due, s.cgroups, s.looks, s.unmatched, s.folded = now, time.Time{}, 0, 0, 0, ""
	s.makeRoom()
	if s.visitChildren(root) && !root.isTarget() && s.list {
		s.add(root)
	}
	if rested := now.Add(lookEvery + time.Duration(s.cgroups)*20*time.Microsecond); !s.due.IsZero() && s.due.Before(rested) {
		s.due = rested
	}
}

// makeRoom forgets the listed cgroups that are gone. Empty ones stay while there
// is room, so that the monitor can tell their next run from their last.
func (s *survey) makeRoom() {
	full, siblings := len(s.listed) >= maxLoose, s.siblings
	s.siblings = map[*node]int{}
	s.listed = slices.DeleteFunc(s.listed, func(n *node) bool {
		crowded := full || siblings[n.parent] >= maxLooseSiblings
		if n.present == 0 || crowded && n.isWhole() && n.loose.found == nothing && !n.standsIn(s.now) {
			n.loose.listed, s.tree.changed = false, true
			return true
		}
		s.siblings[n.parent]++
		return false
	})
}

// isWhole reports whether a loose cgroup is judged, and listed, with all below it.
func (n *node) isWhole() bool {
	return n.parent != nil && (len(n.children) == 0 || n.isGuest() && !n.loose.hostsKnown)
}

// standsIn reports whether a loose cgroup has children that cannot be followed.
func (n *node) standsIn(now time.Time) bool {
	return n.loose.overfull || now.Before(n.loose.churnUntil)
}

// visitChildren lists the children of n that need it, and reports whether n has
// to stand in for any.
func (s *survey) visitChildren(n *node) (standIn bool) {
	var holders, ancestors []*node
	for _, child := range n.children {
		if child.loose == nil || child.present == 0 {
			continue
		}
		s.lookIfDue(child)
		standsIn := child.standsIn(s.now)
		if !child.isWhole() {
			standsIn = s.visitChildren(child)
		}
		switch {
		case child.loose.listed || !s.list || s.cpuOnly && !child.in(0):
		case standsIn:
			ancestors = append(ancestors, child)
		case n.standsIn(s.now) && child.youngerThan(churnWindow, s.now): // it may be one more brief one
		case child.loose.found == uncounted:
			holders = append(holders, child)
		}
	}
	limit := maxLoose
	if n.parent == nil {
		limit += maxAncestors
	}
	room := min(limit-len(s.listed), maxLooseSiblings-s.siblings[n])
	crowded := !s.addSome(holders, room)
	crowded = !s.addSome(ancestors, maxLoose+maxAncestors-len(s.listed)) || crowded
	if crowded {
		s.folded = n.path
	}
	return crowded || n.standsIn(s.now)
}

// addSome lists as many of nodes as there is room for, and reports whether that is all.
func (s *survey) addSome(nodes []*node, room int) bool {
	if room > 0 {
		slices.SortFunc(nodes, comparePaths)
		for _, n := range nodes[:min(len(nodes), room)] {
			s.add(n)
		}
	}
	return len(nodes) <= max(room, 0)
}

func (s *survey) add(n *node) {
	n.loose.listed, n.fresh = true, n.youngerThan(churnWindow, s.now)
	s.listed = append(s.listed, n)
	s.siblings[n.parent]++
	s.tree.changed, s.tree.urgent = true, true
}

// lookIfDue looks into a new cgroup often, and into an old one in its turn.
func (s *survey) lookIfDue(n *node) {
	l := n.loose
	s.cgroups++
	if l.next.IsZero() && !n.born.IsZero() {
		l.next = n.born.Add(looseDelay)
	}
	// Only the first survey, which has no due times, may take as long as it needs.
	if l.next.IsZero() || !s.now.Before(l.next) && s.looks < maxLooks {
		s.looks++
		l.found, l.next = s.look(n), s.now.Add(s.period)
		if n.youngerThan(2*s.period, s.now) {
			l.next = s.now.Add(max(looseDelay, s.now.Sub(n.born)/2))
		}
	}
	if l.found != nothing && n.match == nil {
		s.unmatched++
	}
	if n.mayBeNewGuest(s.now) {
		s.due = earliest(s.due, l.next)
	}
}

// mayBeNewGuest reports whether a loose cgroup's next look should not wait for a walk.
func (n *node) mayBeNewGuest(now time.Time) bool {
	return n.youngerThan(walkEvery, now) && !n.loose.listed && !n.is(Group) && !n.is(Helper)
}

func (s *survey) look(n *node) finding {
	switch {
	case !s.holdsProcesses(n):
		return nothing
	case !n.in(0) && !n.loose.listed && s.countedElsewhere(n):
		return counted
	}
	return uncounted
}

// holdsProcesses reports whether n holds processes that are not a child's to report.
func (s *survey) holdsProcesses(n *node) bool {
	h := n.firstHierarchy()
	hasUsed := func(least time.Duration) bool {
		used, _ := s.reader.cpuTime(s.tree.dir(h, n)) // 0 if unknown
		return used >= least
	}
	if n.is(Helper) && !hasUsed(helperCPU) {
		return false
	}
	if n.isWhole() {
		// Without the pids controller, v1 hides the processes of other pid namespaces.
		if state := s.reader.occupancy(n.path); state == empty || state == unknown && !hasUsed(1) {
			return false
		}
		// They may be those of a container that was made a moment ago.
		if s.tree.visit(h, n); n.isWhole() {
			return n.present != 0
		}
	}
	if n.is(Group) && n.childrenIn(h) < len(n.children) {
		return false // on v1, systemd pools units in their slice where they have no cgroup
	}
	return s.reader.holdsDirectly(s.tree.dir(h, n))
}

// countedElsewhere reports whether the processes of n, which is not in the CPU's
// hierarchy, belong to a row that is in none of n's hierarchies. That row gets
// from /proc what n would add. Hidden processes are taken to belong to one.
func (s *survey) countedElsewhere(n *node) bool {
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

// rowOnPath returns the deepest cgroup on a path below n that is listed or
// that, accounting for CPU time, is about to be.
func (n *node) rowOnPath(names []string) (row *node) {
	for _, name := range names {
		if n = n.children[name]; n == nil {
			break
		}
		if n.isKnown() || n.isTarget() || n.loose != nil && n.in(0) && n.isWhole() {
			row = n
		}
	}
	return row
}

package discover

import (
	"math/bits"
	"path"
	"strings"
	"time"

	"jiffymon/metric"
)

// A node is a cgroup, in however many hierarchies it exists.
type node struct {
	path      string
	parent    *node
	children  map[string]*node
	match     *Match     // nil if no matcher knows it, or none was asked
	globs     []glob     // what is left of the globs that go deeper
	born      time.Time  // zero if it is older than the first walk
	host      *node      // the outermost container or service above, if any
	hosted    int        // the weight of the nodes that have this one as their host
	uncovered *uncovered // nil if it is, or lies in, a container, a service or a named cgroup
	claim     claim

	present uint8 // a bit for each hierarchy
	ever    uint8 // the same, for those that it has been in
	owners  uint8 // the number of containers, services and guests above

	asked       bool // the matchers were asked
	named       bool // a glob names it
	inContainer bool // an ancestor is of the kind Container
	fresh       bool // it is new, and has not been in an inventory
}

// newChild returns the node for a subdirectory of n.
func (n *node) newChild(name string, matchers []Matcher) *node {
	c := &node{
		path: strings.TrimSuffix(n.path, "/") + "/" + name, parent: n, host: n.hostOfChildren(), owners: n.owners,
		asked: n.hosts(), inContainer: n.inContainer || n.is(Container),
	}
	c.globs, c.named = advance(n.globs, name)
	if n.isKnown() || n.isGuest() {
		c.owners++
	}
	if c.asked {
		c.match = c.ask(matchers)
	}
	switch {
	case c.isKnown() || c.named:
		for above := n; above != nil && above.uncovered != nil; above = above.parent {
			above.uncovered.hasContainers = true
		}
	case n.uncovered != nil && c.asked:
		c.uncovered = &uncovered{}
	}
	return c
}

// ask returns the answer of the first matcher that knows n. A unit or container
// that is only a part of its ancestor becomes a Guest.
func (n *node) ask(matchers []Matcher) *Match {
	for _, matcher := range matchers {
		match, known := matcher(n.path)
		switch {
		case !known:
		case match.Kind == Service && !n.ofSystemManager(), n.repeats(match.ID):
			return &Match{Kind: Guest}
		default:
			return &match
		}
	}
	return nil
}

// ofSystemManager reports whether a unit is the node's own, and not a guest's or a user's.
func (n *node) ofSystemManager() bool {
	inLoginSlice := n.parent.is(Service) && strings.HasSuffix(n.parent.path, ".slice")
	return n.owners == 0 || inLoginSlice
}

// repeats reports whether id is the hash of a container above n. On v1 without
// a cgroup namespace, an init in a container makes the container's path again.
func (n *node) repeats(id string) bool {
	if _, isHash := hexID(id, ""); !isHash || !n.inContainer {
		return false
	}
	for above := n.parent; above != nil; above = above.parent {
		if above.match != nil && above.match.ID == id {
			return true
		}
	}
	return false
}

func (n *node) hostOfChildren() *node {
	if n.host == nil && n.isKnown() {
		return n
	}
	return n.host
}

// weight is how many times n counts against the limits on cgroups. One unit is
// about 600 bytes of memory, in the tree and the inventory together.
func (n *node) weight() int {
	weight := 1 + len(n.path)/pathUnit
	if n.named || n.hasID() {
		weight += 1 + len(n.path)/pathUnit
	}
	if n.match != nil && n.match.Labels != nil {
		weight += 2
	}
	return weight
}

func (n *node) in(h int) bool { return n.present&(1<<h) != 0 }

// firstHierarchy is for a node that is present.
func (n *node) firstHierarchy() int { return bits.TrailingZeros8(n.present) }

func (n *node) childrenIn(h int) (count int) {
	for _, child := range n.children {
		if child.in(h) {
			count++
		}
	}
	return count
}

// youngerThan is false for a cgroup whose creation was not seen.
func (n *node) youngerThan(age time.Duration, now time.Time) bool {
	return !n.born.IsZero() && now.Sub(n.born) < age
}

func (n *node) is(kind Kind) bool { return n.match != nil && n.match.Kind == kind }

// isKnown reports whether n is a runtime's container or service, listed or not.
func (n *node) isKnown() bool { return n.is(Container) || n.is(Service) }

// isGuest reports whether n is measured together with all below it. If no matcher
// knows n, its name decides: runtimes put numbers in the names of guests, but not
// in the names of the directories that group them.
func (n *node) isGuest() bool {
	if n.match != nil || n.parent == nil {
		return n.is(Guest)
	}
	name := path.Base(n.path)
	return strings.HasSuffix(name, ".scope") || n.parent.parent != nil && strings.ContainsAny(name, "0123456789")
}

// hasID reports whether n is listed under an id that its runtime gave it.
func (n *node) hasID() bool { return !n.named && n.isKnown() && n.match.ID != "" }

func (n *node) isTarget() bool {
	return n.named || n.hasID() || n.uncovered != nil && n.uncovered.listed
}

// hosts reports whether the matchers may find containers below n.
func (n *node) hosts() bool {
	return n.asked && !n.is(Helper) && (!n.is(Container) || n.match.Hosts)
}

// entered reports whether the walk goes below n, because a target could be there.
func (n *node) entered() bool { return n.hosts() || len(n.globs) > 0 }

// isGroup reports whether n is a directory in which targets are to be expected.
func (n *node) isGroup() bool {
	return len(n.globs) > 0 || n.hosts() && !n.isKnown() && !n.isGuest() && !n.inContainer
}

func (n *node) identity() metric.Identity {
	if n.hasID() && n.claim.state != displaced {
		return n.match.Identity
	}
	identity := byPath(n.path, path.Base(n.path))
	if n.match != nil && !n.named {
		identity.User, identity.Labels = n.match.User, n.match.Labels
	}
	return identity
}

// byPath identifies a cgroup that has no id from a runtime.
func byPath(cgroup, name string) metric.Identity {
	return metric.Identity{ID: metric.Clean(cgroup), Runtime: metric.Cgroup, Name: metric.Clean(name)}
}

package discover

import (
	"fmt"
	"strings"
	"time"

	"jiffymon/internal/kernel"
)

const (
	maxDepth = 32
	// maxCgroups bounds memory: see [node.weight].
	maxCgroups = 100_000
	// maxHosted bounds the cgroups below one container or service. Its owner may be
	// free to create them, and must not crowd out other containers. maxAllHosted
	// bounds the cgroups below all containers and services together.
	maxHosted    = 20_000
	maxAllHosted = maxCgroups / 2
	// maxUnknown bounds the children of a directory that has no containers, in
	// which a runtime may leak cgroups for ever.
	maxUnknown = 20_000
	// A cgroup counts once more against these limits for each pathUnit bytes of path.
	pathUnit = 256

	// walkBudget is the number of directories after which a walk starts on no
	// further hierarchy. On v1 most hierarchies repeat the first.
	walkBudget = 500
	// Every thoroughEvery walks, a hierarchy is checked without relying on inotify.
	thoroughEvery = 12
)

// A tree mirrors the part of the cgroup hierarchies that can hold targets. It
// belongs to one goroutine.
type tree struct {
	mounts   []string // the directory of each hierarchy
	matchers []Matcher
	root     *node
	size     int
	hosted   int // the part of size that is below a container or service
	watches  watches
	changes  *changes
	walked   bool  // the first walk is over, so what appears is new
	turn     int   // which of the other hierarchies was walked last
	walks    []int // by hierarchy
	thorough bool
	buf      kernel.Buffer

	lostEvents bool                 // inotify has dropped events since the last walk
	departed   map[string]time.Time // the targets that were seen removed, by path
	remembers  time.Duration        // for how long; zero unless removals are reported

	// What has appeared since the Discoverer last read these fields.
	newGuest  bool              // an uncovered cgroup
	newGroups map[*node]bool    // directories that existed for a moment before they were watched
	made      map[directory]int // how often inotify has reported each creation

	// Results of the latest walk.
	unwatched        []*node // groups; one more than maxUnwatched at most
	visited, leftOut int
	err              error
}

func newTree(mounts []string, globs []glob, matchers []Matcher, c *changes) *tree {
	root := &node{path: "/", asked: len(matchers) > 0, present: 1<<len(mounts) - 1}
	if root.asked && len(mounts) > 0 {
		root.uncovered = &uncovered{}
	}
	for _, g := range globs {
		if len(g) == 0 {
			root.named = true
		} else {
			root.globs = append(root.globs, g)
		}
	}
	return &tree{
		mounts: mounts, matchers: matchers, root: root, changes: c, walks: make([]int, len(mounts)),
		newGroups: map[*node]bool{}, made: map[directory]int{}, departed: map[string]time.Time{},
	}
}

// walk updates the tree from the first hierarchy, and then from the others in
// turn. Unless all is set it stops at walkBudget, but every second walk still
// covers at least one other hierarchy.
func (t *tree) walk(all bool) {
	t.visited, t.leftOut, t.unwatched, t.err, t.lostEvents = 0, 0, nil, nil, false
	if len(t.mounts) == 0 {
		return
	}
	if t.watches.inotify != nil {
		t.watches.err = nil
	}
	t.walkOne(0, all)
	for i := 1; i < len(t.mounts) && (all || t.visited < walkBudget || i == 1 && t.walks[0]%2 == 0); i++ {
		t.turn = t.turn%(len(t.mounts)-1) + 1
		t.walkOne(t.turn, all)
	}
	t.walked = true
}

func (t *tree) walkOne(h int, thorough bool) {
	t.walks[h]++
	t.thorough = thorough || t.walks[h]%thoroughEvery == 0
	t.visit(h, t.root)
}

func (t *tree) dir(h int, n *node) string { return t.mounts[h] + n.path }

// visit updates n and all below it from hierarchy h, and reports whether n is
// still there.
//
// Listing a cgroup, with its dozens of files, costs ten times as much as a stat.
// So visit stats the known children, and lists the directory only if its link
// count shows that there are others. If the count matches and the directory is
// watched, visit skips the leaves too.
func (t *tree) visit(h int, n *node) bool {
	t.visited++
	dir := t.dir(h, n)
	info, err := statDir(dir)
	switch {
	case err != nil && kernel.Absent(err) && n != t.root:
		t.remove(h, n)
		return false
	case err != nil:
		t.fail(dir, err)
		return true
	case !n.entered():
		return true
	case (directory{n, h}).worthWatching(info.subdirs) && t.watches.add(directory{n, h}, dir, info.inode):
		info.subdirs = -1 // what came between the stat and the watch must be listed
	}
	_, watched := t.watches.byDirectory[directory{n, h}]
	if !watched && h == n.firstHierarchy() && n.isGroup() && len(t.unwatched) <= maxUnwatched {
		t.unwatched = append(t.unwatched, n)
	}
	crowded := h > 0 && len(t.watches.byDirectory) >= directory{n, h}.watchLimit() // the rest are for the first hierarchy
	trusted := (watched || crowded) && !t.thorough && n.childrenIn(h) == info.subdirs
	known := 0
	for _, child := range n.children {
		if child.in(h) && (trusted && t.watches.covers(directory{child, h}) || t.visit(h, child)) {
			known++
		}
	}
	if known != info.subdirs {
		t.list(h, n, dir)
	}
	return true
}

func (t *tree) list(h int, n *node, dir string) {
	var added []*node
	err := t.buf.List(dir, func(name []byte, _ uint64) {
		if child := n.children[string(name)]; child != nil && child.in(h) {
			return
		}
		if child := t.add(h, n, string(name)); child != nil {
			added = append(added, child)
		}
	})
	if err != nil && !kernel.Absent(err) {
		t.fail(dir, err)
	}
	for _, child := range added {
		t.visit(h, child)
	}
}

func (t *tree) fail(dir string, err error) {
	if t.err == nil {
		t.err = fmt.Errorf("read %q: %w", dir, err)
	}
}

// add records that parent has the named child in hierarchy h. It returns nil
// past a limit.
func (t *tree) add(h int, parent *node, name string) *node {
	n := parent.children[name]
	if n == nil {
		if n = t.newNode(parent, name); n == nil {
			if t.leftOut++; parent.uncovered != nil {
				parent.uncovered.truncated = true
			}
			return nil
		}
	}
	if n.present == 0 {
		t.appeared(n)
	}
	n.present |= 1 << h
	n.ever |= 1 << h
	return n
}

func (t *tree) appeared(n *node) {
	if n.isTarget() {
		n.fresh = t.walked
		t.changes.note(atOnce)
	}
	if !t.walked {
		return
	}
	n.born = time.Now()
	t.newGuest = t.newGuest || n.uncovered != nil && n.mayBeNewGuest(n.born)
	if n.isGroup() {
		t.newGroups[n] = true
	}
}

func (t *tree) newNode(parent *node, name string) *node {
	host := parent.hostOfChildren()
	if t.size >= maxCgroups || host != nil && (host.hosted >= maxHosted || t.hosted >= maxAllHosted) ||
		parent.uncovered != nil && parent != t.root && !parent.uncovered.hasContainers && len(parent.children) >= maxUnknown ||
		strings.Count(parent.path, "/") >= maxDepth {
		return nil
	}
	n := parent.newChild(name, t.matchers)
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	parent.children[n.path[len(n.path)-len(name):]] = n
	t.count(n, +1)
	return n
}

func (t *tree) count(n *node, delta int) {
	delta *= n.weight()
	t.size += delta
	if n.host != nil {
		n.host.hosted += delta
		t.hosted += delta
	}
}

// remove records that n and all below it have left hierarchy h. The nodes stay
// until the next collect, so that a fresh one is not lost.
func (t *tree) remove(h int, n *node) {
	if n.present == 1<<h && n.uncovered != nil && !n.uncovered.hasContainers && !n.is(Helper) && !n.is(Group) {
		if now := time.Now(); n.youngerThan(churnWindow, now) {
			n.parent.uncovered.childEnded(now)
		}
	}
	n.present &^= 1 << h
	t.watches.drop(directory{n, h})
	if n.present == 0 {
		t.noteDeparture(n)
		t.changes.note(nextPoll)
	}
	for _, child := range n.children {
		if child.in(h) {
			t.remove(h, child)
		}
	}
}

// collect appends the targets at and below n, and forgets cgroups that are gone.
func (t *tree) collect(found []*node, n *node) []*node {
	if n.isTarget() && (n.present != 0 || n.fresh) {
		found = append(found, n)
	}
	for name, child := range n.children {
		found = t.collect(found, child)
		if child.present == 0 {
			delete(n.children, name)
			t.count(child, -1)
		}
	}
	return found
}

type dirInfo struct {
	inode uint64
	// subdirs is the number of subdirectories by the link count. It is
	// negative on a file system that does not count them.
	subdirs int
}

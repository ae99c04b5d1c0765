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
	// maxHosted bounds the cgroups below one container or service, whose owner
	// may be free to create them, so that it cannot crowd out the others.
	// maxAllHosted does the same for all of them together.
	maxHosted    = 20_000
	maxAllHosted = maxCgroups / 2
	// maxUnknown bounds the children of a directory that has no containers, in
	// which a runtime may leak cgroups for ever.
	maxUnknown = 20_000
	// pathUnit is the length of path for which a cgroup counts once more.
	pathUnit = 256

	// walkBudget is the number of directories after which a walk starts on no
	// further hierarchy. On v1 most hierarchies repeat the first.
	walkBudget = 500
	// thoroughEvery says which walks of a hierarchy trust inotify for nothing.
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
	changed  bool  // a target came or went
	urgent   bool  // one came, and may not stay long
	settled  bool  // the first walk is over, so what appears is new
	turn     int   // which of the other hierarchies was walked last
	walks    []int // by hierarchy
	thorough bool
	buf      kernel.Buffer

	// What has appeared since the Discoverer last took note.
	newGuest  bool           // a loose cgroup
	newGroups map[*node]bool // each had no watch at first
	made      map[place]int  // how often inotify has reported each creation

	// Results of the latest walk.
	unwatched        []*node // groups; one more than maxUnwatched at most
	visited, leftOut int
	err              error
}

func newTree(mounts []string, globs []glob, matchers []Matcher) *tree {
	root := &node{path: "/", asked: len(matchers) > 0, present: 1<<len(mounts) - 1}
	if root.asked && len(mounts) > 0 {
		root.loose = &loose{}
	}
	for _, g := range globs {
		if len(g) == 0 {
			root.named = true
		} else {
			root.globs = append(root.globs, g)
		}
	}
	return &tree{
		mounts: mounts, matchers: matchers, root: root, walks: make([]int, len(mounts)),
		newGroups: map[*node]bool{}, made: map[place]int{},
	}
}

// walk brings the tree up to date with the first hierarchy, and with all the
// others or as many, in turn, as the budget allows. Every second walk takes
// one of them whatever the budget.
func (t *tree) walk(all bool) {
	t.visited, t.leftOut, t.unwatched, t.err = 0, 0, nil, nil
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
	t.settled = true
}

func (t *tree) walkOne(h int, thorough bool) {
	t.walks[h]++
	t.thorough = thorough || t.walks[h]%thoroughEvery == 0
	t.visit(h, t.root)
}

func (t *tree) dir(h int, n *node) string { return t.mounts[h] + n.path }

// visit updates n and all below it from hierarchy h, and reports whether n is
// still there. Listing a cgroup, with its dozens of files, costs ten times as
// much as a stat. So it checks the children that it knows, and lists only if
// the link count says that there are others. Where that count is right and a
// watch would have told of a swap, it does not even check the leaves.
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
	case (place{n, h}).worthWatching(info.subdirs) && t.watches.add(place{n, h}, dir, info.inode):
		info.subdirs = -1 // what came between the stat and the watch must be listed
	}
	_, watched := t.watches.byPlace[place{n, h}]
	if !watched && h == n.firstHierarchy() && n.isGroup() && len(t.unwatched) <= maxUnwatched {
		t.unwatched = append(t.unwatched, n)
	}
	crowded := h > 0 && len(t.watches.byPlace) >= place{n, h}.watchLimit() // the rest are for the first hierarchy
	trusted := (watched || crowded) && !t.thorough && n.childrenIn(h) == info.subdirs
	known := 0
	for _, child := range n.children {
		if child.in(h) && (trusted && t.watches.covers(place{child, h}) || t.visit(h, child)) {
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
			if t.leftOut++; parent.loose != nil {
				parent.loose.overfull = true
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
		n.fresh, t.changed, t.urgent = t.settled, true, true
	}
	if !t.settled {
		return
	}
	n.born = time.Now()
	t.newGuest = t.newGuest || n.loose != nil && n.mayBeNewGuest(n.born)
	if n.isGroup() {
		t.newGroups[n] = true
	}
}

func (t *tree) newNode(parent *node, name string) *node {
	host := parent.hostOfChildren()
	if t.size >= maxCgroups || host != nil && (host.hosted >= maxHosted || t.hosted >= maxAllHosted) ||
		parent.loose != nil && parent != t.root && !parent.loose.hostsKnown && len(parent.children) >= maxUnknown ||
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
	if n.present == 1<<h && n.loose != nil && !n.loose.hostsKnown && !n.is(Helper) && !n.is(Group) {
		if now := time.Now(); n.youngerThan(churnWindow, now) {
			n.parent.loose.childEnded(now)
		}
	}
	n.present &^= 1 << h
	t.watches.drop(place{n, h})
	t.changed = t.changed || n.present == 0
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

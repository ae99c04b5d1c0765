package discover

import (
	"errors"

	"jiffymon/internal/kernel"
)

// maxWatches leaves most of the user's inotify watches to others.
const maxWatches = 4096

var errTooManyWatches = errors.New("more directories than are watched")

// A directory is a cgroup in one hierarchy.
type directory struct {
	node      *node
	hierarchy int
}

type watch struct {
	id    int
	inode uint64
}

// watches tells the tree of new cgroups at once. It only speeds discovery up: the
// next walk finds whatever it misses.
type watches struct {
	inotify     *inotify // nil if inotify is unavailable
	byDirectory map[directory]watch
	byID        map[int]directory
	err         error // why not every directory is watched, since the latest walk began
}

// An event says that a watched directory gained or lost a subdirectory, or that
// its watch has ended, as all do when their file system is unmounted.
type event struct {
	watch          int
	name           string
	created, ended bool
}

// likelyLeaf is true of containers and of the units in them. They are many,
// and nearly all stay leaves.
func (n *node) likelyLeaf() bool {
	return len(n.globs) == 0 && (n.is(Container) || n.inContainer && n.isGuest())
}

// worthWatching gives a likely leaf a watch in the first hierarchy only.
func (at directory) worthWatching(subdirs int) bool {
	return at.hierarchy == 0 || subdirs > 0 || !at.node.likelyLeaf()
}

// watchLimit is how many watches may exist before this directory is refused one.
// The last quarter is kept for the directories where most containers appear.
func (at directory) watchLimit() int {
	switch n := at.node; {
	case at.hierarchy != n.firstHierarchy():
		return maxWatches / 2
	case !n.isGroup() && !n.is(Service):
		return maxWatches * 3 / 4
	}
	return maxWatches
}

// covers reports whether a directory need not be visited to learn of its children.
func (w *watches) covers(at directory) bool {
	n := at.node
	if !n.entered() || len(n.children) > 0 || !n.likelyLeaf() {
		return !n.entered()
	}
	_, watched := w.byDirectory[at]
	return watched || at.hierarchy != n.firstHierarchy()
}

// add watches a directory, or its successor if the inode has changed. It
// reports whether the watch is new.
func (w *watches) add(at directory, dir string, inode uint64) bool {
	if old, watched := w.byDirectory[at]; w.inotify == nil || watched && old.inode == inode {
		return false
	}
	if w.drop(at); len(w.byDirectory) >= at.watchLimit() {
		if at.watchLimit() == maxWatches {
			w.err = errTooManyWatches
		}
		return false
	}
	id, err := w.inotify.add(dir)
	if err != nil {
		if !kernel.Absent(err) {
			w.err = err
		}
		return false
	}
	if w.byDirectory == nil {
		w.byDirectory, w.byID = map[directory]watch{}, map[int]directory{}
	}
	delete(w.byDirectory, w.byID[id]) // a renamed directory keeps its watch
	w.byDirectory[at], w.byID[id] = watch{id, inode}, at
	return true
}

// drop ends a watch. The kernel does not do so when a cgroup is removed.
func (w *watches) drop(at directory) {
	if old, watched := w.byDirectory[at]; watched {
		w.inotify.remove(old.id)
		delete(w.byDirectory, at)
		delete(w.byID, old.id)
	}
}

// catchUp applies the events that are waiting, and reports whether the kernel
// had to drop some.
func (t *tree) catchUp() (lost bool) {
	if t.watches.inotify == nil {
		return false
	}
	// A visit may find a cgroup removed, and so be ahead of the events. Those must be applied
	// before the next inventory, or the cgroup would appear a second time.
	const mostRounds = 16
	for round, ahead := 0, true; ahead && round < mostRounds; round++ {
		var added []directory
		lost = t.watches.inotify.drain(func(e event) { added = t.apply(e, added) }) || lost
		ahead = false
		for _, at := range added { // only now, since in a storm most have been removed again
			if at.node.in(at.hierarchy) && !t.watches.covers(at) {
				t.visit(at.hierarchy, at.node)
				ahead = true
			}
		}
	}
	return lost
}

// apply takes in an event, and appends to added the directory that it brings.
func (t *tree) apply(e event, added []directory) []directory {
	at, watched := t.watches.byID[e.watch]
	if !watched {
		return added
	}
	h, child := at.hierarchy, at.node.children[e.name]
	switch known := child != nil && child.in(h); {
	case e.ended:
		t.watches.drop(at) // so that the next walk makes a new one
	case known && !e.created:
		t.remove(h, child)
	case !known && e.created:
		if n := t.created(h, at.node, e.name); n != nil {
			added = append(added, directory{n, h})
		}
	}
	return added
}

func (t *tree) created(h int, parent *node, name string) *node {
	n := t.add(h, parent, name)
	if n == nil {
		return nil
	}
	// systemd makes and removes a service's cgroups as it starts.
	if n.isGroup() || n.isTarget() && !n.is(Service) {
		t.made[directory{n, h}]++
	}
	return n
}

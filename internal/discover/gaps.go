package discover

import (
	"os"
	"time"

	"jiffymon/metric"
)

// This file counts the times that containers may have come and gone unseen.
// inotify reports only what happens in a directory that is already watched.

const (
	// timeToRun is a lower bound on how long a runtime takes to create a cgroup,
	// run something in it and remove it.
	timeToRun = 100 * time.Millisecond
	// cpuRounding is the most that a cgroup's CPU time exceeds its children's
	// by rounding alone. Starting any program takes longer.
	cpuRounding = 100 * time.Microsecond
	// maxUnwatched bounds the directories without a watch that are read to learn
	// whether anything ran in them.
	maxUnwatched = 16
	// gapLogEvery is the least time between two log lines about gaps.
	gapLogEvery = time.Minute
)

type gaps struct {
	count  int
	logged time.Time
	// unwatchedCPU is the CPU time of the directories without a watch, at the last walk.
	unwatchedCPU time.Duration
}

func (d *Discoverer) noteGap(cause, cgroup string) {
	if d.removed != nil {
		return
	}
	d.gaps.count++
	d.changes.note(nextPoll)
	if now := time.Now(); now.Sub(d.gaps.logged) >= gapLogEvery {
		d.gaps.logged = now
		d.log.Warn("containers may have come and gone unseen, and have no record",
			"cause", cause, "cgroup", metric.Clean(cgroup), "discovery_gaps", d.gaps.count)
	}
}

// catchUp applies the waiting inotify events, and counts the gaps that they reveal.
func (d *Discoverer) catchUp() {
	t := d.tree
	if t.catchUp() {
		t.lostEvents = true
		d.noteGap("inotify's queue overflowed", "/")
	}
	recreated := map[*node]bool{}
	for at, times := range t.made {
		if times > 1 && !recreated[at.node] {
			recreated[at.node] = true
			d.noteGap("a cgroup was removed and made again before it was read", at.node.path)
		}
	}
	for n := range t.newGroups {
		if !recreated[n] && d.usedBeforeWatched(n) {
			d.noteGap("a new directory was used before it was watched", n.path)
		}
	}
	clear(t.made)
	clear(t.newGroups)
}

// usedBeforeWatched reports whether a new directory may have had children that
// were gone by the time it was listed.
func (d *Discoverer) usedBeforeWatched(n *node) bool {
	if n.present == 0 {
		return n.host == nil // a service's own cgroups come and go with it
	}
	if departed, known := d.departedCPU(n); known {
		return departed > cpuRounding
	}
	info, err := os.Stat(d.tree.dir(n.firstHierarchy(), n))
	return err != nil || time.Since(info.ModTime()) > timeToRun
}

// departedCPU returns the CPU time of children of n that were removed before we
// saw them. The kernel keeps a removed child's time in its parent.
func (d *Discoverer) departedCPU(n *node) (departed time.Duration, known bool) {
	dir := d.tree.dir(0, n)
	// The parent is read first, so children that are running only lower the result.
	if departed, known = d.reader.cpuTime(dir); !known || departed == 0 {
		return 0, known
	}
	for _, child := range n.children {
		used, known := d.reader.cpuTime(d.tree.dir(0, child))
		if !known {
			return 0, false
		}
		if departed -= used; departed <= cpuRounding {
			return 0, true
		}
	}
	info, err := statDir(dir)
	return departed, err == nil && info.subdirs == len(n.children) && !d.reader.holdsDirectly(dir)
}

// checkUnwatched counts a gap if, since the last walk, anything may have run in
// a directory that has no watch.
func (d *Discoverer) checkUnwatched(first bool) {
	unwatched := d.tree.unwatched
	var total time.Duration
	known := len(unwatched) <= maxUnwatched
	for i := 0; known && i < len(unwatched); i++ {
		var used time.Duration
		used, known = d.reader.cpuTime(d.tree.dir(0, unwatched[i]))
		total += used
	}
	if len(unwatched) > 0 && !first && (!known || total != d.gaps.unwatchedCPU) {
		d.noteGap("a directory has no watch", unwatched[0].path)
	}
	d.gaps.unwatchedCPU = total
}

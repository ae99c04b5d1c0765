package monitor

import (
	"cmp"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/derive"
	"jiffymon/internal/kernel"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A container is the loop's state for one target.
type container struct {
	target    Target
	slot      uint64 // unique; spreads the slow reads over the ticks
	epoch     uint64 // of the last inventory that listed it
	withdrawn bool   // the newest inventory does not

	state lifecycle.State
	life  *runStats // set from the start of a run until its record is made

	probe      *probe           // nil without a cgroup
	generation int              // of the probe, as last observed; 0 while there is no cgroup
	directory  kernel.Directory // of that instance
	tree       *procfs.Tree     // nil while the cgroup serves every resource
	born       time.Time        // when the cgroup, or else the tree's root, began; zero if unknown
	// followedPID is the target's pid once a tree has been started from it, and
	// recordedPID once a run under that pid has its record.
	followedPID, recordedPID int

	followed    bool      // a [LifeSource] will have the totals of its cgroup
	totalsDue   time.Time // until when its record waits for that source
	removedAt   time.Time // when its cgroup was first found removed, while it owes no record
	recordedEnd time.Time // of its last record

	wakes          wakes
	explainedKills metric.Value // see oomKills.explain
	parents        parents
	placement      placement
	quota          quotaShare
	meter          derive.Meter
	current        metric.Container
}

// A runStats holds what is gathered about one run, beside [lifecycle.Run].
type runStats struct {
	phase lifecycle.Phase // its container's, until its record is made

	cpu        derive.Histogram
	memory     derive.Memory
	recent     derive.RecentPeaks
	throttling [2]metric.Count // periods and throttled periods at the meter's baseline
	treePast   treePast
	backlog    *metric.Backlog
	collected  collect.Container

	// outer is the lifetime whose figures include this one's, and parent its ID.
	outer  *runStats
	parent string
	// nestedCPU is the CPU time of finished containers inside this one.
	nestedCPU float64
	kills     killTally
}

// update takes over what discovery now knows. It reports false, and changes
// nothing, if t describes another launch. A pid or a cgroup may become known late,
// and stays known. But if discovery reports a first pid and no cgroup, the cgroup
// that we had belonged to an earlier launch.
func (c *container) update(t *Target) bool {
	old := &c.target
	otherPID := t.PID != 0 && old.PID != 0 && t.PID != old.PID
	otherCgroup := t.CgroupPath != "" && old.CgroupPath != "" && t.CgroupPath != old.CgroupPath
	pidWithoutCgroup := t.PID != 0 && old.PID == 0 && t.CgroupPath == "" && old.CgroupPath != ""
	if otherPID || otherCgroup || pidWithoutCgroup {
		return false
	}
	pid, path, cleanPath, fresh := old.PID, old.CgroupPath, old.Cgroup, old.Fresh
	if path == "" && t.CgroupPath != "" {
		path, cleanPath = t.CgroupPath, metric.Clean(t.CgroupPath)
		c.probe = &probe{path: path, token: c.slot}
	}
	earlier := old.Identity
	*old = *t
	old.Parents = earlier.Parents
	c.keepName(&earlier)
	old.PID, old.CgroupPath, old.Cgroup, old.Fresh = cmp.Or(pid, t.PID), path, cleanPath, fresh || t.Fresh
	return true
}

// keepName gives a container that has no name, queue, user or workload the one that it had.
func (c *container) keepName(earlier *metric.Identity) {
	id := &c.target.Identity
	if id.Name == "" && earlier.Name != "" {
		id.Name, id.App, id.Labels = earlier.Name, earlier.App, earlier.Labels
	}
	id.Queue, id.User, id.Workload = cmp.Or(id.Queue, earlier.Queue), cmp.Or(id.User, earlier.User), cmp.Or(id.Workload, earlier.Workload)
}

func (c *container) anchor() lifecycle.Anchor {
	if c.hasCgroup() {
		return lifecycle.Anchor{Inode: c.directory.Inode}
	}
	root, _ := c.tree.Root()
	return lifecycle.Anchor{RootPID: root.PID, RootStart: root.Start}
}

func (c *container) hasCgroup() bool { return c.generation != 0 }
func (c *container) running() bool   { return c.state.Phase == lifecycle.Running }
func (c *container) released() bool  { return c.state.Phase == lifecycle.Released }

// over reports whether the container's cgroup or tree is known to be gone.
func (c *container) over() bool {
	return c.state.Phase == lifecycle.Ended || c.state.Phase == lifecycle.Gone
}

// shown reports whether the container belongs in a snapshot.
func (c *container) shown() bool { return !c.withdrawn && (c.running() || c.target.Pinned) }

// followsRoot reports whether a tree has been started from the target's pid.
func (c *container) followsRoot() bool { return c.followedPID != 0 }

// awaitsRoot reports whether the target has a pid that no tree follows yet.
func (c *container) awaitsRoot() bool { return c.target.PID != c.followedPID }

// countsByTree reports whether a run's counters are those of its tree.
func (c *container) countsByTree() bool {
	return c.tree != nil && c.life != nil && c.current.Source.CPU == metric.FromProcfs
}

// leaveCgroup forgets a cgroup that was removed.
func (c *container) leaveCgroup() {
	c.closeTree()
	c.removedAt = time.Time{}
	c.generation, c.explainedKills = 0, metric.Value{} // its parent may be replaced as well
}

func (c *container) closeTree() {
	if c.tree != nil {
		c.tree.Close()
		c.tree = nil
	}
}

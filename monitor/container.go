package monitor

import (
	"cmp"
	"time"

	"jiffymon/metric"
	"jiffymon/procfs"
)

// A container is the loop's state for one target.
type container struct {
	target Target
	probe  *probe       // nil without a cgroup
	tree   *procfs.Tree // nil while the cgroup serves every resource

	epoch     uint64 // of the last inventory that held it
	slot      uint64 // unique; decides which ticks are its slow turns
	slowTurn  bool
	rooted    bool // the target's pid has been given to a tree
	rootSpent bool // the run that it was the root of has its record
	withdrawn bool
	released  bool
	succeeds  bool // an earlier instance had the same ID

	instance int       // of the probe, as last observed
	inode    uint64    // of that instance
	born     time.Time // when that instance, or the tree, began; zero if unknown
	idle     *idleness // set while the cgroup exists and nothing runs in it
	life     *lifetime // set from its start until its record is made
	lived    bool      // it has had a lifetime

	wakes  int       // by the watcher, since the last tick
	woken  time.Time // the last of those
	urgent bool      // its next read is to be a full one

	explainedKills metric.Value // see explainKills

	parents    parents
	placement  placement
	quota      quotaShare
	network    network
	meter      meter
	throttling [2]metric.Count // periods and throttled periods at the meter's baseline
	recent     recentPeaks
	current    metric.Container
}

// retarget takes over what discovery now knows, unless that describes another
// instance. A pid or a cgroup may become known late, and stays known. But a pid
// that comes without the cgroup shows that one to have been a stranger's.
func (c *container) retarget(t *Target) bool {
	old := &c.target
	if t.PID != 0 && old.PID != 0 && t.PID != old.PID ||
		t.CgroupPath != "" && old.CgroupPath != "" && t.CgroupPath != old.CgroupPath ||
		t.PID != 0 && old.PID == 0 && t.CgroupPath == "" && old.CgroupPath != "" {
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

// keepName gives a container that has no name, queue or user the one that it had.
func (c *container) keepName(earlier *metric.Identity) {
	id := &c.target.Identity
	if id.Name == "" && earlier.Name != "" {
		id.Name, id.App, id.Labels = earlier.Name, earlier.App, earlier.Labels
	}
	id.Queue, id.User = cmp.Or(id.Queue, earlier.Queue), cmp.Or(id.User, earlier.User)
}

// relaunch ends a container's run if it has a new root process in the same
// cgroup, whose counters go on. It then takes the new root like a late one.
func (m *Monitor) relaunch(c *container, t *Target) {
	if t.PID == 0 || c.target.PID == 0 || t.PID == c.target.PID || t.CgroupPath != c.target.CgroupPath ||
		c.instance == 0 || c.current.Source.CPU != metric.FromCgroup {
		return
	}
	if c.running() && !c.rootSpent {
		c.life.finish(c.life.seen, false)
		c.idle = &idleness{at: c.life.seen, cpu: c.meter.count, counters: c.life.last}
	}
	if c.life != nil && !c.running() {
		m.record(c)
	}
	c.closeTree()
	c.target.PID, c.rooted, c.rootSpent = 0, false, false
}

func (c *container) running() bool { return c.life != nil && c.life.end.IsZero() }

// shown reports whether the container belongs in a snapshot.
func (c *container) shown() bool { return !c.withdrawn && (c.running() || c.target.Pinned) }

func (m *Monitor) release(c *container) {
	if c.released {
		return
	}
	c.released, c.life = true, nil
	delete(m.bySlot, c.slot)
	m.disown(c)
	if c.probe != nil {
		m.sweeper.Retire(c.probe, c.probe.close)
	}
	c.closeTree()
}

func (c *container) closeTree() {
	if c.tree != nil {
		c.tree.Close()
		c.tree = nil
	}
}

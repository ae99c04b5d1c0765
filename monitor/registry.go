package monitor

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A registry holds the containers, and keeps them in line with the inventory.
type registry struct {
	all      []*container          // by ID at a tick; includes withdrawn ones that are owed a record
	byID     map[string]*container // those not withdrawn
	bySlot   map[uint64]*container
	schedule readSchedule

	inventory Inventory // the newest, without its targets
	epoch     uint64    // counts inventories
	slots     uint64    // counts containers
	limit     int
	omitted   int
	unsorted  bool
}

func newRegistry(limit int) *registry {
	return &registry{
		byID: map[string]*container{}, bySlot: map[uint64]*container{}, limit: limit,
		schedule: readSchedule{origin: time.Now(), due: map[*container]time.Time{}},
	}
}

// apply takes in an inventory. It first accepts the skipped targets, which were
// only in inventories that were replaced before the loop took them. It calls
// relaunch before it updates a container, and reports whether room ran out.
func (g *registry) apply(inventory *Inventory, skipped []Target, relaunch func(*container, *Target)) (full bool) {
	g.epoch++
	g.inventory, g.omitted = *inventory, 0
	g.inventory.Targets = nil

	for i := range skipped {
		t := &skipped[i]
		if known := g.byID[t.ID] != nil; known && t.PID != 0 || !known && len(g.byID) < g.limit {
			g.accept(t, relaunch)
		}
	}
	// Those that are being measured keep their places.
	room := g.limit
	for i := range inventory.Targets {
		if g.byID[inventory.Targets[i].ID] != nil {
			room--
		}
	}
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		switch c := g.byID[t.ID]; {
		case c != nil && c.epoch == g.epoch, c == nil && room <= 0:
			g.omitted++
			continue
		case c == nil:
			room--
		}
		g.accept(t, relaunch).epoch = g.epoch
	}
	for _, c := range g.all {
		if c.epoch != g.epoch && !c.withdrawn {
			c.withdrawn = true
			g.schedule.add(c, time.Time{})
			if g.byID[c.target.ID] == c {
				delete(g.byID, c.target.ID)
			}
		}
	}
	return g.omitted > 0 && room <= 0
}

// accept returns the container of a target. That is a new one unless the target
// describes the same launch as the container that has its ID.
func (g *registry) accept(t *Target, relaunch func(*container, *Target)) *container {
	old := g.byID[t.ID]
	if old != nil {
		if relaunch(old, t); old.update(t) {
			return old
		}
	}
	c := &container{slot: g.slots}
	c.update(t)
	if old != nil {
		c.meter.Restart()
		// A pid that comes after its cgroup has run is owed no second record.
		if old.target.PID == 0 && t.CgroupPath == "" {
			c.state = old.state.Handover()
		}
	}
	g.all, g.slots, g.unsorted = append(g.all, c), g.slots+1, true
	g.byID[t.ID], g.bySlot[c.slot] = c, c
	g.schedule.add(c, time.Time{})
	return c
}

// tidy prepares for a tick. It drops the released containers, restores the order
// by ID, and clears the schedule, since every container is about to be read.
func (g *registry) tidy() {
	g.all = slices.DeleteFunc(g.all, (*container).released)
	if g.unsorted {
		slices.SortFunc(g.all, func(a, b *container) int { return cmp.Compare(a.target.ID, b.target.ID) })
		g.unsorted = false
	}
	clear(g.schedule.due)
}

// addCounts sets the node's figures that describe the inventory.
func (g *registry) addCounts(f *metric.NodeMetrics) {
	f.ContainersOmitted, f.UnmatchedCgroups, f.DiscoveryGaps = metric.Of(g.omitted), g.inventory.UnmatchedCgroups, g.inventory.DiscoveryGaps
}

// eachReading visits the running containers whose cgroup was read.
func (g *registry) eachReading(visit func(*container, *cgroup.Stats)) {
	for _, c := range g.all {
		if stats, _ := c.probe.result(); stats != nil && c.running() {
			visit(c, stats)
		}
	}
}

func (g *registry) treeOwners() map[*procfs.Tree]*container {
	owners := map[*procfs.Tree]*container{}
	for _, c := range g.byID {
		if c.tree != nil {
			owners[c.tree] = c
		}
	}
	return owners
}

func (g *registry) cgroupOwners() map[string]*container {
	owners := map[string]*container{}
	for _, c := range g.byID {
		if c.probe != nil {
			owners[c.target.CgroupPath] = c
		}
	}
	return owners
}

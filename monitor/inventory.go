package monitor

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"jiffymon/metric"
)

// maxContainers bounds [Options.MaxContainers].
const maxContainers = 50_000

// An Inventory says what exists on the node.
type Inventory struct {
	// Targets may include cgroups that are empty. The monitor reports a target
	// only while it runs.
	Targets          []Target
	UnmatchedCgroups metric.Value
	// DiscoveryGaps counts the times that containers may have come and gone unseen.
	DiscoveryGaps metric.Value
	YARN          *YARN // nil on a node without YARN
}

// A Target is a container to measure: a cgroup, the process tree under
// Identity.PID, or both. Its ID must be unique and its strings clean.
//
// A target that is withdrawn from the inventory while it runs gets no record.
type Target struct {
	metric.Identity
	// CgroupPath is the path below the cgroup root, with a leading slash and
	// not cleaned. No other container may share the cgroup. It determines
	// Identity.Cgroup.
	CgroupPath string

	// Pinned keeps the target in snapshots after it ends, with every figure gone.
	Pinned bool
	// Fresh says that the cgroup was seen being created. It gets a record even
	// if it is removed before its first reading.
	Fresh bool
	// Reaper says that the process at PID only starts and reaps the container.
	// Its own use is left out, and the container begins at the first sample.
	Reaper bool
	// AwaitExitCode holds the record back, for ten seconds at most, until
	// ExitCode is known or the target is withdrawn.
	AwaitExitCode bool
	// Pending are the lookups that have yet to answer for the target. Its record
	// waits for them, for ten seconds at most, even after it is withdrawn.
	Pending []Lookup

	AllocatedVCores, AllocatedMemoryBytes, ExitCode metric.Value
}

// A Lookup learns something of a target, such as its name, and may take longer
// than the container lives. By then no inventory can bring the answer.
type Lookup interface {
	// Complete adds what is known by now to t, and reports whether that is all
	// that will come. The sampling loop calls it, so it must answer from memory.
	Complete(t *Target) (done bool)
}

// YARN holds the settings of the node's NodeManager.
type YARN struct {
	// CPULimitPercent is percentage-physical-cpu-limit. Left zero, it is 100.
	CPULimitPercent metric.Value
	// VCores is the node's capacity. Left zero, it is the logical CPUs.
	VCores      metric.Value
	MemoryBytes metric.Value
	// VirtualRatio is vmem-pmem-ratio.
	VirtualRatio metric.Value
	// MonitorInterval is the period of Hadoop's own container monitor, after
	// which its memory check takes a process as settled.
	MonitorInterval time.Duration
	// Cgroup is the path of the containers' parent cgroup, if there is one.
	Cgroup string
	// PIDFilesDenied says that containers without a cgroup may be missing from
	// the targets, because their pid files or processes cannot be read.
	PIDFilesDenied bool
	// NoPIDFiles says the same, because no directory of pid files has been found.
	NoPIDFiles bool
}

// An inbox hands inventories to the loop. The newest wins, but for the fresh
// targets of those that it replaces, and the launches that only they list.
type inbox struct {
	mu      sync.Mutex
	pending *Inventory
	skipped []Target
	arrived chan struct{}
}

func (in *inbox) put(inventory Inventory) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.pending != nil {
		next := make(map[string]*Target, len(inventory.Targets))
		for i := range inventory.Targets {
			next[inventory.Targets[i].ID] = &inventory.Targets[i]
		}
		for i := range in.pending.Targets {
			t := &in.pending.Targets[i]
			n := next[t.ID]
			relaunched := t.PID != 0 && n != nil && n.PID != 0 && n.PID != t.PID
			if (relaunched || t.Fresh && (n == nil || !n.Fresh)) && len(in.skipped) < maxContainers {
				in.skipped = append(in.skipped, *t)
			}
		}
	}
	in.pending = &inventory
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

func (in *inbox) take() (inventory *Inventory, skipped []Target) {
	in.mu.Lock()
	defer in.mu.Unlock()
	inventory, skipped, in.pending, in.skipped = in.pending, in.skipped, nil, nil
	return inventory, skipped
}

// SetInventory replaces what is measured. It may be called from any goroutine
// and never waits for sampling. The caller must not change the inventory
// afterwards.
func (m *Monitor) SetInventory(inventory Inventory) { m.inbox.put(inventory) }

// applyInventory brings the containers in line with a pending inventory.
func (m *Monitor) applyInventory() {
	inventory, skipped := m.inbox.take()
	if inventory == nil {
		return
	}
	m.epoch++
	m.omitted, m.unmatched, m.discoveryGaps = 0, inventory.UnmatchedCgroups, inventory.DiscoveryGaps
	m.setYARN(inventory.YARN)

	before := len(m.containers)
	for i := range skipped {
		t := &skipped[i]
		if known := m.byID[t.ID] != nil; known && t.PID != 0 || !known && len(m.byID) < m.opts.MaxContainers {
			m.accept(t)
		}
	}
	// Those that are being measured keep their places.
	room := m.opts.MaxContainers
	for i := range inventory.Targets {
		if m.byID[inventory.Targets[i].ID] != nil {
			room--
		}
	}
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		switch c := m.byID[t.ID]; {
		case c != nil && c.epoch == m.epoch, c == nil && room <= 0:
			m.omitted++
			continue
		case c == nil:
			room--
		}
		m.accept(t).epoch = m.epoch
	}
	if m.omitted > 0 && room <= 0 {
		m.faults.reportExcess(m.opts.MaxContainers, m.omitted)
	}
	for _, c := range m.containers {
		if c.epoch != m.epoch && !c.withdrawn {
			c.withdrawn = true
			m.schedule(c, time.Time{})
			if m.byID[c.target.ID] == c {
				delete(m.byID, c.target.ID)
			}
		}
	}
	m.unsorted = m.unsorted || len(m.containers) != before
}

// accept returns the container of a target, which is a new one unless the target
// describes the instance that has its ID.
func (m *Monitor) accept(t *Target) *container {
	c := m.byID[t.ID]
	if c == nil {
		return m.admit(t)
	}
	if m.relaunch(c, t); !c.retarget(t) {
		// A pid that comes after its cgroup has gone is owed no second record.
		lived := c.lived && c.target.PID == 0 && t.CgroupPath == ""
		c = m.admit(t)
		c.succeeds, c.lived = true, lived
	}
	return c
}

func (m *Monitor) admit(t *Target) *container {
	c := &container{slot: m.admitted}
	m.admitted++
	c.retarget(t)
	m.containers = append(m.containers, c)
	m.byID[t.ID], m.bySlot[c.slot] = c, c
	m.schedule(c, time.Time{})
	return c
}

// tidy drops the containers that are done with, and restores the order by ID.
func (m *Monitor) tidy() {
	m.containers = slices.DeleteFunc(m.containers, func(c *container) bool { return c.released })
	if m.unsorted {
		slices.SortFunc(m.containers, func(a, b *container) int { return cmp.Compare(a.target.ID, b.target.ID) })
		m.unsorted = false
	}
}

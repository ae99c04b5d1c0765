package monitor

import (
	"sync"

	"jiffymon/internal/collect"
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

	AllocatedVCores, AllocatedMemoryBytes, AllocatedGPUs, ExitCode metric.Value
}

// A Lookup learns something of a target, such as its name, and may take longer
// than the container lives. By then no inventory can bring the answer.
type Lookup interface {
	// Complete adds what is known by now to t, and reports whether that is all
	// that will come. The sampling loop calls it, so it must answer from memory.
	Complete(t *Target) (done bool)
}

// YARN holds the settings of the node's NodeManager.
type YARN = collect.YARN

// An inbox hands inventories to the loop. The newest replaces any that is still
// waiting, but the fresh targets and launches that only the older one lists are kept.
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

// Package collect holds the collectors, which add figures of their own to each
// snapshot, and runs each at its own pace and under its own deadline.
//
// To add one, implement [ContainerCollector] or [NodeCollector] in a file of this
// package, and add a line to [All]. docs/development.md has an example.
package collect

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// All returns every collector, in the order in which they add their figures.
func All(host Host) []Runner {
	return []Runner{
		newNetwork(host),
		newDisks(host),
		newYARN(host),
	}
}

// A Host is where a collector finds the kernel's files.
type Host struct {
	Proc              *procfs.FS
	Cgroups           *cgroup.FS // nil on a host without cgroups
	ProcRoot, SysRoot string
}

// SlowPace is the pace of figures that are too costly to read at every tick.
const SlowPace = 5 * time.Second

// A Spec names a collector, and sets its pace and deadline.
type Spec struct {
	Name string
	// Every is the time between two reads of one container, or of the node. Zero
	// means every tick. Containers take turns, so each tick does an even share.
	Every time.Duration
	// Timeout is how long one read may take before the reading counts as stale.
	// Zero means [Tick.Timeout], which suits a kernel file.
	Timeout time.Duration
}

// A ContainerCollector takes readings of type R from each running container.
// Both methods run on the sampling loop, and must not block.
type ContainerCollector[R any] interface {
	// Plan is called when a container's turn has come, with its last reading. It
	// returns the read to do, or nil to be asked again at the next tick.
	Plan(t *Tick, c *Container, last R) Read[R]
	// Add is called for every container at every tick, and sets its figures.
	Add(t *Tick, c *Container, r Reading[R])
}

// A NodeCollector is like a [ContainerCollector], but takes one reading for the
// whole node. From that it can set the figures of containers too.
type NodeCollector[R any] interface {
	Plan(t *Tick, last R) Read[R]
	Add(t *Tick, r Reading[R])
}

// A Read takes a reading. It runs on a worker goroutine and may block, even past
// the end of the tick. So it must not touch the Tick, the Container or the
// collector's state: Plan copies out what it needs.
//
// If R has a method Close(), that is called on the last reading.
type Read[R any] func() (R, error)

// A Reading is the latest result of a [Read].
type Reading[R any] struct {
	// Value is what the last read that returned gave, even if it also failed.
	Value R

	status metric.Value // available, or the reason why Value is not current
}

// Missing returns why there is no current reading, if there is none: the read
// failed, it hangs, or Plan returned nil, which gives [metric.Unsupported].
func (r Reading[R]) Missing() (metric.Reason, bool) { return r.status.Reason() }

// Figure returns v, or else the reason why there is no current reading.
func (r Reading[R]) Figure(v metric.Value) metric.Value {
	if r.status.Available() {
		return v
	}
	return r.status
}

// A Tick is one round of sampling, as collectors see it.
type Tick struct {
	Seq      uint64
	Time     time.Time
	Interval time.Duration
	Timeout  time.Duration // of one read of a kernel file

	Containers []*Container // those that run, by ID
	YARN       *YARN        // nil on a node without YARN

	Node        *metric.NodeMetrics // to be added to
	NodeReading *procfs.Node        // nil if that is stale
	CPUs        metric.Value        // the last known count of online CPUs
	// TasksPercent is the per-core percentage of user and system time.
	TasksPercent metric.Value
}

// Turn reports whether work that is done at a pace falls on this tick. Work with
// different slots falls on different ticks.
func (t *Tick) Turn(every time.Duration, slot uint64) bool {
	return (t.Seq+slot)%uint64(max(1, every/t.Interval)) == 0
}

// A Container is one run of a container. The pointer is the same at every tick
// of that run, so it can be a map's key.
type Container struct {
	*metric.Container // its identity, and the figures to be added to

	Slot       uint64        // spreads the containers' turns
	Stats      *cgroup.Stats // nil without a reading of its cgroup
	Tree       *procfs.Tree  // nil unless its processes are followed
	CgroupPIDs []int         // sorted; nil if the pids in cgroups are not those of the proc root

	seq uint64 // of the last tick that had it
}

// PIDs returns the container's processes, or none if they cannot be seen. The
// slice is valid during this tick, so a [Read] needs a copy.
func (c *Container) PIDs() []int {
	if len(c.CgroupPIDs) == 0 && c.Tree != nil {
		return c.Tree.PIDs()
	}
	return c.CgroupPIDs
}

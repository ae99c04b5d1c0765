package collect

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// All returns every collector, in the order in which they add their figures.
func All(host Host) []Runner {
	all := []Runner{
		newNetwork(host),
		newDisks(host),
		newYARN(host),
		newGPUs(host),
	}
	if host.LookInside {
		all = append(all, newProcesses(host))
	}
	return all
}

// A Host is where a collector finds the kernel's files. Proc and Cgroups read the
// files that jiffymon knows. Any other file is read below ProcRoot or SysRoot.
type Host struct {
	Proc              *procfs.FS
	Cgroups           *cgroup.FS // nil on a host without cgroups
	ProcRoot, SysRoot string
	GPUs              GPUs
	LookInside        bool // for the busiest processes
}

// SlowPace is the pace of figures that are too costly to read at every tick.
const SlowPace = 5 * time.Second

// A Spec names a collector, and sets its pace and deadline.
type Spec struct {
	Name string
	// Every is the time between two reads of one container, or of the node, rounded
	// down to whole ticks. Containers take turns, so each tick does an even share.
	Every time.Duration
	// A tick waits for a read only as long as for a kernel file: see [Tick.Timeout].
	// A slower read goes on, and the last reading stands until Timeout after its
	// start. From then on the reading is stale.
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

// A Read takes a reading. It runs on a worker goroutine, and may still run when
// the tick is over. So it must not touch the Tick, the Container or the
// collector's state: Plan copies out what it needs.
//
// Its error gives the reading's reason: unsupported for a file that is missing,
// gone if the file's directory is missing too or the error is ESRCH, denied for
// EACCES and EPERM, and malformed for any other. Only the last two, and a read
// that hangs, count against the collector's health.
//
// If R has a method Close(), it is called when the run ends or the monitor closes.
// A Read must close any reading that it replaces.
type Read[R any] func() (R, error)

// A Reading is the latest result of a [Read].
type Reading[R any] struct {
	// Value is what the last read that returned gave, even if it also failed.
	Value R

	status metric.Value // available, or the reason why Value is not current
}

// Missing returns why there is no current reading, if there is none. If Plan
// returned nil, that is [metric.Unsupported].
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
	Timeout  time.Duration // the tick waits for one read for one to two times this

	Containers []*Container // those that run, by ID
	YARN       *YARN        // nil on a node without YARN

	Node                  *metric.NodeMetrics  // to be added to
	GPUs                  []metric.GPU         // to be set
	Processes             []metric.BusyProcess // to be set
	NodeReading           *procfs.Node         // nil if that is stale
	CPUs                  metric.Value         // the last known count of online CPUs
	NodeUserSystemPercent metric.Value         // per core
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
	GPU        GPUUse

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

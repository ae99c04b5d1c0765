package cgroup

import (
	"time"

	"jiffymon/metric"
)

// Stats is a reading of a cgroup, its descendants included. Each figure is
// unavailable on its own when the file or key behind it is.
type Stats struct {
	// Empty is true when the whole subtree is known to hold no process. The
	// counters were read after that was seen, so they are final.
	Empty bool

	CPU    CPU
	Memory Memory
	IO     IO

	// PIDs are the processes that our pid namespace can see, in ascending
	// order. The next read reuses the slice.
	PIDs               []int
	Processes, Threads metric.Value
	// ThreadsLimit is the tightest among the cgroup and its ancestors.
	ThreadsLimit, OwnThreadsLimit metric.Value
	// ThreadsRefused counts failed forks. From Linux 6.11, v2 counts them with
	// the limit instead, so those that an ancestor refused are in its reading.
	ThreadsRefused metric.Value

	// Ancestors are the cgroups above that set a limit, the nearest first. The
	// next read reuses the slice.
	Ancestors []Ancestor

	CPUPressure, MemoryPressure, IOPressure metric.Pressure
}

// CPU holds the figures of the CPU controllers.
type CPU struct {
	At time.Time // when Usage was read

	Usage, User, System metric.Count // nanoseconds
	Throttling                       // by the cgroup's own quota
	// ThrottledLocal is the nanoseconds that the cgroup was held back by any quota.
	// It needs Linux 6.6, and is read once an ancestor has had a quota.
	ThrottledLocal metric.Count

	Own         Bandwidth
	Quota       metric.Value // cores; the tightest among the cgroup and its ancestors
	Cpuset      metric.Value // CPUs that the cgroup may run on
	CpusetOwner string       // the path of the cgroup that they are inherited from, or its own
	// Weight is v2's and Shares is v1's. Runtimes disagree on how one maps to
	// the other, so neither is converted.
	Weight, Shares metric.Value
}

// Throttling holds the counters of one CPU quota.
type Throttling struct {
	Periods, ThrottledPeriods metric.Count
	Throttled                 metric.Count // nanoseconds
}

// A Bandwidth is a CPU quota and its period, in microseconds.
type Bandwidth struct{ Quota, Period metric.Value }

// Cores returns the quota in cores.
func (b Bandwidth) Cores() metric.Value { return b.Quota.Div(b.Period) }

// An Ancestor is a cgroup whose limits bind all those below it together.
type Ancestor struct {
	Path string
	At   time.Time // of all but Throttling and Usage, which are as fresh as CPU time

	Quota metric.Value // cores
	Throttling
	Usage   metric.Count // CPU time in nanoseconds; read only where there is a quota
	Memory  SharedLimit  // bytes of working set
	Threads SharedLimit
}

// A SharedLimit is an ancestor's limit on memory or on threads.
type SharedLimit struct {
	Limit, Used metric.Value
	Others      metric.Value // the part of Used that is outside the cgroup that was read
	Refused     metric.Value // times that use ran into the limit
}

// Memory holds the figures of the memory controller, in bytes.
type Memory struct {
	Usage metric.Value
	// Faults counts page faults, minor and major. On v2, a fault that brings in
	// a huge page counts as all the small pages in it.
	Faults metric.Value
	// Uncharges counts pages that were freed, a huge page as one. Only v1 has it.
	Uncharges metric.Value
	// Reclaims rises when a limit makes the kernel evict pages. Its unit differs
	// between v1 and v2.
	Reclaims metric.Value
	// WorkingSet is Usage less inactive page cache, and at least 0.
	WorkingSet                     metric.Value
	RSS, Cache, Shared, Slab, Swap metric.Value
	Peak                           metric.Value
	Limit                          metric.Value // the tightest among the cgroup and its ancestors
	OwnLimit                       metric.Value
	OOMKills, LimitHits            metric.Value // counts
}

// IO holds the figures of the block I/O controller.
type IO struct {
	ReadBytes, WriteBytes metric.Value // see [FS.WithDisks]; they keep the traffic of detached devices
	Devices               []Device     // reused by the next read
}

// A Device is a cgroup's traffic to one block device.
type Device struct {
	Major, Minor                         int
	ReadBytes, WriteBytes, Reads, Writes metric.Value
	// Stacked says that the traffic went on to another device of the list.
	Stacked bool
}

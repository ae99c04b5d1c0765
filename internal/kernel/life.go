package kernel

import (
	"time"

	"jiffymon/metric"
)

// A Life is what the kernel has seen of a cgroup's processes. A time is zero if
// that has not happened, or happened before anyone was looking.
type Life struct {
	Filled, Emptied time.Time    // when it got its first process, and lost its last
	ExitCode        metric.Value // of its main process
	// Failed is when the main process last failed before the cgroup was empty for a while.
	Failed time.Time

	// TaskCPU is the nanoseconds of the tasks that have exited in it. It is counted
	// only on v1, where a cgroup may have no counter of its own. While Dying is set
	// it lacks the last time slices of some.
	TaskCPU metric.Count
	Dying   bool
}

// A Directory is one instance of a cgroup in one hierarchy. Each numbers its own inodes.
type Directory struct {
	Mount string
	Inode uint64
}

// Totals are the figures of a cgroup at its removal from every hierarchy.
type Totals struct {
	Life
	Path        string // below the cgroup root
	Removed     time.Time
	Directories []Directory // in each hierarchy, that of CPU time first

	CPU, User, System         metric.Count // nanoseconds
	Periods, ThrottledPeriods metric.Count
	Throttled                 metric.Count // nanoseconds
	MemoryPeakBytes, OOMKills metric.Value
}

// Victims returns the number of processes behind a v2 cgroup's count of OOM kills.
//
// Under memory.oom.group the kernel kills a victim and then every process of its
// cgroup. That includes the victim again, and it is counted both times. A victim
// that exits at once is counted only once, but each group kill has a victim.
func Victims(kills, groupKills metric.Value) metric.Value {
	return kills.Sub(groupKills).Max(groupKills.Min(kills)).Or(kills)
}

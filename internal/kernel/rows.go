package kernel

import (
	"math"

	"jiffymon/metric"
)

// This file has what the eBPF iterators give in place of files. Each struct has
// the layout of its namesake in internal/bpf/c.

// A Part is a set of figures that one pass over a cgroup hierarchy gives.
type Part uint8

// The parts. Those before FirstSlowPart are wanted at every tick.
const (
	PartCPUV1 Part = iota
	PartCPUV2
	PartBandwidth
	PartMemory
	PartMemoryStat

	PartMemoryLimit
	PartPids
	PartIO
	PartCpuset
	PartPressure
	PartMembers
	PartCount

	FirstSlowPart = PartMemoryLimit
)

// String returns the name of the part's program.
func (p Part) String() string {
	return [PartCount]string{
		"cpu_v1", "cpu_v2", "bandwidth", "memory", "memory_stat", "memory_limit", "pids", "io", "cpuset", "pressure", "members",
	}[p]
}

// The columns of PartCPUV1 and PartCPUV2, in nanoseconds.
const (
	CPUAt = iota // since the pass began
	CPUTotal
	CPUUser
	CPUSystem
)

// The columns of PartBandwidth.
const (
	BandwidthWeight           = iota // cpu.shares on v1
	BandwidthQuota                   // microseconds
	BandwidthPeriod                  // microseconds
	BandwidthPeriods                 // a count
	BandwidthThrottledPeriods        // a count
	BandwidthThrottled               // nanoseconds
)

// The columns of PartMemoryStat. Sizes are in bytes.
const (
	StatAnonymous = iota
	StatFile
	StatShared
	StatInactiveFile
	StatFaults
	StatSwap      // v1 only
	StatUncharges // v1 only
	StatSlab      // v2 only, as are the rest
	StatHugeFaults
	StatSteals
	StatKswapdSteals
)

// The columns of PartMemoryLimit. Sizes are in pages.
const (
	LimitMax = iota
	LimitPeak
	LimitSwap
	LimitFailures
	LimitHits
	LimitLocalHits
	LimitKills
	LimitGroupKills
)

// The columns of PartPids.
const (
	PidsCurrent = iota
	PidsMax
	PidsRefused
	PidsLocalRefused
)

// The columns of PartPressure: these three for CPU, then for memory, then for I/O.
const (
	PressureSome   = iota // nanoseconds
	PressureFull          // nanoseconds
	PressureRecent        // avg10, in hundredths
	PressureColumns
)

// The columns of the other parts.
const (
	MemoryUsage = 0 // pages
	IOUsed      = 0 // 0 if the subtree has sent no request to any device
	CpusetCPUs  = 0

	MembersProcesses = 0 // in the cgroup itself
	MembersDigest    = 1 // of their pids
)

// Special values of a column.
const (
	Unlimited = 1 << 62   // or more
	Unknown   = 1<<64 - 1 // only the file can tell
)

// A CgroupRow is one part of one cgroup's figures.
type CgroupRow struct {
	Inode, ParentInode uint64
	Descendants        uint32
	Populated          uint32 // not 0 if the subtree holds a process, in any pid namespace
	Columns            [13]uint64
}

// A ProcessRow holds what a process's stat, statm and io files do. Times are in
// nanoseconds.
type ProcessRow struct {
	At    uint64 // when it was read, since boot
	Start uint64 // since boot
	// Running is the CPU time of the threads that exist, and Ended that of the others.
	Running, Ended uint64

	ChildUser, ChildSystem uint64
	Faults, ChildFaults    uint64
	ReadBytes, WriteBytes  uint64

	VirtualPages, MappedPages, AnonymousPages uint64

	PID, HostPID, Parent, Session, Threads int32
	Flags                                  uint32 // as in stat
	SystemShare                            uint16 // as in an [Event]
	ExitState                              uint8  // not 0 once the first thread has exited
	Torn                                   bool   // the counters moved while they were read, and do not add up
	_                                      uint32
}

// Between reports whether a row's figure agrees with readings of its file from
// before and after it. A figure that is moving may have gone as far again beyond
// either. The file may also have rounded it by up to slack.
func Between(row, before, after metric.Value, slack float64) bool {
	if row == before || row == after {
		return true
	}
	off, known := row.Sub(before.Add(after).Div(metric.Of(2))).Float()
	moved, _ := after.Sub(before).Float()
	return known && math.Abs(off) <= 1.5*math.Abs(moved)+slack
}

// A Drift says how far a figure of something that runs can move and return between
// two readings of its file.
type Drift uint8

// The drifts.
const (
	Steady  Drift = iota // a counter or a setting
	Size                 // an amount, in a small unit, that is of the same order throughout
	Erratic              // it can be anything
)

// Slack returns the slack for [Between], given a reading.
func (d Drift) Slack(reading metric.Value) float64 {
	const least = 16 << 20
	size, _ := reading.Or(metric.Of(0)).Float()
	return [...]float64{Steady: 0, Size: size/2 + least, Erratic: math.Inf(1)}[d]
}

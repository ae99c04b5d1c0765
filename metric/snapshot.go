package metric

import (
	"slices"
	"time"
)

// Version is the version of the JSON form of a [Snapshot]. Adding a field or
// a figure does not change it.
const Version = 1

// A Snapshot is everything measured in one tick. Once published it is shared
// between goroutines and nothing in it may be changed.
type Snapshot struct {
	Version int       `json:"version"`
	Seq     uint64    `json:"seq"` // counts the agent's ticks from 1
	Time    time.Time `json:"time"`
	// IntervalSeconds is the time after which the next snapshot is due.
	IntervalSeconds float64       `json:"interval_seconds"`
	Node            Node          `json:"node"`
	Containers      []Container   `json:"containers"`                  // sorted by ID, which is unique
	Limits          []Limit       `json:"limits,omitempty"`            // sorted by Cgroup
	GPUs            []GPU         `json:"gpus,omitempty"`              // by vendor and index
	OOMKills        []OOMKill     `json:"recent_oom_kills,omitempty"`  // of the last 15 minutes, one for each ID
	Processes       []BusyProcess `json:"busiest_processes,omitempty"` // the busiest first
	// Ended has some of the containers that got their records since the last snapshot. Only
	// a snapshot from the history has it.
	Ended   []Ending `json:"ended,omitempty"`
	Sampler Sampler  `json:"sampler"`
}

// MaxAge returns how long the snapshot may be passed off as current: three
// intervals, and at least five seconds.
func (s *Snapshot) MaxAge() time.Duration {
	return time.Duration(max(3*s.IntervalSeconds, 5) * float64(time.Second))
}

// Expired returns a copy in which every figure is [Stale]. It is what to serve
// in place of a snapshot that has outlived its [Snapshot.MaxAge].
func (s *Snapshot) Expired() *Snapshot {
	out := *s
	out.Node.Metrics = NodeCatalogue().Absent(Stale)
	out.Node.Windows, out.Limits, out.Processes = nil, nil, nil
	out.GPUs = slices.Clone(s.GPUs)
	for i := range out.GPUs {
		out.GPUs[i].Metrics, out.GPUs[i].Containers = GPUCatalogue().Absent(Stale), nil
	}
	out.Containers = slices.Clone(s.Containers)
	stale := ContainerCatalogue().Absent(Stale)
	for i := range out.Containers {
		out.Containers[i].Metrics = stale
		out.Containers[i].Disks = nil
	}
	return &out
}

// Sampler describes the health of the sampling loop itself.
type Sampler struct {
	TickSeconds float64 `json:"tick_seconds"` // how long this tick took
	MissedTicks uint64  `json:"missed_ticks"` // ticks skipped since the start because the loop ran late
	StuckReads  int     `json:"stuck_reads"`  // reads that hang in the kernel now
	// ReadErrors counts the times since the start that a kernel file turned
	// unreadable. A file or process that is merely absent is no error.
	ReadErrors map[Reason]uint64 `json:"read_errors"`
	// FailingCollectors has, by name, the collectors whose reads fail or hang now.
	FailingCollectors map[string]Reason `json:"failing_collectors,omitempty"`
}

// A Node is the machine that the containers run on.
type Node struct {
	Name    string      `json:"name"`
	BootID  string      `json:"boot_id,omitempty"`
	Kernel  string      `json:"kernel,omitempty"`
	Windows []Window    `json:"windows,omitempty"` // shortest first
	Metrics NodeMetrics `json:"-"`
}

// A Window summarises a node's load over its last Seconds.
type Window struct {
	Seconds int     `json:"seconds"`
	CPU     Summary `json:"cpu_total_cores_percent"`
	Memory  Summary `json:"memory_used_percent"`
}

// A Summary describes the samples of one figure in a [Window].
type Summary struct {
	// Coverage is the share of the window, from 0 to 1, for which there are
	// samples. With none, the other fields are unavailable.
	Coverage float64 `json:"coverage"`
	Mean     Value   `json:"mean"`
	StdDev   Value   `json:"stddev"`
	P50      Value   `json:"p50"`
	P95      Value   `json:"p95"`
	P99      Value   `json:"p99"`
	Max      Value   `json:"max"`
}

// A Container is a running container and its figures.
type Container struct {
	Identity
	Source       Source       `json:"source"`
	LimitCgroups LimitCgroups `json:"limit_cgroups,omitzero"`
	// CPUs lists those that its busiest processes may run on, such as "0-3,8". It is
	// read only once the container has been busy, or has waited for a CPU.
	CPUs    string           `json:"cpus,omitempty"`
	Disks   []Disk           `json:"disks,omitempty"`
	Metrics ContainerMetrics `json:"-"`
	Backlog *Backlog         `json:"-"`
	// MemoryNeed is a record's memory_need_bytes, but of only the time since the last tick.
	MemoryNeed Value `json:"-"`
	// CountersStart is set if the counters are older than the container: it runs
	// in a cgroup that was kept from an earlier run, and was made at this time.
	CountersStart time.Time `json:"-"`
}

// A BusyProcess is one of the few processes of a node that use the most CPU, memory or I/O.
type BusyProcess struct {
	Container string `json:"container"` // its ID
	PID       int    `json:"pid"`
	Name      string `json:"name"` // the kernel's, never the arguments
	// CPUPercent leaves out its children. One busy core is 100.
	CPUPercent Value `json:"cpu_per_core_percent"`
	RSSBytes   Value `json:"memory_rss_bytes"`
	// IORate is read only where the container has no I/O figures. It includes the children that the process has waited for.
	IORate Value `json:"io_bytes_per_second,omitzero"`
}

// A Disk is a cgroup's traffic to one block device.
type Disk struct {
	Device     string `json:"device"` // such as "sda", or "8:0" where the name is unknown
	ReadBytes  Value  `json:"read_bytes"`
	WriteBytes Value  `json:"write_bytes"`
	Reads      Value  `json:"reads"`
	Writes     Value  `json:"writes"`
	// Stacked says that the traffic went on to another of the container's disks.
	Stacked bool `json:"stacked,omitempty"`
}

// Source says where a container's figures come from, per resource.
type Source struct {
	CPU    Origin `json:"cpu"`
	Memory Origin `json:"memory"`
}

// An Origin is a kernel interface that figures are read from.
type Origin string

// The origins of figures.
const (
	FromProcfs Origin = "procfs"
	FromCgroup Origin = "cgroup"
)

// A Record is the account of a container that has ended.
type Record struct {
	// Seq numbers the records of a ledger from 1.
	Seq uint64 `json:"seq"`
	// Instance tells this run of the container from every other, across
	// restarts of the container, the agent and the node. It is opaque.
	Instance string `json:"instance"`
	Node     string `json:"node"`
	Identity
	Source Source    `json:"source"`
	Start  time.Time `json:"start,omitzero"` // zero when unknown
	// End is when the container ended or, where that was missed, when it was
	// last seen running.
	End time.Time `json:"end"`
	// Complete is false when the container's last moments may be missing.
	Complete bool            `json:"complete"`
	Metrics  LifetimeMetrics `json:"-"`
}

// An Ending is the gist of a [Record].
type Ending struct {
	ID              string    `json:"id"`
	Runtime         Runtime   `json:"runtime"`
	Name            string    `json:"name,omitempty"`
	App             string    `json:"app,omitempty"`
	Queue           string    `json:"queue,omitempty"`
	End             time.Time `json:"end"`
	ExitCode        Value     `json:"exit_code,omitzero"`
	OOMKills        Value     `json:"oom_kills,omitzero"`
	MemoryPeakBytes Value     `json:"memory_peak_bytes,omitzero"`
}

// Ending returns the gist of r.
func (r *Record) Ending() Ending {
	number := Value{}.Or
	return Ending{r.ID, r.Runtime, r.Name, r.App, r.Queue, r.End, number(r.Metrics.ExitCode), number(r.Metrics.OOMKills), number(r.Metrics.MemoryPeakBytes)}
}

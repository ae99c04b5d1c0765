package monitor

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/metric"
)

// measure sets the figures that a reading gives by itself.
func (r *reading) measure(scale *scale, limits *limits) {
	c, out := r.container, &r.container.current
	if c.life != nil && c.state.Run.Instance != "" && out.Source.CPU != r.source.CPU {
		c.meter.Restart()
	}
	out.Identity, out.Source, out.LimitCgroups = c.target.Identity, r.source, metric.LimitCgroups{}
	f := &out.Metrics
	*f = metric.ContainerMetrics{
		AllocatedVCores:      c.target.AllocatedVCores,
		AllocatedMemoryBytes: c.target.AllocatedMemoryBytes,
		AllocatedGPUs:        c.target.AllocatedGPUs,
	}
	if r.stats != nil {
		fromCgroup(f, r.stats, scale.cpus)
		limits.countThrottling(c, r.stats)
	}
	r.fromTree(f)
	f.MemoryAllocationPercent = derive.Share(f.MemoryFootprintBytes, f.AllocatedMemoryBytes)
}

func fromCgroup(f *metric.ContainerMetrics, s *cgroup.Stats, cpus metric.Value) {
	f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = derive.Seconds(s.CPU.Usage), derive.Seconds(s.CPU.User), derive.Seconds(s.CPU.System)
	f.CPULimitCores = derive.CPULimit(s.CPU.Quota, s.CPU.Cpuset, cpus)
	f.CPUWeight, f.CPUShares = s.CPU.Weight, s.CPU.Shares
	f.CPUQuotaSeconds, f.CPUPeriodSeconds = s.CPU.Own.Quota.Div(metric.Of(1e6)), s.CPU.Own.Period.Div(metric.Of(1e6))

	mem := &s.Memory
	f.MemoryUsageBytes, f.MemoryWorkingSetBytes, f.MemoryFootprintBytes = mem.Usage, mem.WorkingSet, mem.WorkingSet
	f.MemoryRSSBytes, f.MemoryCacheBytes, f.MemorySharedBytes = mem.RSS, mem.Cache, mem.Shared
	f.MemorySlabBytes, f.MemorySwapBytes = mem.Slab, mem.Swap
	// The kernel's mark is read less often than usage, which must not pass it.
	f.MemoryPeakBytes = mem.Peak.Max(mem.Usage).Or(mem.Peak)
	f.MemoryLimitBytes, f.MemoryOwnLimitBytes, f.MemoryLimitHits, f.OOMKills = mem.Limit, mem.OwnLimit, mem.LimitHits, mem.OOMKills

	f.IOReadBytes, f.IOWriteBytes = s.IO.ReadBytes, s.IO.WriteBytes
	f.Processes, f.Threads, f.ThreadsLimit, f.ThreadsRefused = s.Processes, s.Threads, s.ThreadsLimit, s.ThreadsRefused
	f.CPUPressure, f.MemoryPressure, f.IOPressure = s.CPUPressure, s.MemoryPressure, s.IOPressure
}

// fromTree sets the figures that come from a container's processes.
func (r *reading) fromTree(f *metric.ContainerMetrics) {
	f.MemoryVirtualBytes = r.tree.VirtualBytes
	// The tree fills in for the controllers that the cgroup lacks.
	standIn := func(figure *metric.Value, fromTree metric.Value) {
		if *figure == metric.Absent(metric.Unsupported) {
			*figure = fromTree
		}
	}
	standIn(&f.Processes, r.tree.Processes)
	standIn(&f.Threads, r.tree.Threads)
	if r.stats == nil {
		f.IOReadBytes, f.IOWriteBytes = r.tree.ReadBytes.Value(), r.tree.WriteBytes.Value()
	}

	if r.source.CPU == metric.FromProcfs {
		f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = derive.Seconds(r.tree.CPU), derive.Seconds(r.tree.User), derive.Seconds(r.tree.System)
	}
	f.CPUComplete = f.CPUSeconds
	if f.CPUSeconds.Available() {
		f.CPUComplete = metric.Flag(r.source.CPU == metric.FromCgroup || r.tree.Complete)
	}
	if r.source.Memory == metric.FromProcfs {
		f.MemoryRSSBytes, f.MemoryFootprintBytes = r.tree.RSSBytes, r.tree.FootprintBytes
	}
}

// rate sets the figures that compare a running container's reading with those of
// earlier ticks. Began is the first tick.
func (r *reading) rate(scale *scale, began time.Time, interval time.Duration) {
	c, f := r.container, &r.container.current.Metrics
	closed := c.meter.Read(r.cpu(), r.at, interval)
	f.CPUPerCorePercent, f.CPUWindowSeconds = c.meter.Percent, c.meter.Window
	f.CPUTotalCoresPercent, f.CPUYARNCappedPercent, f.CPUVCores = scale.convert(f.CPUPerCorePercent)
	cores := f.CPUPerCorePercent.Div(metric.Of(100))
	f.CPUAllocationPercent = derive.Share(cores.Mul(scale.vcoresPerCore(c.target.Runtime)), f.AllocatedVCores)
	if r.stats != nil {
		f.CPUThrottledPercent = throttledPercent(&c.life.throttling, &r.stats.CPU.Throttling)
	}
	if closed {
		c.life.cpu.Add(f.CPUPerCorePercent)
	}
	f.CPUMax1mPercent, f.MemoryMax1mBytes = c.life.recent.Add(r.at.Sub(began), f.CPUPerCorePercent, f.MemoryFootprintBytes)
	if r.source.Memory == metric.FromProcfs && f.MemoryPeakBytes == metric.Absent(metric.Unsupported) {
		f.MemoryPeakBytes = c.life.memory.Peak.Or(f.MemoryFootprintBytes)
	}
	if !c.state.Run.Start.IsZero() {
		f.StartTimeSeconds = metric.Of(c.state.Run.Start.UnixMilli()).Div(metric.Of(1000))
	}
}

// withhold makes every measured figure of a container unavailable.
func (c *container) withhold(reason metric.Reason) {
	out := &c.current
	out.Identity, out.Disks, out.LimitCgroups = c.target.Identity, nil, metric.LimitCgroups{}
	out.Metrics = metric.ContainerCatalogue().Absent(reason)
	if reason != metric.Gone {
		out.Metrics.AllocatedVCores, out.Metrics.AllocatedMemoryBytes = c.target.AllocatedVCores, c.target.AllocatedMemoryBytes
		out.Metrics.AllocatedGPUs = c.target.AllocatedGPUs
	}
}

package monitor

import (
	"jiffymon/cgroup"
	"jiffymon/metric"
)

// measure sets the figures that a sighting gives by itself.
func (m *Monitor) measure(c *container, s *sighting) {
	out := &c.current
	if out.Source.CPU != "" && out.Source.CPU != s.source.CPU {
		c.meter.restart()
	}
	out.Identity, out.Source, out.LimitCgroups = c.target.Identity, s.source, metric.LimitCgroups{}
	f := &out.Metrics
	*f = metric.ContainerMetrics{
		AllocatedVCores:      c.target.AllocatedVCores,
		AllocatedMemoryBytes: c.target.AllocatedMemoryBytes,
	}
	if s.stats != nil {
		m.fromCgroup(out, s.stats)
		m.countThrottling(c, s.stats)
	}
	fromTree(f, s)
	f.MemoryAllocationPercent = share(f.MemoryFootprintBytes, f.AllocatedMemoryBytes)
}

func (m *Monitor) fromCgroup(out *metric.Container, s *cgroup.Stats) {
	f := &out.Metrics
	f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = seconds(s.CPU.Usage), seconds(s.CPU.User), seconds(s.CPU.System)
	f.CPULimitCores = m.scale.cpuLimit(s.CPU.Quota, s.CPU.Cpuset)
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
	out.Disks = m.disks.describe(m.proc, out.Disks, s.IO.Devices)
	f.Processes, f.Threads, f.ThreadsLimit, f.ThreadsRefused = s.Processes, s.Threads, s.ThreadsLimit, s.ThreadsRefused
	f.CPUPressure, f.MemoryPressure, f.IOPressure = s.CPUPressure, s.MemoryPressure, s.IOPressure
}

// rate sets the figures that compare a tick's sighting with earlier ones.
func (m *Monitor) rate(c *container, s *sighting) {
	f := &c.current.Metrics
	closed := c.meter.read(s.cpu(), s.at, m.shortestWindow())
	f.CPUPerCorePercent, f.CPUWindowSeconds = c.meter.percent, c.meter.window
	f.CPUTotalCoresPercent, f.CPUYARNCappedPercent, f.CPUVCores = m.scale.convert(f.CPUPerCorePercent)
	cores := f.CPUPerCorePercent.Div(metric.Of(100))
	f.CPUAllocationPercent = share(cores.Mul(m.vcoresPerCore(c)), f.AllocatedVCores)
	if s.stats != nil {
		f.CPUThrottledPercent = throttledPercent(&c.throttling, &s.stats.CPU.Throttling)
	}
	if closed {
		c.life.cpu.add(f.CPUPerCorePercent)
	}
	f.CPUMax1mPercent, f.MemoryMax1mBytes = c.recent.add(s.at.Sub(m.began), f.CPUPerCorePercent, f.MemoryFootprintBytes)
	if s.source.Memory == metric.FromProcfs && f.MemoryPeakBytes == metric.Absent(metric.Unsupported) {
		f.MemoryPeakBytes = c.life.memory.Peak.Or(f.MemoryFootprintBytes)
	}
	if !c.life.start.IsZero() {
		f.StartTimeSeconds = metric.Of(c.life.start.UnixMilli()).Div(metric.Of(1000))
	}
	if c.target.Runtime == metric.YARN && c.tree != nil {
		m.yarn.judgeMemory(f, c.tree, s.at)
	}
}

// vcoresPerCore converts cores into the unit of a container's allocation.
func (m *Monitor) vcoresPerCore(c *container) metric.Value {
	if c.target.Runtime != metric.YARN {
		return metric.Of(1)
	}
	_, _, vcores := m.scale.convert(metric.Of(100))
	return vcores
}

// share returns use as a percentage of a limit or reservation. Where there is
// none, that is the reason, whatever is known of the use.
func share(use, limit metric.Value) metric.Value {
	switch {
	case !limit.Available():
		return limit
	case limit == metric.Of(0):
		return metric.Absent(metric.Unlimited)
	}
	return use.PercentOf(limit)
}

// withhold makes every measured figure of a container unavailable.
func (c *container) withhold(reason metric.Reason) {
	out := &c.current
	out.Identity, out.Disks, out.LimitCgroups = c.target.Identity, nil, metric.LimitCgroups{}
	out.Metrics = metric.ContainerCatalogue().Absent(reason)
	if reason != metric.Gone {
		out.Metrics.AllocatedVCores, out.Metrics.AllocatedMemoryBytes = c.target.AllocatedVCores, c.target.AllocatedMemoryBytes
	}
}

package monitor

import (
	"cmp"

	"jiffymon/internal/derive"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// record makes the record of a run that is over.
func (a *advancer) record(c *container) {
	rec := a.summarise(c)
	a.finished.containers++
	if cpu, ok := rec.Metrics.CPUSeconds.Float(); ok {
		a.finished.cpuSeconds += c.life.uncounted(cpu)
	}
	c.life.phase = lifecycle.Gone
	c.life.collected.GPU.Recorded()
	c.life, c.recordedPID, c.recordedEnd = nil, c.target.PID, rec.End
	a.journal.Finished(rec)
}

// addCounts sets the node's counters that outlive containers.
func (a *advancer) addCounts(f *metric.NodeMetrics) {
	f.ContainersOOMKills = metric.Of(a.kills.total)
	f.FinishedContainers, f.FinishedCPUSeconds = metric.Of(a.finished.containers), metric.Of(a.finished.cpuSeconds)
}

// summarise returns the record of a container's run so far.
func (a *advancer) summarise(c *container) metric.Record {
	l, run := c.life, &c.state.Run
	rec := run.Record()
	rec.Node, rec.Identity, rec.Source = a.opts.NodeName, c.target.Identity, c.current.Source
	rec.Parent = cmp.Or(l.parent, rec.Parent)
	f := &rec.Metrics
	if run.Instance == "" { // it was never read
		rec.Source = a.reader.sources(c, nil)
	} else {
		l.memory.Summarise(f)
	}
	if l.treePast == uncertain && run.Source == metric.FromProcfs {
		f.CPUComplete = metric.Flag(false)
	}
	switch {
	case !f.IOReadBytes.Available():
		f.IOComplete = f.IOReadBytes
	case run.Anchor.Inode != 0:
		f.IOComplete = f.IOComplete.Or(metric.Flag(rec.Complete))
	}
	f.ExitCode = c.target.ExitCode.Or(run.Last.ExitCode)
	f.AllocatedVCores = c.target.AllocatedVCores.Or(f.AllocatedVCores)
	f.AllocatedMemoryBytes = c.target.AllocatedMemoryBytes.Or(f.AllocatedMemoryBytes)
	l.collected.GPU.Summarise(f, c.target.AllocatedGPUs)
	f.CPUVCoreSeconds = f.CPUSeconds.Mul(a.scale.vcoresPerCore(c.target.Runtime))

	// A run that no tick caught has its mean for both.
	f.CPUP95Percent, f.CPUPeakPercent = f.CPUMeanPercent, f.CPUMeanPercent
	if l.cpu.Samples > 0 {
		// The ticks may have missed the busy part, but no peak is below the mean.
		f.CPUP95Percent, f.CPUPeakPercent = l.cpu.Quantile(0.95), derive.Higher(l.cpu.Peak, f.CPUMeanPercent)
	}
	f.MemoryByteSeconds = f.MemoryMeanBytes.Mul(f.DurationSeconds)
	// The kernel's mark covers every run that a cgroup has had.
	if f.MemoryPeakBytes == run.Base.MemoryPeakBytes || !f.MemoryPeakBytes.Available() {
		f.MemoryPeakBytes = f.MemoryPeakFootprintBytes
	}
	return rec
}

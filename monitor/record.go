package monitor

import (
	"cmp"
	"time"

	"jiffymon/metric"
)

// endedTotals are the node's counters that outlive containers.
type endedTotals struct{ containers, cpuSeconds, oomKills float64 }

// record turns a container's ended lifetime into its record.
func (m *Monitor) record(c *container) {
	rec := m.draft(c)
	if rec.Instance == "" {
		rec.Instance = m.nameOf(c, time.Now().UnixNano())
	}
	m.ended.containers++
	if cpu, ok := rec.Metrics.CPUSeconds.Float(); ok {
		m.ended.cpuSeconds += c.life.uncounted(cpu)
	}
	c.life.recorded, c.rootSpent = true, c.target.PID != 0
	c.life, c.succeeds = nil, true
	if m.journal.Journal != nil {
		m.journal.changed = true
		m.journal.Finished(rec)
	}
}

// Draft returns the record that a running container would get if it had ended
// at the last sample, so its cpu_complete is that sample's. It is for the
// goroutine that calls [Monitor.Sample].
func (m *Monitor) Draft(id string) (metric.Record, bool) {
	if c := m.byID[id]; c != nil && c.life != nil {
		return m.summarise(c), true
	}
	return metric.Record{}, false
}

// draft returns the record that stands if a container is never read again.
func (m *Monitor) draft(c *container) metric.Record {
	rec := m.summarise(c)
	if !rec.Complete {
		rec.Metrics.CPUComplete = metric.Flag(false)
	}
	return rec
}

// summarise returns the record of a container's lifetime so far.
func (m *Monitor) summarise(c *container) metric.Record {
	l := c.life
	rec := metric.Record{
		Instance: l.instance, Node: m.opts.NodeName, Identity: c.target.Identity, Source: c.current.Source,
		Start: l.start, End: l.end, Complete: l.complete, Metrics: l.last,
	}
	if rec.Parent = cmp.Or(l.parent, rec.Parent); c.running() {
		rec.End = l.seen
	}
	f := &rec.Metrics
	if l.instance == "" {
		*f = metric.LifetimeCatalogue().Absent(metric.Gone)
		rec.Source = m.sources(c, nil)
	}
	for _, def := range m.lifetimeDefs {
		if def.Kind == metric.Counter {
			def.Set(f, def.Get(f).Sub(def.Get(&l.base)).Or(def.Get(f)))
		}
	}
	f.ExitCode = c.target.ExitCode.Or(l.exitStatus)
	f.AllocatedVCores = c.target.AllocatedVCores.Or(f.AllocatedVCores)
	f.AllocatedMemoryBytes = c.target.AllocatedMemoryBytes.Or(f.AllocatedMemoryBytes)
	if !l.start.IsZero() {
		f.DurationSeconds = metric.Of(max(0, rec.End.Sub(l.start).Seconds()))
	}

	f.CPUVCoreSeconds = f.CPUSeconds.Mul(m.vcoresPerCore(c))
	f.CPUMeanPercent = f.CPUSeconds.PercentOf(f.DurationSeconds)
	if rec.End.Equal(l.seen) { // the counters may go on past that
		f.CPUMeanPercent = l.seenCPU.Or(f.CPUSeconds).PercentOf(f.DurationSeconds)
	}
	// A life that no tick caught is its own one sample.
	f.CPUP95Percent, f.CPUPeakPercent = f.CPUMeanPercent, f.CPUMeanPercent
	if l.cpu.Samples > 0 {
		// The ticks may have missed the busy part, but no peak is below the mean.
		f.CPUP95Percent, f.CPUPeakPercent = l.cpu.quantile(0.95), higher(l.cpu.Peak, f.CPUMeanPercent)
	}

	if l.instance != "" {
		f.MemoryPeakFootprintBytes, f.MemoryMeanBytes = l.memory.summary()
		f.MemoryNeedBytes, f.MemoryNeedMaxBytes = l.memory.Need.summary()
	}
	f.MemoryByteSeconds = f.MemoryMeanBytes.Mul(f.DurationSeconds)
	// The kernel's mark covers every run that a cgroup has had.
	if f.MemoryPeakBytes == l.base.MemoryPeakBytes || !f.MemoryPeakBytes.Available() {
		f.MemoryPeakBytes = f.MemoryPeakFootprintBytes
	}
	return rec
}

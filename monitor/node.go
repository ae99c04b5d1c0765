package monitor

import (
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/derive"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A nodeProbe reads the machine itself, on the sweeper's worker.
type nodeProbe struct {
	kernel.Gate
	reader  *procfs.NodeReader
	reading nodeReading
}

// A nodeReading is the machine at one tick.
type nodeReading struct {
	procfs.Node
	facts facts
}

// readNode returns nil if the read hangs.
func (r *reader) readNode() *nodeReading {
	kernel.Sweep(&r.sweeper, []*nodeProbe{&r.node}, func(p *nodeProbe, _ *scratch) {
		before := p.reading.CPU.Online
		p.reading.Node = p.reader.Read()
		if p.reading.CPU.Online != before || time.Since(p.reading.facts.at) > factsAge {
			p.reading.facts = readFacts(r.opts.ProcRoot, r.opts.SysRoot)
		}
	})
	if !r.node.Fresh() {
		return nil
	}
	r.nodeKills = r.node.reading.OOMKills
	return &r.node.reading
}

// A node holds what the machine's figures need from earlier ticks.
type node struct {
	online             metric.Value // at the meters' baseline
	busy, tasks, steal derive.Meter
	busyMark           metric.Value // the highest reading of busy time
	kernel             string

	sampled                 time.Time // the tick before
	cpuSeries, memorySeries derive.Series
}

// derive returns the figures of the machine. Began is the first tick.
func (n *node) derive(r *nodeReading, began time.Time, interval time.Duration) (out metric.Node) {
	f := &out.Metrics
	if r == nil {
		*f = metric.NodeCatalogue().Absent(metric.Stale)
	} else {
		n.kernel = r.facts.kernel
		closed := n.measureCPU(f, r, interval)
		r.measureMemory(f)
		if window, ok := f.CPUWindowSeconds.Float(); ok && closed {
			n.cpuSeries.Add(r.At.Sub(began), time.Duration(window*float64(time.Second)), f.CPUTotalCoresPercent)
		}
		// Unlike a rate, a level says nothing about a long gap before it.
		if !n.sampled.IsZero() {
			n.memorySeries.Add(r.At.Sub(began), min(r.At.Sub(n.sampled), 2*interval), f.MemoryUsedPercent)
		}
		n.sampled = r.At
	}
	out.Kernel, out.Windows = n.kernel, derive.Windows(&n.cpuSeries, &n.memorySeries, time.Since(began))
	return out
}

func (r *nodeReading) cpus() metric.Value { return r.CPU.Online.Or(r.facts.logicalCores) }

// measureCPU reports whether the rates are those of a new window.
func (n *node) measureCPU(f *metric.NodeMetrics, r *nodeReading, interval time.Duration) (closed bool) {
	cpu, at := &r.CPU, r.At
	f.CPULogicalCores = r.cpus()
	f.CPUPhysicalCores = r.facts.physicalCores
	if cpu.Online.Available() && n.online.Available() && cpu.Online != n.online {
		// No one count of CPUs is right for this window.
		n.busy.Restart()
		n.tasks.Restart()
		n.steal.Restart()
	}
	n.online = cpu.Online.Or(n.online)
	closed = n.busy.Read(cpu.Busy, at, interval)
	n.tasks.Read(cpu.Tasks, at, interval)
	n.steal.Read(cpu.Steal, at, interval)

	f.CPUPerCorePercent, f.CPUWindowSeconds = n.busy.Percent, n.busy.Window
	f.CPUTotalCoresPercent = f.CPUPerCorePercent.Div(f.CPULogicalCores)
	f.CPUStealPercent = n.steal.Percent.Div(f.CPULogicalCores)
	// After a migration, some hypervisors report more steal than there was time.
	if steal, ok := f.CPUStealPercent.Float(); ok && steal > 100 {
		f.CPUStealPercent = metric.Absent(metric.Malformed)
	}
	// A counter that steps back would draw a spike in Prometheus.
	n.busyMark = derive.Higher(derive.Seconds(cpu.Busy), n.busyMark)
	f.CPUSeconds = derive.Seconds(cpu.Busy).Max(n.busyMark)
	f.CPUPressure = r.CPUPressure
	return closed
}

func (r *nodeReading) measureMemory(f *metric.NodeMetrics) {
	f.MemoryTotalBytes = r.Memory.Total.Or(r.facts.memoryBytes)
	f.MemoryAvailableBytes = r.Memory.Available
	f.MemoryUsedBytes = r.Memory.Total.Sub(r.Memory.Available).Max(metric.Of(0))
	f.MemoryUsedPercent = f.MemoryUsedBytes.PercentOf(r.Memory.Total)
	f.MemorySwapBytes = r.Memory.SwapTotal.Sub(r.Memory.SwapFree).Max(metric.Of(0))
	f.OOMKills, f.MemoryPressure, f.IOPressure = r.OOMKills, r.MemoryPressure, r.IOPressure
}

// sumContainers sets the node's figures that come from its containers.
func sumContainers(f *metric.NodeMetrics, running []*collect.Container, scale *scale) {
	var cpu, memory metric.Total
	for _, c := range running {
		if c.Parents.CPU == "" {
			cpu.Add(c.Metrics.CPUPerCorePercent)
		}
		if c.Parents.Memory == "" {
			memory.Add(c.Metrics.MemoryFootprintBytes)
		}
	}
	f.Containers = metric.Of(len(running))
	f.ContainersCPUPerCorePercent, f.ContainersCPUMissing = cpu.Partial(), metric.Of(cpu.Missing())
	f.ContainersCPUTotalCoresPercent, f.ContainersCPUYARNCappedPercent, f.ContainersCPUVCores = scale.convert(cpu.Partial())
	f.ContainersMemoryBytes, f.ContainersMemoryMissing = memory.Partial(), metric.Of(memory.Missing())
	// The two sides are different counters read at different moments, so on a
	// node that runs only containers the difference hovers around zero.
	f.OutsideCPUPerCorePercent = f.CPUPerCorePercent.Sub(cpu.Whole()).Max(metric.Of(0))
	f.OutsideMemoryBytes = f.MemoryUsedBytes.Sub(memory.Whole()).Max(metric.Of(0))
}

// sumReservations sets what the node's containers have reserved. A container that no
// scheduler placed reserves nothing, and one whose scheduler has not said is missing.
func sumReservations(f *metric.NodeMetrics, running []*collect.Container, scale *scale) {
	var cpu, memory metric.Total
	add := func(total *metric.Total, reserved metric.Value) {
		if reserved != metric.Absent(metric.Unlimited) {
			total.Add(reserved)
		}
	}
	var hosts map[string]bool // the pods, made only if something may be inside one
	for _, c := range running {
		if c.Parent != "" && hosts == nil && (c.Runtime == metric.YARN || c.Runtime == metric.Slurm) {
			hosts = podIDs(running)
		}
		// What a NodeManager or slurmd in a pod hands out is part of that pod's request.
		if c.Runtime == metric.Kubernetes || (c.Runtime == metric.YARN || c.Runtime == metric.Slurm) && !hosts[c.Parent] {
			add(&cpu, c.Metrics.AllocatedVCores.Div(scale.vcoresPerCore(c.Runtime)))
			add(&memory, c.Metrics.AllocatedMemoryBytes)
		}
	}
	f.CPUReservedCores, f.MemoryReservedBytes = cpu.Partial(), memory.Partial()
}

func podIDs(running []*collect.Container) map[string]bool {
	ids := map[string]bool{}
	for _, c := range running {
		if c.Runtime == metric.Kubernetes {
			ids[c.ID] = true
		}
	}
	return ids
}

package monitor

import (
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A node is the loop's state for the machine itself.
type node struct {
	probe  nodeProbe
	bootID string

	online             metric.Value // at the meters' baseline
	busy, tasks, steal meter
	busyMark           metric.Value // the highest reading of busy time
	oomKills           metric.Value
	kernel             string

	sampled                 time.Time // the tick before
	cpuSeries, memorySeries series
}

// A nodeProbe is the part of a node that the sweeper's worker touches.
type nodeProbe struct {
	kernel.Gate
	reader  *procfs.NodeReader
	reading procfs.Node
	facts   facts
}

func newNode(proc *procfs.FS) *node {
	return &node{probe: nodeProbe{reader: proc.NewNodeReader()}, bootID: metric.Clean(proc.BootID())}
}

func (m *Monitor) readNode(p *nodeProbe, _ *scratch) {
	before := p.reading.CPU.Online
	p.reading = p.reader.Read()
	if p.reading.CPU.Online != before || time.Since(p.facts.at) > factsAge {
		p.facts = readFacts(m.opts.ProcRoot, m.opts.SysRoot)
	}
}

// sampleNode sets the figures of the machine, and the scale for its containers.
func (m *Monitor) sampleNode(out *metric.Node) {
	n, f := m.node, &out.Metrics
	kernel.Sweep(&m.sweeper, []*nodeProbe{&n.probe}, m.readNode)
	if n.probe.Fresh() {
		n.kernel = n.probe.facts.kernel
		closed := n.measureCPU(f, m.shortestWindow())
		n.measureMemory(f)
		n.oomKills = f.OOMKills
		at := n.probe.reading.At
		if window, ok := f.CPUWindowSeconds.Float(); ok && closed {
			n.cpuSeries.add(at.Sub(m.began), time.Duration(window*float64(time.Second)), f.CPUTotalCoresPercent)
		}
		// Unlike a rate, a level says nothing of a long gap before it.
		if !n.sampled.IsZero() {
			n.memorySeries.add(at.Sub(m.began), min(at.Sub(n.sampled), 2*m.opts.Interval), f.MemoryUsedPercent)
		}
		n.sampled = at
		m.scale.cpus = f.CPULogicalCores
		m.yarn.measureNode(f, n.tasks.percent, &n.probe.reading.Memory)
	} else {
		// Containers go on with the last count of CPUs.
		*f = metric.NodeCatalogue().Absent(metric.Stale)
		if m.scale.cpus == (metric.Value{}) {
			m.scale.cpus = f.CPULogicalCores
		}
	}
	m.scale.limitPercent, m.scale.vcores = m.yarn.capacity(m.scale.cpus)
	f.YARNCPULimitPercent, f.VCores = m.scale.limitPercent, m.scale.vcores
	out.Name, out.BootID, out.Kernel = m.opts.NodeName, n.bootID, n.kernel
	out.Windows = windows(&n.cpuSeries, &n.memorySeries, time.Since(m.began))
}

// measureCPU reports whether the rates are those of a new window.
func (n *node) measureCPU(f *metric.NodeMetrics, shortest time.Duration) (closed bool) {
	cpu, at := &n.probe.reading.CPU, n.probe.reading.At
	f.CPULogicalCores = cpu.Online.Or(n.probe.facts.logicalCores)
	f.CPUPhysicalCores = n.probe.facts.physicalCores
	if cpu.Online.Available() && n.online.Available() && cpu.Online != n.online {
		// No one count of CPUs is right for this window.
		n.busy.restart()
		n.tasks.restart()
		n.steal.restart()
	}
	n.online = cpu.Online.Or(n.online)
	closed = n.busy.read(cpu.Busy, at, shortest)
	n.tasks.read(cpu.Tasks, at, shortest)
	n.steal.read(cpu.Steal, at, shortest)

	f.CPUPerCorePercent, f.CPUWindowSeconds = n.busy.percent, n.busy.window
	f.CPUTotalCoresPercent = f.CPUPerCorePercent.Div(f.CPULogicalCores)
	f.CPUStealPercent = n.steal.percent.Div(f.CPULogicalCores)
	// After a migration, some hypervisors report more steal than there was time.
	if steal, ok := f.CPUStealPercent.Float(); ok && steal > 100 {
		f.CPUStealPercent = metric.Absent(metric.Malformed)
	}
	// A counter that steps back would draw a spike in Prometheus.
	n.busyMark = higher(seconds(cpu.Busy), n.busyMark)
	f.CPUSeconds = seconds(cpu.Busy).Max(n.busyMark)
	f.CPUPressure = n.probe.reading.CPUPressure
	return closed
}

func (n *node) measureMemory(f *metric.NodeMetrics) {
	r := &n.probe.reading
	f.MemoryTotalBytes = r.Memory.Total.Or(n.probe.facts.memoryBytes)
	f.MemoryAvailableBytes = r.Memory.Available
	f.MemoryUsedBytes = r.Memory.Total.Sub(r.Memory.Available).Max(metric.Of(0))
	f.MemoryUsedPercent = f.MemoryUsedBytes.PercentOf(r.Memory.Total)
	f.MemorySwapBytes = r.Memory.SwapTotal.Sub(r.Memory.SwapFree).Max(metric.Of(0))
	f.OOMKills, f.MemoryPressure, f.IOPressure = r.OOMKills, r.MemoryPressure, r.IOPressure
}

// sumContainers sets the node's figures that come from its containers.
func (m *Monitor) sumContainers(snap *metric.Snapshot) {
	var cpu, memory metric.Total
	running := 0
	for _, c := range m.containers {
		if !c.shown() || !c.running() {
			continue
		}
		running++
		if c.current.Parents.CPU == "" {
			cpu.Add(c.current.Metrics.CPUPerCorePercent)
		}
		if c.current.Parents.Memory == "" {
			memory.Add(c.current.Metrics.MemoryFootprintBytes)
		}
	}
	f := &snap.Node.Metrics
	f.Containers, f.ContainersOmitted, f.UnmatchedCgroups = metric.Of(running), metric.Of(m.omitted), m.unmatched
	f.DiscoveryGaps = m.discoveryGaps
	f.ContainersCPUPerCorePercent, f.ContainersCPUMissing = cpu.Partial(), metric.Of(cpu.Missing())
	f.ContainersCPUTotalCoresPercent, f.ContainersCPUYARNCappedPercent, f.ContainersCPUVCores = m.scale.convert(cpu.Partial())
	f.ContainersMemoryBytes, f.ContainersMemoryMissing = memory.Partial(), metric.Of(memory.Missing())
	// The two sides are different counters read at different moments, so on a
	// node that runs only containers the difference hovers around zero.
	f.OutsideCPUPerCorePercent = f.CPUPerCorePercent.Sub(cpu.Whole()).Max(metric.Of(0))
	f.OutsideMemoryBytes = f.MemoryUsedBytes.Sub(memory.Whole()).Max(metric.Of(0))

	f.ContainersOOMKills = metric.Of(m.ended.oomKills)
	f.FinishedContainers, f.FinishedCPUSeconds = metric.Of(m.ended.containers), metric.Of(m.ended.cpuSeconds)
}

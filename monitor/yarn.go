package monitor

import (
	"cmp"
	"time"

	"jiffymon/metric"
	"jiffymon/procfs"
)

// yarnNode works out the figures that follow Hadoop's own rules.
type yarnNode struct {
	settings *YARN // nil without YARN

	parent   *probe // the cgroup above the containers, if any
	instance int    // of that, as last read
	meter    meter
}

const mebibyte = 1 << 20

func (m *Monitor) setYARN(settings *YARN) {
	y := &m.yarn
	y.settings = settings
	if y.parent != nil && (settings == nil || settings.Cgroup != y.parent.path) {
		m.sweeper.Retire(y.parent, y.parent.close)
		*y = yarnNode{settings: settings}
	}
	if y.parent == nil && settings != nil && settings.Cgroup != "" {
		y.parent = &probe{path: settings.Cgroup}
	}
}

// followNewYARNTrees starts trees ahead of the next tick, by which a short
// container has gone. Its exits then give its CPU time. Without exit accounting,
// a reading this early would only say that it has used next to none.
func (m *Monitor) followNewYARNTrees() {
	if m.exitAccounting != nil {
		return
	}
	started := false
	for _, c := range m.containers {
		if c.target.Runtime == metric.YARN && c.target.PID != 0 && !c.rooted {
			m.prepareTree(c)
			started = true
		}
	}
	if started {
		m.tracker.Update()
	}
}

// capacity returns L and V.
func (y *yarnNode) capacity(cpus metric.Value) (limitPercent, vcores metric.Value) {
	if y.settings != nil {
		limitPercent, vcores = y.settings.CPULimitPercent, y.settings.VCores
	}
	return cmp.Or(limitPercent, metric.Of(100)), cmp.Or(vcores, cpus)
}

// measureNode gives the node's use as Hadoop's SysInfoLinux would.
func (y *yarnNode) measureNode(f *metric.NodeMetrics, tasksPercent metric.Value, mem *procfs.NodeMemory) {
	if y.settings == nil {
		return
	}
	f.YARNMemoryBytes = y.settings.MemoryBytes
	f.YARNNodeCores = tasksPercent.Div(metric.Of(100))
	// A kernel without these two features has no such memory, nor a line for it.
	total := mem.Total.Sub(cmp.Or(mem.Corrupted, metric.Of(0))).Sub(cmp.Or(mem.HugePages, metric.Of(0)))
	used := total.Sub(mem.Free).Sub(cmp.Or(mem.InactiveFile, mem.Inactive)).Max(metric.Of(0))
	f.YARNNodePhysicalMiB = wholeMiB(used)
	f.YARNNodeVirtualMiB = wholeMiB(used.Add(f.MemorySwapBytes))
}

func wholeMiB(bytes metric.Value) metric.Value { return bytes.Div(metric.Of(mebibyte)).Floor() }

// judgeMemory gives the verdicts of Hadoop's memory check.
func (y *yarnNode) judgeMemory(f *metric.ContainerMetrics, tree *procfs.Tree, now time.Time) {
	if y.settings == nil {
		return
	}
	all := tree.Usage()
	f.YARNSettledRSSBytes, f.YARNSettledVirtualBytes = tree.MemoryOfOlder(now.Add(-y.settings.MonitorInterval))
	limit := f.AllocatedMemoryBytes
	f.YARNOverPhysicalLimit = overLimit(all.RSSBytes, f.YARNSettledRSSBytes, limit)
	f.YARNOverVirtualLimit = overLimit(all.VirtualBytes, f.YARNSettledVirtualBytes, limit.Mul(y.settings.VirtualRatio))
}

// overLimit allows new processes twice the limit, because a JVM that forks
// shows its memory twice for a moment.
func overLimit(all, settled, limit metric.Value) metric.Value {
	excess := all.Sub(limit.Mul(metric.Of(2))).Max(settled.Sub(limit))
	if bytes, ok := excess.Float(); ok {
		return metric.Flag(bytes > 0)
	}
	return excess
}

// sumYARN sets the totals of the NodeManager's heartbeat, and the use of the
// real quota.
func (m *Monitor) sumYARN(snap *metric.Snapshot) {
	y, f := &m.yarn, &snap.Node.Metrics
	if y.settings == nil {
		return
	}
	// Where the NodeManager makes cgroups, those list every container.
	hasCgroups := m.measureQuota(f)
	var vcores, physical, virtual metric.Total
	for i := range snap.Containers {
		if c := &snap.Containers[i]; c.Runtime == metric.YARN {
			hasCgroups = hasCgroups || c.Cgroup != ""
			vcores.Add(c.Metrics.CPUVCores)
			physical.Add(wholeMiB(c.Metrics.MemoryRSSBytes))
			virtual.Add(wholeMiB(c.Metrics.MemoryVirtualBytes))
		}
	}
	f.YARNContainersVCores, f.YARNContainersPhysicalMiB, f.YARNContainersVirtualMiB = vcores.Partial(), physical.Partial(), virtual.Partial()
	f.YARNContainersMissing = metric.Of(max(vcores.Missing(), physical.Missing(), virtual.Missing()))
	withhold := func(reason metric.Reason) {
		absent := metric.Absent(reason)
		f.YARNContainersVCores, f.YARNContainersPhysicalMiB, f.YARNContainersVirtualMiB, f.YARNContainersMissing = absent, absent, absent, absent
	}
	switch {
	case hasCgroups:
	case y.settings.PIDFilesDenied:
		withhold(metric.Denied)
	case y.settings.NoPIDFiles:
		withhold(metric.Unsupported)
	}
}

// measureQuota reports whether it could read the containers' parent cgroup.
func (m *Monitor) measureQuota(f *metric.NodeMetrics) bool {
	y := &m.yarn
	if y.parent == nil {
		return false
	}
	if !y.parent.Busy() {
		y.parent.full = m.slowTurn(0)
	}
	m.sweep(y.parent)
	stats, reason := y.parent.reading()
	if stats == nil {
		if reason == metric.Gone && y.instance == 0 {
			reason = metric.Unsupported // the default executor makes no cgroups
		}
		f.YARNQuotaCores, f.YARNQuotaPercent = metric.Absent(reason), metric.Absent(reason)
		return false
	}
	if y.instance != 0 && y.instance != y.parent.instance {
		y.meter.restart()
	}
	y.instance = y.parent.instance
	y.meter.read(stats.CPU.Usage, stats.CPU.At, m.shortestWindow())
	f.YARNQuotaCores = m.scale.cpuLimit(stats.CPU.Quota, stats.CPU.Cpuset)
	f.YARNQuotaPercent = share(y.meter.percent.Div(metric.Of(100)), f.YARNQuotaCores)
	return true
}

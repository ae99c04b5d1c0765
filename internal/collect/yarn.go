package collect

import (
	"cmp"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// YARN holds the settings of the node's NodeManager.
type YARN struct {
	// CPULimitPercent is percentage-physical-cpu-limit. Left zero, it is 100.
	CPULimitPercent metric.Value
	// VCores is the node's capacity. Left zero, it is the logical CPUs.
	VCores      metric.Value
	MemoryBytes metric.Value
	// VirtualRatio is vmem-pmem-ratio.
	VirtualRatio metric.Value
	// MonitorInterval is the period of Hadoop's own container monitor, after
	// which its memory check takes a process as settled.
	MonitorInterval time.Duration
	// Cgroup is the path of the containers' parent cgroup, if there is one.
	Cgroup string
	// PIDFilesDenied says that containers without a cgroup may be missing from
	// the targets, because their pid files or processes cannot be read.
	PIDFilesDenied bool
	// NoPIDFiles says the same, because no directory of pid files has been found.
	NoPIDFiles bool
}

// yarn works out the figures that follow Hadoop's own rules. All that it reads
// itself is the containers' parent cgroup, which holds YARN's quota.
type yarn struct {
	cgroups *cgroup.FS
	meter   derive.Meter
	metered *cgroup.Group // whose counter the meter has read
}

// parentCgroup is a reading of the containers' parent cgroup.
type parentCgroup struct {
	path   string
	group  *cgroup.Group // nil unless it is open
	reader *cgroup.Reader
	cpu    cgroup.CPU
}

func (p parentCgroup) Close() {
	if p.group != nil {
		p.group.Close()
	}
}

func newYARN(host Host) Runner { return PerNode(Spec{Name: "yarn"}, &yarn{cgroups: host.Cgroups}) }

func (y *yarn) Plan(t *Tick, last parentCgroup) Read[parentCgroup] {
	if t.YARN == nil || t.YARN.Cgroup == "" || y.cgroups == nil {
		return nil
	}
	cgroups, path, full := y.cgroups, t.YARN.Cgroup, t.Turn(SlowPace, 0)
	return func() (next parentCgroup, err error) {
		if last.group != nil && last.path == path && last.read(full) == nil {
			return last, nil
		}
		last.Close() // it was removed, and another may have taken its place
		next = parentCgroup{path: path, reader: new(cgroup.Reader)}
		if next.group, err = cgroups.Group(path, next.reader); err != nil {
			return parentCgroup{}, err
		}
		err = next.read(true)
		return next, err
	}
}

func (p *parentCgroup) read(full bool) error {
	p.reader.Forget()
	stats, err := p.group.Read(p.reader, full)
	if err == nil {
		p.cpu = stats.CPU
	}
	return err
}

func (y *yarn) Add(t *Tick, r Reading[parentCgroup]) {
	if t.YARN == nil {
		return
	}
	if t.NodeReading != nil {
		addSysInfo(t, &t.NodeReading.Memory)
	}
	for _, c := range t.Containers {
		if c.Runtime == metric.YARN && c.Tree != nil {
			addMemoryCheck(t, c)
		}
	}
	y.addQuota(t, r)
	_, noParent := r.Missing()
	addHeartbeat(t, !noParent)
}

// addSysInfo gives the node's use as Hadoop's SysInfoLinux would.
func addSysInfo(t *Tick, mem *procfs.NodeMemory) {
	f := t.Node
	f.YARNMemoryBytes = t.YARN.MemoryBytes
	f.YARNNodeCores = t.NodeUserSystemPercent.Div(metric.Of(100))
	// A kernel without these two features has no such memory, nor a line for it.
	total := mem.Total.Sub(cmp.Or(mem.Corrupted, metric.Of(0))).Sub(cmp.Or(mem.HugePages, metric.Of(0)))
	used := total.Sub(mem.Free).Sub(cmp.Or(mem.InactiveFile, mem.Inactive)).Max(metric.Of(0))
	f.YARNNodePhysicalMiB = wholeMiB(used)
	f.YARNNodeVirtualMiB = wholeMiB(used.Add(f.MemorySwapBytes))
}

func wholeMiB(bytes metric.Value) metric.Value { return bytes.Div(metric.Of(1 << 20)).Floor() }

// addMemoryCheck gives the verdicts of Hadoop's memory check.
func addMemoryCheck(t *Tick, c *Container) {
	f, all := &c.Metrics, c.Tree.Usage()
	f.YARNSettledRSSBytes, f.YARNSettledVirtualBytes = c.Tree.MemoryOfOlder(t.Time.Add(-t.YARN.MonitorInterval))
	limit := f.AllocatedMemoryBytes
	f.YARNOverPhysicalLimit = overLimit(all.RSSBytes, f.YARNSettledRSSBytes, limit)
	f.YARNOverVirtualLimit = overLimit(all.VirtualBytes, f.YARNSettledVirtualBytes, limit.Mul(t.YARN.VirtualRatio))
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

// addQuota gives the quota that the kernel enforces on all containers, and its use.
func (y *yarn) addQuota(t *Tick, r Reading[parentCgroup]) {
	f, parent := t.Node, &r.Value
	if reason, missing := r.Missing(); missing {
		// If it never existed, it is unsupported: the default executor makes no cgroups.
		if reason == metric.Unsupported || reason == metric.Gone {
			reason = metric.Unsupported
			if y.metered != nil && t.YARN.Cgroup != "" {
				reason = metric.Gone
			}
		}
		f.YARNQuotaCores, f.YARNQuotaPercent = metric.Absent(reason), metric.Absent(reason)
		return
	}
	if y.metered != nil && y.metered != parent.group {
		y.meter.Restart()
	}
	y.metered = parent.group
	y.meter.Read(parent.cpu.Usage, parent.cpu.At, t.Interval)
	f.YARNQuotaCores = derive.CPULimit(parent.cpu.Quota, parent.cpu.Cpuset, t.CPUs)
	f.YARNQuotaPercent = derive.Share(y.meter.Percent.Div(metric.Of(100)), f.YARNQuotaCores)
}

// addHeartbeat sets the totals of the NodeManager's heartbeat. Where the
// NodeManager makes cgroups, those list every container. Otherwise the totals
// are known only if the pid files can be read.
func addHeartbeat(t *Tick, hasCgroups bool) {
	var vcores, physical, virtual metric.Total
	for _, c := range t.Containers {
		if c.Runtime == metric.YARN {
			hasCgroups = hasCgroups || c.Cgroup != ""
			vcores.Add(c.Metrics.CPUVCores)
			physical.Add(wholeMiB(c.Metrics.MemoryRSSBytes))
			virtual.Add(wholeMiB(c.Metrics.MemoryVirtualBytes))
		}
	}
	f := t.Node
	f.YARNContainersVCores, f.YARNContainersPhysicalMiB, f.YARNContainersVirtualMiB = vcores.Partial(), physical.Partial(), virtual.Partial()
	f.YARNContainersMissing = metric.Of(max(vcores.Missing(), physical.Missing(), virtual.Missing()))
	withhold := func(reason metric.Reason) {
		absent := metric.Absent(reason)
		f.YARNContainersVCores, f.YARNContainersPhysicalMiB, f.YARNContainersVirtualMiB, f.YARNContainersMissing = absent, absent, absent, absent
	}
	switch {
	case hasCgroups:
	case t.YARN.PIDFilesDenied:
		withhold(metric.Denied)
	case t.YARN.NoPIDFiles:
		withhold(metric.Unsupported)
	}
}

package cgroup

import (
	"bytes"
	"cmp"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// limits are the limits that one cgroup sets, or the tightest along a path.
type limits struct {
	bandwidth               Bandwidth
	cpuset, memory, threads metric.Value
}

func (g *Group) readLimits(r *Reader) {
	own := g.ownLimits(r)
	// The kernel has already applied the ancestors' cpusets. They are not even an upper
	// bound: a partition's CPUs are missing from its ancestors' sets.
	cpus, inner := own.cpuset, g.innerLimits(r)
	own = own.within(inner)
	all := own.within(g.readAncestors(r))

	s := &g.stats
	s.CPU.Cpuset, s.CPU.CpusetOwner = g.effectiveCpuset(r, cmp.Or(inner.cpuset, cpus))
	s.CPU.Own, s.Memory.OwnLimit, s.OwnThreadsLimit = own.bandwidth, own.memory, own.threads
	s.CPU.Quota, s.Memory.Limit, s.ThreadsLimit = all.bandwidth.Cores(), all.memory, all.threads
}

// in reports whether the group is in the hierarchy that has a controller.
func (g *Group) in(controller hierarchy) bool { return g.dirs[g.fs.home(controller)] != "" }

// effectiveCpuset takes the CPU count from the group's own file. It returns how many
// CPUs the group may run on, and the highest ancestor with that same count.
func (g *Group) effectiveCpuset(r *Reader, cpus metric.Value) (_ metric.Value, owner string) {
	if !g.in(cpuset) {
		return metric.Absent(metric.Unsupported), ""
	}
	owner = g.path
	for a := g.parent(r, g.path); a != nil; a = a.parent {
		switch {
		case a.cpuset == metric.Absent(metric.Unsupported):
		case cpus == metric.Absent(metric.Unsupported), cpus == a.cpuset:
			cpus, owner = a.cpuset, a.Path
		default:
			return cpus, owner
		}
	}
	return cpus, owner
}

// within returns the tighter of each limit but the cpuset.
func (l limits) within(outer limits) limits {
	if tighter(l.bandwidth.Cores(), outer.bandwidth.Cores()) != l.bandwidth.Cores() {
		l.bandwidth = outer.bandwidth
	}
	l.memory, l.threads = tighter(l.memory, outer.memory), tighter(l.threads, outer.threads)
	return l
}

// tighter returns the lower of two limits, ignoring one that is unlimited or
// unsupported. If either is unreadable, so is the result.
func tighter(inner, outer metric.Value) metric.Value {
	unset := []metric.Value{metric.Absent(metric.Unlimited), metric.Absent(metric.Unsupported)}
	switch {
	case slices.Contains(unset, outer):
		return inner
	case slices.Contains(unset, inner):
		return outer
	}
	return inner.Min(outer)
}

func (d *directory) ownLimits(r *Reader) (l limits) {
	b := &l.bandwidth
	b.Quota = d.value(r, cpuQuotaFile, cpu, "cpu.cfs_quota_us", "cpu.max", func(data []byte) (quota metric.Value) {
		quota, b.Period = parseBandwidth(data)
		return quota
	})
	switch {
	case !b.Quota.Available():
		b.Period = b.Quota
	case d.fs.home(cpu) == cpu:
		b.Period = d.value(r, cpuPeriodFile, cpu, "cpu.cfs_period_us", "", parseLimit)
	case b.Period == metric.Value{}: // the quota came from a row
		b.Period, _ = d.figureFromRows(r, cpuQuotaFile, unified, "cpu.max", periodKey)
	}

	l.cpuset = d.value(r, cpusetFile, cpuset, "cpuset.effective_cpus", "cpuset.cpus.effective", parseCPUList)
	if l.cpuset == metric.Absent(metric.Unsupported) && d.fs.home(cpuset) == cpuset { // before Linux 3.17
		d.files[cpusetFile].Close()
		l.cpuset = d.value(r, cpusetFile, cpuset, "cpuset.cpus", "", parseCPUList)
		d.files[cpusetFile].Close()
	}
	l.memory = d.value(r, memoryLimitFile, memory, "memory.limit_in_bytes", "memory.max", parseLimit)
	l.threads = d.value(r, threadsLimitFile, pids, "pids.max", "pids.max", parseLimit)
	return l
}

// parseLimit knows each spelling of "no limit": max, -1, and v1's largest
// multiple of the page size, whatever that size is.
func parseLimit(word []byte) metric.Value {
	if n, ok := kernel.Uint(word); ok && n >= kernel.Unlimited || string(word) == "max" || string(word) == "-1" {
		return metric.Absent(metric.Unlimited)
	}
	return parseCount(word)
}

// parseBandwidth parses a quota, and the period that follows it in cpu.max.
func parseBandwidth(data []byte) (quota, period metric.Value) {
	first, rest := kernel.Word(data)
	second, _ := kernel.Word(rest)
	return parseLimit(first), parseCount(second)
}

// parseCPUList counts the CPUs in a list such as "0-3,8". The list is empty in
// a v1 cpuset that has not been set up, which no process can join.
func parseCPUList(list []byte) metric.Value {
	if len(list) == 0 {
		return metric.Absent(metric.Unsupported)
	}
	count := 0
	for span := range bytes.SplitSeq(list, []byte(",")) {
		from, to, isRange := bytes.Cut(span, []byte("-"))
		if !isRange {
			to = from
		}
		first, firstOK := kernel.Int(from)
		last, lastOK := kernel.Int(to)
		if !firstOK || !lastOK || last < first {
			return metric.Absent(metric.Malformed)
		}
		count += last - first + 1
	}
	return metric.Of(count)
}

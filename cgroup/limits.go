package cgroup

import (
	"bytes"
	"cmp"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// limits are the limits that one cgroup sets, or the tightest along a path.
type limits struct {
	bandwidth               Bandwidth
	cpuset, memory, threads metric.Value
}

type limitFiles struct{ quota, period, cpuset, memory, threads kernel.File }

func (l *limitFiles) close() {
	for _, f := range [...]*kernel.File{&l.quota, &l.period, &l.cpuset, &l.memory, &l.threads} {
		f.Close()
	}
}

func (g *Group) readLimits(r *Reader) {
	own := g.fs.readLimits(r, &g.limitFiles, &g.dirs)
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
	for a := g.fs.parent(r, g.path); a != nil; a = a.parent {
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
	unset := func(v metric.Value) bool {
		return v == metric.Absent(metric.Unlimited) || v == metric.Absent(metric.Unsupported)
	}
	switch {
	case unset(outer):
		return inner
	case unset(inner):
		return outer
	}
	return inner.Min(outer)
}

func (f *FS) readLimits(r *Reader, files *limitFiles, dirs *[hierarchyCount]string) (l limits) {
	read := func(file *kernel.File, controller hierarchy, v1, v2 string, parse func([]byte) metric.Value) (v metric.Value) {
		h, name := f.home(controller), v1
		if h == unified {
			name = v2
		}
		if dirs[h] == "" {
			return metric.Absent(metric.Unsupported)
		}
		err := f.root.Read(file, dirs[h], name, &r.buf, func(data []byte) bool {
			v = parse(bytes.TrimSpace(data))
			return v != metric.Absent(metric.Malformed)
		})
		if err != nil {
			return metric.Absent(kernel.Reason(err))
		}
		return v
	}
	var period metric.Value
	quota := read(&files.quota, cpu, "cpu.cfs_quota_us", "cpu.max", func(data []byte) (quota metric.Value) {
		quota, period = parseBandwidth(data)
		return quota
	})
	if f.home(cpu) == cpu && quota.Available() {
		period = read(&files.period, cpu, "cpu.cfs_period_us", "", parseLimit)
	} else if !quota.Available() {
		period = quota
	}
	l.bandwidth = Bandwidth{quota, period}

	l.cpuset = read(&files.cpuset, cpuset, "cpuset.effective_cpus", "cpuset.cpus.effective", parseCPUList)
	if l.cpuset == metric.Absent(metric.Unsupported) && f.home(cpuset) == cpuset { // before Linux 3.17
		files.cpuset.Close()
		l.cpuset = read(&files.cpuset, cpuset, "cpuset.cpus", "", parseCPUList)
		files.cpuset.Close()
	}
	l.memory = read(&files.memory, memory, "memory.limit_in_bytes", "memory.max", parseLimit)
	l.threads = read(&files.threads, pids, "pids.max", "pids.max", parseLimit)
	return l
}

// parseLimit knows each spelling of "no limit": max, -1, and v1's largest
// multiple of the page size, whatever that size is.
func parseLimit(word []byte) metric.Value {
	if n, ok := kernel.Uint(word); ok && n >= 1<<62 || string(word) == "max" || string(word) == "-1" {
		return metric.Absent(metric.Unlimited)
	}
	return kernel.Count(word).Value()
}

// parseBandwidth parses a quota, and the period that follows it in cpu.max.
func parseBandwidth(data []byte) (quota, period metric.Value) {
	first, rest := kernel.Word(data)
	second, _ := kernel.Word(rest)
	return parseLimit(first), kernel.Count(second).Value()
}

// parseCPUList counts the CPUs in a list such as "0-3,8". The list is empty in
// a v1 cpuset that has not been set up, which no process can join.
func parseCPUList(list []byte) metric.Value {
	if len(list) == 0 {
		return metric.Absent(metric.Unsupported)
	}
	count := 0
	for more := true; more; {
		var span []byte
		span, list, more = bytes.Cut(list, []byte(","))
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

package cgroup

import (
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file answers for a cgroup's files from the rows of an [Iterator]. Whatever
// a row cannot answer is read from the file.

// A column is where a row has one figure of a file.
type column struct {
	key   string // empty in a file of one figure
	part  kernel.Part
	index int
	unit  unit
}

// A unit says how a file shows what is in a column.
type unit uint8

const (
	asIs         unit = iota
	fromPages         // as bytes
	microseconds      // of nanoseconds
	clockTicks        // of nanoseconds
)

// periodKey stands for the second figure in cpu.max.
const periodKey = "period"

// columnsV1 returns the figures that rows have of a v1 file.
func columnsV1() map[string][]column {
	return map[string][]column{
		"cpuacct.usage": {{"", kernel.PartCPUV1, kernel.CPUTotal, asIs}},
		"cpuacct.stat": {
			{"user", kernel.PartCPUV1, kernel.CPUUser, clockTicks},
			{"system", kernel.PartCPUV1, kernel.CPUSystem, clockTicks},
		},
		"cpu.stat": {
			{"nr_periods", kernel.PartBandwidth, kernel.BandwidthPeriods, asIs},
			{"nr_throttled", kernel.PartBandwidth, kernel.BandwidthThrottledPeriods, asIs},
			{"throttled_time", kernel.PartBandwidth, kernel.BandwidthThrottled, asIs},
		},
		"cpu.shares":                {{"", kernel.PartBandwidth, kernel.BandwidthWeight, asIs}},
		"cpu.cfs_quota_us":          {{"", kernel.PartBandwidth, kernel.BandwidthQuota, asIs}},
		"cpu.cfs_period_us":         {{"", kernel.PartBandwidth, kernel.BandwidthPeriod, asIs}},
		"cpuset.effective_cpus":     {{"", kernel.PartCpuset, kernel.CpusetCPUs, asIs}},
		"memory.usage_in_bytes":     {{"", kernel.PartMemory, kernel.MemoryUsage, fromPages}},
		"memory.limit_in_bytes":     {{"", kernel.PartMemoryLimit, kernel.LimitMax, fromPages}},
		"memory.max_usage_in_bytes": {{"", kernel.PartMemoryLimit, kernel.LimitPeak, fromPages}},
		"memory.failcnt":            {{"", kernel.PartMemoryLimit, kernel.LimitFailures, asIs}},
		oomControl:                  {{"oom_kill", kernel.PartMemoryLimit, kernel.LimitKills, asIs}},
		"memory.stat": {
			{"total_rss", kernel.PartMemoryStat, kernel.StatAnonymous, asIs},
			{"total_cache", kernel.PartMemoryStat, kernel.StatFile, asIs},
			{"total_shmem", kernel.PartMemoryStat, kernel.StatShared, asIs},
			{"total_inactive_file", kernel.PartMemoryStat, kernel.StatInactiveFile, asIs},
			{"total_swap", kernel.PartMemoryStat, kernel.StatSwap, asIs},
			{"total_pgfault", kernel.PartMemoryStat, kernel.StatFaults, asIs},
			{"total_pgpgout", kernel.PartMemoryStat, kernel.StatUncharges, asIs},
		},
		"pids.current": {{"", kernel.PartPids, kernel.PidsCurrent, asIs}},
		"pids.max":     {{"", kernel.PartPids, kernel.PidsMax, asIs}},
		"pids.events":  {{"max", kernel.PartPids, kernel.PidsRefused, asIs}},
	}
}

// columnsV2 is columnsV1 for the unified hierarchy.
func columnsV2() map[string][]column {
	return map[string][]column{
		"cpu.stat": {
			{"usage_usec", kernel.PartCPUV2, kernel.CPUTotal, microseconds},
			{"user_usec", kernel.PartCPUV2, kernel.CPUUser, microseconds},
			{"system_usec", kernel.PartCPUV2, kernel.CPUSystem, microseconds},
			{"nr_periods", kernel.PartBandwidth, kernel.BandwidthPeriods, asIs},
			{"nr_throttled", kernel.PartBandwidth, kernel.BandwidthThrottledPeriods, asIs},
			{"throttled_usec", kernel.PartBandwidth, kernel.BandwidthThrottled, microseconds},
		},
		"cpu.weight": {{"", kernel.PartBandwidth, kernel.BandwidthWeight, asIs}},
		"cpu.max": {
			{"", kernel.PartBandwidth, kernel.BandwidthQuota, asIs},
			{periodKey, kernel.PartBandwidth, kernel.BandwidthPeriod, asIs},
		},
		"cpuset.cpus.effective": {{"", kernel.PartCpuset, kernel.CpusetCPUs, asIs}},
		"memory.current":        {{"", kernel.PartMemory, kernel.MemoryUsage, fromPages}},
		"memory.max":            {{"", kernel.PartMemoryLimit, kernel.LimitMax, fromPages}},
		"memory.peak":           {{"", kernel.PartMemoryLimit, kernel.LimitPeak, fromPages}},
		"memory.swap.current":   {{"", kernel.PartMemoryLimit, kernel.LimitSwap, fromPages}},
		"memory.events": {
			{"oom_kill", kernel.PartMemoryLimit, kernel.LimitKills, asIs},
			{"oom_group_kill", kernel.PartMemoryLimit, kernel.LimitGroupKills, asIs},
			{"max", kernel.PartMemoryLimit, kernel.LimitHits, asIs},
		},
		"memory.events.local": {{"max", kernel.PartMemoryLimit, kernel.LimitLocalHits, asIs}},
		"memory.stat": {
			{"anon", kernel.PartMemoryStat, kernel.StatAnonymous, asIs},
			{"file", kernel.PartMemoryStat, kernel.StatFile, asIs},
			{"shmem", kernel.PartMemoryStat, kernel.StatShared, asIs},
			{"inactive_file", kernel.PartMemoryStat, kernel.StatInactiveFile, asIs},
			{"slab", kernel.PartMemoryStat, kernel.StatSlab, asIs},
			{"pgfault", kernel.PartMemoryStat, kernel.StatFaults, asIs},
			{"thp_fault_alloc", kernel.PartMemoryStat, kernel.StatHugeFaults, asIs},
			{"pgsteal", kernel.PartMemoryStat, kernel.StatSteals, asIs},
			{"pgsteal_kswapd", kernel.PartMemoryStat, kernel.StatKswapdSteals, asIs},
		},
		"pids.current":      {{"", kernel.PartPids, kernel.PidsCurrent, asIs}},
		"pids.max":          {{"", kernel.PartPids, kernel.PidsMax, asIs}},
		"pids.events":       {{"max", kernel.PartPids, kernel.PidsRefused, asIs}},
		"pids.events.local": {{"max", kernel.PartPids, kernel.PidsLocalRefused, asIs}},
	}
}

// row returns a part's row for the cgroup in a hierarchy, or nil if its files are to be read.
func (d *directory) row(r *Reader, part kernel.Part, h hierarchy) *kernel.CgroupRow {
	if !r.steady || d.inodes[h] == 0 {
		return nil
	}
	return r.sweep.find(part, h, d.inodes[h], &d.places[part])
}

// fromRows sets the values of a file's keys, or reports false and leaves them to the file.
func (d *directory) fromRows(r *Reader, slot file, h hierarchy, name string, keys []string, values []metric.Count) bool {
	if !r.steady || d.inodes[h] == 0 {
		return false
	}
	columns := r.sweep.columns(h)[name]
	var row *kernel.CgroupRow
	part, next := kernel.PartCount, 0
	for i, key := range keys {
		for next < len(columns) && columns[next].key != key { // callers ask in the same order
			next++
		}
		if next == len(columns) {
			return false
		}
		c := &columns[next]
		if c.part != part {
			part, row = c.part, d.row(r, c.part, h)
		}
		if row == nil || row.Columns[c.index] == kernel.Unknown {
			return false
		}
		values[i] = metric.CountOf(d.fs.convert(row.Columns[c.index], c.unit))
	}
	d.files[slot].Close()
	return true
}

func (f *FS) convert(n uint64, u unit) uint64 {
	switch u {
	case fromPages:
		return n * f.pageSize
	case microseconds:
		return n / microsecond
	case clockTicks:
		return n / f.root.Tick
	}
	return n
}

// figureFromRows is fromRows for one figure, which may be a limit.
func (d *directory) figureFromRows(r *Reader, slot file, h hierarchy, name, key string) (_ metric.Value, ok bool) {
	var v [1]metric.Count
	if !d.fromRows(r, slot, h, name, []string{key}, v[:]) {
		return metric.Value{}, false
	}
	if n, _ := v[0].Uint(); n >= kernel.Unlimited {
		return metric.Absent(metric.Unlimited), true
	}
	return v[0].Value(), true
}

// hasNoRow reports whether a part was read and the cgroup is not in it, as when
// it lacks the controller.
func (d *directory) hasNoRow(r *Reader, part kernel.Part, h hierarchy) bool {
	return r.steady && d.row(r, part, h) == nil && r.sweep.passes[part][h].current
}

// isLeaf reports whether a part's row shows the cgroup to have no descendants.
func (d *directory) isLeaf(r *Reader, part kernel.Part, h hierarchy) bool {
	row := d.row(r, part, h)
	return row != nil && row.Descendants == 0
}

// parentInodes returns the inodes of the cgroup's parent, as far as rows have them.
func (d *directory) parentInodes(r *Reader) (inodes [hierarchyCount]uint64) {
	for _, part := range [...]kernel.Part{kernel.PartCPUV1, kernel.PartCPUV2, kernel.PartBandwidth, kernel.PartMemory, kernel.PartPids, kernel.PartCpuset} {
		if h := d.fs.hierarchyOf(part); inodes[h] == 0 {
			if row := d.row(r, part, h); row != nil {
				inodes[h] = row.ParentInode
			}
		}
	}
	return inodes
}

// cpuPart returns the part that has the CPU time of the group's anchor.
func (g *Group) cpuPart() (_ kernel.Part, ok bool) {
	if g.anchor == cpuacct {
		return kernel.PartCPUV1, true
	}
	return kernel.PartCPUV2, g.anchor == unified
}

// isSteady reports whether the round's rows show the group to go on running, or to
// stay empty. Only files are read when it starts or ends, since there the order
// of the reads matters, and when it was made after the rows.
func (g *Group) isSteady(r *Reader) bool {
	part, counted := g.cpuPart()
	if !counted || r.sweep.iterator == nil {
		return false
	}
	row := r.sweep.find(part, g.anchor, g.Inode(), &g.places[part])
	if row == nil || row.Columns[kernel.CPUTotal] < microsecond {
		return false
	}
	if !g.stats.Empty {
		return row.Populated != 0
	}
	before, _ := g.stats.CPU.Usage.Uint()
	return row.Populated == 0 && row.Columns[kernel.CPUTotal]/microsecond == before/microsecond
}

// rowTime returns when the row with the group's CPU time was made.
func (g *Group) rowTime(r *Reader) time.Time {
	part, _ := g.cpuPart()
	return r.sweep.passes[part][g.anchor].began.Add(time.Duration(g.row(r, part, g.anchor).Columns[kernel.CPUAt]))
}

func (g *Group) readPressure(r *Reader) {
	s := &g.stats
	row := g.row(r, kernel.PartPressure, unified)
	for i, p := range [...]*metric.Pressure{&s.CPUPressure, &s.MemoryPressure, &s.IOPressure} {
		f := &g.files[cpuPressureFile+file(i)]
		if row == nil {
			*p = g.fs.root.ReadPressure(f, g.dirs[unified], [...]string{"cpu.pressure", "memory.pressure", "io.pressure"}[i], &r.buf)
			continue
		}
		f.Close()
		c := row.Columns[i*kernel.PressureColumns:]
		seconds := func(column int) metric.Value { return metric.Of(c[column] / microsecond).Div(metric.Of(1e6)) }
		p.Some, p.Full, p.Recent = seconds(kernel.PressureSome), seconds(kernel.PressureFull), metric.Of(c[kernel.PressureRecent]).Div(metric.Of(100))
	}
}

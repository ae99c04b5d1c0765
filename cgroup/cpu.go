package cgroup

import (
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

const microsecond = uint64(time.Microsecond)

func (g *Group) readCPUUsage(r *Reader) {
	g.stats.CPU.At = kernel.Timed(func() { g.readCPUTotal(r) })
}

// readCPUTotal reads the total, and on v2 all that the same file holds.
func (g *Group) readCPUTotal(r *Reader) {
	c := &g.stats.CPU
	if g.anchor != unified {
		if g.anchor == cpuacct {
			c.Usage = g.count(r, cpuUsageFile, cpuacct, "cpuacct.usage")
		}
		return
	}
	// The first three keys are there even without the cpu controller.
	var v [6]metric.Count
	g.keys(r, cpuUsageFile, unified, "cpu.stat",
		[]string{"usage_usec", "user_usec", "system_usec", "nr_periods", "nr_throttled", "throttled_usec"}, v[:])
	c.Usage, c.User, c.System = v[0].Times(microsecond), v[1].Times(microsecond), v[2].Times(microsecond)
	if g.fs.home(cpu) == unified {
		c.Periods, c.ThrottledPeriods, c.Throttled = v[3], v[4], v[5].Times(microsecond)
	}
}

// readCPUDetail reads what v1 keeps apart from the total.
func (g *Group) readCPUDetail(r *Reader, full bool) {
	c := &g.stats.CPU
	if g.anchor == cpuacct {
		var v [2]metric.Count
		g.keys(r, cpuSplitFile, cpuacct, "cpuacct.stat", []string{"user", "system"}, v[:])
		tick := uint64(g.fs.tick)
		c.User, c.System = v[0].Times(tick), v[1].Times(tick)
	}
	// Without a quota there are no periods.
	if g.fs.home(cpu) == cpu && (full || c.Own.Quota != metric.Absent(metric.Unlimited)) {
		c.Throttling, _ = g.fs.readThrottling(r, &g.files[cpuThrottleFile], g.dirs[cpu], "cpu.stat")
	}
}

// readThrottling reads cpu.stat or cpu.stat.local in a directory that may be "".
func (f *FS) readThrottling(r *Reader, file *kernel.File, dir, name string) (_ Throttling, usage metric.Count) {
	if dir == "" {
		return Throttling{}, usage
	}
	key, unit := "throttled_time", uint64(1)
	if f.home(cpu) == unified {
		key, unit = "throttled_usec", microsecond
	}
	var v [4]metric.Count
	f.root.ReadKeys(file, dir, name, &r.buf, []string{"nr_periods", "nr_throttled", key, "usage_usec"}, v[:])
	return Throttling{v[0], v[1], v[2].Times(unit)}, v[3].Times(microsecond)
}

// withholdUnaccountedCPU makes a CPU time of zero unsupported if the group's processes
// have joined it only in hierarchies other than cpuacct.
func (g *Group) withholdUnaccountedCPU() {
	s := &g.stats
	elsewhere := !s.Empty && s.Processes == metric.Of(0)
	g.unaccounted = g.anchor == cpuacct && !g.anchored && (elsewhere || g.unaccounted && s.Empty)
	if g.unaccounted {
		none := metric.NoCount(metric.Unsupported)
		s.CPU.Usage, s.CPU.User, s.CPU.System = none, none, none
	}
}

func (g *Group) readCPUWeight(r *Reader) {
	if g.fs.home(cpu) == unified {
		g.stats.CPU.Weight = g.count(r, cpuWeightFile, unified, "cpu.weight").Value()
	} else {
		g.stats.CPU.Shares = g.count(r, cpuWeightFile, cpu, "cpu.shares").Value()
	}
}

package cgroup

import (
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

const microsecond = uint64(time.Microsecond)

// readCPUUsage reads the total, and on v2 all that the same file holds.
func (g *Group) readCPUUsage(r *Reader) {
	c := &g.stats.CPU
	c.At = kernel.Timed(func() {
		switch g.anchor {
		case cpuacct:
			c.Usage = g.count(r, cpuUsageFile, cpuacct, "cpuacct.usage")
		case unified:
			// The first three keys are there even without the cpu controller.
			var v [6]metric.Count
			g.keys(r, cpuUsageFile, unified, "cpu.stat",
				[]string{"usage_usec", "user_usec", "system_usec", "nr_periods", "nr_throttled", "throttled_usec"}, v[:])
			c.Usage, c.User, c.System = v[0].Times(microsecond), v[1].Times(microsecond), v[2].Times(microsecond)
			if g.fs.home(cpu) == unified {
				c.Throttling = Throttling{v[3], v[4], v[5].Times(microsecond)}
			}
		}
	})
}

// readCPUDetail reads what v1 keeps apart from the total.
func (g *Group) readCPUDetail(r *Reader, full bool) {
	c := &g.stats.CPU
	if g.anchor == cpuacct {
		var v [2]metric.Count
		g.keys(r, cpuSplitFile, cpuacct, "cpuacct.stat", []string{"user", "system"}, v[:])
		c.User, c.System = v[0].Times(g.fs.root.Tick), v[1].Times(g.fs.root.Tick)
	}
	// Without a quota there are no periods.
	if g.fs.home(cpu) == cpu && (full || c.Own.Quota != metric.Absent(metric.Unlimited)) {
		c.Throttling, _ = g.readThrottling(r, cpuThrottleFile, "cpu.stat")
	}
}

// readThrottling reads cpu.stat or cpu.stat.local.
func (d *directory) readThrottling(r *Reader, slot file, name string) (_ Throttling, usage metric.Count) {
	h, key, unit := d.fs.home(cpu), "throttled_time", uint64(1)
	if h == unified {
		key, unit = "throttled_usec", microsecond
	}
	var v [4]metric.Count
	d.keys(r, slot, h, name, []string{"nr_periods", "nr_throttled", key, "usage_usec"}, v[:])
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

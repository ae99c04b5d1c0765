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
	var v [6]metric.Count
	switch g.anchor {
	case cpuacct:
		if g.fromRows(r, cpuUsageFile, cpuacct, "cpuacct.usage", []string{""}, v[:1]) {
			c.At, c.Usage = g.rowTime(r), v[0]
		} else {
			c.At = kernel.Timed(func() { c.Usage = g.count(r, cpuUsageFile, cpuacct, "cpuacct.usage") })
		}
	case unified:
		// The first three keys are there even without the cpu controller.
		keys := []string{"usage_usec", "user_usec", "system_usec", "nr_periods", "nr_throttled", "throttled_usec"}
		if g.fs.home(cpu) != unified || g.hasNoRow(r, kernel.PartBandwidth, unified) {
			keys = keys[:3]
		}
		if g.fromRows(r, cpuUsageFile, unified, "cpu.stat", keys, v[:]) {
			c.At = g.rowTime(r)
		} else {
			c.At = kernel.Timed(func() { g.keys(r, cpuUsageFile, unified, "cpu.stat", keys, v[:len(keys)]) })
		}
		c.Usage, c.User, c.System = v[0].Times(microsecond), v[1].Times(microsecond), v[2].Times(microsecond)
		if g.fs.home(cpu) == unified {
			c.Throttling = Throttling{v[3], v[4], v[5].Times(microsecond)}
		}
	default:
		c.At = time.Now()
	}
}

// keepSplitRising keeps user and system time from falling below an earlier reading.
// The kernel does that for the readings of its files, but knows nothing of rows.
func (c *CPU) keepSplitRising(userBefore, systemBefore metric.Count) {
	user, known := c.User.Uint()
	system, _ := c.System.Uint()
	leastUser, knownBefore := userBefore.Uint()
	leastSystem, _ := systemBefore.Uint()
	switch total := user + system; {
	case !known || !knownBefore || !c.System.Value().Available() || user >= leastUser && system >= leastSystem:
	case total >= leastUser+leastSystem:
		system = min(max(system, leastSystem), total-leastUser)
		c.User, c.System = metric.CountOf(total-system), metric.CountOf(system)
	case c.Usage.Since(metric.CountOf(leastUser + leastSystem)).Available(): // each part is rounded down; v1's total can be reset
		c.User, c.System = userBefore, systemBefore
	}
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
	keys := []string{"usage_usec", "nr_periods", "nr_throttled", key}
	var v [4]metric.Count
	if h == unified {
		d.keys(r, slot, h, name, keys, v[:])
	} else {
		d.keys(r, slot, h, name, keys[1:], v[1:])
	}
	return Throttling{v[1], v[2], v[3].Times(unit)}, v[0].Times(microsecond)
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

package cgroup

import "jiffymon/metric"

// readMemory reads usage and, if that changed or force is set, its breakdown.
// memory.stat costs the kernel seven times what usage does.
func (g *Group) readMemory(r *Reader, force bool) {
	m := &g.stats.Memory
	v2 := g.fs.home(memory) == unified
	before := m.Usage
	if v2 {
		m.Usage = g.count(r, memoryUsageFile, unified, "memory.current").Value()
	} else {
		m.Usage = g.count(r, memoryUsageFile, memory, "memory.usage_in_bytes").Value()
	}
	if m.Usage == before && !force {
		return
	}

	var v [6]metric.Count
	if v2 {
		g.keys(r, memoryStatFile, unified, "memory.stat", []string{"anon", "file", "shmem", "inactive_file", "slab", "pgfault"}, v[:])
		m.Slab = v[4].Value()
	} else {
		g.keys(r, memoryStatFile, memory, "memory.stat",
			[]string{"total_rss", "total_cache", "total_shmem", "total_inactive_file", "total_swap", "total_pgfault"}, v[:])
		m.Swap = v[4].Value()
	}
	m.RSS, m.Cache, m.Shared, m.Faults = v[0].Value(), v[1].Value(), v[2].Value(), v[5].Value()
	m.WorkingSet = m.Usage.Sub(v[3].Value()).Max(metric.Of(0))
}

// readMemoryHistory reads the figures that change seldom.
func (g *Group) readMemoryHistory(r *Reader) {
	m := &g.stats.Memory
	if g.fs.home(memory) == unified {
		m.Swap = g.count(r, memorySwapFile, unified, "memory.swap.current").Value()
		m.Peak = g.count(r, memoryPeakFile, unified, "memory.peak").Value()
	} else {
		m.Peak = g.count(r, memoryPeakFile, memory, "memory.max_usage_in_bytes").Value()
	}
}

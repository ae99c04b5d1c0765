package cgroup

import "jiffymon/metric"

// readMemory reads usage and, if that changed or force is set, its breakdown.
// memory.stat costs the kernel seven times what usage does.
func (g *Group) readMemory(r *Reader, force bool) {
	m := &g.stats.Memory
	before := m.Usage
	m.Usage = g.value(r, memoryUsageFile, memory, "memory.usage_in_bytes", "memory.current", parseCount)
	if m.Usage == before && !force {
		return
	}

	var v [9]metric.Count
	zero := metric.Of(0)
	if g.fs.home(memory) == unified {
		g.keys(r, memoryStatFile, unified, "memory.stat",
			[]string{"anon", "file", "shmem", "inactive_file", "slab", "pgfault", "thp_fault_alloc", "pgsteal", "pgsteal_kswapd"}, v[:])
		// A huge page spans one page table, whose entries take 8 bytes.
		m.Slab, m.Faults = v[4].Value(), v[5].Value().Add(v[6].Value().Or(zero).Mul(metric.Of(g.fs.pageSize/8)))
		m.Reclaims = v[7].Value().Sub(v[8].Value().Or(zero)) // kswapd acts for the node, not for a limit
	} else {
		g.keys(r, memoryStatFile, memory, "memory.stat",
			[]string{"total_rss", "total_cache", "total_shmem", "total_inactive_file", "total_swap", "total_pgfault", "total_pgpgout"}, v[:7])
		m.Swap, m.Faults, m.Uncharges = v[4].Value(), v[5].Value(), v[6].Value()
	}
	m.RSS, m.Cache, m.Shared = v[0].Value(), v[1].Value(), v[2].Value()
	m.WorkingSet = m.Usage.Sub(v[3].Value()).Max(metric.Of(0))
}

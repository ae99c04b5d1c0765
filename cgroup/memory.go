package cgroup

import (
	"os"

	"jiffymon/metric"
)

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

	var v [9]metric.Count
	zero := metric.Of(0)
	if v2 {
		g.keys(r, memoryStatFile, unified, "memory.stat",
			[]string{"anon", "file", "shmem", "inactive_file", "slab", "pgfault", "thp_fault_alloc", "pgsteal", "pgsteal_kswapd"}, v[:])
		// A huge page spans one page table, whose entries take 8 bytes.
		m.Slab, m.Faults = v[4].Value(), v[5].Value().Add(v[6].Value().Or(zero).Mul(metric.Of(os.Getpagesize()/8)))
		m.Reclaims = v[7].Value().Sub(v[8].Value().Or(zero)) // kswapd acts for the node, not for a limit
	} else {
		g.keys(r, memoryStatFile, memory, "memory.stat",
			[]string{"total_rss", "total_cache", "total_shmem", "total_inactive_file", "total_swap", "total_pgfault", "total_pgpgout"}, v[:7])
		m.Swap, m.Faults, m.Uncharges = v[4].Value(), v[5].Value(), v[6].Value()
	}
	m.RSS, m.Cache, m.Shared = v[0].Value(), v[1].Value(), v[2].Value()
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

package cgroup

import "jiffymon/metric"

// readReclaimsV1 counts how often the group ran into a memory limit, its own or
// an ancestor's. v1's memory.stat has no count of reclaim, so this takes extra
// reads. They are made only for a group with page cache to lose, and between
// full reads only if it is near its limit or its cache has just shrunk.
func (g *Group) readReclaimsV1(r *Reader, cacheBefore metric.Value, full bool) {
	const leastCache = 16 << 20
	m := &g.stats.Memory
	before, _ := cacheBefore.Float()
	now, _ := m.Cache.Float()
	fill, limited := m.Usage.Div(m.Limit).Float()
	if g.fs.home(memory) != memory || !limited || max(before, now) < leastCache {
		return
	}
	if !full && fill < 0.9 && now > 0.9*before {
		return
	}

	m.Reclaims = metric.Of(0)
	add := func(dir string) {
		// If memory and swap have the same limit, only the second file counts.
		for _, name := range [...]string{"memory.failcnt", "memory.memsw.failcnt"} {
			m.Reclaims = m.Reclaims.Add(g.fs.root.ReadCount(nil, dir, name, &r.buf).Value().Or(metric.Of(0)))
		}
	}
	if m.OwnLimit.Available() {
		add(g.dirs[memory])
	}
	for _, a := range g.stats.Ancestors {
		if a.Memory.Limit.Available() {
			add(g.fs.mounts[memory] + a.Path)
		}
	}
}

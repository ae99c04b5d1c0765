package cgroup

import (
	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file counts what limits have done: OOM kills, hits and refused forks.

const oomControl = "memory.oom_control"

func (g *Group) readEvents(r *Reader) {
	s, m := &g.stats, &g.stats.Memory
	before := m.OOMKills
	if g.fs.home(memory) == unified {
		m.OOMKills, m.LimitHits = g.readMemoryEvents(r)
		m.OOMKills = m.OOMKills.Max(before).Or(m.OOMKills) // it dips in the midst of a group kill
	} else {
		m.OOMKills = g.subtreeCount(r, &g.killsBelow, memoryEventsFile, kernel.PartMemoryLimit, oomControl, "oom_kill")
		// Without a limit the count stands still, so the file need not be held.
		if m.OwnLimit.Available() {
			m.LimitHits = g.localLimitHits(r)
		} else if !g.readInFull {
			m.LimitHits = g.localLimitHits(r)
			g.files[memoryHitsFile].Close()
		}
	}

	switch h := g.fs.home(pids); {
	case !s.ThreadsLimit.Available():
		s.ThreadsRefused = s.ThreadsLimit
	// On v2 from Linux 6.11, pids.events includes the descendants.
	case h == unified && !g.isLeaf(r, kernel.PartPids, h) && r.buf.Exists(g.dirs[h], "pids.events.local"):
		s.ThreadsRefused = g.key(r, threadsEventsFile, h, "pids.events", "max").Value()
	default:
		s.ThreadsRefused = g.subtreeCount(r, &g.refusalsBelow, threadsEventsFile, kernel.PartPids, "pids.events", "max")
	}
}

// localLimitHits returns how often usage ran into the group's own memory limit.
func (g *Group) localLimitHits(r *Reader) metric.Value {
	if g.fs.home(memory) == memory {
		return g.count(r, memoryHitsFile, memory, "memory.failcnt").Value()
	}
	hits := g.key(r, memoryHitsFile, unified, "memory.events.local", "max")
	if hits == metric.NoCount(metric.Unsupported) { // before Linux 5.3
		hits = g.key(r, memoryEventsFile, unified, "memory.events", "max")
	}
	return hits.Value()
}

// readMemoryEvents returns the processes killed in a v2 subtree, and how often
// its limits were hit.
func (d *directory) readMemoryEvents(r *Reader) (kills, hits metric.Value) {
	var v [3]metric.Count
	d.keys(r, memoryEventsFile, unified, "memory.events", []string{"oom_kill", "oom_group_kill", "max"}, v[:])
	kills, groups := v[0].Value(), v[1].Value()
	if n, _ := v[0].Uint(); n > 1 && !groups.Available() { // before Linux 5.17
		groups = d.fs.root.ReadCount(nil, d.dirs[unified], "memory.oom.group", &r.buf).Value()
	}
	return kernel.Victims(kills, groups), v[2].Value()
}

// A descendantSum adds up a count that the kernel keeps only in the cgroup where
// the event happened, and discards with that cgroup.
type descendantSum struct {
	last, next map[string]uint64 // by directory; zeros are left out
	total      uint64
}

// subtreeCount returns such a count for the group and every descendant ever seen.
func (g *Group) subtreeCount(r *Reader, below *descendantSum, slot file, part kernel.Part, name, key string) metric.Value {
	h := g.fs.hierarchyOf(part)
	own := g.key(r, slot, h, name, key).Value()
	if !own.Available() {
		return own
	}
	if g.isLeaf(r, part, h) {
		clear(below.last)
		return own.Add(metric.Of(below.total))
	}
	clear(below.next)
	var rise uint64
	err := r.descend(g.dirs[h], 0, func(dir string) error {
		var v [1]metric.Count
		err := g.readOptional(r, dir, name, func(data []byte) bool { return kernel.ParseKeys(data, []string{key}, v[:]) })
		if n, _ := v[0].Uint(); n > 0 {
			if below.next == nil {
				below.next = map[string]uint64{}
			}
			below.next[dir] = n
			rise += n - min(n, below.last[dir])
		}
		return err
	})
	if err == nil { // else the last sum stands
		below.last, below.next, below.total = below.next, below.last, below.total+rise
	}
	return own.Add(metric.Of(below.total))
}

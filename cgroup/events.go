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
		m.OOMKills, m.LimitHits = g.fs.readMemoryEvents(r, &g.files[memoryEventsFile], g.dirs[unified])
		m.OOMKills = m.OOMKills.Max(before).Or(m.OOMKills) // it dips in the midst of a group kill
	} else {
		m.OOMKills = g.subtreeCount(r, &g.killsBelow, memoryEventsFile, memory, oomControl, "oom_kill")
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
	case r.buf.Exists(g.dirs[h], "pids.events.local"): // on v2 from Linux 6.11, pids.events includes the descendants
		s.ThreadsRefused = g.key(r, threadsEventsFile, h, "pids.events", "max").Value()
	default:
		s.ThreadsRefused = g.subtreeCount(r, &g.refusalsBelow, threadsEventsFile, h, "pids.events", "max")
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
//
// Under memory.oom.group the kernel kills a victim and then every process of
// its cgroup. That includes the victim again, and it is counted both times.
func (f *FS) readMemoryEvents(r *Reader, file *kernel.File, dir string) (kills, hits metric.Value) {
	var v [3]metric.Count
	f.root.ReadKeys(file, dir, "memory.events", &r.buf, []string{"oom_kill", "oom_group_kill", "max"}, v[:])
	kills, groups := v[0].Value(), v[1].Value()
	if n, _ := v[0].Uint(); n > 1 && !groups.Available() { // before Linux 5.17
		groups = f.root.ReadCount(nil, dir, "memory.oom.group", &r.buf).Value()
	}
	// A victim that exits at once is counted only once, but each group kill has a victim.
	return kills.Sub(groups).Max(groups.Min(kills)).Or(kills), v[2].Value()
}

// A descendantSum adds up a count that the kernel keeps only in the cgroup where
// the event happened, and discards with that cgroup.
type descendantSum struct {
	last, next map[string]uint64 // by directory; zeros are left out
	total      uint64
}

// subtreeCount returns such a count for the group and every descendant ever seen.
func (g *Group) subtreeCount(r *Reader, below *descendantSum, slot file, h hierarchy, name, key string) metric.Value {
	own := g.key(r, slot, h, name, key).Value()
	if !own.Available() {
		return own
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

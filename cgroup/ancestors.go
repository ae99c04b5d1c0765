package cgroup

import (
	"cmp"
	"path"
	"time"

	"jiffymon/metric"
)

// An ancestor is one round's reading of a cgroup above some groups.
type ancestor struct {
	Ancestor
	limits
	parent *ancestor
	inodes [hierarchyCount]uint64 // as far as rows have them
}

// parent returns the reading of the parent of the cgroup, whose path is name. It is
// nil for the root.
func (d *directory) parent(r *Reader, name string) *ancestor {
	if name == "/" {
		return nil
	}
	name = name[:len(path.Dir(name))] // the same string, without a copy
	a := r.ancestors[name]
	if a == nil {
		g := Group{directory: d.fs.directory(name)}
		g.inodes = d.parentInodes(r)
		a = g.readAsAncestor(r, name)
		a.parent = g.parent(r, name)
		if r.ancestors == nil {
			r.ancestors = map[string]*ancestor{}
		}
		r.ancestors[name] = a
	}
	return a
}

func (g *Group) readAsAncestor(r *Reader, name string) *ancestor {
	defer g.close()
	f := g.fs
	a := &ancestor{limits: g.ownLimits(r), inodes: g.inodes}
	a.Path, a.At, a.Quota = name, time.Now(), a.bandwidth.Cores()

	a.Memory = unused(a.memory)
	if a.memory.Available() {
		g.readMemory(r, true)
		a.Memory.Used, a.Memory.Refused = g.stats.Memory.WorkingSet, g.localLimitHits(r)
	}
	a.Threads = unused(a.threads)
	if a.threads.Available() {
		a.Threads.Used = g.count(r, threadsFile, f.home(pids), "pids.current").Value()
		// Before Linux 6.11, and on v1, a refusal counts only in the cgroup that forked.
		a.Threads.Refused = g.key(r, threadsEventsFile, f.home(pids), "pids.events.local", "max").Value()
	}
	return a
}

// unused returns a limit whose use has not been read.
func unused(limit metric.Value) SharedLimit { return SharedLimit{limit, limit, limit, limit} }

// setOthers sets Others to Used minus a cgroup's own use. If the cgroup lacks the
// controller, its use is unknown and nothing is subtracted.
func (l *SharedLimit) setOthers(own metric.Value) {
	l.Others = l.Used.Sub(cmp.Or(own, metric.Of(0))).Max(metric.Of(0))
}

// readAncestors fills stats.Ancestors, and returns the tightest of their limits.
func (g *Group) readAncestors(r *Reader) (tightest limits) {
	s := &g.stats
	s.Ancestors = s.Ancestors[:0]
	for a := g.parent(r, g.path); a != nil; a = a.parent {
		shared, l := a.Ancestor, a.limits
		// If the cgroup is not in a controller's hierarchy, its processes are in another
		// cgroup there, and the limits along this path do not apply.
		if !g.in(cpu) {
			shared.Quota, l.bandwidth = metric.Value{}, Bandwidth{}
		}
		if !g.in(memory) {
			shared.Memory, l.memory = SharedLimit{}, metric.Value{}
		}
		if !g.in(pids) {
			shared.Threads, l.threads = SharedLimit{}, metric.Value{}
		}
		if tightest = tightest.within(l); shared.Quota.Available() {
			g.noteQuota(a)
		}
		if shared.Quota.Available() || l.memory.Available() || l.threads.Available() {
			shared.Memory.setOthers(s.Memory.WorkingSet)
			shared.Threads.setOthers(s.Threads)
			s.Ancestors = append(s.Ancestors, shared)
		}
	}
	return tightest
}

// noteQuota adds an ancestor to those whose throttling is read at every tick.
func (g *Group) noteQuota(a *ancestor) {
	dir := g.quotaDirs[a.Path]
	if dir == nil {
		dir = new(g.fs.directory(a.Path))
		if g.quotaDirs == nil {
			g.quotaDirs = map[string]*directory{}
		}
		g.quotaDirs[a.Path] = dir
	}
	for h, inode := range a.inodes { // a cgroup cannot be removed before its descendants
		dir.inodes[h] = cmp.Or(inode, dir.inodes[h])
	}
}

// readAncestorThrottling reads how much the ancestors' quotas have throttled,
// and the time that this has cost the group itself.
func (g *Group) readAncestorThrottling(r *Reader, full bool) {
	s := &g.stats
	belowQuota := false
	for i := range s.Ancestors {
		a := &s.Ancestors[i]
		if !a.Quota.Available() {
			continue
		}
		dir := g.quotaDirs[a.Path]
		a.Throttling, a.Usage = dir.readThrottling(r, cpuThrottleFile, "cpu.stat")
		switch {
		case g.anchor == cpuacct:
			a.Usage = dir.count(r, cpuUsageFile, cpuacct, "cpuacct.usage")
		case g.anchor == unified && g.fs.home(cpu) != unified:
			a.Usage = dir.key(r, cpuSplitFile, unified, "cpu.stat", "usage_usec").Times(microsecond)
		}
		belowQuota = true
	}
	// Older kernels lack the file, so only a full read looks for it.
	if local := &s.CPU.ThrottledLocal; belowQuota && full || *local != metric.NoCount(metric.Unsupported) {
		throttling, _ := g.readThrottling(r, cpuLocalFile, "cpu.stat.local")
		*local = throttling.Throttled
	}
}

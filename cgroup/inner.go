package cgroup

import (
	"cmp"

	"jiffymon/metric"
)

// innerName is the child in which crun runs a container of Podman or CRI-O. The
// limits are set there, and the kernel counts throttling nowhere else.
const innerName = "container"

// An inner is that child, if its parent holds no other process or child.
type inner struct {
	directory // in no hierarchy if there is no such child

	// These are kept after the child is removed, which happens just before its parent is.
	limits     limits
	throttling Throttling
}

// setInner says whether the group has an inner.
func (g *Group) setInner(present bool) {
	in := &g.inner
	if !present {
		in.close()
		in.dirs, in.limits = [hierarchyCount]string{}, limits{}
		return
	}
	for h, dir := range g.dirs {
		if dir != "" && in.dirs[h] == "" {
			in.dirs[h] = dir + "/" + innerName
		}
	}
}

func (g *Group) innerLimits(r *Reader) limits {
	in := &g.inner
	now := in.ownLimits(r)
	in.limits = limits{
		bandwidth: cmp.Or(now.bandwidth, in.limits.bandwidth), cpuset: cmp.Or(now.cpuset, in.limits.cpuset),
		memory: cmp.Or(now.memory, in.limits.memory), threads: cmp.Or(now.threads, in.limits.threads),
	}
	return in.limits
}

// addInnerThrottling raises the group's throttling counters to its inner's.
func (g *Group) addInnerThrottling(r *Reader) {
	in := &g.inner
	throttling, _ := in.readThrottling(r, cpuThrottleFile, "cpu.stat")
	in.throttling.raise(throttling)
	g.stats.CPU.raise(in.throttling)
}

func (t *Throttling) raise(to Throttling) {
	raise(&t.Periods, to.Periods)
	raise(&t.ThrottledPeriods, to.ThrottledPeriods)
	raise(&t.Throttled, to.Throttled)
}

// onlyInnerCopied reports whether only the group's inner has files. That happens in
// a copy that was made from the paths in /proc/PID/cgroup.
func (g *Group) onlyInnerCopied(r *Reader) bool {
	return !r.buf.Exists(g.Dir(), "cgroup.procs") && r.buf.Exists(g.Dir(), innerName+"/cgroup.procs")
}

// raise lifts a count to at least to. An unsupported count is replaced, and one that
// is unavailable for another reason is left.
func raise(c *metric.Count, to metric.Count) {
	if *c == metric.NoCount(metric.Unsupported) && to.Value().Available() || to.Since(*c).Available() {
		*c = to
	}
}

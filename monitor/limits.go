package monitor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file finds the limit that binds each container, among its own and those
// that it shares with its neighbours.

// limits holds the cgroups that set a limit above a container.
type limits struct {
	containers *registry
	journal    *lifecycle.Journal
	owners     map[string]*limitOwner // by path
	seq        uint64                 // of the tick
	cpus       metric.Value           // online
}

// A limitOwner is a cgroup that sets a limit on the containers below it.
type limitOwner struct {
	name    string // its path, cleaned
	seq     uint64 // of the last tick at which it had a container
	reading cgroup.Ancestor

	throttling [2]metric.Count // see throttledPercent
	members    int             // the outermost containers below it
	cpu        metric.Total    // the sum of their per-core percentages
	metrics    metric.LimitMetrics
}

// gather merges what a tick's readings of containers say about their ancestors.
func (l *limits) gather(seq uint64, cpus metric.Value) {
	l.seq, l.cpus = seq, cpus
	for _, c := range l.containers.all {
		stats, _ := c.probe.result()
		if stats == nil || c.released() {
			continue
		}
		for i := range stats.Ancestors {
			l.merge(&stats.Ancestors[i])
		}
	}
	maps.DeleteFunc(l.owners, func(_ string, o *limitOwner) bool { return o.seq != l.seq })
	l.countMembers()
}

func (l *limits) merge(a *cgroup.Ancestor) {
	o := l.owners[a.Path]
	if o == nil {
		o = &limitOwner{name: metric.Clean(a.Path)}
		l.owners[a.Path] = o
	}
	if o.seq != l.seq {
		*o = limitOwner{name: o.name, seq: l.seq, reading: *a, throttling: o.throttling}
	}
	// On v1 a container sees only the hierarchies that it is in.
	newer, older := *a, o.reading
	if newer.At.Before(older.At) {
		newer, older = older, newer
	}
	o.reading = cgroup.Ancestor{
		Path: a.Path, At: newer.At, Quota: cmp.Or(newer.Quota, older.Quota), Throttling: cmp.Or(a.Throttling, o.reading.Throttling),
		Memory: cmp.Or(newer.Memory, older.Memory), Threads: cmp.Or(newer.Threads, older.Threads),
	}
}

// quotasOver yields the owners of a quota that c's use is to be added to: its
// own cgroup, and those above unless a container in between includes it.
func (l *limits) quotasOver(c *container, stats *cgroup.Stats) func(func(*limitOwner) bool) {
	return func(yield func(*limitOwner) bool) {
		if o := l.owners[c.target.CgroupPath]; o != nil && !yield(o) {
			return
		}
		for i := range stats.Ancestors {
			a, host := &stats.Ancestors[i], l.containers.byID[c.target.Parent]
			if host != nil && within(host.target.CgroupPath, a.Path) {
				return
			}
			if o := l.owners[a.Path]; o != nil && a.Quota.Available() && !yield(o) {
				return
			}
		}
	}
}

// within reports whether a cgroup is at or below another.
func within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(outer, "/"))
	return ok && path != "" && (rest == "" || rest[0] == '/')
}

// A binding is the limit that leaves a container the least room.
type binding struct {
	owner         string
	room, percent metric.Value // what the container may use, and how full the limit is
}

// ownBinding starts from a container's own limit, which may not be set.
func (c *container) ownBinding(use, limit metric.Value) binding {
	b := binding{room: limit, percent: derive.Share(use, limit)}
	if limit.Available() {
		b.owner = c.target.Cgroup
	}
	return b
}

// consider takes an outer limit if it leaves less room. Of two that are about
// equal the inner is the one to raise: a pod's limit is the sum of its
// containers', though its sandbox takes a little of it.
func (b *binding) consider(owner string, use, others, limit metric.Value) {
	room := limit.Sub(others).Max(metric.Of(0)).Or(limit)
	ratio, comparable := room.Div(b.room).Float()
	if limit.Available() && (b.owner == "" || comparable && ratio < 0.98) {
		*b = binding{owner, room, derive.Share(use.Add(others), limit)}
	}
}

// result returns the binding limit, unless one that could not be read may be tighter.
func (b *binding) result(tightest metric.Value) (owner string, percent metric.Value) {
	if !tightest.Available() {
		return "", tightest
	}
	return b.owner, b.percent
}

// bind sets the containers' figures that depend on whose limit binds, and returns
// the figures of the limits themselves.
func (l *limits) bind() (all []metric.Limit) {
	l.containers.eachReading(func(c *container, stats *cgroup.Stats) {
		for o := range l.quotasOver(c, stats) {
			o.cpu.Add(c.current.Metrics.CPUPerCorePercent)
		}
	})
	for _, o := range l.owners {
		o.measure()
		all = append(all, metric.Limit{Cgroup: o.name, Metrics: o.metrics})
	}
	slices.SortFunc(all, func(a, b metric.Limit) int { return cmp.Compare(a.Cgroup, b.Cgroup) })
	l.containers.eachReading(l.bindCPU)
	l.containers.eachReading(l.bindMemoryAndThreads)
	for _, c := range l.containers.all {
		if c.running() {
			c.inheritLimits()
		}
	}
	return all
}

func (o *limitOwner) measure() {
	a := &o.reading
	o.metrics = metric.LimitMetrics{
		CPULimitCores: a.Quota, CPULimitPercent: derive.Share(o.cpu.Partial().Div(metric.Of(100)), a.Quota),
		CPUPeriods: a.Quota, CPUThrottledPeriods: a.Quota, CPUThrottledSeconds: a.Quota, CPUThrottledPercent: a.Quota,

		MemoryLimitBytes: a.Memory.Limit, MemoryLimitPercent: derive.Share(a.Memory.Used, a.Memory.Limit), MemoryLimitHits: a.Memory.Refused,
		ThreadsLimit: a.Threads.Limit, ThreadsLimitPercent: derive.Share(a.Threads.Used, a.Threads.Limit), ThreadsRefused: a.Threads.Refused,
	}
	if f := &o.metrics; a.Quota.Available() {
		f.CPUPeriods, f.CPUThrottledPeriods, f.CPUThrottledSeconds = a.Periods.Value(), a.ThrottledPeriods.Value(), derive.Seconds(a.Throttled)
		f.CPUThrottledPercent = throttledPercent(&o.throttling, &a.Throttling)
	}
}

// throttledPercent returns the share of the periods since a baseline in which a
// quota throttled, and moves the baseline on.
func throttledPercent(baseline *[2]metric.Count, now *cgroup.Throttling) metric.Value {
	periods, throttled := now.Periods.Since(baseline[0]), now.ThrottledPeriods.Since(baseline[1])
	*baseline = [2]metric.Count{now.Periods, now.ThrottledPeriods}
	if periods == metric.Of(0) {
		return periods // it did not run, so it was not throttled
	}
	return throttled.PercentOf(periods)
}

func (l *limits) bindCPU(c *container, stats *cgroup.Stats) {
	f := &c.current.Metrics
	cores, quota := f.CPUPerCorePercent.Div(metric.Of(100)), stats.CPU.Own.Cores()
	b := c.ownBinding(cores, derive.CPULimit(quota, stats.CPU.Cpuset, l.cpus))
	if b.room.Available() && b.room != quota {
		b.owner = metric.Clean(stats.CPU.CpusetOwner)
	}
	for i := range stats.Ancestors {
		a := &stats.Ancestors[i]
		o := l.owners[a.Path]
		if o == nil || !c.sharesQuota(a, stats, o) {
			continue
		}
		others := o.cpu.Partial().Div(metric.Of(100)).Sub(cores).Max(metric.Of(0))
		// A quota that throttles is the one that binds, whatever room the means leave.
		inner, _ := f.CPUThrottledPercent.Or(metric.Of(0)).Float()
		switch outer, _ := o.metrics.CPUThrottledPercent.Float(); {
		case outer > inner && cores != metric.Of(0):
			b, f.CPUThrottledPercent = binding{}, o.metrics.CPUThrottledPercent
		case inner > 0:
			continue
		case f.CPUThrottledPercent == metric.Absent(metric.Unsupported):
			f.CPUThrottledPercent = o.metrics.CPUThrottledPercent.Min(metric.Of(0))
		}
		b.consider(o.name, cores, others, a.Quota)
	}
	c.current.LimitCgroups.CPU, f.CPULimitPercent = b.result(f.CPULimitCores)
}

func (l *limits) bindMemoryAndThreads(c *container, stats *cgroup.Stats) {
	f, owners := &c.current.Metrics, &c.current.LimitCgroups
	// Where a tree stands in, its use is already among the ancestors' Others.
	used := cmp.Or(stats.Memory.WorkingSet, metric.Of(0))
	memory, threads := c.ownBinding(f.MemoryFootprintBytes, stats.Memory.OwnLimit), c.ownBinding(f.Threads, stats.OwnThreadsLimit)
	for i := range stats.Ancestors {
		a := &stats.Ancestors[i]
		if o := l.owners[a.Path]; o != nil {
			memory.consider(o.name, used, a.Memory.Others, a.Memory.Limit)
			threads.consider(o.name, cmp.Or(stats.Threads, metric.Of(0)), a.Threads.Others, a.Threads.Limit)
		}
	}
	owners.Memory, f.MemoryLimitPercent = memory.result(f.MemoryLimitBytes)
	owners.PIDs, f.ThreadsLimitPercent = threads.result(f.ThreadsLimit)
}

// inheritLimits gives a container that has no cgroup for a resource the limit of
// the one that its processes are in.
func (c *container) inheritLimits() {
	f, owners, none := &c.current.Metrics, &c.current.LimitCgroups, metric.Absent(metric.Unsupported)
	if host := c.hostOf(cgroup.CPUTime); host != nil && f.CPULimitCores == none {
		from := &host.current.Metrics
		owners.CPU, f.CPULimitCores, f.CPULimitPercent = host.current.LimitCgroups.CPU, from.CPULimitCores, from.CPULimitPercent
		f.CPUThrottledPercent = from.CPUThrottledPercent
	}
	if host := c.hostOf(cgroup.MemoryUse); host != nil && f.MemoryLimitBytes == none {
		from := &host.current.Metrics
		owners.Memory, f.MemoryLimitBytes, f.MemoryLimitPercent = host.current.LimitCgroups.Memory, from.MemoryLimitBytes, from.MemoryLimitPercent
	}
	if host := c.hostOf(cgroup.Tasks); host != nil && f.ThreadsLimit == none {
		from := &host.current.Metrics
		owners.PIDs, f.ThreadsLimit, f.ThreadsLimitPercent = host.current.LimitCgroups.PIDs, from.ThreadsLimit, from.ThreadsLimitPercent
	}
}

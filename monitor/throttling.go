package monitor

import (
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file divides the throttling of an ancestor's quota among the containers
// below it, by their use of CPU. The kernel counts it only with the ancestor.
// Each container's ratio of throttled periods is then the quota's, and a sum
// over containers counts the quota once.

// A quotaShare is a container's part of its ancestors' throttling.
type quotaShare struct {
	instance int // of the probe

	// The previous reading.
	at        time.Time
	usage     metric.Count
	own       cgroup.Throttling
	ancestors []cgroup.Ancestor

	weighed float64 // its demand at the last tick

	// What is added to the counters of its own cgroup. Unsupported while it has
	// never been below a quota.
	periods, throttledPeriods, seconds metric.Value
}

// demand returns the container's weight among its neighbours: the cores that it
// has used since the previous reading or, without one, all its CPU time.
func (q *quotaShare) demand(cpu *cgroup.CPU, firstTick bool) float64 {
	demand := cpu.Usage.Since(q.usage).Div(metric.Of(int64(cpu.At.Sub(q.at))))
	if firstTick {
		demand = derive.Seconds(cpu.Usage)
	}
	f, _ := demand.Or(metric.Of(0)).Float()
	return f
}

// weighQuotas adds up the demand below each quota.
func (l *limits) weighQuotas() {
	for _, c := range l.containers.all {
		stats, _ := c.probe.result()
		if stats == nil || stats.Empty && !c.running() || c.released() {
			c.quota.weighed = 0
			continue
		}
		c.quota.weighed = c.quota.demand(&stats.CPU, l.seq == 1)
		for o := range l.quotasOver(c, stats) {
			o.members++
			o.demand += c.quota.weighed
		}
	}
}

// sharesQuota reports whether an ancestor's quota can hold a container back. It
// cannot if the container has it alone, and has a quota that is no larger.
func (c *container) sharesQuota(a *cgroup.Ancestor, stats *cgroup.Stats, o *limitOwner) bool {
	slack, both := a.Quota.Sub(stats.CPU.Own.Cores()).Float()
	alone := o == nil || o.members <= 1 && c.target.Parent == ""
	return a.Quota.Available() && (!both || slack < 0 || !alone)
}

// countThrottling sets a container's counters of throttling.
func (l *limits) countThrottling(c *container, stats *cgroup.Stats) {
	q, cpu, f := &c.quota, &stats.CPU, &c.current.Metrics
	f.CPUPeriods, f.CPUThrottledPeriods, f.CPUThrottledSeconds = cpu.Periods.Value(), cpu.ThrottledPeriods.Value(), derive.Seconds(cpu.Throttled)
	if q.instance != c.probe.instance {
		l.startQuotaShare(c, stats)
	}
	l.advanceQuotaShare(c, stats)
	q.at, q.usage, q.own = cpu.At, cpu.Usage, cpu.Throttling
	q.ancestors = append(q.ancestors[:0], stats.Ancestors...)

	add := func(own *metric.Value, shared metric.Value) {
		if shared.Available() && *own == metric.Absent(metric.Unsupported) {
			*own = metric.Of(0) // its parent has not handed it the cpu controller
		}
		*own = own.Add(shared).Or(*own)
	}
	add(&f.CPUPeriods, q.periods)
	add(&f.CPUThrottledPeriods, q.throttledPeriods)
	if local := derive.Seconds(cpu.ThrottledLocal); local.Available() {
		// The kernel's own figure covers every quota, and needs no dividing.
		own := f.CPUThrottledSeconds.Or(metric.Of(0))
		f.CPUThrottledSeconds = local.Max(own)
		q.seconds = f.CPUThrottledSeconds.Sub(own)
	} else {
		add(&f.CPUThrottledSeconds, q.seconds)
	}
}

// startQuotaShare decides what part of the ancestors' past is a new instance's.
func (l *limits) startQuotaShare(c *container, stats *cgroup.Stats) {
	q, f := &c.quota, &c.current.Metrics
	*q = quotaShare{instance: c.probe.instance, weighed: q.weighed}
	switch saved := l.journal.Saved(c.target.ID, c.anchor()); {
	case saved != nil:
		q.restore(saved.Quota)
	case c.state.Baseline != (lifecycle.Baseline{}): // its next run starts from the counters that an earlier agent had
		surplus := func(before, own metric.Value) metric.Value {
			return metric.Value{}.Or(before.Sub(own.Or(metric.Of(0))).Max(metric.Of(0)))
		}
		before := &c.state.Baseline.Figures
		q.periods, q.throttledPeriods = surplus(before.CPUPeriods, f.CPUPeriods), surplus(before.CPUThrottledPeriods, f.CPUThrottledPeriods)
		q.seconds = surplus(before.CPUThrottledSeconds, f.CPUThrottledSeconds)
	case l.seq == 1: // containers that are older than the agent divide the past; a later one had no part in it
		zero := metric.CountOf(0)
		q.own = cgroup.Throttling{Periods: zero, ThrottledPeriods: zero, Throttled: zero}
		// An agent without a checkpoint may divide it otherwise than the last one
		// did, and Prometheus would take the difference for a burst.
		stateless := l.journal.Stateless()
		for _, a := range stats.Ancestors {
			if o := l.owners[a.Path]; !stateless || o == nil || o.members <= 1 {
				q.ancestors = append(q.ancestors, cgroup.Ancestor{Path: a.Path, Throttling: q.own})
			}
		}
	}
}

// A throttlingRise is how far a quota's counters moved between two readings.
type throttlingRise struct{ periods, throttledPeriods, seconds float64 }

func riseOf(now, before *cgroup.Throttling) throttlingRise {
	rise := func(now, before metric.Count) float64 {
		f, _ := now.Since(before).Or(metric.Of(0)).Float()
		return f
	}
	return throttlingRise{
		rise(now.Periods, before.Periods), rise(now.ThrottledPeriods, before.ThrottledPeriods), rise(now.Throttled, before.Throttled) / 1e9,
	}
}

// advanceQuotaShare adds the container's part of what the most throttled
// ancestor has counted since the previous reading, beyond its own counts.
func (l *limits) advanceQuotaShare(c *container, stats *cgroup.Stats) {
	q := &c.quota
	var worst *cgroup.Ancestor
	var shared throttlingRise
	for i := range stats.Ancestors {
		a := &stats.Ancestors[i]
		if !a.Periods.Value().Available() || !c.sharesQuota(a, stats, l.owners[a.Path]) {
			continue
		}
		var rise throttlingRise
		if j := slices.IndexFunc(q.ancestors, func(b cgroup.Ancestor) bool { return b.Path == a.Path }); j >= 0 {
			rise = riseOf(&a.Throttling, &q.ancestors[j].Throttling)
		}
		if worst == nil || rise.throttledPeriods > shared.throttledPeriods {
			worst, shared = a, rise
		}
	}
	if worst == nil {
		return
	}
	own := riseOf(&stats.CPU.Throttling, &q.own)
	part := q.part(l.owners[worst.Path], q.demand(&stats.CPU, l.seq == 1))
	grow := func(counter *metric.Value, by float64) {
		*counter = counter.Or(metric.Of(0)).Add(metric.Of(max(0, by)))
	}
	if stats.CPU.Own.Quota.Available() {
		shared.periods = 0 // its own quota counts the periods in which it has work
	}
	grow(&q.periods, part*shared.periods)
	grow(&q.throttledPeriods, part*(shared.throttledPeriods-own.throttledPeriods))
	grow(&q.seconds, part*shared.seconds)
}

// part returns the container's fraction of the demand below a quota. Between
// ticks its neighbours have not been read, and their last demand stands.
func (q *quotaShare) part(o *limitOwner, demand float64) float64 {
	if o == nil {
		return 1
	}
	if all := max(0, o.demand-q.weighed) + demand; all > 0 {
		return demand / all
	}
	return 1 / float64(max(1, o.members))
}

package monitor

import (
	"slices"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file divides the throttling of an ancestor's quota among the containers
// below it. The kernel counts it only with the ancestor. A container gets the
// fraction that it has of the ancestor's CPU time, so it needs no reading of its
// neighbours. Each container's ratio of throttled periods is then the quota's,
// and a sum over containers counts the quota once.

// A quotaShare is a container's part of its ancestors' throttling.
type quotaShare struct {
	generation int // of the probe

	// The reading up to which the throttling has been divided.
	usage     metric.Count
	own       cgroup.Throttling
	ancestors []cgroup.Ancestor

	// What is added to the counters of its own cgroup. Unsupported while it has
	// never been below a quota.
	periods, throttledPeriods, seconds metric.Value
	backlog                            *metric.Backlog
}

// countMembers counts the containers below each quota.
func (l *limits) countMembers() {
	for _, c := range l.containers.all {
		if stats, _ := c.probe.result(); stats != nil && (!stats.Empty || c.running()) {
			for o := range l.quotasOver(c, stats) {
				o.members++
			}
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
	withPast := q.generation != c.probe.generation && l.startQuotaShare(c, stats)
	if l.advanceQuotaShare(c, stats) {
		q.usage, q.own, q.ancestors = cpu.Usage, cpu.Throttling, append(q.ancestors[:0], stats.Ancestors...)
	}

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
	// The last agent may have divided the past otherwise, and Prometheus would take
	// the difference for a burst.
	if withPast && q.periods.Available() && l.journal.HasStore() {
		q.backlog = &metric.Backlog{CPUPeriods: f.CPUPeriods, CPUThrottledPeriods: f.CPUThrottledPeriods}
		if !cpu.ThrottledLocal.Value().Available() {
			q.backlog.CPUThrottledSeconds = f.CPUThrottledSeconds
		}
	}
}

// startQuotaShare sets where a new instance's share starts from. It reports
// whether the share includes throttling from before the agent started.
func (l *limits) startQuotaShare(c *container, stats *cgroup.Stats) (withPast bool) {
	q, f := &c.quota, &c.current.Metrics
	*q = quotaShare{generation: c.probe.generation}
	switch saved := l.journal.Saved(c.target.ID, c.anchor()); {
	case saved != nil && saved.Quota != nil:
		q.restore(saved.Quota)
		return true
	case c.state.Baseline != (lifecycle.Baseline{}): // its next run starts from the counters that an earlier agent had
		surplus := func(before, own metric.Value) metric.Value {
			return metric.Value{}.Or(before.Sub(own.Or(metric.Of(0))).Max(metric.Of(0)))
		}
		before := &c.state.Baseline.Figures
		q.periods, q.throttledPeriods = surplus(before.CPUPeriods, f.CPUPeriods), surplus(before.CPUThrottledPeriods, f.CPUThrottledPeriods)
		q.seconds = surplus(before.CPUThrottledSeconds, f.CPUThrottledSeconds)
	case !l.journal.Witnessed(c.born):
		zero := metric.CountOf(0)
		q.usage, q.own = zero, cgroup.Throttling{Periods: zero, ThrottledPeriods: zero, Throttled: zero}
		for _, a := range stats.Ancestors {
			from := cgroup.Ancestor{Path: a.Path, Throttling: q.own, Usage: zero}
			if saved, ok := l.journal.SavedQuota(a.Path); ok { // its neighbours have what came before
				from = restoreQuota(saved)
			}
			q.ancestors = append(q.ancestors, from)
		}
		return true
	}
	return false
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
// ancestor has counted since the last division, beyond its own counts. It reports
// false if the division has to wait: the kernel counts a period at its end, so a
// short stretch can hold CPU time and no period, or a period and no CPU time.
func (l *limits) advanceQuotaShare(c *container, stats *cgroup.Stats) bool {
	q := &c.quota
	var worst, before *cgroup.Ancestor
	var shared throttlingRise
	for i := range stats.Ancestors {
		a := &stats.Ancestors[i]
		if !a.Periods.Value().Available() || !c.sharesQuota(a, stats, l.owners[a.Path]) {
			continue
		}
		last := &cgroup.Ancestor{}
		if j := slices.IndexFunc(q.ancestors, func(b cgroup.Ancestor) bool { return b.Path == a.Path }); j >= 0 {
			last = &q.ancestors[j]
		}
		if rise := riseOf(&a.Throttling, &last.Throttling); worst == nil || rise.throttledPeriods > shared.throttledPeriods {
			worst, before, shared = a, last, rise
		}
	}
	if worst == nil {
		return true
	}
	used := worst.Usage.Since(before.Usage)
	wait := worst.Periods == before.Periods || used == metric.Of(0) && worst.Usage != metric.CountOf(0)
	part, known := stats.CPU.Usage.Since(q.usage).Div(used).Min(metric.Of(1)).Float()
	switch owner := l.owners[worst.Path]; {
	case wait:
		part = 0
	case !known && owner != nil: // on v1 a cgroup may have no count of CPU time
		part = 1 / float64(max(1, owner.members))
	}
	own := riseOf(&stats.CPU.Throttling, &q.own)
	if stats.CPU.Own.Quota.Available() {
		shared.periods = 0 // its own quota counts the periods in which it has work
	}
	grow := func(counter *metric.Value, by float64) {
		*counter = counter.Or(metric.Of(0)).Add(metric.Of(max(0, by)))
	}
	grow(&q.periods, part*shared.periods)
	grow(&q.throttledPeriods, part*(shared.throttledPeriods-own.throttledPeriods))
	grow(&q.seconds, part*shared.seconds)
	return !wait
}

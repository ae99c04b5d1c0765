package diagnose

import (
	"cmp"
	"math"
	"slices"

	"jiffymon/metric"
)

// This file tells three reasons for which a container waits for CPU apart: a quota,
// its neighbours, and the hypervisor.

const (
	// leastWait is the share of time below which a wait is of no account.
	leastWait = 0.02
	// longWait is the share that counts however busy the container and its CPUs were.
	longWait       = 0.2
	leastThrottled = 0.2 // of the periods
	leastSteal     = 0.1
)

func (t *track) isThrottled() bool {
	return t.now.throttledPeriods/t.now.periods >= leastThrottled && (t.now.throttled >= leastWait || t.now.cpuWait >= leastWait)
}

var throttling = &rule{
	kind: metric.KindCPUThrottled, least: twoWindows,
	observe: func(d *Detector, t *track, begin func() *episode) {
		if !t.isThrottled() {
			return
		}
		e, owner := begin(), cmp.Or(t.quotaOwner, t.LimitCgroups.CPU, t.Cgroup)
		e.count, e.total = e.count+t.now.throttledPeriods, e.total+t.now.periods
		e.throttled += known(t.now.throttled) * d.window.seconds
		e.limit = limit{cgroup: owner, size: number(t.Metrics.CPUQuotaSeconds.Div(t.Metrics.CPUPeriodSeconds).Or(t.Metrics.CPULimitCores))}
		if l := d.limits[owner]; l != nil && owner != t.Cgroup {
			e.limit = limit{owner, number(l.Metrics.CPULimitCores), true}
		}
		d.weigh(t, e, cpuUse, sharing(e.limit))
	},
	explain: func(t *track, e *episode, f *finding) bool {
		f.say("%s was throttled in %s of its CPU periods in %s, by %s.", f.who, percent(e.count/e.total), f.period(), e.limit.describe("quota", cpuUse))
		if e.throttled > 0 {
			f.say("That held it back for %s, summed over CPUs.", duration(max(1, e.throttled)))
		}
		if e.limit.shared {
			f.sayWho(e, e.verdict(), func(*track) string { return "under the same quota" })
		}
		if advice := e.limit.raise("quota", cpuUse, t.Runtime); f.Culprits != nil {
			f.say("%s, or give %s a quota of its own.", advice, f.target())
		} else {
			f.say("%s, or run fewer threads.", advice)
		}
		return true
	},
}

// sharing returns the competition for a limit.
func sharing(l limit) competition {
	return func(neighbour *track, use float64) float64 {
		if l.shared && neighbour.under(l.cgroup) {
			return use
		}
		return 0
	}
}

var cpuContention = &rule{
	kind: metric.KindCPUContention, least: twoWindows,
	observe: func(d *Detector, t *track, begin func() *episode) {
		// Pressure counts throttled time too, and can show it a window later.
		wait, w := t.now.cpuWait-max(known(t.now.throttled), known(t.before.throttled)), &d.window
		// A shared quota's throttled time is only an estimate, so what is left of the wait proves nothing.
		if !(wait >= leastWait) || t.hosts(cpuUse) || t.isThrottled() && (t.quotaOwner != t.Cgroup || wait < longWait) {
			return
		}
		competes := func(neighbour *track, use float64) float64 { return neighbour.cpus.loadOn(t.cpus, use, w.cpus) }
		// A light service can be slowed badly by a wait that is a small share of the time.
		own := t.own(cpuUse)
		if wait < longWait && !(wait >= min(1, own)/4 && own+d.rivalry(t, cpuUse, competes) >= 0.7*t.cpus.size(w.cpus)) {
			return
		}
		e := begin()
		e.waited += wait * w.seconds
		e.throttled += known(t.now.throttled) * w.seconds
		e.stolen += known(w.steal) * w.seconds
		d.weigh(t, e, cpuUse, competes)
	},
	explain: func(t *track, e *episode, f *finding) bool {
		v := e.verdict()
		// The hypervisor's part has its own finding. So has a container that has only run out of CPUs, in its victims'.
		if v.culprits == nil && (e.stolen >= e.waited/2 || v.dominant && (v.newcomer || e.share(e.waited) < longWait)) {
			return false
		}
		f.say("%s waited for CPU %s of %s.", f.who, percent(e.share(e.waited)), f.period())
		f.sayWho(e, v, func(culprit *track) string {
			if t.cpus == nil || culprit.cpus == nil {
				return "on this node"
			}
			return "on the same CPUs"
		})
		if e.throttled < e.waited/20 {
			f.say("It was not throttled.")
		} else {
			f.say("That leaves out the time that its quota held it back.")
		}
		if steal := e.stolen / e.seconds; steal >= leastSteal {
			f.say("The hypervisor also withheld %s of the node's CPU.", percent(steal))
		}
		weight := cmp.Or(map[metric.Runtime]string{metric.Kubernetes: "CPU request", metric.YARN: "vcores"}[t.Runtime], "CPU weight")
		f.say("Limit or move %s, or raise the %s of %s.", f.target(), weight, f.who)
		return true
	},
}

var steal = &rule{
	kind: metric.KindCPUSteal, ofNode: true, least: twoWindows,
	observe: func(d *Detector, _ *track, begin func() *episode) {
		if w := &d.window; w.steal >= leastSteal {
			begin().stolen += w.steal * w.seconds
		}
	},
	explain: func(_ *track, e *episode, f *finding) bool {
		f.say("The hypervisor withheld %s of the node's CPU time in %s.", percent(e.share(e.stolen)), f.period())
		f.say("No container caused that. Move the machine to a quieter host, or to a type with CPUs of its own or more credits.")
		return true
	},
}

// saturation stands in for cpuContention where containers have no pressure figures,
// as process trees and those on cgroup v1 do not.
var saturation = &rule{
	kind: metric.KindCPUContention, ofNode: true, least: twoWindows,
	observe: func(d *Detector, node *track, begin func() *episode) {
		w := &d.window
		unmeasured := func(t *track) bool {
			return math.IsNaN(t.now.cpuWait) && !t.Metrics.CPUPressure.Some.Available() && t.own(cpuUse) >= floors[cpuUse]
		}
		if !(w.busy >= 0.9 && w.waited >= 0.5) || !slices.ContainsFunc(w.all, unmeasured) {
			return
		}
		e := begin()
		e.waited += w.waited * w.seconds
		d.weigh(node, e, cpuUse, func(_ *track, use float64) float64 { return use })
	},
	explain: func(_ *track, e *episode, f *finding) bool {
		f.say("The node's CPUs were full in %s, and tasks waited for them %s of the time.", f.period(), percent(e.share(e.waited)))
		f.sayWho(e, e.verdict(), func(*track) string { return "on this node" })
		f.say("Some containers here have no pressure figures, so their own waits are unknown. Run less on this node, or limit the busiest.")
		return true
	},
}

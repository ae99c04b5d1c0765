package diagnose

import (
	"cmp"
	"math"
	"time"

	"jiffymon/metric"
)

// This file finds waits for memory, and steady growth towards a limit.

const (
	// leastMemoryWait counts by itself. Under a limit that is reclaiming, leastWait is enough.
	leastMemoryWait = 0.05
	// fullPercent is how full a limit is when it makes the kernel reclaim.
	fullPercent = 90
	// lowMemory is the share of the node's memory at which it is short.
	lowMemory = 0.1
	// hitWithin is how long ago a limit may have been seen to be hit, and still explain a symptom.
	hitWithin = 2*windowLength + time.Second
)

func (d *Detector) nodeIsShort() bool { return min(d.lowWater[0], d.lowWater[1]) < lowMemory }

// sharedMemoryLimit returns the innermost limit above a cgroup that passes a test.
func (d *Detector) sharedMemoryLimit(cgroup string, test func(*sharedLimit) bool) (found limit) {
	for path, l := range d.limits {
		if path != cgroup && within(cgroup, path) && len(path) > len(found.cgroup) && l.Metrics.MemoryLimitBytes.Available() && test(l) {
			found = limit{path, number(l.Metrics.MemoryLimitBytes), true}
		}
	}
	return found
}

// reclaimingLimit returns the limit that has lately made the kernel take memory from a container, if any.
func (d *Detector) reclaimingLimit(t *track) limit {
	since := t.seen.Add(-max(hitWithin, d.last.maxAge/2))
	own := limit{cgroup: t.Cgroup, size: number(t.Metrics.MemoryOwnLimitBytes)}
	// On cgroup v2 a container's own count of hits includes those of the cgroups inside it.
	if own.size > 0 && (t.lastHit.After(since) || number(t.Metrics.MemoryUsageBytes) >= 0.97*own.size) {
		return own
	}
	return d.sharedMemoryLimit(t.Cgroup, func(l *sharedLimit) bool {
		return l.lastHit.After(since) || number(l.Metrics.MemoryLimitPercent) >= fullPercent
	})
}

var memoryContention = &rule{
	kind: metric.KindMemoryContention, least: twoWindows,
	observe: func(d *Detector, t *track, begin func() *episode) {
		if !(t.now.memoryWait >= leastWait) || t.hosts(memoryUse) {
			return
		}
		l := d.reclaimingLimit(t)
		if l.cgroup == "" && t.now.memoryWait < leastMemoryWait {
			return
		}
		e := begin()
		e.waited += t.now.memoryWait * d.window.seconds
		competes := sharing(limit{})
		if l.cgroup != "" {
			e.limit, competes = l, sharing(l)
		} else if d.nodeIsShort() {
			e.count, competes = e.count+1, func(_ *track, use float64) float64 { return use }
		}
		d.weigh(t, e, chargeUse, competes)
	},
	explain: func(t *track, e *episode, f *finding) bool {
		f.say("%s waited for memory %s of %s.", f.who, percent(e.share(e.waited)), f.period())
		switch {
		case e.limit.shared:
			f.say("The kernel was reclaiming under %s.", e.limit.describe("limit", memoryUse))
			f.sayWho(e, e.verdict(), func(*track) string { return "under the same limit" })
			f.say("%s, or limit %s.", e.limit.raise("limit", memoryUse, t.Runtime), f.target())
		case e.limit.cgroup != "":
			f.say("It had filled %s, so the kernel kept taking pages that it then needed again.", e.limit.describe("limit", memoryUse))
			f.say("%s.", e.limit.raise("limit", memoryUse, t.Runtime))
		case e.count > 0:
			f.say("Less than %s of the node's memory was available.", percent(lowMemory))
			f.sayWho(e, e.verdict(), func(*track) string { return "on this node" })
			f.say("Limit or move %s, or add memory.", f.target())
		default:
			f.say("No limit was full and the node was not short, so no cause is named. Look for a memory.high, swapping or compaction.")
		}
		return true
	},
}

// slowStep is the time between the points of a container's last two hours.
const slowStep = 5 * time.Minute

// growth is a steady rise of memory.
type growth struct {
	from, to, rate float64 // bytes, and bytes a second
	span, left     float64 // seconds that it has lasted, and until the limit is reached
}

// steadyGrowth fits a line to the latest points of a series, as far back as they rise
// steadily. A step or a sawtooth is no such rise.
func steadyGrowth(point func(back int) float64, points int, step float64) (best growth) {
	const fewest = 5
	var sumX, sumY, sumXX, sumXY, sumYY, rises float64
	for back := range points {
		x, y := -float64(back), point(back)-point(0)
		if back > 0 && point(back) < point(back-1) {
			rises++
		} else if back == 1 || back > 1 && rises < 0.75*float64(back) {
			break
		}
		sumX, sumY, sumXX, sumXY, sumYY = sumX+x, sumY+y, sumXX+x*x, sumXY+x*y, sumYY+y*y
		n := float64(back + 1)
		covariance, varianceX := n*sumXY-sumX*sumY, n*sumXX-sumX*sumX
		if fit := covariance * covariance / varianceX / (n*sumYY - sumY*sumY); n >= fewest && covariance > 0 && fit >= 0.95 && point(back) < point(back-1) {
			best = growth{from: point(back), to: point(0), rate: covariance / varianceX / step, span: float64(back) * step}
		}
	}
	return best
}

var memoryGrowth = &rule{
	kind: metric.KindMemoryGrowth,
	observe: func(d *Detector, t *track, begin func() *episode) {
		m, w := &t.Metrics, &d.window
		if t.hosts(memoryUse) || t.seen != w.end {
			return
		}
		l := limit{cgroup: cmp.Or(t.LimitCgroups.Memory, t.Cgroup), size: number(m.MemoryLimitBytes)}
		room := l.size - t.now.use[memoryUse]
		if shared := d.limits[l.cgroup]; shared != nil && l.cgroup != t.Cgroup {
			l = limit{l.cgroup, number(shared.Metrics.MemoryLimitBytes), true}
			room = l.size * (1 - number(shared.Metrics.MemoryLimitPercent)/100)
		}
		if available := number(d.last.node.MemoryAvailableBytes); available < room || math.IsNaN(room) {
			l, room = limit{size: number(d.last.node.MemoryTotalBytes)}, available
		}
		fast := steadyGrowth(func(back int) float64 { return float64(t.past.at(w.number - back)[memoryUse]) }, w.number-t.past.oldest()+1, w.seconds)
		slow := steadyGrowth(func(back int) float64 { return float64(t.slowPast[(t.slowCount-1-back)%len(t.slowPast)]) },
			min(t.slowCount, len(t.slowPast)), slowStep.Seconds())
		for _, g := range []growth{fast, slow} {
			// A trend says little about a future that is many times longer than itself.
			const reach = 20
			if g.left = math.Max(0, room) / g.rate; g.left <= reach*g.span && g.to-g.from >= max(floors[memoryUse], l.size/50) {
				e := begin()
				if e.growth.span == 0 {
					e.start, e.total = w.end.Add(-time.Duration(g.span*float64(time.Second))), g.from
				}
				e.growth, e.limit = g, l
				return
			}
		}
	},
	explain: func(t *track, e *episode, f *finding) bool {
		g := e.growth
		f.say("%s grew steadily from %s to %s in %s, by %s a minute.", f.who, size(e.total), size(g.to), f.period(), size(g.rate*60))
		what, advice := "all of the node's memory", "Give it a limit"
		if e.limit.cgroup != "" {
			what, advice = e.limit.describe("limit", memoryUse), e.limit.raise("limit", memoryUse, t.Runtime)
		}
		f.say("At that rate it had %s left before it filled %s.", duration(g.left), what)
		if now := held(&t.Container); t.seen.Sub(e.end) > windowLength && now <= g.to+g.rate*windowLength.Seconds() {
			f.say("It then stopped growing, and held %s.", size(now))
		}
		f.say("%s if it needs that much, or else look for a leak.", advice)
		return true
	},
}

package diagnose

import (
	"cmp"

	"jiffymon/metric"
)

// pidsLimit finds forks that were refused. A kernel counts them either in the container
// that forked or with the limit. In the second case any container under it may have.
var pidsLimit = &rule{
	kind: metric.KindPIDsLimit,
	observe: func(d *Detector, t *track, begin func() *episode) {
		owner := cmp.Or(t.LimitCgroups.PIDs, t.Cgroup)
		l, sharedRefusals := limit{cgroup: owner, size: number(t.Metrics.ThreadsLimit)}, 0.0
		if shared := d.limits[owner]; shared != nil && owner != t.Cgroup {
			l, sharedRefusals = limit{owner, number(shared.Metrics.ThreadsLimit), true}, known(shared.refused)
		}
		if !(t.now.refused > 0) && sharedRefusals <= 0 || t.hosts(threadUse) {
			return
		}
		e := begin()
		e.limit, e.count, e.total = l, e.count+known(t.now.refused), e.total+sharedRefusals
		d.weigh(t, e, threadUse, sharing(l))
	},
	explain: func(t *track, e *episode, f *finding) bool {
		if e.count > 0 {
			f.say("%s was refused %s in %s, by %s.", f.who, counted(e.count, "fork"), f.period(), e.limit.describe("pids limit", threadUse))
		} else {
			f.say("%s or a neighbour was refused %s in %s, by %s.", f.who, counted(e.total, "fork"), f.period(), e.limit.describe("pids limit", threadUse))
		}
		if e.limit.shared {
			f.sayWho(e, e.verdict(), func(*track) string { return "under the same limit" })
		}
		f.say("%s, or look for threads or processes that never end.", e.limit.raise("limit", threadUse, t.Runtime))
		return true
	},
}

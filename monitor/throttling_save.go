package monitor

import (
	"jiffymon/cgroup"
	"jiffymon/metric"
)

// A savedQuotaShare is a quotaShare in a checkpoint. It holds the readings too,
// so that the next agent divides what was throttled since, and no counter falls.
type savedQuotaShare struct {
	Added     [3]metric.Value `json:"added"`
	Own       savedThrottling `json:"own"`
	Ancestors []savedQuota    `json:"ancestors"`
}

type savedQuota struct {
	Path       []byte          `json:"path"` // not always UTF-8
	Throttling savedThrottling `json:"throttling"`
}

type savedThrottling [3]metric.Value

func saveThrottling(t cgroup.Throttling) savedThrottling {
	return savedThrottling{t.Periods.Value(), t.ThrottledPeriods.Value(), t.Throttled.Value()}
}

func (s savedThrottling) restore() cgroup.Throttling {
	return cgroup.Throttling{Periods: countOf(s[0]), ThrottledPeriods: countOf(s[1]), Throttled: countOf(s[2])}
}

func countOf(v metric.Value) metric.Count {
	if f, ok := v.Float(); ok && f >= 0 {
		return metric.CountOf(uint64(f))
	}
	return metric.Count{}
}

// save returns nil for a container that has never been below a quota.
func (q *quotaShare) save() *savedQuotaShare {
	if !q.periods.Available() {
		return nil
	}
	s := &savedQuotaShare{Added: [...]metric.Value{q.periods, q.throttledPeriods, q.seconds}, Own: saveThrottling(q.own)}
	for _, a := range q.ancestors {
		if a.Quota.Available() {
			s.Ancestors = append(s.Ancestors, savedQuota{[]byte(a.Path), saveThrottling(a.Throttling)})
		}
	}
	return s
}

func (q *quotaShare) restore(s *savedQuotaShare) {
	if s == nil {
		return
	}
	q.periods, q.throttledPeriods, q.seconds = s.Added[0], s.Added[1], s.Added[2]
	q.own = s.Own.restore()
	for _, a := range s.Ancestors {
		q.ancestors = append(q.ancestors, cgroup.Ancestor{Path: string(a.Path), Throttling: a.Throttling.restore()})
	}
}

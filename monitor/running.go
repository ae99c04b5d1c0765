package monitor

import (
	"context"

	"jiffymon/metric"
)

// Draft returns the record that a running container would get if it had ended
// at the last sample, so its cpu_complete is that sample's. It is for the
// goroutine that calls [Monitor.Sample].
func (m *Monitor) Draft(id string) (metric.Record, bool) {
	if c := m.containers.byID[id]; c != nil && c.life != nil {
		return m.advancer.summarise(c), true
	}
	return metric.Record{}, false
}

// Running returns the [Monitor.Draft] of every container that has no record yet, other
// than those whose names are about to come. It waits for [Monitor.Run], and once that
// has returned gives the last drafts. Its only error is that of ctx.
func (m *Monitor) Running(ctx context.Context) ([]metric.Record, error) {
	answer := make(chan []metric.Record, 1)
	select {
	case m.wantDrafts <- answer:
		return <-answer, nil
	case <-m.stopped:
		return m.lastDrafts, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (m *Monitor) drafts() []metric.Record {
	drafts := make([]metric.Record, 0, len(m.containers.all))
	for _, c := range m.containers.all {
		if c.life != nil && c.state.Run.Instance != "" && c.target.askLookups() {
			drafts = append(drafts, m.advancer.summarise(c))
		}
	}
	return drafts
}

package why

import (
	"context"
	"errors"
	"slices"
	"time"

	"jiffymon/internal/history"
	"jiffymon/metric"
)

// Past lets top move through a history.
type Past struct{ Source history.Source }

// Snapshot returns the one at a time, or else the nearest on one side. It is nil if there is none.
func (p Past) Snapshot(ctx context.Context, at time.Time, later bool) (*metric.Snapshot, error) {
	if later {
		return history.Nearest(ctx, p.Source, at, history.AtOrAfter)
	}
	return history.Nearest(ctx, p.Source, at, history.AtOrBefore)
}

// Findings returns the nearest time on one side at which findings show in the figures, and
// those findings. It looks at half an hour at a time.
func (p Past) Findings(ctx context.Context, from time.Time, later bool) (time.Time, []metric.Finding, error) {
	const stride = 30 * time.Minute
	// The windows of two searches need not line up, so one finding can move by this much.
	const windowJitter = 6 * time.Second
	for edge := from; ; {
		next, err := p.Snapshot(ctx, edge, later)
		if next == nil {
			return from, nil, err
		}
		// A finding needs some time after its moment to be one.
		since, until := next.Time.Add(-stride), next.Time
		if edge = since.Add(-1); later {
			since, until = next.Time, next.Time.Add(stride)
			edge = until.Add(1)
		}
		report, err := Ask(ctx, p.Source, Question{Query: history.Query{Since: since, Until: until.Add(time.Minute)}})
		if _, unanswered := errors.AsType[UnansweredError](err); unanswered {
			continue
		} else if err != nil {
			return from, nil, err
		}
		found := slices.DeleteFunc(report.Findings, func(f metric.Finding) bool {
			at := momentOf(f)
			return at.Before(since) || at.After(until) || at.Sub(from).Abs() < windowJitter
		})
		if len(found) > 0 {
			slices.SortStableFunc(found, func(a, b metric.Finding) int { return momentOf(a).Compare(momentOf(b)) })
			at := momentOf(found[len(found)-1])
			if later {
				at = momentOf(found[0])
			}
			return at, slices.DeleteFunc(found, func(f metric.Finding) bool { return !momentOf(f).Equal(at) }), nil
		}
	}
}

// momentOf returns a time at which a finding is under way.
func momentOf(f metric.Finding) time.Time {
	return f.Start.Add(min(f.End.Sub(f.Start), 10*time.Second))
}

// Package why puts questions to a node's history: for the commands, for the agent's
// routes and for top. Package history has the data, and package diagnose the rules.
package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"jiffymon/internal/diagnose"
	"jiffymon/internal/history"
	"jiffymon/metric"
)

// A Question is about a stretch of time, and about some containers or else the whole node.
type Question struct {
	history.Query
	About string // see [diagnose.NewInquiry]
	// Progress, if set, is told what share of the stretch has been read, from 0 to 1.
	Progress func(share float64)
}

// read is [history.Read], and reports its progress.
func (q Question) read(ctx context.Context, source history.Source, stretch history.Query, visit func(*metric.Snapshot) error) error {
	var first time.Time
	end := cmp.Or(q.Until, time.Now())
	return history.Read(ctx, source, stretch, func(s *metric.Snapshot) error {
		if first = cmp.Or(first, s.Time); q.Progress != nil && end.After(first) {
			q.Progress(float64(s.Time.Sub(first)) / float64(end.Sub(first)))
		}
		return visit(s)
	})
}

// An UnansweredError says that the history has nothing of that time, or of that container.
type UnansweredError struct{ error }

// Ask returns what went wrong.
func Ask(ctx context.Context, source history.Source, q Question) (*diagnose.Report, error) {
	inquiry, read := diagnose.NewInquiry(q.Since, q.About), history.Query{Until: q.Until}
	if !q.Since.IsZero() {
		read.Since = q.Since.Add(-diagnose.LeadIn)
	}
	err := q.read(ctx, source, read, func(s *metric.Snapshot) error {
		inquiry.Add(s)
		return nil
	})
	if err != nil {
		return nil, err
	}
	report := inquiry.Report()
	switch {
	case report.Since.IsZero():
		return nil, nothingThen(ctx, source)
	case q.About != "" && report.Containers == nil:
		return nil, noSuchContainer(q.About, report.Since, report.Until)
	}
	return report, nil
}

// Snapshots calls visit with each one that a question covers. If that is about some
// containers, they have only those. The next call overwrites the snapshot.
func Snapshots(ctx context.Context, source history.Source, q Question, visit func(*metric.Snapshot) error) error {
	var first, last time.Time
	about, visited := subjects{text: q.About, closest: 1, ids: map[string]bool{}}, false
	err := q.read(ctx, source, q.Query, func(s *metric.Snapshot) error {
		if last = s.Time; first.IsZero() {
			first = s.Time
		}
		if q.About != "" {
			if s = about.narrow(s); len(s.Containers)+len(s.Ended) == 0 {
				return nil
			}
		}
		visited = true
		return visit(s)
	})
	switch {
	case err != nil || visited:
		return err
	case first.IsZero():
		return nothingThen(ctx, source)
	}
	return noSuchContainer(q.About, first, last)
}

// subjects are the containers that a text names most closely, in the snapshots so far.
type subjects struct {
	text    string
	closest int
	ids     map[string]bool
}

// narrow returns s with only those.
func (a *subjects) narrow(s *metric.Snapshot) *metric.Snapshot {
	for i := range s.Containers {
		if closeness := diagnose.Closeness(&s.Containers[i].Identity, a.text); closeness > a.closest {
			a.closest = closeness
			clear(a.ids)
		}
	}
	out := *s
	out.Containers = []metric.Container{}
	for i := range s.Containers {
		if c := &s.Containers[i]; diagnose.Closeness(&c.Identity, a.text) == a.closest {
			out.Containers, a.ids[c.ID] = append(out.Containers, *c), true
		}
	}
	out.Processes = slices.DeleteFunc(slices.Clone(s.Processes), func(p metric.BusyProcess) bool { return !a.ids[p.Container] })
	out.OOMKills = slices.DeleteFunc(slices.Clone(s.OOMKills), func(k metric.OOMKill) bool { return !a.ids[k.ID] })
	out.Ended = slices.DeleteFunc(slices.Clone(s.Ended), func(e metric.Ending) bool {
		return !a.ids[e.ID] && diagnose.Closeness(&metric.Identity{ID: e.ID, Runtime: e.Runtime, Name: e.Name, App: e.App, Queue: e.Queue}, a.text) < a.closest
	})
	return &out
}

func nothingThen(ctx context.Context, source history.Source) error {
	first, last, err := history.Extent(ctx, source)
	switch {
	case err != nil:
		return err
	case first.IsZero():
		return UnansweredError{errors.New("the history is empty: an agent writes it every five seconds")}
	}
	return UnansweredError{fmt.Errorf("the history has nothing of that time: it covers %s", Period(first, last))}
}

func noSuchContainer(about string, first, last time.Time) error {
	return UnansweredError{fmt.Errorf("no container matches %.200q in %s", about, Period(first, last))}
}

// Period returns two times for people, as in "2026-01-31 02:12:00 to 03:12:00 UTC".
func Period(first, last time.Time) string {
	first, last = first.Local(), last.Local()
	layout := time.DateTime
	if first.Format(time.DateOnly) == last.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return first.Format(time.DateTime) + " to " + last.Format(layout+" MST")
}

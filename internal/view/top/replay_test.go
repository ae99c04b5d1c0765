package top

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gdamore/tcell/v2"

	"jiffymon/metric"
)

// madeUpPast has a snapshot for each second of ten minutes, but for the eighth minute.
type madeUpPast struct{ start time.Time }

func (p madeUpPast) Snapshot(_ context.Context, at time.Time, later bool) (found *metric.Snapshot, _ error) {
	for second := range 600 {
		s := smallNode()
		s.Time, s.IntervalSeconds = p.start.Add(time.Duration(second)*time.Second), 1
		s.Processes = []metric.BusyProcess{{Container: "busy", PID: 7, Name: "java", CPUPercent: metric.Of(300)}}
		switch {
		case second/60 == 7:
		case later && !s.Time.Before(at):
			return s, nil
		case !later && !s.Time.After(at):
			found = s
		}
	}
	return found, nil
}

func (p madeUpPast) Findings(_ context.Context, from time.Time, later bool) (time.Time, []metric.Finding, error) {
	if at := p.start.Add(5 * time.Minute); !at.Equal(from.Round(time.Second)) && at.After(from) == later {
		return at, []metric.Finding{{Text: "light waited for CPU."}}, nil
	}
	return from, nil, nil
}

func TestAReplayStepsJumpsPlaysAndFindsFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Date(2026, 1, 31, 3, 10, 0, 0, time.Local)
		feed, top := &Replay{Past: madeUpPast{start}, Start: start.Add(2 * time.Minute)}, newTop(Options{})
		for _, step := range []struct {
			keys string
			want []string
		}{
			{"", []string{"PAUSED 2026-01-31 03:12:00", "busy yarn 300.0"}},
			{"t", []string{"03:12:01"}},
			{"[", []string{"03:11:01"}},
			{"T", []string{"03:11:00"}},
			{"n", []string{"03:15:00", "light waited for CPU."}},
			{"n", []string{"03:15:00", "no further finding"}},
			{"]", []string{"03:16:00"}},
			{"]", []string{"03:18:00", "Skipped 1m0s"}},
			{"SPACE", []string{"PLAYING 2026-01-31 03:18:01"}},
			{"}", []string{"PAUSED 2026-01-31 03:19:59", "The history ends here."}},
			{"ENTER", []string{"7 - 300.0 - - - java"}},
		} {
			if step.keys == "SPACE" {
				top.press(tcell.NewEventKey(tcell.KeyRune, ' ', 0))
			} else {
				top.keys(step.keys)
			}
			top.receive(feed.next(t.Context(), top.query()))
			top.expire(time.Now().Add(24 * 365 * 30 * time.Hour))
			wantAll(t, top.text(100, 30), step.want...)
		}

		paused, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if f, _ := feed.next(paused, top.query()); f != nil {
			t.Error("it moved while it was paused")
		}
	})
}

package why

import (
	"log/slog"
	"testing"
	"time"

	"jiffymon/internal/history"
	"jiffymon/metric"
)

func TestFindingsAreVisitedInTurnInBothDirections(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2026, 1, 31, 3, 0, 0, 0, time.UTC)
	recorder, err := history.Open(history.Options{StateDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	// The second lasts over the end of a search's half hour, and a day's gap comes before the third.
	troubles := [][2]int{{100, 130}, {1700, 4000}, {90_000, 90_020}}
	snapshots := make(chan *metric.Snapshot)
	go func() {
		defer close(snapshots)
		throttled := 0
		for second := 0; second < 90_100; second++ {
			if second == 5000 {
				second = 89_900
			}
			for _, span := range troubles {
				if second > span[0] && second <= span[1] {
					throttled++
				}
			}
			c := metric.Container{Identity: metric.Identity{ID: "api"}}
			c.Metrics = metric.ContainerMetrics{CPUSeconds: metric.Of(second), CPUPeriods: metric.Of(second), CPUThrottledPeriods: metric.Of(throttled), CPUThrottledSeconds: metric.Of(throttled)}
			snapshots <- &metric.Snapshot{Seq: uint64(second + 1), Time: start.Add(time.Duration(second) * time.Second), IntervalSeconds: 1, Containers: []metric.Container{c}}
		}
	}()
	recorder.Run(t.Context(), snapshots)

	past, at := Past{history.Dir{Path: dir, Logger: slog.New(slog.DiscardHandler)}}, start
	for _, step := range []struct {
		later bool
		want  int // of the troubles, or none
	}{{true, 0}, {true, 1}, {true, 2}, {true, -1}, {false, 1}, {false, 0}, {false, -1}} {
		next, findings, err := past.Findings(t.Context(), at, step.later)
		second := int(next.Sub(start).Seconds())
		if err != nil || (findings == nil) != (step.want < 0) || step.want >= 0 && (second < troubles[step.want][0] || second > troubles[step.want][0]+15) {
			t.Fatalf("%+v from %v: got second %d, %+v, %v", step, at, second, findings, err)
		}
		at = next
	}
}

package why

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"jiffymon/internal/history"
	"jiffymon/metric"
)

func TestProgressIsTheShareOfTheTimeFromTheFirstSnapshot(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2026, 1, 31, 3, 0, 0, 0, time.UTC)
	recorder, err := history.Open(history.Options{StateDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	snapshots := make(chan *metric.Snapshot, 5)
	for second := range cap(snapshots) {
		snapshots <- &metric.Snapshot{Seq: uint64(second + 1), Time: start.Add(time.Duration(second) * time.Second), IntervalSeconds: 1}
	}
	close(snapshots)
	recorder.Run(t.Context(), snapshots)

	var shares []float64
	_, err = Ask(t.Context(), history.Dir{Path: dir, Logger: slog.New(slog.DiscardHandler)}, Question{
		Query:    history.Query{Since: start.Add(-time.Hour), Until: start.Add(4 * time.Second)},
		Progress: func(share float64) { shares = append(shares, share) },
	})
	if err != nil || !slices.Equal(shares, []float64{0, 0.25, 0.5, 0.75, 1}) {
		t.Errorf("got %v, %v", shares, err)
	}
}

func TestAContainerThatWasPickedByALabelKeepsItsEnding(t *testing.T) {
	about := subjects{text: "wordcount", closest: 1, ids: map[string]bool{}}
	task := metric.Identity{ID: "task", Labels: map[string]string{metric.LabelAppName: "wordcount"}}
	running := about.narrow(&metric.Snapshot{Containers: []metric.Container{{Identity: metric.Identity{ID: "other"}}, {Identity: task}}})
	ended := about.narrow(&metric.Snapshot{Ended: []metric.Ending{{ID: "other"}, {ID: "task"}}})
	if len(running.Containers) != 1 || len(ended.Ended) != 1 || ended.Ended[0].ID != "task" {
		t.Errorf("got %+v, and then %+v", running.Containers, ended.Ended)
	}
}

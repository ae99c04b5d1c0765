package agent

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/diagnose"
	"jiffymon/internal/history"
	"jiffymon/internal/task"
)

// History holds the settings of the recording.
type History struct {
	On bool
	history.Options
}

func (s *Settings) records() bool { return s.History.On && s.Ledger.Dir != "" }

// startHistory records snapshots in the state directory, which the ledger has locked.
func (a *agent) startHistory() (*history.Recorder, error) {
	a.History.StateDir, a.History.Logger = a.Ledger.Dir, a.env.Log
	r, err := history.Open(a.History.Options)
	if err != nil {
		return nil, err
	}
	snapshots := a.sampler.Monitor.Subscribe()
	a.group.Go(func(ctx context.Context) { r.Run(ctx, snapshots) })
	a.history = r.Source()

	const prefix = "jiffymon_history_"
	a.Handler.Collectors = append(a.Handler.Collectors,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + "size_bytes", Help: "Size of the history on disk."},
			func() float64 { return float64(r.Stats().Bytes) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + "dropped_writes_total", Help: "Writes of the history that were lost, because the disk was full, failed or was too slow."},
			func() float64 { return float64(r.Stats().DroppedParts) }))
	return r, nil
}

// startFindings looks for trouble in each snapshot. It comes before the heartbeats, which carry what it finds.
func (a *agent) startFindings() error {
	if !a.Findings {
		return nil
	}
	watcher, snapshots := diagnose.NewWatcher(a.env.Log), a.sampler.Monitor.Subscribe()
	a.Handler.Findings, a.Heartbeat.Findings = watcher, watcher
	a.group.Go(func(ctx context.Context) {
		for s := task.Receive(ctx, snapshots); s != nil; s = task.Receive(ctx, snapshots) {
			watcher.Add(s)
		}
	})
	return nil
}

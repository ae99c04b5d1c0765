package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"jiffymon/internal/predict"
	"jiffymon/internal/store"
	"jiffymon/internal/task"
)

const (
	peaksName     = "peaks"
	maxPeaksBytes = 4 << 20
	// savePeaksEvery is the most that a crash costs the predictions.
	savePeaksEvery = 30 * time.Minute
)

// keepPeaks carries the past from which peaks are predicted over a restart. The ledger has locked the directory.
func (a *agent) keepPeaks() error {
	dir := a.Ledger.Dir
	if dir == "" {
		return nil
	}
	data, err := store.ReadFile(dir, peaksName, maxPeaksBytes)
	if err == nil {
		err = a.peaks.Load(data)
	}
	if errors.Is(err, predict.ErrNewer) {
		return fmt.Errorf("state directory %s: %s: %w", dir, peaksName, err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.env.Log.Warn("starting without the node's past peaks, so predictions take a day", "dir", dir, "error", err)
	}
	a.group.Go(func(ctx context.Context) {
		for more := true; more; {
			more = task.Sleep(ctx, savePeaksEvery)
			data, err := a.peaks.Save()
			if err == nil {
				err = store.WriteFile(dir, peaksName, data)
			}
			if err != nil {
				a.env.Log.Warn("cannot save the node's past peaks", "dir", dir, "error", err)
			}
		}
	})
	return nil
}

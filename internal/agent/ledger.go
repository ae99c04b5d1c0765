package agent

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/history"
	"jiffymon/internal/ledger"
	"jiffymon/internal/lifecycle"
)

// startLedger keeps the records of finished containers, and the checkpoint that
// carries the monitor over a restart.
func (a *agent) startLedger() error {
	if a.Ledger.Dir == "" {
		ring := &ledger.Ring{}
		a.Handler.Finished = ring
		return a.sampler.Monitor.SetStore(ring)
	}
	var recorder *history.Recorder
	a.Ledger.Logger = a.env.Log
	if a.records() {
		a.Ledger.MakeRoom = func() { recorder.MakeRoom() }
	}
	l, err := ledger.Open(a.Ledger)
	if err != nil {
		return fmt.Errorf("state directory %s: %w", a.Ledger.Dir, err)
	}
	a.group.AtExit(l.Close) // runs after the monitor's last checkpoint
	var store lifecycle.Store = l
	if a.records() {
		if recorder, err = a.startHistory(); err != nil {
			return fmt.Errorf("state directory %s: %w", a.Ledger.Dir, err)
		}
		store = recordedLedger{l, recorder}
	}
	if err := a.sampler.Monitor.SetStore(store); err != nil {
		return fmt.Errorf("state directory %s: %w", a.Ledger.Dir, err)
	}
	l.Start()
	a.Handler.Finished = l
	a.Handler.Collectors = append(a.Handler.Collectors, ledgerCollectors(l)...)
	return nil
}

func ledgerCollectors(l *ledger.Ledger) []prometheus.Collector {
	const prefix = "jiffymon_ledger_"
	counter := func(name, help string, get func() float64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help}, get)
	}
	gauge := func(name, help string, get func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, get)
	}
	return []prometheus.Collector{
		counter("records_total", "Records of finished containers that were stored.",
			func() float64 { return float64(l.Stats().Stored) }),
		counter("dropped_records_total", "Records that were lost: too many waited for the disk, or one was too large.",
			func() float64 { return float64(l.Stats().Dropped) }),
		counter("write_failures_total", "Attempts to write the state directory that failed.",
			func() float64 { return float64(l.Stats().WriteFailures) }),
		gauge("pending_records", "Records that wait for the disk, and are not served yet.",
			func() float64 { return float64(l.Stats().Pending) }),
		gauge("size_bytes", "Size of the stored records.",
			func() float64 { return float64(l.Stats().Bytes) }),
	}
}

package agent

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/history"
	"jiffymon/internal/ledger"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// startLedger keeps the records of finished containers, and the checkpoint that
// carries the monitor over a restart.
func (a *agent) startLedger() error {
	if a.Ledger.Dir == "" {
		ring := &ledger.Ring{}
		a.Handler.Finished, a.ledger = ring, ring
		if err := a.startUsage(); err != nil {
			return err
		}
		return a.sampler.Monitor.SetStore(followedStore{ring, a.usage.Finished})
	}
	if err := a.openStateDir(); err != nil {
		return fmt.Errorf("state directory %s: %w", a.Ledger.Dir, err)
	}
	return nil
}

func (a *agent) openStateDir() error {
	var recorder *history.Recorder
	a.Ledger.Logger = a.env.Log
	if a.records() {
		a.Ledger.MakeRoom = func() { recorder.MakeRoom() }
	}
	l, err := ledger.Open(a.Ledger)
	if err != nil {
		return err
	}
	a.group.AtExit(l.Close) // runs after the monitor's last checkpoint
	if err := a.startUsage(); err != nil {
		return err
	}
	store := followedStore{l, a.usage.Finished}
	if a.records() {
		if recorder, err = a.startHistory(); err != nil {
			return err
		}
		store = followedStore{store, recorder.Finished}
	}
	if err := a.sampler.Monitor.SetStore(struct {
		lifecycle.Store
		lifecycle.Checkpointer
	}{store, l}); err != nil {
		return err
	}
	l.Start()
	a.Handler.Finished, a.ledger = l, l
	a.Handler.Collectors = append(a.Handler.Collectors, ledgerCollectors(l)...)
	return nil
}

// A followedStore tells another part of each record too.
type followedStore struct {
	lifecycle.Store
	follow func(*metric.Record)
}

func (s followedStore) Finished(rec metric.Record) {
	s.follow(&rec)
	s.Store.Finished(rec)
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

package main

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/ledger"
)

// ledgerPart keeps the records of finished containers, and the checkpoint that
// carries the monitor over a restart.
type ledgerPart struct{ opts ledger.Options }

func (p *ledgerPart) declare(flags *pflag.FlagSet) {
	const year = 365 * 24 * time.Hour
	config.Var(flags, &p.opts.Dir, "state-dir", "", config.Path().OrEmpty(),
		fmt.Sprintf("directory for the ledger of finished containers and the restart checkpoint (default: keep the last %d records in memory)", ledger.RingSize))
	config.Var(flags, &p.opts.MaxBytes, "ledger-max-size", ledger.DefaultMaxBytes, config.Size(1<<20, 64<<30), "size of the ledger above which its oldest records go")
	config.Var(flags, &p.opts.MaxAge, "ledger-max-age", ledger.DefaultMaxAge, config.Duration(time.Hour, 10*year), "time for which the ledger keeps a record")
}

func (p *ledgerPart) start(a *agent) error {
	if p.opts.Dir == "" {
		ring := &ledger.Ring{}
		a.handler.Finished = ring
		return a.sampler.SetStore(ring)
	}
	p.opts.Logger, p.opts.MaxCheckpointBytes = a.log, a.budget.Checkpoint
	l, err := ledger.Open(p.opts)
	if err != nil {
		return fmt.Errorf("state directory %s: %w", p.opts.Dir, err)
	}
	a.group.atExit(l.Close) // which is after the monitor's last checkpoint
	if err := a.sampler.SetStore(l); err != nil {
		return fmt.Errorf("state directory %s: %w", p.opts.Dir, err)
	}
	a.stateDir = p.opts.Dir
	l.Start()
	a.handler.Finished = l
	a.handler.Collectors = append(a.handler.Collectors, ledgerCollectors(l)...)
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

package agent

import (
	"time"

	"github.com/prometheus/procfs"

	"jiffymon/internal/config"
	"jiffymon/publish"
)

// startOTLP pushes figures to an OpenTelemetry receiver.
func (a *agent) startOTLP() error {
	if !a.env.Given("otlp-interval") {
		a.OTLP.Interval = 0 // leave it to OTEL_METRIC_EXPORT_INTERVAL
	}
	a.OTLP.Metrics, a.OTLP.Version, a.OTLP.Logger = a.Handler.Prometheus.Metrics, a.env.Version, a.env.Log
	a.OTLP.BootTime, a.OTLP.StateDir = bootTime(a.Sampling.Monitor.ProcRoot), a.Ledger.Dir
	exporter, err := publish.NewOTLPExporter(a.sampler.Monitor, a.OTLP)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if exporter != nil {
		a.Handler.Collectors = append(a.Handler.Collectors, exporter.Collector())
		a.group.Go(exporter.Run)
	}
	return nil
}

// bootTime returns btime from /proc/stat, so that each restart of the agent gets
// the same value. It returns the zero time if that cannot be read.
func bootTime(procRoot string) time.Time {
	if fs, err := procfs.NewFS(procRoot); err == nil {
		if stat, err := fs.Stat(); err == nil && stat.BootTime > 0 {
			return time.Unix(int64(stat.BootTime), 0)
		}
	}
	return time.Time{}
}

package main

import (
	"context"
	"time"

	"github.com/prometheus/procfs"
	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/publish"
)

// otlpPart pushes figures to an OpenTelemetry receiver.
type otlpPart struct {
	opts publish.OTLPOptions
}

func (p *otlpPart) declare(flags *pflag.FlagSet) {
	config.Var(flags, &p.opts.Endpoint, "otlp-endpoint", "", config.URL().OrEmpty(),
		"OpenTelemetry receiver to push to over HTTP, such as http://localhost:4318 (default: $OTEL_EXPORTER_OTLP_ENDPOINT, or none)")
	config.Var(flags, &p.opts.Interval, "otlp-interval", 15*time.Second, config.Duration(100*time.Millisecond, time.Hour),
		"time between pushes to the OpenTelemetry receiver")
}

func (p *otlpPart) start(a *agent) error {
	if !a.settings.Given("otlp-interval") {
		p.opts.Interval = 0 // leave it to OTEL_METRIC_EXPORT_INTERVAL
	}
	p.opts.Metrics, p.opts.Version, p.opts.Logger = a.handler.Prometheus.Metrics, a.handler.Version, a.log
	p.opts.BootTime, p.opts.StateDir = bootTime(a.sampling.monitor.ProcRoot), a.stateDir
	exporter, err := publish.NewOTLPExporter(a.sampler, p.opts)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if exporter != nil {
		a.handler.Collectors = append(a.handler.Collectors, exporter.Collector())
		a.group.run(func(ctx context.Context) error {
			exporter.Run(ctx)
			return nil
		})
	}
	return nil
}

// bootTime returns the kernel's own figure, which every agent reads the same, or
// the zero time.
func bootTime(procRoot string) time.Time {
	fs, err := procfs.NewFS(procRoot)
	if err != nil {
		return time.Time{}
	}
	stat, err := fs.Stat()
	if err != nil || stat.BootTime == 0 {
		return time.Time{}
	}
	return time.Unix(int64(stat.BootTime), 0)
}

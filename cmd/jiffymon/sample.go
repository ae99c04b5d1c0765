package main

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
	"jiffymon/publish"
)

type sampleCommand struct {
	*app
	sampling agent.Sampling
	count    int
	printer  snapshotPrinter
}

func newSampleCommand(app *app) *cobra.Command {
	c := &sampleCommand{app: app}
	c.sampling.Discovery.TopLevel = true
	cmd := &cobra.Command{
		Use:   "sample",
		Short: "Print what each container uses",
		Long: `Sample takes a baseline, and then prints a snapshot after each interval.

Where no container is named or found, it shows the machine's top-level process
trees instead.`,
		Example: `  jiffymon sample
  jiffymon sample --pid shell=$$ --count 3 --interval 500ms
  jiffymon sample --cgroup '/system.slice/*.service' --format json`,
		Args: noArguments,
		RunE: untilSignal(func(ctx context.Context, _ []string) error { return agent.Sample(ctx, &c.Env, c.sampling, c.print) }),
	}
	flags := cmd.Flags()
	declareSampling(flags, &c.sampling)
	config.Var(flags, &c.count, "count", 1, config.Int(1, math.MaxInt32), "number of snapshots to print")
	c.printer.declare(flags, app.stdout)
	return cmd
}

func (c *sampleCommand) print(_ context.Context, sampler *agent.Sampler) error {
	if sampler.Discoverer.ShowsTopLevel() {
		fmt.Fprintln(c.stderr, "No container is named or found: showing this machine's top-level process trees.")
	}

	for snapshot := range sampler.Snapshots {
		if snapshot.Seq == 1 {
			continue // the baseline has no rates
		}
		if err := c.printer.print(snapshot); err != nil {
			return fmt.Errorf("write a snapshot: %w", err)
		}
		if c.printer.printed == c.count {
			break
		}
	}
	return nil
}

// A snapshotPrinter writes snapshots in the format that its flags choose.
type snapshotPrinter struct {
	out        io.Writer
	format     string
	prometheus publish.PrometheusOptions
	csv        *table.CSVWriter
	printed    int
}

func (p *snapshotPrinter) declare(flags *pflag.FlagSet, out io.Writer) {
	p.out, p.csv = out, table.NewCSVWriter(out)
	config.Var(flags, &p.format, "format", "table", config.Enum("table", "json", "csv", "prometheus"), "form of the output: table, json, csv or prometheus")
	declareMetrics(flags, &p.prometheus)
}

func (p *snapshotPrinter) print(s *metric.Snapshot) error {
	switch p.printed++; p.format {
	case "json":
		return publish.WriteJSON(p.out, s)
	case "csv":
		return p.csv.Write(s)
	case "prometheus":
		return publish.WritePrometheus(p.out, s, p.prometheus)
	}
	if p.printed > 1 {
		fmt.Fprintln(p.out) // if this fails, so does the table
	}
	return table.WriteSnapshot(p.out, s)
}

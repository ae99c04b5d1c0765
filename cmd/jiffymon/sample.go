package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
	"jiffymon/publish"
)

type sampleCommand struct {
	*app
	sampling   agent.Sampling
	count      int
	format     string
	prometheus publish.PrometheusOptions
	csv        *table.CSVWriter
}

func newSampleCommand(app *app) *cobra.Command {
	c := &sampleCommand{app: app, csv: table.NewCSVWriter(app.stdout)}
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
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv", "prometheus"), "form of the output: table, json, csv or prometheus")
	declareMetrics(flags, &c.prometheus)
	return cmd
}

func (c *sampleCommand) print(_ context.Context, sampler *agent.Sampler) error {
	if sampler.Discoverer.ShowsTopLevel() {
		fmt.Fprintln(c.stderr, "No container is named or found: showing this machine's top-level process trees.")
	}

	printed := 0
	for snapshot := range sampler.Snapshots {
		if snapshot.Seq == 1 {
			continue // the baseline has no rates
		}
		if err := c.write(snapshot, printed == 0); err != nil {
			return fmt.Errorf("write a snapshot: %w", err)
		}
		if printed++; printed == c.count {
			break
		}
	}
	return nil
}

func (c *sampleCommand) write(s *metric.Snapshot, first bool) error {
	switch c.format {
	case "json":
		return publish.WriteJSON(c.stdout, s)
	case "csv":
		return c.csv.Write(s)
	case "prometheus":
		return publish.WritePrometheus(c.stdout, s, c.prometheus)
	}
	if !first {
		fmt.Fprintln(c.stdout) // if this fails, so does the table
	}
	return table.WriteSnapshot(c.stdout, s)
}

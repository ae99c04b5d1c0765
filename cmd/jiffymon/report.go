package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"jiffymon/internal/config"
	"jiffymon/internal/ledger"
	"jiffymon/internal/report"
	"jiffymon/metric"
)

type reportCommand struct {
	*app
	opts   report.Options
	dirs   []string
	agents []string
	access remoteAccess
	format string
}

func newReportCommand(app *app) *cobra.Command {
	c := &reportCommand{app: app}
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Compare what finished containers reserved with what they used",
		Long: `Report sums the records of finished containers, from state directories or from
running agents: the vcore-hours and GiB-hours reserved and used, peaks, OOM kills
and a suggested size. Those that left the most unused come first.`,
		Example: `  jiffymon report --state-dir /var/lib/jiffymon --since 7d
  jiffymon report --state-dir /var/lib/jiffymon --by queue --since 2026-01-01 --until 2026-02-01
  jiffymon report --from http://worker-1:14712 --from http://worker-2:14712 --format csv`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	when := config.Time(time.Now()).OrEmpty()
	config.ListVar(flags, &c.dirs, "state-dir", nil, config.Dir(), "state directory of an agent, or a copy of one (repeatable)")
	config.ListVar(flags, &c.agents, "from", nil, config.URL(), "agent to read (repeatable)")
	c.access.declare(flags)
	config.Var(flags, &c.opts.By, "by", report.ByApp, config.Enum(report.ByContainer, report.ByApp, report.ByUser, report.ByQueue),
		"what a row stands for: container, app, user or queue")
	config.Var(flags, &c.opts.Since, "since", time.Time{}, when, "count only containers that ended at or after this time")
	config.Var(flags, &c.opts.Until, "until", time.Time{}, when, "count only containers that ended before this time")
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the output: table, json or csv")
	return cmd
}

func (c *reportCommand) run(ctx context.Context) error {
	if len(c.dirs)+len(c.agents) == 0 {
		return config.Errorf("no records to read: want --state-dir DIR or --from URL")
	}
	if until := c.opts.Until; !until.IsZero() && !until.After(c.opts.Since) {
		return c.Invalid("until", "want a time after that of --since")
	}
	// In a pod, the state directory may be all that can be written.
	c.opts.ScratchDirs = append([]string{os.TempDir()}, c.dirs...)
	sums := report.New(c.opts)
	defer sums.Close()
	// In the agent's pod, report shares the agent's memory limit.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), report.MemoryBytes)))
	for _, dir := range c.dirs {
		source := func(visit func(*metric.Record) error) error { return ledger.Read(dir, c.Log, visit) }
		if err := sums.Add(source); err != nil {
			return sourceError(dir, err)
		}
	}
	for _, agent := range c.agents {
		remote, err := c.access.open(c.app, agent)
		if err != nil {
			return err
		}
		if err := sums.Add(report.Agent(ctx, remote)); err != nil {
			return sourceError(remote.URL.Host, err)
		}
	}
	switch c.format {
	case "json":
		return sums.WriteJSON(c.stdout)
	case "csv":
		return sums.WriteCSV(c.stdout)
	}
	return sums.WriteTable(c.stdout, terminalWidth(c.stdout))
}

// terminalWidth is 0 for a file or a pipe, which gets names in full.
func terminalWidth(w io.Writer) (width int) {
	if file, ok := w.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return width
}

// sourceError fails the whole report, because a report that lacks a node looks complete.
func sourceError(name string, err error) error {
	if errors.Is(err, report.ErrSameLedger) {
		return config.Errorf("%s: %w: want each node once in --state-dir and --from", name, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}

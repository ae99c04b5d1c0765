package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/advise"
	"jiffymon/internal/config"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/top"
	"jiffymon/internal/workload"
)

type adviseCommand struct {
	*app
	source        historySource
	query         usage.Query
	opts          advise.Options
	input, format string
	riskPercent   float64
	backtest      bool
}

func newAdviseCommand(app *app) *cobra.Command {
	c := &adviseCommand{app: app}
	cmd := &cobra.Command{
		Use:   "advise [WORKLOAD]",
		Short: "Give each workload a size, at a stated risk",
		Long: `Advise gives each workload a size for its next day or run, and the settings that ask
for it. The risk is the share of those in which it will be too little memory, and
of samples in which it will be too little CPU. --backtest shows how often it was.
WORKLOAD is a whole name, some of its parts between slashes, or one of its pods.

It reads one node, a hub, or a CSV. That may be gzipped, and has the columns time,
workload, cpu_cores_used and memory_bytes_used, and optionally cpu_cores_reserved
and memory_bytes_reserved.`,
		Example: `  jiffymon advise
  jiffymon advise --from http://hub:14713 cronjob/billing --risk 0.5%
  jiffymon advise --input usage.csv.gz --backtest`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), strings.Join(args, "")) },
	}
	flags, when := cmd.Flags(), config.Time(time.Now()).OrEmpty()
	c.source.declare(flags, "hub or agent to read")
	config.Var(flags, &c.input, "input", "", config.File().OrEmpty(), "CSV of samples, to read in place of those")
	declareSizing(flags, &c.riskPercent, &c.opts.Prices)
	config.Var(flags, &c.backtest, "backtest", false, config.Bool(), "replay the past, and compare the advice with the reservations and with the rules of VPA and KRR")
	config.Var(flags, &c.query.Since, "since", time.Time{}, when, "leave out what came before this time")
	config.Var(flags, &c.query.Until, "until", time.Time{}, when, "advise for the day or run that follows this time, from only what came before it (default: the end of the data)")
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the output: table, json or csv")
	return cmd
}

// A printout is what advise or report prints.
type printout interface {
	WriteJSON(io.Writer) error
	WriteCSV(io.Writer) error
	WriteTable(w io.Writer, width int) error
}

func writePrintout(w io.Writer, r printout, format string) error {
	switch format {
	case "json":
		return r.WriteJSON(w)
	case "csv":
		return r.WriteCSV(w)
	}
	return r.WriteTable(w, terminalWidth(w))
}

func (c *adviseCommand) run(ctx context.Context, wanted string) error {
	if q := c.query; !q.Until.IsZero() && !q.Until.After(q.Since) {
		return c.Invalid("until", "want a time after that of --since")
	}
	if c.opts.Risk = c.riskPercent / 100; wanted != "" {
		c.opts.Wanted = workload.Picker(wanted)
	}
	defer c.startProgress("Reading the past use").Stop()
	past, name, err := c.open(ctx)
	if err != nil {
		return err
	}
	var answer printout
	var gaps []string
	if c.backtest {
		answer, err = advise.Replay(past, c.opts)
	} else if advice, failure := advise.Advise(past, c.opts); failure != nil {
		err = failure
	} else if answer, gaps = onlyNamed(advice, wanted), advice.Gaps(); len(advice.Workloads) == 0 && (wanted != "" || c.input != "" || c.format == "table") {
		err = advise.ErrNoWorkload
	}
	c.progress.Stop()
	switch {
	case errors.Is(err, advise.ErrNoWorkload) && wanted != "":
		return fmt.Errorf("%s has no workload %q in that time. %s", name, wanted, strings.Join(append(gaps, "With no name, advise lists them."), " "))
	case errors.Is(err, advise.ErrNoWorkload):
		return errors.New(strings.Join(append([]string{name + " has no workload in that time."}, gaps...), " "))
	case errors.Is(err, top.ErrNotFound):
		return fmt.Errorf("%s keeps no summaries of workloads: it is an older release, or a hub that needs --usage-dir", name)
	case err != nil && c.input == "":
		return c.source.explain(err)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	for i := 0; c.format == "csv" && i < len(gaps); i++ {
		c.Log.Warn("the advice has a gap", "gap", gaps[i])
	}
	return writePrintout(c.stdout, answer, c.format)
}

// onlyNamed leaves out the workloads that only have a name in theirs, if some have just that name.
func onlyNamed(a *advise.Advice, name string) *advise.Advice {
	if slices.ContainsFunc(a.Workloads, func(w *advise.Workload) bool { return w.Name == name }) {
		a.Workloads = slices.DeleteFunc(a.Workloads, func(w *advise.Workload) bool { return w.Name != name })
	}
	return a
}

func (c *adviseCommand) open(ctx context.Context) (past advise.Past, name string, err error) {
	switch s := &c.source; {
	case c.input != "" && s.from != "":
		return past, "", c.Invalid("from", "want either that or --input")
	case s.isFile():
		return past, "", c.Invalid("from", "want the URL of a hub or an agent; a CSV goes to --input")
	case c.input == "":
		if err := s.open(c.app); err != nil {
			return past, "", err
		} else if s.remote != nil {
			return advise.PastOf(usageAt(ctx, s.remote), c.query), s.name, nil
		}
		return advise.PastOf(usageIn(c.app, s.name), c.query), s.name, nil
	}
	file, err := os.Open(c.input)
	if err != nil {
		return past, "", err
	}
	defer file.Close()
	samples := advise.NewSamples(c.query)
	if err := samples.ReadCSV(c.watched(file)); err != nil {
		return past, "", fmt.Errorf("%s: %w", c.input, err)
	}
	c.progress.Step("Working out the sizes")
	return samples.Past(), c.input, nil
}

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/advise"
	"jiffymon/internal/config"
)

type adviseCommand struct {
	*app
	input, format string
	since, until  time.Time
	riskPercent   float64
	backtest      bool
}

func newAdviseCommand(app *app) *cobra.Command {
	c := &adviseCommand{app: app}
	cmd := &cobra.Command{
		Use:   "advise [WORKLOAD]",
		Short: "Give each workload of a CSV a size, at a stated risk",
		Long: `Advise reads samples of what workloads used, and gives each a size for the day that
follows. The risk is the share of days on which that will be too little memory, and
of samples in which it will be too little CPU. --backtest shows how often it was.

The CSV may be gzipped. It has the columns time, workload, cpu_cores_used and
memory_bytes_used, and optionally cpu_cores_reserved and memory_bytes_reserved.`,
		Example: `  jiffymon advise --input usage.csv.gz --risk 2%
  jiffymon advise --input usage.csv.gz --backtest`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return c.run(strings.Join(args, "")) },
	}
	flags, when := cmd.Flags(), config.Time(time.Now()).OrEmpty()
	config.Var(flags, &c.input, "input", "", config.File().OrEmpty(), "CSV of samples")
	config.Var(flags, &c.riskPercent, "risk", 1, config.Type[float64]{
		Name: "percent", Accepts: "a percentage with its sign, from 0.01% to 50%",
		Format: func(percent float64) string { return fmt.Sprint(percent, "%") },
		Parse: func(text string) (float64, error) {
			number, hasSign := strings.CutSuffix(strings.TrimSpace(text), "%")
			if percent, _ := strconv.ParseFloat(strings.TrimSpace(number), 64); hasSign && percent >= 0.01 && percent <= 50 {
				return percent, nil
			}
			return 0, config.ErrRefused
		},
	}, "how often a size may be too small")
	config.Var(flags, &c.backtest, "backtest", false, config.Bool(), "replay the samples, and compare the advice with the reservations and with the rules of VPA and KRR")
	config.Var(flags, &c.since, "since", time.Time{}, when, "leave out samples before this time")
	config.Var(flags, &c.until, "until", time.Time{}, when, "advise for the day from this time, with only the samples before it (default: the midnight in UTC after the last)")
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the output: table, json or csv")
	return cmd
}

func (c *adviseCommand) run(workload string) error {
	if c.input == "" {
		return config.Errorf("no samples to read: want --input FILE")
	}
	if !c.until.IsZero() && !c.until.After(c.since) {
		return c.Invalid("until", "want a time after that of --since")
	}
	file, err := os.Open(c.input)
	if err != nil {
		return err
	}
	defer file.Close()
	usage := advise.NewUsage(c.since, c.until)
	switch err := usage.ReadCSV(file); {
	case err != nil:
		return fmt.Errorf("%s: %w", c.input, err)
	case !usage.Has(""):
		return fmt.Errorf("%s has no samples of that time", c.input)
	case !usage.Has(workload):
		return fmt.Errorf("%s has no workload %q in that time", c.input, workload)
	}

	var result interface {
		WriteCSV(io.Writer) error
		WriteTable(w io.Writer, width int) error
	}
	if !c.backtest {
		result = usage.Advise(c.riskPercent/100, workload)
	} else if result, err = usage.Backtest(c.riskPercent/100, workload); err != nil {
		return fmt.Errorf("%s: %w", c.input, err)
	}
	switch c.format {
	case "json":
		return json.NewEncoder(c.stdout).Encode(result)
	case "csv":
		return result.WriteCSV(c.stdout)
	}
	return result.WriteTable(c.stdout, terminalWidth(c.stdout))
}

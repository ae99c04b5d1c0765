package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"jiffymon/internal/advise"
	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/internal/ledger"
	"jiffymon/internal/lifecycle"
	"jiffymon/internal/report"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/top"
	"jiffymon/metric"
)

type reportCommand struct {
	*app
	opts        report.Options
	dirs        []string
	agents      []string
	access      remoteAccess
	format      string
	filters     []discover.Pattern
	running     bool
	riskPercent float64
}

func newReportCommand(app *app) *cobra.Command {
	c := &reportCommand{app: app}
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Compare what containers reserved with what they used",
		Long: `Report sums what containers reserved and used, from state directories, from running
agents or from a hub: vcore-hours and GiB-hours, peaks, OOM kills, a suggested size
and, with prices, money. Those that left the most unused come first.`,
		Example: `  jiffymon report --state-dir /var/lib/jiffymon --by workload --since 7d
  jiffymon report --from http://hub:14713 --by queue --since 2026-01-01 --until 2026-02-01
  jiffymon report --from http://hub:14713 --by label:team --filter 'queue=prod-*' --price-core-hour 0.04
  jiffymon report --from http://worker-1:14712 --from http://worker-2:14712 --format csv`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	when := config.Time(time.Now()).OrEmpty()
	config.ListVar(flags, &c.dirs, "state-dir", nil, config.Dir(), "state directory of an agent, or a copy of one (repeatable)")
	config.ListVar(flags, &c.agents, "from", nil, serverType(), "hub to read, or agent (repeatable)")
	c.access.declare(flags)
	grouping := config.Enum(report.ByContainer, report.ByApp, report.ByWorkload, report.ByUser, report.ByQueue)
	parse := grouping.Parse
	grouping.Accepts += ", or label:KEY"
	grouping.Parse = func(text string) (report.Grouping, error) {
		if by := report.Grouping(strings.TrimSpace(text)); by.Label() != "" {
			return by, nil
		}
		return parse(text)
	}
	config.Var(flags, &c.opts.By, "by", "", grouping.OrEmpty(), "what a row stands for: container, app, workload, user, queue or label:KEY (default: app, or from a hub workload)")
	config.ListVar(flags, &c.filters, "filter", nil, patternType(), "count only containers that match, such as 'queue=prod-*'; of several, one for each field must (repeatable)")
	config.Var(flags, &c.running, "running", true, config.Bool(), "count running containers too, whole, unless --until is given")
	declareSizing(flags, &c.riskPercent, &c.opts.Prices)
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
	if len(c.filters) > 0 {
		c.opts.Wanted = func(id *metric.Identity) bool { return discover.MatchesEachField(c.filters, id) }
	}
	defer c.startProgress("Reading the records").Stop()
	nodes, err := c.open(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(nodes, func(n reportSource) bool { return n.isHub }); i >= 0 {
		if len(nodes) > 1 {
			return config.Errorf("%s is a hub, which has all its nodes already: want no other --from or --state-dir", nodes[i].name)
		}
		return c.ofHub(nodes[0])
	}
	return c.ofNodes(nodes)
}

// A reportSource is a state directory, an agent or a hub.
type reportSource struct {
	name    string
	isHub   bool
	records report.Source
	running func() ([]metric.Record, error)
	usage   usage.Source
	err     error // of a first request
}

func (c *reportCommand) open(ctx context.Context) ([]reportSource, error) {
	sources := make([]reportSource, len(c.dirs)+len(c.agents))
	for i, dir := range c.dirs {
		sources[i] = reportSource{name: dir, records: recordsIn(c.app, dir), usage: usageIn(c.app, dir), running: func() ([]metric.Record, error) { return c.runningIn(dir), nil }}
	}
	// All are asked at once, so that nodes which are switched off do not each cost a timeout.
	var asking errgroup.Group
	asking.SetLimit(64)
	defer asking.Wait() //nolint:errcheck // each keeps its own error
	for i, from := range c.agents {
		remote, err := c.access.open(c.app, from)
		if err != nil {
			return nil, err
		}
		s := &sources[len(c.dirs)+i]
		*s = reportSource{name: remote.URL.Host, records: report.Agent(ctx, remote), usage: usageAt(ctx, remote),
			running: func() ([]metric.Record, error) { return report.Running(ctx, remote) }}
		asking.Go(func() error {
			err := remote.Get(ctx, "nodes", url.Values{"limit": {"1"}}, new(struct{}))
			if s.isHub = err == nil; !errors.Is(err, top.ErrNotFound) {
				s.err = err
			}
			return nil
		})
	}
	return sources, nil
}

func (c *reportCommand) runningIn(dir string) (running []metric.Record) {
	state, err := ledger.ReadCheckpoint(dir)
	if state != nil {
		running, err = lifecycle.RunningIn(state)
	}
	if err != nil {
		c.Log.Warn("leaving out the running containers, since the checkpoint cannot be read", "dir", dir, "error", err)
	}
	return running
}

func (c *reportCommand) ofHub(hub reportSource) error {
	c.opts.By = cmp.Or(c.opts.By, report.ByWorkload)
	if by := c.opts.By; by == report.ByApp || by == report.ByContainer || by.Label() != "" && !usage.KeepsLabel(by.Label()) {
		return c.Invalid("by", "a hub keeps workloads, and not single applications or containers: want workload, user, queue or a label of a workload")
	}
	for _, f := range c.filters {
		if label, isLabel := strings.CutPrefix(f.Field(), "label:"); isLabel && !usage.KeepsLabel(label) || slices.Contains([]string{"", "id", "name", "app", "cgroup"}, f.Field()) {
			return c.Invalid("filter", "a hub keeps workloads, and not single containers: want the field workload, user, queue, runtime or label:KEY")
		}
	}
	if !c.running {
		return c.Invalid("running", "a hub does not keep running containers apart")
	}
	sums := report.New(c.opts)
	defer sums.Close()
	err := sums.AddHub(hub.usage)
	if err == nil {
		err = c.advise(sums, hub.usage)
	}
	if errors.Is(err, top.ErrNotFound) {
		return fmt.Errorf("%s keeps no summaries of workloads: it is an older release, or needs --usage-dir", hub.name)
	} else if err != nil {
		return fmt.Errorf("%s: %w", hub.name, err)
	}
	return c.write(sums)
}

// ofNodes fails if it lacks a node, but only after it has written what the others have.
func (c *reportCommand) ofNodes(nodes []reportSource) error {
	c.opts.By = cmp.Or(c.opts.By, report.ByApp)
	// In the agent's pod, report shares the agent's memory limit.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), report.MemoryBytes)))
	sums := report.New(c.opts)
	defer sums.Close()
	var failures []error
	var read []usage.Source
	for _, n := range nodes {
		var running []metric.Record
		if n.err == nil && c.running && c.opts.Until.IsZero() {
			if running, n.err = n.running(); errors.Is(n.err, top.ErrNotFound) {
				c.Log.Warn("leaving out the running containers of an agent of an older release", "agent", n.name)
				n.err, n.usage = nil, usage.OfNode(usage.NoBatches, n.records)
			}
		}
		if n.err == nil {
			n.err = sums.Add(c.counted(n.records), running)
		}
		switch {
		case errors.Is(n.err, report.ErrSameLedger):
			return config.Errorf("%s: %w: want each node once in --state-dir and --from", n.name, n.err)
		case errors.Is(n.err, report.ErrNoScratch):
			return n.err
		case n.err != nil:
			sums.AddMissing(n.name, n.err)
			failures = append(failures, fmt.Errorf("%s: %w", n.name, n.err))
		default:
			read = append(read, n.usage)
		}
	}
	if len(read) == 0 {
		return errors.Join(failures...)
	}
	if err := c.advise(sums, usage.Merge(read)); err != nil {
		c.Log.Warn("the suggestions are from the records alone, and not those of advise", "error", err)
	}
	return errors.Join(append(failures, c.write(sums))...)
}

func (c *reportCommand) advise(sums *report.Report, source usage.Source) error {
	if c.opts.By != report.ByWorkload {
		return nil
	}
	advice, err := advise.Advise(advise.PastOf(source, usage.Query{Since: c.opts.Since, Until: c.opts.Until}), advise.Options{Risk: c.riskPercent / 100})
	if err == nil {
		sums.SetAdvice(advice)
	}
	return err
}

func (c *reportCommand) write(sums *report.Report) error {
	c.progress.Stop()
	if missing := usage.DescribeMissing(sums.Missing()); missing != "" && c.format == "csv" {
		c.Log.Warn("the report has a gap", "gap", missing)
	}
	return writePrintout(c.stdout, sums, c.format)
}

// terminalWidth is 0 for a file or a pipe, which gets names in full.
func terminalWidth(w io.Writer) (width int) {
	if file, ok := w.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return width
}

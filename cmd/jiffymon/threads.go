package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/inspect"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

type threadsCommand struct {
	*app
	sampling agent.Sampling
	count    int
	format   string
	pools    bool
}

func newThreadsCommand(app *app) *cobra.Command {
	c := &threadsCommand{app: app}
	cmd := &cobra.Command{
		Use:   "threads ID|PID",
		Short: "Show which threads of a container or process use the CPU",
		Long: `Threads watches a container or one process for an interval, and prints what each
thread did by the kernel's own counters: its CPU time, the user and system parts
of that, and how long it was ready to run but had to wait for a CPU.

A container is given by its id, the start of its id, its name, or its pod as POD
or NAMESPACE/POD. NID is the id of the thread in a JVM's thread dump.`,
		Example: `  jiffymon threads 4242
  jiffymon threads container_e17_1410901177871_0001_01_000005 --pools
  jiffymon threads 3f2a --interval 5s --format json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return config.Errorf("want one argument: the id or name of a container, or the id of a process")
			}
			return nil
		},
		RunE: untilSignal(c.run),
	}
	flags := cmd.Flags()
	declareSampling(flags, &c.sampling)
	config.Var(flags, &c.count, "count", 1, config.Int(1, math.MaxInt32), "number of intervals to report")
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the output: table, json or csv")
	config.Var(flags, &c.pools, "pools", false, config.Bool(), "add up threads whose names differ only in a final number")
	return cmd
}

func (c *threadsCommand) run(ctx context.Context, args []string) error {
	text := args[0]
	subject, err := c.subject(ctx, text)
	if err != nil {
		return err
	}
	defer subject.Close()

	for i := range c.count + 1 {
		if i > 0 && !task.Sleep(ctx, c.sampling.Monitor.Interval) {
			return nil
		}
		report, err := subject.Threads()
		if err != nil {
			return fmt.Errorf("%.200q: %w", text, err)
		}
		if i == 0 {
			continue // the baseline has no rates
		}
		if err := c.write(report, i == 1); err != nil {
			return fmt.Errorf("write a report: %w", err)
		}
	}
	return nil
}

// subject treats a number as a pid only if that process exists, because the start
// of a container's id can be all digits too.
func (c *threadsCommand) subject(ctx context.Context, text string) (*inspect.Subject, error) {
	node, err := inspect.Open(c.sampling.Monitor.ProcRoot, c.sampling.Monitor.CgroupRoot)
	if err != nil {
		return nil, err
	}
	if pid, err := strconv.Atoi(text); err == nil && strconv.Itoa(pid) == text {
		if subject, err := node.Process(pid); !errors.Is(err, fs.ErrNotExist) {
			return subject, err
		}
	}
	container, err := c.find(ctx, text)
	if notFound, ok := errors.AsType[*inspect.NotFoundError](err); ok {
		fmt.Fprint(c.stderr, notFound.Candidates)
	}
	if err != nil {
		return nil, err
	}
	if container.Metrics.CPUSeconds == metric.Absent(metric.Gone) {
		return nil, fmt.Errorf("%.200q has ended", text)
	}
	return node.Container(&container.Identity), nil
}

func (c *threadsCommand) find(ctx context.Context, text string) (found *metric.Container, err error) {
	c.sampling.Discovery.TopLevel = true
	err = agent.Sample(ctx, &c.Env, c.sampling, func(_ context.Context, sampler *agent.Sampler) (err error) {
		for snapshot := range sampler.Snapshots {
			// Names can arrive late, so try a second snapshot before giving up.
			if found, err = inspect.Find(snapshot, text); err == nil || snapshot.Seq > 1 {
				return err
			}
		}
		return agent.ErrInterrupted
	})
	return found, err
}

func (c *threadsCommand) write(report *inspect.Report, first bool) error {
	if c.pools {
		report.Pool()
	}
	switch c.format {
	case "json":
		return report.WriteJSON(c.stdout)
	case "csv":
		return report.WriteCSV(c.stdout, first)
	}
	if !first {
		fmt.Fprintln(c.stdout) // if this fails, so does the table
	}
	return report.WriteTable(c.stdout)
}

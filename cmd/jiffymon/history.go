package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/config"
	"jiffymon/internal/diagnose"
	"jiffymon/internal/history"
	"jiffymon/internal/why"
	"jiffymon/metric"
)

type historyCommand struct {
	*app
	question historyQuestion
	printer  snapshotPrinter
	pack     string
}

func newHistoryCommand(app *app) *cobra.Command {
	c := &historyCommand{app: app}
	cmd := &cobra.Command{
		Use:   "history [CONTAINER]",
		Short: "Print the snapshots that an agent has recorded",
		Long: `History prints stored snapshots as sample prints live ones. An agent with a state
directory keeps each for a day, and then the means and maxima of each minute.

CONTAINER is an id or its start, a name, or a pod, application or job. NAMESPACE/POD
tells pods of one name apart. With --pack, history writes a file that history,
why and top read anywhere with --from.`,
		Example: `  jiffymon history api --since 03:10 --until 03:15 --format csv
  jiffymon history --since 7d --resolution max --format json
  jiffymon history --since 03:00 --until 03:30 --pack incident.jiffymon`,
		Args: cobra.MaximumNArgs(1),
		RunE: untilSignal(c.run),
	}
	flags := cmd.Flags()
	c.question.declare(flags, "agent to read, or a file of --pack")
	config.Var(flags, &c.question.Resolution, "resolution", history.Finest, config.Enum(history.Resolutions()...),
		"finest that is stored, or each minute's mean or max")
	config.Var(flags, &c.pack, "pack", "", config.Path().OrEmpty(), "new file to write the whole node's history to, or - for stdout")
	c.printer.declare(flags, app.stdout)
	return cmd
}

func (c *historyCommand) run(ctx context.Context, args []string) error {
	q := &c.question
	if c.pack != "" && len(args) > 0 {
		return c.Invalid("pack", "a pack has the whole node, since the cause may be a neighbour: leave out %q", args[0])
	}
	return q.ask(ctx, c.app, args, func() error {
		if c.pack != "" {
			return c.writePack(ctx)
		}
		return c.printAll(ctx)
	})
}

func (c *historyCommand) printAll(ctx context.Context) error {
	q, toFile := &c.question, isRegularFile(c.stdout)
	var choices diagnose.Choices
	err := why.Snapshots(ctx, q.Source, q.Question, func(s *metric.Snapshot) error {
		if !toFile {
			c.progress.Stop()
		}
		for i := 0; q.About != "" && i < len(s.Containers); i++ {
			id := &s.Containers[i].Identity
			choices.Add(id, diagnose.Closeness(id, q.About))
		}
		return c.print(s)
	})
	if note := choices.Note(q.About); err == nil && note != "" {
		c.progress.Stop()
		fmt.Fprintln(c.stderr, oneLine(note))
	}
	return err
}

// print says when a snapshot is of, where its format does not.
func (c *historyCommand) print(s *metric.Snapshot) error {
	if c.printer.format == "prometheus" {
		fmt.Fprintln(c.stdout, "# time", s.Time.Format(time.RFC3339Nano)) // if this fails, so does the rest
	}
	return c.printer.print(s)
}

func (c *historyCommand) writePack(ctx context.Context) (err error) {
	q, out := &c.question, c.stdout
	// This fails if the time has no snapshot.
	if err := why.Snapshots(ctx, q.Source, q.Question, func(*metric.Snapshot) error { return history.ErrStop }); err != nil {
		return err
	}
	if c.pack != "-" {
		file, openErr := os.OpenFile(c.pack, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if openErr != nil {
			return c.Invalid("pack", "%w", errors.Unwrap(openErr))
		}
		defer func() {
			if err = errors.Join(err, file.Close()); err != nil {
				_ = os.Remove(c.pack) // a part of one is of no use
			}
		}()
		out = file
	}
	c.progress.Step("Packing the history")
	buffered := bufio.NewWriter(out)
	first, last, err := history.Pack(ctx, buffered, q.Source, q.Query)
	if err = errors.Join(err, buffered.Flush()); err == nil {
		c.progress.Stop()
		fmt.Fprintf(c.stderr, "Packed %s. It has the names of containers and of the busiest processes.\n", why.Period(first, last))
	}
	return err
}

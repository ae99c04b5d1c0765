package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"jiffymon/internal/config"
	"jiffymon/internal/view/table"
	"jiffymon/internal/view/top"
	"jiffymon/internal/why"
)

type whyCommand struct {
	*app
	question historyQuestion
	format   string
}

func newWhyCommand(app *app) *cobra.Command {
	c := &whyCommand{app: app}
	cmd := &cobra.Command{
		Use:   "why [CONTAINER]",
		Short: "Say what went wrong, the cause, and what to change",
		Long: `Why looks through an agent's history for throttling, waits for CPU, memory and
I/O, OOM kills, refused forks, growth towards a limit and idle GPUs. It names a
culprit only where the figures show one.

CONTAINER is an id or its start, a name, or a pod, application or job, running or
ended. NAMESPACE/POD tells pods of one name apart. Without it, why covers the node.
From a hub it lists the findings of the whole cluster by application.`,
		Example: `  jiffymon why
  jiffymon why api --since 03:00 --until 03:30
  jiffymon why application_1410901177871_0001 --from http://hub:14713`,
		Args: cobra.MaximumNArgs(1),
		RunE: untilSignal(func(ctx context.Context, args []string) error {
			return c.question.ask(ctx, c.app, args, func() error { return c.answer(ctx) })
		}),
	}
	c.question.declare(cmd.Flags(), "agent or hub to read, or a file of history --pack")
	config.Var(cmd.Flags(), &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the output: table, json or csv")
	return cmd
}

func (c *whyCommand) answer(ctx context.Context) error {
	q := &c.question
	report, err := why.Ask(ctx, q.Source, q.Question)
	if errors.Is(err, top.ErrNotFound) {
		report, err = why.Recent(ctx, q.remote, q.name, q.Question)
	}
	if err == nil {
		c.progress.Stop()
	}
	switch {
	case err != nil:
		return err
	case c.format == "json":
		return json.NewEncoder(c.stdout).Encode(report)
	case c.format == "csv":
		return why.WriteCSV(c.stdout, report)
	}
	return why.WriteText(c.stdout, report, min(cmp.Or(terminalWidth(c.stdout), table.DefaultWidth), 120))
}

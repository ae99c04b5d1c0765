package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/inspect"
	"jiffymon/internal/view/top"
	"jiffymon/internal/why"
	"jiffymon/metric"
)

type topCommand struct {
	*app
	sampling agent.Sampling
	view     top.Options
	source   historySource
	at       time.Time
}

func newTopCommand(app *app) *cobra.Command {
	c := &topCommand{app: app}
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch who is using the node",
		Long: `Top shows the node's containers live, the busiest first. Press ? in it for the
keys and the meaning of each column. When its output is not a terminal, it prints
one plain table.

It samples by itself, or with --from shows what an agent or a hub knows. Where no
container is named or found, it shows the machine's top-level process trees. From a
hub it lists nodes, applications and queues, and a node opens to its containers.

With --at it opens the history, where space plays, t and T step, ] and [ jump, and
n and N go to the next and the last finding.`,
		Example: `  jiffymon top
  jiffymon top --group --sort memory | head
  jiffymon top --at 03:12
  jiffymon top --from worker-7:14712 --sort write
  jiffymon top --from hub:14713 --queues`,
		Args: noArguments,
		RunE: untilSignal(c.run),
	}
	flags := cmd.Flags()
	declareSampling(flags, &c.sampling)
	c.source.declare(flags, "agent or hub to read instead of sampling, or a file of history --pack")
	config.Var(flags, &c.at, "at", time.Time{}, config.Time(time.Now()).OrEmpty(), "open the history at this time")
	config.Var(flags, &c.view.Sort, "sort", "cpu", sortKeyType(), "column to sort by: its heading, or "+strings.Join(top.SortNames(), ", "))
	config.Var(flags, &c.view.Reverse, "reverse", false, config.Bool(), "sort in the other direction")
	config.Var(flags, &c.view.Filter, "filter", "", config.Text().OrEmpty(), "show only rows that have each of these words in their name, workload, application, queue, user or runtime")
	config.Var(flags, &c.view.Apps, "group", false, config.Bool(), "add up the containers of each application")
	config.Var(flags, &c.view.Queues, "queues", false, config.Bool(), "list the queues of the hub in --from")
	config.Var(flags, &c.view.Node, "node", "", config.Text().OrEmpty(), "list the containers of this node of the hub in --from")
	return cmd
}

func sortKeyType() config.Type[string] {
	key := config.Enum(top.SortNames()...)
	parseName := key.Parse
	key.Name, key.Accepts = "column", key.Accepts+", or a column's heading"
	key.Parse = func(text string) (string, error) {
		if top.IsSortKey(text) {
			return text, nil
		}
		return parseName(text)
	}
	return key
}

// checkHubView refuses the flags for a hub's lists where there can be no hub.
func (c *topCommand) checkHubView() error {
	live := c.source.from != "" && !c.source.isFile() && c.at.IsZero()
	switch {
	case c.view.Queues && (c.view.Apps || c.view.Node != ""):
		return c.Invalid("queues", "want neither --group nor --node with it")
	case c.view.Queues && !live:
		return c.Invalid("queues", "it needs a hub in --from, and no --at")
	case c.view.Node != "" && !live:
		return c.Invalid("node", "it needs a hub in --from, and no --at")
	}
	return nil
}

func (c *topCommand) run(ctx context.Context, _ []string) error {
	if err := c.checkHubView(); err != nil {
		return err
	}
	if c.live() && isTerminal(c.stderr) {
		var held heldLog
		defer held.release(c.stderr, c.Log)
		c.Log = c.newLogger(&held)
	}
	if !c.at.IsZero() || c.source.isFile() {
		return c.showPast(ctx)
	}
	if c.source.from == "" {
		c.sampling.Discovery.TopLevel = true
		return agent.Sample(ctx, &c.Env, c.sampling, c.showLocal)
	}
	feed, err := c.source.access.open(c.app, c.source.from)
	if err != nil {
		return err
	}
	feed.Interval = c.sampling.Monitor.Interval
	return c.show(ctx, feed)
}

func (c *topCommand) showPast(ctx context.Context) error {
	if err := c.source.open(c.app); err != nil {
		return err
	}
	return c.source.explain(c.show(ctx, &top.Replay{Past: why.Past{Source: c.source.Source}, Start: c.at}))
}

func (c *topCommand) showLocal(ctx context.Context, sampler *agent.Sampler) error {
	node, err := inspect.Open(c.sampling.Monitor.ProcRoot, c.sampling.Monitor.CgroupRoot)
	if err != nil {
		return err
	}
	feed := &top.Local{
		Snapshots: sampler.Snapshots,
		Inspect:   func(id *metric.Identity) top.ProcessLister { return node.Container(id) },
	}
	defer feed.Close()
	if sampler.Discoverer.ShowsTopLevel() {
		feed.Note = "No container is named or found: these are the top-level process trees."
	}
	return c.show(ctx, feed)
}

func (c *topCommand) show(ctx context.Context, feed top.Feed) (err error) {
	if c.live() {
		err = top.Run(ctx, feed, c.view)
	} else {
		err = top.Write(ctx, c.stdout, feed, c.view)
	}
	if errors.Is(err, context.Canceled) {
		return nil // by a signal, or by a failure that agent.Sample reports
	}
	return err
}

func (c *topCommand) live() bool { return isTerminal(c.stdout) && os.Getenv("TERM") != "dumb" }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

const maxHeldLog = 1000

// A heldLog buffers the log while top has the screen. It keeps the first
// maxHeldLog lines and counts the rest. A logger writes once for each line.
type heldLog struct {
	mu    sync.Mutex
	text  []byte
	lines int
}

func (h *heldLog) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lines++; h.lines <= maxHeldLog {
		h.text = append(h.text, line...)
	}
	return len(line), nil
}

// release writes the lines to w, and the number of dropped lines to log.
func (h *heldLog) release(w io.Writer, log *slog.Logger) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, _ = w.Write(h.text) // a logger ignores this error too
	if h.lines > maxHeldLog {
		// At the highest level, or --log-level could hide that errors were lost.
		log.Error("later lines of the log were dropped while top had the screen", "lines", h.lines-maxHeldLog)
	}
}

package discover

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/workload"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// A Discoverer keeps an inventory up to date. Call [Discoverer.FirstPass] and
// then, if the inventory is to stay current, [Discoverer.Run], and in the
// end [Discoverer.Close].
type Discoverer struct {
	opts      Options
	log       *slog.Logger
	changes   *changes
	reader    *reader
	tree      *tree
	scanner   scanner
	gaps      gaps
	sandboxes sandboxes
	polls     []poll
	removed   chan map[string]time.Time // nil unless removals are reported
	topLevel  *topLevel                 // nil unless FirstPass fell back on it

	workloads map[workload.Parts]string // names that have been worked out

	filtered bool            // Include or Exclude took something out of the last inventory
	problems map[string]bool // by log message
}

// New returns a Discoverer that hands each new inventory to publish, which
// must not change it.
func New(opts Options, publish func(monitor.Inventory)) (*Discoverer, error) {
	proc, err := procfs.Open(opts.ProcRoot)
	if err != nil {
		return nil, err
	}
	cgroups, err := cgroup.Open(opts.CgroupRoot)
	if err != nil {
		return nil, err
	}
	mounts := cgroups.Hierarchies()
	globs := make([]glob, len(opts.Globs))
	for i, pattern := range opts.Globs {
		if globs[i], err = parseGlob(BelowRoot(pattern, mounts)); err != nil {
			return nil, fmt.Errorf("cgroup pattern %q: %w", pattern, err)
		}
	}
	r := &reader{proc: proc, cgroups: cgroups, pending: map[any]bool{}}
	c := &changes{publish: publish, notified: make(chan struct{}, 1)}
	d := &Discoverer{
		opts: opts, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), changes: c, reader: r,
		tree:      newTree(mounts, globs, opts.Matchers, c),
		sandboxes: sandboxes{reader: r},
		problems:  map[string]bool{},
	}
	// Process trees show more of a machine than cgroups without CPU time do, so
	// such cgroups must not prevent the fallback to TopLevel.
	d.scanner = scanner{tree: d.tree, reader: r, list: opts.ListUncovered, cpuOnly: opts.TopLevel}
	for _, run := range opts.Polls {
		d.addPoll(run)
	}
	if d.tree.root.entered() {
		d.tree.watches.inotify, d.tree.watches.err = newInotify()
	}
	return d, nil
}

// FirstPass publishes the first inventory, so that the first snapshot has its
// containers. It leaves a slow poll to finish during Run.
func (d *Discoverer) FirstPass(ctx context.Context) {
	d.startPolls(ctx)
	d.walk(true)
	d.awaitPolls(ctx)
	inventory := d.assemble()
	named := len(d.opts.PIDs)+len(d.opts.Globs) > 0
	if d.opts.TopLevel && !named && !d.filtered && !slices.ContainsFunc(inventory.Targets, d.mayRun) {
		d.topLevel = &topLevel{proc: d.reader.proc}
		d.addPoll(d.topLevel.poll)
		d.startPolls(ctx)
		d.awaitPolls(ctx)
		inventory = d.assemble()
	} else if d.scanner.cpuOnly {
		d.scanner.cpuOnly = false
		d.scan(time.Now())
		inventory = d.assemble()
	}
	if len(d.opts.Globs) > 0 && !slices.ContainsFunc(d.tree.collect(nil, d.tree.root), func(n *node) bool { return n.named }) {
		d.log.Warn("no cgroup matches yet", "patterns", d.opts.Globs, "root", d.opts.CgroupRoot)
	}
	d.changes.send(inventory)
}

// ShowsTopLevel reports whether FirstPass fell back on [Options.TopLevel].
func (d *Discoverer) ShowsTopLevel() bool { return d.topLevel != nil }

func (d *Discoverer) mayRun(t monitor.Target) bool {
	return t.CgroupPath == "" || d.reader.occupancy(t.CgroupPath) != empty
}

// Close gives up the watches. Run must have returned.
func (d *Discoverer) Close() error {
	if inotify := d.tree.watches.inotify; inotify != nil {
		return inotify.close()
	}
	return nil
}

// warnOnce logs a problem when it begins, and again only if it ends and returns.
func (d *Discoverer) warnOnce(present bool, problem string, args ...any) {
	if present && !d.problems[problem] {
		d.log.Warn(problem, args...) //nolint:sloglint // every caller passes a constant
	}
	d.problems[problem] = present
}

package discover

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// A Discoverer keeps an inventory up to date. Call [Discoverer.FirstPass] and
// then, if the inventory is to stay current, [Discoverer.Run], and in the
// end [Discoverer.Close].
type Discoverer struct {
	opts      Options
	log       *slog.Logger
	publish   func(monitor.Inventory)
	reader    *reader
	tree      *tree
	survey    survey
	gaps      gaps
	sandboxes sandboxes
	sources   []*polled
	answers   chan answer
	news      chan struct{}

	last     *monitor.Inventory
	stale    bool      // something has changed since last was put together
	urgent   bool      // and should not wait for the next tick
	rested   time.Time // before which no inventory is put together
	lost     bool      // inotify dropped events
	topLevel bool
	filtered bool            // the last inventory lacks what Include or Exclude took out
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
	d := &Discoverer{
		opts: opts, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), publish: publish,
		reader:    r,
		tree:      newTree(mounts, globs, opts.Matchers),
		sandboxes: sandboxes{reader: r},
		answers:   make(chan answer, len(opts.Sources)+1),
		news:      make(chan struct{}, 1),
		problems:  map[string]bool{},
	}
	// Process trees show more of a machine than cgroups without CPU time do.
	d.survey = survey{tree: d.tree, reader: r, list: opts.Loose, cpuOnly: opts.TopLevel}
	for _, source := range opts.Sources {
		d.sources = append(d.sources, &polled{Source: source})
	}
	if d.tree.root.entered() {
		d.tree.watches.inotify, d.tree.watches.err = newInotify()
	}
	return d, nil
}

// FirstPass publishes the first inventory, so that the first snapshot has its
// containers. A Source that is slow to answer is left for Run.
func (d *Discoverer) FirstPass(ctx context.Context) {
	d.poll(ctx)
	d.walk(true)
	d.await(ctx)
	inventory := d.assemble()
	named := len(d.opts.PIDs)+len(d.opts.Globs) > 0
	if d.opts.TopLevel && !named && !d.filtered && !slices.ContainsFunc(inventory.Targets, d.mayRun) {
		d.topLevel = true
		d.sources = append(d.sources, &polled{Source: topLevel{d.reader.proc}})
		d.poll(ctx)
		d.await(ctx)
		inventory = d.assemble()
	} else if d.survey.cpuOnly {
		d.survey.cpuOnly = false
		d.runSurvey(time.Now())
		inventory = d.assemble()
	}
	if len(d.opts.Globs) > 0 && !slices.ContainsFunc(d.tree.collect(nil, d.tree.root), func(n *node) bool { return n.named }) {
		d.log.Warn("no cgroup matches yet", "patterns", d.opts.Globs, "root", d.opts.CgroupRoot)
	}
	d.send(inventory)
}

// ShowsTopLevel reports whether FirstPass fell back on [Options.TopLevel].
func (d *Discoverer) ShowsTopLevel() bool { return d.topLevel }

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

// note logs a problem when it begins, and not again until it has been away.
func (d *Discoverer) note(present bool, problem string, args ...any) {
	if present && !d.problems[problem] {
		d.log.Warn(problem, args...) //nolint:sloglint // every caller passes a constant
	}
	d.problems[problem] = present
}

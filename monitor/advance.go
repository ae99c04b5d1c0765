package monitor

import (
	"cmp"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/kernel"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// An advancer is the second step of a tick. It turns each reading into observations for
// package lifecycle, which decides; effects.go then carries out the decisions.
type advancer struct {
	opts       *Options
	containers *registry
	reader     *reader
	journal    *lifecycle.Journal

	seq      uint64 // of the tick
	scale    scale
	limits   limits
	kills    oomKills
	finished struct{ containers, cpuSeconds float64 } // since the agent started
	saved    treesDigest                              // of the trees that were last saved

	observation lifecycle.Observation // reused
}

func newAdvancer(opts *Options, containers *registry, reader *reader) *advancer {
	journal := &lifecycle.Journal{Log: opts.Logger}
	journal.BootID, journal.Interval = metric.Clean(reader.proc.BootID()), opts.Interval
	return &advancer{
		opts: opts, containers: containers, reader: reader, journal: journal,
		limits: limits{containers: containers, journal: journal, owners: map[string]*limitOwner{}},
		kills:  oomKills{containers: containers, log: opts.Logger},
	}
}

// advanceTick advances every container, and returns the readings of those that run.
func (a *advancer) advanceTick(tick *collect.Tick, node *nodeReading, readings []reading) []*reading {
	a.scale.update(node, tick.YARN)
	a.limits.gather(tick.Seq, a.scale.cpus)
	a.seq, a.kills.seq = tick.Seq, tick.Seq
	a.advance(readings)
	running := make([]*reading, 0, len(readings))
	for i := range readings {
		if c := readings[i].container; c.running() && c.shown() {
			running = append(running, &readings[i])
		}
	}
	return running
}

func (a *advancer) advance(readings []reading) {
	for i := range readings {
		if r := &readings[i]; a.observe(r) {
			a.settle(r.container, r.at)
		}
	}
}

// observe tells the lifecycle what a reading shows. It reports false if that
// has to wait: for the cgroup's totals, or for the next tick, which reads its tree.
func (a *advancer) observe(r *reading) bool {
	c := r.container
	r.at = time.Now()
	hadTotals := a.observeTotals(r)
	removed := r.stats == nil && r.reason == metric.Gone
	replaced := r.stats != nil && c.probe.generation != c.generation
	if c.hasCgroup() && (removed || replaced) {
		if a.awaitsTotals(c, r.at) {
			return false
		}
		a.observeRemoval(c, r.at)
	}
	if r.stats != nil && r.stats.Empty && r.runsOutsideCgroup() {
		r.stats, r.reason, c.generation, c.born = nil, metric.Gone, 0, time.Time{}
	}
	a.lookUpLife(r)
	r.source = a.reader.sources(c, r.stats)
	switch {
	case c.state.Phase == lifecycle.Ended && (r.stats == nil || c.withdrawn || r.at.Before(c.totalsDue)):
		// Only its record is left to do. If it was withdrawn, a new cgroup at its
		// path belongs to another target. Otherwise that one waits for the record.
		if r.onTick && r.tree.Ended {
			c.closeTree()
		}
	case r.stats != nil:
		a.observeCgroup(r)
	case c.probe != nil && r.reason != metric.Gone:
		a.step(c, lifecycle.Observation{Event: lifecycle.Unreadable, At: r.at})
		c.current.Source = cmp.Or(c.current.Source, r.source)
		c.withhold(r.reason)
	case c.tree != nil && r.onTick:
		a.observeTree(r)
	case c.tree != nil || c.awaitsRoot():
		return false
	case hadTotals:
	case c.target.Fresh || c.probe != nil && c.running():
		if a.step(c, lifecycle.Observation{Event: lifecycle.Vanished, At: r.at}).Has(lifecycle.Begin) && a.reader.totals != nil {
			c.totalsDue = r.at.Add(totalsWait) // of a cgroup that was never opened
		}
	}
	return true
}

// runsOutsideCgroup reports whether a container whose cgroup is empty is its
// process tree instead. An earlier launch may have leaked the cgroup.
func (r *reading) runsOutsideCgroup() bool {
	c := r.container
	if c.life != nil {
		return !c.hasCgroup() && c.followsRoot() && c.current.Source.CPU == metric.FromProcfs
	}
	if !r.onTick || c.tree == nil || !c.followsRoot() || c.recordedPID != 0 {
		return false
	}
	_, found := c.tree.Root()
	return found && !c.tree.RootEnded()
}

func (a *advancer) observeCgroup(r *reading) {
	c := r.container
	r.at, c.directory = r.stats.CPU.At, c.probe.directory()
	if r.source.CPU != metric.FromCgroup && c.tree != nil {
		r.at = r.tree.At
	}
	if !c.hasCgroup() {
		a.step(c, lifecycle.Observation{Event: lifecycle.Found, At: r.at, Anchor: lifecycle.Anchor{Inode: c.directory.Inode}})
		c.generation, c.born = c.probe.generation, c.probe.oldest
		// The directory's time is right for a cgroup that we saw being created.
		if p := c.probe; c.target.Fresh && a.journal.Witnessed(p.created) || p.oldest.IsZero() || p.created.Before(p.oldest) {
			c.born = p.created
		}
		if filled := r.life.Filled; c.target.Fresh && !filled.IsZero() {
			c.born = filled
		}
		if a.reader.totals != nil {
			a.reader.totals.noteReader(c)
		}
	}
	o := lifecycle.Observation{Event: lifecycle.Busy, CPU: r.stats.CPU.Usage, FirstProcess: c.probe.oldest}
	if r.stats.Empty {
		o.Event, o.Emptied = lifecycle.Empty, r.life.Emptied
	}
	a.stepWithFigures(r, o)
	a.noteEnding(r)
	a.containers.schedule.followUp(c, r.at)
}

func (a *advancer) observeTree(r *reading) {
	c := r.container
	r.at = r.tree.At
	root, found := c.tree.Root()
	if found && (c.born.IsZero() || c.life == nil) {
		if c.born = r.at; !c.target.Reaper {
			c.born, _ = a.reader.proc.StartTime(root)
		}
	}
	switch {
	case c.life == nil && !found && r.tree.Ended:
		if c.target.Pinned {
			a.opts.Logger.Warn("no such process", "container", c.target.ID, "pid", c.target.PID)
		}
		// A target that came after the first tick has ended since discovery saw it.
		c.current.Source = r.source
		a.step(c, lifecycle.Observation{Event: lifecycle.Vanished, At: r.at, SeenCreated: !c.target.Pinned && a.seq > 1})
		c.closeTree()
	case r.tree.Ended || c.withdrawn && c.tree.RootEnded():
		a.stepWithFigures(r, lifecycle.Observation{Event: lifecycle.Exited, Exact: r.tree.Exact})
		c.closeTree()
	default:
		a.stepWithFigures(r, lifecycle.Observation{Event: lifecycle.Busy})
	}
}

// observeRemoval follows a cgroup that was removed, or replaced by another, and
// whose totals have not come.
func (a *advancer) observeRemoval(c *container, now time.Time) {
	wasRunning := c.running()
	effects := a.step(c, lifecycle.Observation{Event: lifecycle.Vanished, At: now})
	if c.followed {
		c.totalsDue = now.Add(totalsWait)
	} else if wasRunning || effects.Has(lifecycle.Begin) {
		a.kills.recoverLost(c)
	}
	c.leaveCgroup()
}

// relaunch ends a container's run if t has a new root process in the same cgroup.
// The container then takes the new root as if it had become known late.
func (a *advancer) relaunch(c *container, t *Target) {
	if t.PID == 0 || c.target.PID == 0 || t.PID == c.target.PID || t.CgroupPath != c.target.CgroupPath ||
		!c.hasCgroup() || c.current.Source.CPU != metric.FromCgroup {
		return
	}
	// If the old root has its record, what runs now is the new root's already.
	if !c.running() || c.recordedPID == 0 {
		a.step(c, lifecycle.Observation{Event: lifecycle.Relaunched, CPU: c.meter.Count})
	}
	c.closeTree()
	c.target.PID, c.followedPID, c.recordedPID = 0, 0, 0
}

// settle makes a record that is due, and releases a container that is done with.
func (a *advancer) settle(c *container, now time.Time) {
	if over := c.state.Phase.AwaitsRecord(); over || c.withdrawn {
		waits := lifecycle.Waits{
			Withdrawn: c.withdrawn, Totals: now.Before(c.totalsDue), Lookups: over && !c.target.askLookups(),
			Read: c.probe != nil && !c.probe.Fresh() && a.reader.sweeper.Stuck() < kernel.MaxStuck,
		}
		waits.ExitCode = c.target.AwaitExitCode && !c.target.ExitCode.Or(c.state.Run.Last.ExitCode).Available()
		a.step(c, lifecycle.Observation{Event: lifecycle.Timer, At: now, Waits: waits})
	}
	if c.target.Pinned && !c.running() {
		c.withhold(metric.Gone)
	}
}

// askLookups asks every pending lookup, and reports whether all are done.
func (t *Target) askLookups() bool {
	done := true
	for _, lookup := range t.Pending {
		done = lookup.Complete(t) && done
	}
	return done
}

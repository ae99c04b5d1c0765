package monitor

import (
	"cmp"
	"time"

	"jiffymon/internal/derive"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file takes a step of a container's lifecycle, and carries out its effects.

// step completes an observation, and steps the container with it.
func (a *advancer) step(c *container, observation lifecycle.Observation) lifecycle.Effects {
	o := &a.observation
	*o = observation
	o.ID, o.SeenCreated, o.Born = c.target.ID, o.SeenCreated || c.target.Fresh, c.born
	from, baseline := c.state.Phase, derive.Meter{Count: c.state.Baseline.CPU, At: c.state.Baseline.At}
	var e lifecycle.Effects
	c.state, e = a.journal.Step(c.state, o)

	if e.Has(lifecycle.Begin) {
		c.life = new(runStats)
	}
	if e.Has(lifecycle.Begin | lifecycle.Dated) {
		a.startMeter(c, e, from, baseline)
	}
	if e.Has(lifecycle.Resume) {
		c.life.cpu, c.life.memory = o.Saved.CPU.Clone(), o.Saved.Memory
		c.life.collected.GPU.Resume(&o.Saved.Record.Metrics)
		c.keepName(&o.Saved.Record.Identity) // the source of its name may be down, or have forgotten it
		c.current.Identity = c.target.Identity
	}
	if l := c.life; l != nil {
		if l.outer == nil && c.target.Parent != "" {
			l.nestIn(a.containers.byID[c.target.Parent])
		}
		if !e.Has(lifecycle.Release | lifecycle.Record) {
			l.phase = c.state.Phase
		}
	}
	if e.Kills > 0 {
		a.kills.count(c, e.Kills)
		a.kills.explain(c, c.probe.parentKills.count) // only a cgroup has kills
	}
	if e.Has(lifecycle.Discard) {
		c.life, c.meter = nil, derive.Meter{}
	}
	if e.Has(lifecycle.Record) {
		a.record(c)
	}
	if e.Has(lifecycle.Release) {
		c.life = nil
		delete(a.containers.bySlot, c.slot)
		a.reader.release(c)
	}
	if !e.Due.IsZero() {
		a.containers.schedule.add(c, e.Due)
	}
	return e
}

// startMeter decides what a run's first rate is taken from. A run that began while
// the agent was sampling counts from zero, so it has a rate at its first tick. A
// later run under the same ID has none, and the reason is a reset.
func (a *advancer) startMeter(c *container, e lifecycle.Effects, from lifecycle.Phase, baseline derive.Meter) {
	if e.Has(lifecycle.Begin) {
		later := from == lifecycle.Idle || from == lifecycle.Gone || c.meter.Restarted()
		c.meter = derive.Meter{}
		if later {
			c.meter.Restart()
		}
		if later && c.probe != nil {
			return
		}
	}
	switch byCgroup := c.current.Source.CPU == metric.FromCgroup; {
	case from == lifecycle.Waiting && byCgroup:
		c.meter = baseline
	case c.state.Run.Witnessed && (c.probe == nil || byCgroup):
		c.meter = derive.Meter{Count: metric.CountOf(0), At: c.state.Run.Start}
	}
}

// stepWithFigures measures a container, steps it with those figures, and adds
// them to the summaries of its run.
func (a *advancer) stepWithFigures(r *reading, o lifecycle.Observation) {
	c, f := r.container, &r.container.current.Metrics
	r.measure(&a.scale, &a.limits)
	r.measured = true
	o.At, o.Anchor, o.Source = r.at, c.anchor(), r.source.CPU
	o.Figures = metric.LifetimeMetrics{
		CPUSeconds: f.CPUSeconds, CPUUserSeconds: f.CPUUserSeconds, CPUSystemSeconds: f.CPUSystemSeconds,
		CPUPeriods: f.CPUPeriods, CPUThrottledPeriods: f.CPUThrottledPeriods, CPUThrottledSeconds: f.CPUThrottledSeconds,
		OOMKills: f.OOMKills, IOReadBytes: f.IOReadBytes, IOWriteBytes: f.IOWriteBytes,

		CPUComplete: f.CPUComplete, CPULimitCores: f.CPULimitCores,
		MemoryPeakBytes: f.MemoryPeakBytes, MemoryLimitBytes: f.MemoryLimitBytes,
		AllocatedVCores: f.AllocatedVCores, AllocatedMemoryBytes: f.AllocatedMemoryBytes,
	}
	if c.tree != nil && c.followsRoot() {
		o.Figures.ExitCode = metric.Value{}.Or(r.tree.ExitStatus)
	}
	a.step(c, o)

	c.current.CountersStart, c.current.Backlog, c.current.MemoryNeed = time.Time{}, nil, metric.Value{}
	if r.stats != nil {
		c.current.Backlog = c.quota.backlog
	}
	l, run := c.life, &c.state.Run
	if l == nil {
		return
	}
	if run.Base.CPUSeconds.Available() && run.Base.CPUSeconds != metric.Of(0) {
		c.current.CountersStart = c.born
	}
	if c.countsByTree() && f.CPUSeconds.Available() {
		a.examineTreePast(c)
		c.current.Backlog = cmp.Or(l.backlog, c.current.Backlog)
	}
	if c.running() {
		l.memory.AddFootprint(r.at, f.MemoryFootprintBytes)
	}
	if r.stats != nil && r.source.Memory == metric.FromCgroup {
		l.memory.StartCgroup(run.Base.MemoryPeakBytes, run.Witnessed)
		l.memory.AddCgroup(&r.stats.Memory, c.probe.full || !c.running())
		c.current.MemoryNeed = l.memory.LatestNeed()
	}
}

// A treePast says what is known of the time before a tree was found.
type treePast uint8

const (
	unexamined treePast = iota
	whole               // the kernel still had all that the tree had used
	uncertain           // processes may have ended without a trace
)

// examineTreePast acts at the first reading of a tree's counters. A tree that
// stands in for a cgroup lacks whatever had ended in that cgroup before.
func (a *advancer) examineTreePast(c *container) {
	l, f := c.life, &c.current.Metrics
	if l.treePast != unexamined {
		return
	}
	if l.treePast = whole; !c.followsRoot() || c.tree.MayHaveLost() {
		l.treePast = uncertain
	}
	// An agent that keeps no state cannot know what the one before it counted.
	if l.treePast == uncertain && !c.state.Run.Witnessed && a.journal.HasStore() && !a.journal.SavesTrees() {
		l.backlog = new(*cmp.Or(c.current.Backlog, &metric.Backlog{}))
		l.backlog.CPUSeconds, l.backlog.CPUUserSeconds, l.backlog.CPUSystemSeconds = f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds
		if !c.hasCgroup() {
			l.backlog.IOReadBytes, l.backlog.IOWriteBytes = f.IOReadBytes, f.IOWriteBytes
		}
	}
}

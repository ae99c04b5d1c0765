package monitor

import (
	"time"

	"jiffymon/metric"
)

// A lifetime gathers the record of one run of a container.
type lifetime struct {
	anchor     anchor
	instance   string       // empty until the container could be read
	start      time.Time    // zero if unknown
	seen       time.Time    // when it was last seen running
	seenCPU    metric.Value // its CPU seconds until then
	end        time.Time    // zero while it runs
	complete   bool
	exitStatus metric.Value // of its tree's root
	witnessed  bool         // it began while we were sampling
	sighted    bool         // we have seen it running
	resumed    bool         // it comes from a checkpoint, and has not been seen running since

	past    past // of its tree
	backlog *metric.Backlog

	// last holds the latest known value of each figure, and base the counters
	// that an earlier run left in the same cgroup.
	last, base metric.LifetimeMetrics
	cpu        histogram
	memory     memoryUse
	source     metric.Origin // of last's CPU time

	// outer is the lifetime whose figures include this one's, and parent its ID.
	outer  *lifetime
	parent string
	// nestedCPU is the CPU time of finished containers inside this one.
	nestedCPU float64
	kills     killTally
	recorded  bool
}

// begin starts a lifetime. Its start may be unknown, and it follows a spell of
// idleness if one is given.
func (m *Monitor) begin(c *container, start time.Time, after *idleness) {
	c.life = &lifetime{seen: time.Now()}
	c.meter, c.throttling, c.recent = meter{restarted: c.succeeds}, [2]metric.Count{}, recentPeaks{}
	c.lived = true
	m.disown(c) // the kernel may give a new network namespace the number of the last
	m.setStart(c, start, after)
}

// setStart dates a lifetime. One that began under our eyes counts from zero,
// so it has a rate from its first tick on.
func (m *Monitor) setStart(c *container, start time.Time, after *idleness) {
	c.life.start = start
	c.life.witnessed = m.witnessed(start)
	switch {
	case c.succeeds:
	case after != nil && c.current.Source.CPU == metric.FromCgroup:
		c.meter = meter{count: after.cpu, at: after.at}
	case c.life.witnessed && m.proc.Live() && (c.probe == nil || c.current.Source.CPU == metric.FromCgroup):
		c.meter = meter{count: metric.CountOf(0), at: start}
	}
	if after != nil {
		c.life.base = after.counters
	}
	c.succeeds = false
}

// witnessed reports whether something began while we were sampling.
func (m *Monitor) witnessed(start time.Time) bool { return start.After(m.began) }

func (l *lifetime) finish(end time.Time, complete bool) { l.end, l.complete = end, complete }

// noticeEnd finishes a lifetime that a reading shows to be over. If we were not
// looking for a while, it may have been over for all of that.
func (m *Monitor) noticeEnd(l *lifetime, at time.Time, complete bool) {
	lapse := (&metric.Snapshot{IntervalSeconds: m.opts.Interval.Seconds()}).MaxAge()
	switch {
	case l.resumed || at.Sub(l.seen) > lapse:
		at, complete = l.seen, false
	case !l.sighted && at.Sub(l.start) > lapse:
		l.start = time.Time{} // a start without an end would make up a duration
	}
	l.finish(at, complete)
}

// countersOf returns the figures that a record takes over as they are.
func countersOf(f *metric.ContainerMetrics) metric.LifetimeMetrics {
	return metric.LifetimeMetrics{
		CPUSeconds: f.CPUSeconds, CPUUserSeconds: f.CPUUserSeconds, CPUSystemSeconds: f.CPUSystemSeconds,
		CPUPeriods: f.CPUPeriods, CPUThrottledPeriods: f.CPUThrottledPeriods, CPUThrottledSeconds: f.CPUThrottledSeconds,
		OOMKills: f.OOMKills, IOReadBytes: f.IOReadBytes, IOWriteBytes: f.IOWriteBytes,

		CPUComplete: f.CPUComplete, CPULimitCores: f.CPULimitCores,
		MemoryPeakBytes: f.MemoryPeakBytes, MemoryLimitBytes: f.MemoryLimitBytes,
		AllocatedVCores: f.AllocatedVCores, AllocatedMemoryBytes: f.AllocatedMemoryBytes,
	}
}

// account adds a container's current figures to its lifetime.
func (m *Monitor) account(c *container, at time.Time, running bool) {
	l, f := c.life, &c.current.Metrics
	m.identify(c)
	if l.outer == nil && c.target.Parent != "" {
		l.nestIn(m.byID[c.target.Parent])
	}
	// Kills from before we began are not ours to count.
	before := l.last.OOMKills.Or(l.base.OOMKills)
	if l.witnessed {
		before = before.Or(metric.Of(0))
	}
	if kills, ok := f.OOMKills.Sub(before).Float(); ok && kills > 0 {
		m.countKills(c, kills)
		m.explainKills(c, c.probe.parentKills.count) // only a cgroup has kills
	}

	// A file that fails or vanishes at the end must not cost what it last said.
	previous := l.last
	l.last = countersOf(f)
	for _, def := range m.lifetimeDefs {
		if !def.Get(&l.last).Available() && def.Get(&previous).Available() && def.Get(&l.last) != metric.Absent(metric.Unlimited) {
			def.Set(&l.last, def.Get(&previous))
		}
	}
	if l.source == c.current.Source.CPU {
		l.carry(&previous)
	}
	if c.current.Backlog = nil; c.countsByTree() && f.CPUSeconds.Available() {
		if l.past == unexamined {
			m.examinePast(c)
		}
		if c.current.Backlog = l.backlog; l.past == uncertain {
			l.last.CPUComplete = metric.Flag(false)
		}
	}
	l.source = c.current.Source.CPU
	if c.tree != nil && c.rooted {
		l.exitStatus = c.tree.Usage().ExitStatus.Or(l.exitStatus)
	}
	if running {
		l.seen, l.sighted, l.resumed = at, true, false
		l.seenCPU = l.last.CPUSeconds.Sub(l.base.CPUSeconds).Or(l.last.CPUSeconds)
	}
	c.accountMemory(at, running)
}

// carry keeps the CPU time from before a counter was set back, as v1 allows.
func (l *lifetime) carry(previous *metric.LifetimeMetrics) {
	keep := func(base *metric.Value, before, now metric.Value) {
		if fall, ok := before.Sub(now).Float(); ok && fall > 0 {
			*base = base.Or(metric.Of(0)).Sub(before)
		}
	}
	keep(&l.base.CPUSeconds, previous.CPUSeconds, l.last.CPUSeconds)
	keep(&l.base.CPUUserSeconds, previous.CPUUserSeconds, l.last.CPUUserSeconds)
	keep(&l.base.CPUSystemSeconds, previous.CPUSystemSeconds, l.last.CPUSystemSeconds)
}

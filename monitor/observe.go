package monitor

import (
	"cmp"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file follows each container from one reading to the next. A process tree
// runs once. A cgroup may run many times: see observe_cgroup.go.

const (
	// exitCodeWait bounds [Target.AwaitExitCode].
	exitCodeWait = 10 * time.Second
	// A record asks its [Target.Pending] lookups every lookupEvery, for lookupWait at most.
	lookupEvery, lookupWait = 250 * time.Millisecond, 10 * time.Second
)

// observe acts on a container's latest reads. Between ticks only its cgroup
// has been read, and no rate is taken.
func (m *Monitor) observe(c *container, tick bool) {
	if c.released {
		return
	}
	s := sighting{at: time.Now()}
	var reason metric.Reason
	s.stats, reason = c.probe.reading()
	if c.tree != nil {
		s.tree = c.tree.Usage()
	}
	if c.instance != 0 && (s.stats == nil && reason == metric.Gone || s.stats != nil && c.probe.instance != c.instance) {
		m.loseCgroup(c)
	}
	if c.withdrawn && c.ended() && c.instance == 0 {
		m.conclude(c, s.at) // a new cgroup at its path is another target's
		return
	}
	if s.stats != nil && s.stats.Empty && c.runsOutsideItsCgroup(tick) {
		s.stats, reason, c.instance, c.idle = nil, metric.Gone, 0, nil
	}
	s.source = m.sources(c, s.stats)
	switch {
	case s.stats != nil:
		if s.source.CPU == metric.FromCgroup || c.tree == nil {
			s.at = s.stats.CPU.At
		} else {
			s.at = s.tree.At
		}
		m.observeCgroup(c, &s, tick)
	case c.probe != nil && reason != metric.Gone:
		// It is not known to be empty, so it is shown, with the reason.
		if c.life == nil && c.idle == nil {
			m.begin(c, time.Time{}, nil)
		}
		c.current.Source = cmp.Or(c.current.Source, s.source)
		c.withhold(reason)
	case c.tree != nil:
		if !tick {
			return
		}
		s.at = s.tree.At
		m.observeTree(c, &s)
	case c.target.PID != 0 && !c.rooted:
		return // its tree starts at the next tick
	case c.target.Fresh && !c.lived:
		m.begin(c, time.Time{}, nil) // it came and went before we could open it
		c.life.finish(s.at, false)
	case c.probe != nil && c.running():
		c.life.finish(c.life.seen, false) // it went before any read of it returned
	}
	c.current.CountersStart = time.Time{}
	if c.life != nil && c.life.base.CPUSeconds.Available() && c.life.base.CPUSeconds != metric.Of(0) {
		c.current.CountersStart = c.born
	}
	m.conclude(c, s.at)
}

// runsOutsideItsCgroup reports whether a container whose cgroup is empty is its
// process tree instead. The cgroup may have been leaked by an earlier launch.
func (c *container) runsOutsideItsCgroup(tick bool) bool {
	if c.life != nil {
		return c.instance == 0 && c.rooted && c.current.Source.CPU == metric.FromProcfs
	}
	if !tick || c.tree == nil || !c.rooted || c.rootSpent {
		return false
	}
	_, found := c.tree.Root()
	return found && !c.tree.RootEnded()
}

func (m *Monitor) observeTree(c *container, s *sighting) {
	root, found := c.tree.Root()
	if c.life == nil && (found || !s.tree.Ended) {
		m.begin(c, time.Time{}, nil)
	}
	if found && c.born.IsZero() {
		if c.born = s.at; !c.target.Reaper {
			c.born, _ = m.proc.StartTime(root)
		}
		m.setStart(c, c.born, nil)
	}
	m.measure(c, s)
	switch {
	case c.life == nil:
		if c.target.Pinned {
			m.opts.Logger.Warn("no such process", "container", c.target.ID, "pid", c.target.PID)
		} else if !c.lived && m.seq > 1 {
			m.begin(c, time.Time{}, nil) // it ended between discovery and its first tick
			c.life.finish(s.at, false)
		}
		c.lived = true
		c.closeTree()
	case s.tree.Ended || c.withdrawn && c.tree.RootEnded():
		m.account(c, s.at, false)
		if s.tree.Exact {
			m.noticeEnd(c.life, s.at, true)
		} else {
			c.life.finish(c.life.seen, false)
		}
		c.closeTree()
	default:
		m.account(c, s.at, true)
		m.rate(c, s)
	}
}

// conclude makes the record of a lifetime that has ended, when its time has
// come, and lets go of a container that is no longer wanted.
func (m *Monitor) conclude(c *container, now time.Time) {
	if c.ended() {
		if next := c.recordWaitsUntil(now); now.Before(next) {
			m.schedule(c, next)
		} else {
			m.record(c)
		}
	}
	switch {
	case c.withdrawn && c.ended():
		// Its record is waiting.
	case c.withdrawn && (c.running() || c.mayYetStart()) && c.probe != nil && !c.probe.Fresh() && m.sweeper.Stuck() < kernel.MaxStuck:
		// Only a read that returns can tell whether it has ended, and is owed a record.
	case c.withdrawn:
		m.release(c)
	case !c.running() && c.target.Pinned:
		c.withhold(metric.Gone)
	}
}

// ended reports whether the container has a lifetime that is owed its record.
func (c *container) ended() bool { return c.life != nil && !c.running() }

// recordWaitsUntil returns when to look at an ended lifetime again. A time that
// is not after now says that its record is due.
func (c *container) recordWaitsUntil(now time.Time) time.Time {
	end := c.life.end
	switch answered := c.target.complete(); {
	case !answered && now.Sub(end) < lookupWait:
		return now.Add(lookupEvery)
	case c.withdrawn:
		return now
	case c.target.AwaitExitCode && !c.target.ExitCode.Or(c.life.exitStatus).Available():
		return end.Add(exitCodeWait)
	case c.instance != 0:
		return end.Add(afterglow)
	}
	return end
}

// complete asks every pending lookup, and reports whether all are done.
func (t *Target) complete() bool {
	done := true
	for _, lookup := range t.Pending {
		done = lookup.Complete(t) && done
	}
	return done
}

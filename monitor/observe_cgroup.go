package monitor

import (
	"time"

	"jiffymon/metric"
)

// This file follows a cgroup, which is idle, then runs, then is idle again, and
// may be removed or replaced at any point.

const (
	// afterglow is how long a cgroup must stay empty before its record is made.
	// The kernel books a process's last time slice after it has left.
	afterglow = 20 * time.Millisecond
	// youth is the age up to which a new cgroup is also read between ticks.
	youth = 3 * time.Second
	// startWait is how long a new cgroup can stay empty on a crowded node. One
	// that is removed within that time gets a record.
	startWait = time.Minute
)

// idleness is the state of a cgroup in which nothing runs.
type idleness struct {
	at       time.Time              // the latest reading; zero if an earlier monitor took that
	cpu      metric.Count           // its usage when it fell idle
	counters metric.LifetimeMetrics // which the next lifetime starts from
}

func (m *Monitor) observeCgroup(c *container, s *sighting, tick bool) {
	if c.inode = c.probe.group.Inode(); c.instance == 0 {
		if c.life != nil && !c.running() {
			m.record(c) // of the predecessor
		}
		c.instance = c.probe.instance
		c.born = m.birthOfCgroup(c)
		m.resumeIdleness(c)
		if c.life != nil && c.life.start.IsZero() { // it has been shown without a reading
			c.current.Source = s.source
			m.setStart(c, c.born, nil)
		}
	}
	m.measure(c, s)
	if c.life == nil {
		switch {
		case c.idle != nil && (!s.stats.Empty || c.idle.stirred(s.stats.CPU.Usage)):
			m.begin(c, c.restartTime(s.stats.Empty), c.idle)
		case c.idle == nil && (!s.stats.Empty || m.witnessed(c.born) && new(idleness).stirred(s.stats.CPU.Usage)):
			m.begin(c, c.born, nil)
		case m.savedAs(c.target.ID, m.anchorOf(c)) != nil:
			m.begin(c, c.born, nil) // it ended while no agent was looking
		}
	}
	if c.life != nil {
		m.account(c, s.at, !s.stats.Empty)
		switch {
		case !s.stats.Empty:
			c.life.end = time.Time{} // a moment's emptiness is no end
			if tick {
				m.rate(c, s)
			}
		case c.running() && c.target.Fresh && s.stats.CPU.Usage == metric.CountOf(0):
			// Half created, it could not be told to be empty. Nothing has run yet.
			c.life, c.lived = nil, false
		case c.running():
			m.noticeEnd(c.life, s.at, s.source.CPU == metric.FromCgroup)
		case c.life.complete && c.idle != nil && c.idle.cpu != s.stats.CPU.Usage:
			// A process that has left the cgroup's lists is still exiting. The record
			// waits until the counter stands still.
			c.life.end = c.life.end.Add(min(s.at.Sub(c.life.end), m.opts.Interval))
		}
	}
	switch {
	case !s.stats.Empty:
		c.idle = nil
	case c.idle == nil || c.life != nil:
		c.idle = &idleness{at: s.at, cpu: s.stats.CPU.Usage}
		c.idle.counters = countersOf(&c.current.Metrics)
	default:
		c.idle.at = s.at
	}
	m.followUp(c, s.at)
}

// restartTime dates a run of a cgroup that was idle at its last reading. Unless
// that was a moment ago, only a process that still runs can tell.
func (c *container) restartTime(over bool) time.Time {
	switch {
	case c.young(c.idle.at) && !c.idle.at.IsZero():
		return c.idle.at
	case over:
		return time.Time{}
	case c.probe.oldest.After(c.idle.at):
		return c.probe.oldest
	}
	return c.idle.at
}

// loseCgroup ends the lifetime of a cgroup that was removed.
func (m *Monitor) loseCgroup(c *container) {
	if c.mayYetStart() {
		m.begin(c, c.born, nil) // it may have run since we saw it empty
	}
	if c.running() {
		m.recoverKills(c)
		c.life.finish(c.life.seen, false)
	}
	c.closeTree()
	c.explainedKills = metric.Value{} // the parent may be replaced as well
	c.instance, c.idle, c.succeeds, c.lived = 0, nil, true, true
}

// stirred reports whether a cgroup that is empty again has run a process in
// the meantime. After an earlier run, a late time slice of that is no proof.
func (i *idleness) stirred(usage metric.Count) bool {
	now, _ := usage.Uint()
	before, _ := i.cpu.Uint()
	return before == 0 && now > 0 || now > before+uint64(afterglow)
}

// mayYetStart reports whether a new cgroup was last seen waiting for its process.
func (c *container) mayYetStart() bool {
	return c.target.Fresh && !c.lived && c.idle != nil && !c.born.IsZero() && c.idle.at.Sub(c.born) < startWait
}

func (c *container) young(at time.Time) bool {
	return c.target.Fresh && !c.born.IsZero() && at.Sub(c.born) < youth
}

func (m *Monitor) birthOfCgroup(c *container) time.Time {
	p := c.probe
	if c.target.Fresh && m.witnessed(p.created) || p.oldest.IsZero() || p.created.Before(p.oldest) {
		return p.created
	}
	return p.oldest
}

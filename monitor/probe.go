package monitor

import (
	"os"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A probe reads whichever cgroup is at a path. It is the part of a container
// that the sweeper's worker touches.
type probe struct {
	kernel.Gate
	path        string
	token       uint64 // its container's slot
	full, watch bool

	group *cgroup.Group
	// instance counts the cgroups that have been found at the path.
	instance int
	// A v1 cgroup is removed one hierarchy at a time. What is left of the last
	// instance is a remnant, and no new one unless something runs in it.
	last    *cgroup.Group
	lost    time.Time // when that was found removed
	remnant bool
	// created and oldest are two upper bounds on when the instance began: its
	// directory's time, which the kernel may forget and make up later, and the
	// start of its first process. Each is zero if unknown.
	created, oldest time.Time

	stats   *cgroup.Stats // nil if there is no reading
	reason  metric.Reason // why not
	watched bool          // the watcher will say when it empties

	parentKills parentKills
	lostKills   lostKills // of the last instance
}

// reading returns the result of the latest sweep, for a probe that may be nil.
func (p *probe) reading() (*cgroup.Stats, metric.Reason) {
	switch {
	case p == nil:
		return nil, metric.Unsupported
	case !p.Fresh():
		return nil, metric.Stale
	}
	return p.stats, p.reason
}

func (p *probe) close() {
	if p.group != nil {
		p.group.Close()
		p.group = nil
	}
}

// readCgroups reads the cgroups of those containers that have one.
func (m *Monitor) readCgroups(containers []*container) {
	if m.watcher != nil {
		m.cgroups.ReserveWatches(len(m.containers))
		m.proc.ReserveDescriptors(len(m.containers))
	}
	m.probes = m.probes[:0]
	for _, c := range containers {
		if p := c.probe; p != nil && !c.released {
			if !p.Busy() {
				// A tree that stands in for a controller needs the cgroup's processes.
				standIn := c.current.Source.CPU == metric.FromProcfs || c.current.Source.Memory == metric.FromProcfs
				// The count of an OOM kill goes with the victim's cgroup, so look for it at once.
				p.full = c.slowTurn || c.urgent || standIn || p.parentKills.node != m.node.oomKills
				p.watch, c.urgent = m.watcher != nil && c.wakes < maxWakes, false
				p.parentKills.node = m.node.oomKills
			}
			m.probes = append(m.probes, p)
		}
	}
	m.sweep(m.probes...)
}

func (m *Monitor) sweep(probes ...*probe) {
	round := time.Now()
	kernel.Sweep(&m.sweeper, probes, func(p *probe, s *scratch) {
		s.begin(round)
		m.readProbe(p, &s.cgroups)
		p.watched = p.watch && p.stats != nil && p.group.Watch(m.watcher, p.token)
	})
}

// scratch is what the sweeper's worker keeps between reads.
type scratch struct {
	round   time.Time
	cgroups cgroup.Reader
	members map[memberKey][]int

	network     *procfs.NetworkReader
	hostNetwork metric.Count
}

// begin forgets what earlier rounds of reads have learnt.
func (s *scratch) begin(round time.Time) {
	if s.round != round {
		s.round, s.members = round, map[memberKey][]int{}
		s.cgroups.Forget()
	}
}

func (m *Monitor) readProbe(p *probe, r *cgroup.Reader) {
	wasEmpty := p.stats != nil && p.stats.Empty
	p.stats, p.reason = nil, metric.Gone
	if p.group != nil && !p.remnant {
		if stats, err := p.group.Read(r, p.full); err == nil {
			if p.stats = stats; wasEmpty && !stats.Empty {
				p.oldest = m.firstStart(stats)
			}
			p.parentKills.update(p.group, r, stats.Memory.OOMKills, p.full)
			return
		}
		p.last, p.lost, p.lostKills = p.group, time.Now(), p.parentKills.conclude(p.group, r)
		p.close()
	}
	if p.group == nil && !m.openProbe(p, r) {
		return
	}
	stats, err := p.group.Read(r, true)
	if err != nil {
		p.close()
		return
	}
	if p.remnant && !p.inhabited(stats) {
		return
	}
	p.instance++
	p.stats, p.last, p.remnant = stats, nil, false
	p.parentKills.update(p.group, r, stats.Memory.OOMKills, true)
	m.date(p)
}

// inhabited reports whether something runs in a remnant. The count of threads
// shows those that we cannot see, but also zombies, so it has to last.
func (p *probe) inhabited(s *cgroup.Stats) bool {
	threads, _ := s.Threads.Float()
	return len(s.PIDs) > 0 || threads > 0 && time.Since(p.lost) > time.Minute
}

func (m *Monitor) openProbe(p *probe, r *cgroup.Reader) bool {
	if m.cgroups == nil {
		return false
	}
	group, err := m.cgroups.Group(p.path, r)
	if err != nil {
		if !kernel.Absent(err) {
			p.reason = kernel.Reason(err)
		}
		p.last = nil
		return false
	}
	p.group, p.remnant = group, p.last != nil && group.RemnantOf(p.last)
	return true
}

// date looks for evidence of when a probe's new instance began.
func (m *Monitor) date(p *probe) {
	p.created, p.oldest = time.Time{}, time.Time{}
	if !m.cgroups.Live() {
		return
	}
	if info, err := os.Stat(p.group.Dir()); err == nil {
		// By way of its age, so that it gains a monotonic reading.
		at := p.stats.CPU.At
		p.created = at.Add(-max(0, at.Sub(info.ModTime())))
	}
	p.oldest = m.firstStart(p.stats)
}

// firstStart returns when the first of a cgroup's processes started, or zero.
func (m *Monitor) firstStart(s *cgroup.Stats) (start time.Time) {
	if len(s.PIDs) > 0 && m.pidsAgree() {
		if stat, err := m.proc.Stat(s.PIDs[0]); err == nil {
			start, _ = m.proc.StartTime(stat)
		}
	}
	return start
}

// pidsAgree reports whether the pids in cgroups mean anything under the proc
// root. Those of a copied tree would name strangers in the live /proc.
func (m *Monitor) pidsAgree() bool { return m.cgroups.Live() == m.proc.Live() }

package monitor

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A probe reads whichever cgroup is at a path. It is the part of a container
// that the sweeper's worker touches.
type probe struct {
	kernel.Gate
	path        string
	token       uint64 // its container's slot
	full, watch bool
	removed     bool // the kernel has said so, and there is no need to look

	group *cgroup.Group
	// generation counts the cgroups that have been found at the path.
	generation int
	// A v1 cgroup is removed one hierarchy at a time. What is left of the last
	// instance is a remnant, which counts as a new instance only if it is in use.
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

// result returns the result of the latest sweep, for a probe that may be nil.
func (p *probe) result() (*cgroup.Stats, metric.Reason) {
	switch {
	case p == nil:
		return nil, metric.Unsupported
	case !p.Fresh():
		return nil, metric.Stale
	}
	return p.stats, p.reason
}

func (p *probe) directory() kernel.Directory {
	return kernel.Directory{Mount: p.group.Mount(), Inode: p.group.Inode()}
}

func (p *probe) close() {
	if p.group != nil {
		p.group.Close()
		p.group = nil
	}
}

func (r *reader) readProbe(p *probe, cr *cgroup.Reader) {
	wasEmpty := p.stats != nil && p.stats.Empty
	p.stats, p.reason = nil, metric.Gone
	if p.group != nil && !p.remnant {
		if stats, err := p.group.Read(cr, p.full); err == nil {
			if p.stats = stats; wasEmpty && !stats.Empty {
				p.oldest = r.firstStart(stats)
			}
			p.parentKills.update(p.group, cr, stats.Memory.OOMKills, p.full)
			return
		}
		p.last, p.lost, p.lostKills = p.group, time.Now(), p.parentKills.afterRemoval(p.group, cr)
		p.close()
	}
	if p.removed || p.group == nil && !r.openProbe(p, cr) {
		return
	}
	stats, err := p.group.Read(cr, true)
	if err != nil {
		p.close()
		return
	}
	if p.remnant && !p.inUse(stats) {
		return
	}
	p.generation++
	p.stats, p.last, p.remnant = stats, nil, false
	p.parentKills.update(p.group, cr, stats.Memory.OOMKills, true)
	r.date(p, cr)
}

// inUse reports whether something runs in a remnant. The count of threads
// includes those in other pid namespaces, but also zombies, so it is trusted only
// after a minute.
func (p *probe) inUse(s *cgroup.Stats) bool {
	threads, _ := s.Threads.Float()
	return len(s.PIDs) > 0 || threads > 0 && time.Since(p.lost) > time.Minute
}

func (r *reader) openProbe(p *probe, cr *cgroup.Reader) bool {
	if r.cgroups == nil {
		return false
	}
	group, err := r.cgroups.Group(p.path, cr)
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
func (r *reader) date(p *probe, cr *cgroup.Reader) {
	p.oldest = time.Time{}
	if p.created = p.group.Created(cr); p.created.IsZero() {
		return
	}
	// By way of its age, so that it gains a monotonic reading.
	at := p.stats.CPU.At
	p.created, p.oldest = at.Add(-max(0, at.Sub(p.created))), r.firstStart(p.stats)
}

// firstStart returns when the first of a cgroup's processes started, or zero.
func (r *reader) firstStart(s *cgroup.Stats) (start time.Time) {
	if len(s.PIDs) > 0 && r.pidsAgree {
		if stat, err := r.proc.Stat(s.PIDs[0]); err == nil {
			start, _ = r.proc.StartTime(stat)
		}
	}
	return start
}

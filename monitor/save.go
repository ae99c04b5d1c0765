package monitor

import (
	"errors"
	"io/fs"

	"jiffymon/cgroup"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file gives the journal what it saves for the next agent, and answers its
// questions about what the last one saved.

// save ends a tick.
func (a *advancer) save() {
	a.journal.SettleUnclaimed(a.reader.lookUp)
	a.saveTrees()
	if a.journal.CheckpointDue(len(a.containers.all)) {
		a.journal.Checkpoint(a.fillCheckpoint)
	}
}

// stop makes the records that were waiting, and a last checkpoint.
func (a *advancer) stop() {
	for _, c := range a.containers.all {
		a.step(c, lifecycle.Observation{Event: lifecycle.Stopping})
	}
	a.journal.SettleUnclaimed(a.reader.lookUp)
	a.journal.Checkpoint(a.fillCheckpoint)
}

func (a *advancer) fillCheckpoint(next *lifecycle.Checkpoint) {
	for _, c := range a.containers.all {
		switch l := c.life; {
		case l != nil && c.state.Run.Instance != "":
			saved := lifecycle.SavedRun{
				Path: []byte(c.target.CgroupPath), Record: a.summarise(c), CPU: l.cpu.Clone(), Memory: l.memory, Quota: c.quota.save(),
			}
			if c.tree != nil {
				saved.Tree = c.tree.Save()
			}
			next.AddRun(&c.state.Run, saved)
		case c.state.Phase == lifecycle.Idle && c.current.Source.CPU == metric.FromCgroup:
			next.AddIdle(c.target.ID, c.directory.Inode, &c.state.Baseline)
		}
	}
}

// A treesDigest changes whenever the trees are worth saving.
type treesDigest struct {
	trees              int
	cpu, io, processes float64
}

func (a *advancer) saveTrees() {
	var digest treesDigest
	add := func(sum *float64, v metric.Value) {
		if n, ok := v.Float(); ok {
			*sum += n
		}
	}
	for _, c := range a.containers.all {
		if f := &c.current.Metrics; c.countsByTree() {
			digest.trees++
			add(&digest.cpu, f.CPUSeconds)
			add(&digest.io, f.IOReadBytes.Add(f.IOWriteBytes))
			add(&digest.processes, f.Processes)
		}
	}
	if a.journal.SaveTrees(digest != a.saved, a.reader.sweeper.Timeout, a.fillTrees) {
		a.saved = digest
	}
}

func (a *advancer) fillTrees(byID map[string]lifecycle.SavedTree) {
	for _, c := range a.containers.all {
		if c.countsByTree() {
			byID[c.target.ID] = lifecycle.SavedTree{BootID: a.journal.BootID, Anchor: c.state.Run.Anchor, PID: c.target.PID, Tree: c.tree.Save()}
		}
	}
}

// lookUp asks the kernel what has become of a run that the last agent saved.
func (r *reader) lookUp(s *lifecycle.SavedRun) lifecycle.Phase {
	if s.Inode == 0 {
		if root, err := r.proc.Stat(s.RootPID); errors.Is(err, fs.ErrNotExist) || err == nil && (root.Start != s.RootStart || root.Ended()) {
			return lifecycle.Gone
		}
		return lifecycle.Running
	}
	if r.cgroups == nil {
		return lifecycle.Gone
	}
	group, err := r.cgroups.Group(string(s.Path), new(cgroup.Reader))
	if errors.Is(err, fs.ErrNotExist) || err == nil && group.Inode() != s.Inode {
		return lifecycle.Gone
	}
	if populated, known := r.cgroups.Populated(string(s.Path)); err == nil && known && !populated {
		return lifecycle.Emptied
	}
	return lifecycle.Running
}

// save returns nil for a container that has never been below a quota.
func (q *quotaShare) save() *lifecycle.SavedQuotaShare {
	if !q.periods.Available() {
		return nil
	}
	save := func(t cgroup.Throttling) lifecycle.SavedThrottling {
		return lifecycle.SavedThrottling{t.Periods.Value(), t.ThrottledPeriods.Value(), t.Throttled.Value()}
	}
	s := &lifecycle.SavedQuotaShare{Added: lifecycle.SavedThrottling{q.periods, q.throttledPeriods, q.seconds}, Own: save(q.own), Usage: q.usage.Value()}
	for _, a := range q.ancestors {
		if a.Periods.Value().Available() {
			s.Ancestors = append(s.Ancestors, lifecycle.SavedQuota{Path: []byte(a.Path), Throttling: save(a.Throttling), Usage: a.Usage.Value()})
		}
	}
	return s
}

func (q *quotaShare) restore(s *lifecycle.SavedQuotaShare) {
	own := restoreQuota(lifecycle.SavedQuota{Throttling: s.Own, Usage: s.Usage})
	q.periods, q.throttledPeriods, q.seconds, q.own, q.usage = s.Added[0], s.Added[1], s.Added[2], own.Throttling, own.Usage
	for _, a := range s.Ancestors {
		q.ancestors = append(q.ancestors, restoreQuota(a))
	}
}

func restoreQuota(s lifecycle.SavedQuota) cgroup.Ancestor {
	count := func(v metric.Value) metric.Count {
		if f, ok := v.Float(); ok && f >= 0 {
			return metric.CountOf(uint64(f))
		}
		return metric.Count{}
	}
	t := cgroup.Throttling{Periods: count(s.Throttling[0]), ThrottledPeriods: count(s.Throttling[1]), Throttled: count(s.Throttling[2])}
	return cgroup.Ancestor{Path: string(s.Path), Throttling: t, Usage: count(s.Usage)}
}

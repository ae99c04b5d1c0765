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
func (s *runs) save() {
	s.journal.SettleUnclaimed(s.reader.lookUp)
	s.saveTrees()
	if s.journal.CheckpointDue(len(s.containers.all)) {
		s.journal.Checkpoint(s.fillCheckpoint)
	}
}

// stop makes the records that were waiting, and a last checkpoint.
func (s *runs) stop() {
	for _, c := range s.containers.all {
		s.step(c, lifecycle.Observation{Event: lifecycle.Stopping})
	}
	s.journal.SettleUnclaimed(s.reader.lookUp)
	s.journal.Checkpoint(s.fillCheckpoint)
}

func (s *runs) fillCheckpoint(next *lifecycle.Checkpoint) {
	for _, c := range s.containers.all {
		switch l := c.life; {
		case l != nil && c.state.Run.Instance != "":
			saved := lifecycle.SavedRun{
				Path: []byte(c.target.CgroupPath), Record: s.summarise(c), CPU: l.cpu.Clone(), Memory: l.memory, Quota: c.quota.save(),
			}
			if c.tree != nil {
				saved.Tree = c.tree.Save()
			}
			next.AddRun(&c.state.Run, saved)
		case c.state.Phase == lifecycle.Idle && c.current.Source.CPU == metric.FromCgroup:
			next.AddIdle(c.target.ID, c.inode, &c.state.Baseline)
		}
	}
}

// A treesDigest changes whenever the trees are worth saving.
type treesDigest struct {
	trees              int
	cpu, io, processes float64
}

func (s *runs) saveTrees() {
	var digest treesDigest
	add := func(sum *float64, v metric.Value) {
		if n, ok := v.Float(); ok {
			*sum += n
		}
	}
	for _, c := range s.containers.all {
		if f := &c.current.Metrics; c.countsByTree() {
			digest.trees++
			add(&digest.cpu, f.CPUSeconds)
			add(&digest.io, f.IOReadBytes.Add(f.IOWriteBytes))
			add(&digest.processes, f.Processes)
		}
	}
	if digest != s.saved && s.journal.SaveTrees(s.reader.sweeper.Patience, s.fillTrees) {
		s.saved = digest
	}
}

func (s *runs) fillTrees(byID map[string]lifecycle.SavedTree) {
	for _, c := range s.containers.all {
		if c.countsByTree() {
			byID[c.target.ID] = lifecycle.SavedTree{BootID: s.journal.BootID, Anchor: c.state.Run.Anchor, PID: c.target.PID, Tree: c.tree.Save()}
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
		if a.Quota.Available() {
			s.Ancestors = append(s.Ancestors, lifecycle.SavedQuota{Path: []byte(a.Path), Throttling: save(a.Throttling), Usage: a.Usage.Value()})
		}
	}
	return s
}

func (q *quotaShare) restore(s *lifecycle.SavedQuotaShare) {
	count := func(v metric.Value) metric.Count {
		if f, ok := v.Float(); ok && f >= 0 {
			return metric.CountOf(uint64(f))
		}
		return metric.Count{}
	}
	restore := func(t lifecycle.SavedThrottling) cgroup.Throttling {
		return cgroup.Throttling{Periods: count(t[0]), ThrottledPeriods: count(t[1]), Throttled: count(t[2])}
	}
	q.periods, q.throttledPeriods, q.seconds, q.own, q.usage = s.Added[0], s.Added[1], s.Added[2], restore(s.Own), count(s.Usage)
	for _, a := range s.Ancestors {
		q.ancestors = append(q.ancestors, cgroup.Ancestor{Path: string(a.Path), Throttling: restore(a.Throttling), Usage: count(a.Usage)})
	}
}

package monitor

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// This file holds the stored form of running containers, and takes them up again.

const checkpointVersion = 1

// claimWait is how long a container from the checkpoint that still exists is
// kept for discovery to find.
const claimWait = time.Minute

type checkpoint struct {
	Version    int             `json:"version"`
	Containers []savedLife     `json:"containers"`
	Idle       []savedIdleness `json:"idle,omitempty"`
}

// A savedIdleness is an empty cgroup whose counters are in a record already.
type savedIdleness struct {
	BootID string `json:"boot_id"`
	Inode  uint64 `json:"inode"`
	// Base has the container's ID and the counters, and as End a time at which
	// it was idle.
	Base metric.Record `json:"base"`
}

// A savedLife is a running container in a checkpoint.
type savedLife struct {
	BootID string `json:"boot_id"`
	anchor
	Path []byte `json:"path,omitempty"` // of the cgroup; not always UTF-8
	// Record is what stands if the container is never seen again.
	Record metric.Record     `json:"record"`
	Base   *metric.Record    `json:"base,omitempty"` // for its Metrics
	CPU    histogram         `json:"cpu"`
	Memory memoryUse         `json:"memory"`
	Tree   *procfs.SavedTree `json:"tree,omitempty"`
	Quota  *savedQuotaShare  `json:"quota,omitempty"`
}

func (m *Monitor) save(c *container) savedLife {
	l := c.life
	s := savedLife{BootID: m.node.bootID, anchor: l.anchor, Path: []byte(c.target.CgroupPath), Record: m.draft(c), CPU: l.cpu.clone(), Memory: l.memory}
	if l.base != (metric.LifetimeMetrics{}) {
		s.Base = &metric.Record{Metrics: l.base}
	}
	if c.tree != nil {
		s.Tree = c.tree.Save()
	}
	s.Quota = c.quota.save()
	return s
}

func (m *Monitor) saveIdleness(c *container) savedIdleness {
	base := metric.Record{Identity: metric.Identity{ID: c.target.ID}, End: c.idle.at, Metrics: c.idle.counters}
	return savedIdleness{BootID: m.node.bootID, Inode: c.inode, Base: base}
}

// savedTree returns the latest state that an earlier monitor left of a
// container's tree, if it is the same instance.
func (m *Monitor) savedTree(c *container) (latest *procfs.SavedTree) {
	consider := func(k keptTree) {
		if k.Tree != nil && m.sameInstance(c, &k) && (latest == nil || !k.Tree.Before(latest)) {
			latest = k.Tree
		}
	}
	if s := m.journal.saved[c.target.ID]; s != nil {
		consider(keptTree{s.BootID, s.anchor, s.Record.PID, s.Tree})
	}
	if f := m.journal.trees; f != nil {
		consider(f.unclaimed[c.target.ID])
		delete(f.unclaimed, c.target.ID)
	}
	return latest
}

func (m *Monitor) sameInstance(c *container, k *keptTree) bool {
	if k.BootID != m.node.bootID || k.PID != c.target.PID {
		return false
	}
	if k.Anchor.Inode != 0 {
		stats, _ := c.probe.reading()
		return stats != nil && c.probe.group.Inode() == k.Anchor.Inode
	}
	root, err := m.proc.Stat(k.Anchor.RootPID)
	return err != nil || root.Start == k.Anchor.RootStart
}

// savedAs returns what the checkpoint holds of an instance, or nil.
func (m *Monitor) savedAs(id string, a anchor) *savedLife {
	if s := m.journal.saved[id]; s != nil && s.BootID == m.node.bootID && s.anchor == a {
		return s
	}
	return nil
}

// resume continues a lifetime from the checkpoint.
func (m *Monitor) resume(l *lifetime, s *savedLife) {
	delete(m.journal.saved, s.Record.ID)
	*l = lifetime{
		anchor: s.anchor, instance: s.Record.Instance, start: s.Record.Start, seen: s.Record.End,
		seenCPU: s.Record.Metrics.CPUSeconds, resumed: true, cpu: s.CPU.clone(), memory: s.Memory,
	}
	if s.Base != nil {
		l.base = s.Base.Metrics
	} else {
		l.last = s.Record.Metrics
	}
}

// settleUnclaimed makes the records of the checkpoint's containers that have
// ended and that discovery has not named. A cgroup that is only empty waits:
// discovery would bring its last counters, which its next run must start from.
func (m *Monitor) settleUnclaimed() {
	j := &m.journal
	overdue := time.Since(m.began) > claimWait
	for _, id := range slices.Sorted(maps.Keys(j.saved)) {
		s := j.saved[id]
		if gone, empty := m.fate(s); gone || overdue {
			delete(j.saved, id)
			j.changed = true
			if gone || empty {
				j.Finished(s.Record)
			}
		}
	}
	if overdue {
		j.idle, j.recalled = nil, nil
	}
}

// fate asks the kernel what has become of a container from the checkpoint.
func (m *Monitor) fate(s *savedLife) (gone, empty bool) {
	switch {
	case s.BootID != m.node.bootID || s.Inode != 0 && m.cgroups == nil:
		return true, false
	case s.Inode == 0:
		root, err := m.proc.Stat(s.RootPID)
		return errors.Is(err, fs.ErrNotExist) || err == nil && (root.Start != s.RootStart || root.Ended()), false
	}
	group, err := m.cgroups.Group(string(s.Path), new(cgroup.Reader))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist), false
	}
	populated, known := m.cgroups.Populated(string(s.Path))
	return group.Inode() != s.Inode, known && !populated
}

package monitor

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// This file chooses between a container's cgroup and its process tree.

// sources chooses where a container's resources come from, given the reading
// of its cgroup. A controller that is there but unreadable stays the source:
// the reason is more use than a figure that means something else.
func (m *Monitor) sources(c *container, stats *cgroup.Stats) metric.Source {
	treePossible := c.target.PID != 0 || stats != nil && m.pidsAgree() && (c.tree != nil || len(stats.PIDs) > 0)
	choose := func(forced metric.Origin, figure metric.Value) metric.Origin {
		switch {
		case forced != "":
			return forced
		case figure == metric.Absent(metric.Unsupported) && treePossible:
			return metric.FromProcfs
		}
		return metric.FromCgroup
	}
	var cpu, memory metric.Value
	if stats != nil {
		cpu, memory = stats.CPU.Usage.Value(), stats.Memory.Usage
	}
	return metric.Source{CPU: choose(m.opts.CPUSource, cpu), Memory: choose(m.opts.MemorySource, memory)}
}

// prepareTree starts, feeds or stops a container's tree ahead of an update.
func (m *Monitor) prepareTree(c *container) {
	if c.released {
		return
	}
	add := func(pids ...int) {
		if c.tree == nil {
			if saved := m.savedTree(c); saved != nil {
				c.tree = m.tracker.RestoreTree(saved)
				return
			}
			if c.tree = m.tracker.NewTree(); c.target.Reaper {
				c.tree.OmitRoot()
			}
		}
		for _, pid := range pids {
			c.tree.Add(pid)
		}
	}
	if c.target.PID != 0 && !c.rooted {
		c.rooted = true
		add(c.target.PID)
	}
	stats, _ := c.probe.reading()
	running, source := stats != nil && !stats.Empty, m.sources(c, stats)
	if running {
		switch {
		case (source.CPU == metric.FromProcfs || source.Memory == metric.FromProcfs) && m.pidsAgree():
			add(stats.PIDs...)
		case !c.rooted:
			c.closeTree()
		}
	}
	if c.tree == nil {
		return
	}
	if c.slowTurn {
		c.tree.WantIO()
	}
	if source.Memory == metric.FromProcfs || !running { // it may run outside an empty cgroup
		c.tree.WantFootprint()
	}
}

// A sighting is what one round of reads showed of a container.
type sighting struct {
	at     time.Time
	source metric.Source
	stats  *cgroup.Stats // nil without a reading of the cgroup
	tree   procfs.Usage  // all unsupported without a tree
}

func (s *sighting) cpu() metric.Count {
	if s.source.CPU == metric.FromProcfs {
		return s.tree.CPU
	}
	if s.stats == nil {
		return metric.NoCount(metric.Unsupported)
	}
	return s.stats.CPU.Usage
}

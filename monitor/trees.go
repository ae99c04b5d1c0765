package monitor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel/exits"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file chooses between a container's cgroup and its process tree, and keeps
// a tree for those that need one.

func (r *reader) followExits() error {
	if r.opts.NoExitAccounting {
		return errors.New("it is switched off")
	}
	cpus, err := os.ReadFile(filepath.Join(r.opts.SysRoot, "devices/system/cpu/possible"))
	if err != nil {
		return err
	}
	if !r.proc.IsOwn() {
		return errors.New("the proc root is not that of our own pid namespace")
	}
	return r.tracker.FollowExits(exits.New(strings.TrimSpace(string(cpus))))
}

// sources chooses where a container's resources come from, given the reading
// of its cgroup. A controller that is there but unreadable stays the source:
// the reason is more use than a figure that means something else.
func (r *reader) sources(c *container, stats *cgroup.Stats) metric.Source {
	treePossible := c.target.PID != 0 || stats != nil && r.pidsAgree && (c.tree != nil || len(stats.PIDs) > 0)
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
	return metric.Source{CPU: choose(r.opts.CPUSource, cpu), Memory: choose(r.opts.MemorySource, memory)}
}

// prepareTree starts, feeds or stops a container's tree ahead of an update.
func (r *reader) prepareTree(c *container, journal *lifecycle.Journal) {
	if c.released() {
		return
	}
	if c.awaitsRoot() {
		c.followedPID = c.target.PID
		r.addToTree(c, journal, c.target.PID)
	}
	stats, _ := c.probe.result()
	populated, source := stats != nil && !stats.Empty, r.sources(c, stats)
	switch {
	case !populated:
	case (source.CPU == metric.FromProcfs || source.Memory == metric.FromProcfs) && r.pidsAgree:
		r.addToTree(c, journal, stats.PIDs...)
		// Init's descendants are the whole node, which only the root cgroup holds.
		if contains(stats.PIDs, 1) && !c.followsRoot() && c.target.CgroupPath != "/" {
			c.tree.OmitDescendants()
		}
	case !c.followsRoot():
		c.closeTree()
	}
	// A tree may run outside an empty cgroup.
	if c.tree != nil && (source.Memory == metric.FromProcfs || !populated) {
		c.tree.WantFootprint()
	}
}

func (r *reader) addToTree(c *container, journal *lifecycle.Journal, pids ...int) {
	if c.tree == nil {
		if saved := journal.ClaimTree(c.target.ID, c.target.PID, func(a lifecycle.Anchor) bool { return r.hasAnchor(c, a) }); saved != nil {
			c.tree = r.tracker.RestoreTree(saved)
			return
		}
		if c.tree = r.tracker.NewTree(); c.target.Reaper {
			c.tree.OmitRoot()
		}
	}
	for _, pid := range pids {
		c.tree.Add(pid)
	}
}

// hasAnchor reports whether a container is the one that had an anchor. A root
// that has ended may have left members of its tree, so it still counts.
func (r *reader) hasAnchor(c *container, a lifecycle.Anchor) bool {
	if a.Inode != 0 {
		stats, _ := c.probe.result()
		return stats != nil && c.probe.group.Inode() == a.Inode
	}
	root, err := r.proc.Stat(a.RootPID)
	return err != nil || root.Start == a.RootStart
}

// startYARNTrees starts trees ahead of the next tick, by which a short container
// has gone. Its exits then give its CPU time. Without exit accounting, a reading
// this early would only say that it has used next to none.
func (r *reader) startYARNTrees(containers []*container, journal *lifecycle.Journal) {
	if r.exitAccountingErr != nil {
		return
	}
	started := false
	for _, c := range containers {
		if c.target.Runtime == metric.YARN && c.awaitsRoot() {
			r.prepareTree(c, journal)
			started = true
		}
	}
	if started {
		r.tracker.Update()
	}
}

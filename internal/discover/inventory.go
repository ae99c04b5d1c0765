package discover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// assemble puts an inventory together, sorted by id, from what is known now.
func (d *Discoverer) assemble() *monitor.Inventory {
	now := time.Now()
	d.stale, d.urgent, d.tree.changed, d.tree.urgent = false, false, false, false
	found := d.tree.collect(nil, d.tree.root)
	inventory := &monitor.Inventory{Targets: d.targets(found, now), DiscoveryGaps: metric.Of(d.gaps.count)}
	if d.tree.root.loose != nil {
		inventory.UnmatchedCgroups = metric.Of(d.survey.unmatched)
	}
	named := map[string]bool{}
	for _, n := range found {
		// The next inventory withdraws a fresh cgroup that is gone already.
		d.stale = d.stale || n.present == 0
		n.fresh = false
		if n.named {
			named[n.path] = true
		}
	}

	for _, decorator := range d.opts.Decorators {
		decorator.Decorate(inventory)
	}
	workloads := d.sandboxes.filter(inventory.Targets, now)
	inventory.Targets = d.opts.filter(workloads, named)
	d.filtered = len(inventory.Targets) < len(workloads)
	slices.SortFunc(inventory.Targets, func(a, b monitor.Target) int { return strings.Compare(a.ID, b.ID) })
	setParents(inventory.Targets)
	return inventory
}

// targets returns the operator's processes, the cgroups in found and the
// targets of the sources, each with an id of its own.
func (d *Discoverer) targets(found []*node, now time.Time) []monitor.Target {
	targets := make([]monitor.Target, 0, len(d.opts.PIDs)+len(found))
	index := make(map[string]int, cap(targets))
	add := func(t monitor.Target) {
		i, taken := index[t.ID]
		for taken && targets[i].Runtime != t.Runtime { // the operator has given that name to a process
			t.ID = string(t.Runtime) + ":" + t.ID
			i, taken = index[t.ID]
		}
		if !taken {
			index[t.ID] = len(targets)
			targets = append(targets, t)
			return
		}
		t.CgroupPath = cmp.Or(t.CgroupPath, targets[i].CgroupPath)
		t.Fresh = t.Fresh || targets[i].Fresh
		targets[i] = t
	}

	reserved := map[string]metric.Runtime{}
	for _, s := range d.sources {
		for i := range s.targets {
			reserved[s.targets[i].ID] = s.targets[i].Runtime
		}
	}
	for _, p := range d.opts.PIDs {
		name := metric.Clean(p.Name)
		reserved[name] = metric.Process
		add(monitor.Target{Identity: metric.Identity{ID: name, Name: name, Runtime: metric.Process, PID: p.PID}, Pinned: true})
	}
	for _, n := range d.settleClaims(found, reserved, now) {
		add(monitor.Target{Identity: n.identity(), CgroupPath: n.path, Fresh: n.fresh})
	}
	for _, s := range d.sources {
		for _, t := range s.targets {
			add(t)
		}
	}
	return targets
}

package discover

import (
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// assemble builds an inventory, sorted by id, from what is known now.
func (d *Discoverer) assemble() *monitor.Inventory {
	now := time.Now()
	found := d.tree.collect(nil, d.tree.root)
	inventory := &monitor.Inventory{Targets: d.targets(found, now), DiscoveryGaps: metric.Of(d.gaps.count)}
	if d.tree.root.uncovered != nil {
		inventory.UnmatchedCgroups = metric.Of(d.scanner.unmatched)
	}
	named := map[string]bool{}
	for _, n := range found {
		if n.fresh = false; n.present == 0 {
			d.changes.note(nextPoll) // the next inventory withdraws it
		}
		if n.named {
			named[n.path] = true
		}
	}

	for _, decorator := range d.opts.Decorators {
		decorator.Decorate(inventory)
	}
	containers := d.sandboxes.filter(inventory.Targets, now)
	d.nameWorkloads(containers)
	inventory.Targets = d.opts.filter(containers, named)
	d.filtered = len(inventory.Targets) < len(containers)
	slices.SortFunc(inventory.Targets, func(a, b monitor.Target) int { return strings.Compare(a.ID, b.ID) })
	setParents(inventory.Targets)
	return inventory
}

// targets returns the process trees and the cgroups in found, each with an id of
// its own.
func (d *Discoverer) targets(found []*node, now time.Time) []monitor.Target {
	processes := d.opts.PIDs
	if d.topLevel != nil && d.topLevel.roots.Load() != nil {
		processes = *d.topLevel.roots.Load()
	}
	targets := make([]monitor.Target, 0, len(processes)+len(found))
	processIDs := map[string]bool{}
	for _, p := range processes {
		if id := metric.Clean(p.Name); !processIDs[id] {
			processIDs[id] = true
			identity := metric.Identity{ID: id, Name: id, Runtime: metric.Process, PID: p.PID}
			targets = append(targets, monitor.Target{Identity: identity, Pinned: d.topLevel == nil})
		}
	}
	for _, n := range d.resolveClaims(found, processIDs, now) {
		t := monitor.Target{Identity: n.identity(), CgroupPath: n.path, Fresh: n.fresh}
		for processIDs[t.ID] { // the operator has named a process after this path
			t.ID = string(t.Runtime) + ":" + t.ID
		}
		targets = append(targets, t)
	}
	return targets
}

// setParents gives each target the id of the nearest target above it in the cgroup
// tree. The monitor works out which of its figures that parent really includes.
func setParents(targets []monitor.Target) {
	ids := make(map[string]string, len(targets)) // by cgroup
	for i := range targets {
		if t := &targets[i]; t.CgroupPath != "" {
			ids[t.CgroupPath] = t.ID
		}
	}
	for i := range targets {
		t := &targets[i]
		for above := t.CgroupPath; t.Parent == "" && len(above) > 1; {
			above = above[:max(1, strings.LastIndexByte(above, '/'))]
			t.Parent = ids[above]
		}
	}
}

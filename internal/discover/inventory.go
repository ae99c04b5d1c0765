package discover

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// assemble puts an inventory together, sorted by id, from what is known now.
func (d *Discoverer) assemble() *monitor.Inventory {
	now := time.Now()
	d.stale, d.urgent, d.contested, d.tree.changed, d.tree.urgent = false, false, false, false, false
	found := d.tree.collect(nil, d.tree.root)
	targets := make([]monitor.Target, 0, len(d.opts.PIDs)+len(found))
	index := make(map[string]int, cap(targets))
	d.clash = ""
	add := func(t monitor.Target) {
		i, taken := index[t.ID]
		switch {
		case !taken:
			index[t.ID] = len(targets)
			targets = append(targets, t)
		case targets[i].Runtime == t.Runtime:
			t.CgroupPath = cmp.Or(t.CgroupPath, targets[i].CgroupPath)
			t.Fresh = t.Fresh || targets[i].Fresh
			targets[i] = t
		case targets[i].Pinned:
			d.clash = t.ID
		default: // a Source is harder to fool than the name of a cgroup
			d.clash, targets[i] = t.ID, t
		}
	}

	for _, p := range d.opts.PIDs {
		name := metric.Clean(p.Name)
		add(monitor.Target{Identity: metric.Identity{ID: name, Name: name, Runtime: metric.Process, PID: p.PID}, Pinned: true})
	}
	for _, n := range d.onePerID(found) {
		add(monitor.Target{Identity: n.identity(), CgroupPath: n.path, Fresh: n.fresh})
	}
	for _, n := range found {
		// The next inventory withdraws a fresh cgroup that is gone already.
		d.stale = d.stale || n.present == 0
		n.fresh = false
	}
	for _, s := range d.sources {
		for _, t := range s.targets {
			add(t)
		}
	}

	d.note(d.clash != "", "containers of two runtimes have one id; only one is measured", "id", d.clash)

	inventory := &monitor.Inventory{Targets: targets, UnmatchedCgroups: d.unmatched}
	for _, decorator := range d.opts.Decorators {
		decorator.Decorate(inventory)
	}
	workloads := d.sandboxes.filter(inventory.Targets, now)
	inventory.Targets = d.opts.filter(workloads)
	d.filtered = len(inventory.Targets) < len(workloads)
	slices.SortFunc(inventory.Targets, func(a, b monitor.Target) int { return strings.Compare(a.ID, b.ID) })
	d.setParents(inventory.Targets, now)
	return inventory
}

// onePerID drops cgroups that repeat the id of a better one. On v1 a container
// can have another path in each hierarchy, and a runtime can leak a cgroup.
func (d *Discoverer) onePerID(found []*node) []*node {
	kept := make([]*node, 0, len(found))
	index := make(map[string]int, len(found))
	for _, n := range found {
		if n.named {
			kept = append(kept, n)
			continue
		}
		i, taken := index[n.match.ID]
		if !taken {
			index[n.match.ID] = len(kept)
			kept = append(kept, n)
			continue
		}
		if n.match.Runtime != kept[i].match.Runtime {
			d.clash = n.match.ID
		}
		if d.compare(n, kept[i]) < 0 {
			kept[i] = n
		}
	}
	return kept
}

// compare orders two cgroups that claim one id, the better first. One that
// lies outside any container wins, so that a container's owner cannot take
// another's place by naming a cgroup after it.
func (d *Discoverer) compare(a, b *node) int {
	rivals := a.present&b.present != 0
	d.contested = d.contested || rivals
	rank := func(n *node) []int {
		hosted, idle := 0, 0
		if n.host != nil {
			hosted = 1
		}
		if rivals && !d.mayRun(monitor.Target{CgroupPath: n.path}) {
			idle = 1
		}
		return []int{hosted, idle, bits.TrailingZeros8(n.present)}
	}
	return cmp.Or(slices.Compare(rank(a), rank(b)), strings.Compare(a.path, b.path))
}

package yarn

import (
	"cmp"
	"slices"
	"sync"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// A listing passes launches from the readers of pid files, which may wait for a
// disk, to the inventory, which must not.
type listing struct {
	mu      sync.Mutex
	current []launch
	// replaced holds the launches that have been followed by another, oldest
	// first. An inventory has one target for each id, so they take turns.
	replaced []launch
	changed  func() // asks discovery for another inventory
}

func (s *listing) set(current, replaced []launch, changed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.replaced, s.changed = current, append(s.replaced, replaced...), changed
}

// next returns the launches for one inventory, by id.
func (s *listing) next() map[string]*launch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.replaced) > 0 {
		s.changed() // their successors come in the next inventory
	}
	launches := make(map[string]*launch, len(s.current))
	s.replaced = slices.DeleteFunc(s.replaced, func(l launch) bool {
		first := launches[l.ID] == nil
		if first {
			launches[l.ID] = &l
		}
		return first
	})
	for i := range s.current {
		l := &s.current[i]
		launches[l.ID] = cmp.Or(launches[l.ID], l)
	}
	return launches
}

// addLaunches gives the cgroups in an inventory their root processes, and adds
// the containers that have no cgroup.
func (n *Node) addLaunches(inventory *monitor.Inventory) {
	launches := n.pidFiles.listing.next()
	var others []monitor.Target
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		l := launches[t.ID]
		if l == nil {
			continue
		}
		if delete(launches, t.ID); t.Pinned {
			continue // the operator has taken the name
		}
		found := *t
		switch *t = l.target(); {
		case found.Runtime == metric.YARN && n.settings.owns(l, found.CgroupPath):
			t.CgroupPath, t.Fresh = found.CgroupPath, found.Fresh
		case found.CgroupPath != "" && l.scans >= joinScans:
			// The cgroup has the container's name but is not its own, so list it by path.
			found.Identity = metric.Identity{ID: metric.Clean(found.CgroupPath), Runtime: metric.Cgroup, Name: l.ID}
			others = append(others, found)
		}
	}
	for _, l := range launches {
		others = append(others, l.target())
	}
	inventory.Targets = append(inventory.Targets, others...)
	n.codes.apply(inventory.Targets)
	if gaps := n.pidFiles.gaps.Load(); gaps > 0 {
		inventory.DiscoveryGaps = inventory.DiscoveryGaps.Or(metric.Of(0)).Add(metric.Of(gaps))
	}
}

func (l *launch) target() monitor.Target {
	// A target with neither a process nor a cgroup gets a record only if it is Fresh.
	return monitor.Target{Identity: l.Identity, Fresh: l.PID == 0, AwaitExitCode: true, ExitCode: l.exitCode}
}

// exitCodes keeps the exit codes of containers whose cgroup outlives the root process.
type exitCodes map[placement]metric.Value

type placement struct{ id, cgroup string }

// apply sets the targets' codes, and forgets those that belong to none.
func (e *exitCodes) apply(targets []monitor.Target) {
	kept := exitCodes{}
	for i := range targets {
		t := &targets[i]
		if t.PID == 0 && !t.Fresh {
			t.ExitCode = (*e)[placement{t.ID, t.CgroupPath}].Or(t.ExitCode)
		}
		if t.ExitCode.Available() {
			kept[placement{t.ID, t.CgroupPath}] = t.ExitCode
		}
	}
	*e = kept
}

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
}

func (s *listing) set(current, replaced []launch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.replaced = current, append(s.replaced, replaced...)
}

// next returns the launches for one inventory, by id, and whether more are waiting.
func (s *listing) next() (launches map[string]*launch, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	launches, more = make(map[string]*launch, len(s.current)), len(s.replaced) > 0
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
	return launches, more
}

// addLaunches gives the cgroups in an inventory their root processes, and adds
// the containers that have no cgroup.
func (n *Node) addLaunches(inventory *monitor.Inventory) {
	launches, more := n.pidFiles.listing.next()
	if more {
		n.pidFiles.announce()
	}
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
		case found.CgroupPath != "" && l.scans >= youngScans:
			// It only has the container's name, so it is listed like any unknown cgroup.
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
	// With neither a process nor a cgroup, it is being fresh that earns a record.
	return monitor.Target{Identity: l.Identity, Fresh: l.PID == 0, AwaitExitCode: true, ExitCode: l.exitCode}
}

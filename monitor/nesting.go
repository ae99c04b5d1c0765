package monitor

import (
	"cmp"
	"slices"
	"sync"

	"jiffymon/cgroup"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// This file keeps a container inside another from being counted twice. Whether
// it is inside is decided for each resource.

// parents are, for each resource, the nearest container whose figures include
// another's.
type parents [cgroup.ResourceCount]*container

// nesting is what it takes to find the parents.
type nesting struct {
	containers *registry
	tracker    *procfs.Tracker
	pidsAgree  bool // see reader.pidsAgree
}

// findParents sets the parents of every running container.
func (n *nesting) findParents() {
	treeOwners, cgroupOwners := sync.OnceValue(n.containers.treeOwners), sync.OnceValue(n.containers.cgroupOwners)
	for _, c := range n.containers.all {
		c.parents = parents{}
	}
	for _, c := range n.containers.all {
		if c.running() && (c.target.Parent != "" || c.placement.hosts != nil) {
			for resource := range cgroup.ResourceCount {
				c.setParent(resource, n.containers.cgroupParent(c, resource, cgroupOwners))
			}
		}
	}
	for _, c := range n.containers.all {
		if c.running() && (c.probe == nil || n.pidsAgree) {
			n.nestInTrees(c, treeOwners)
		}
	}
	for _, c := range n.containers.all {
		if c.running() {
			c.showParents()
		}
	}
}

// origin returns where a container's figures for a resource come from, or "" if
// it has none.
func (c *container) origin(resource cgroup.Resource) metric.Origin {
	f := &c.current.Metrics
	figure := [...]metric.Value{
		cgroup.CPUTime: f.CPUSeconds, cgroup.MemoryUse: f.MemoryFootprintBytes, cgroup.BlockIO: f.IOReadBytes, cgroup.Tasks: f.Threads,
	}[resource]
	stats, _ := c.probe.result()
	switch {
	case !c.running() || figure == metric.Absent(metric.Unsupported):
		return ""
	case resource == cgroup.CPUTime:
		return c.current.Source.CPU
	case resource == cgroup.MemoryUse:
		return c.current.Source.Memory
	case !c.hasCgroup(), resource == cgroup.Tasks && stats != nil && stats.Threads == metric.Absent(metric.Unsupported):
		return metric.FromProcfs
	}
	return metric.FromCgroup
}

// cgroupParent returns the nearest container whose cgroup holds c's processes.
func (g *registry) cgroupParent(c *container, resource cgroup.Resource, owners func() map[string]*container) *container {
	hosts := c.placement.hosts
	if hosts != nil {
		for _, dir := range hosts[resource] {
			if host := owners()[dir]; host != nil && host.origin(resource) == metric.FromCgroup {
				return host
			}
		}
	}
	// A path says nothing of a hierarchy that the cgroup is not in.
	elsewhere := hosts != nil && c.hasCgroup() && c.origin(resource) == metric.FromProcfs
	outer := g.byID[c.target.Parent]
	for depth := 0; outer != nil && depth < maxNesting; outer, depth = g.byID[outer.target.Parent], depth+1 {
		if origin := outer.origin(resource); origin == metric.FromProcfs || origin == metric.FromCgroup && !elsewhere {
			return outer
		}
	}
	return nil
}

// nestInTrees makes the innermost process tree around c its parent, for each
// resource that the tree is the source of. A launcher's tree includes the
// children that it has put into a cgroup, but the cgroup around the launcher
// does not. So the tree counts only if both are in the same place.
func (n *nesting) nestInTrees(c *container, owners func() map[*procfs.Tree]*container) {
	var outers []*container
	for tree := range n.tracker.TreesOf(c.firstPID()) {
		if tree != c.tree && owners()[tree] != nil && n.encloses(owners()[tree], c) {
			outers = append(outers, owners()[tree])
		}
	}
	for resource := range cgroup.ResourceCount {
		var nearest *container
		for _, outer := range outers {
			if outer.origin(resource) == metric.FromProcfs && outer.hostOf(resource) == c.hostOf(resource) &&
				(nearest == nil || n.encloses(nearest, outer)) {
				nearest = outer
			}
		}
		c.setParent(resource, nearest)
	}
}

// encloses reports whether a tree that has inner's first process begins outside
// inner. Of two trees with one root, the one that was named first is the outer.
func (n *nesting) encloses(outer, inner *container) bool {
	root := outer.rootPID()
	if stats, _ := inner.probe.result(); stats != nil {
		return !contains(stats.PIDs, root)
	}
	if root == inner.rootPID() {
		return outer.slot < inner.slot
	}
	return !slices.Contains(slices.Collect(n.tracker.TreesOf(root)), inner.tree)
}

// setParent does nothing if parent is nil, or if it would make a cycle.
func (c *container) setParent(resource cgroup.Resource, parent *container) {
	for outer := parent; outer != nil; outer = outer.parents[resource] {
		if outer == c {
			return
		}
	}
	c.parents[resource] = cmp.Or(parent, c.parents[resource])
}

// hostOf returns the nearest container around c that has a cgroup for a resource.
func (c *container) hostOf(resource cgroup.Resource) *container {
	host := c.parents[resource]
	for host != nil && host.origin(resource) != metric.FromCgroup {
		host = host.parents[resource]
	}
	return host
}

func (c *container) showParents() {
	id := func(resource cgroup.Resource) string {
		if parent := c.parents[resource]; parent != nil {
			return parent.target.ID
		}
		return ""
	}
	all := metric.Parents{CPU: id(cgroup.CPUTime), Memory: id(cgroup.MemoryUse), IO: id(cgroup.BlockIO), PIDs: id(cgroup.Tasks)}
	c.current.Parents, c.current.Parent = all, cmp.Or(all.CPU, all.Memory, all.IO, all.PIDs)
	// A parent that has ended stays the outer one, since its record includes this one's time.
	if outer := c.life.outer; outer == nil || outer.phase == lifecycle.Running {
		c.life.nestIn(c.parents[cgroup.CPUTime])
	}
	if parent := c.parents[cgroup.MemoryUse]; parent != nil {
		c.life.kills.outer = parent.life
	}
	// The record keeps a parent that ends first.
	if c.current.Parent != "" {
		c.life.parent, c.target.Parents = c.current.Parent, all
	}
}

// maxNesting bounds a walk along outer, since an inventory can make a cycle of it.
const maxNesting = 32

// nestIn notes that a container's CPU time is part of another's.
func (l *runStats) nestIn(parent *container) {
	if parent != nil && parent.life != nil && parent.life != l {
		l.outer, l.parent = parent.life, parent.target.ID
	}
}

// outers yields the lifetimes around l, the nearest first.
func (l *runStats) outers(yield func(*runStats) bool) {
	for outer, depth := l.outer, 0; outer != nil && depth < maxNesting && yield(outer); depth++ {
		outer = outer.outer
	}
}

// uncounted returns the part of a finished lifetime's CPU time that no record
// within or around it has had, in whatever order they end.
func (l *runStats) uncounted(cpu float64) float64 {
	cpu = max(0, cpu-l.nestedCPU)
	for outer := range l.outers {
		if !outer.phase.OwesRecord() {
			return 0
		}
		outer.nestedCPU += cpu
	}
	return cpu
}

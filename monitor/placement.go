package monitor

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
)

// This file finds the cgroups that a container's processes are really in. A
// process tree has no path to go by. On v1 a cgroup's path holds only for the
// hierarchies that it is in: YARN gives a container a cpu cgroup, and leaves its
// memory in the NodeManager's service.

// placementAge is the longest time between two lookups. A process mostly moves
// just after it starts, so the first lookups are a tick apart.
const placementAge = 30 * time.Second

// hostPaths are, for each resource, the targets' cgroups that hold a container's
// processes, the deepest first.
type hostPaths [cgroup.ResourceCount][]string

// A placement is what is known of where one container's processes are.
type placement struct {
	probe      placementProbe
	hosts      *hostPaths // nil if unknown
	generation int        // of its cgroup, when that was last taken for new
	due        time.Time
	wait       time.Duration
}

// A placementProbe is the part of a placement that the sweeper's worker touches.
type placementProbe struct {
	kernel.Gate
	pid    int
	cgroup string // the container's own, if any
	byName cgroupsByName

	hosts *hostPaths
	// inputs are the paths and candidates of the last lookup. Lists of processes
	// are costly, so they are not read again once the inputs were the same twice.
	inputs  []string
	settled bool
}

// cgroupsByName has the targets' cgroups by their last component. It is never changed.
type cgroupsByName map[string][]string

// place looks up the containers whose turn it is.
func (r *reader) place(g *registry) {
	if !r.pidsAgree {
		return
	}
	treeOwners := sync.OnceValue(g.treeOwners)
	// A new cgroup may have been made for a process that is in a tree.
	for _, c := range g.all {
		if stats, _ := c.probe.result(); stats != nil && len(stats.PIDs) > 0 && c.placement.generation != c.probe.generation {
			c.placement.generation, c.placement.due, c.placement.wait = c.probe.generation, time.Time{}, 0
			for tree := range r.tracker.TreesOf(stats.PIDs[0]) {
				if owner := treeOwners()[tree]; owner != nil {
					owner.placement.due, owner.placement.wait = time.Time{}, 0
				}
			}
		}
	}

	now, byName := time.Now(), sync.OnceValue(g.indexCgroups)
	var due []*placement
	var probes []*placementProbe
	for _, c := range g.all {
		p := &c.placement
		stats, _ := c.probe.result()
		if c.released() || !c.running() && c.firstPID() == 0 || stats != nil && c.probe.group.Everywhere() {
			p.hosts, p.due, p.wait = nil, time.Time{}, 0
		} else if !p.probe.Busy() && !now.Before(p.due) && c.firstPID() != 0 {
			p.probe.pid, p.probe.cgroup, p.probe.byName = c.firstPID(), "", byName()
			if stats != nil {
				p.probe.cgroup = c.target.CgroupPath
			}
			due, probes = append(due, p), append(probes, &p.probe)
		}
	}
	kernel.Sweep(&r.sweeper, probes, func(p *placementProbe, s *scratch) {
		s.begin(now)
		r.readPlacement(p, s)
	})
	for _, p := range due {
		if p.probe.Fresh() {
			p.hosts, p.probe.byName = p.probe.hosts, nil
			p.due, p.wait = now.Add(p.wait), min(placementAge, 2*p.wait+r.opts.Interval)
		}
	}
}

func (g *registry) indexCgroups() cgroupsByName {
	byName := cgroupsByName{}
	for _, c := range g.byID {
		if dir := c.target.CgroupPath; dir != "" {
			byName[path.Base(dir)] = append(byName[path.Base(dir)], dir)
		}
	}
	return byName
}

// firstPID returns the process that stands for a container, or 0.
func (c *container) firstPID() int {
	if stats, _ := c.probe.result(); stats != nil && len(stats.PIDs) > 0 {
		return stats.PIDs[0]
	}
	return c.rootPID()
}

// rootPID returns the oldest process of a container's tree that still runs, or 0.
func (c *container) rootPID() int {
	if c.tree == nil {
		return 0
	}
	if root, found := c.tree.Root(); found && !c.tree.RootEnded() {
		return root.PID
	}
	if pids := c.tree.PIDs(); len(pids) > 0 {
		return pids[0]
	}
	return 0
}

// candidates returns the cgroups that may hold a process, the deepest first.
//
// A path from /proc is relative to our cgroup namespace, not to the cgroup root:
// it can start with "/../..", or have components that the root hides. So its
// components only suggest cgroups, and their lists of processes decide.
func (p *placementProbe) candidates(paths []string) []string {
	found := slices.Clone(p.byName["/"])
	for _, dir := range paths {
		for name := range strings.SplitSeq(dir, "/") {
			found = append(found, p.byName[name]...)
		}
	}
	if len(paths) == 0 {
		found = slices.Concat(slices.Collect(maps.Values(p.byName))...)
	}
	found = slices.DeleteFunc(found, func(dir string) bool { return p.cgroup != "" && within(dir, p.cgroup) })
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(found)
}

func (r *reader) readPlacement(p *placementProbe, s *scratch) {
	paths := r.proc.Cgroups(p.pid)
	if len(paths) == 0 && !r.proc.HidesProcesses() {
		if _, err := r.proc.Stat(p.pid); errors.Is(err, fs.ErrNotExist) {
			return // it has just ended
		}
	}
	candidates := p.candidates(paths)
	inputs := slices.Concat(paths, candidates)
	same := p.hosts != nil && slices.Equal(inputs, p.inputs)
	if same && p.settled {
		return
	}
	p.inputs, p.settled, p.hosts = inputs, same, new(hostPaths)
	for resource := range cgroup.ResourceCount {
		for _, dir := range candidates {
			if r.holds(dir, resource, p, s) {
				p.hosts[resource] = append(p.hosts[resource], dir)
			}
		}
	}
}

type memberKey struct {
	cgroup   string
	resource cgroup.Resource
}

// holds reports whether a cgroup's figures for a resource include a container.
func (r *reader) holds(dir string, resource cgroup.Resource, p *placementProbe, s *scratch) bool {
	list := func() []int {
		pids, _ := r.cgroups.Members(dir, resource, &s.cgroups) // one that cannot be read holds nothing
		return pids
	}
	members, read := s.members[memberKey{dir, resource}]
	if !read {
		members = list()
		s.members[memberKey{dir, resource}] = members
	}
	if !contains(members, p.pid) || p.cgroup == "" {
		return contains(members, p.pid)
	}
	// The first process of a service may be one of a container that it hosts. So
	// the other has to hold every process that the cgroup has both before and after.
	before, _ := r.cgroups.PIDs(p.cgroup)
	members = list()
	after, _ := r.cgroups.PIDs(p.cgroup)
	return !slices.ContainsFunc(before, func(pid int) bool { return contains(after, pid) && !contains(members, pid) })
}

func contains(sorted []int, pid int) bool {
	_, found := slices.BinarySearch(sorted, pid)
	return found
}

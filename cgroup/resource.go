package cgroup

import (
	"errors"
	"io/fs"
	"slices"

	"jiffymon/internal/kernel"
)

// A Resource is something that a controller accounts for.
type Resource uint8

// The resources.
const (
	CPUTime Resource = iota
	MemoryUse
	BlockIO
	Tasks
	ResourceCount
)

// Members lists, in ascending order, the processes whose use of a resource is in
// the figures of the cgroup at a path. On v1 that can differ by resource.
func (f *FS) Members(name string, resource Resource, r *Reader) ([]int, error) {
	hierarchies := [ResourceCount][]hierarchy{
		CPUTime: {cpuacct, unified}, MemoryUse: {f.home(memory)}, BlockIO: {f.home(blkio)}, Tasks: {f.home(pids)},
	}
	found, err := f.Group(name, r)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(hierarchies[resource], func(h hierarchy) bool { return found.dirs[h] != "" })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	found.anchor = hierarchies[resource][i]
	if err := found.listProcesses(r); err != nil && !errors.Is(err, errHidden) && !kernel.Absent(err) {
		return nil, err
	}
	return found.stats.PIDs, nil
}

// Everywhere reports whether the group is in each hierarchy that accounts for a
// resource. Where it is not, its processes are in some other cgroup.
func (g *Group) Everywhere() bool {
	return !slices.ContainsFunc([]hierarchy{cpuacct, unified, memory, pids, blkio}, func(h hierarchy) bool {
		return g.fs.mounts[h] != "" && g.dirs[h] == ""
	})
}

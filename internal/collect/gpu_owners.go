package collect

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/internal/gpu"
	"jiffymon/procfs"
)

const (
	// unlistedFor is how long a new process can be missing from its cgroup's list,
	// which is read at the slow pace.
	unlistedFor  = 2 * SlowPace
	maxAncestors = 16
)

// gpuOwners knows the containers of each process that uses a GPU, by pid.
//
// A process belongs to the containers that list it. One that is too new for that
// belongs where its ancestors in the same cgroups do, and one that has just ended
// stays where it was.
type gpuOwners map[int]gpuProcess

type gpuProcess struct {
	containers []*Container
	found      time.Time
	listed     bool
	kept       bool // its containers are those of the reading before
}

// settled returns the processes whose ancestors would tell nothing new.
func (o gpuOwners) settled(now time.Time) map[int]bool {
	settled := make(map[int]bool, len(o))
	for pid, p := range o {
		settled[pid] = p.listed || now.Sub(p.found) > unlistedFor
	}
	return settled
}

// findAncestors returns, for each process on the devices, the ancestors that are in
// its own cgroups. A settled process gets none.
func findAncestors(proc *procfs.FS, devices []gpu.Device, settled map[int]bool) map[int][]int {
	ancestors := map[int][]int{}
	for i := range devices {
		for _, p := range devices[i].Processes {
			if line, done := ancestors[p.PID]; done || settled[p.PID] {
				ancestors[p.PID] = line
				continue
			}
			var line []int
			for pid, cgroups := p.PID, proc.Cgroups(p.PID); len(line) < maxAncestors && cgroups != nil; {
				stat, err := proc.Stat(pid)
				if pid = stat.PPID; err != nil || !slices.Equal(proc.Cgroups(pid), cgroups) {
					break
				}
				line = append(line, pid)
			}
			ancestors[p.PID] = line
		}
	}
	return ancestors
}

// findListers returns the containers that list each process of a reading and each
// of its ancestors, and the containers that list a hidden process.
func findListers(t *Tick, r *gpuReading) (listers map[int][]*Container, withHidden map[*Container]bool) {
	listers, withHidden = map[int][]*Container{}, map[*Container]bool{}
	for pid, ancestors := range r.ancestors {
		listers[pid] = nil
		for _, ancestor := range ancestors {
			listers[ancestor] = nil
		}
	}
	if len(listers) == 0 && len(r.Hidden) == 0 {
		return listers, withHidden
	}
	for _, c := range t.Containers {
		for _, pid := range c.PIDs() {
			if containers, wanted := listers[pid]; wanted {
				listers[pid] = append(containers, c)
			}
			if _, hidden := slices.BinarySearch(r.Hidden, pid); hidden {
				withHidden[c] = true
			}
		}
	}
	return listers, withHidden
}

// next returns the owners of a reading's processes.
func (o gpuOwners) next(now time.Time, ancestors map[int][]int, listers map[int][]*Container) gpuOwners {
	next := make(gpuOwners, len(ancestors))
	for pid := range ancestors {
		before := o[pid]
		p := gpuProcess{containers: listers[pid], found: cmp.Or(before.found, now), listed: listers[pid] != nil}
		// An outer container's list may have the process before an inner one's does.
		for _, ancestor := range ancestors[pid] {
			for _, c := range listers[ancestor] {
				if !slices.Contains(p.containers, c) {
					p.containers, p.listed = append(slices.Clip(p.containers), c), false
				}
			}
		}
		if p.kept = p.containers == nil && !before.kept; p.kept {
			p.containers = slices.DeleteFunc(slices.Clone(before.containers), func(c *Container) bool { return c.GPU.recorded })
		}
		next[pid] = p
	}
	return next
}

// innermost returns the container that is not the parent of another, or nil if there are none.
func innermost(containers []*Container) *Container {
	for _, c := range containers {
		if !slices.ContainsFunc(containers, func(inner *Container) bool { return inner.Parent == c.ID }) {
			return c
		}
	}
	return nil
}

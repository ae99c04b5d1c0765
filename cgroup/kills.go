package cgroup

import (
	"os"
	"path"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// ParentOOMKills returns the OOM kills in the whole subtree of the group's
// parent. On v2 that count outlives the cgroups in which they happened, and can
// be read after the group is gone. v1 has no such count.
func (g *Group) ParentOOMKills(r *Reader) metric.Value {
	return g.fs.killsIn(r, g.v2Parent())
}

// killsIn returns the OOM kills in the subtree of a v2 directory.
func (f *FS) killsIn(r *Reader, dir string) metric.Value {
	d := directory{fs: f, dirs: [hierarchyCount]string{unified: dir}}
	defer d.close()
	kills, _ := d.readMemoryEvents(r)
	return kills
}

// SiblingOOMKills returns the part of ParentOOMKills that lies in the parent's
// other children.
func (g *Group) SiblingOOMKills(r *Reader) metric.Value {
	parent := g.v2Parent()
	entries, err := os.ReadDir(parent)
	if err != nil {
		return metric.Absent(kernel.Reason(err))
	}
	var sum metric.Total
	for _, entry := range entries {
		if dir := parent + "/" + entry.Name(); entry.IsDir() && dir != g.dirs[unified] {
			if kills := g.fs.killsIn(r, dir); kills != metric.Absent(metric.Unsupported) {
				sum.Add(kills)
			}
		}
	}
	return sum.Whole()
}

// v2Parent returns the parent's directory if memory is accounted for on v2, or "".
func (g *Group) v2Parent() string {
	if g.fs.home(memory) != unified || g.dirs[unified] == "" || g.path == "/" {
		return ""
	}
	return path.Dir(g.dirs[unified])
}

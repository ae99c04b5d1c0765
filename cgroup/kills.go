package cgroup

import (
	"path"
	"strings"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// ParentOOMKills returns the OOM kills in the whole subtree of the group's
// parent. On v2 that count outlives the cgroups in which they happened, and can
// be read after the group is gone. v1 has no such count.
func (g *Group) ParentOOMKills(r *Reader) metric.Value {
	if !g.hasV2Parent() {
		return metric.Absent(metric.Unsupported)
	}
	return g.fs.subtreeOOMKills(r, path.Dir(g.dirs[unified]))
}

// SiblingOOMKills returns the part of ParentOOMKills that lies in the parent's
// other children.
func (g *Group) SiblingOOMKills(r *Reader) metric.Value {
	if !g.hasV2Parent() {
		return metric.Absent(metric.Unsupported)
	}
	parent, own := path.Split(g.dirs[unified])
	var siblings []string
	err := r.buf.List(parent, func(name []byte, _ uint64) {
		if string(name) != own {
			siblings = append(siblings, parent+string(name))
		}
	})
	if err != nil {
		return metric.Absent(kernel.Reason(err))
	}
	var sum metric.Total
	for _, dir := range siblings {
		if kills := g.fs.subtreeOOMKills(r, dir); kills != metric.Absent(metric.Unsupported) {
			sum.Add(kills)
		}
	}
	return sum.Whole()
}

func (g *Group) hasV2Parent() bool {
	return g.fs.home(memory) == unified && g.dirs[unified] != "" && strings.Trim(g.path, "/") != ""
}

func (f *FS) subtreeOOMKills(r *Reader, dir string) metric.Value {
	var file kernel.File
	defer file.Close()
	kills, _ := f.readMemoryEvents(r, &file, dir)
	return kills
}

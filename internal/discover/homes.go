package discover

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"jiffymon/monitor"
)

// setParents gives each target the id of the nearest other whose cgroup holds it.
func (d *Discoverer) setParents(targets []monitor.Target, now time.Time) {
	ids := make(map[string]string, len(targets)) // by cgroup
	var trees []*monitor.Target
	for i := range targets {
		if t := &targets[i]; t.CgroupPath != "" {
			ids[t.CgroupPath] = t.ID
		} else if t.Parent == "" && t.PID > 0 {
			trees = append(trees, t)
		}
	}
	for i := range targets {
		t := &targets[i]
		for above := t.CgroupPath; t.Parent == "" && len(above) > 1; {
			above = above[:max(1, strings.LastIndexByte(above, '/'))]
			t.Parent = ids[above]
		}
	}
	d.homes.place(trees, ids, now)
}

// homes remembers which target's cgroup holds the root of each process tree.
type homes struct {
	reader *reader
	known  map[int]home // by pid
}

type home struct {
	cgroup  string // "" for none
	expires time.Time
}

// due reports whether an answer should be looked up again.
func (h *homes) due(now time.Time) bool {
	for _, known := range h.known {
		if now.After(known.expires) {
			return true
		}
	}
	return false
}

// place sets the Parent of each tree. ids has the targets' ids by cgroup.
func (h *homes) place(trees []*monitor.Target, ids map[string]string, now time.Time) {
	before := h.known
	if h.known = nil; len(trees) == 0 || len(ids) == 0 {
		return
	}
	h.known = make(map[int]home, len(trees))
	// Processes seldom move, so the more there are, the less often we look.
	life := walkEvery/2 + time.Duration(len(trees))*100*time.Millisecond
	var search *homeSearch
	for _, t := range trees {
		known := before[t.PID]
		if now.After(known.expires) || known.cgroup != "" && ids[known.cgroup] == "" {
			if search == nil {
				search = newHomeSearch(h.reader, ids)
			}
			known = home{search.find(h.reader.cgroupsOf(t.PID), t.PID), now.Add(life)}
		}
		h.known[t.PID], t.Parent = known, ids[known.cgroup]
	}
}

// A homeSearch maps processes to the cgroups of targets.
//
// A path from /proc is relative to our cgroup namespace, not to the cgroup
// root: it can start with "/../..", or have components that the root hides.
// So it is never joined to the root. Its components only suggest targets, and
// their cgroup.procs decides.
type homeSearch struct {
	reader  *reader
	byName  map[string][]string // targets' cgroups by their last component
	members map[string][]int    // sorted
}

func newHomeSearch(r *reader, ids map[string]string) *homeSearch {
	s := &homeSearch{reader: r, byName: map[string][]string{}, members: map[string][]int{}}
	for dir := range ids {
		s.byName[path.Base(dir)] = append(s.byName[path.Base(dir)], dir)
	}
	return s
}

// find returns the deepest cgroup that holds pid, or "".
func (s *homeSearch) find(paths []string, pid int) string {
	candidates := slices.Clone(s.byName["/"])
	for _, p := range paths {
		for name := range strings.SplitSeq(p, "/") {
			candidates = append(candidates, s.byName[name]...)
		}
	}
	slices.SortFunc(candidates, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, dir := range slices.Compact(candidates) {
		pids, read := s.members[dir]
		if !read {
			pids = s.reader.pids(dir)
			s.members[dir] = pids
		}
		if _, holds := slices.BinarySearch(pids, pid); holds {
			return dir
		}
	}
	return ""
}

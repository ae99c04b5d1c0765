package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// Bounds on the subtree of one group, whose owner may be free to shape it.
const (
	maxDepth       = 32
	maxDescendants = 10_000
)

var (
	errTooLarge = errors.New("too many or too deeply nested cgroups")
	errHidden   = fmt.Errorf("some processes are outside our pid namespace: %w", syscall.EACCES)
)

// populated asks each source that can tell. cgroup.events and pids.current
// come first, because cgroup.procs hides what is outside our pid namespace.
func (g *Group) populated(r *Reader) (populated, known bool) {
	var events [1]metric.Count
	g.keys(r, eventsFile, unified, "cgroup.events", []string{"populated"}, events[:])
	n, known := events[0].Uint()
	g.eventsSayPopulated = n > 0
	if n > 0 || known && g.anchor == unified && g.dirs[memory] == "" {
		return n > 0, true
	}
	threads, counted := g.count(r, threadsFile, g.fs.home(pids), "pids.current").Uint()
	if threads > 0 {
		return true, true
	}
	// On v1 a process need not have joined the cgroup in every hierarchy.
	err := g.listProcesses(r)
	if len(g.stats.PIDs) > 0 && (g.fs.root.Live || !known && !counted) {
		return true, true
	}
	if !g.anchored && g.fs.root.Live && g.joinedElsewhere(r) {
		return true, true
	}
	return false, known || counted || err == nil && g.fs.seesAll
}

// joinedElsewhere looks for a process in the hierarchies other than the anchor.
// A runtime makes and joins them one by one, and each join can take tens of
// milliseconds, during which the newest directory is empty.
func (g *Group) joinedElsewhere(r *Reader) (joined bool) {
	for _, dir := range g.dirs {
		if dir != "" && dir != g.Dir() && !joined {
			// One that cannot be read shows no process.
			_ = g.fs.root.ReadOnce(dir, "cgroup.procs", &r.buf, func(data []byte) bool {
				joined = len(data) > 0
				return true
			})
		}
	}
	return joined
}

// readMembers counts threads and processes.
func (g *Group) readMembers(r *Reader) {
	s := &g.stats
	before := s.Threads
	s.Threads = g.count(r, threadsFile, g.fs.home(pids), "pids.current").Value()
	// A process cannot fork or exit without running, nor move in or out
	// without changing the number of threads.
	if g.fs.root.Live && s.Processes.Available() && s.Threads.Available() && s.Threads == before &&
		g.anchored && s.CPU.Usage == g.listedAt {
		return
	}
	g.listedAt = s.CPU.Usage
	switch err := g.listProcesses(r); {
	case err != nil:
		s.Processes = metric.Absent(kernel.Reason(err))
	case len(s.PIDs) == 0 && !s.Empty && !g.fs.seesAll:
		s.Processes = metric.Absent(metric.Denied) // v1 leaves out what we cannot see
	default:
		s.Processes = metric.Of(len(s.PIDs))
	}
}

// listProcesses fills stats.PIDs.
func (g *Group) listProcesses(r *Reader) error {
	found := g.stats.PIDs[:0]
	hidden := false
	collect := func(data []byte) bool {
		for word, rest := kernel.Word(data); len(word) > 0; word, rest = kernel.Word(rest) {
			pid, ok := kernel.Int(word)
			switch {
			case !ok:
				return false
			case pid == 0: // how v2 shows a process outside our pid namespace
				hidden = true
			default:
				found = append(found, pid)
			}
		}
		return true
	}
	const procs = "cgroup.procs"
	err := g.fs.root.ReadList(&g.files[procsFile], g.Dir(), procs, &r.buf, collect)
	onlyInner, hasInner := len(found) == 0 && !hidden, false
	if err == nil {
		err = r.descend(g.Dir(), 0, func(dir string) error {
			child, _, _ := strings.Cut(dir[len(g.Dir())+1:], "/")
			onlyInner, hasInner = onlyInner && child == innerName, hasInner || child == innerName
			// A threaded cgroup refuses the read. Its domain lists its processes.
			if err := g.fs.root.ReadOnce(dir, procs, &r.buf, collect); err != nil && !kernel.Absent(err) {
				return err
			}
			return nil
		})
	}
	// An empty group keeps its inner, for the sake of its last figures.
	if present := onlyInner && hasInner; present || len(found) > 0 || hidden {
		g.setInner(present)
	}
	slices.Sort(found)
	g.stats.PIDs = slices.Compact(found)
	if err == nil && hidden {
		return errHidden
	}
	return err
}

// descend calls visit for each cgroup below dir, which is at the given depth
// below the group.
func (r *Reader) descend(dir string, depth int, visit func(dir string) error) error {
	if depth == 0 {
		r.descendants = 0
	}
	info, err := r.buf.Stat(dir, "")
	var children []string
	if err == nil && !info.Leaf {
		err = r.buf.List(dir, func(name []byte, _ uint64) {
			if r.descendants++; r.descendants <= maxDescendants {
				children = append(children, dir+"/"+string(name))
			}
		})
	}
	switch {
	case err != nil && !kernel.Absent(err):
		return err
	case r.descendants > maxDescendants || depth == maxDepth && len(children) > 0:
		return errTooLarge
	}
	for _, child := range children {
		if err := visit(child); err != nil {
			return err
		}
		if err := r.descend(child, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

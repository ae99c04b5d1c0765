package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// Bounds on the subtree of one group. A container may be able to create cgroups.
const (
	maxDepth       = 32
	maxDescendants = 10_000
)

var (
	errTooLarge = errors.New("too many or too deeply nested cgroups")
	errHidden   = fmt.Errorf("some processes are outside our pid namespace: %w", syscall.EACCES)
)

// occupancy is what a group remembers of the evidence that it holds a process.
type occupancy struct {
	events  bool   // cgroup.events said so; on a hybrid host a process may be in v1 alone
	seen    bool   // cgroup.events or cgroup.procs said so
	assumed bool   // only pids.current was asked, and it counts zombies too
	zombies uint64 // the part of pids.current that is known to be zombies
}

// populated reports whether the subtree holds a running process. No one file can
// tell on v1: cgroup.procs hides what is outside our pid namespace, pids.current
// counts zombies, and a process need not have joined every hierarchy. Unless
// thorough is set, pids.current is believed where nothing speaks against it.
func (g *Group) populated(r *Reader, thorough bool) (populated, known bool) {
	n, known := g.key(r, eventsFile, unified, "cgroup.events", "populated").Uint()
	o, last := &g.occupancy, g.occupancy
	*o = occupancy{events: n > 0, seen: n > 0}
	if n > 0 || known && g.anchor == unified && g.dirs[memory] == "" {
		return n > 0, true
	}
	current := g.count(r, threadsFile, g.fs.home(pids), "pids.current")
	threads, counted := current.Uint()
	if threads > last.zombies && !thorough && !last.events {
		o.seen, o.assumed, o.zombies = last.seen, true, last.zombies
		return true, true
	}
	if last.events {
		g.listed = listing{} // the exit may not have been charged yet
	}
	// An empty list is proof if we can see every process, or saw the last one go.
	listed := g.refreshProcesses(r, current) == nil
	proof := listed && (g.fs.root.SeesAll || last.seen)
	o.seen = len(g.stats.PIDs) > 0 || (!g.anchored || threads > 0 && proof) && g.joinedElsewhere(r)
	if o.seen {
		return true, true
	}
	if o.zombies = min(last.zombies, threads); proof {
		o.zombies = threads
	}
	return threads > o.zombies, known || counted || listed && g.fs.root.SeesAll
}

// staysAsItWas stands in for populated where a row has the answer. The watcher
// still needs cgroup.events to be open, and to have been read.
func (g *Group) staysAsItWas(r *Reader, full bool) {
	o := &g.occupancy
	o.seen, o.assumed = !g.stats.Empty, false
	if full && (!g.watchesEvents || o.seen && !o.events) {
		n, _ := g.key(r, eventsFile, unified, "cgroup.events", "populated").Uint()
		o.events = n > 0
	}
}

// joinedElsewhere looks for a process in the hierarchies other than the anchor.
// A runtime makes and joins them one by one, and each join can take tens of
// milliseconds, during which the newest directory is empty.
func (g *Group) joinedElsewhere(r *Reader) (joined bool) {
	look := func(dir string) error {
		return g.readOptional(r, dir, "cgroup.procs", func(data []byte) bool {
			joined = joined || len(data) > 0
			return true
		})
	}
	for _, dir := range g.dirs {
		if dir != "" && dir != g.Dir() && !joined {
			_ = cmp.Or(look(dir), r.descend(dir, 0, look)) // a list that cannot be read shows no process
		}
	}
	return joined
}

// A listing is the state of a group when its processes were last listed.
type listing struct {
	usage   metric.Count
	threads metric.Count
	err     error
}

// A roll is a row's account of the processes that are in a cgroup itself.
type roll struct{ processes, digest uint64 }

// refreshProcesses brings stats.PIDs up to date, given pids.current. A process
// cannot fork or exit without running, nor move in or out without changing the
// number of threads.
func (g *Group) refreshProcesses(r *Reader, threads metric.Count) error {
	var current roll // zero unless it covers the whole subtree
	if row := g.row(r, kernel.PartMembers, g.anchor); row != nil && row.Descendants == 0 {
		current = roll{row.Columns[kernel.MembersProcesses], row.Columns[kernel.MembersDigest]}
	}
	// The count shows that the list was not made while some process came and went.
	unchanged := current.processes > 0 && current == g.roll && current.processes == uint64(len(g.stats.PIDs))
	now := listing{usage: g.stats.CPU.Usage, threads: threads}
	if !unchanged && (now != g.listed || !g.anchored || !threads.Value().Available()) {
		now.err = g.listProcesses(r)
		g.listed, g.roll = now, current
	}
	return g.listed.err
}

// readMembers counts threads and processes.
func (g *Group) readMembers(r *Reader) {
	s := &g.stats
	threads := g.count(r, threadsFile, g.fs.home(pids), "pids.current")
	s.Threads = threads.Value()
	switch err := g.refreshProcesses(r, threads); {
	case err != nil:
		s.Processes = metric.Absent(kernel.Reason(err))
	case len(s.PIDs) == 0 && !s.Empty && !g.fs.root.SeesAll:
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
			switch pid, ok := kernel.Int(word); {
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
			return g.readOptional(r, dir, procs, collect)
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

// readOptional reads a file of a descendant. Its absence is no error.
func (g *Group) readOptional(r *Reader, dir, name string, parse func([]byte) bool) error {
	if err := g.fs.root.ReadOnce(dir, name, &r.buf, parse); err != nil && !kernel.Absent(err) {
		return err
	}
	return nil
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

package procfs

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"slices"
	"syscall"
	"time"

	"jiffymon/internal/kernel"
)

const (
	// maxProcesses bounds the memory of a tracker, at about 1 kB for each. On a node
	// with more processes, every tree is stale. If more than that join the trees between
	// two updates, the fork and exit events of that update are dropped.
	maxProcesses = 65_536
	// maxHolding bounds the members whose files stay open, at about 11 kB of kernel
	// memory for each. Those of the rest are opened for each read.
	maxHolding = 6_000
)

var errTooManyProcesses = fmt.Errorf("more than %d processes: %w", maxProcesses, syscall.ENOMEM)

// A Tracker follows any number of process trees with one pass over /proc per
// update. It reads a process outside the trees only when it first appears, since
// a process cannot become a descendant later. It is for one goroutine.
type Tracker struct {
	fs      *FS
	sweeper kernel.Sweeper[kernel.Buffer]
	buf     kernel.Buffer
	round   uint64
	limit   int  // maxProcesses
	failing bool // the latest listing failed

	trees     []*Tree
	processes map[int]*process
	// sessions holds the sessions that members have founded, by id.
	sessions map[int]*session

	follower follower
	walker   walker

	newcomers []*process
	readings  []*reading
}

// A process is what the latest listing of /proc shows at one pid.
type process struct {
	pid int
	// inode is that of /proc/PID. A new process gets a new inode, so the listing
	// alone shows that a pid was reused.
	inode          uint64
	listed, placed uint64 // the latest rounds in which it was listed and placed

	lookup  *reading // the read of its lineage, while that hangs or fails
	known   bool     // lineage has been read for this process
	exited  bool     // its exit event has arrived
	lineage lineage
	members []*member // one for each tree that it is in
}

type lineage struct {
	parent, session int
	start           uint64
}

// A process can enter a session only by being forked in it. So a session proves
// descent from its leader, even for an orphan that was never seen with its parent.
type session struct {
	start uint64 // of the leader
	trees []*Tree
	used  uint64 // the latest round in which a member was in it
}

// NewTracker returns a tracker that gives up on a read after about timeout. Only
// the tree of that process is then stale.
func (f *FS) NewTracker(timeout time.Duration) *Tracker {
	return &Tracker{
		fs:        f,
		limit:     maxProcesses,
		sweeper:   kernel.Sweeper[kernel.Buffer]{Timeout: timeout},
		walker:    walker{sweeper: kernel.Sweeper[kernel.Buffer]{Timeout: timeout}},
		processes: map[int]*process{},
		sessions:  map[int]*session{},
	}
}

// Stuck returns the number of reads that hang in the kernel.
func (t *Tracker) Stuck() int { return t.sweeper.Stuck() + t.walker.sweeper.Stuck() }

// TreesOf yields the trees that a process was a member of at the last update.
func (t *Tracker) TreesOf(pid int) iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) {
		if p := t.processes[pid]; p != nil {
			for _, m := range p.members {
				if !yield(m.tree) {
					return
				}
			}
		}
	}
}

// Close closes every tree.
func (t *Tracker) Close() {
	for _, tree := range t.trees {
		tree.Close()
	}
	t.follower.stop()
}

// Update brings every tree up to date.
func (t *Tracker) Update() {
	t.trees = slices.DeleteFunc(t.trees, func(tree *Tree) bool { return tree.closed })
	if len(t.trees) == 0 {
		clear(t.processes)
		clear(t.sessions)
		t.follower.stop()
		return
	}
	t.round++
	t.follower.start()
	if err := t.list(); err != nil {
		t.fail(err)
		return
	}
	t.failing = false
	t.identify()
	for _, tree := range t.trees {
		tree.addRoots()
	}
	for _, p := range t.newcomers {
		t.place(p)
	}

	t.readMembers(func(*Tree) bool { return true })
	t.readMembers((*Tree).interrupted)
	t.follow()
	for _, tree := range t.trees {
		tree.settle()
	}
	t.updateFootprints()
	for id, s := range t.sessions {
		// One more round, for an orphan born after the listing to a member
		// that has died since.
		if s.used+1 < t.round {
			delete(t.sessions, id)
		}
	}
}

func (t *Tracker) fail(err error) {
	reason := kernel.Reason(err)
	for _, tree := range t.trees {
		tree.fail(reason)
	}
	if report := t.fs.root.Fault; report != nil && !t.failing {
		report(reason, &fs.PathError{Op: "list", Path: t.fs.root.Path, Err: err})
	}
	t.failing = true
}

func (t *Tracker) readMembers(of func(*Tree) bool) {
	t.readings = t.readings[:0]
	for _, tree := range t.trees {
		if of(tree) {
			t.readings = tree.plan(t.readings)
		}
	}
	for i, r := range t.readings {
		if !r.Busy() {
			r.transient = i >= maxHolding
		}
	}
	kernel.Sweep(&t.sweeper, t.readings, t.fs.readMember)
}

// list notes which pids exist, and collects those that need to be identified.
func (t *Tracker) list() error {
	// The descendants of a new root are no older than it is.
	since := uint64(math.MaxUint64)
	for _, tree := range t.trees {
		if tree.saved != nil {
			since = min(since, tree.saved.Root.Start)
		}
		for _, pid := range tree.pendingRoots {
			if p := t.processes[pid]; p != nil {
				since = min(since, p.lineage.start)
			}
		}
	}
	t.newcomers, t.readings = t.newcomers[:0], t.readings[:0]
	listed := 0
	var crowded error
	err := t.buf.List(t.fs.root.Path, func(name []byte, inode uint64) {
		pid, ok := kernel.Int(name)
		if !ok {
			return
		}
		p := t.processes[pid]
		if p == nil {
			if len(t.processes) >= t.limit {
				crowded = errTooManyProcesses
				return
			}
			p = &process{pid: pid}
			t.processes[pid] = p
		}
		if p.lookup != nil || !p.known || p.inode != inode || p.lineage.start >= since {
			if p.lookup == nil {
				p.lookup = &reading{dir: t.fs.dir(pid)}
			}
			t.newcomers, t.readings = append(t.newcomers, p), append(t.readings, p.lookup)
		}
		p.inode, p.listed = inode, t.round
		listed++
	})
	if err != nil || listed == len(t.processes) {
		return cmp.Or(err, crowded)
	}
	for pid, p := range t.processes {
		if p.listed != t.round {
			t.vanish(p, false)
			delete(t.processes, pid)
		}
	}
	return crowded
}

// identify reads the newcomers' lineage, with the lookups that list has queued.
func (t *Tracker) identify() {
	kernel.Sweep(&t.sweeper, t.readings, t.fs.readNewcomer)
	for _, p := range t.newcomers {
		r := p.lookup
		if !r.Fresh() {
			continue
		}
		if kernel.Absent(r.err) || r.err == nil && p.known && p.lineage.start != r.stat.Start {
			t.vanish(p, false)
		}
		if r.err != nil {
			continue
		}
		p.lookup, p.known, p.placed = nil, true, 0
		p.lineage = lineage{parent: r.stat.PPID, session: r.stat.Session, start: r.stat.Start}
		if s := t.sessions[p.pid]; s != nil && s.start != p.lineage.start {
			delete(t.sessions, p.pid) // the id was free for reuse, so the session is over
		}
	}
	clear(t.readings)
}

// vanish notes that a process is gone, though its pid may be in use. late says that
// it may have gone after the round's reads began.
func (t *Tracker) vanish(p *process, late bool) {
	for _, m := range p.members {
		m.gone, m.late = true, late
	}
	if t.follower.started {
		t.follower.departed[p.pid] = p.members
	}
	p.members, p.known, p.exited = nil, false, false
}

// place adds a newcomer to the trees of its parent and of its session.
func (t *Tracker) place(p *process) {
	if p == nil || !p.known || p.placed != 0 {
		return
	}
	p.placed = t.round
	// Pids wrap, so a child can be listed before its ancestors. Place those first.
	parent := t.processes[p.lineage.parent]
	t.place(parent)
	t.place(t.processes[p.lineage.session])

	if parent != nil && parent.known && parent.lineage.start <= p.lineage.start {
		for _, m := range parent.members {
			if m.tree.grows() {
				m.tree.join(p)
			}
		}
	}
	if s := t.sessions[p.lineage.session]; s != nil && s.start <= p.lineage.start {
		for _, tree := range s.trees {
			if tree.grows() {
				tree.join(p)
			}
		}
	}
}

// noteSession records that a member of tree is in a session, which the tree
// owns from now on if the member founded it.
func (t *Tracker) noteSession(tree *Tree, pid int, l lineage) {
	s := t.sessions[l.session]
	if pid == l.session {
		if s == nil {
			s = &session{start: l.start}
			t.sessions[pid] = s
		}
		if !slices.Contains(s.trees, tree) {
			s.trees = append(slices.DeleteFunc(s.trees, func(old *Tree) bool { return old.closed }), tree)
		}
	}
	if s != nil {
		s.used = t.round
	}
}

func (p *process) memberOf(tree *Tree) *member {
	if p != nil {
		for _, m := range p.members {
			if m.tree == tree {
				return m
			}
		}
	}
	return nil
}

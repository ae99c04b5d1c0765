package procfs

import (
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

	rows       rowReader
	follower   follower
	unreported uint64
	walker     walker

	newcomers []*process
	readings  []*reading
}

// A process is what the latest listing of /proc shows at one pid.
type process struct {
	pid int
	// inode is that of /proc/PID. A new process gets a new inode, so the listing
	// alone shows that a pid was reused. In a round with rows it is the exact start.
	inode          uint64
	listed, placed uint64 // the latest rounds in which it was listed and placed
	// row is its place among the round's rows, and stretch counts the times that
	// their reading had been interrupted by then.
	row     int32
	stretch uint32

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
	t.newcomers = t.newcomers[:0]
	list := t.listFiles
	if t.readRows() {
		list = t.listRows
	}
	if err := list(); err != nil {
		t.fail(err)
		return
	}
	t.failing = false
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
		if !of(tree) {
			continue
		}
		if t.readings = tree.plan(t.readings); t.rows.current {
			tree.takeRows()
		}
	}
	for i, r := range t.readings {
		if !r.Busy() {
			r.transient = i >= maxHolding
		}
	}
	kernel.Sweep(&t.sweeper, t.readings, t.fs.readMember)
}

// oldestNewRoot returns the earliest start of a root that is about to be added.
// Its descendants are no older than it is.
func (t *Tracker) oldestNewRoot() uint64 {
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
	return since
}

// processAt finds or adds a process. It is nil if there is no room.
func (t *Tracker) processAt(pid int) *process {
	p := t.processes[pid]
	if p == nil && len(t.processes) < t.limit {
		p = &process{pid: pid}
		t.processes[pid] = p
	}
	return p
}

// listFiles notes which pids exist in /proc, and identifies those that are new.
func (t *Tracker) listFiles() error {
	since := t.oldestNewRoot()
	t.readings = t.readings[:0]
	listed := 0
	var crowded error
	err := t.buf.List(t.fs.root.Path, func(name []byte, inode uint64) {
		pid, ok := kernel.Int(name)
		if !ok {
			return
		}
		p := t.processAt(pid)
		if p == nil {
			crowded = errTooManyProcesses
			return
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
	if err != nil {
		return err
	}
	if t.dropUnlisted(listed, false); crowded == nil {
		t.identify()
	}
	return crowded
}

// dropUnlisted forgets the processes that a listing of so many did not have.
func (t *Tracker) dropUnlisted(listed int, late bool) {
	if listed == len(t.processes) {
		return
	}
	for pid, p := range t.processes {
		if p.listed != t.round {
			t.vanish(p, late)
			delete(t.processes, pid)
		}
	}
}

// identify reads the newcomers' lineage, with the lookups that listFiles has queued.
func (t *Tracker) identify() {
	kernel.Sweep(&t.sweeper, t.readings, t.fs.readNewcomer)
	for _, p := range t.newcomers {
		switch r := p.lookup; {
		case !r.Fresh():
		case r.err == nil:
			t.learn(p, lineage{parent: r.stat.PPID, session: r.stat.Session, start: r.stat.Start}, false)
		case kernel.Absent(r.err):
			t.vanish(p, false)
		}
	}
	clear(t.readings)
}

// learn takes a newcomer's lineage. late is for the process that had its pid before.
func (t *Tracker) learn(p *process, l lineage, late bool) {
	if p.known && p.lineage.start != l.start {
		t.vanish(p, late)
	}
	p.lookup, p.known, p.placed, p.lineage = nil, true, 0, l
	if s := t.sessions[p.pid]; s != nil && s.start != l.start {
		delete(t.sessions, p.pid) // the id was free for reuse, so the session is over
	}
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

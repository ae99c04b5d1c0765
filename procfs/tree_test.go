package procfs

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

type proc = nodetest.Process

// A rig follows the tree under pid 100 in a fixture, with a tick of 1 ns.
type rig struct {
	*nodetest.Tree
	tracker *Tracker
	tree    *Tree
}

func newRig(t testing.TB) *rig {
	r := &rig{Tree: nodetest.NewProc(t, 1)}
	f := open(t, r.Root)
	f.root.Tick, f.pageSize = 1, 1
	r.tracker = f.NewTracker(time.Minute)
	r.tree = r.tracker.NewTree()
	r.tree.Add(100)
	return r
}

// show makes processes all that exists, and updates.
func (r *rig) show(processes ...proc) Usage {
	old, _ := r.tracker.fs.PIDs()
	r.Reap(slices.DeleteFunc(old, func(pid int) bool {
		return slices.ContainsFunc(processes, func(p proc) bool { return p.PID == pid })
	})...)
	r.Set(processes...)
	r.tracker.Update()
	return r.tree.Usage()
}

func TestTreeCPU(t *testing.T) {
	root := func(user, children uint64) proc {
		return proc{PID: 100, PPID: 1, Session: 100, Start: 10, User: user, ChildUser: children}
	}
	child := func(pid, parent int, user, children uint64) proc {
		return proc{PID: pid, PPID: parent, Session: 100, Start: 20, User: user, ChildUser: children}
	}
	type step struct {
		processes []proc
		cpu       string
	}
	for name, steps := range map[string][]step{
		"children that live between updates count": {
			{[]proc{root(1, 0)}, "1"},
			{[]proc{root(1, 95)}, "96"},
		},
		"a long child counts once, and the next from its first tick": {
			{[]proc{root(0, 0), child(200, 100, 600, 0)}, "600"},
			{[]proc{root(0, 605), child(201, 100, 3, 0)}, "608"},
		},
		"a line that is reaped at once counts once": {
			{[]proc{root(0, 0), child(200, 100, 10, 0), child(300, 200, 50, 0)}, "60"},
			{[]proc{root(0, 63)}, "63"},
		},
		"a subreaper's orphan counts once": {
			{[]proc{root(0, 0), child(200, 100, 0, 0), child(300, 200, 10, 0), child(400, 300, 50, 0)}, "60"},
			{[]proc{root(0, 52), child(200, 100, 0, 11)}, "63"},
		},
		"nor twice beside a child of the process that was passed over": {
			{[]proc{root(0, 0), child(200, 100, 0, 0), child(300, 200, 0, 0), child(400, 300, 50, 0), child(500, 200, 30, 0)}, "80"},
			{[]proc{root(0, 50), child(200, 100, 0, 30)}, "80"},
		},
		"a child that nobody waits for stays counted and swallows nothing": {
			{[]proc{root(0, 0), child(200, 100, 0, 0), child(300, 200, 500, 0)}, "500"},
			{[]proc{root(0, 7), child(200, 100, 0, 0)}, "507"},
			{[]proc{root(0, 7), child(200, 100, 0, 5)}, "512"},
		},
		"a daemon stays a member after the root has gone": {
			{[]proc{root(1, 0), child(200, 100, 1, 0)}, "2"},
			{[]proc{{PID: 200, PPID: 1, Session: 200, Start: 20, User: 9}}, "10"},
		},
		"an orphan never seen with its parent is known by its session": {
			{[]proc{root(0, 0)}, "0"},
			{[]proc{root(0, 0), child(300, 1, 5, 0), {PID: 400, PPID: 1, Session: 400, Start: 20, User: 70}}, "5"},
		},
		"a stranger with a member's pid is no member, nor is its child": {
			{[]proc{root(0, 0), child(500, 100, 9000, 0)}, "9000"},
			{[]proc{root(0, 9000), {PID: 500, PPID: 1, Session: 1, Start: 99, User: 3}, {PID: 501, PPID: 500, Session: 1, Start: 99, User: 3}}, "9000"},
		},
		"a member with an earlier member's pid counts from zero": {
			{[]proc{root(0, 0), child(500, 100, 9000, 0)}, "9000"},
			{[]proc{root(0, 9000), {PID: 500, PPID: 100, Session: 100, Start: 99, User: 3}}, "9003"},
		},
		"a stranger with the root's pid and session is no member": {
			{[]proc{root(4, 0)}, "4"},
			{[]proc{{PID: 100, PPID: 1, Session: 100, Start: 99, User: 50}}, "4"},
		},
		"a child whose pid has wrapped is a member": {
			{[]proc{root(1, 0), child(30000, 100, 1, 0), {PID: 5, PPID: 30000, Session: 5, Start: 20, User: 1}}, "3"},
		},
		"a task that is being reaped does not count twice": {
			{[]proc{root(0, 0), child(200, 100, 40, 0)}, "40"},
			{[]proc{root(0, 40), {PID: 200, PPID: 100, Session: 100, Start: 20, User: 40, State: 'X'}}, "40"},
		},
		"a child that vanishes after its parent was read does not count twice": {
			{[]proc{root(0, 0), child(200, 100, 40, 0)}, "40"},
			{[]proc{root(0, 0), {PID: 200, PPID: 100, Session: 100, Start: 20, User: 40, State: 'X'}}, "40"},
			{[]proc{root(0, 41)}, "41"},
		},
		"nor does one whose parent then takes it along": {
			{[]proc{root(0, 0), child(200, 100, 0, 0), child(300, 200, 40, 0)}, "40"},
			{[]proc{root(0, 0), {PID: 200, PPID: 100, Session: 100, Start: 20, ChildUser: 40, State: 'X'}}, "40"},
			{[]proc{root(0, 41)}, "41"},
		},
		"nor one that was last read under a parent that was being reaped": {
			{[]proc{root(0, 0), child(200, 100, 0, 0), child(300, 200, 40, 0)}, "40"},
			{[]proc{root(0, 0), {PID: 200, PPID: 100, Session: 100, Start: 20, State: 'X'}, child(300, 200, 40, 0)}, "40"},
			{[]proc{root(0, 41)}, "41"},
		},
		"nor does it take the gain of a sibling that went before": {
			{[]proc{root(0, 0), child(200, 100, 40, 0), child(300, 100, 30, 0)}, "70"},
			{[]proc{root(0, 30), {PID: 200, PPID: 100, Session: 100, Start: 20, User: 40, State: 'X'}}, "70"},
			{[]proc{root(0, 71)}, "71"},
		},
		"a root that does not exist is gone, and stays so": {
			{nil, "gone"},
			{[]proc{root(1, 0)}, "gone"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for i, s := range steps {
				if got := r.show(s.processes...).CPU.Value().String(); got != s.cpu {
					t.Fatalf("step %d: CPU = %s, want %s", i, got, s.cpu)
				}
			}
		})
	}
}

func TestIOOfAReapedChildCountsOnce(t *testing.T) {
	r := newRig(t)
	root, child := proc{PID: 100}, proc{PID: 200, PPID: 100}
	r.Write("", nodetest.Files{"100/io": "read_bytes: 1\nwrite_bytes: 10\n", "200/io": "read_bytes: 2\nwrite_bytes: 20\n"})
	r.show(root, child)
	r.Write("", nodetest.Files{"100/io": "read_bytes: 3\nwrite_bytes: 35\n"})
	if u := r.show(root); u.ReadBytes != metric.CountOf(3) || u.WriteBytes != metric.CountOf(35) {
		t.Errorf("read %v, wrote %v", u.ReadBytes.Value(), u.WriteBytes.Value())
	}
}

func TestBadFileCostsOnlyItsOwnFigures(t *testing.T) {
	r := newRig(t)
	other := r.tracker.NewTree()
	other.Add(300)
	r.Write("", nodetest.Files{"300/io": "junk"})
	r.show(proc{PID: 100, User: 1}, proc{PID: 200, PPID: 100, User: 5}, proc{PID: 300, User: 7})

	r.Write("", nodetest.Files{"100/stat": "100 (short) S 1", "999/stat": "junk", "998/other": ""})
	r.Reap(200)
	r.tracker.Update()
	if got := fmt.Sprint(r.tree.Usage().CPU.Value(), other.Usage().CPU.Value(), other.Usage().ReadBytes.Value()); got != "malformed 7 malformed" {
		t.Errorf("damaged tree, other tree and its I/O = %s", got)
	}
	if got := r.show(proc{PID: 100, User: 1, ChildUser: 6}).CPU; got != metric.CountOf(7) {
		t.Errorf("after recovery CPU = %v, want 7", got.Value())
	}
}

func TestFilesThatCanHangAreNeverOpened(t *testing.T) {
	r := newRig(t)
	r.tracker.sweeper.Timeout = time.Second
	for _, name := range []string{"100/cmdline", "100/environ", "100/smaps", "100/smaps_rollup"} {
		r.Write("", nodetest.Files{name: ""})
		r.Hang(name)
	}
	if u := r.show(proc{PID: 100, Name: "fifteen-letters", User: 1}); u.CPU != metric.CountOf(1) || r.tracker.Stuck() != 0 {
		t.Errorf("CPU = %v with %d reads stuck", u.CPU.Value(), r.tracker.Stuck())
	}
}

func TestTreesNest(t *testing.T) {
	r := newRig(t)
	processes := []proc{{PID: 50, Start: 1, User: 1}, {PID: 100, PPID: 50, Start: 2, User: 10}, {PID: 200, PPID: 100, Start: 3, User: 100}}
	r.show(processes...)
	outer := r.tracker.NewTree()
	outer.Add(50)
	r.show(processes...)
	if got := fmt.Sprint(outer.Usage().CPU.Value(), r.tree.Usage().CPU.Value()); got != "111 110" {
		t.Errorf("outer and inner CPU = %s", got)
	}
}

func TestTreeIsReadAgainAfterAHoldUpBetweenItsMembers(t *testing.T) {
	r := newRig(t)
	r.show(proc{PID: 100, User: 1}, proc{PID: 200, PPID: 100})
	r.tracker.readMembers(func(*Tree) bool { return true })
	parent, child := r.tree.members[0], r.tree.members[1]
	parent.at = child.at.Add(-time.Second)

	r.Set(proc{PID: 100, User: 101})
	r.tracker.readMembers((*Tree).interrupted)
	r.tree.settle()
	if got := r.tree.Usage().CPU; got != metric.CountOf(101) {
		t.Errorf("CPU = %v, want the parent's later reading", got.Value())
	}
}

func TestTooManyProcessesMakeTreesStaleAndLoseNoTime(t *testing.T) {
	r := newRig(t)
	faults := 0
	r.tracker.fs.root.Fault = func(metric.Reason, *fs.PathError) { faults++ }
	r.tracker.limit = 3
	r.show(proc{PID: 100, User: 1}, proc{PID: 200, PPID: 100, User: 5})
	for range 2 {
		got := r.show(proc{PID: 100, User: 2, ChildUser: 7}, proc{PID: 301}, proc{PID: 302}, proc{PID: 303}).CPU
		if got != metric.NoCount(metric.Stale) || len(r.tracker.processes) > 3 || faults != 1 {
			t.Fatalf("CPU = %v, with %d processes held and %d faults", got.Value(), len(r.tracker.processes), faults)
		}
	}
	if got := r.show(proc{PID: 100, User: 2, ChildUser: 7}).CPU; got != metric.CountOf(9) {
		t.Errorf("afterwards CPU = %v, want 9", got.Value())
	}
}

func TestExitUnderAParentThatHasEndedSinceCountsOnce(t *testing.T) {
	r, w := newRig(t), new(world)
	r.tracker.follower.source = w
	r.show(proc{PID: 100})
	// The listing finds 300 adopted, and it is reaped before it can be read.
	w.events = []kernel.Event{
		{Kind: kernel.Fork, PID: 200, Parent: 100}, {Kind: kernel.Fork, PID: 300, Parent: 200},
		{Kind: kernel.ThreadExit, PID: 300, Parent: 200, Nanos: 50}, {Kind: kernel.ThreadExit, PID: 200, Parent: 100, Nanos: 7},
	}
	r.show(proc{PID: 100, ChildUser: 7}, proc{PID: 300, PPID: 100, State: 'X'})
	if u := r.show(proc{PID: 100, ChildUser: 57}); u.CPU != metric.CountOf(57) || !u.Complete {
		t.Errorf("CPU = %v, complete: %v", u.CPU.Value(), u.Complete)
	}
}

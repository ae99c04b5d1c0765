package procfs

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"jiffymon/internal/kernel"
	"jiffymon/internal/kernel/exits"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// trackerMiB is the trees' part of the 256 MiB that the chart gives the agent.
// The kernel's memory for the files that they hold takes 64 more.
const trackerMiB = 100

func TestLargestTreeFitsItsMemory(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); err == nil {
		t.Setenv("TMPDIR", "/dev/shm") // a disk takes many seconds to make these
	}
	nodetest.Capped(t, trackerMiB, func(t *testing.T) {
		r := newRig(t)
		r.Set(proc{PID: 100}, proc{PID: 101, PPID: 100, User: 1, RSSPages: 1})
		for pid := 102; pid < 100+maxProcesses; pid++ {
			dir := r.tracker.fs.dir(pid)
			if err := errors.Join(os.Mkdir(dir, 0o700), os.Symlink("../101/stat", dir+"/stat")); err != nil {
				t.Fatal(err)
			}
		}
		r.tree.WantFootprint()
		r.tracker.Update()
		if _, err := json.Marshal(r.tree.Save()); err != nil || r.tree.Usage().CPU != metric.CountOf(maxProcesses-1) {
			t.Errorf("CPU = %v (%v)", r.tree.Usage().CPU.Value(), err)
		}
		r.Set(proc{PID: 99})
		if r.tracker.Update(); r.tree.Usage().CPU != metric.NoCount(metric.Stale) {
			t.Errorf("with one process more, CPU = %v", r.tree.Usage().CPU.Value())
		}
	})
}

func TestLongestQueueOfEventsFitsItsMemory(t *testing.T) {
	nodetest.Capped(t, trackerMiB, func(t *testing.T) {
		r, w := newRig(t), new(world)
		r.tracker.follower.source = w
		r.show(proc{PID: 100})
		var reaped uint64
		for _, children := range []int32{maxProcesses - 1, exits.MaxQueue / 2} {
			for pid := range children {
				w.events = append(w.events,
					kernel.Event{Kind: kernel.Fork, PID: 1000 + pid, Parent: 100},
					kernel.Event{Kind: kernel.ThreadExit, PID: 1000 + pid, Parent: 100, Nanos: 10})
			}
			reaped += 10 * uint64(children)
			u := r.show(proc{PID: 100, ChildUser: reaped})
			if u.CPU != metric.CountOf(reaped) || u.Complete != (children < maxProcesses) {
				t.Errorf("after %d children: CPU = %v of %d, complete: %v", children, u.CPU.Value(), reaped, u.Complete)
			}
		}
	})
}

func TestRealFilesAreHeldForSomeMembersOnly(t *testing.T) {
	tracker, _ := follow(t, os.Getpid())
	for range maxHolding {
		tracker.NewTree().Add(os.Getpid())
	}
	tracker.Update()
	holding := 0
	for _, tree := range tracker.trees {
		if _, held := tree.root.statFile.Descriptor(); held {
			holding++
		}
		if !tree.Usage().CPU.Value().Available() {
			t.Fatal("a tree has no CPU time")
		}
	}
	if holding == 0 || holding > maxHolding {
		t.Errorf("%d of %d hold a file", holding, len(tracker.trees))
	}
}

package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// These tests are about CPU time that could be in two records, or in none.

func TestNestedTreesAreBilledOnce(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.procs.Set(proc{PID: 10, User: 100}, proc{PID: 11, PPID: 10, User: 500})
	r.track(tree("a-outer", 10), tree("b-inner", 11))
	r.Sample()
	r.procs.Reap(10, 11)
	checkNode(t, r.Sample(), want{"finished_containers": "2", "finished_cpu_seconds": "6"})
	if inner := checkRecord(t, r.records, 2, false, want{"cpu_seconds": "5"}); inner.Parent != "a-outer" {
		t.Errorf("the inner record has the parent %q", inner.Parent)
	}
}

func TestNestedCgroupsAreBilledOnceInWhateverOrderTheyEnd(t *testing.T) {
	paths := []string{"/a", "/a/b", "/a/b/c"}
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			var targets []Target
			for i, path := range paths {
				r.use(path, time.Duration(9-i)*time.Second)
				if targets = append(targets, group(path)); i > 0 {
					targets[i].Parent = paths[i-1]
				}
			}
			r.track(targets...)
			r.Sample()
			for _, i := range order {
				r.empty(paths[i])
				r.after(time.Second)
			}
			checkNode(t, r.after(time.Second), want{"finished_containers": "3", "finished_cpu_seconds": "9"})
		})
	}
}

func launched(pid int) Target {
	target := group("/c")
	target.PID = pid
	return target
}

func TestRelaunchInAKeptCgroupIsBilledFromWhereTheLastRunEnded(t *testing.T) {
	for name, between := range map[string]func(*rig){
		"the gap was missed": func(*rig) {},
		"the gap was seen": func(r *rig) {
			r.empty("/c")
			r.after(time.Second)
		},
		"the pid came late": func(r *rig) {
			r.end("/c")
			r.use("/c", 10500*time.Millisecond)
			r.after(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 1, Options{})
				r.procs.Set(proc{PID: 10})
				r.use("/c", 10*time.Second)
				r.track(launched(10))
				r.Sample()
				r.procs.Reap(10)
				between(r)

				r.procs.Set(proc{PID: 20})
				r.use("/c", 11*time.Second)
				r.track(launched(20))
				r.after(time.Second)
				r.procs.Reap(20)
				r.empty("/c")
				r.after(time.Second)
				checkNode(t, r.after(time.Second), want{"finished_cpu_seconds": "11"})
				checkRecord(t, r.records, 2, true, want{"cpu_seconds": "1"})
			})
		})
	}
}

func TestLaunchThatNoTickSawWithItsPIDDoesNotSplitTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Second)
		r.track(launched(0))
		r.Sample()
		r.track(launched(10))
		r.applyInventory()
		r.empty("/c")
		for range 2 {
			time.Sleep(2 * lifecycle.EmptyGrace)
			r.containers.schedule.add(r.containers.all[0], time.Time{})
			r.readDue()
		}

		r.use("/c", 2*time.Second)
		r.after(time.Second)
		r.procs.Set(proc{PID: 20})
		r.use("/c", 4*time.Second)
		r.track(launched(20))
		r.after(time.Second)
		r.end("/c")
		checkRecord(t, r.records, 2, true, want{"cpu_seconds": "3"})
	})
}

func TestRunThatBeginsWhileTheAgentIsDownIsBilledFromWhereTheLastEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", 10*time.Second)
		r.track(group("/c"))
		r.Sample()
		r.empty("/c")
		r.after(time.Second)
		r.advancer.stop()
		saved, err := r.records.checkpoint()
		if err != nil {
			t.Fatal(err)
		}

		r.use("/c", 11*time.Second)
		r.Monitor, r.records = start(t, r.opts, saved)
		r.track(group("/c"))
		checkContainer(t, r.Sample(), "/c", want{"cpu_per_core_percent": "reset"})
		r.end("/c")
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1"})
	})
}

func TestRecordKeepsTheTimeFromBeforeACounterWasSetBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.track(group("/c"))
		for _, cpu := range []time.Duration{7 * time.Second, time.Second, 2 * time.Second} {
			r.use("/c", cpu)
			r.after(time.Second)
		}
		r.end("/c")
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "9"})
	})
}

func TestLeakedEmptyCgroupDoesNotHideALiveTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Hour)
		r.empty("/c")
		r.procs.Set(proc{PID: 10, User: 100})
		target := launched(10)
		target.AwaitExitCode = true
		r.track(target)
		r.applyInventory()
		r.readDue()
		r.Sample()
		r.procs.Set(proc{PID: 10, User: 150})
		checkContainer(t, r.after(time.Second), "/c", want{"cpu_seconds": "1.5", "cpu_per_core_percent": "50"})

		r.procs.Reap(10)
		r.after(time.Second)
		r.after(time.Second)
		target.ExitCode = metric.Of(3)
		r.track(target)
		r.after(time.Second)
		r.after(time.Second)
		checkRecord(t, r.records, 1, false, want{"cpu_seconds": "1.5", "exit_code": "3"})
	})
}

func TestPIDThatComesWithoutTheCgroupDisownsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Hour)
		r.procs.Set(proc{PID: 10, User: 100})
		r.track(group("/c"))
		r.Sample()
		r.track(tree("/c", 10))
		checkContainer(t, r.after(time.Second), "/c", want{"cpu_seconds": "1"})
		r.end("/c")
		checkContainer(t, r.after(time.Second), "/c", want{"cpu_seconds": "1"})
		if records := r.records.all(); len(records) > 0 {
			t.Errorf("the stranger has a record: %+v", records)
		}
	})
}

func TestPIDThatComesAfterTheEndMakesNoSecondRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Second)
		r.track(group("/c"))
		r.Sample()
		r.end("/c")
		r.track(tree("/c", 10))
		r.after(time.Second)
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1"})
	})
}

func TestCgroupThatALaunchersTreeHoldsIsBilledOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		show := func(seconds uint64) {
			r.procs.Set(proc{PID: 10}, proc{PID: 11, PPID: 10, User: 100 * seconds})
			r.use("/job", time.Duration(seconds)*time.Second)
			r.groups.Write("/job", files{"cgroup.procs": "11\n"})
		}
		show(1)
		r.track(tree("launcher", 10), group("/job"))
		r.Sample()
		show(2)
		snap := r.after(time.Second)
		checkNode(t, snap, want{"containers_cpu_per_core_percent": "100"})
		if parent := find(t, snap, "/job").Parent; parent != "launcher" {
			t.Errorf("the job's parent is %q", parent)
		}
		r.procs.Reap(10, 11)
		r.end("/job")
		checkNode(t, r.Latest(), want{"finished_containers": "2", "finished_cpu_seconds": "2"})
	})
}

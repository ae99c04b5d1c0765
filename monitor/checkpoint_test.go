package monitor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

func TestTreeCounterContinuesAcrossARestart(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.procs.Set(proc{PID: 100}, proc{PID: 200, PPID: 100, User: 500}, proc{PID: 300, PPID: 100, User: 100}, proc{PID: 400, PPID: 100})
	r.track(tree("c", 100))
	r.Sample()
	r.procs.Reap(200) // and nobody waited for it
	r.procs.Set(proc{PID: 400, PPID: 1, Session: 400})
	checkContainer(t, r.Sample(), "c", want{"cpu_seconds": "6"})

	r.procs.Reap(300)
	r.procs.Set(proc{PID: 100, ChildUser: 150}, proc{PID: 400, PPID: 1, Session: 400, User: 25})
	r.restart(t, tree("c", 100))
	checkContainer(t, r.Sample(), "c", want{"cpu_seconds": "6.75", "processes": "2"})
	if len(r.records.all()) != 0 {
		t.Errorf("records: %+v", r.records.all())
	}
}

func TestTreeCounterContinuesAcrossAKill(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(dir string) error
		cpu    string
	}{
		"from the last tick":                           {func(string) error { return nil }, "10.25"},
		"or the one before, if that was being written": {func(dir string) error { return os.Truncate(dir+"/trees.1", 20) }, "8.25"},
		"or the checkpoint":                            {os.RemoveAll, "1.25"},
	} {
		t.Run(name, func(t *testing.T) {
			r, dir := newRig(t, 1, Options{}), t.TempDir()
			r.Monitor, r.records = startWith(t, r.opts, &memoryStore{dir: dir})
			r.procs.Set(proc{PID: 100, User: 100})
			r.track(tree("c", 100))
			r.Sample()
			checkpoint, err := r.records.checkpoint()

			r.procs.Set(proc{PID: 200, PPID: 100, User: 700})
			r.Sample()
			r.procs.Set(proc{PID: 200, PPID: 1, Session: 200, User: 900})
			checkContainer(t, r.Sample(), "c", want{"cpu_seconds": "10"})

			r.procs.Reap(200) // by init, while no agent runs
			r.procs.Set(proc{PID: 100, User: 125})
			if err := errors.Join(err, c.damage(dir)); err != nil {
				t.Fatal(err)
			}
			for range 2 { // the first is killed too, before discovery has answered
				r.Monitor, r.records = startWith(t, r.opts, &memoryStore{dir: dir, lastCheckpoint: checkpoint})
				r.procs.Set(proc{PID: 900})
				r.track(tree("other", 900))
				r.Sample()
			}
			r.track(tree("c", 100))
			checkContainer(t, r.Sample(), "c", want{"cpu_seconds": c.cpu})
		})
	}
}

func TestWhatEndedWhileTheAgentWasDownGetsAnIncompleteRecord(t *testing.T) {
	for name, c := range map[string]struct {
		target    Target
		meanwhile func(*rig)
		listed    bool
		cpu       string
	}{
		"a tree":             {tree("c", 100), func(r *rig) { r.procs.Reap(100) }, false, "1"},
		"a pinned tree":      {tree("c", 100), func(r *rig) { r.procs.Reap(100) }, true, "1"},
		"its pid reused":     {tree("c", 100), func(r *rig) { r.procs.Set(proc{PID: 100, Start: 9, User: 700}) }, true, "1"},
		"a reboot":           {tree("c", 100), func(r *rig) { r.procs.Write("", files{"sys/kernel/random/boot_id": "boot-2"}) }, true, "1"},
		"a cgroup":           {group("/c"), func(r *rig) { r.groups.Remove("c") }, false, "1"},
		"one left empty":     {group("/c"), func(r *rig) { r.use("/c", 3*time.Second); r.empty("/c") }, true, "3"},
		"one with successor": {group("/c"), func(r *rig) { _ = os.Rename(r.groups.Root+"/c", r.groups.Root+"/old"); r.use("/c", time.Hour) }, true, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			r.procs.Set(proc{PID: 100, User: 100})
			r.use("/c", time.Second)
			r.track(c.target)
			r.Sample()
			instance := r.containers.all[0].state.Run.Instance
			c.meanwhile(r)
			if r.restart(t); c.listed {
				r.track(c.target)
			}
			r.Sample()
			r.after(lifecycle.EmptyGrace)
			if rec := checkRecord(t, r.records, 1, false, want{"cpu_seconds": c.cpu}); rec.Instance != instance {
				t.Errorf("instance %s became %s", instance, rec.Instance)
			}
			r.restart(t, c.target)
			if r.Sample(); len(r.records.all()) != 0 {
				t.Errorf("recorded again: %+v", r.records.all())
			}
		})
	}
}

func TestEmptyCgroupThatDiscoveryNeverNamesGetsItsRecordInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/ended", time.Second)
		r.use("/excluded", time.Minute)
		r.track(group("/ended"), group("/excluded"))
		r.Sample()
		r.empty("/ended")
		r.restart(t)
		r.Sample()
		r.after(lifecycle.ClaimWait + time.Second)
		checkRecord(t, r.records, 1, false, want{"cpu_seconds": "1"})
	})
}

func TestNameOutlastsARestartWhileItsSourceIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Second)
		named := group("/c")
		named.Name, named.App = "db", "shop"
		r.track(named)
		r.Sample()
		r.restart(t, group("/c"))
		if got := find(t, r.Sample(), "/c"); got.Name != "db" {
			t.Errorf("it is shown as %+v", got.Identity)
		}
		r.track(group("/c"))
		r.end("/c")
		if rec := checkRecord(t, r.records, 1, true, nil); rec.Name != "db" || rec.App != "shop" {
			t.Errorf("it is recorded as %+v", rec.Identity)
		}
	})
}

// A YARN container has its name from its id, and the rest from servers.
func TestQueueAndUserOutlastARestartWhileTheirSourcesAreDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", time.Second)
		bare := group("/c")
		bare.Name = "c"
		told := bare
		told.Queue, told.User = "etl", "ann"
		r.track(told)
		r.Sample()
		r.restart(t, bare)
		r.Sample()
		r.track(bare)
		r.end("/c")
		if rec := checkRecord(t, r.records, 1, true, nil); rec.Queue != "etl" || rec.User != "ann" {
			t.Errorf("it is recorded as %+v", rec.Identity)
		}
	})
}

func TestCheckpointOfTheFirstFormatOpens(t *testing.T) {
	saved, err := os.ReadFile("testdata/checkpoint-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, 1, Options{})
	r.procs.Set(proc{PID: 100, User: 100})
	r.Monitor, r.records = start(t, r.opts, saved)
	r.track(tree("tree", 100))
	checkContainer(t, r.Sample(), "tree", want{"cpu_seconds": "6"})
	checkRecord(t, r.records, 1, false, want{"cpu_seconds": "2", "memory_mean_bytes": "1048576"})

	for bad, newer := range map[string]bool{`{"version":2,"containers":7}`: true, `{"version":1,"containers":[{`: false, `{}`: false} {
		r.log.Reset()
		err := r.SetStore(&memoryStore{lastCheckpoint: []byte(bad)})
		if skipped := strings.Contains(r.log.String(), "starting without the checkpoint"); (err != nil) != newer || skipped == newer {
			t.Errorf("%s: %v, and the log is %s", bad, err, &r.log)
		}
	}
}

func TestNextRunInAKeptCgroupDoesNotGoOnFromTheSavedTreeOfTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := newRig(t, 4, Options{CPUSource: metric.FromProcfs}), t.TempDir()
		restart := func(checkpoint []byte) {
			r.Monitor, r.records = startWith(t, r.opts, &memoryStore{dir: dir, lastCheckpoint: checkpoint})
			r.track(group("/c"))
			r.Sample()
			r.after(time.Second)
		}
		run := func(pid int, ticks uint64) {
			r.use("/c", time.Duration(pid)*time.Second)
			r.groups.Write("/c", files{"cgroup.procs": fmt.Sprintln(pid)})
			r.procs.Set(proc{PID: pid, PPID: 1, Session: pid, User: ticks})
		}
		stop := func(pid int) {
			r.procs.Reap(pid)
			r.groups.Write("/c", files{"cgroup.procs": ""})
			r.empty("/c")
		}
		run(100, 5000)
		restart(nil)
		r.after(20 * time.Second)
		checkpoint, err := r.records.checkpoint()
		if err != nil {
			t.Fatal(err)
		}
		stop(100)
		restart(checkpoint)
		checkRecord(t, r.records, 1, false, want{"cpu_seconds": "50"})
		run(200, 100)
		r.after(time.Second)
		stop(200)
		r.end("/c")
		checkRecord(t, r.records, 2, false, want{"cpu_seconds": "1"})
	})
}

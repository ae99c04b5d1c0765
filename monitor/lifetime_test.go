package monitor

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

func TestRecordSumsUpALifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		c := group("/c")
		c.AllocatedVCores = metric.Of(2)
		r.track(c)
		r.use("/c", 0)
		r.empty("/c")
		r.groups.Write("/c", files{"memory.events": "oom_kill 0\n"})
		r.Sample()

		used := time.Duration(0)
		for i := range 100 {
			used += 100 * time.Millisecond
			if i == 10 {
				used += 800 * time.Millisecond
			}
			r.use("/c", used)
			snap := r.after(time.Second)
			switch i {
			case 0: // born under our eyes
				checkContainer(t, snap, "/c", want{"cpu_per_core_percent": "10"})
			case 65:
				checkContainer(t, snap, "/c", want{"cpu_per_core_percent": "10", "cpu_max_1m_percent": "90", "memory_max_1m_bytes": "1048576"})
			case 85:
				checkContainer(t, snap, "/c", want{"cpu_max_1m_percent": "10"})
			}
		}
		r.groups.Write("/c", files{"memory.events": "oom_kill 1\n", "memory.peak": "9000000", "io.stat": "8:0 rbytes=1 wbytes=2\n"})
		r.empty("/c")
		r.Sample()
		r.groups.Remove("c")
		checkNode(t, r.after(time.Second), want{
			"containers": "0", "finished_containers": "1", "finished_cpu_seconds": "10.8", "containers_oom_kills": "1",
		})
		rec := checkRecord(t, r.records, 1, true, want{
			"duration_seconds": "100", "cpu_seconds": "10.8", "cpu_mean_percent": "10.8", "cpu_peak_percent": "90",
			"memory_peak_bytes": "9000000", "memory_mean_bytes": "1048576", "memory_byte_seconds": "104857600",
			"oom_kills": "1", "io_write_bytes": "2", "allocated_vcores": "2", "exit_code": "unsupported",
		})
		if p95, _ := rec.Metrics.CPUP95Percent.Float(); !(math.Abs(p95-10) <= 0.5) {
			t.Errorf("p95 = %v", p95)
		}
	})
}

func TestEachRunOfACgroupHasOneRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.track(group("/c"))
		end := func(cpu time.Duration) {
			r.use("/c", cpu)
			r.end("/c")
		}
		r.use("/c", time.Second)
		r.Sample()
		end(2 * time.Second)
		first := checkRecord(t, r.records, 1, true, want{"cpu_seconds": "2"})
		end(2*time.Second + time.Millisecond) // a late time slice
		end(5 * time.Second)                  // a run between two ticks
		if second := checkRecord(t, r.records, 2, true, want{"cpu_seconds": "3"}); second.Instance == first.Instance {
			t.Error("two runs share an instance")
		}

		r.use("/c", 6*time.Second)
		r.after(time.Second)
		r.groups.Remove("c")
		r.after(time.Second)
		checkRecord(t, r.records, 3, false, want{"cpu_seconds": "1"})
	})
}

func TestRecordWaitsWhileAnEmptyCgroupIsStillCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.track(group("/c"))
		r.use("/c", time.Second)
		r.Sample()
		for i := range 5 { // a large process gives back its memory
			r.use("/c", time.Second+time.Duration(i*int(lifecycle.EmptyGrace)))
			r.empty("/c")
			r.after(lifecycle.EmptyGrace)
		}
		r.after(lifecycle.EmptyGrace)
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1.08"})
	})
}

func TestOnlyAnEndMakesARecord(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.use("/excluded", time.Second)
	r.use("/leaked", time.Second)
	r.empty("/leaked")
	r.track(group("/excluded"), group("/leaked"), group("/never"))
	r.Sample()
	// Discovery sees a cgroup come and go between two looks of ours.
	fresh := group("/brief")
	fresh.Fresh = true
	r.track(fresh)
	r.track()
	r.Sample()
	if rec := checkRecord(t, r.records, 1, false, want{"cpu_seconds": "gone", "memory_mean_bytes": "gone"}); rec.ID != "/brief" {
		t.Errorf("record of %s", rec.ID)
	}
	if r.Sample(); len(r.containers.all)+len(r.containers.byID)+len(r.containers.bySlot) != 0 {
		t.Error("state is kept for containers that were withdrawn")
	}
}

func TestRecordWaitsForTheExitCodeAndARelaunchIsANewRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		c := tree("c", 100)
		c.AwaitExitCode = true
		r.procs.Set(proc{PID: 100, User: 100})
		r.track(c)
		r.Sample()
		r.procs.Set(proc{PID: 100, User: 150, State: 'Z'})
		if r.after(time.Second); len(r.records.all()) != 0 {
			t.Error("the record did not wait")
		}
		c.ExitCode = metric.Of(143)
		r.track(c)
		r.after(time.Second)
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1.5", "exit_code": "143"})

		r.procs.Set(proc{PID: 200, User: 1})
		r.track(tree("c", 200))
		checkContainer(t, r.after(time.Second), "c", want{"cpu_seconds": "0.01"})
		r.procs.Reap(200)
		r.after(time.Second)
		checkRecord(t, r.records, 2, false, want{"cpu_seconds": "0.01"})
	})
}

func TestReaperCountsOnlyWhatItRunsAndReaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, Options{})
		reaper := proc{PID: 10, User: 700, ChildUser: 900, RSSPages: 1000}
		r.procs.Set(reaper)
		target := tree("job", 10)
		target.Reaper = true
		r.track(target)
		checkContainer(t, r.Sample(), "job", want{"cpu_seconds": "0", "processes": "0", "memory_rss_bytes": "0"})

		reaper.User += 50
		r.procs.Set(reaper, proc{PID: 11, PPID: 10, Start: 5, User: 100})
		checkContainer(t, r.after(time.Second), "job", want{"cpu_per_core_percent": "100", "processes": "1"})

		reaper.ChildUser += 130
		r.procs.Set(reaper)
		r.procs.Reap(11)
		r.after(time.Second)
		rec, ok := r.Draft("job")
		if !ok {
			t.Fatal("no draft")
		}
		check(t, metric.LifetimeCatalogue(), &rec.Metrics, want{"cpu_seconds": "1.3", "duration_seconds": "2"})
	})
}

func TestTreeThatEndsBeforeItsFirstTickIsRecorded(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.Sample()
	r.track(tree("brief", 100))
	r.Sample()
	r.Sample()
	if checkRecord(t, r.records, 1, false, want{"cpu_seconds": "gone"}); r.log.Len() > 0 {
		t.Errorf("the log has %s", &r.log)
	}
}

func TestHalfCreatedCgroupIsNoRunOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.Sample()
		fresh := group("/c")
		fresh.Fresh = true
		r.track(fresh)
		r.groups.Write("/c", files{"cpu.stat": "usage_usec 0\n"}) // nothing says yet that it is empty
		r.after(time.Millisecond)
		r.empty("/c")
		r.after(time.Millisecond)
		r.after(100 * time.Millisecond)
		r.use("/c", time.Second)
		r.after(time.Second)
		r.end("/c")
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1"})
	})
}

func TestPeakIsNotBelowTheMeanWhenTicksMissTheWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", 0)
		r.empty("/c")
		r.track(group("/c"))
		r.Sample()
		r.use("/c", 0)
		r.after(time.Second)
		r.use("/c", time.Second)
		r.end("/c")
		checkRecord(t, r.records, 1, true, want{"cpu_mean_percent": "50", "cpu_peak_percent": "50", "cpu_p95_percent": "0"})
	})
}

func TestRunInAKeptCgroupIsDatedByItsProcessOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{Interval: time.Minute})
		r.use("/c", 0)
		r.empty("/c")
		r.track(group("/c"))
		r.Sample()

		r.use("/c", time.Second)
		r.groups.Write("/c", files{"cgroup.procs": "10\n"})
		r.procs.Set(proc{PID: 10, Start: 999 * 100}) // a second before the fixture's uptime
		r.after(time.Minute)
		r.end("/c")
		checkRecord(t, r.records, 1, true, want{"duration_seconds": "2", "cpu_mean_percent": "50"})

		r.use("/c", 3*time.Second)
		r.empty("/c")
		r.after(time.Minute)
		r.after(time.Second)
		checkRecord(t, r.records, 2, true, want{"cpu_seconds": "2", "duration_seconds": "unsupported", "cpu_mean_percent": "unsupported"})
	})
}

func TestEndDuringAPauseOfTheAgentIsNotDatedByItsReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/c", 0)
		r.empty("/c")
		r.track(group("/c"))
		r.Sample()
		r.use("/c", time.Second)
		r.after(time.Second)
		r.use("/c", 5*time.Second)
		r.empty("/c")
		r.after(time.Hour)
		r.after(time.Second)
		checkRecord(t, r.records, 1, false, want{"cpu_seconds": "5", "duration_seconds": "1", "cpu_mean_percent": "100"})
	})
}

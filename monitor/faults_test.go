package monitor

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestOneFaultIsOneLogLine(t *testing.T) {
	r := newRig(t, 1, Options{})
	for _, path := range []string{"/a", "/b"} {
		r.use(path, 0)
		r.groups.Write(path, files{"memory.stat": "junk"})
	}
	r.track(group("/a"), group("/b"))
	r.Sample()
	errors := r.Sample().Sampler.ReadErrors
	if log := r.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "/a/memory.stat") || errors[metric.Malformed] != 2 {
		t.Errorf("counted %v and logged:\n%s", errors, log)
	}
}

func TestHangingReadCostsOnlyItsContainer(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.use("/stuck", 0)
	r.use("/well", 0)
	r.procs.Set(proc{PID: 100}, proc{PID: 200})
	r.track(group("/stuck"), group("/well"), tree("stuck", 100), tree("well", 200))
	r.Sample()

	// A process outside the trees is read once, and memory.stat after CPU time has moved.
	r.procs.Set(proc{PID: 300})
	r.use("/stuck", time.Second)
	var releases []func()
	for _, name := range []string{"100/stat", "300/stat", "meminfo"} {
		releases = append(releases, r.procs.Hang(name))
	}
	releases = append(releases, r.groups.Hang("stuck/memory.stat"))
	for range 3 {
		snap := r.Sample()
		checkNode(t, snap, want{"memory_used_bytes": "stale", "containers_memory_missing": "2"})
		for id, cpu := range map[string]string{"/stuck": "stale", "stuck": "stale", "/well": "0", "well": "0"} {
			checkContainer(t, snap, id, want{"cpu_seconds": cpu})
		}
		// Pid 100 hangs both where its cgroup is looked for and where it is measured.
		if snap.Sampler.StuckReads != 5 {
			t.Errorf("%d reads are stuck", snap.Sampler.StuckReads)
		}
	}

	for _, release := range releases {
		release()
	}
	nodetest.WaitFor(t, "the reads to return", func() bool { return r.Sample().Sampler.StuckReads == 0 })
	snap := r.Sample()
	checkContainer(t, snap, "/stuck", want{"cpu_seconds": "1"})
	checkContainer(t, snap, "stuck", want{"cpu_seconds": "0"})
}

func TestDamagedInputNeverBecomesANumber(t *testing.T) {
	dependents := map[string][]string{
		"cpu.stat":       {"cpu_seconds", "cpu_per_core_percent", "cpu_total_cores_percent", "cpu_yarn_capped_percent", "cpu_vcores", "cpu_limit_percent", "cpu_complete"},
		"cpu.max":        {"cpu_limit_cores", "cpu_limit_percent"},
		"memory.current": {"memory_usage_bytes", "memory_working_set_bytes", "memory_footprint_bytes", "memory_limit_percent"},
		"memory.stat":    {"memory_rss_bytes", "memory_working_set_bytes", "memory_footprint_bytes", "memory_limit_percent"},
		"memory.max":     {"memory_limit_bytes", "memory_limit_percent"},
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, Options{})
		r.use("/c", 0)
		r.track(group("/c"))
		r.Sample()
		rapid.Check(quickTB{t}, func(t *rapid.T) {
			r.use("/c", 0)
			r.groups.Write("/c", files{"cpu.max": "1 2", "memory.max": "4096"})
			lost := map[string]bool{}
			for _, name := range []string{"cpu.stat", "cpu.max", "memory.current", "memory.stat", "memory.max"} {
				damage := rapid.SampledFrom([]string{"none", "none", "removed", "", "-5", "NaN", "\x00\xff", "1e999"}).Draw(t, name)
				if damage == "removed" {
					r.groups.Remove("c/" + name)
				} else if damage != "none" {
					r.groups.Write("/c", files{name: damage})
				}
				for _, key := range dependents[name] {
					lost[key] = lost[key] || damage != "none"
				}
			}
			r.notify("/c") // limits are read only in a full read
			snap := r.after(time.Second)
			for key, isLost := range lost {
				def, _ := metric.ContainerCatalogue().Lookup(key)
				if got := def.Get(&snap.Containers[0].Metrics); got.Available() == isLost {
					t.Fatalf("%s = %v", key, got)
				}
			}
			if sum := snap.Node.Metrics.ContainersCPUVCores; sum.Available() == lost["cpu_vcores"] {
				t.Fatalf("the node's sum = %v", sum)
			}
		})
	})
}

func TestClockStepMakesNoProcessNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.procs.Set(proc{PID: 100, Start: 5000})
		r.track(tree("c", 100))
		start := find(t, r.Sample(), "c").Metrics.StartTimeSeconds

		// As /proc shows it, boot has moved by three minutes on the wall clock.
		r.procs.Write("", files{"stat": strings.Replace(nodetest.NodeStat(1, "0 0 0 0"), "btime 1700000000", "btime 1700000180", 1), "uptime": "821.00 0.00\n"})
		r.procs.Set(proc{PID: 100, Start: 5000, User: 50})
		checkContainer(t, r.after(time.Second), "c", want{"cpu_per_core_percent": "50", "start_time_seconds": start.String()})
		if !start.Available() || len(r.records.all()) > 0 {
			t.Errorf("it started at %v, and has %d records", start, len(r.records.all()))
		}
	})
}

// A stallingStore holds up the loop at every checkpoint but the first.
type stallingStore struct {
	memoryStore
	stall time.Duration
}

func (j *stallingStore) Checkpoint(func() ([]byte, error)) {
	time.Sleep(j.stall)
	j.stall = 20 * time.Second
}

func TestLoopThatIsHeldUpSaysSoOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		if err := r.SetStore(new(stallingStore)); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		if err := r.Run(ctx); err != nil {
			t.Fatal(err)
		}
		if lines := strings.Count(r.log.String(), "held up"); lines != 1 || r.Latest().Sampler.MissedTicks < 200 {
			t.Errorf("%d ticks were missed, and the log has %s", r.Latest().Sampler.MissedTicks, &r.log)
		}
	})
}

func TestContainersPastTheLimitAreCounted(t *testing.T) {
	nodetest.Capped(t, 256, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		r.use("/first", time.Second)
		r.use("/late", time.Second)
		targets := make([]Target, 4*maxContainers)
		for i := range targets {
			targets[i].ID = strconv.Itoa(i)
		}
		targets[0], targets[len(targets)-1] = group("/first"), group("/late")
		r.track(targets...)
		snap := r.Sample()
		checkNode(t, snap, want{"containers": "1", "containers_omitted": strconv.Itoa(3 * maxContainers)})
		find(t, snap, "/first")
	})
}

func TestFIFOInPlaceOfAFileOfTheNodeStopsNothing(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.procs.Write("", files{"partitions": ""})
	for _, name := range []string{"uptime", "partitions", "sys/kernel/random/boot_id"} {
		r.procs.Hang(name)
	}
	r.Monitor, r.records = start(t, r.opts, nil)
	r.procs.Set(proc{PID: 100, User: 100})
	r.use("/c", time.Second)
	r.groups.Write("/c", files{"io.stat": "8:0 rbytes=1 wbytes=2\n"})
	r.track(tree("tree", 100), group("/c"))
	snap := r.Sample()
	checkContainer(t, snap, "tree", want{"cpu_seconds": "1", "start_time_seconds": "unsupported"})
	checkContainer(t, snap, "/c", want{"io_read_bytes": "1"})
}

func TestNewContainerDoesNotTakeTheLastPlaceFromAnother(t *testing.T) {
	r := newRig(t, 1, Options{MaxContainers: 1})
	r.use("/a", 0)
	r.use("/b", 0)
	r.track(group("/b"))
	r.Sample()
	r.track(group("/a"), group("/b"))
	snap := r.Sample()
	checkNode(t, snap, want{"containers": "1", "containers_omitted": "1"})
	find(t, snap, "/b")
	if !strings.Contains(r.log.String(), "omitted=1") {
		t.Errorf("the log is %q", r.log.String())
	}
	r.track(group("/a"))
	find(t, r.Sample(), "/a")
}

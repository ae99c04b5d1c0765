package monitor

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

// A gpuRig is a rig whose GPUs are read at every tick. Each draws 100 W.
type gpuRig struct {
	*rig
	reading gpu.Reading
	reads   int
	hang    chan struct{}
	began   time.Time
}

func withGPUs(t *testing.T, test func(*testing.T, *gpuRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &gpuRig{began: time.Now()}
		r.rig = newRig(t, 1, Options{GPUs: collect.GPUs{Source: r, Interval: time.Second}})
		test(t, r)
	})
}

func (r *gpuRig) Read() gpu.Reading {
	if r.reads++; r.hang != nil {
		<-r.hang
	}
	out := r.reading
	out.Devices = append([]gpu.Device(nil), out.Devices...)
	for i := range out.Devices {
		if m := &out.Devices[i].GPU.Metrics; m.WindowSeconds.Available() {
			m.EnergyJoules = metric.Of(100 * time.Since(r.began).Seconds())
		}
	}
	return out
}

func (r *gpuRig) set(devices ...gpu.Device) { r.reading = gpu.Reading{Devices: devices} }

func (r *gpuRig) tick() *metric.Snapshot { return r.after(time.Second) }

// run makes a cgroup with processes, which are children of the first.
func (r *gpuRig) run(path string, pids ...int) Target {
	r.use(path, time.Second)
	r.groups.Write(path, files{"cgroup.procs": strings.Trim(fmt.Sprint(pids), "[]")})
	for _, pid := range pids {
		r.fork(path, pid, 1)
	}
	return group(path)
}

// fork makes a process that its cgroup does not list yet.
func (r *gpuRig) fork(path string, pid, parent int) {
	r.procs.Set(proc{PID: pid, PPID: parent})
	r.procs.Write(fmt.Sprint(pid), files{"cgroup": "0::" + path + "\n"})
}

func card(id string, percent, bytes int, processes ...gpu.Process) gpu.Device {
	return gpu.Device{Listed: metric.Flag(true), Processes: processes, GPU: metric.GPU{ID: id, Metrics: metric.GPUMetrics{
		WindowSeconds: metric.Of(1), UtilizationPercent: metric.Of(percent), MemoryUsedBytes: metric.Of(bytes), MemoryTotalBytes: metric.Of(1000),
	}}}
}

func using(pid, percent, bytes int) gpu.Process {
	return gpu.Process{PID: pid, Percent: metric.Of(percent), MemoryBytes: metric.Of(bytes)}
}

func reserving(gpus int, t Target) Target {
	t.AllocatedGPUs = metric.Of(gpus)
	return t
}

func checkGPU(t *testing.T, g metric.GPU, shares string, want want) {
	t.Helper()
	if check(t, metric.GPUCatalogue(), &g.Metrics, want); fmt.Sprint(g.Containers) != shares {
		t.Errorf("%s has the containers %v, want %s", g.ID, g.Containers, shares)
	}
}

func TestContainersGetOnlyTheirOwnPartOfASharedGPU(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		r.procs.Set(proc{PID: 30})
		r.track(reserving(2, r.run("/a", 10, 11)), r.run("/holder", 20), tree("tree", 30), reserving(1, r.run("/unopened", 40)))
		r.set(card("0", 80, 700, using(10, 30, 100), using(11, 10, 50), using(20, 0, 400), using(30, 20, 10), using(99, 20, 90)), card("1", 50, 5, using(10, 50, 5)))
		r.Sample()
		snap := r.tick()
		checkContainer(t, snap, "/a", want{"gpu_percent": "90", "gpu_memory_bytes": "155", "gpu_seconds": "1.8", "gpu_idle_seconds": "2.2", "gpu_energy_joules": "150"})
		checkContainer(t, snap, "/holder", want{"gpu_percent": "0", "gpu_memory_bytes": "400", "gpu_energy_joules": "0", "gpu_idle_seconds": "unsupported"})
		checkContainer(t, snap, "tree", want{"gpu_percent": "20", "gpu_energy_joules": "25"})
		checkContainer(t, snap, "/unopened", want{"gpu_percent": "0", "gpu_memory_bytes": "0", "gpu_idle_seconds": "2", "allocated_gpus": "1"})
		checkGPU(t, snap.GPUs[0], "[{/a 40 150} {/holder 0 400} {tree 20 10}]",
			want{"outside_percent": "20", "outside_memory_bytes": "140", "energy_joules": "100", "outside_energy_joules": "25"})
		checkNode(t, snap, want{"gpus": "2", "gpu_percent": "130", "gpu_memory_used_bytes": "705", "gpus_missing": "0"})

		// An idle GPU's energy goes by memory.
		r.set(card("0", 0, 500, using(20, 0, 400)), card("1", 0, 0))
		snap = r.tick()
		checkContainer(t, snap, "/holder", want{"gpu_energy_joules": "80"})
		checkGPU(t, snap.GPUs[1], "[]", want{"outside_energy_joules": "100"})
	})
}

func TestAHostIncludesItsContainersGPUUseAndTheDeviceCountsItOnce(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		outer, inner := r.run("/host", 10), r.run("/host/job", 20)
		inner.Parent = outer.ID
		r.track(outer, inner)
		r.set(card("0", 70, 30, using(10, 10, 10), using(20, 60, 20)))
		snap := r.Sample()
		checkContainer(t, snap, "/host", want{"gpu_percent": "70"})
		checkContainer(t, snap, "/host/job", want{"gpu_percent": "60"})
		checkGPU(t, snap.GPUs[0], "[{/host 10 10} {/host/job 60 20}]", want{"outside_percent": "0"})
	})
}

func TestAProcessCountsBeforeItsCgroupListsItAndAfterItHasEnded(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		r.track(r.run("/a", 10))
		r.set(card("0", 0, 0))
		r.Sample()
		r.fork("/a", 11, 10)
		r.fork("/a", 12, 11)
		r.fork("/elsewhere", 13, 10)
		r.set(card("0", 50, 9, using(12, 30, 4), using(13, 20, 5)))
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "30", "gpu_memory_bytes": "4"})

		r.procs.Reap(12)
		r.set(card("0", 10, 0, using(12, 10, 0)))
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "10", "gpu_seconds": "0.4"})
		r.fork("/elsewhere", 12, 1) // its pid is reused
		r.set(card("0", 10, 7, using(12, 10, 7)))
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "0"})
	})
}

func TestUseThatCannotBeSeenIsNeverIdle(t *testing.T) {
	unsupported := metric.Absent(metric.Unsupported)
	for name, c := range map[string]struct {
		change                func(*gpu.Reading)
		user, other, unopened string
	}{
		"MIG":         {func(r *gpu.Reading) { r.Devices[0].Processes[0].Percent = unsupported }, "unsupported", "5", "0"},
		"no list":     {func(r *gpu.Reading) { r.Devices[0] = gpu.Unavailable(r.Devices[0].GPU, metric.Denied) }, "denied", "5", "denied"},
		"a lost GPU":  {func(r *gpu.Reading) { r.Devices[0] = gpu.Unavailable(r.Devices[0].GPU, metric.Gone) }, "gone", "5", "0"},
		"hidden pids": {func(r *gpu.Reading) { r.Hidden = []int{10, 30} }, "50", "5", "denied"},
		"no helper":   {func(r *gpu.Reading) { *r = gpu.Reading{Fault: &gpu.Fault{Reason: metric.Stale}} }, "stale", "stale", "stale"},
	} {
		t.Run(name, func(t *testing.T) {
			withGPUs(t, func(t *testing.T, r *gpuRig) {
				r.track(reserving(1, r.run("/user", 10)), reserving(1, r.run("/other", 20)), reserving(1, r.run("/unopened", 30)))
				healthy := func() { r.set(card("0", 50, 1, using(10, 50, 1)), card("1", 5, 1, using(20, 5, 1))) }
				healthy()
				r.Sample()
				c.change(&r.reading)
				snap := r.tick()
				for id, percent := range map[string]string{"/user": c.user, "/other": c.other, "/unopened": c.unopened} {
					checkContainer(t, snap, id, want{"gpu_percent": percent, "cpu_seconds": "1"})
					if m := &find(t, snap, id).Metrics; !m.GPUPercent.Available() && m.GPUIdleSeconds != m.GPUPercent {
						t.Errorf("%s is idle for %v", id, m.GPUIdleSeconds)
					}
				}
				healthy()
				checkContainer(t, r.tick(), "/user", want{"gpu_percent": "50"})
			})
		})
	}
}

func TestAReadOfGPUsThatHangsCostsOnlyTheirFigures(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		r.track(r.run("/a", 10))
		r.set(card("0", 50, 1, using(10, 50, 1)))
		r.Sample()
		r.hang = make(chan struct{})
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "50", "gpu_seconds": "0.5"})
		snap := r.after(10 * time.Second)
		checkContainer(t, snap, "/a", want{"gpu_percent": "stale", "gpu_seconds": "stale", "cpu_seconds": "1"})
		if checkGPU(t, snap.GPUs[0], "[]", want{"utilization_percent": "stale"}); snap.Sampler.FailingCollectors["gpu"] != metric.Stale {
			t.Errorf("the failing collectors are %v", snap.Sampler.FailingCollectors)
		}
		close(r.hang)
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "50"})
	})
}

func TestARecordHasTheGPUUseOfTheWholeRunAcrossARestart(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		job := reserving(1, r.run("/job", 10))
		r.track(job)
		r.set(card("0", 0, 0))
		r.Sample()
		r.set(card("0", 25, 900, using(10, 25, 900)))
		r.tick()
		r.tick()
		r.restart(t, job)
		r.set(card("0", 50, 100, using(10, 50, 100)))
		checkContainer(t, r.tick(), "/job", want{"gpu_seconds": "0.5"})
		r.tick()
		r.set(card("0", 0, 0))
		r.end("/job")
		checkRecord(t, r.records, 1, true, want{
			"gpu_seconds": "1.5", "gpu_idle_seconds": "3.5", "gpu_memory_peak_bytes": "900", "gpu_energy_joules": "300", "allocated_gpus": "1",
		})
	})
}

func TestARecordOfUseThatTheDriverDoesNotTimeHasNoGPUSeconds(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		r.track(reserving(1, r.run("/job", 10)))
		r.set(card("0", 0, 0))
		r.Sample()
		r.set(card("0", 0, 9, gpu.Process{PID: 10, MemoryBytes: metric.Of(9)}))
		r.tick()
		r.end("/job")
		checkRecord(t, r.records, 1, true, want{"gpu_seconds": "unsupported", "gpu_idle_seconds": "unsupported", "gpu_memory_peak_bytes": "9"})
	})
}

func TestANodeWithoutGPUsLooksForThemOnceAMinute(t *testing.T) {
	withGPUs(t, func(t *testing.T, r *gpuRig) {
		r.track(r.run("/a", 10))
		r.Sample()
		r.set(card("0", 50, 1, using(10, 50, 1)))
		snap := r.after(59 * time.Second)
		checkContainer(t, snap, "/a", want{"gpu_percent": "unsupported", "gpu_seconds": "unsupported"})
		if checkNode(t, snap, want{"gpus": "unsupported"}); r.reads != 1 || snap.GPUs != nil {
			t.Errorf("%d reads, and the GPUs %v", r.reads, snap.GPUs)
		}
		checkContainer(t, r.tick(), "/a", want{"gpu_percent": "50"})
	})
}

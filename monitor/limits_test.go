package monitor

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func checkLimit(t testing.TB, snap *metric.Snapshot, cgroup string, want want) {
	t.Helper()
	check(t, metric.LimitCatalogue(), &findLimit(t, snap, cgroup).Metrics, want)
}

func findLimit(t testing.TB, snap *metric.Snapshot, cgroup string) *metric.Limit {
	t.Helper()
	i := slices.IndexFunc(snap.Limits, func(l metric.Limit) bool { return l.Cgroup == cgroup })
	if i < 0 {
		t.Fatalf("no limit of %s among %+v", cgroup, snap.Limits)
	}
	return &snap.Limits[i]
}

func checkOwners(t testing.TB, snap *metric.Snapshot, id string, want metric.LimitCgroups) {
	t.Helper()
	if got := find(t, snap, id).LimitCgroups; got != want {
		t.Errorf("the limits of %s are %+v, want %+v", id, got, want)
	}
}

// throttle writes a running cgroup that has a quota of so many percent of a
// core, or none for 0. A throttled period lasts 10 ms.
func (r *rig) throttle(path string, quota int, cpu time.Duration, periods, throttled int) {
	r.use(path, cpu)
	r.groups.Write(path, files{
		"cpu.max":  "max 100000\n",
		"cpu.stat": fmt.Sprintf("usage_usec %d\nnr_periods %d\nnr_throttled %d\nthrottled_usec %d\n", cpu.Microseconds(), periods, throttled, 10_000*throttled),
	})
	if quota > 0 {
		r.groups.Write(path, files{"cpu.max": fmt.Sprintf("%d 100000\n", 1000*quota)})
	}
}

func TestContainerBelowAQuotaHasItsThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, Options{})
		show := func(seconds, periods, throttled int, local string) {
			r.throttle("/slice", 25, time.Duration(seconds)*time.Second/4, periods, throttled)
			r.throttle("/slice/c", 0, time.Duration(seconds)*time.Second/4, 0, 0)
			r.groups.Write("/slice/c", files{"cpu.stat.local": "throttled_usec " + local})
		}
		show(100, 1000, 900, "7000000")
		r.track(group("/slice/c"))
		checkContainer(t, r.Sample(), "/slice/c", want{
			"cpu_periods": "1000", "cpu_throttled_periods": "900", "cpu_throttled_seconds": "7", "cpu_quota_seconds": "unlimited",
		})
		show(101, 1010, 908, "7500000")
		snap := r.after(time.Second)
		checkContainer(t, snap, "/slice/c", want{
			"cpu_throttled_periods": "908", "cpu_throttled_seconds": "7.5", "cpu_throttled_percent": "80", "cpu_limit_cores": "0.25", "cpu_limit_percent": "100",
		})
		checkOwners(t, snap, "/slice/c", metric.LimitCgroups{CPU: "/slice"})
		checkLimit(t, snap, "/slice", want{"cpu_throttled_periods": "908", "cpu_throttled_seconds": "9.08", "cpu_limit_percent": "100"})

		r.restart(t, group("/slice/c"))
		show(102, 1020, 915, "8000000") // while no agent ran
		checkContainer(t, r.after(time.Second), "/slice/c", want{"cpu_throttled_periods": "915", "cpu_throttled_seconds": "8"})
		r.end("/slice/c")
		checkRecord(t, r.records, 1, true, want{"cpu_periods": "1020", "cpu_throttled_periods": "915"})
	})
}

func TestSumOverContainersCountsTheirQuotaOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, Options{})
		show := func(seconds int) {
			r.throttle("/pod", 100, time.Duration(seconds)*time.Second, 10*seconds, 8*seconds)
			r.throttle("/pod/a", 0, time.Duration(seconds)*750*time.Millisecond, 0, 0)
			r.throttle("/pod/b", 0, time.Duration(seconds)*250*time.Millisecond, 0, 0)
			r.throttle("/pod/idle", 0, 0, 0, 0)
		}
		r.Monitor, r.records = startWith(t, r.opts, &memoryStore{dir: t.TempDir()})
		show(9)
		targets := []Target{group("/pod/a"), group("/pod/b"), group("/pod/idle")}
		r.track(targets...)
		r.Sample()
		show(10)
		r.throttle("/pod/late", 0, 0, 0, 0)
		r.track(append(targets, group("/pod/late"))...)
		snap := r.after(time.Second)
		checkContainer(t, snap, "/pod/a", want{"cpu_periods": "75", "cpu_throttled_periods": "60", "cpu_throttled_seconds": "0.6", "cpu_throttled_percent": "80"})
		checkContainer(t, snap, "/pod/b", want{"cpu_periods": "25", "cpu_throttled_periods": "20", "cpu_throttled_percent": "80", "cpu_limit_percent": "100"})
		checkContainer(t, snap, "/pod/idle", want{"cpu_throttled_periods": "0", "cpu_throttled_percent": "0"})
		checkContainer(t, snap, "/pod/late", want{"cpu_throttled_periods": "0"})
		checkLimit(t, snap, "/pod", want{"cpu_periods": "100", "cpu_throttled_periods": "80"})
	})
}

func TestThrottlingFromBeforeTheAgentGoesToThoseThatUsedTheCPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, Options{})
		r.throttle("/slice", 100, 10*time.Second, 100, 80) // a neighbour that was removed had half
		r.throttle("/slice/busy", 0, 5*time.Second, 0, 0)
		r.throttle("/slice/idle", 0, 0, 0, 0)
		r.Sample() // before discovery has answered
		r.track(group("/slice/busy"), group("/slice/idle"))
		snap := r.after(time.Second)
		checkContainer(t, snap, "/slice/busy", want{"cpu_throttled_periods": "40"})
		checkContainer(t, snap, "/slice/idle", want{"cpu_throttled_periods": "0"})

		// Without a state directory, Prometheus sees an ordinary reset.
		r.throttle("/slice", 100, 11*time.Second, 110, 87)
		r.throttle("/slice/busy", 0, 6*time.Second, 0, 0)
		snap = r.after(time.Second)
		checkContainer(t, snap, "/slice/busy", want{"cpu_throttled_periods": "47"})
		checkContainer(t, snap.WithoutBacklog(), "/slice/busy", want{"cpu_periods": "10", "cpu_throttled_periods": "7"})
	})
}

// A new cgroup is read between ticks, at other times than its neighbours.
func TestContainersThatAreReadInTurnCountTheirQuotaOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, Options{})
		paths := []string{"/pod/a", "/pod/b", "/pod/c", "/pod/d"}
		show := func(periods int) {
			r.throttle("/pod", 40, time.Duration(periods)*40*time.Millisecond, periods, periods)
			for _, path := range paths {
				r.throttle(path, 0, time.Duration(periods)*10*time.Millisecond, 0, 0)
			}
		}
		show(0)
		r.track(group(paths[0]), group(paths[1]), group(paths[2]), group(paths[3]))
		r.Sample()
		for period := 1; period <= 8; period++ {
			time.Sleep(100 * time.Millisecond)
			show(period)
			r.containers.schedule.add(r.containers.all[period%4], time.Time{})
			r.readDue()
		}
		snap := r.Sample()
		for _, path := range paths {
			checkContainer(t, snap, path, want{"cpu_periods": "2", "cpu_throttled_periods": "2"})
		}
	})
}

func TestQuotaThatThrottlesBindsThoughItIsNotTheLowest(t *testing.T) {
	for name, c := range map[string]struct {
		neighbour bool
		owner     string
		throttled string
	}{
		"a neighbour fills the pod":             {true, "/pod", "5"},
		"a pod of one only repeats its counter": {false, "/pod/a", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 4, Options{})
				show := func(seconds int) {
					r.throttle("/pod", 150, time.Duration(seconds)*1500*time.Millisecond, 10*seconds, 9*seconds)
					r.throttle("/pod/a", 100, time.Duration(seconds)*750*time.Millisecond, 10*seconds, seconds)
					if c.neighbour {
						r.throttle("/pod/b", 100, time.Duration(seconds)*750*time.Millisecond, 10*seconds, 0)
					}
				}
				show(0)
				r.track(group("/pod/a"), group("/pod/b"))
				r.Sample()
				show(1)
				snap := r.after(time.Second)
				checkOwners(t, snap, "/pod/a", metric.LimitCgroups{CPU: c.owner})
				checkContainer(t, snap, "/pod/a", want{"cpu_limit_cores": "1", "cpu_periods": "10", "cpu_throttled_periods": c.throttled, "cpu_quota_seconds": "0.1"})
			})
		})
	}
}

func TestMemoryAndPIDsLimitsBindWhereTheLeastRoomIs(t *testing.T) {
	for name, c := range map[string]struct{ own, owner, lowest, percent string }{
		"it has none of its own":        {"max", "/pod", "6400", "92"},
		"its own is lower but has room": {"6000", "/pod", "6000", "92"},
		"its own comes first":           {"4000", "/pod/c", "4000", "95"},
		"the two are about equal":       {"4375", "/pod/c", "4375", fmt.Sprint(380000 / 4375.0)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			fill := func(path, use, limit string) {
				r.use(path, 0)
				r.groups.Write(path, files{"memory.current": use, "memory.max": limit, "pids.current": use, "pids.max": limit})
			}
			fill("/pod", "5888", "6400")
			fill("/pod/c", "3800", c.own)
			r.groups.Write("/pod", files{"memory.events": "max 9\n", "memory.events.local": "max 7\n", "pids.events.local": "max 3\n"})
			r.groups.Write("/pod/c", files{"memory.events": "max 2\n", "pids.events": "max 1\n", "pids.events.local": "max 1\n"})
			r.track(group("/pod/c"))
			snap := r.Sample()
			checkOwners(t, snap, "/pod/c", metric.LimitCgroups{Memory: c.owner, PIDs: c.owner})
			checkContainer(t, snap, "/pod/c", want{
				"memory_limit_bytes": c.lowest, "memory_limit_percent": c.percent, "memory_limit_hits": "2",
				"threads_limit": c.lowest, "threads_limit_percent": c.percent, "threads_refused": "1",
			})
			checkLimit(t, snap, "/pod", want{
				"memory_limit_percent": "92", "memory_limit_hits": "7", "threads_limit_percent": "92", "threads_refused": "3", "cpu_periods": "unsupported",
			})
		})
	}
}

func TestCpusetOfAPartitionIsItsOwn(t *testing.T) {
	r := newRig(t, 16, Options{})
	r.use("/isolated/service", 0)
	for path, cpus := range map[string]string{"/": "0-1", "/isolated": "2-15", "/isolated/service": "2-15"} {
		r.groups.Write(path, files{"cpuset.cpus.effective": cpus})
	}
	r.track(group("/isolated/service"))
	snap := r.Sample()
	checkContainer(t, snap, "/isolated/service", want{"cpu_limit_cores": "14"})
	checkOwners(t, snap, "/isolated/service", metric.LimitCgroups{CPU: "/isolated"})
}

// livePod returns real cgroups with the controllers that limits need, and a
// monitor that reads every figure of the given ones at each sample.
func livePod(t *testing.T, paths ...string) (*nodetest.Cgroups, *Monitor) {
	t.Helper()
	live := nodetest.NewCgroups(t)
	if !live.Has("cpu") || !live.Has("memory") || !live.Has("pids") {
		nodetest.Skip(t, "needs the cpu, memory and pids controllers")
	}
	m, _ := start(t, Options{CgroupRoot: live.Root, Interval: collect.SlowPace}, nil)
	m.reader.sweeper.Timeout = time.Minute
	var targets []Target
	for _, path := range paths {
		live.Create(path)
		targets = append(targets, group(path))
	}
	m.SetInventory(Inventory{Targets: targets})
	return live, m
}

func number(t testing.TB, v metric.Value) float64 {
	t.Helper()
	f, ok := v.Float()
	if !ok {
		t.Fatalf("a figure is %v", v)
	}
	return f
}

func TestRealQuotaOfAPodIsCountedOnce(t *testing.T) {
	live, m := livePod(t, "/pod/a", "/pod/b")
	if live.Layout == "v2" {
		live.Set("/pod", "cpu.max", "2000 20000")
	} else {
		live.Set("/pod", "cpu.cfs_period_us", "20000")
		live.Set("/pod", "cpu.cfs_quota_us", "2000")
	}
	a, b := live.Shell("/pod/a", `work spin 60ms; pause`), live.Shell("/pod/b", `work spin 60ms; pause`)
	m.Sample()
	a.Resume()
	b.Resume()
	a.Until(100*time.Millisecond, func() { m.Sample() })
	b.Until(100*time.Millisecond, func() { m.Sample() })
	snap := m.Sample()

	kernel, sum := number(t, findLimit(t, snap, "/pod").Metrics.CPUThrottledPeriods), 0.0
	for _, c := range snap.Containers {
		share := number(t, c.Metrics.CPUThrottledPeriods)
		if sum += share; share < kernel/10 || c.LimitCgroups.CPU != "/pod" {
			t.Errorf("%s has %v of the pod's %v throttled periods, under the limit of %q", c.ID, share, kernel, c.LimitCgroups.CPU)
		}
	}
	// A period can end between the readings of the two containers.
	if kernel < 10 || sum < 0.9*kernel || sum > 1.1*kernel {
		t.Errorf("the containers have %v throttled periods, and the kernel %v", sum, kernel)
	}
}

func TestRealPodIsFilledByItsContainersTogether(t *testing.T) {
	live, m := livePod(t, "/pod/steady", "/pod/leaky", "/pod/forks")
	live.LimitMemory("/pod", 128<<20)
	const hold = `export JIFFYMON_TEST_WORKLOAD=1; exec "$0" hold `
	for _, w := range []*nodetest.Workload{live.Shell("/pod/steady", hold+"70"), live.Shell("/pod/leaky", hold+"35")} {
		w.Resume()
		w.Line()
	}
	forks := live.Shell("/pod/forks", `trap pause EXIT; sleep 1 2>&-`)
	live.Set("/pod", "pids.max", allThreads(t, m))
	forks.Resume()
	forks.Line()

	snap := m.Sample()
	for _, c := range snap.Containers {
		if full := number(t, c.Metrics.MemoryLimitPercent); full < 100*105/128.0 || full > 100 || c.LimitCgroups.Memory != "/pod" {
			t.Errorf("%s is under %q, which is %v%% full", c.ID, c.LimitCgroups.Memory, full)
		}
		if full := number(t, c.Metrics.ThreadsLimitPercent); full != 100 || c.LimitCgroups.PIDs != "/pod" {
			t.Errorf("%s is under %q, whose pids are %v%% used", c.ID, c.LimitCgroups.PIDs, full)
		}
	}
	// Which of the two counts a refusal depends on the kernel.
	var refused metric.Total
	refused.Add(find(t, snap, "/pod/forks").Metrics.ThreadsRefused)
	refused.Add(findLimit(t, snap, "/pod").Metrics.ThreadsRefused)
	if refused.Partial() != metric.Of(1) {
		t.Errorf("%v forks were refused", refused.Partial())
	}
}

// allThreads returns the threads of all containers together.
func allThreads(t *testing.T, m *Monitor) string {
	t.Helper()
	var threads metric.Total
	for _, c := range m.Sample().Containers {
		threads.Add(c.Metrics.Threads)
	}
	return threads.Whole().String()
}

func TestLimitIsFilledByAContainerThatLacksItsController(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.use("/pod", 0)
	r.groups.Write("/pod", files{"memory.current": "92", "memory.max": "100", "pids.current": "46", "pids.max": "50"})
	r.groups.Write("/pod/c", files{"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 0\n"})
	r.track(group("/pod/c"))
	checkContainer(t, r.Sample(), "/pod/c", want{"memory_limit_percent": "92", "threads_limit_percent": "92"})
}

func TestLimitThatNeighboursOverfillStillBinds(t *testing.T) {
	r := newRig(t, 1, Options{})
	for path, pids := range map[string][2]string{"/": {"20", "1000"}, "/pod": {"12", "10"}, "/pod/c": {"1", "max"}} {
		r.use(path, 0)
		r.groups.Write(path, files{"pids.current": pids[0], "pids.max": pids[1]})
	}
	r.track(group("/pod/c"))
	snap := r.Sample()
	checkOwners(t, snap, "/pod/c", metric.LimitCgroups{PIDs: "/pod"})
	checkContainer(t, snap, "/pod/c", want{"threads_limit_percent": "120"})
}

// Which of two equal quotas the kernel books the time to depends on their phase.
func TestTimeThrottledIncludesThatOfAnEqualQuotaAbove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, Options{})
		r.track(group("/pod/c"))
		// The two files move at different moments.
		for _, step := range []struct{ own, local int }{{10, 3}, {60, 3}, {60, 4}} {
			r.throttle("/pod", 50, 0, 400, 400)
			r.throttle("/pod/c", 50, 0, 400, step.own)
			r.groups.Write("/pod/c", files{"cpu.stat.local": fmt.Sprintf("throttled_usec %d000000\n", step.local)})
			checkContainer(t, r.after(time.Second), "/pod/c", want{"cpu_throttled_seconds": fmt.Sprint(step.local)})
		}
		r.throttle("/pod", 0, 0, 400, 400)
		checkContainer(t, r.after(time.Second), "/pod/c", want{"cpu_throttled_seconds": "4"})
	})
}

func TestDividedThrottlingSurvivesRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, a, b := newRig(t, 4, Options{}), group("/p/a"), group("/p/b")
		r.throttle("/p", 100, time.Second, 10, 10)
		r.throttle("/p/a", 0, time.Second, 0, 0)
		r.track(a)
		r.Sample()
		r.restart(t, a) // and nothing moves while this agent runs
		r.after(time.Second)

		r.restart(t, a, b) // b was created meanwhile
		r.throttle("/p", 100, 6*time.Second, 60, 50)
		r.throttle("/p/a", 0, 5*time.Second, 0, 0)
		r.throttle("/p/b", 0, time.Second, 0, 0)
		snap := r.after(time.Second)
		checkContainer(t, snap, "/p/a", want{"cpu_periods": "50", "cpu_throttled_periods": "42"})
		checkContainer(t, snap, "/p/b", want{"cpu_periods": "10", "cpu_throttled_periods": "8"})
		checkContainer(t, snap.WithoutBacklog(), "/p/a", want{"cpu_throttled_periods": "0"})
	})
}

func TestTreeAndThrottlingBothStartFromZeroForPrometheus(t *testing.T) {
	r, c := newRig(t, 4, Options{CPUSource: metric.FromProcfs}), group("/p/a")
	r.throttle("/p", 100, 100*time.Second, 1000, 800)
	r.throttle("/p/a", 0, 50*time.Second, 0, 0)
	r.procs.Set(proc{PID: 100, PPID: 1, Session: 100, User: 5})
	r.groups.Write("/p/a", files{"cgroup.procs": "100\n"})
	r.track(c)
	snap := r.Sample()
	checkContainer(t, snap, "/p/a", want{"cpu_seconds": "0.05", "cpu_throttled_periods": "400"})
	checkContainer(t, snap.WithoutBacklog(), "/p/a", want{"cpu_seconds": "0", "cpu_throttled_periods": "0"})
}

func TestQuotaIsDividedWhereCPUTimeIsCountedLateOrNever(t *testing.T) {
	for name, c := range map[string]struct {
		usage      int
		busy, idle string
	}{"late": {100, "100", "0"}, "never": {0, "50", "50"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 4, Options{})
				r.groups = nodetest.NewTree(t, files{"cpu/cpu.shares": "1024\n", "cpuacct/cpuacct.usage": "0\n", "cpu/tasks": "", "cpuacct/tasks": ""})
				r.opts.CgroupRoot = r.groups.Root
				r.Monitor, r.records = start(t, r.opts, nil)
				throttle := func(path, quota string, periods int) {
					r.groups.Write("cpu"+path, files{
						"cgroup.procs": "7\n", "cpu.cfs_quota_us": quota, "cpu.cfs_period_us": "100000\n",
						"cpu.stat": fmt.Sprintf("nr_periods %d\nnr_throttled %[1]d\nthrottled_time 0\n", periods),
					})
				}
				account := func(usage int) {
					for path, part := range map[string]int{"/p": 1, "/p/busy": 1, "/p/idle": 0} {
						r.groups.Write("cpuacct"+path, files{"cgroup.procs": "7\n", "cpuacct.usage": fmt.Sprintln(part * usage)})
					}
				}
				throttle("/p", "100000\n", 0)
				throttle("/p/busy", "-1\n", 0)
				throttle("/p/idle", "-1\n", 0)
				r.track(group("/p/busy"), group("/p/idle"))
				r.Sample()
				account(0)
				r.after(collect.SlowPace)
				throttle("/p", "100000\n", 100)
				account(c.usage)
				for range 5 {
					r.after(time.Second)
				}
				checkContainer(t, r.Latest(), "/p/busy", want{"cpu_throttled_periods": c.busy})
				checkContainer(t, r.Latest(), "/p/idle", want{"cpu_throttled_periods": c.idle})
			})
		})
	}
}

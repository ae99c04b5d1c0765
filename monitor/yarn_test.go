package monitor

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// The inputs and results here are those of Hadoop's own unit tests.

func pages(n int) string { return fmt.Sprint(n * os.Getpagesize()) }

const mebibyte = 1 << 20

func TestHadoopProcessTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8, Options{})
		root := proc{PID: 100, PPID: 1, Session: 100, VirtualBytes: 100000, RSSPages: 100, User: 1000, System: 200}
		child := proc{PID: 200, PPID: 100, Session: 100, Name: "process two", VirtualBytes: 200000, RSSPages: 200, User: 2000, System: 400}
		r.procs.Set(root, child,
			proc{PID: 300, PPID: 200, Session: 100, VirtualBytes: 300000, RSSPages: 300, User: 3000, System: 600},
			proc{PID: 400, PPID: 1, Session: 400, VirtualBytes: 400000, RSSPages: 400, User: 4000, System: 800})
		r.track(tree("c", 100))
		checkContainer(t, r.Sample(), "c", want{
			"memory_virtual_bytes": "600000", "memory_rss_bytes": pages(600), "cpu_seconds": "72", "cpu_per_core_percent": "warming_up",
		})
		root.User, root.System, child.User, child.System = 2000, 300, 3000, 500
		r.procs.Set(root, child)
		checkContainer(t, r.after(200*time.Second), "c", want{"cpu_seconds": "94", "cpu_per_core_percent": "11"})
	})
}

func TestHadoopMemoryVerdictSparesNewProcesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8, Options{})
		add := func(pid int) {
			r.procs.Set(proc{PID: pid, PPID: 100, Session: 100, VirtualBytes: uint64(pid) * 1000, RSSPages: uint64(pid)})
		}
		add(100)
		add(200)
		add(400)
		c := tree("c", 100)
		c.Runtime, c.AllocatedMemoryBytes = metric.YARN, metric.Of(700*os.Getpagesize())
		r.SetInventory(Inventory{Targets: []Target{c}, YARN: &YARN{MonitorInterval: 3 * time.Second, VirtualRatio: metric.Of(2.1)}})
		checkContainer(t, r.Sample(), "c", want{"memory_virtual_bytes": "700000", "yarn_settled_virtual_bytes": "0"})

		add(500)
		checkContainer(t, r.after(4*time.Second), "c", want{
			"memory_virtual_bytes": "1200000", "yarn_settled_virtual_bytes": "700000", "yarn_settled_rss_bytes": pages(700),
			"yarn_over_physical_limit": "0", "yarn_over_virtual_limit": "0",
		})
		add(600)
		checkContainer(t, r.after(time.Second), "c", want{"yarn_settled_rss_bytes": pages(700), "yarn_over_physical_limit": "1"})
		r.procs.Reap(600)
		checkContainer(t, r.after(time.Second), "c", want{"yarn_over_physical_limit": "0"})
		snap := r.after(2 * time.Second)
		checkContainer(t, snap, "c", want{"yarn_settled_virtual_bytes": "1200000", "yarn_over_physical_limit": "1"})
		checkNode(t, snap, want{
			"yarn_containers_physical_mib": fmt.Sprint(1200 * os.Getpagesize() >> 20), "yarn_containers_virtual_mib": "1",
			"yarn_containers_vcores": "0", "yarn_containers_missing": "0",
		})
	})
}

func TestRealYARNFiguresCountSharedPagesInEachProcess(t *testing.T) {
	m, _ := start(t, Options{}, nil)
	m.reader.sweeper.Timeout = time.Minute
	w := nodetest.Shell(t, `exec perl -e '$| = 1; $x .= "x" x 65536 for 1..1024; fork; fork; print "ready\n"; sleep 300'`)
	w.Resume()
	for range 4 {
		w.Line()
	}
	c := tree("c", w.PID)
	c.Runtime, c.AllocatedMemoryBytes = metric.YARN, metric.Of(120*mebibyte)
	m.SetInventory(Inventory{Targets: []Target{c}, YARN: &YARN{}})
	var snap *metric.Snapshot
	nodetest.WaitFor(t, "a footprint within the allocation", func() bool {
		snap = m.Sample()
		percent, known := find(t, snap, "c").Metrics.MemoryAllocationPercent.Float()
		return known && percent < 100 && snap.Seq > 1
	})
	rss := find(t, snap, "c").Metrics.MemoryRSSBytes
	if bytes, _ := rss.Float(); bytes < 4*64*mebibyte {
		t.Errorf("four processes that share 64 MiB have an RSS of %v", rss)
	}
	checkContainer(t, snap, "c", want{"yarn_over_physical_limit": "1", "yarn_settled_rss_bytes": rss.String()})
	checkNode(t, snap, want{"yarn_containers_physical_mib": rss.Div(metric.Of(mebibyte)).Floor().String()})
}

func TestEachLaunchInASkippedInventoryHasARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8, Options{})
		r.Sample()
		for code := range 3 {
			c := tree("c", 100+code)
			c.AwaitExitCode, c.ExitCode = true, metric.Of(code)
			r.track(c)
		}
		r.after(time.Second)
		var codes []string
		for _, record := range r.records.all() {
			codes = append(codes, record.Metrics.ExitCode.String())
		}
		if slices.Sort(codes); fmt.Sprint(codes) != "[0 1 2]" {
			t.Errorf("got the exit codes %v", codes)
		}
	})
}

func TestRealYARNContainerBetweenTwoTicksHasItsCPUTime(t *testing.T) {
	m, records := start(t, Options{}, nil)
	if err := m.ExitAccounting(); err != nil {
		nodetest.Skip(t, err.Error())
	}
	m.Sample()
	w := nodetest.Shell(t, `work spin 200ms`)
	c := tree("c", w.PID)
	c.Runtime = metric.YARN
	m.SetInventory(Inventory{Targets: []Target{c}})
	m.applyInventory()
	m.reader.startYARNTrees(m.containers.all, m.advancer.journal)
	w.Resume()
	kernel := w.Wait().Seconds()
	nodetest.WaitFor(t, "its record", func() bool { m.Sample(); return len(records.all()) > 0 })
	got := records.all()[0].Metrics.CPUSeconds
	if seconds, known := got.Float(); !known || math.Abs(seconds-kernel) > kernel/10 {
		t.Errorf("got %v CPU seconds, and the kernel has %v", got, kernel)
	}
}

func TestHadoopCgroupsWithoutItsUnitMistake(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.groups.Write("/c", files{"cpu.stat": "usage_usec 333\n", "memory.stat": "anon 22000\n", "memory.swap.current": "11000\n"})
	r.track(group("/c"))
	checkContainer(t, r.Sample(), "/c", want{"cpu_seconds": "0.000333", "memory_rss_bytes": "22000", "memory_swap_bytes": "11000"})

	v1 := nodetest.NewTree(t, files{"cpuacct/c/cpuacct.stat": "Can you handle this?\nuser 5415\nsystem 3632\n", "memory/c/memory.usage_in_bytes": "418496512\n"})
	m, _ := start(t, Options{ProcRoot: r.procs.Root, CgroupRoot: v1.Root}, nil)
	m.SetInventory(Inventory{Targets: []Target{group("/c")}})
	checkContainer(t, m.Sample(), "/c", want{
		"cpu_user_seconds": "54.15", "cpu_system_seconds": "36.32", "memory_usage_bytes": "418496512", "memory_virtual_bytes": "unsupported",
	})
}

func TestHadoopNodeFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8, Options{})
		r.SetInventory(Inventory{YARN: &YARN{}})
		step := func(elapsed time.Duration, user int, meminfo string, want want) {
			t.Helper()
			r.procs.Write("", files{"stat": nodetest.NodeStat(8, fmt.Sprint(user, " 188860 19803373 0")), "meminfo": meminfo})
			checkNode(t, r.after(elapsed), want)
		}
		const hugePages = "HugePages_Total: 10\nHugepagesize: 2048 kB\nSwapFree: 1818480 kB\n"
		small := hugePages + "MemTotal: 4058864 kB\nMemFree: 99632 kB\nInactive: 567732 kB\nSwapTotal: 2096472 kB\n"
		large := hugePages + "MemTotal: 131403836 kB\nMemFree: 11257036 kB\nInactive: 27396032 kB\nInactive(file): 21010696 kB\n" +
			"SwapTotal: 31981552 kB\nHardwareCorrupted: 31960904 kB\n"
		mib := func(total, available int) string { return fmt.Sprint((total - available) >> 10) }

		step(0, 54972994, small, want{
			"cpu_seconds": "749652.27", "yarn_node_cores": "warming_up",
			"yarn_node_physical_mib": mib(4038384, 667364), "yarn_node_virtual_mib": mib(6134856, 2485844),
		})
		step(2*time.Second, 54973094, large, want{
			"cpu_total_cores_percent": "6.25", "yarn_node_cores": "0.5",
			"yarn_node_physical_mib": mib(99422452, 32267732), "yarn_node_virtual_mib": mib(131404004, 34086212),
		})
		step(3*time.Second, 54973694, large, want{"cpu_total_cores_percent": "25", "yarn_node_cores": "2"})
		step(10*time.Millisecond, 54973695, large, want{"cpu_total_cores_percent": "25", "yarn_node_cores": "2"})
	})
}

func TestHyperThreadedNodeAtItsQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 32, Options{})
		use := func(cpu time.Duration) { r.use("/yarn", cpu); r.use("/yarn/c", cpu) }
		use(0)
		r.groups.Write("/yarn", files{"cpu.max": "1000000 78125"}) // 80% of 16 physical cores
		c := group("/yarn/c")
		c.Runtime, c.AllocatedVCores = metric.YARN, metric.Of(16)
		r.SetInventory(Inventory{Targets: []Target{c}, YARN: &YARN{CPULimitPercent: metric.Of(80), VCores: metric.Of(16), Cgroup: "/yarn"}})
		r.Sample()
		use(12800 * time.Millisecond)
		snap := r.after(time.Second)
		checkContainer(t, snap, "/yarn/c", want{"cpu_yarn_capped_percent": "50", "cpu_allocation_percent": "50"})
		checkNode(t, snap, want{"yarn_quota_cores": "12.8", "yarn_quota_percent": "100", "yarn_containers_vcores": "8"})
	})
}

func TestWithoutPIDFilesOnlyCgroupsGiveYARNSums(t *testing.T) {
	for reason, settings := range map[string]YARN{"denied": {PIDFilesDenied: true}, "unsupported": {NoPIDFiles: true}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			expect := func(parent, sum string, targets ...Target) {
				t.Helper()
				settings.Cgroup = parent
				r.SetInventory(Inventory{Targets: targets, YARN: new(settings)})
				r.Sample()
				checkNode(t, r.after(time.Second), want{"yarn_containers_vcores": sum, "yarn_containers_physical_mib": sum})
			}
			expect("", reason)
			expect("/yarn", reason)
			checkNode(t, r.Sample(), want{"yarn_containers_virtual_mib": reason, "yarn_containers_missing": reason})

			r.use("/yarn", 0)
			r.empty("/yarn")
			expect("/yarn", "0") // an idle node

			r.use("/c", time.Second)
			r.groups.Write("/c", files{"memory.stat": "anon 0\n"})
			c := group("/c")
			c.Runtime = metric.YARN
			expect("", "0", c)
		})
	}
}

func TestCoreCounts(t *testing.T) {
	for _, c := range []struct{ sockets, cores, threads int }{{1, 1, 2}, {1, 4, 1}, {2, 1, 2}, {2, 2, 1}, {2, 2, 2}} {
		logical := c.sockets * c.cores * c.threads
		r := newRig(t, logical, Options{})
		for cpu := range logical {
			r.procs.Write(fmt.Sprintf("devices/system/cpu/cpu%d/topology", cpu), files{"core_cpus_list": fmt.Sprint(cpu / c.threads)})
		}
		checkNode(t, r.Sample(), want{"cpu_logical_cores": fmt.Sprint(logical), "cpu_physical_cores": fmt.Sprint(c.sockets * c.cores)})
	}
	checkNode(t, newRig(t, 2, Options{}).Sample(), want{"cpu_physical_cores": "unsupported"})
}

package monitor

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestRealRatesAddUpToTheKernelsCount(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		w := live.Shell("/c", `for i in $(seq 20); do work spin 50ms; done; work hold 32`)
		m, _ := start(t, Options{CgroupRoot: live.Root, Interval: 2 * time.Millisecond}, nil)
		m.reader.sweeper.Timeout = time.Minute
		m.SetInventory(Inventory{Targets: []Target{group("/c")}})
		first, _ := find(t, m.Sample(), "/c").Metrics.CPUSeconds.Float()

		var last *metric.Container
		integral := first
		sample := func() {
			time.Sleep(50 * time.Millisecond)
			last = find(t, m.Sample(), "/c")
			used, _ := last.Metrics.CPUPerCorePercent.Mul(last.Metrics.CPUWindowSeconds).Float()
			integral += used / 100
		}
		w.Resume()
		w.Until(0, sample)
		nodetest.WaitFor(t, "the memory to show", func() bool {
			sample()
			footprint, _ := last.Metrics.MemoryFootprintBytes.Float()
			return footprint >= 32<<20
		})
		if kernel := live.CPU("/c"); !(math.Abs(integral/kernel-1) < 0.01) {
			t.Errorf("the rates add up to %v s, and the kernel has %v s", integral, kernel)
		}
		if fromCgroup := last.Source.Memory == metric.FromCgroup; fromCgroup != live.Has("memory") {
			t.Errorf("memory comes from %s", last.Source.Memory)
		}
	})
}

func BenchmarkTick(b *testing.B) {
	live := nodetest.NewCgroups(b)
	targets := map[string][]Target{}
	for i := range 100 {
		path := fmt.Sprint("/c", i)
		w := live.Shell(path, `for i in 1 2 3 4; do sleep 300 & done; pause`)
		w.Resume()
		w.Line()
		targets["100 cgroups"] = append(targets["100 cgroups"], group(path))
		targets["100 trees"] = append(targets["100 trees"], tree(path, w.PID))
	}
	for name, targets := range targets {
		b.Run(name, func(b *testing.B) {
			m, _ := start(b, Options{CgroupRoot: live.Root}, nil)
			m.SetInventory(Inventory{Targets: targets})
			m.Sample()
			b.ReportAllocs()
			for b.Loop() {
				m.Sample()
			}
		})
	}
}

func TestRealCgroupJoinedHierarchyByHierarchyHasOneRecord(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		m, records := start(t, Options{CgroupRoot: live.Root}, nil)
		m.reader.sweeper.Timeout = time.Minute
		linger := func() {
			m.Sample()
			time.Sleep(2 * lifecycle.EmptyGrace)
			m.Sample()
		}
		linger()
		fresh := group("/c")
		fresh.Fresh = true
		w := nodetest.Shell(t, `work spin 10ms`)
		for _, controller := range []string{"blkio", "memory", "cpuacct", "pids", "unified"} {
			if !live.Has(controller) && (controller != "unified" || live.Layout == "v1") {
				continue
			}
			if err := os.MkdirAll(live.Dir(controller, "/c"), 0o755); err != nil {
				t.Fatal(err)
			}
			m.SetInventory(Inventory{Targets: []Target{fresh}})
			linger()
			if err := os.WriteFile(live.Dir(controller, "/c")+"/cgroup.procs", []byte(strconv.Itoa(w.PID)), 0); err != nil {
				t.Fatal(err)
			}
			linger()
		}
		// The next agent meets it in every hierarchy at once, and must know it.
		m.advancer.stop()
		saved, err := records.checkpoint()
		if err != nil || len(records.all()) > 0 {
			t.Fatalf("%v, and %d records", err, len(records.all()))
		}
		m, records = start(t, m.opts, saved)
		m.reader.sweeper.Timeout = time.Minute
		m.SetInventory(Inventory{Targets: []Target{group("/c")}})
		linger()

		w.Resume()
		w.Wait()
		nodetest.WaitFor(t, "the container to end", func() bool { return len(m.Sample().Containers) == 0 })
		linger()
		checkRecord(t, records, 1, true, want{"cpu_complete": "1"})
	})
}

func TestRealCgroupRemovedHierarchyByHierarchyHasOneRecord(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		m, records := start(t, Options{CgroupRoot: live.Root}, nil)
		m.reader.sweeper.Timeout = time.Minute
		m.Sample()
		time.Sleep(20 * time.Millisecond) // a directory's time is coarse, and must show it as new
		w := live.Shell("/c", `work spin 10ms`)
		m.SetInventory(Inventory{Targets: []Target{group("/c")}})
		m.Sample()
		w.Resume()
		w.Line() // it stays a zombie, which the pids controller goes on counting
		for _, controller := range []string{"cpuacct", "unified", "memory", "pids"} {
			m.Sample()
			nodetest.WaitFor(t, "the cgroup to be removed", func() bool { return os.RemoveAll(live.Dir(controller, "/c")) == nil })
		}
		m.SetInventory(Inventory{})
		m.Sample()
		if all := records.all(); len(all) != 1 {
			t.Errorf("%d records", len(all))
		}
	})
}

func TestRealRunDuringAPauseOfTheAgentHasNoDuration(t *testing.T) {
	live := nodetest.NewCgroups(t)
	m, records := start(t, Options{CgroupRoot: live.Root}, nil)
	m.reader.sweeper.Timeout = time.Minute
	m.Sample()
	m.advancer.journal.Since = m.advancer.journal.Since.Add(-time.Hour)
	w := live.Shell("/c", `work spin 10ms`)
	w.Resume()
	w.Wait()
	longAgo := time.Now().Add(-time.Minute)
	if err := os.Chtimes(live.Dir("cpuacct", "/c"), longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	m.SetInventory(Inventory{Targets: []Target{group("/c")}})
	nodetest.WaitFor(t, "its record", func() bool { return len(m.Sample().Containers) == 0 && len(records.all()) > 0 })
	checkRecord(t, records, 1, true, want{"duration_seconds": "unsupported", "cpu_complete": "1"})
}

func TestRealCgroupThatStartsLateAndGoesUnseenIsRecorded(t *testing.T) {
	live := nodetest.NewCgroups(t)
	m, records := start(t, Options{CgroupRoot: live.Root}, nil)
	m.reader.sweeper.Timeout = time.Minute
	live.Create("/c")
	fresh := group("/c")
	fresh.Fresh = true
	m.SetInventory(Inventory{Targets: []Target{fresh}})
	m.Sample()
	c := m.containers.byID["/c"]
	c.born = c.born.Add(-2 * lifecycle.YoungAge)
	live.Remove("/c")
	m.SetInventory(Inventory{})
	m.Sample()
	checkRecord(t, records, 1, false, want{"cpu_seconds": "gone"})
}

func TestRealHostLeavesItsContainersNetworkToIt(t *testing.T) {
	live := nodetest.NewCgroups(t)
	guest := live.Shell("/service/c", `exec unshare --net sh -c 'echo paused; read -r _'`)
	guest.Resume()
	if guest.Line() != "paused" {
		nodetest.Skip(t, "needs unshare")
	}
	live.Shell("/service/own", ``) // later, so its pid is the higher
	m, _ := start(t, Options{CgroupRoot: live.Root}, nil)
	m.reader.sweeper.Timeout = time.Minute
	inner := group("/service/c")
	inner.Parent = "/service"
	m.SetInventory(Inventory{Targets: []Target{group("/service"), inner}})
	snap := m.Sample()
	checkContainer(t, snap, "/service", want{"network_transmit_bytes": "unsupported"})
	checkContainer(t, snap, "/service/c", want{"network_transmit_bytes": "0"})
}

package cgroup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"testing"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// oracleV1 sets a quota and a memory limit on /c through containerd/cgroups,
// and returns a function that reads /c the same way.
func oracleV1(t *testing.T, live *nodetest.Cgroups) func() map[string]uint64 {
	hierarchy := func() ([]cgroup1.Subsystem, error) {
		return []cgroup1.Subsystem{
			cgroup1.NewCpu(live.Root), cgroup1.NewCpuacct(live.Root), cgroup1.NewPids(live.Root),
			cgroup1.NewMemory(live.Root, cgroup1.OptionalSwap()),
		}, nil
	}
	quota, period, limit := int64(25_000), uint64(50_000), int64(512<<20)
	group, err := cgroup1.New(cgroup1.StaticPath("/c"), &specs.LinuxResources{
		CPU: &specs.LinuxCPU{Quota: &quota, Period: &period}, Memory: &specs.LinuxMemory{Limit: &limit},
	}, cgroup1.WithHierarchy(hierarchy))
	if err != nil {
		t.Fatal(err)
	}
	return func() map[string]uint64 {
		m, err := group.Stat()
		if err != nil {
			t.Fatal(err)
		}
		return map[string]uint64{
			"usage": m.CPU.Usage.Total, "user": m.CPU.Usage.User, "system": m.CPU.Usage.Kernel,
			"periods": m.CPU.Throttling.Periods, "throttled periods": m.CPU.Throttling.ThrottledPeriods, "throttled": m.CPU.Throttling.ThrottledTime,
			"memory": m.Memory.Usage.Usage, "working set": m.Memory.Usage.Usage - m.Memory.TotalInactiveFile,
			"rss": m.Memory.TotalRSS, "cache": m.Memory.TotalCache, "peak": m.Memory.Usage.Max, "limit": m.Memory.Usage.Limit,
			"kills": m.MemoryOomControl.OomKill, "threads": m.Pids.Current,
		}
	}
}

func oracleV2(t *testing.T, live *nodetest.Cgroups) func() map[string]uint64 {
	group, err := cgroup2.Load("/c", cgroup2.WithMountpoint(live.Root))
	if err != nil {
		t.Fatal(err)
	}
	if live.Has("cpu") {
		live.Set("/c", "cpu.max", "25000 50000")
	}
	if live.Has("memory") {
		live.LimitMemory("/c", 512<<20)
	}
	return func() map[string]uint64 {
		m, err := group.Stat()
		if err != nil {
			t.Fatal(err)
		}
		all := map[string]uint64{"usage": m.CPU.UsageUsec * 1000, "user": m.CPU.UserUsec * 1000, "system": m.CPU.SystemUsec * 1000}
		if live.Has("cpu") {
			maps.Copy(all, map[string]uint64{"periods": m.CPU.NrPeriods, "throttled periods": m.CPU.NrThrottled, "throttled": m.CPU.ThrottledUsec * 1000})
		}
		if live.Has("memory") {
			maps.Copy(all, map[string]uint64{
				"memory": m.Memory.Usage, "working set": m.Memory.Usage - m.Memory.InactiveFile, "rss": m.Memory.Anon,
				"cache": m.Memory.File, "slab": m.Memory.Slab, "limit": m.Memory.UsageLimit, "kills": m.MemoryEvents.OomKill,
			})
		}
		return all
	}
}

func TestRealCgroupsAgreeWithContainerd(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		w := live.Shell("/c", `work spin 200ms; work hold 32`)
		newOracle := oracleV1
		if live.Layout == "v2" {
			newOracle = oracleV2
		}
		oracle := newOracle(t, live)
		w.Resume()
		w.Line()

		g := openGroup(t, live.Root, "/c")
		var theirs map[string]uint64
		var s *Stats
		nodetest.WaitFor(t, "a reading during which nothing moved", func() bool {
			theirs, s = oracle(), read(t, g)
			return maps.Equal(theirs, oracle())
		})
		want := want{"processes": "2", "empty": "0"}
		for name, n := range theirs {
			want[name] = fmt.Sprint(n)
		}
		if live.Has("cpu") {
			want["quota"] = "0.5"
		}
		if !live.Has("memory") {
			want["memory"] = "unsupported"
		}
		check(t, s, want)
		if got := string(open(t, live.Root).Layout()); got != live.Layout || theirs["usage"] < 200e6 {
			t.Errorf("layout %s, usage %d", got, theirs["usage"])
		}
	})
}

func TestRealCgroupEmptiesAndIsReplaced(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		w := live.Shell("/c/inner", `work spin 20ms`)
		g := openGroup(t, live.Root, "/c")
		check(t, read(t, g), want{"empty": "0", "processes": "1"})
		w.Resume()
		w.Wait()
		nodetest.WaitFor(t, "a light read to show it empty", func() bool {
			s, err := g.Read(new(Reader), false)
			return err == nil && s.Empty && s.Processes == metric.Of(0)
		})

		live.Remove("/c")
		live.Shell("/c", ``)
		if _, err := g.Read(new(Reader), false); !errors.Is(err, ErrGone) {
			t.Errorf("reading a successor gives %v", err)
		}
	})
}

func TestRealProcessListIsNeverACachedOne(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		// Enough to fill several pages of cgroup.procs.
		w := live.Shell("/c", `pause; for i in $(seq 1000); do sleep 3000 & done; pause`)
		g := openGroup(t, live.Root, "/c")
		for _, processes := range []string{"1", "1001"} {
			w.Resume()
			w.Line()
			check(t, read(t, g), want{"processes": processes})
		}
	})
}

func TestRealThreadedCgroupCountsProcessesNotThreads(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		w := live.Shell("/c", `work hold 1`)
		live.Create("/c/threads")
		if live.Layout == "v2" {
			_ = os.WriteFile(live.Root+"/c/cgroup.subtree_control", []byte("-cpu -pids -cpuset"), 0) // if it had them
			live.Set("/c/threads", "cgroup.type", "threaded")
		}
		live.Join("/c/threads", w.PID)
		w.Resume()
		w.Line()
		check(t, read(t, openGroup(t, live.Root, "/c")), want{"processes": "2"})
	})
}

func TestRealCgroupJoinedWithoutCPUAccountingHasNoCPUTime(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		w := nodetest.Shell(t, `work spin 20ms; pause`)
		live.Create("/c")
		if err := os.WriteFile(live.Dir("pids", "/c")+"/cgroup.procs", fmt.Append(nil, w.PID), 0); err != nil {
			t.Fatal(err)
		}
		w.Resume()
		w.Line()
		g := openGroup(t, live.Root, "/c")
		counted := live.Layout == "v2" // which has one hierarchy
		if s := read(t, g); s.Empty || s.CPU.Usage.Value().Available() != counted {
			t.Errorf("while it runs: %v", figures(s))
		}
		w.Resume()
		w.Wait()
		nodetest.WaitFor(t, "it to empty", func() bool { return read(t, g).Empty })
		if s := read(t, g); s.CPU.Usage.Value().Available() != counted {
			t.Errorf("afterwards: %v", figures(s))
		}
	})
}

func TestReadsGoOnPastTheOpenFileLimit(t *testing.T) {
	live := nodetest.NewCgroups(t)
	live.Shell("/c", ``)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()

	var last *Group
	for range 100 {
		last = openGroup(t, live.Root, "/c")
		if s := read(t, last); !s.CPU.Usage.Value().Available() || s.Processes != metric.Of(1) {
			t.Fatalf("got %v", figures(s))
		}
	}
	if _, held := last.files[cpuUsageFile].Descriptor(); held {
		t.Error("the limit was never reached")
	}
}

func TestReadDoesNotAllocate(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		live.Shell("/c", ``)
		g, r := openGroup(t, live.Root, "/c"), new(Reader)
		if n := testing.AllocsPerRun(20, func() { _, _ = g.Read(r, true) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	live := nodetest.NewCgroups(b)
	live.Shell("/c", ``)
	g, r := openGroup(b, live.Root, "/c"), new(Reader)
	for name, full := range map[string]bool{"idle": false, "full": true} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := g.Read(r, full); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestRealZombieDoesNotKeepACgroupPopulated(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		for _, seesAll := range []bool{true, false} {
			path := fmt.Sprint("/", seesAll)
			w := live.Shell(path, `work spin 20ms`)
			g := openGroup(t, live.Root, path)
			if seesAll && !g.fs.root.SeesAll {
				nodetest.Skip(t, "needs the host's pid namespace")
			}
			g.fs.root.SeesAll = seesAll
			check(t, read(t, g), want{"empty": "0"})
			w.Resume()
			if err := unix.Waitid(unix.P_PID, w.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
				t.Fatal(err)
			}
			nodetest.WaitFor(t, "a light read to show it empty", func() bool {
				s, err := g.Read(new(Reader), false)
				return err == nil && s.Empty
			})
			check(t, read(t, g), want{"empty": "1", "processes": "0"})
			if populated, known := g.fs.Populated(path); seesAll && (populated || !known) {
				t.Errorf("at first sight: populated %v, known %v", populated, known)
			}

			// The next run joins one hierarchy first.
			next := nodetest.Shell(t, ``)
			if err := os.WriteFile(live.Dir("pids", path)+"/cgroup.procs", fmt.Append(nil, next.PID), 0); err != nil {
				t.Fatal(err)
			}
			check(t, read(t, g), want{"empty": "0"})
		}
	})
}

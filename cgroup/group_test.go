package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

type files = nodetest.Files

func open(t testing.TB, root string) *FS {
	t.Helper()
	f, err := Open(root)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func openGroup(t testing.TB, root, path string) *Group {
	t.Helper()
	g, err := open(t, root).Group(path, new(Reader))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func read(t testing.TB, g *Group) *Stats {
	t.Helper()
	s, err := g.Read(new(Reader), true)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// captured puts a container from testdata at /c.
func captured(t testing.TB, name string) *nodetest.Tree {
	tree := nodetest.NewTree(t, nil)
	dirs := []string{"cpu,cpuacct", "memory", "blkio", "pids"}
	if strings.HasPrefix(name, "v2") {
		tree.Write("", files{"cgroup.controllers": ""})
		dirs = []string{""}
	}
	for _, dir := range dirs {
		if err := os.CopyFS(filepath.Join(tree.Root, dir, "c"), os.DirFS("testdata/"+name)); err != nil {
			t.Fatal(err)
		}
	}
	return tree
}

func figures(s *Stats) map[string]metric.Value {
	return map[string]metric.Value{
		"usage": s.CPU.Usage.Value(), "user": s.CPU.User.Value(), "system": s.CPU.System.Value(),
		"periods": s.CPU.Periods.Value(), "throttled periods": s.CPU.ThrottledPeriods.Value(), "throttled": s.CPU.Throttled.Value(),
		"quota": s.CPU.Quota, "cpuset": s.CPU.Cpuset, "weight": s.CPU.Weight, "shares": s.CPU.Shares,
		"memory": s.Memory.Usage, "working set": s.Memory.WorkingSet, "rss": s.Memory.RSS, "cache": s.Memory.Cache,
		"shared": s.Memory.Shared, "slab": s.Memory.Slab, "swap": s.Memory.Swap, "peak": s.Memory.Peak,
		"limit": s.Memory.Limit, "kills": s.Memory.OOMKills, "read": s.IO.ReadBytes, "written": s.IO.WriteBytes,
		"processes": s.Processes, "threads": s.Threads, "threads limit": s.ThreadsLimit,
		"cpu some": s.CPUPressure.Some, "cpu full": s.CPUPressure.Full, "cpu recent": s.CPUPressure.Recent,
		"empty": metric.Flag(s.Empty),
	}
}

type want = map[string]string

func check(t *testing.T, s *Stats, want want) {
	t.Helper()
	got := figures(s)
	for name, value := range want {
		if figure, ok := got[name]; !ok || figure.String() != value {
			t.Errorf("%s = %v, want %s", name, figure, value)
		}
	}
}

func TestCapturedContainers(t *testing.T) {
	for name, want := range map[string]want{
		"v2-kubelet": {
			"usage": "2380036000", "user": "1129509000", "system": "1250527000",
			"periods": "146", "throttled periods": "78", "throttled": "3443074000",
			"quota": "0.2", "cpuset": "1", "weight": "2", "shares": "unsupported",
			"memory": "28635136", "working set": "28372992", "rss": "27799552", "cache": "315392", "shared": "0",
			"slab": "258792", "swap": "0", "peak": "28897280", "limit": "134217728", "kills": "0",
			"read": "0", "written": "8388608", "processes": "1", "threads": "6", "threads limit": "2344",
			"cpu some": "9.342877", "cpu full": "8.181672", "cpu recent": "28.06", "empty": "0",
		},
		"v1-kubelet": {
			"usage": "1217252543", "user": "620000000", "system": "590000000",
			"periods": "47", "throttled periods": "29", "throttled": "1354109574",
			"quota": "0.2", "weight": "unsupported", "shares": "51",
			"memory": "28545024", "working set": "28282880", "rss": "27779072", "cache": "311296",
			"swap": "0", "peak": "28807168", "limit": "134217728", "kills": "0",
			"written":   "unsupported", // it wrote all the time, and its rows stayed at zero
			"processes": "1", "threads": "6", "threads limit": "unlimited", "cpu some": "unsupported", "empty": "0",
		},
		"v2-docker": {"usage": "2504137000", "quota": "0.2", "working set": "30384128", "rss": "29859840", "written": "6553600"},
		"v2-podman": {"usage": "818697000", "quota": "0.2", "working set": "28184576", "rss": "27762688", "written": "4194304"},
	} {
		t.Run(name, func(t *testing.T) { check(t, read(t, openGroup(t, captured(t, name).Root, "/c")), want) })
	}
}

func TestChangesToACapture(t *testing.T) {
	for name, c := range map[string]struct {
		capture string
		write   files
		remove  []string
		want    want
	}{
		"a missing controller is not zero": {"v2-kubelet", nil, []string{"c/memory.current", "c/memory.stat", "c/memory.max"},
			want{"memory": "unsupported", "working set": "unsupported", "limit": "unsupported", "usage": "2380036000"}},
		"a missing v1 hierarchy is not zero": {"v1-kubelet", files{"memory/memory.limit_in_bytes": "5"}, []string{"memory/c"},
			want{"memory": "unsupported", "limit": "unsupported", "usage": "1217252543"}},
		"junk costs only its own file": {"v2-kubelet", files{"c/memory.stat": "junk", "c/io.stat": "junk", "c/cpu.pressure": "junk"}, nil,
			want{"memory": "28635136", "rss": "malformed", "working set": "malformed", "written": "malformed", "cpu some": "malformed", "limit": "134217728"}},
		"the working set stops at zero": {"v2-kubelet", files{"c/memory.current": "5"}, nil, want{"working set": "0"}},
		"v2 has no limit": {"v2-kubelet", files{"c/memory.max": "max\n", "c/cpu.max": "max 100000\n"}, nil,
			want{"limit": "unlimited", "quota": "unlimited"}},
		"v1 has no limit": {"v1-kubelet", files{"memory/c/memory.limit_in_bytes": "9223372036854771712\n", "cpu,cpuacct/c/cpu.cfs_quota_us": "-1\n"}, nil,
			want{"limit": "unlimited", "quota": "unlimited"}},
		"an old v1 has no limit": {"v1-kubelet", files{"memory/c/memory.limit_in_bytes": "9223372036854775807\n"}, nil, want{"limit": "unlimited"}},
		"the tightest ancestor wins": {"v2-kubelet", files{"c/memory.max": "max", "memory.max": "4096", "cpu.max": "10000 100000", "pids.max": "9999"}, nil,
			want{"limit": "4096", "quota": "0.1", "threads limit": "2344"}},
		"an unreadable ancestor might be tighter": {"v2-kubelet", files{"memory.max": "junk"}, nil, want{"limit": "malformed"}},
		"the period need not be the default":      {"v1-kubelet", files{"cpu,cpuacct/c/cpu.cfs_quota_us": "1000000", "cpu,cpuacct/c/cpu.cfs_period_us": "400000"}, nil, want{"quota": "2.5"}},
		"a cpuset is a list of ranges":            {"v2-kubelet", files{"c/cpuset.cpus.effective": "0-3,8,10-11\n"}, nil, want{"cpuset": "7"}},
		"no I/O yet is zero on v2":                {"v2-kubelet", files{"c/io.stat": ""}, nil, want{"written": "0"}},
		"unknown I/O keys are ignored": {"v2-kubelet", files{"c/io.stat": "7:0 8:0 rbytes=1 wbytes=2 cost.vrate=1.5\n8:16 rbytes=10 wbytes=20\n9:0 depth=max\n"}, nil,
			want{"read": "11", "written": "22"}},
		"v1 I/O counts once a row moves": {"v1-kubelet", files{"blkio/c/blkio.throttle.io_service_bytes_recursive": "8:0 Read 0\n8:0 Write 4096\n8:0 Total 4096\nTotal 4096\n"}, nil,
			want{"read": "0", "written": "4096"}},
		"a partition's CPUs are not the root's":           {"v2-kubelet", files{"cpuset.cpus.effective": "0-1\n", "c/cpuset.cpus.effective": "2-15\n"}, nil, want{"cpuset": "14"}},
		"without the controller a cpuset is the parent's": {"v2-kubelet", files{"cpuset.cpus.effective": "0-2\n"}, []string{"c/cpuset.cpus.effective"}, want{"cpuset": "3"}},
		"Linux 3.10 has no effective cpuset":              {"v1-kubelet", files{"cpuset/c/cpuset.cpus": "4-5\n"}, nil, want{"cpuset": "2"}},
		"an odd row of I/O costs only itself": {"v2-kubelet",
			files{"c/io.stat": "8:0 rbytes=1 wbytes=2\n(unknown) rbytes=500 wbytes=500\n8:32 rbytes=x wbytes=7\n8:48 rbytes=9\n8:16 rbytes=10 wbytes=20\n"}, nil,
			want{"read": "11", "written": "22"}},
		"a removed device alone is no fault": {"v2-kubelet", files{"c/io.stat": "(unknown) rbytes=5 wbytes=5\n"}, nil, want{"written": "0"}},
		"an odd row of v1 I/O costs only itself": {"v1-kubelet",
			files{"blkio/c/blkio.throttle.io_service_bytes_recursive": "(unknown) Write 7\n8:0 Read 1\njunk\n8:0 Write 4096\nTotal 4104\n"}, nil,
			want{"read": "1", "written": "4096"}},
		"before Linux 4.16 I/O is summed over the subtree": {"v1-kubelet", files{
			"blkio/c/blkio.throttle.io_service_bytes":      "8:0 Read 1\n8:0 Write 4096\nTotal 4097\n",
			"blkio/c/step/blkio.throttle.io_service_bytes": "8:0 Read 2\n8:0 Write 4\nTotal 6\n",
		}, []string{"blkio/c/blkio.throttle.io_service_bytes_recursive"}, want{"read": "3", "written": "4100"}},
		"a group kill's first victim counts once":                {"v2-kubelet", files{"c/memory.events": "oom_kill 2\noom_group_kill 1\n"}, nil, want{"kills": "1"}},
		"a victim that the group kill did not meet again counts": {"v2-kubelet", files{"c/memory.events": "oom_kill 1\noom_group_kill 1\n"}, nil, want{"kills": "1"}},
		"before Linux 5.17 the setting shows a group kill":       {"v2-kubelet", files{"c/memory.events": "oom_kill 4\n", "c/memory.oom.group": "1\n"}, nil, want{"kills": "3"}},
		"other kills stand as they are":                          {"v2-kubelet", files{"c/memory.events": "oom_kill 2\n", "c/memory.oom.group": "0\n"}, nil, want{"kills": "2"}},
		"v1 kills are summed over the subtree":                   {"v1-kubelet", files{"memory/c/step/memory.oom_control": "oom_kill 2\n"}, nil, want{"kills": "2"}},
		"descendants' processes count once":                      {"v2-kubelet", files{"c/cgroup.procs": "5\n", `c/"\/cgroup.procs`: "5\n6\n", "c/threaded/x": ""}, nil, want{"processes": "2"}},
		"hidden processes are not counted":                       {"v2-kubelet", files{"c/cgroup.procs": "0\n0\n"}, nil, want{"processes": "denied", "empty": "0"}},
		"an empty list proves nothing on v1":                     {"v1-kubelet", files{"cpu,cpuacct/c/cgroup.procs": ""}, []string{"pids/c"}, want{"processes": "denied", "empty": "0"}},
		"v2 says when it is empty":                               {"v2-kubelet", files{"c/cgroup.events": "populated 0\n"}, nil, want{"empty": "1"}},
		"v1 says when it is empty":                               {"v1-kubelet", files{"pids/c/pids.current": "0\n", "cpu,cpuacct/c/cgroup.procs": ""}, nil, want{"empty": "1"}},
		"hybrid takes pressure and spare CPU time from the unified tree": {"v1-kubelet",
			files{"unified/c/cpu.stat": "usage_usec 7\n", "unified/c/cpu.pressure": "some avg10=0.00 total=1000000\n"}, []string{"cpu,cpuacct/c"},
			want{"usage": "7000", "cpu some": "1", "cpu full": "unsupported", "memory": "28545024"}},
	} {
		t.Run(name, func(t *testing.T) {
			tree := captured(t, c.capture)
			tree.Write("", c.write)
			for _, name := range c.remove {
				tree.Remove(name)
			}
			check(t, read(t, openGroup(t, tree.Root, "/c")), c.want)
		})
	}
}

func TestExcessCostsOnlyItsOwnFigures(t *testing.T) {
	for name, c := range map[string]struct {
		add  func(*nodetest.Tree)
		lost string
	}{
		"depth": {func(tree *nodetest.Tree) { tree.Write("c/"+strings.Repeat("d/", 10*maxDepth), nil) }, "processes"},
		"descendants": {func(tree *nodetest.Tree) {
			for i := range maxDescendants + 1 {
				tree.Write(fmt.Sprint("c/", i), nil)
			}
		}, "processes"},
		"devices": {func(tree *nodetest.Tree) {
			var rows strings.Builder
			for i := range 400_000 {
				fmt.Fprintf(&rows, "8:%d rbytes=1 wbytes=1\n", i)
			}
			tree.Write("c", files{"io.stat": rows.String()})
		}, "written"},
	} {
		t.Run(name, func(t *testing.T) {
			nodetest.Capped(t, 96, func(t *testing.T) {
				tree := captured(t, "v2-kubelet")
				c.add(tree)
				check(t, read(t, openGroup(t, tree.Root, "/c")), want{c.lost: "malformed", "usage": "2380036000", "threads": "6"})
			})
		})
	}
}

func TestIOOutlastsADetachedDevice(t *testing.T) {
	tree := captured(t, "v2-kubelet")
	g := openGroup(t, tree.Root, "/c")
	for _, step := range [][2]string{
		{"8:0 rbytes=0 wbytes=1\n8:16 rbytes=0 wbytes=100\n", "101"},
		{"junk", "malformed"},
		{"8:0 rbytes=0 wbytes=2\n", "102"},
	} {
		tree.Write("c", files{"io.stat": step[0]})
		check(t, read(t, g), want{"written": step[1]})
	}
}

func TestV1KillsOutlastTheCgroupsThatTheyWereIn(t *testing.T) {
	tree := captured(t, "v1-kubelet")
	g := openGroup(t, tree.Root, "/c")
	for _, kills := range []string{"1", "2", "3"} {
		tree.Write("memory/c/step"+kills, files{"memory.oom_control": "oom_kill 1\n"})
		check(t, read(t, g), want{"kills": kills})
		tree.Remove("memory/c/step" + kills)
	}
	check(t, read(t, g), want{"kills": "3"})
}

func TestV1KillsOfDescendantsNeverFallOrRepeat(t *testing.T) {
	tree := captured(t, "v1-kubelet")
	g := openGroup(t, tree.Root, "/c")
	for _, step := range [][3]string{{"1", "10", "11"}, {"2", "junk", "11"}, {"2", "20", "22"}, {"1", "0", "22"}, {"1", "30", "52"}} {
		tree.Write("memory/c", files{"a/memory.oom_control": "oom_kill " + step[0], "b/memory.oom_control": "oom_kill " + step[1]})
		check(t, read(t, g), want{"kills": step[2]})
	}
}

func TestLayoutComesFromWhatLiesUnderTheRoot(t *testing.T) {
	for want, content := range map[string]files{
		"none []":                      nil,
		"v2 [.]":                       {"cgroup.controllers": "", "memory/x": ""},
		"v1 [cpuacct,cpu memory]":      {"cpuacct,cpu/x": "", "memory/x": "", "freezer/x": ""},
		"hybrid [cpuacct unified cpu]": {"cpu/x": "", "cpuacct/x": "", "unified/x": ""},
	} {
		root := nodetest.NewTree(t, content).Root
		f := open(t, root)
		dirs := f.Hierarchies()
		for i := range dirs {
			dirs[i], _ = filepath.Rel(root, dirs[i])
		}
		if got := fmt.Sprint(f.Layout(), " ", dirs); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPathCannotLeaveTheRoot(t *testing.T) {
	f := open(t, captured(t, "v2-kubelet").Root)
	for path, want := range map[string]error{"/../c": fs.ErrInvalid, "c": fs.ErrInvalid, "/c\x00/d": fs.ErrInvalid, "/d": fs.ErrNotExist} {
		if _, err := f.Group(path, new(Reader)); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", path, err, want)
		}
	}
}

func FuzzParsersGiveNoNegativeFigure(f *testing.F) {
	for _, seed := range []string{"max 100000", "0-3,8", "8:0 rbytes=1 wbytes=2", "8:0 Read 1\nTotal 1", "-1", "1 0"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var io IO
		io.parseV2(data)
		io.parseV1(data, operationFigures)
		quota, period := parseBandwidth(data)
		values := []metric.Value{parseLimit(data), quota, period, parseCPUList(data)}
		for _, d := range io.Devices {
			values = append(values, d.ReadBytes, d.WriteBytes, d.Reads, d.Writes)
		}
		for _, v := range values {
			if n, ok := v.Float(); ok && n < 0 {
				t.Errorf("%q gives %v", data, v)
			}
		}
	})
}

func TestLimitsAndThrottlingOfCrunsInnerCgroup(t *testing.T) {
	tree := captured(t, "v2-podman")
	tree.Write("c", files{
		"cgroup.procs": "", "memory.max": "max", "cpu.max": "max 100000",
		"cpu.stat": "usage_usec 9\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n",

		"container/cgroup.procs": "5\n", "container/memory.max": "4096", "container/cpu.max": "50000 100000",
		"container/cpu.stat": "usage_usec 8\nnr_periods 7\nnr_throttled 3\nthrottled_usec 2\n",
	})
	g := openGroup(t, tree.Root, "/c")
	bound := want{"usage": "9000", "limit": "4096", "quota": "0.5", "periods": "7", "throttled periods": "3", "throttled": "2000"}
	check(t, read(t, g), bound)

	tree.Write("c", files{"other/cgroup.procs": "6\n", "pids.current": "98\n"})
	check(t, read(t, g), want{"limit": "unlimited", "quota": "unlimited", "periods": "7"})
	tree.Remove("c/other")
	tree.Write("c", files{"pids.current": "97\n"})
	check(t, read(t, g), bound)

	// At the container's end the child goes first.
	tree.Remove("c/container")
	tree.Write("c", files{"cgroup.events": "populated 0\n"})
	check(t, read(t, g), bound)
}

func TestCrunsInnerCgroupOnV1(t *testing.T) {
	tree := captured(t, "v1-kubelet")
	tree.Write("cpu,cpuacct/c", files{
		"cgroup.procs": "", "cpu.cfs_quota_us": "-1", "cpu.stat": "nr_periods 0\nnr_throttled 0\nthrottled_time 0\n",

		"container/cgroup.procs": "5\n", "container/cpu.cfs_quota_us": "50000", "container/cpu.cfs_period_us": "100000",
		"container/cpu.stat": "nr_periods 7\nnr_throttled 3\nthrottled_time 2\n",
	})
	tree.Write("memory/c", files{"container/memory.limit_in_bytes": "4096"})
	check(t, read(t, openGroup(t, tree.Root, "/c")), want{"limit": "4096", "quota": "0.5", "periods": "7", "throttled": "2"})
}

func TestCopyOfAnInnerCgroupAloneReads(t *testing.T) {
	tree := captured(t, "v2-podman")
	tree.Write("scope", nil)
	if err := os.Rename(tree.Root+"/c", tree.Root+"/scope/container"); err != nil {
		t.Fatal(err)
	}
	check(t, read(t, openGroup(t, tree.Root, "/scope")), want{"usage": "818697000", "limit": "134217728"})
}

func TestCopyThatIsMadeAgainIsAnotherInstance(t *testing.T) {
	tree := nodetest.NewTree(t, files{"cgroup.controllers": "", "c/cpu.stat": "usage_usec 1\n"})
	g := openGroup(t, tree.Root, "/c")
	read(t, g)
	time.Sleep(20 * time.Millisecond) // a file's times are coarse
	tree.Remove("c")
	tree.Write("c", files{"cpu.stat": "usage_usec 999\n"})
	if _, err := g.Read(new(Reader), true); !errors.Is(err, ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatTheKernelLacksIsNotSoughtAtEveryTick(t *testing.T) {
	tree := captured(t, "v2-kubelet")
	tree.Write("", files{"cpu.max": "50000 100000\n"})
	tree.Remove("c/cpu.stat.local")
	g, r := openGroup(t, tree.Root, "/c"), new(Reader)
	read(t, g)
	if g.readAncestorThrottling(r, false); r.buf.Opens != 1 {
		t.Errorf("%d files were opened, want only the ancestor's cpu.stat", r.buf.Opens)
	}
}

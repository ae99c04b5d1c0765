package monitor

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func checkParents(t testing.TB, snap *metric.Snapshot, id string, want metric.Parents) {
	t.Helper()
	if got := find(t, snap, id).Parents; got != want {
		t.Errorf("the parents of %s are %+v, want %+v", id, got, want)
	}
}

// The NodeManager is process 20, and its container process 10, as after the
// pids have wrapped. The container holds 8 GiB of the service's 9.
func TestNestingFollowsTheProcessesInEachHierarchy(t *testing.T) {
	const service, job = "/system.slice/nm.service", "/hadoop-yarn/c"
	for name, c := range map[string]struct {
		cgroups files
		parents metric.Parents
	}{
		"the service has a cpuacct cgroup": {files{
			"cpu,cpuacct" + service + "/cpuacct.usage": "1000000000", "cpu,cpuacct" + service + "/cgroup.procs": "20\n",
		}, metric.Parents{Memory: service, PIDs: service}},
		"its CPU time is the unified tree's": {files{
			"unified" + service + "/cpu.stat": "usage_usec 5000000\n", "unified" + service + "/cgroup.procs": "10\n20\n",
		}, metric.Parents{CPU: service, Memory: service, PIDs: service}},
		"its CPU time is its processes'": {nil, metric.Parents{CPU: service, Memory: service, PIDs: service}},
	} {
		t.Run(name, func(t *testing.T) {
			procs := nodetest.NewProc(t, 1)
			procs.Set(proc{PID: 20, Start: 1, User: 100}, proc{PID: 10, PPID: 20, Start: 2, User: 400, RSSPages: 8 << 30 / uint64(os.Getpagesize())})
			groups := nodetest.NewTree(t, files{
				"cpu,cpuacct" + job + "/cpuacct.usage": "4000000000", "cpu,cpuacct" + job + "/cgroup.procs": "10\n",
				"pids" + service + "/pids.current": "2", "pids" + service + "/cgroup.procs": "10\n20\n",
			})
			groups.Write("memory"+service, files{
				"memory.usage_in_bytes": fmt.Sprint(9 << 30), "memory.limit_in_bytes": fmt.Sprint(10 << 30),
				"memory.stat": "total_inactive_file 0\n", "cgroup.procs": "10\n20\n",
			})
			groups.Write("", c.cgroups)
			m, _ := start(t, Options{ProcRoot: procs.Root, CgroupRoot: groups.Root}, nil)
			m.SetInventory(Inventory{Targets: []Target{group(service), group(job)}})
			for range 3 {
				snap := m.Sample()
				checkNode(t, snap, want{"containers_memory_bytes": fmt.Sprint(9 << 30)})
				checkParents(t, snap, job, c.parents)
				checkParents(t, snap, service, metric.Parents{})
				checkContainer(t, snap, job, want{"memory_limit_percent": "90"})
				checkOwners(t, snap, job, metric.LimitCgroups{Memory: service})
			}
		})
	}
}

func TestPathsFromProcOnlySuggestWhereATreeIs(t *testing.T) {
	r := newRig(t, 1, Options{})
	var targets []Target
	for path, pids := range map[string]string{"/a": "12", "/a/b": "", "/c/b": "11"} {
		r.use(path, 0)
		r.groups.Write(path, files{"cgroup.procs": pids})
		targets = append(targets, group(path))
	}
	r.groups.Write("/a/b/sub", files{"cgroup.procs": "10"})
	trees := []struct{ id, cgroups, parent string }{
		{"plain", "0::/a/b/sub", "/a/b"}, {"namespaced", "0::/../../b", "/c/b"}, {"v1", "2:cpu:/\n1:name=systemd:/a", "/a"}, {"outside", "0::/x/a", ""},
	}
	for i, c := range trees {
		r.procs.Set(proc{PID: 10 + i})
		r.procs.Write(strconv.Itoa(10+i), files{"cgroup": c.cgroups})
		targets = append(targets, tree(c.id, 10+i))
	}
	r.track(targets...)
	snap := r.Sample()
	for _, c := range trees {
		checkParents(t, snap, c.id, metric.Parents{CPU: c.parent, Memory: c.parent})
	}
}

func TestTreesNestInTheInnermostAndTwinsInOrder(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.procs.Set(proc{PID: 50, Start: 1}, proc{PID: 100, PPID: 50, Start: 2}, proc{PID: 200, PPID: 100, Start: 3})
	r.track(tree("inner", 200), tree("outer", 50), tree("twin", 50), tree("middle", 100))
	snap := r.Sample()
	for id, parent := range map[string]string{"outer": "", "twin": "outer", "middle": "twin", "inner": "middle"} {
		if got := find(t, snap, id).Parent; got != parent {
			t.Errorf("%s is in %q, want %q", id, got, parent)
		}
	}
}

func TestHostThatLacksAFigureDoesNotHideItsContainers(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.use("/host/c", 0)
	r.groups.Write("/host", files{"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 0\n"})
	inner := group("/host/c")
	inner.Parent = "/host"
	r.track(group("/host"), inner)
	snap := r.Sample()
	checkParents(t, snap, "/host/c", metric.Parents{CPU: "/host"})
	checkNode(t, snap, want{"containers_memory_bytes": "1048576"})
}

func TestRealTreeIsInsideTheCgroupThatHoldsIt(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		live.Shell("/service/main", ``) // on v2, only a leaf may hold processes
		job := live.Shell("/service/sub", ``)
		m, _ := start(t, Options{CgroupRoot: live.Root}, nil)
		m.reader.sweeper.Timeout = time.Minute
		targets := []Target{group("/service"), tree("job", job.PID), tree("stranger", nodetest.Shell(t, ``).PID)}
		m.SetInventory(Inventory{Targets: targets})
		snap := m.Sample()
		if job, stranger := find(t, snap, "job").Parents, find(t, snap, "stranger").Parent; job.CPU != "/service" || job.Memory != "/service" || stranger != "" {
			t.Errorf("the job is in %+v, and the stranger in %q", job, stranger)
		}

		m.Sample()
		m.Sample()
		live.Create("/moved")
		live.Join("/moved", job.PID)
		m.SetInventory(Inventory{Targets: append(targets, group("/moved"))})
		if parent := find(t, m.Sample(), "job").Parents.CPU; parent != "/moved" {
			t.Errorf("after its move the job is in %q", parent)
		}
	})
}

func TestRealMemoryThatStaysInTheServiceCountsOnce(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		if live.Layout == "v2" {
			return // a process has one cgroup
		}
		live.Shell("/service", ``)
		job := live.Shell("/service", `export JIFFYMON_TEST_WORKLOAD=1; exec "$0" hold 64`)
		for _, controller := range []string{"cpu", "cpuacct"} {
			dir := live.Dir(controller, "/yarn/c")
			if err := os.MkdirAll(dir, 0o750); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(dir+"/cgroup.procs", []byte(strconv.Itoa(job.PID)), 0); err != nil {
				t.Fatal(err)
			}
		}
		job.Resume()
		job.Line()

		m, _ := start(t, Options{CgroupRoot: live.Root}, nil)
		m.reader.sweeper.Timeout = time.Minute
		m.SetInventory(Inventory{Targets: []Target{group("/service"), group("/yarn/c")}})
		snap := m.Sample()
		if c := find(t, snap, "/yarn/c"); c.Parents.CPU != "" || c.Parents.Memory != "/service" || number(t, c.Metrics.MemoryFootprintBytes) < 64<<20 {
			t.Errorf("the container has %v bytes, in %+v", c.Metrics.MemoryFootprintBytes, c.Parents)
		}
		checkNode(t, snap, want{"containers_memory_bytes": find(t, snap, "/service").Metrics.MemoryWorkingSetBytes.String()})
	})
}

// On v1 without CPU accounting, init.scope has no cpuacct cgroup.
func TestInitDoesNotGetTheWholeNodeAsItsTree(t *testing.T) {
	r := newRig(t, 1, Options{})
	r.procs.Set(proc{PID: 1, Start: 1, User: 100, ChildUser: 300}, proc{PID: 50, PPID: 1, Start: 2, User: 700})
	for path, pids := range map[string]string{"/init.scope": "1\n", "/a.service": "50\n"} {
		r.groups.Write(path, files{"cgroup.events": "populated 1\n", "cgroup.procs": pids})
	}
	r.track(group("/init.scope"), group("/a.service"))
	snap := r.Sample()
	checkContainer(t, snap, "/init.scope", want{"cpu_seconds": "1", "cpu_complete": "0"})
	checkContainer(t, snap, "/a.service", want{"cpu_seconds": "7"})
	checkParents(t, snap, "/a.service", metric.Parents{})

	r.procs.Set(proc{PID: 1, Start: 1, User: 200, ChildUser: 900}, proc{PID: 60, PPID: 1, Start: 3, User: 500})
	checkContainer(t, r.Sample(), "/init.scope", want{"cpu_seconds": "2"})
}

package check

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"jiffymon/internal/gpu"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func TestTheExampleOfAContainerWithoutACPULimitHasNone(t *testing.T) {
	live := nodetest.NewCgroups(t)
	if !live.Has("cpu") {
		t.Skip("needs the cpu controller")
	}
	var targets []monitor.Target
	for n := range 6 {
		path := fmt.Sprint("/c", n)
		live.Shell(path, "")
		targets = append(targets, cgroupTarget(path))
		if n < 2 && live.Layout == "v2" {
			live.Set(path, "cpu.max", "50000 100000")
		} else if n < 2 {
			live.Set(path, "cpu.cfs_quota_us", "50000")
		}
	}
	got, _ := examine(t, Facts{Options: monitor.Options{ProcRoot: "/proc", CgroupRoot: live.Root}}, targets...)
	wantAll(t, got, "unlimited for 4 containers, such as /c2: cpu_limit_cores")
}

func nodeOf(t *testing.T, containers ...metric.Container) *Node {
	t.Helper()
	nodetest.NeedLinux(t)
	opts := v2(t, nodetest.Files{"../c/pids.max": "max\n"})
	n, err := Open(Facts{Options: opts, YARN: true, Snapshot: &metric.Snapshot{Containers: containers}})
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// whole returns a container with every figure, less some.
func whole(id string, runtime metric.Runtime, reason metric.Reason, lacking ...string) metric.Container {
	c := metric.Container{Identity: metric.Identity{ID: id, Runtime: runtime, Cgroup: "/" + id}, Source: metric.Source{CPU: metric.FromCgroup, Memory: metric.FromCgroup}}
	for def := range metric.ContainerCatalogue().All() {
		if def.Set(&c.Metrics, metric.Of(1)); slices.Contains(lacking, def.Key) {
			def.Set(&c.Metrics, metric.Absent(reason))
		}
	}
	return c
}

func TestAGPUThatCannotBeReadFailsOnlyIfItWasAskedFor(t *testing.T) {
	for asked, want := range map[bool]int{false: 0, true: 1} {
		n := nodeOf(t)
		n.checkGPUs(&gpu.Fault{Reason: metric.Denied, Text: "cannot open /dev/nvidiactl"}, asked)
		if got := n.String(); n.failures != want || !strings.Contains(got, "nvidia.conf") {
			t.Errorf("want %d failures and the drop-in in\n%s", want, got)
		}
	}
}

func TestEveryCountAndExampleHoldsForEveryFigureNamed(t *testing.T) {
	n, defs := nodeOf(t), slices.Collect(metric.ContainerCatalogue().All())
	statement := regexp.MustCompile(`^(\w+) for (?:(\d+) containers, such as )?(\d): (.*)$`)
	rapid.Check(t, func(t *rapid.T) {
		all, unstated := make([]metric.Container, 6), map[string]int{} // by reason and key
		for i := range all {
			all[i] = whole(strconv.Itoa(i), metric.Cgroup, 0)
			for _, at := range rapid.SliceOfDistinct(rapid.IntRange(0, len(defs)-1), rapid.ID).Draw(t, "lacking") {
				reason := rapid.SampledFrom([]metric.Reason{metric.Unlimited, metric.Unsupported}).Draw(t, "reason")
				defs[at].Set(&all[i].Metrics, metric.Absent(reason))
				unstated[reason.String()+" "+defs[at].Key]++
			}
		}
		n.Snapshot.Containers = all
		for _, g := range n.gaps() {
			parts := statement.FindStringSubmatch(n.describe(g))
			if parts == nil {
				continue // about the node
			}
			count, _ := strconv.Atoi(parts[2])
			example, _ := strconv.Atoi(parts[3])
			for _, def := range defs {
				if slices.ContainsFunc(strings.Fields(parts[4]), func(p string) bool { ok, _ := path.Match(p, def.Key); return ok }) {
					if unstated[parts[1]+" "+def.Key] -= max(1, count); def.Get(&all[example].Metrics).String() != parts[1] {
						t.Fatalf("%q is false of %s", n.describe(g), def.Key)
					}
				}
			}
		}
		for what, left := range unstated {
			if left != 0 {
				t.Fatalf("%s: the counts are off by %d", what, left)
			}
		}
	})
}

func TestNamesakesAreToldApart(t *testing.T) {
	limited, free := whole("a", metric.Docker, 0), whole("b", metric.Docker, metric.Unlimited, "cpu_limit_cores")
	limited.Name, free.Name = "web", "web"
	n := nodeOf(t, limited, free)
	n.checkFigures()
	wantAll(t, n.String(), "unlimited for web (b): cpu_limit_cores")
}

func TestACauseAgreesWithTheContainersOtherFigures(t *testing.T) {
	n := nodeOf(t)
	n.hidden, n.Snapshot.Node.Metrics.CPUPressure.Some = true, metric.Of(1)
	for _, c := range []struct {
		reason  metric.Reason
		lacking string // the first is the one to explain
		want    string
	}{
		{metric.Unlimited, "cpu_quota_seconds", "no quota of its own"},
		{metric.Unlimited, "cpu_period_seconds cpu_limit_cores", "no limit is set"},
		{metric.Unlimited, "memory_own_limit_bytes", "that of an ancestor"},
		{metric.Unlimited, "threads_refused threads_limit", "no limit is set"},
		{metric.Unsupported, "threads_refused", "pids.events"},
		{metric.Unsupported, "threads_limit_percent threads_limit", "the pids controller is off"},
		{metric.Unsupported, "cpu_quota_seconds cpu_weight cpu_shares", "the cpu controller is off"},
		{metric.Unsupported, "cpu_throttled_seconds", "no file or key"},
		{metric.Unsupported, "memory_limit_hits memory_usage_bytes", "the memory controller is off"},
		{metric.Unsupported, "memory_allocation_percent allocated_memory_bytes", "the NodeManager has not given"},
		{metric.Malformed, "memory_allocation_percent memory_footprint_bytes", "makes no sense"},
		{metric.Unsupported, "yarn_over_physical_limit allocated_memory_bytes", "the NodeManager has not given"},
		{metric.Unsupported, "yarn_over_physical_limit yarn_settled_rss_bytes memory_virtual_bytes", "they come from processes"},
		{metric.Denied, "memory_usage_bytes", "the read was refused"},
		{metric.Denied, "memory_virtual_bytes", "its processes are hidden"},
		{metric.Unsupported, "cpu_pressure_full_seconds", "Linux 5.13"},
		{metric.Unsupported, "cpu_pressure_full_seconds cpu_pressure_some_seconds", "no pressure files"},
	} {
		keys := strings.Fields(c.lacking)
		container := whole("c", metric.YARN, c.reason, keys...)
		if got := n.diagnose(&container, keys[0], c.reason).cause; !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %q, want %q", c.reason, c.lacking, got, c.want)
		}
	}
}

// As under LinuxContainerExecutor: the container has only a cpu cgroup. Its
// process tree counts its threads, and its limits are those of the service.
func TestAMissingControllerIsNotBlamedOnTheKernel(t *testing.T) {
	nodetest.NeedLinux(t)
	root := nodetest.NewTree(t, nodetest.Files{
		"cpu/cpu.shares": "1024\n", "cpu/c/cpu.shares": "1024\n", "cpuacct/cpuacct.usage": "1\n", "cpuacct/c/cpuacct.usage": "1\n",
		"memory/memory.usage_in_bytes": "1\n", "pids/cgroup.procs": "", "pids/service/pids.max": "100\n",
	})
	n, err := Open(Facts{Options: monitor.Options{ProcRoot: nodetest.NewProc(t, 2).Root, CgroupRoot: root.Root}})
	if err != nil {
		t.Fatal(err)
	}
	c := whole("c", metric.YARN, metric.Unsupported, "threads_refused", "memory_usage_bytes", "memory_peak_bytes", "memory_swap_bytes", "oom_kills")
	for key, hierarchy := range map[string]string{"threads_refused": "pids", "memory_peak_bytes": "memory", "memory_swap_bytes": "memory", "oom_kills": "memory"} {
		wantAll(t, key+": "+n.diagnose(&c, key, metric.Unsupported).cause, "no cgroup of its own in the "+hierarchy+" hierarchy")
	}
	root.Write("pids/c", nodetest.Files{"pids.max": "max\n"})
	wantAll(t, n.diagnose(&c, "threads_refused", metric.Unsupported).cause, "older kernels")
}

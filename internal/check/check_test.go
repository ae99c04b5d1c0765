package check

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

// examine samples the targets, and returns the report on one line.
func examine(t *testing.T, facts Facts, targets ...monitor.Target) (text string, failures int) {
	t.Helper()
	nodetest.NeedLinux(t)
	facts.Options.Interval, facts.Options.NoExitAccounting = time.Millisecond, true
	m, err := monitor.New(facts.Options)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	m.SetInventory(monitor.Inventory{Targets: targets})
	nodetest.WaitFor(t, "a snapshot with no slow read", func() bool {
		facts.Snapshot = m.Sample()
		return facts.Snapshot.Seq > 1 && !strings.Contains(fmt.Sprint(facts.Snapshot.Node.Metrics, facts.Snapshot.Containers), "stale")
	})
	facts.Given, facts.ExitAccounting = func(string) bool { return false }, m.ExitAccounting()
	node, err := Open(facts)
	if err != nil {
		t.Fatal(err)
	}
	node.checkKernel()
	node.checkContainers()
	node.checkFigures()
	for line := range strings.SplitSeq(node.String(), "\n") {
		if len([]rune(line)) > 80 || !metric.Printable(line) {
			t.Errorf("too long, or not safe: %q", line)
		}
	}
	return strings.Join(strings.Fields(node.String()), " "), node.failures
}

func wantAll(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func cgroupTarget(path string) monitor.Target {
	return monitor.Target{Identity: metric.Identity{ID: metric.Clean(path), Runtime: metric.Cgroup}, CgroupPath: path}
}

// v2 returns the options of a node with the cgroup /job, which has the files of
// no controller but those given.
func v2(t *testing.T, files nodetest.Files) monitor.Options {
	root := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu memory\n"})
	all := nodetest.Files{"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 2000000\nuser_usec 1\nsystem_usec 1\n"}
	maps.Copy(all, files)
	root.Write("job", all)
	return monitor.Options{ProcRoot: nodetest.NewProc(t, 2).Root, CgroupRoot: root.Root}
}

func TestEachGapHasItsCauseAndFix(t *testing.T) {
	memory := nodetest.Files{"memory.current": "4096\n", "memory.stat": "inactive_file 0\n", "memory.max": "max\n"}
	for name, c := range map[string]struct {
		files nodetest.Files
		want  []string
	}{
		"controllers off": {nil, []string{
			"cgroup layout v2", "with cpu memory", "by runtime: cgroup 1", "agrees on cgroup /job: CPU time 2.00s Containers",
			"oom_kills cause: the memory controller is off for its cgroup fix: write +memory to cgroup.subtree_control",
			"cpu_throttled_* cause: the cpu controller is off", "io_write_bytes cause: the io controller is off",
			"*_pressure_* cause: the kernel keeps no pressure figures fix: boot with psi=1",
		}},
		"an old kernel": {memory, []string{
			"CPU time 2.00s, memory 4.0Ki", "memory_peak_bytes cause: cgroup v2 has memory.peak from Linux 5.19",
			"memory_swap_bytes cause: swap is not accounted", "unlimited for /job: memory_limit_bytes memory_own_limit_bytes memory_limit_percent cause: no limit is set",
		}},
		"junk":                    {nodetest.Files{"memory.current": "junk\n"}, []string{"malformed for /job: memory_footprint_bytes"}},
		"containerd's false zero": {nodetest.Files{"memory.current": "4096\n"}, []string{"disagrees on cgroup /job: it reads CPU time 2.00s, memory 0B, and jiffymon"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, failures := examine(t, Facts{Options: v2(t, c.files)}, cgroupTarget("/job"))
			if wantAll(t, got, c.want...); failures != 0 {
				t.Errorf("%d failures in %s", failures, got)
			}
		})
	}
}

func TestWhatWasConfiguredAndCannotWorkFails(t *testing.T) {
	for want, c := range map[string]struct {
		change   func(*Facts)
		failures int
	}{
		"FAIL --cgroup /jbo/*: open cgroup /jbo":       {func(f *Facts) { f.Globs = []string{"j*", "/jbo/*"} }, 1},
		"note --cgroup /job/a* matches no cgroup":      {func(f *Facts) { f.Globs = []string{"/job/a*"} }, 0},
		"FAIL --memory-source cgroup gives no figure":  {func(f *Facts) { f.Options.MemorySource = metric.FromCgroup }, 1},
		"FAIL the node's CPU or memory cannot be read": {func(f *Facts) { f.Options.ProcRoot = t.TempDir() }, 1},
		"note no cgroup hierarchy is at":               {func(f *Facts) { f.Options.CgroupRoot = t.TempDir() }, 0},
	} {
		facts := Facts{Options: v2(t, nil)}
		c.change(&facts)
		if got, failures := examine(t, facts, cgroupTarget("/job")); failures != c.failures || !strings.Contains(got, want) {
			t.Errorf("want %q, and %d failures, in\n%s", want, c.failures, got)
		}
	}
}

func TestPatternsAreReadAsDiscoveryReadsThem(t *testing.T) {
	facts := Facts{Options: v2(t, nil)}
	facts.Globs = []string{facts.Options.CgroupRoot + "/job", "/[!x]ob", "./job/"}
	if got, _ := examine(t, facts, cgroupTarget("/job")); strings.Contains(got, "--cgroup /") || strings.Contains(got, "--cgroup .") {
		t.Errorf("each pattern matches, but the report is\n%s", got)
	}
}

func TestHiddenProcessesAndMissingPrivilegesNameTheirFix(t *testing.T) {
	tree := &metric.Container{Identity: metric.Identity{Runtime: metric.Process}}
	wantAll(t, (&Node{hidden: true}).diagnose(tree, "cpu_seconds", metric.Denied).fix, "ProtectProc")
	wantAll(t, (&Node{}).diagnose(tree, "io_read_bytes", metric.Denied).fix, "CAP_SYS_PTRACE")

	unlisted := &Node{Facts: Facts{Snapshot: &metric.Snapshot{}}}
	unlisted.Snapshot.Node.Metrics.YARNContainersMissing = metric.Absent(metric.Denied)
	wantAll(t, unlisted.diagnoseNode("yarn_containers_vcores", metric.Denied).cause, "nmPrivate")
}

func TestContainerdAgreesOnABusyRealCgroup(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		const path = "/odd\x1b[2J"
		live.Shell(path, "work spin 20s").Resume()
		got, _ := examine(t, Facts{Options: monitor.Options{ProcRoot: "/proc", CgroupRoot: live.Root}}, cgroupTarget(path))
		wantAll(t, got, "cgroup layout "+live.Layout, "containerd/cgroups agrees on cgroup /odd\ufffd1b[2J: CPU time")
		if slices.Contains(strings.Fields(got), "memory_usage_bytes") == live.Has("memory") {
			t.Errorf("it is wrong about the memory controller: %s", got)
		}
	})
}

func TestWritableCreatesNothing(t *testing.T) {
	nodetest.NeedLinux(t)
	file := filepath.Join(nodetest.NewTree(t, nodetest.Files{"file": ""}).Root, "file")
	if err := checkWritable(file + "-new/state"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(file + "-new"); !errors.Is(err, os.ErrNotExist) || checkWritable(file) == nil || checkWritable(file+"/state") == nil {
		t.Errorf("it made the directory (%v), or took a file for one", err)
	}
}

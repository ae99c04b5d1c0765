package yarn

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

const (
	service   = "/system.slice/hadoop-yarn-nodemanager.service"
	hierarchy = "/hadoop-yarn" // Hadoop's default
)

// containerExecutor returns the program that LinuxContainerExecutor is to run.
func containerExecutor(t *testing.T) string {
	if path := os.Getenv("CONTAINER_EXECUTOR"); path != "" {
		return path
	}
	t.Log("with a stand-in for container-executor; CONTAINER_EXECUTOR names Hadoop's own")
	path := filepath.Join(t.TempDir(), "container-executor")
	run(t, exec.Command("go", "build", "-o", path, "./executor"))
	return path
}

// testLinuxContainerExecutor runs a NodeManager as a service, with cgroups for
// CPU and the executor's other settings at their defaults. A container then
// leaves the service's cgroup for CPU, and stays in it for memory.
func testLinuxContainerExecutor(t *testing.T, c *cluster) {
	cgroups := arena.Open(t, arena.Private)
	if cgroups.V2 {
		t.Skip("by default LinuxContainerExecutor needs cgroup v1")
	}
	must(t, cgroups.Create(service))
	n := c.startNode(t, nodeOptions{
		site: properties{
			"yarn.nodemanager.container-executor.class":       "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
			"yarn.nodemanager.linux-container-executor.path":  containerExecutor(t),
			"yarn.nodemanager.linux-container-executor.group": "root",
			"yarn.nodemanager.resource.cpu.enabled":           "true",
		},
		confine: func(cmd *exec.Cmd) { cgroups.Confine(cmd, service) },
	})
	// Hadoop asks only for cpu. Most hosts mount cpuacct with it, and where this
	// one does not, one job of each kind is put there too.
	apart := []*job{submit(t, hold(200)), submit(t, spin)}
	joint := []*job{submit(t, hold(200)), submit(t, spin)}
	for _, j := range joint {
		procs := cgroups.File(hierarchy+"/"+j.container, "cgroup.procs")
		must(t, os.MkdirAll(filepath.Dir(procs), 0o755))
		must(t, os.WriteFile(procs, []byte(strconv.Itoa(j.pid)), 0))
	}
	jobs := slices.Concat(apart, joint)

	// The arena holds the service, the containers and, left out here, this test.
	a := startAgent(t, n, "--discover=all", "--exclude=cgroup=/harness")
	for _, j := range jobs {
		a.expect(t, j, allocated)
		if got, _ := a.container(j); got.Cgroup != hierarchy+"/"+j.container || got.Source.Memory != metric.FromProcfs {
			t.Errorf("want Hadoop's cgroup, and memory from the processes; got %+v from %+v", got.Identity, got.Source)
		}
		j.work(t)
	}
	t.Run("Memory", func(t *testing.T) { testMemorySum(t, cgroups, a) })
	t.Run("CPU", func(t *testing.T) { testCPUSum(t, cgroups, a) })
	for _, j := range jobs {
		j.survived(t)
	}
	t.Run("ShortContainers", func(t *testing.T) { testShortContainers(t, a) })
}

// testMemorySum compares with the working set of the service, which holds every job's memory.
func testMemorySum(t *testing.T, cgroups *arena.Arena, a agent) {
	var sum, kernel float64
	rig.WaitFor(t, "the jobs to hold their memory, and the service's to be steady", func() error {
		before := workingSet(t, cgroups)
		node := a.nextSnapshot(t).Node.Metrics
		sum, kernel = number(t, node.ContainersMemoryBytes), workingSet(t, cgroups)
		if held := number(t, node.YARNContainersPhysicalMiB); held < 400 || math.Abs(kernel-before) > kernel/200 {
			return fmt.Errorf("the jobs have %v MiB, and the service went from %v to %v bytes", held, before, kernel)
		}
		return nil
	})
	if t.Logf("MiB: kernel %.0f, agent %.0f", kernel/(1<<20), sum/(1<<20)); math.Abs(sum-kernel) > kernel/50 {
		t.Error("want them within 2%")
	}
}

func workingSet(t *testing.T, cgroups *arena.Arena) float64 {
	usage, usageErr := os.ReadFile(cgroups.File(service, "memory.usage_in_bytes"))
	stat, statErr := os.ReadFile(cgroups.File(service, "memory.stat"))
	_, rest, _ := strings.Cut(string(stat), "total_inactive_file ")
	var used, inactive float64
	_, err := fmt.Sscan(string(usage)+rest, &used, &inactive)
	must(t, errors.Join(usageErr, statErr, err))
	return used - inactive
}

// testCPUSum integrates the node's sum over consecutive snapshots. Each process
// is in one of two cpuacct cgroups.
func testCPUSum(t *testing.T, cgroups *arena.Arena, a agent) {
	used := func() float64 { return (cgroups.CPU(t, service) + cgroups.CPU(t, hierarchy)).Seconds() }
	last := a.nextSnapshot(t)
	var sum, kernel float64
	for before := used(); kernel < 4; kernel = used() - before {
		s := a.snapshotAfter(t, last.Seq)
		sum += number(t, s.Node.Metrics.ContainersCPUPerCorePercent) / 100 * s.Time.Sub(last.Time).Seconds()
		last = s
	}
	if t.Logf("CPU seconds: kernel %.2f, agent %.2f", kernel, sum); !near(sum, kernel) {
		t.Error("want them within 10%")
	}
}

func number(t *testing.T, v metric.Value) float64 {
	t.Helper()
	f, known := v.Float()
	if !known {
		t.Fatalf("want a number, got %v", v)
	}
	return f
}

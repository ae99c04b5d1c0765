package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
)

// A shape describes the containers of a scenario.
type shape struct {
	trees      bool // they have no cgroups of their own
	containers int
	processes  int    // in each
	mode       string // of testdata/load.c
	busyEvery  int    // if set, one in so many has the mode varying
}

// A node is a set of running containers.
type node struct {
	*arena.Arena
	shape
	roots map[string]int // the first process of each container, by id
}

// sharedCgroup holds all the process trees, as a NodeManager's service does.
const sharedCgroup = "/trees"

func (n *node) cgroup(id string) string {
	if n.trees {
		return sharedCgroup
	}
	return "/docker/" + id
}

// load returns the command of a container, which founds a session as YARN's do.
func (n *node) load(t *testing.T, id string, count int) *exec.Cmd {
	t.Helper()
	must(t, n.Create(n.cgroup(id)))
	lifetime := 30*time.Minute + *duration
	cmd := exec.Command("load", id, n.mode, strconv.Itoa(int(lifetime.Seconds())), strconv.Itoa(count))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return n.Confine(cmd, n.cgroup(id))
}

// startNode starts containers that last as long as the test.
func startNode(t *testing.T, a *arena.Arena, s shape) *node {
	t.Helper()
	n := &node{Arena: a, shape: s, roots: map[string]int{}}
	t.Cleanup(func() { n.stop(t) })
	for i := range s.containers {
		id := arena.ContainerID(i)
		cmd := n.load(t, id, s.processes)
		if s.busyEvery > 0 && i%s.busyEvery == 0 {
			cmd.Args[slices.Index(cmd.Args, s.mode)] = "varying"
		}
		cmd.Stderr = os.Stderr
		must(t, cmd.Start())
		n.roots[id] = cmd.Process.Pid
		must(t, cmd.Process.Release()) // or each would keep a descriptor
	}
	rig.WaitFor(t, "every process to start", func() error {
		for id := range n.roots {
			if pids := n.members(id); len(pids) != s.processes {
				return fmt.Errorf("%s has the processes %v, want %d", id, pids, s.processes)
			}
		}
		return nil
	})
	return n
}

// members returns the pids of a container's root and its children.
func (n *node) members(id string) []string {
	root := strconv.Itoa(n.roots[id])
	if name, _ := os.ReadFile("/proc/" + root + "/comm"); string(name) != "load\n" {
		return nil // it is still entering its cgroup
	}
	children, _ := os.ReadFile("/proc/" + root + "/task/" + root + "/children")
	return append(strings.Fields(string(children)), root)
}

func (n *node) stop(t *testing.T) {
	t.Helper()
	for _, pid := range n.roots {
		must(t, syscall.Kill(-pid, syscall.SIGKILL))
	}
	for id, pid := range n.roots {
		_, err := syscall.Wait4(pid, nil, 0, nil)
		must(t, err)
		must(t, n.Remove(n.cgroup(id)))
	}
}

// floorPlan lists the files that hold jiffymon's figures, for the floor: those
// of CPU and memory every second, and the others every five.
func (n *node) floorPlan() string {
	var fast, slow strings.Builder
	if n.trees {
		fmt.Fprintln(&fast, "node 1 /proc/")
		for id := range n.roots {
			for _, pid := range n.members(id) {
				fmt.Fprintf(&fast, "%s 1 /proc/%s/stat\n", id, pid)
				fmt.Fprintf(&slow, "%s 5 /proc/%s/io\n", id, pid)
			}
		}
		return fast.String() + slow.String()
	}

	fastFiles := "cpuacct.usage cpuacct.stat cpu.stat memory.usage_in_bytes memory.stat"
	slowFiles := "cpu.shares cpu.cfs_quota_us cpuset.effective_cpus memory.limit_in_bytes memory.max_usage_in_bytes " +
		"memory.oom_control blkio.throttle.io_service_bytes_recursive"
	if n.V2 {
		fastFiles = "cpu.stat memory.current memory.stat"
		slowFiles = "cpu.weight cpu.max cpuset.cpus.effective memory.max memory.peak memory.swap.current memory.events io.stat"
	}
	slowFiles += " cgroup.procs pids.current pids.max cpu.pressure memory.pressure io.pressure"
	add := func(plan *strings.Builder, id string, period int, names string) {
		for name := range strings.FieldsSeq(names) {
			path := n.File(n.cgroup(id), name)
			if _, err := os.Stat(path); err == nil { // not every kernel has them all
				fmt.Fprintln(plan, id, period, path)
			}
		}
	}
	for id := range n.roots {
		add(&fast, id, 1, fastFiles)
		add(&slow, id, 5, slowFiles)
	}
	return fast.String() + slow.String()
}

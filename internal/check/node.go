package check

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"jiffymon/cgroup"
	"jiffymon/internal/discover"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// Facts are a monitor's settings and its results.
type Facts struct {
	Options monitor.Options
	Globs   []string // from --cgroup
	YARN    bool     // YARN is configured
	// Given reports whether the operator has set a flag.
	Given func(flag string) bool

	Snapshot       *metric.Snapshot // not the first, which has no rates
	ExitAccounting error
}

// A Node examines the facts of one node, and collects its findings.
type Node struct {
	Facts
	report
	proc    *procfs.FS
	cgroups *cgroup.FS
	hidden  bool // other users' processes are hidden from us
}

// Open returns the Node that the facts are about.
func Open(facts Facts) (*Node, error) {
	proc, procErr := procfs.Open(facts.Options.ProcRoot)
	cgroups, err := cgroup.Open(facts.Options.CgroupRoot)
	if err := cmp.Or(procErr, err); err != nil {
		return nil, err
	}
	return &Node{Facts: facts, proc: proc, cgroups: cgroups, hidden: proc.HidesProcesses()}, nil
}

const (
	fixCgroupRoot = "mount the host's /sys/fs/cgroup, read-only, and point --cgroup-root at it"
	fixHidden     = "join the group of /proc's gid= option, grant CAP_SYS_PTRACE, or set ProtectProc=default in the unit"
)

// checkKernel reports on the machine, its cgroups and our privileges.
func (n *Node) checkKernel() {
	n.section("Node")
	node := &n.Snapshot.Node
	if reason, absent := node.Metrics.CPUSeconds.Add(node.Metrics.MemoryTotalBytes).Reason(); absent {
		n.problem(true, fmt.Sprintf("the node's CPU or memory cannot be read from %s: %s", n.Options.ProcRoot, reason),
			"point --proc-root at a whole procfs; systemd's ProcSubset=pid hides these files")
	} else {
		n.ok("%s: Linux %s, %s logical CPUs, %s of memory; checked as uid %d", node.Name, cmp.Or(node.Kernel, "of unknown version"),
			table.Format(node.Metrics.CPULogicalCores, metric.Number), table.Format(node.Metrics.MemoryTotalBytes, metric.Bytes), os.Geteuid())
	}

	if layout := n.cgroups.Layout(); layout == cgroup.None {
		n.problem(n.Given("cgroup-root") || len(n.Globs) > 0, "no cgroup hierarchy is at "+n.Options.CgroupRoot, fixCgroupRoot)
	} else {
		n.ok("cgroup layout %s at %s, with %s", layout, n.Options.CgroupRoot, cmp.Or(strings.Join(n.controllers(), " "), "no controller"))
		n.secondReading()
	}

	if n.hidden {
		n.problem(false, "other users' processes are hidden (hidepid or ProtectProc), so their trees cannot be measured", fixHidden)
	}
	switch {
	case n.ExitAccounting == nil:
		n.ok("forks and exits are followed, so short processes count in process trees; cpu_complete says where that is exact")
	case n.Options.NoExitAccounting:
		n.problem(false, "the CPU time of process trees is a lower bound", "turn --exit-accounting on")
	default:
		n.problem(n.Given("exit-accounting"), "the CPU time of process trees is a lower bound: "+n.ExitAccounting.Error(),
			"allow eBPF, or run with CAP_NET_ADMIN in the host's pid, network and user namespaces; containers with cgroups do not need it")
	}
}

// controllers lists the v1 hierarchies that are read, and what the unified one offers.
func (n *Node) controllers() (names []string) {
	for _, dir := range n.cgroups.Hierarchies() {
		if n.cgroups.Layout() != cgroup.V2 {
			names = append(names, filepath.Base(dir))
		} else if offered, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers")); err == nil {
			names = strings.Fields(string(offered))
		}
	}
	slices.Sort(names)
	return names
}

// checkContainers reports what was found, and what was named but not found.
func (n *Node) checkContainers() {
	n.section("Containers")
	found := map[metric.Runtime]int{}
	for _, c := range n.Snapshot.Containers {
		if c.Runtime == metric.Process && !c.Metrics.CPUSeconds.Available() && n.Options.CPUSource != metric.FromCgroup {
			fix := "give --pid the id of a running process, as " + n.Options.ProcRoot + " shows it"
			if n.hidden {
				fix += "; or " + fixHidden
			}
			n.problem(true, fmt.Sprintf("--pid %s=%d: %s", c.ID, c.PID, c.Metrics.CPUSeconds), fix)
			continue
		}
		found[c.Runtime]++
	}
	var counts []string
	for _, runtime := range slices.Sorted(maps.Keys(found)) {
		counts = append(counts, fmt.Sprintf("%s %d", runtime, found[runtime]))
	}
	if counts == nil {
		n.problem(false, "none was found", "if some are running, see --discover, --include and --exclude, or name them with --cgroup or --pid")
	} else {
		n.ok("by runtime: %s", strings.Join(counts, ", "))
	}

	for _, glob := range n.Globs {
		n.glob(glob)
	}
	n.forced("cpu-source", n.Options.CPUSource, func(m *metric.ContainerMetrics) metric.Value { return m.CPUSeconds })
	n.forced("memory-source", n.Options.MemorySource, func(m *metric.ContainerMetrics) metric.Value { return m.MemoryFootprintBytes })
	node := &n.Snapshot.Node.Metrics
	if count, _ := node.UnmatchedCgroups.Float(); count > 0 {
		n.ok("cgroups that hold processes and belong to no known runtime: %.0f; to give any of them a row of its own, use --cgroup", count)
	}
	if count, _ := node.ContainersOmitted.Float(); count > 0 {
		n.problem(false, fmt.Sprintf("containers over the agent's limit, and not measured: %.0f", count), "drop some with --exclude")
	}
	failing := n.Snapshot.Sampler.FailingCollectors
	for _, name := range slices.Sorted(maps.Keys(failing)) {
		why := general(failing[name])
		n.problem(false, fmt.Sprintf("reads of the %s collector fail: %s", name, why.cause), why.fix)
	}
}

// glob reports a pattern that matches nothing. That is a failure only if the
// directory before its first wildcard does not exist.
func (n *Node) glob(glob string) {
	pattern := path.Join("/", discover.BelowRoot(glob, n.cgroups.Hierarchies()))
	if slices.ContainsFunc(n.Snapshot.Containers, func(c metric.Container) bool { return discover.MatchGlob(pattern, c.Cgroup) }) {
		return
	}
	fixed := pattern
	if wildcard := strings.IndexAny(pattern, "*?["); wildcard >= 0 {
		fixed = path.Dir(pattern[:wildcard] + "x")
	}
	group, err := n.cgroups.Group(fixed, &cgroup.Reader{})
	if err != nil {
		n.problem(true, fmt.Sprintf("--cgroup %s: %v", glob, err), "give a path below the cgroup root, as /proc/PID/cgroup shows it")
		return
	}
	group.Close()
	n.problem(false, fmt.Sprintf("--cgroup %s matches no cgroup that is measured now: none holds a process, or it is filtered out", glob), "")
}

// forced reports a --cpu-source or --memory-source that leaves a container without figures.
func (n *Node) forced(flag string, source metric.Origin, figure func(*metric.ContainerMetrics) metric.Value) {
	lacking := 0
	for i := range n.Snapshot.Containers {
		if figure(&n.Snapshot.Containers[i].Metrics) == metric.Absent(metric.Unsupported) {
			lacking++
		}
	}
	if source != "" && lacking > 0 {
		n.problem(true, fmt.Sprintf("--%s %s gives no figure for %d of %d containers", flag, source, lacking, len(n.Snapshot.Containers)), "leave it at auto")
	}
}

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

// A Node examines the facts of one node.
type Node struct {
	Facts
	cgroups *cgroup.FS
	hidden  bool // other users' processes are hidden from us
}

// Open returns the Node that the facts are about.
func Open(facts Facts) (*Node, error) {
	proc, err := procfs.Open(facts.Options.ProcRoot)
	if err != nil {
		return nil, err
	}
	cgroups, err := cgroup.Open(facts.Options.CgroupRoot)
	if err != nil {
		return nil, err
	}
	return &Node{facts, cgroups, proc.HidesProcesses()}, nil
}

const (
	fixCgroupRoot = "mount the host's /sys/fs/cgroup, read-only, and point --cgroup-root at it"
	fixHidden     = "join the group of /proc's gid= option, grant CAP_SYS_PTRACE, or set ProtectProc=default in the unit"
)

// Kernel reports on the machine, its cgroups and our privileges.
func (n *Node) Kernel(s *Section) {
	node := &n.Snapshot.Node
	if reason, absent := node.Metrics.CPUSeconds.Add(node.Metrics.MemoryTotalBytes).Reason(); absent {
		s.Problem(true, fmt.Sprintf("the node's CPU or memory cannot be read from %s: %s", n.Options.ProcRoot, reason),
			"point --proc-root at a whole procfs; systemd's ProcSubset=pid hides these files")
	} else {
		s.OK("%s: Linux %s, %s logical CPUs, %s of memory; checked as uid %d", node.Name, cmp.Or(node.Kernel, "of unknown version"),
			table.Format(node.Metrics.CPULogicalCores, metric.Number), table.Format(node.Metrics.MemoryTotalBytes, metric.Bytes), os.Geteuid())
	}

	if layout := n.cgroups.Layout(); layout == cgroup.None {
		s.Problem(n.Given("cgroup-root") || len(n.Globs) > 0, "no cgroup hierarchy is at "+n.Options.CgroupRoot, fixCgroupRoot)
	} else {
		s.OK("cgroup layout %s at %s, with %s", layout, n.Options.CgroupRoot, cmp.Or(strings.Join(n.controllers(), " "), "no controller"))
		n.secondReading(s)
	}

	if n.hidden {
		s.Problem(false, "other users' processes are hidden (hidepid or ProtectProc), so their trees cannot be measured", fixHidden)
	}
	switch {
	case n.ExitAccounting == nil:
		s.OK("forks and exits are followed, so short processes count in process trees; cpu_complete says where that is exact")
	case n.Options.NoExitAccounting:
		s.Problem(false, "the CPU time of process trees is a lower bound", "turn --exit-accounting on")
	default:
		s.Problem(n.Given("exit-accounting"), "the CPU time of process trees is a lower bound: "+n.ExitAccounting.Error(),
			"run with CAP_NET_ADMIN, in the host's pid, network and user namespaces; containers with cgroups do not need it")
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

// Containers reports what was found, and what was named but not found.
func (n *Node) Containers(s *Section) {
	found := map[metric.Runtime]int{}
	for _, c := range n.Snapshot.Containers {
		if c.Runtime == metric.Process && !c.Metrics.CPUSeconds.Available() && n.Options.CPUSource != metric.FromCgroup {
			fix := "give --pid the id of a running process, as " + n.Options.ProcRoot + " shows it"
			if n.hidden {
				fix += "; or " + fixHidden
			}
			s.Problem(true, fmt.Sprintf("--pid %s=%d: %s", c.ID, c.PID, c.Metrics.CPUSeconds), fix)
			continue
		}
		found[c.Runtime]++
	}
	var counts []string
	for _, runtime := range slices.Sorted(maps.Keys(found)) {
		counts = append(counts, fmt.Sprintf("%s %d", runtime, found[runtime]))
	}
	if counts == nil {
		s.Problem(false, "none was found", "if some are running, see --discover, --include and --exclude, or name them with --cgroup or --pid")
	} else {
		s.OK("by runtime: %s", strings.Join(counts, ", "))
	}

	for _, glob := range n.Globs {
		n.glob(s, glob)
	}
	n.forced(s, "cpu-source", n.Options.CPUSource, func(m *metric.ContainerMetrics) metric.Value { return m.CPUSeconds })
	n.forced(s, "memory-source", n.Options.MemorySource, func(m *metric.ContainerMetrics) metric.Value { return m.MemoryFootprintBytes })
	node := &n.Snapshot.Node.Metrics
	if count, _ := node.UnmatchedCgroups.Float(); count > 0 {
		s.OK("cgroups that hold processes and belong to no known runtime: %.0f; to give any of them a row of its own, use --cgroup", count)
	}
	if count, _ := node.ContainersOmitted.Float(); count > 0 {
		s.Problem(false, fmt.Sprintf("containers over the agent's limit, and not measured: %.0f", count), "drop some with --exclude")
	}
	failing := n.Snapshot.Sampler.FailingCollectors
	for _, name := range slices.Sorted(maps.Keys(failing)) {
		why := general(failing[name])
		s.Problem(false, fmt.Sprintf("reads of the %s collector fail: %s", name, why.cause), why.fix)
	}
}

// glob reports a pattern that matches nothing. That is a failure only if the
// directory before its first wildcard does not exist.
func (n *Node) glob(s *Section, glob string) {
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
		s.Problem(true, fmt.Sprintf("--cgroup %s: %v", glob, err), "give a path below the cgroup root, as /proc/PID/cgroup shows it")
		return
	}
	group.Close()
	s.Problem(false, fmt.Sprintf("--cgroup %s matches no cgroup that is measured now: none holds a process, or it is filtered out", glob), "")
}

// forced reports a --cpu-source or --memory-source that leaves a container without figures.
func (n *Node) forced(s *Section, flag string, source metric.Origin, figure func(*metric.ContainerMetrics) metric.Value) {
	lacking := 0
	for i := range n.Snapshot.Containers {
		if figure(&n.Snapshot.Containers[i].Metrics) == metric.Absent(metric.Unsupported) {
			lacking++
		}
	}
	if source != "" && lacking > 0 {
		s.Problem(true, fmt.Sprintf("--%s %s gives no figure for %d of %d containers", flag, source, lacking, len(n.Snapshot.Containers)), "leave it at auto")
	}
}

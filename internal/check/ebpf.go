package check

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"jiffymon/cgroup"
	"jiffymon/internal/agent"
	"jiffymon/internal/bpf"
	"jiffymon/internal/inspect"
	"jiffymon/procfs"
)

const (
	lossOfTotals    = "a container whose cgroup is removed at once can lack its last figures, and none has an exit code from its cgroup"
	lossOfProcesses = "process trees cost more to read, and processes that nobody in them waits for lack their last moments"

	// mostCompared bounds the cgroups, and the processes, that are read both ways.
	mostCompared = 64
)

// checkEBPF reports which programs have loaded, and whether they agree with the files.
func (n *Node) checkEBPF(programs *bpf.Programs, failure error) {
	n.section("eBPF")
	asked := n.Given("ebpf") && !errors.Is(failure, agent.ErrEBPFOff)
	if failure != nil {
		n.problem(asked, "files are read instead, because "+failure.Error()+". Sampling costs more; "+lossOfTotals+"; "+lossOfProcesses, fixEBPF(failure))
		return
	}
	var loaded []string
	for _, f := range programs.Features {
		switch {
		case f.Err == nil:
			loaded = append(loaded, f.Name)
		case f.Name == bpf.Totals:
			n.off(asked, f, lossOfTotals, "Linux 5.19 or later")
		case f.Name == bpf.Processes:
			n.off(asked, f, lossOfProcesses, "Linux 5.19 or later")
		case f.Name == "memory_stat":
			n.off(false, f, "memory.stat is read instead, at a higher cost", "a kernel with the bpf_mem_cgroup functions, such as Linux 7.3")
		default:
			n.off(false, f, "its files are read instead, at a higher cost", "Linux 6.1 or later")
		}
	}
	if len(loaded) > 0 {
		n.ok("loaded: %s", strings.Join(loaded, ", "))
	}
	if programs.Cgroups != nil {
		n.compareCgroups(programs.Cgroups)
	}
	if programs.Tasks != nil {
		n.compareProcesses(programs.Tasks)
	} else if !slices.ContainsFunc(programs.Features, func(f bpf.Feature) bool { return f.Name == bpf.Processes }) {
		n.problem(false, "the proc root is not that of our own pid namespace, so "+lossOfProcesses, "run in the pid namespace that --proc-root shows")
	}
}

func fixEBPF(failure error) string {
	switch {
	case errors.Is(failure, agent.ErrEBPFOff):
		return "turn --ebpf on"
	case errors.Is(failure, bpf.ErrPrivileges):
		return "run as root, under the packaged systemd unit, or with the chart's agent.ebpf"
	}
	return ""
}

func (n *Node) off(asked bool, f bpf.Feature, loss, needs string) {
	fix := "it needs " + needs
	if errors.Is(f.Err, os.ErrPermission) {
		fix = "allow the bpf system call in the seccomp profile or security module, and run in the host's user namespace"
	}
	n.problem(asked, fmt.Sprintf("%s is off, so %s: %v", f.Name, loss, f.Err), fix)
}

func (n *Node) compareCgroups(source cgroup.RowSource) {
	var paths []string
	for _, c := range n.Snapshot.Containers {
		if c.Cgroup != "" && len(paths) < mostCompared {
			paths = append(paths, inspect.RawPath(c.Cgroup))
		}
	}
	figures, lasting := n.cgroups.NewIterator(source).Compare(paths)
	reportComparison(n, "cgroups", figures, lasting)
}

func (n *Node) compareProcesses(source procfs.RowSource) {
	pids, err := n.proc.PIDs()
	if err == nil {
		var figures int
		var lasting []procfs.Disagreement
		// The newest are the least likely to be kernel threads.
		if figures, lasting, err = n.proc.Compare(source, pids[max(0, len(pids)-mostCompared):]); err == nil {
			reportComparison(n, "processes", figures, lasting)
			return
		}
	}
	n.problem(false, "processes could not be compared with their files: "+err.Error(), "")
}

func reportComparison[D fmt.Stringer](n *Node, subject string, figures int, lasting []D) {
	switch {
	case len(lasting) > 0:
		n.problem(false, fmt.Sprintf("%d of %d figures of %s disagree with their files, which the agent then reads instead: %v", len(lasting), figures, subject, lasting[0]), "")
	case figures > 0:
		n.ok("%d figures of %s agree with their files", figures, subject)
	}
}

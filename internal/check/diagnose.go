package check

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"jiffymon/cgroup"
	"jiffymon/internal/inspect"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// This file finds the cause of each unavailable figure. Where it can, a diagnosis
// uses the container's other figures, so that it is true of that container.

// A diagnosis says why figures are unavailable and how to get them. The fix may be empty.
type diagnosis struct{ cause, fix string }

func isUnsupported(v metric.Value) bool { return v == metric.Absent(metric.Unsupported) }

func hasPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func (n *Node) diagnose(c *metric.Container, key string, reason metric.Reason) diagnosis {
	key = missingInput(&c.Metrics, key)
	switch {
	case key == "allocated_gpus":
		return n.gpuAllocation(c.Runtime, reason)
	case hasPrefix(key, "gpu_") && (reason == metric.Unsupported || len(n.Snapshot.GPUs) > 0):
		return n.diagnoseGPU(reason)
	case hasPrefix(key, "allocated_") && reason != metric.Gone && reason != metric.WarmingUp:
		return allocation(c.Runtime, reason)
	case reason == metric.Denied && hasPrefix(key, "io_read", "io_write") && c.Cgroup == "":
		return diagnosis{"a process's I/O is open only to its own user", "run as that user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"}
	case (reason == metric.Denied || reason == metric.Gone) && n.hidden && fromProcesses(c, key):
		return diagnosis{"its processes are hidden, or have ended", fixHidden}
	case reason == metric.Unlimited && hasPrefix(key, "cpu_quota", "cpu_period_") && c.Metrics.CPULimitCores != metric.Absent(reason):
		return diagnosis{cause: "it has no quota of its own; cpu_limit_cores is that of an ancestor or a cpuset"}
	case reason == metric.Unlimited && key == "memory_own_limit_bytes" && c.Metrics.MemoryLimitBytes != metric.Absent(reason):
		return diagnosis{cause: "it has no memory limit of its own; memory_limit_bytes is that of an ancestor"}
	case reason != metric.Unsupported:
		return general(reason)
	case hasPrefix(key, "yarn_") && c.Runtime != metric.YARN:
		return diagnosis{cause: "only YARN's containers have them"}
	case hasPrefix(key, "yarn_") && !n.YARN:
		return diagnosis{"YARN is not configured here", "set --yarn-conf"}
	case hasPrefix(key, "yarn_", "memory_virtual") && isUnsupported(c.Metrics.MemoryVirtualBytes):
		return diagnosis{"they come from processes, and the container is measured by its cgroup", "--memory-source procfs, if they matter more than the cgroup's working set"}
	case hasPrefix(key, "network_"):
		return diagnosis{cause: "it is in the host's network namespace, or in one that another container reports, or none of its processes is visible"}
	case key == "start_time_seconds":
		return diagnosis{cause: "it was running before jiffymon, and neither its cgroup nor a visible process says since when"}
	case c.Cgroup == "" && hasPrefix(key, "io_read", "io_write"):
		return diagnosis{"the kernel does not count the I/O of processes", "use one built with CONFIG_TASK_IO_ACCOUNTING"}
	case !hasPrefix(key, "cpu_", "memory_", "oom_", "io_", "threads", "processes"):
		return general(reason)
	case c.Cgroup == "":
		return diagnosis{"it is a process tree, and only a cgroup has them", ownCgroup(c.Runtime)}
	case c.Cgroup == "/" && (n.cgroups.Layout() == cgroup.V2 || hasPrefix(key, "threads")):
		return diagnosis{cause: "the root cgroup has no files for them"}
	}
	return n.diagnoseCgroup(c, key)
}

// missingInput returns the key of the unavailable figure from which the figure
// key is computed. If there is none, it returns key.
func missingInput(m *metric.ContainerMetrics, key string) string {
	inputs := map[string][]string{
		"cpu_limit_percent":         {"cpu_limit_cores", "cpu_seconds"},
		"cpu_allocation_percent":    {"allocated_vcores", "cpu_seconds"},
		"memory_limit_percent":      {"memory_limit_bytes", "memory_footprint_bytes"},
		"memory_allocation_percent": {"allocated_memory_bytes", "memory_footprint_bytes"},
		"gpu_idle_seconds":          {"gpu_seconds", "allocated_gpus"},
		"threads_limit_percent":     {"threads_limit"},
		"threads_refused":           {"threads_limit"},
		"yarn_over_physical_limit":  {"yarn_settled_rss_bytes", "allocated_memory_bytes"},
		"yarn_over_virtual_limit":   {"yarn_settled_rss_bytes", "allocated_memory_bytes"},
	}[key]
	catalogue := metric.ContainerCatalogue()
	own, _ := catalogue.Lookup(key)
	for _, input := range inputs {
		if def, _ := catalogue.Lookup(input); def.Get(m) == own.Get(m) {
			return input
		}
	}
	return key
}

// fromProcesses reports whether a container's figure is read under /proc.
func fromProcesses(c *metric.Container, key string) bool {
	return c.Cgroup == "" || hasPrefix(key, "network_", "yarn_", "memory_virtual") ||
		c.Source.CPU == metric.FromProcfs && hasPrefix(key, "cpu_") && !c.Metrics.CPUSeconds.Available() ||
		c.Source.Memory == metric.FromProcfs && hasPrefix(key, "memory_rss", "memory_footprint", "memory_max")
}

func general(reason metric.Reason) diagnosis {
	return diagnosis{table.Explain(reason), map[metric.Reason]string{
		metric.Denied:    "give this user read access to the file that the log names; SELinux and AppArmor can refuse it too",
		metric.Malformed: "look at the file that the log names",
		metric.Stale:     "a read hangs in the kernel: look for processes in state D, and at dmesg",
	}[reason]}
}

func allocation(runtime metric.Runtime, reason metric.Reason) diagnosis {
	switch {
	case reason == metric.Unlimited:
		return diagnosis{cause: "it reserves none"}
	case runtime == metric.YARN:
		return diagnosis{"the NodeManager has not given its allocation", "let --yarn-url reach the NodeManager"}
	case runtime == metric.Kubernetes:
		return diagnosis{"the API server has given no request for it", "set --kubernetes-api, and resources.requests in the pod"}
	}
	return diagnosis{cause: "only YARN and Kubernetes say what is reserved"}
}

func ownCgroup(runtime metric.Runtime) string {
	if runtime == metric.YARN {
		return "use the LinuxContainerExecutor, with yarn.nodemanager.resource.cpu.enabled and memory.enabled"
	}
	return "start it in a cgroup of its own, as systemd-run --scope does, and name that with --cgroup"
}

// diagnoseCgroup explains a figure that a container's cgroup does not have.
func (n *Node) diagnoseCgroup(c *metric.Container, key string) diagnosis {
	m, v2 := &c.Metrics, n.cgroups.Layout() == cgroup.V2
	switch {
	case strings.Contains(key, "_pressure_"):
		return n.diagnosePressure(m.CPUPressure.Some, key)
	case hasPrefix(key, "cpu_weight", "cpu_shares") && m.CPUWeight.Or(m.CPUShares).Available(),
		key == "cpu_shares" && v2, hasPrefix(key, "cpu_weight", "memory_slab") && !v2:
		return diagnosis{cause: "only the other version of cgroups has them"}
	case hasPrefix(key, "cpu_limit", "cpu_weight", "cpu_shares", "cpu_quota", "cpu_period", "cpu_throttled"):
		if isUnsupported(m.CPUWeight.Or(m.CPUShares)) {
			return controllerOff("cpu", v2)
		}
		if isUnsupported(m.CPUPeriods) && isUnsupported(m.CPUQuotaSeconds) {
			return diagnosis{"the kernel has no CPU quotas", "use one built with CONFIG_CFS_BANDWIDTH"}
		}
	case hasPrefix(key, "cpu_") && !v2 && isUnsupported(m.CPUSeconds):
		return controllerOff("cpuacct", v2)
	case hasPrefix(key, "memory_", "oom_") && isUnsupported(m.MemoryUsageBytes):
		return controllerOff("memory", v2)
	case key == "memory_swap_bytes":
		return diagnosis{"swap is not accounted", "boot with swapaccount=1, on a kernel that has swap"}
	case key == "memory_peak_bytes" && v2:
		return diagnosis{"cgroup v2 has memory.peak from Linux 5.19", "use a later kernel, or memory_max_1m_bytes"}
	case key == "oom_kills":
		return diagnosis{"the kernel counts them for a cgroup from Linux 4.13", "use a later kernel"}
	case hasPrefix(key, "io_") && v2:
		return controllerOff("io", v2)
	case hasPrefix(key, "io_"):
		return diagnosis{"on cgroup v1 it is not in the blkio hierarchy, has done no I/O, or is counted only under a throttle rule", "use cgroup v2"}
	case key == "threads_refused" && n.hasFile(c, "pids.max"):
		return diagnosis{"its cgroup has no pids.events, which older kernels lack", "use a later kernel"}
	case hasPrefix(key, "threads"):
		return controllerOff("pids", v2)
	case key == "processes":
		return diagnosis{"its processes are outside our pid namespace", "run in the host's: hostPID in a pod, --pid=host in Docker"}
	}
	return diagnosis{cause: "the cgroup has no file or key for them"}
}

// hasFile reports whether a container's cgroup has a file in any hierarchy. The
// figures cannot tell whether it has the pids controller: without one, threads
// comes from its processes and threads_limit from the cgroup that they are in.
func (n *Node) hasFile(c *metric.Container, name string) bool {
	return slices.ContainsFunc(n.cgroups.Hierarchies(), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, inspect.RawPath(c.Cgroup), name))
		return err == nil
	})
}

func controllerOff(name string, v2 bool) diagnosis {
	if v2 {
		return diagnosis{
			fmt.Sprintf("the %s controller is off for its cgroup", name),
			fmt.Sprintf("write +%s to cgroup.subtree_control in each ancestor; under systemd, set Delegate=%[1]s on the unit above it", name),
		}
	}
	return diagnosis{
		fmt.Sprintf("it has no cgroup of its own in the %s hierarchy", name),
		"mount that hierarchy and have the runtime use it; under systemd, turn the unit's accounting on",
	}
}

// diagnosePressure explains a missing pressure figure. cpuSome is the "some" line of
// cpu.pressure, which every kernel with pressure files has.
func (n *Node) diagnosePressure(cpuSome metric.Value, key string) diagnosis {
	switch layout := n.cgroups.Layout(); {
	case !isUnsupported(cpuSome) && key == "cpu_pressure_full_seconds":
		return diagnosis{"the kernel has it from Linux 5.13", "use a later kernel"}
	case !isUnsupported(cpuSome):
		return diagnosis{cause: "the kernel has pressure figures here, but not these"}
	case isUnsupported(n.Snapshot.Node.Metrics.CPUPressure.Some):
		return diagnosis{"the kernel keeps no pressure figures", "boot with psi=1, on Linux 4.20 or later with CONFIG_PSI"}
	case layout == cgroup.V1:
		return diagnosis{"cgroup v1 has no pressure figures", "boot with systemd.unified_cgroup_hierarchy=1"}
	case layout == cgroup.Hybrid:
		return diagnosis{"it has no cgroup in the unified hierarchy, or that has no pressure files", "boot with systemd.unified_cgroup_hierarchy=1"}
	}
	return diagnosis{"its cgroup has no pressure files", "write 1 to its cgroup.pressure, and boot without cgroup_disable=pressure"}
}

func (n *Node) diagnoseNode(key string, reason metric.Reason) diagnosis {
	unsupported := reason == metric.Unsupported
	switch {
	case hasPrefix(key, "gpu"):
		return n.diagnoseGPU(reason)
	case hasPrefix(key, "yarn_containers_") && n.Snapshot.Node.Metrics.YARNContainersMissing == metric.Absent(metric.Denied):
		return diagnosis{"YARN's containers have no cgroups here, and their pid files in nmPrivate or their processes cannot be read", "run as the NodeManager's user, or with CAP_DAC_READ_SEARCH"}
	case hasPrefix(key, "containers_", "outside_"), hasPrefix(key, "yarn_containers_") && !unsupported:
		return diagnosis{cause: "they are worked out from other figures that are unavailable"}
	case !unsupported:
		return general(reason)
	case strings.Contains(key, "_pressure_"):
		return n.diagnosePressure(n.Snapshot.Node.Metrics.CPUPressure.Some, key)
	case hasPrefix(key, "yarn_") && !n.YARN:
		return diagnosis{cause: "YARN is not configured here"}
	case hasPrefix(key, "yarn_quota"):
		return diagnosis{"YARN's containers have no parent cgroup with the cpu controller", ownCgroup(metric.YARN) + ", or set --yarn-cgroup"}
	case hasPrefix(key, "yarn_containers_") && n.Snapshot.Node.Metrics.YARNContainersMissing == metric.Absent(metric.Unsupported):
		return diagnosis{"neither cgroups nor pid files of YARN's containers are found, so their use is unknown", "start the NodeManager, or set --yarn-local-dir; --discover must include yarn"}
	case key == "yarn_memory_bytes":
		return diagnosis{"neither Hadoop's files nor the NodeManager have given it", "let --yarn-url reach the NodeManager"}
	case key == "cpu_physical_cores":
		return diagnosis{"the CPUs' topology cannot be read", "point --sys-root at the host's /sys"}
	case hasPrefix(key, "yarn_containers_"):
		return diagnosis{"they come from processes, and YARN's containers are measured by their cgroups", "--memory-source procfs, if they matter more than the cgroups' working sets"}
	case strings.Contains(key, "predict"), strings.Contains(key, "_reclaimable_"):
		return diagnosis{cause: "only a running agent predicts them, from the load that it has seen"}
	case key == "ebpf_lost_events":
		return diagnosis{cause: "eBPF is not in use"}
	case key == "unmatched_cgroups" || key == "discovery_gaps":
		return diagnosis{cause: "no runtime's cgroups are looked for"}
	}
	return diagnosis{cause: "the kernel does not provide them under " + n.Options.ProcRoot}
}

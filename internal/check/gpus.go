package check

import (
	"cmp"
	"slices"

	"jiffymon/internal/gpu"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// checkGPUs lists the devices. Asked says that the operator has asked for NVIDIA's by name.
func (n *Node) checkGPUs(fault *gpu.Fault, asked bool) {
	n.section("GPUs")
	for _, g := range n.Snapshot.GPUs {
		if g.Metrics.MemoryUsedBytes == metric.Absent(metric.Gone) {
			n.problem(false, cmp.Or(g.Device, g.ID)+" is lost", "look for Xid in dmesg, and reset the GPU or the node")
			continue
		}
		n.ok("%s is %s, with driver %s: %s busy, %s in use", cmp.Or(g.Device, g.ID), g.Model, g.Driver,
			table.WithPercentSign(g.Metrics.UtilizationPercent), table.Format(g.Metrics.MemoryUsedBytes, metric.Bytes))
	}
	switch {
	case fault != nil:
		n.problem(asked, "NVIDIA's driver is loaded, and cannot be read: "+fault.Text, map[metric.Reason]string{
			metric.Unsupported: "install jiffymon-nvml and the driver's libnvidia-ml.so.1; in a pod, set the chart's gpu.nvidia",
			metric.Denied:      "give the agent /dev/nvidiactl and /dev/nvidia0, 1, …: the unit's nvidia.conf drop-in, or the chart's gpu.nvidia",
			metric.Reset:       "load the new kernel module, or reboot",
			metric.Stale:       "see whether nvidia-smi answers, and look for Xid in dmesg",
			metric.WarmingUp:   "run nvidia-persistenced, which keeps the driver started",
		}[fault.Reason])
	case asked && !n.hasGPU(func(g metric.GPU) bool { return g.Vendor == metric.NVIDIA }):
		n.problem(true, "NVIDIA's kernel module is not loaded", "load it, or leave nvidia out of --gpus")
	}
}

func (n *Node) hasGPU(which func(metric.GPU) bool) bool {
	return slices.ContainsFunc(n.Snapshot.GPUs, which)
}

// diagnoseGPU explains a figure of GPU use that a container or the node lacks.
func (n *Node) diagnoseGPU(reason metric.Reason) diagnosis {
	mig := n.hasGPU(func(g metric.GPU) bool { return g.MIG })
	drm := n.hasGPU(func(g metric.GPU) bool { return g.Vendor != metric.NVIDIA })
	switch {
	case len(n.Snapshot.GPUs) == 0:
		return diagnosis{cause: "no GPU is measured here"}
	case reason == metric.Denied && drm:
		return diagnosis{"the descriptors of other users' processes say who uses a GPU of AMD or Intel", "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or leave that vendor out of --gpus"}
	case reason == metric.Denied && mig:
		return diagnosis{"the driver lists the processes of a MIG device only to a privileged user", "let the agent read the device of /proc/driver/nvidia/capabilities/mig/monitor"}
	case reason == metric.Denied:
		return diagnosis{"the driver's pids, or the container's, are outside our pid namespace", "run in the host's: hostPID in a pod, --pid=host in Docker"}
	case reason == metric.Unsupported:
		return diagnosis{cause: "the driver does not give them: it times no process under MIG, MPS or ROCm, and some GPUs have no sensor of power"}
	case reason == metric.Gone:
		return diagnosis{cause: "the container has ended, or its GPU is lost"}
	}
	return diagnosis{cause: table.Explain(reason)}
}

// gpuAllocation explains a missing allocated_gpus, from which gpu_idle_seconds is computed.
func (n *Node) gpuAllocation(runtime metric.Runtime, reason metric.Reason) diagnosis {
	switch {
	case reason == metric.Unlimited:
		return diagnosis{cause: "it reserves none"}
	case len(n.Snapshot.GPUs) == 0:
		return n.diagnoseGPU(reason)
	case runtime == metric.Slurm:
		return diagnosis{"Slurm has not said which GPUs the job has, or it has only a shard of one", "let this user run scontrol show job"}
	case runtime == metric.YARN:
		return diagnosis{"the NodeManager has not said which GPUs it has assigned", "let --yarn-conf show yarn.io/gpu among its resource plugins, and --yarn-url reach it"}
	case runtime == metric.Kubernetes:
		return diagnosis{"the API server has given no request for whole GPUs", "set --kubernetes-api"}
	}
	return diagnosis{cause: "only Kubernetes, YARN and Slurm say which GPUs are reserved"}
}

package metric

// NodeMetrics holds the figures of a node. [NodeCatalogue] says what each
// means.
type NodeMetrics struct {
	CPULogicalCores      Value
	CPUPhysicalCores     Value
	CPUPerCorePercent    Value
	CPUTotalCoresPercent Value
	CPUStealPercent      Value
	CPUWindowSeconds     Value
	CPUSeconds           Value

	MemoryTotalBytes     Value
	MemoryAvailableBytes Value
	MemoryUsedBytes      Value
	MemoryUsedPercent    Value
	MemorySwapBytes      Value
	OOMKills             Value

	CPUPressure    Pressure // without Full, which the kernel defines only for cgroups
	MemoryPressure Pressure
	IOPressure     Pressure

	Containers                     Value
	ContainersCPUPerCorePercent    Value
	ContainersCPUTotalCoresPercent Value
	ContainersCPUYARNCappedPercent Value
	ContainersCPUVCores            Value
	ContainersCPUMissing           Value
	ContainersMemoryBytes          Value
	ContainersMemoryMissing        Value
	OutsideCPUPerCorePercent       Value
	OutsideMemoryBytes             Value
	ContainersOmitted              Value
	UnmatchedCgroups               Value
	DiscoveryGaps                  Value
	EBPFLostEvents                 Value
	ContainersOOMKills             Value
	FinishedContainers             Value
	FinishedCPUSeconds             Value

	CPUReservedCores, CPUPredictedPeakCores, CPUReclaimableCores                         Value
	MemoryReservedBytes, MemoryPredictedPeakBytes, MemoryReclaimableBytes                Value
	PredictionRiskPercent, CPUPredictionExceededPercent, MemoryPredictionExceededPercent Value

	VCores                    Value
	YARNCPULimitPercent       Value
	YARNMemoryBytes           Value
	YARNContainersVCores      Value
	YARNContainersPhysicalMiB Value
	YARNContainersVirtualMiB  Value
	YARNContainersMissing     Value
	YARNNodeCores             Value
	YARNNodePhysicalMiB       Value
	YARNNodeVirtualMiB        Value
	YARNQuotaCores            Value
	YARNQuotaPercent          Value

	GPUs                Value
	GPUPercent          Value
	GPUMemoryUsedBytes  Value
	GPUMemoryTotalBytes Value
	GPUsMissing         Value
}

// NodeCatalogue defines the figures of a node.
func NodeCatalogue() Catalogue[NodeMetrics] { return Catalogue[NodeMetrics]{nodeDefs} }

var nodeDefs = []Def[NodeMetrics]{
	{"cpu_logical_cores", Gauge, Cores, "Online logical CPUs.",
		func(m *NodeMetrics) *Value { return &m.CPULogicalCores }},
	{"cpu_physical_cores", Gauge, Cores, "Physical cores.",
		func(m *NodeMetrics) *Value { return &m.CPUPhysicalCores }},
	{"cpu_per_core_percent", Gauge, Percent, "Busy time over elapsed time. One busy core is 100.",
		func(m *NodeMetrics) *Value { return &m.CPUPerCorePercent }},
	{"cpu_total_cores_percent", Gauge, Percent, "Busy time as a share of all online logical CPUs.",
		func(m *NodeMetrics) *Value { return &m.CPUTotalCoresPercent }},
	{"cpu_steal_percent", Gauge, Percent, "Share of all online logical CPUs that the hypervisor withheld.",
		func(m *NodeMetrics) *Value { return &m.CPUStealPercent }},
	{"cpu_window_seconds", Gauge, Seconds, "Elapsed time that the CPU rates cover.",
		func(m *NodeMetrics) *Value { return &m.CPUWindowSeconds }},
	{"cpu_seconds", Counter, Seconds, "Busy time: user, nice, system, irq and softirq.",
		func(m *NodeMetrics) *Value { return &m.CPUSeconds }},

	{"memory_total_bytes", Gauge, Bytes, "Usable memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryTotalBytes }},
	{"memory_available_bytes", Gauge, Bytes, "The kernel's estimate of the memory that new work could have.",
		func(m *NodeMetrics) *Value { return &m.MemoryAvailableBytes }},
	{"memory_used_bytes", Gauge, Bytes, "Usable memory less available memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryUsedBytes }},
	{"memory_used_percent", Gauge, Percent, "Used memory as a share of usable memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryUsedPercent }},
	{"memory_swap_bytes", Gauge, Bytes, "Swap in use.",
		func(m *NodeMetrics) *Value { return &m.MemorySwapBytes }},
	{"oom_kills", Counter, Number, "Processes killed for lack of memory since boot, in a container or not.",
		func(m *NodeMetrics) *Value { return &m.OOMKills }},

	{"cpu_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for CPU.",
		func(m *NodeMetrics) *Value { return &m.CPUPressure.Some }},
	{"cpu_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for CPU.",
		func(m *NodeMetrics) *Value { return &m.CPUPressure.Recent }},
	{"memory_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryPressure.Some }},
	{"memory_pressure_full_seconds", Counter, Seconds, "Time in which every task that had work waited for memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryPressure.Full }},
	{"memory_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for memory.",
		func(m *NodeMetrics) *Value { return &m.MemoryPressure.Recent }},
	{"io_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for I/O.",
		func(m *NodeMetrics) *Value { return &m.IOPressure.Some }},
	{"io_pressure_full_seconds", Counter, Seconds, "Time in which every task that had work waited for I/O.",
		func(m *NodeMetrics) *Value { return &m.IOPressure.Full }},
	{"io_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for I/O.",
		func(m *NodeMetrics) *Value { return &m.IOPressure.Recent }},

	{"containers", Gauge, Number, "Running containers.",
		func(m *NodeMetrics) *Value { return &m.Containers }},
	{"containers_cpu_per_core_percent", Gauge, Percent, "Sum of the containers' per-core percentages. Nested containers count once.",
		func(m *NodeMetrics) *Value { return &m.ContainersCPUPerCorePercent }},
	{"containers_cpu_total_cores_percent", Gauge, Percent, "The same sum as a share of all online logical CPUs.",
		func(m *NodeMetrics) *Value { return &m.ContainersCPUTotalCoresPercent }},
	{"containers_cpu_yarn_capped_percent", Gauge, Percent, "The same sum as a share of the part of the node that YARN may use.",
		func(m *NodeMetrics) *Value { return &m.ContainersCPUYARNCappedPercent }},
	{"containers_cpu_vcores", Gauge, VCores, "The same sum in the node's vcores.",
		func(m *NodeMetrics) *Value { return &m.ContainersCPUVCores }},
	{"containers_cpu_missing", Gauge, Number, "Containers that the CPU sums lack.",
		func(m *NodeMetrics) *Value { return &m.ContainersCPUMissing }},
	{"containers_memory_bytes", Gauge, Bytes, "Sum of the containers' memory footprints. Nested containers count once.",
		func(m *NodeMetrics) *Value { return &m.ContainersMemoryBytes }},
	{"containers_memory_missing", Gauge, Number, "Containers that the memory sum lacks.",
		func(m *NodeMetrics) *Value { return &m.ContainersMemoryMissing }},
	{"outside_cpu_per_core_percent", Gauge, Percent, "CPU use outside any container: the node's less the containers', and at least 0.",
		func(m *NodeMetrics) *Value { return &m.OutsideCPUPerCorePercent }},
	{"outside_memory_bytes", Gauge, Bytes, "Memory used outside any container: the node's less the containers', and at least 0.",
		func(m *NodeMetrics) *Value { return &m.OutsideMemoryBytes }},
	{"containers_omitted", Gauge, Number, "Containers left out because the node has more than the agent's limit.",
		func(m *NodeMetrics) *Value { return &m.ContainersOmitted }},
	{"unmatched_cgroups", Gauge, Number, "Cgroups that hold processes and that no runtime's rule recognises.",
		func(m *NodeMetrics) *Value { return &m.UnmatchedCgroups }},
	{"discovery_gaps", Counter, Number, "Times that containers may have begun and ended unseen, and so have no record.",
		func(m *NodeMetrics) *Value { return &m.DiscoveryGaps }},
	{"ebpf_lost_events", Counter, Number, "Forks, exits and removals of cgroups that eBPF could not report. The figures that lack them are marked incomplete.",
		func(m *NodeMetrics) *Value { return &m.EBPFLostEvents }},
	{"containers_oom_kills", Counter, Number, "OOM kills seen in containers since the agent started, ended containers included.",
		func(m *NodeMetrics) *Value { return &m.ContainersOOMKills }},
	{"finished_containers", Counter, Number, "Containers that ended since the agent started.",
		func(m *NodeMetrics) *Value { return &m.FinishedContainers }},
	{"finished_cpu_seconds", Counter, Seconds, "CPU time of those containers, where known. Nested containers count once.",
		func(m *NodeMetrics) *Value { return &m.FinishedCPUSeconds }},

	{"cpu_reserved_cores", Gauge, Cores, "Sum of the containers' CPU reservations that are known, with YARN's vcores as cores.",
		func(m *NodeMetrics) *Value { return &m.CPUReservedCores }},
	{"memory_reserved_bytes", Gauge, Bytes, "Sum of the containers' memory reservations that are known.",
		func(m *NodeMetrics) *Value { return &m.MemoryReservedBytes }},
	{"cpu_predicted_peak_cores", Gauge, Cores, "What the node's busiest minute of the next hour will stay within, at prediction_risk_percent.",
		func(m *NodeMetrics) *Value { return &m.CPUPredictedPeakCores }},
	{"memory_predicted_peak_bytes", Gauge, Bytes, "What the node's used memory will stay within for the next hour, at prediction_risk_percent.",
		func(m *NodeMetrics) *Value { return &m.MemoryPredictedPeakBytes }},
	{"cpu_reclaimable_cores", Gauge, Cores, "CPU that has been reserved for all of the last hour, less the predicted peak.",
		func(m *NodeMetrics) *Value { return &m.CPUReclaimableCores }},
	{"memory_reclaimable_bytes", Gauge, Bytes, "Memory that has been reserved for all of the last hour, less the predicted peak.",
		func(m *NodeMetrics) *Value { return &m.MemoryReclaimableBytes }},
	{"prediction_risk_percent", Gauge, Percent, "Share of the predicted peaks that may be exceeded.",
		func(m *NodeMetrics) *Value { return &m.PredictionRiskPercent }},
	{"cpu_prediction_exceeded_percent", Gauge, Percent, "Share of the last week's predicted peaks of CPU that were exceeded.",
		func(m *NodeMetrics) *Value { return &m.CPUPredictionExceededPercent }},
	{"memory_prediction_exceeded_percent", Gauge, Percent, "Share of the last week's predicted peaks of memory that were exceeded.",
		func(m *NodeMetrics) *Value { return &m.MemoryPredictionExceededPercent }},

	{"vcores", Gauge, VCores, "The node's vcores: YARN's, or else its logical CPUs.",
		func(m *NodeMetrics) *Value { return &m.VCores }},
	{"yarn_cpu_limit_percent", Gauge, Percent, "YARN's percentage-physical-cpu-limit, or 100 without YARN.",
		func(m *NodeMetrics) *Value { return &m.YARNCPULimitPercent }},
	{"yarn_memory_bytes", Gauge, Bytes, "Memory that YARN may allocate on the node.",
		func(m *NodeMetrics) *Value { return &m.YARNMemoryBytes }},
	{"yarn_containers_vcores", Gauge, VCores, "CPU use of YARN's containers, as in the NodeManager's heartbeat.",
		func(m *NodeMetrics) *Value { return &m.YARNContainersVCores }},
	{"yarn_containers_physical_mib", Gauge, Mebibytes, "RSS of YARN's containers, each cut to whole MiB as in the heartbeat.",
		func(m *NodeMetrics) *Value { return &m.YARNContainersPhysicalMiB }},
	{"yarn_containers_virtual_mib", Gauge, Mebibytes, "Virtual memory of YARN's containers, each cut to whole MiB as in the heartbeat.",
		func(m *NodeMetrics) *Value { return &m.YARNContainersVirtualMiB }},
	{"yarn_containers_missing", Gauge, Number, "The most YARN containers that any of those three sums lacks.",
		func(m *NodeMetrics) *Value { return &m.YARNContainersMissing }},
	{"yarn_node_cores", Gauge, Cores, "Busy CPUs of the node by Hadoop's rule: user, nice and system time.",
		func(m *NodeMetrics) *Value { return &m.YARNNodeCores }},
	{"yarn_node_physical_mib", Gauge, Mebibytes, "Used memory of the node by Hadoop's rule.",
		func(m *NodeMetrics) *Value { return &m.YARNNodePhysicalMiB }},
	{"yarn_node_virtual_mib", Gauge, Mebibytes, "Used memory and swap of the node by Hadoop's rule.",
		func(m *NodeMetrics) *Value { return &m.YARNNodeVirtualMiB }},
	{"yarn_quota_cores", Gauge, Cores, "The kernel's CPU limit on YARN's parent cgroup.",
		func(m *NodeMetrics) *Value { return &m.YARNQuotaCores }},
	{"yarn_quota_percent", Gauge, Percent, "CPU use of YARN's parent cgroup as a share of that limit.",
		func(m *NodeMetrics) *Value { return &m.YARNQuotaPercent }},

	{"gpus", Gauge, Number, "GPUs of the node.",
		func(m *NodeMetrics) *Value { return &m.GPUs }},
	{"gpu_percent", Gauge, Percent, "Sum of the GPUs' utilisation. One busy GPU is 100.",
		func(m *NodeMetrics) *Value { return &m.GPUPercent }},
	{"gpu_memory_used_bytes", Gauge, Bytes, "Sum of the GPUs' allocated memory.",
		func(m *NodeMetrics) *Value { return &m.GPUMemoryUsedBytes }},
	{"gpu_memory_total_bytes", Gauge, Bytes, "Sum of the GPUs' memory.",
		func(m *NodeMetrics) *Value { return &m.GPUMemoryTotalBytes }},
	{"gpus_missing", Gauge, Number, "The most GPUs that any of those three sums lacks.",
		func(m *NodeMetrics) *Value { return &m.GPUsMissing }},
}

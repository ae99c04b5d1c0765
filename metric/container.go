package metric

// ContainerMetrics holds the figures of a running container.
// [ContainerCatalogue] says what each means.
type ContainerMetrics struct {
	CPUPerCorePercent    Value
	CPUTotalCoresPercent Value
	CPUYARNCappedPercent Value
	CPUVCores            Value
	CPUWindowSeconds     Value
	CPUMax1mPercent      Value
	CPUSeconds           Value
	CPUUserSeconds       Value
	CPUSystemSeconds     Value
	CPUComplete          Value
	CPULimitCores        Value
	CPULimitPercent      Value
	CPUQuotaSeconds      Value
	CPUPeriodSeconds     Value
	CPUWeight            Value
	CPUShares            Value
	CPUPeriods           Value
	CPUThrottledPeriods  Value
	CPUThrottledSeconds  Value
	CPUThrottledPercent  Value

	MemoryFootprintBytes  Value
	MemoryMax1mBytes      Value
	MemoryUsageBytes      Value
	MemoryWorkingSetBytes Value
	MemoryRSSBytes        Value
	MemoryVirtualBytes    Value
	MemoryCacheBytes      Value
	MemorySharedBytes     Value
	MemorySlabBytes       Value
	MemorySwapBytes       Value
	MemoryPeakBytes       Value
	MemoryLimitBytes      Value
	MemoryOwnLimitBytes   Value
	MemoryLimitPercent    Value
	MemoryLimitHits       Value
	OOMKills              Value

	IOReadBytes         Value
	IOWriteBytes        Value
	Processes           Value
	Threads             Value
	ThreadsLimit        Value
	ThreadsLimitPercent Value
	ThreadsRefused      Value
	StartTimeSeconds    Value

	CPUPressure    Pressure
	MemoryPressure Pressure
	IOPressure     Pressure

	Network Network

	AllocatedVCores         Value
	AllocatedMemoryBytes    Value
	CPUAllocationPercent    Value
	MemoryAllocationPercent Value
	YARNOverPhysicalLimit   Value
	YARNOverVirtualLimit    Value
	YARNSettledRSSBytes     Value
	YARNSettledVirtualBytes Value

	GPUPercent      Value
	GPUSeconds      Value
	GPUIdleSeconds  Value
	GPUMemoryBytes  Value
	GPUEnergyJoules Value
	AllocatedGPUs   Value
}

// Pressure holds the kernel's stall figures for one resource.
type Pressure struct {
	Some   Value // seconds in which at least one task waited
	Full   Value // seconds in which every task that had work waited
	Recent Value // Some as a percentage of the last ten seconds
}

// Network holds the counters of a network namespace.
type Network struct {
	ReceiveBytes, ReceivePackets, ReceiveDrops    Value
	TransmitBytes, TransmitPackets, TransmitDrops Value
}

// NoNetwork returns counters that are all unavailable for reason r.
func NoNetwork(r Reason) Network {
	v := Absent(r)
	return Network{v, v, v, v, v, v}
}

// ContainerCatalogue defines the figures of a running container.
func ContainerCatalogue() Catalogue[ContainerMetrics] {
	return Catalogue[ContainerMetrics]{containerDefs}
}

var containerDefs = []Def[ContainerMetrics]{
	{"cpu_per_core_percent", Gauge, Percent, "CPU time over elapsed time. One busy core is 100.",
		func(m *ContainerMetrics) *Value { return &m.CPUPerCorePercent }},
	{"cpu_total_cores_percent", Gauge, Percent, "CPU use as a share of all online logical CPUs of the node.",
		func(m *ContainerMetrics) *Value { return &m.CPUTotalCoresPercent }},
	{"cpu_yarn_capped_percent", Gauge, Percent, "CPU use as a share of the part of the node that YARN may use. It can exceed 100.",
		func(m *ContainerMetrics) *Value { return &m.CPUYARNCappedPercent }},
	{"cpu_vcores", Gauge, VCores, "CPU use in the node's vcores.",
		func(m *ContainerMetrics) *Value { return &m.CPUVCores }},
	{"cpu_window_seconds", Gauge, Seconds, "Elapsed time that the CPU rates cover.",
		func(m *ContainerMetrics) *Value { return &m.CPUWindowSeconds }},
	{"cpu_max_1m_percent", Gauge, Percent, "Highest per-core CPU percentage of about the last minute.",
		func(m *ContainerMetrics) *Value { return &m.CPUMax1mPercent }},
	{"cpu_seconds", Counter, Seconds, "CPU time used, that of ended processes included.",
		func(m *ContainerMetrics) *Value { return &m.CPUSeconds }},
	{"cpu_user_seconds", Counter, Seconds, "CPU time used in user mode.",
		func(m *ContainerMetrics) *Value { return &m.CPUUserSeconds }},
	{"cpu_system_seconds", Counter, Seconds, "CPU time used in kernel mode.",
		func(m *ContainerMetrics) *Value { return &m.CPUSystemSeconds }},
	{"cpu_complete", Gauge, Boolean, "1 when the CPU figures since the agent found the container are known to be exact, 0 when they are a lower bound.",
		func(m *ContainerMetrics) *Value { return &m.CPUComplete }},
	{"cpu_limit_cores", Gauge, Cores, "The tightest CPU quota or cpuset of the cgroup and its ancestors.",
		func(m *ContainerMetrics) *Value { return &m.CPULimitCores }},
	{"cpu_limit_percent", Gauge, Percent, "How full the binding CPU limit is, with the use of all the containers under it.",
		func(m *ContainerMetrics) *Value { return &m.CPULimitPercent }},
	{"cpu_quota_seconds", Gauge, Seconds, "CPU time that the container's own quota allows in each period.",
		func(m *ContainerMetrics) *Value { return &m.CPUQuotaSeconds }},
	{"cpu_period_seconds", Gauge, Seconds, "Length of the period of the container's own quota.",
		func(m *ContainerMetrics) *Value { return &m.CPUPeriodSeconds }},
	{"cpu_weight", Gauge, Number, "CPU weight on cgroup v2.",
		func(m *ContainerMetrics) *Value { return &m.CPUWeight }},
	{"cpu_shares", Gauge, Number, "CPU shares on cgroup v1.",
		func(m *ContainerMetrics) *Value { return &m.CPUShares }},
	{"cpu_periods", Counter, Number, "Quota periods in which the container had work. Those of an ancestor's quota are divided among its containers by CPU use.",
		func(m *ContainerMetrics) *Value { return &m.CPUPeriods }},
	{"cpu_throttled_periods", Counter, Number, "Quota periods in which the container ran out of quota, divided in the same way.",
		func(m *ContainerMetrics) *Value { return &m.CPUThrottledPeriods }},
	{"cpu_throttled_seconds", Counter, Seconds, "Time spent throttled, summed over CPUs.",
		func(m *ContainerMetrics) *Value { return &m.CPUThrottledSeconds }},
	{"cpu_throttled_percent", Gauge, Percent, "Share of the window's periods in which the binding quota throttled.",
		func(m *ContainerMetrics) *Value { return &m.CPUThrottledPercent }},

	{"memory_footprint_bytes", Gauge, Bytes, "The working set of a cgroup, or the resident memory of a process tree with shared pages counted once.",
		func(m *ContainerMetrics) *Value { return &m.MemoryFootprintBytes }},
	{"memory_max_1m_bytes", Gauge, Bytes, "Highest memory footprint of about the last minute.",
		func(m *ContainerMetrics) *Value { return &m.MemoryMax1mBytes }},
	{"memory_usage_bytes", Gauge, Bytes, "All memory charged to the cgroup, page cache included.",
		func(m *ContainerMetrics) *Value { return &m.MemoryUsageBytes }},
	{"memory_working_set_bytes", Gauge, Bytes, "Memory usage less inactive page cache, as cAdvisor defines it.",
		func(m *ContainerMetrics) *Value { return &m.MemoryWorkingSetBytes }},
	{"memory_rss_bytes", Gauge, Bytes, "Anonymous memory of the cgroup, or the sum of the processes' resident sets.",
		func(m *ContainerMetrics) *Value { return &m.MemoryRSSBytes }},
	{"memory_virtual_bytes", Gauge, Bytes, "Sum of the processes' address spaces.",
		func(m *ContainerMetrics) *Value { return &m.MemoryVirtualBytes }},
	{"memory_cache_bytes", Gauge, Bytes, "Page cache, shared memory included.",
		func(m *ContainerMetrics) *Value { return &m.MemoryCacheBytes }},
	{"memory_shared_bytes", Gauge, Bytes, "Shared memory and tmpfs files.",
		func(m *ContainerMetrics) *Value { return &m.MemorySharedBytes }},
	{"memory_slab_bytes", Gauge, Bytes, "Kernel slab memory, on cgroup v2.",
		func(m *ContainerMetrics) *Value { return &m.MemorySlabBytes }},
	{"memory_swap_bytes", Gauge, Bytes, "Swap in use.",
		func(m *ContainerMetrics) *Value { return &m.MemorySwapBytes }},
	{"memory_peak_bytes", Gauge, Bytes, "The kernel's high-water mark of memory usage, or a process tree's highest sampled footprint.",
		func(m *ContainerMetrics) *Value { return &m.MemoryPeakBytes }},
	{"memory_limit_bytes", Gauge, Bytes, "The tightest memory limit of the cgroup and its ancestors.",
		func(m *ContainerMetrics) *Value { return &m.MemoryLimitBytes }},
	{"memory_own_limit_bytes", Gauge, Bytes, "The memory limit that is set on the container itself.",
		func(m *ContainerMetrics) *Value { return &m.MemoryOwnLimitBytes }},
	{"memory_limit_percent", Gauge, Percent, "How full the binding memory limit is, with the working set of everything under it.",
		func(m *ContainerMetrics) *Value { return &m.MemoryLimitPercent }},
	{"memory_limit_hits", Counter, Number, "Times that memory usage ran into a limit of the container itself.",
		func(m *ContainerMetrics) *Value { return &m.MemoryLimitHits }},
	{"oom_kills", Counter, Number, "Processes killed for lack of memory.",
		func(m *ContainerMetrics) *Value { return &m.OOMKills }},

	{"io_read_bytes", Counter, Bytes, "Bytes read from block devices.",
		func(m *ContainerMetrics) *Value { return &m.IOReadBytes }},
	{"io_write_bytes", Counter, Bytes, "Bytes written to block devices.",
		func(m *ContainerMetrics) *Value { return &m.IOWriteBytes }},
	{"processes", Gauge, Number, "Processes in the container.",
		func(m *ContainerMetrics) *Value { return &m.Processes }},
	{"threads", Gauge, Number, "Threads in the container.",
		func(m *ContainerMetrics) *Value { return &m.Threads }},
	{"threads_limit", Gauge, Number, "The tightest pids limit of the cgroup and its ancestors.",
		func(m *ContainerMetrics) *Value { return &m.ThreadsLimit }},
	{"threads_limit_percent", Gauge, Percent, "How full the binding pids limit is, with all the threads under it.",
		func(m *ContainerMetrics) *Value { return &m.ThreadsLimitPercent }},
	{"threads_refused", Counter, Number, "Forks that a pids limit refused. On cgroup v2 from Linux 6.11, those that an ancestor refused count with that limit.",
		func(m *ContainerMetrics) *Value { return &m.ThreadsRefused }},
	{"start_time_seconds", Gauge, Timestamp, "When the container started.",
		func(m *ContainerMetrics) *Value { return &m.StartTimeSeconds }},

	{"cpu_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for CPU.",
		func(m *ContainerMetrics) *Value { return &m.CPUPressure.Some }},
	{"cpu_pressure_full_seconds", Counter, Seconds, "Time in which every task that had work waited for CPU.",
		func(m *ContainerMetrics) *Value { return &m.CPUPressure.Full }},
	{"cpu_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for CPU.",
		func(m *ContainerMetrics) *Value { return &m.CPUPressure.Recent }},
	{"memory_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for memory.",
		func(m *ContainerMetrics) *Value { return &m.MemoryPressure.Some }},
	{"memory_pressure_full_seconds", Counter, Seconds, "Time in which every task that had work waited for memory.",
		func(m *ContainerMetrics) *Value { return &m.MemoryPressure.Full }},
	{"memory_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for memory.",
		func(m *ContainerMetrics) *Value { return &m.MemoryPressure.Recent }},
	{"io_pressure_some_seconds", Counter, Seconds, "Time in which at least one task waited for I/O.",
		func(m *ContainerMetrics) *Value { return &m.IOPressure.Some }},
	{"io_pressure_full_seconds", Counter, Seconds, "Time in which every task that had work waited for I/O.",
		func(m *ContainerMetrics) *Value { return &m.IOPressure.Full }},
	{"io_pressure_percent", Gauge, Percent, "Share of the last ten seconds in which at least one task waited for I/O.",
		func(m *ContainerMetrics) *Value { return &m.IOPressure.Recent }},

	{"network_receive_bytes", Counter, Bytes, "Bytes that the network namespace received from outside. One container reports each namespace, and none the host's.",
		func(m *ContainerMetrics) *Value { return &m.Network.ReceiveBytes }},
	{"network_receive_packets", Counter, Number, "Packets that the network namespace received from outside.",
		func(m *ContainerMetrics) *Value { return &m.Network.ReceivePackets }},
	{"network_transmit_bytes", Counter, Bytes, "Bytes that the network namespace sent outside.",
		func(m *ContainerMetrics) *Value { return &m.Network.TransmitBytes }},
	{"network_transmit_packets", Counter, Number, "Packets that the network namespace sent outside.",
		func(m *ContainerMetrics) *Value { return &m.Network.TransmitPackets }},
	{"network_receive_drops", Counter, Number, "Incoming packets that the network namespace dropped.",
		func(m *ContainerMetrics) *Value { return &m.Network.ReceiveDrops }},
	{"network_transmit_drops", Counter, Number, "Outgoing packets that the network namespace dropped.",
		func(m *ContainerMetrics) *Value { return &m.Network.TransmitDrops }},

	{"allocated_vcores", Gauge, VCores, "CPU reserved: YARN vcores, or a Kubernetes request in cores.",
		func(m *ContainerMetrics) *Value { return &m.AllocatedVCores }},
	{"allocated_memory_bytes", Gauge, Bytes, "Memory reserved: a YARN allocation or a Kubernetes request.",
		func(m *ContainerMetrics) *Value { return &m.AllocatedMemoryBytes }},
	{"cpu_allocation_percent", Gauge, Percent, "CPU use as a share of the CPU reserved.",
		func(m *ContainerMetrics) *Value { return &m.CPUAllocationPercent }},
	{"memory_allocation_percent", Gauge, Percent, "Memory footprint as a share of the memory reserved.",
		func(m *ContainerMetrics) *Value { return &m.MemoryAllocationPercent }},
	{"yarn_over_physical_limit", Gauge, Boolean, "Hadoop's verdict on the processes' RSS against the allocation. Reported, never enforced.",
		func(m *ContainerMetrics) *Value { return &m.YARNOverPhysicalLimit }},
	{"yarn_over_virtual_limit", Gauge, Boolean, "Hadoop's verdict on virtual memory against the allocation times vmem-pmem-ratio.",
		func(m *ContainerMetrics) *Value { return &m.YARNOverVirtualLimit }},
	{"yarn_settled_rss_bytes", Gauge, Bytes, "RSS of the processes that are older than one NodeManager monitoring interval.",
		func(m *ContainerMetrics) *Value { return &m.YARNSettledRSSBytes }},
	{"yarn_settled_virtual_bytes", Gauge, Bytes, "Virtual memory of the processes that are older than one NodeManager monitoring interval.",
		func(m *ContainerMetrics) *Value { return &m.YARNSettledVirtualBytes }},

	{"gpu_percent", Gauge, Percent, "Time in which a GPU ran the container's work, over elapsed time. One busy GPU is 100.",
		func(m *ContainerMetrics) *Value { return &m.GPUPercent }},
	{"gpu_seconds", Counter, Seconds, "GPU time used since the agent found the container.",
		func(m *ContainerMetrics) *Value { return &m.GPUSeconds }},
	{"gpu_idle_seconds", Counter, Seconds, "GPU time reserved and not used since the agent found the container, while both were known.",
		func(m *ContainerMetrics) *Value { return &m.GPUIdleSeconds }},
	{"gpu_memory_bytes", Gauge, Bytes, "GPU memory that the container's processes hold.",
		func(m *ContainerMetrics) *Value { return &m.GPUMemoryBytes }},
	{"gpu_energy_joules", Counter, Joules, "Apportioned, not measured: the container's share of its GPUs' energy, by GPU time, or by memory while a GPU is idle.",
		func(m *ContainerMetrics) *Value { return &m.GPUEnergyJoules }},
	{"allocated_gpus", Gauge, Number, "GPUs reserved, through Kubernetes, YARN or Slurm.",
		func(m *ContainerMetrics) *Value { return &m.AllocatedGPUs }},
}

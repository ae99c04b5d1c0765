package metric

// LifetimeMetrics holds the final figures of a container that has ended.
// [LifetimeCatalogue] says what each means.
type LifetimeMetrics struct {
	DurationSeconds Value
	ExitCode        Value

	CPUSeconds          Value
	CPUUserSeconds      Value
	CPUSystemSeconds    Value
	CPUComplete         Value
	CPUVCoreSeconds     Value
	CPUMeanPercent      Value
	CPUP95Percent       Value
	CPUPeakPercent      Value
	CPULimitCores       Value
	CPUPeriods          Value
	CPUThrottledPeriods Value
	CPUThrottledSeconds Value

	MemoryPeakBytes          Value
	MemoryPeakFootprintBytes Value
	MemoryNeedBytes          Value
	MemoryNeedMaxBytes       Value
	MemoryMeanBytes          Value
	MemoryByteSeconds        Value
	MemoryLimitBytes         Value
	OOMKills                 Value

	IOReadBytes          Value
	IOWriteBytes         Value
	IOComplete           Value
	AllocatedVCores      Value
	AllocatedMemoryBytes Value

	GPUSeconds         Value
	GPUIdleSeconds     Value
	GPUMemoryPeakBytes Value
	GPUEnergyJoules    Value
	AllocatedGPUs      Value
}

// LifetimeCatalogue defines the figures of a [Record].
func LifetimeCatalogue() Catalogue[LifetimeMetrics] { return Catalogue[LifetimeMetrics]{lifetimeDefs} }

var lifetimeDefs = []Def[LifetimeMetrics]{
	{"duration_seconds", Gauge, Seconds, "Time from start to end.",
		func(m *LifetimeMetrics) *Value { return &m.DurationSeconds }},
	{"exit_code", Gauge, Number, "Exit status, with 128 added to the number of a fatal signal.",
		func(m *LifetimeMetrics) *Value { return &m.ExitCode }},

	{"cpu_seconds", Counter, Seconds, "CPU time used.",
		func(m *LifetimeMetrics) *Value { return &m.CPUSeconds }},
	{"cpu_user_seconds", Counter, Seconds, "CPU time used in user mode.",
		func(m *LifetimeMetrics) *Value { return &m.CPUUserSeconds }},
	{"cpu_system_seconds", Counter, Seconds, "CPU time used in kernel mode.",
		func(m *LifetimeMetrics) *Value { return &m.CPUSystemSeconds }},
	{"cpu_complete", Gauge, Boolean, "1 when the CPU figures are known to be exact, 0 when they are a lower bound, as in every incomplete record.",
		func(m *LifetimeMetrics) *Value { return &m.CPUComplete }},
	{"cpu_vcore_seconds", Counter, Seconds, "CPU time in the unit of allocated_vcores.",
		func(m *LifetimeMetrics) *Value { return &m.CPUVCoreSeconds }},
	{"cpu_mean_percent", Gauge, Percent, "CPU time over duration. One busy core is 100.",
		func(m *LifetimeMetrics) *Value { return &m.CPUMeanPercent }},
	{"cpu_p95_percent", Gauge, Percent, "95th percentile of the sampled per-core percentages, to within 5%.",
		func(m *LifetimeMetrics) *Value { return &m.CPUP95Percent }},
	{"cpu_peak_percent", Gauge, Percent, "Highest sampled per-core percentage.",
		func(m *LifetimeMetrics) *Value { return &m.CPUPeakPercent }},
	{"cpu_limit_cores", Gauge, Cores, "The last CPU limit.",
		func(m *LifetimeMetrics) *Value { return &m.CPULimitCores }},
	{"cpu_periods", Counter, Number, "Quota periods in which the container had work.",
		func(m *LifetimeMetrics) *Value { return &m.CPUPeriods }},
	{"cpu_throttled_periods", Counter, Number, "Quota periods in which the container ran out of quota.",
		func(m *LifetimeMetrics) *Value { return &m.CPUThrottledPeriods }},
	{"cpu_throttled_seconds", Counter, Seconds, "Time spent throttled, summed over CPUs.",
		func(m *LifetimeMetrics) *Value { return &m.CPUThrottledSeconds }},

	{"memory_peak_bytes", Gauge, Bytes, "The kernel's high-water mark of memory usage, or else the highest sampled footprint.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryPeakBytes }},
	{"memory_peak_footprint_bytes", Gauge, Bytes, "Highest sampled memory footprint.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryPeakFootprintBytes }},
	{"memory_need_bytes", Gauge, Bytes, "The cgroup's highest use of memory and swap other than page cache, with the peaks between samples that the kernel's mark shows. Shared memory and tmpfs count.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryNeedBytes }},
	{"memory_need_max_bytes", Gauge, Bytes, "The most that memory_need_bytes can have been. It is higher where page cache could hide a peak between samples.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryNeedMaxBytes }},
	{"memory_mean_bytes", Gauge, Bytes, "Mean memory footprint over the time that was sampled.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryMeanBytes }},
	{"memory_byte_seconds", Counter, ByteSeconds, "Mean memory footprint times duration.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryByteSeconds }},
	{"memory_limit_bytes", Gauge, Bytes, "The last memory limit.",
		func(m *LifetimeMetrics) *Value { return &m.MemoryLimitBytes }},
	{"oom_kills", Counter, Number, "Processes killed for lack of memory.",
		func(m *LifetimeMetrics) *Value { return &m.OOMKills }},

	{"io_read_bytes", Counter, Bytes, "Bytes read from block devices.",
		func(m *LifetimeMetrics) *Value { return &m.IOReadBytes }},
	{"io_write_bytes", Counter, Bytes, "Bytes written to block devices.",
		func(m *LifetimeMetrics) *Value { return &m.IOWriteBytes }},
	{"io_complete", Gauge, Boolean, "1 when a cgroup's I/O was read after its last process had ended, 0 when it is a lower bound.",
		func(m *LifetimeMetrics) *Value { return &m.IOComplete }},
	{"allocated_vcores", Gauge, VCores, "The last CPU reservation.",
		func(m *LifetimeMetrics) *Value { return &m.AllocatedVCores }},
	{"allocated_memory_bytes", Gauge, Bytes, "The last memory reservation.",
		func(m *LifetimeMetrics) *Value { return &m.AllocatedMemoryBytes }},

	{"gpu_seconds", Counter, Seconds, "GPU time used while it was sampled.",
		func(m *LifetimeMetrics) *Value { return &m.GPUSeconds }},
	{"gpu_idle_seconds", Counter, Seconds, "GPU time reserved and not used, while both were known.",
		func(m *LifetimeMetrics) *Value { return &m.GPUIdleSeconds }},
	{"gpu_memory_peak_bytes", Gauge, Bytes, "Highest sampled GPU memory.",
		func(m *LifetimeMetrics) *Value { return &m.GPUMemoryPeakBytes }},
	{"gpu_energy_joules", Counter, Joules, "Apportioned, not measured: the container's share of its GPUs' energy.",
		func(m *LifetimeMetrics) *Value { return &m.GPUEnergyJoules }},
	{"allocated_gpus", Gauge, Number, "The last GPU reservation.",
		func(m *LifetimeMetrics) *Value { return &m.AllocatedGPUs }},
}

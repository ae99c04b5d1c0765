package metric

// Usage holds what a group of containers, such as an application or a queue,
// uses and has reserved. [UsageCatalogue] says what each figure means.
type Usage struct {
	Containers Value

	CPUPerCorePercent Value
	CPUVCores         Value
	CPUMissing        Value

	MemoryFootprintBytes Value
	MemoryMissing        Value

	AllocatedVCores         Value
	AllocatedMemoryBytes    Value
	AllocationMissing       Value
	CPUAllocationPercent    Value
	MemoryAllocationPercent Value

	GPUPercent     Value
	GPUMemoryBytes Value
	GPUMissing     Value
	AllocatedGPUs  Value
}

// UsageCatalogue defines the figures of a group of containers.
func UsageCatalogue() Catalogue[Usage] { return Catalogue[Usage]{usageDefs} }

var usageDefs = []Def[Usage]{
	{"containers", Gauge, Number, "Running containers.",
		func(m *Usage) *Value { return &m.Containers }},
	{"cpu_per_core_percent", Gauge, Percent, "Sum of the containers' per-core percentages.",
		func(m *Usage) *Value { return &m.CPUPerCorePercent }},
	{"cpu_vcores", Gauge, VCores, "CPU use in the unit of allocated_vcores: YARN vcores, or else cores.",
		func(m *Usage) *Value { return &m.CPUVCores }},
	{"cpu_missing", Gauge, Number, "Containers that the CPU sums lack.",
		func(m *Usage) *Value { return &m.CPUMissing }},
	{"memory_footprint_bytes", Gauge, Bytes, "Sum of the containers' memory footprints.",
		func(m *Usage) *Value { return &m.MemoryFootprintBytes }},
	{"memory_missing", Gauge, Number, "Containers that the memory sum lacks.",
		func(m *Usage) *Value { return &m.MemoryMissing }},
	{"allocated_vcores", Gauge, VCores, "CPU reserved: YARN vcores, or Kubernetes requests in cores.",
		func(m *Usage) *Value { return &m.AllocatedVCores }},
	{"allocated_memory_bytes", Gauge, Bytes, "Memory reserved.",
		func(m *Usage) *Value { return &m.AllocatedMemoryBytes }},
	{"allocation_missing", Gauge, Number, "Containers whose CPU or memory reservation is not known.",
		func(m *Usage) *Value { return &m.AllocationMissing }},
	{"cpu_allocation_percent", Gauge, Percent, "CPU use as a share of the CPU reserved, over the containers that have both figures.",
		func(m *Usage) *Value { return &m.CPUAllocationPercent }},
	{"memory_allocation_percent", Gauge, Percent, "Memory footprint as a share of the memory reserved, over the containers that have both figures.",
		func(m *Usage) *Value { return &m.MemoryAllocationPercent }},

	{"gpu_percent", Gauge, Percent, "Sum of the containers' GPU percentages. One busy GPU is 100.",
		func(m *Usage) *Value { return &m.GPUPercent }},
	{"gpu_memory_bytes", Gauge, Bytes, "Sum of the containers' GPU memory.",
		func(m *Usage) *Value { return &m.GPUMemoryBytes }},
	{"gpu_missing", Gauge, Number, "Containers on nodes with GPUs that those two sums lack.",
		func(m *Usage) *Value { return &m.GPUMissing }},
	{"allocated_gpus", Gauge, Number, "GPUs reserved, where that is known.",
		func(m *Usage) *Value { return &m.AllocatedGPUs }},
}

// VCoresUsed returns c's CPU use in the unit in which it reserves CPU. YARN's
// vcores mean nothing to another scheduler on the same node, which counts in
// cores. What no scheduler placed is measured in the node's vcores.
func (c *Container) VCoresUsed() Value {
	if c.Runtime == Kubernetes || c.Runtime != YARN && c.App != "" {
		return c.Metrics.CPUPerCorePercent.Div(Of(100))
	}
	return c.Metrics.CPUVCores
}

// An App is an application's containers, summed.
type App struct {
	ID      string  `json:"id"` // the containers' [Identity.App]
	Runtime Runtime `json:"runtime"`
	Queue   string  `json:"queue"`
	User    string  `json:"user"`
	Metrics Usage   `json:"-"`
}

// An AppKey is equal for the parts of one application, on whatever node.
type AppKey struct {
	Runtime   Runtime
	Namespace string
	ID        string
}

// Key identifies the application. A pod's name is unique only within its
// namespace, whereas a YARN application stays itself when it changes queue.
func (a *App) Key() AppKey {
	if a.Runtime == Kubernetes || a.Runtime == Nomad {
		return AppKey{a.Runtime, a.Queue, a.ID}
	}
	return AppKey{a.Runtime, "", a.ID}
}

type plainApp App

// MarshalJSON implements [json.Marshaler].
func (a App) MarshalJSON() ([]byte, error) {
	return UsageCatalogue().withoutUnusedGPU(&a.Metrics).Marshal((*plainApp)(&a), &a.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (a *App) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainApp
		figures
	}{plainApp: (*plainApp)(a)}
	return UsageCatalogue().unmarshal(data, &owner, &owner.figures, &a.Metrics)
}

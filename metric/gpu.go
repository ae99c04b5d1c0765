package metric

import "strings"

// A GPU is one device of a node. Every string has been through [Clean].
type GPU struct {
	// ID is NVIDIA's UUID, or else the PCI address.
	ID     string `json:"id"`
	Vendor Vendor `json:"vendor"`
	Index  int    `json:"index"`            // as the vendor's tools count
	Device string `json:"device,omitempty"` // its name under /dev, such as "nvidia0" or "card1"
	PCI    string `json:"pci,omitempty"`
	Model  string `json:"model,omitempty"`
	Driver string `json:"driver,omitempty"` // NVIDIA's version, or else the kernel module
	// MIG says that the device is partitioned. The driver then gives no utilisation.
	MIG        bool       `json:"mig,omitempty"`
	Containers []GPUShare `json:"containers,omitempty"` // sorted by ID
	Metrics    GPUMetrics `json:"-"`
}

// A Vendor is a maker of GPUs.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
)

// A GPUShare is the use of one GPU by the processes of one container. A process
// counts only for its innermost container, so the shares of a GPU can be summed.
type GPUShare struct {
	ID          string `json:"id"`
	Percent     Value  `json:"gpu_percent"`
	MemoryBytes Value  `json:"gpu_memory_bytes"`
}

// GPUMetrics holds the figures of a [GPU]. [GPUCatalogue] says what each means.
type GPUMetrics struct {
	UtilizationPercent Value
	WindowSeconds      Value
	MemoryUsedBytes    Value
	MemoryTotalBytes   Value
	PowerWatts         Value
	PowerLimitWatts    Value
	EnergyJoules       Value
	TemperatureCelsius Value
	ClockHertz         Value

	SlowedByPower    Value
	SlowedByHeat     Value
	SlowedByHardware Value
	SlowedBySetting  Value

	OutsidePercent      Value
	OutsideMemoryBytes  Value
	OutsideEnergyJoules Value
}

// GPUCatalogue defines the figures of a [GPU].
func GPUCatalogue() Catalogue[GPUMetrics] { return Catalogue[GPUMetrics]{gpuDefs} }

var gpuDefs = []Def[GPUMetrics]{
	{"utilization_percent", Gauge, Percent, "Share of the time in which the GPU ran any work. It does not say how much of the chip that work filled.",
		func(m *GPUMetrics) *Value { return &m.UtilizationPercent }},
	{"window_seconds", Gauge, Seconds, "Elapsed time that the utilisation of the GPU and of its containers covers.",
		func(m *GPUMetrics) *Value { return &m.WindowSeconds }},
	{"memory_used_bytes", Gauge, Bytes, "GPU memory that is allocated, without what the driver reserves.",
		func(m *GPUMetrics) *Value { return &m.MemoryUsedBytes }},
	{"memory_total_bytes", Gauge, Bytes, "GPU memory that can be allocated.",
		func(m *GPUMetrics) *Value { return &m.MemoryTotalBytes }},
	{"power_watts", Gauge, Watts, "Power that the GPU draws.",
		func(m *GPUMetrics) *Value { return &m.PowerWatts }},
	{"power_limit_watts", Gauge, Watts, "The GPU's power limit.",
		func(m *GPUMetrics) *Value { return &m.PowerLimitWatts }},
	{"energy_joules", Counter, Joules, "Energy that the GPU has used since the agent started.",
		func(m *GPUMetrics) *Value { return &m.EnergyJoules }},
	{"temperature_celsius", Gauge, Celsius, "Temperature of the GPU's chip.",
		func(m *GPUMetrics) *Value { return &m.TemperatureCelsius }},
	{"clock_hertz", Gauge, Hertz, "Clock of the GPU's compute units.",
		func(m *GPUMetrics) *Value { return &m.ClockHertz }},

	{"slowed_by_power", Gauge, Boolean, "1 while the GPU's clock is lowered to keep to its power limit.",
		func(m *GPUMetrics) *Value { return &m.SlowedByPower }},
	{"slowed_by_heat", Gauge, Boolean, "1 while the GPU's clock is lowered because it is too hot.",
		func(m *GPUMetrics) *Value { return &m.SlowedByHeat }},
	{"slowed_by_hardware", Gauge, Boolean, "1 while the hardware brakes the GPU, for heat or at the power supply's request.",
		func(m *GPUMetrics) *Value { return &m.SlowedByHardware }},
	{"slowed_by_setting", Gauge, Boolean, "1 while an operator's setting holds the GPU's clock down.",
		func(m *GPUMetrics) *Value { return &m.SlowedBySetting }},

	{"outside_percent", Gauge, Percent, "Utilisation that no container explains: the GPU's less its containers', and at least 0.",
		func(m *GPUMetrics) *Value { return &m.OutsidePercent }},
	{"outside_memory_bytes", Gauge, Bytes, "Memory that no container explains: the GPU's less its containers', and at least 0.",
		func(m *GPUMetrics) *Value { return &m.OutsideMemoryBytes }},
	{"outside_energy_joules", Counter, Joules, "The part of energy_joules that was apportioned to no container.",
		func(m *GPUMetrics) *Value { return &m.OutsideEnergyJoules }},
}

// SplitGPU divides a catalogue into its figures of GPU use, which come last, and
// those before them.
func (c Catalogue[M]) SplitGPU() (others, gpu Catalogue[M]) {
	n := len(c.defs)
	for n > 0 && strings.Contains(c.defs[n-1].Key, "gpu") {
		n--
	}
	return Catalogue[M]{c.defs[:n]}, Catalogue[M]{c.defs[n:]}
}

// withoutUnusedGPU leaves the GPU figures out if m has none that says anything.
// Records and heartbeats are kept by the thousand, and most nodes have no GPU.
func (c Catalogue[M]) withoutUnusedGPU(m *M) Catalogue[M] {
	others, gpu := c.SplitGPU()
	for i := range gpu.defs {
		if v := gpu.defs[i].Get(m); v != Absent(Unsupported) && v != Absent(Unlimited) {
			return c
		}
	}
	return others
}

type plainGPU GPU

// MarshalJSON implements [json.Marshaler].
func (g GPU) MarshalJSON() ([]byte, error) {
	return GPUCatalogue().Marshal((*plainGPU)(&g), &g.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (g *GPU) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainGPU
		figures
	}{plainGPU: (*plainGPU)(g)}
	return GPUCatalogue().unmarshal(data, &owner, &owner.figures, &g.Metrics)
}

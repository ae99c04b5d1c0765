package publish

import (
	"cmp"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

var mebibyte = metric.Of(1 << 20)

// dcgmNames gives dcgm-exporter's series in its units, each with the figure that selects it.
var dcgmNames = []struct {
	key, name, help string
	kind            metric.Kind
	value           func(*metric.GPUMetrics) metric.Value
}{
	{"utilization_percent", "DCGM_FI_DEV_GPU_UTIL", "Utilisation of the GPU, in percent.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value { return m.UtilizationPercent }},
	{"memory_used_bytes", "DCGM_FI_DEV_FB_USED", "GPU memory that is allocated, in MiB.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value { return m.MemoryUsedBytes.Div(mebibyte) }},
	{"memory_total_bytes", "DCGM_FI_DEV_FB_FREE", "GPU memory that is free, in MiB.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value {
			return m.MemoryTotalBytes.Sub(m.MemoryUsedBytes).Div(mebibyte)
		}},
	{"power_watts", "DCGM_FI_DEV_POWER_USAGE", "Power that the GPU draws, in watts.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value { return m.PowerWatts }},
	{"energy_joules", "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Energy that the GPU has used since the agent started, in millijoules.", metric.Counter,
		func(m *metric.GPUMetrics) metric.Value { return m.EnergyJoules.Mul(metric.Of(1000)) }},
	{"temperature_celsius", "DCGM_FI_DEV_GPU_TEMP", "Temperature of the GPU's chip, in degrees Celsius.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value { return m.TemperatureCelsius }},
	{"clock_hertz", "DCGM_FI_DEV_SM_CLOCK", "Clock of the GPU's compute units, in MHz.", metric.Gauge,
		func(m *metric.GPUMetrics) metric.Value { return m.ClockHertz.Div(metric.Of(1e6)) }},
}

func writeDCGM(w *familyWriter, s *metric.Snapshot, figures selection) {
	gpus := slices.DeleteFunc(slices.Clone(s.GPUs), func(g metric.GPU) bool { return g.Vendor != metric.NVIDIA })
	labels := make([][]*dto.LabelPair, len(gpus))
	for i := range gpus {
		labels[i] = dcgmLabels(s, &gpus[i])
	}
	for _, row := range dcgmNames {
		if selected(gpuPrefix+row.key, figures.globs) {
			w.begin(row.name, row.help, row.kind)
			for i := range gpus {
				w.add(row.value(&gpus[i].Metrics), labels[i])
			}
		}
	}
}

// dcgmLabels names a pod only if its container is the GPU's one user, since the
// series have the figures of the whole device.
func dcgmLabels(s *metric.Snapshot, g *metric.GPU) []*dto.LabelPair {
	labels := []string{"gpu", strconv.Itoa(g.Index), "UUID", g.ID, "device", g.Device, "modelName", g.Model, "Hostname", s.Node.Name}
	if len(g.Containers) == 1 {
		at, found := slices.BinarySearchFunc(s.Containers, g.Containers[0].ID, func(c metric.Container, id string) int { return cmp.Compare(c.ID, id) })
		if found && s.Containers[at].Runtime == metric.Kubernetes {
			c := &s.Containers[at]
			labels = append(labels, "namespace", c.Queue, "pod", c.App, "container", c.Name)
		}
	}
	return labelPairs(labels...)
}

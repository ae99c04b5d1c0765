package publish

import (
	"jiffymon/metric"
)

// gpuConventions has, by key, the figures of a GPU that OpenTelemetry's conventions
// for hardware name, and what to divide each by.
var gpuConventions = map[string]struct {
	name, unit string
	kind       instrumentKind
	divisor    float64
}{
	"utilization_percent": {"hw.gpu.utilization", "1", gauge, 100},
	"memory_used_bytes":   {"hw.gpu.memory.usage", "By", upDownCounter, 1},
	"memory_total_bytes":  {"hw.gpu.memory.limit", "By", upDownCounter, 1},
	"power_watts":         {"hw.power", "W", gauge, 1},
	"energy_joules":       {"hw.energy", "J", counter, 1},
	"temperature_celsius": {"hw.temperature", "Cel", gauge, 1},
}

// A gpuStream gives one point for each GPU, in the node's resource.
type gpuStream struct {
	*instrument
	def     metric.Def[metric.GPUMetrics]
	divisor metric.Value
}

func gpuStreams(defs []metric.Def[metric.GPUMetrics]) (streams []gpuStream) {
	for _, d := range defs {
		c, conventional := gpuConventions[d.Key]
		if !conventional {
			if c.name, c.unit, c.divisor = "jiffymon.gpu."+d.Key, ucum(d.Unit), 1; d.Kind == metric.Counter {
				c.kind = counter
			}
		}
		streams = append(streams, gpuStream{newInstrument(c.name, c.unit, d.Help, c.kind), d, metric.Of(c.divisor)})
	}
	return streams
}

// addGPUs adds the points of the node's GPUs, whose counters begin with the agent.
// The driver's version is no attribute, since an upgrade would make each stream a new one.
func (e *otlpEncoder) addGPUs(s *metric.Snapshot) {
	for i := range s.GPUs {
		g := &s.GPUs[i]
		attributes := map[string]string{"hw.id": g.ID, "hw.type": "gpu", "hw.name": g.Device, "hw.vendor": string(g.Vendor), "hw.model": g.Model}
		for _, stream := range e.gpus {
			if v, ok := stream.def.Get(&g.Metrics).Div(stream.divisor).Float(); ok {
				e.add(stream.instrument, v, keyValues(attributes), e.started.UnixNano(), s.Time.UnixNano())
			}
		}
	}
}

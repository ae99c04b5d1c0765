package collect

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/internal/gpu"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// GPUs says where a node's GPUs are read, and how often.
type GPUs struct {
	Source   interface{ Read() gpu.Reading } // nil for none
	Interval time.Duration                   // SlowPace if zero
}

const (
	// gpuSearchPace is how often a node without GPUs is asked whether it has any.
	gpuSearchPace = time.Minute
	// gpuWarmUpPace is how soon a reading without rates is followed by the next.
	gpuWarmUpPace = time.Second
	gpuTimeout    = 5 * time.Second
)

// gpus gives each container its processes' part of the node's GPUs.
type gpus struct {
	Runner // of this collector
	GPUs
	proc *procfs.FS

	asked   time.Time
	last    gpuReading // the latest that has been accounted for
	fault   *gpu.Fault // of this tick
	owners  gpuOwners
	meters  map[string]*deviceMeter // by the device's ID
	devices []metric.GPU            // snapshots share it
}

type gpuReading struct {
	gpu.Reading
	seq       uint64
	ancestors map[int][]int // see gpuOwners
}

func newGPUs(host Host) Runner {
	g := &gpus{GPUs: host.GPUs, proc: host.Proc}
	g.Runner = PerNode(Spec{Name: "gpu", Timeout: gpuTimeout}, g)
	return g
}

// Collect adds the helper's faults to the collector's health.
func (g *gpus) Collect(t *Tick) Health {
	health := g.Runner.Collect(t)
	if f := g.fault; f != nil && f.Reason != metric.Unsupported && f.Reason != metric.WarmingUp {
		health.Failing, health.Reason = 1, f.Reason
	}
	return health
}

func (g *gpus) Plan(t *Tick, last gpuReading) Read[gpuReading] {
	if g.Source == nil || t.Time.Sub(g.asked) < g.pace(&last)-t.Interval/2 {
		return nil
	}
	g.asked = t.Time
	source, proc, settled := g.Source, g.proc, g.owners.settled(t.Time)
	return func() (gpuReading, error) {
		r := source.Read()
		return gpuReading{r, last.seq + 1, findAncestors(proc, r.Devices, settled)}, nil
	}
}

func (g *gpus) pace(last *gpuReading) time.Duration {
	pace := cmp.Or(g.Interval, SlowPace)
	switch {
	case last.Fault != nil && last.Fault.Reason == metric.WarmingUp,
		slices.ContainsFunc(last.Devices, func(d gpu.Device) bool { return d.GPU.Metrics.WindowSeconds == metric.Absent(metric.WarmingUp) }):
		return min(pace, gpuWarmUpPace)
	case last.Fault == nil && len(last.Devices) == 0:
		return gpuSearchPace
	}
	return pace
}

func (g *gpus) Add(t *Tick, r Reading[gpuReading]) {
	if r.Value.seq != g.last.seq {
		g.last = r.Value
		g.account(t)
	}
	if g.fault = g.last.Fault; g.fault == nil && len(g.devices) == 0 {
		return
	}
	current, devices := metric.Flag(true), g.devices
	if reason, _ := r.Missing(); reason == metric.Stale {
		current, devices = metric.Absent(metric.Stale), make([]metric.GPU, len(devices))
		for i := range devices {
			devices[i] = gpu.Unavailable(g.devices[i], metric.Stale).GPU
			devices[i].Containers = nil
		}
	}
	t.GPUs = devices
	sumGPUs(t.Node, devices, g.fault)
	for _, c := range t.Containers {
		switch {
		case !current.Available():
			withholdGPU(&c.Metrics, current)
		case c.GPU.seq != g.last.seq: // it began after the reading
			withholdGPU(&c.Metrics, metric.Absent(metric.WarmingUp))
		default:
			c.GPU.show(&c.Metrics)
		}
	}
}

func withholdGPU(f *metric.ContainerMetrics, why metric.Value) {
	f.GPUPercent, f.GPUSeconds, f.GPUIdleSeconds, f.GPUMemoryBytes, f.GPUEnergyJoules = why, why, why, why, why
}

// sumGPUs sets the node's figures. If there are no devices, there is a fault.
func sumGPUs(f *metric.NodeMetrics, devices []metric.GPU, fault *gpu.Fault) {
	if len(devices) == 0 {
		why := metric.Absent(fault.Reason)
		f.GPUs, f.GPUPercent, f.GPUMemoryUsedBytes, f.GPUMemoryTotalBytes, f.GPUsMissing = why, why, why, why, why
		return
	}
	var percent, used, total metric.Total
	for i := range devices {
		m := &devices[i].Metrics
		percent.Add(m.UtilizationPercent)
		used.Add(m.MemoryUsedBytes)
		total.Add(m.MemoryTotalBytes)
	}
	f.GPUs, f.GPUsMissing = metric.Of(len(devices)), metric.Of(max(percent.Missing(), used.Missing(), total.Missing()))
	f.GPUPercent, f.GPUMemoryUsedBytes, f.GPUMemoryTotalBytes = percent.Partial(), used.Partial(), total.Partial()
}

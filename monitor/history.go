package monitor

import (
	"maps"
	"math"
	"time"

	"jiffymon/metric"
)

// This file summarises a container's samples in constant memory.

// recentPeaks keeps the highest CPU and memory of the last 60 to 70 seconds.
type recentPeaks [7]struct {
	number      time.Duration // of the ten seconds that it covers, from 1
	cpu, memory metric.Value
}

func (r *recentPeaks) add(elapsed time.Duration, cpu, memory metric.Value) (peakCPU, peakMemory metric.Value) {
	const slots = time.Duration(len(r))
	number := max(0, elapsed)/(10*time.Second) + 1
	slot := &r[number%slots]
	if slot.number != number {
		slot.number, slot.cpu, slot.memory = number, cpu, memory
	}
	slot.cpu, slot.memory = higher(cpu, slot.cpu), higher(memory, slot.memory)
	for i := range r {
		if number-r[i].number < slots {
			cpu, memory = higher(cpu, r[i].cpu), higher(memory, r[i].memory)
		}
	}
	return cpu, memory
}

// higher returns the greater of the values that are available, or else a.
func higher(a, b metric.Value) metric.Value { return a.Max(b).Or(a).Or(b) }

// A histogram counts per-core percentages in buckets that grow by a tenth, from
// 0.01% to over 1,800 cores. Its fields are part of the checkpoint.
type histogram struct {
	Samples uint64           `json:"samples"`
	Peak    metric.Value     `json:"peak"`
	Buckets map[uint8]uint32 `json:"buckets"` // most containers use a few
}

const (
	histogramFloor  = 0.01
	histogramGrowth = 1.1
	histogramTop    = 176
)

func (h *histogram) add(percent metric.Value) {
	f, ok := percent.Float()
	if !ok {
		return
	}
	var bucket uint8
	if f >= histogramFloor {
		bucket = uint8(min(histogramTop, 1+math.Log(f/histogramFloor)/math.Log(histogramGrowth)))
	}
	if h.Buckets == nil {
		h.Buckets = map[uint8]uint32{}
	}
	h.Buckets[bucket]++
	h.Samples++
	h.Peak = higher(percent, h.Peak)
}

func (h *histogram) clone() histogram {
	return histogram{Samples: h.Samples, Peak: h.Peak, Buckets: maps.Clone(h.Buckets)}
}

// quantile returns the middle of the bucket that holds the nearest rank.
func (h *histogram) quantile(q float64) metric.Value {
	rank := uint64(math.Ceil(q * float64(h.Samples)))
	seen := uint64(h.Buckets[0])
	if seen >= rank {
		return metric.Of(0)
	}
	for bucket := uint8(1); bucket <= histogramTop; bucket++ {
		if seen += uint64(h.Buckets[bucket]); seen >= rank {
			return metric.Of(histogramFloor * math.Pow(histogramGrowth, float64(bucket)-0.5)).Min(h.Peak)
		}
	}
	return h.Peak
}

// memoryUse integrates a container's memory footprint over time. Its exported
// fields are part of the checkpoint.
type memoryUse struct {
	Peak        metric.Value `json:"peak"`
	ByteSeconds float64      `json:"byte_seconds"`
	Seconds     float64      `json:"seconds"`
	Need        memoryNeed   `json:"need"`

	at   time.Time
	last metric.Value
}

// accountMemory adds a container's current memory figures to its lifetime.
func (c *container) accountMemory(at time.Time, running bool) {
	u := &c.life.memory
	if running {
		u.add(at, c.current.Metrics.MemoryFootprintBytes)
	}
	if stats, _ := c.probe.reading(); stats != nil && c.current.Source.Memory == metric.FromCgroup {
		u.Need.Mark = u.Need.Mark.Or(c.life.base.MemoryPeakBytes) // an earlier run's
		if c.life.witnessed && !u.Need.Mark.Available() && !u.Need.Peak.Available() {
			u.Need.held, u.Need.faults = metric.Of(0), metric.Of(0) // a new cgroup
		}
		u.Need.add(&stats.Memory, c.probe.full || !running)
	}
}

func (u *memoryUse) add(at time.Time, footprint metric.Value) {
	if sum, ok := footprint.Add(u.last).Float(); ok {
		elapsed := at.Sub(u.at).Seconds()
		u.ByteSeconds += sum / 2 * elapsed
		u.Seconds += elapsed
	}
	u.at, u.last, u.Peak = at, footprint, higher(footprint, u.Peak)
}

func (u *memoryUse) summary() (peak, mean metric.Value) {
	switch {
	case u.Seconds > 0:
		return u.Peak, metric.Of(u.ByteSeconds / u.Seconds)
	case u.at.IsZero() && !u.Peak.Available():
		return metric.Absent(metric.Gone), metric.Absent(metric.Gone)
	}
	return u.Peak, u.Peak
}

package derive

import (
	"maps"
	"math"
	"time"

	"jiffymon/metric"
)

// RecentPeaks keeps the highest CPU and memory of the last 60 to 70 seconds.
type RecentPeaks [7]struct {
	number      time.Duration // of the ten seconds that it covers, from 1
	cpu, memory metric.Value
}

// Add takes in a sample, and returns the peaks. Elapsed counts from any fixed time.
func (r *RecentPeaks) Add(elapsed time.Duration, cpu, memory metric.Value) (peakCPU, peakMemory metric.Value) {
	const slots = time.Duration(len(r))
	number := max(0, elapsed)/(10*time.Second) + 1
	slot := &r[number%slots]
	if slot.number != number {
		slot.number, slot.cpu, slot.memory = number, cpu, memory
	}
	slot.cpu, slot.memory = Higher(cpu, slot.cpu), Higher(memory, slot.memory)
	for i := range r {
		if number-r[i].number < slots {
			cpu, memory = Higher(cpu, r[i].cpu), Higher(memory, r[i].memory)
		}
	}
	return cpu, memory
}

// A Histogram counts per-core percentages in buckets that grow by a tenth, from
// 0.01% to over 1,800 cores. Its fields are part of the checkpoint.
type Histogram struct {
	Samples uint64           `json:"samples"`
	Peak    metric.Value     `json:"peak"`
	Buckets map[uint8]uint32 `json:"buckets"` // most containers use a few
}

const (
	histogramFloor  = 0.01
	histogramGrowth = 1.1
	histogramTop    = 176
)

// Add counts a percentage, if it is available.
func (h *Histogram) Add(percent metric.Value) {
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
	h.Peak = Higher(percent, h.Peak)
}

// Clone returns a copy that shares nothing with h.
func (h *Histogram) Clone() Histogram {
	return Histogram{Samples: h.Samples, Peak: h.Peak, Buckets: maps.Clone(h.Buckets)}
}

// Quantile returns the middle of the bucket that holds the nearest rank.
func (h *Histogram) Quantile(q float64) metric.Value {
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

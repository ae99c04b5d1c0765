package usage

import (
	"math"
	"slices"
	"sort"
	"sync"
)

// A Histogram counts samples of CPU in buckets that grow by 1%, from half a millicore wide.
// A sample stands for its bucket's upper edge. The buckets are in order.
type Histogram []bucket

type bucket struct{ index, count uint32 }

const (
	bucketGrowth = 1.01
	bucketKnee   = 0.05 // cores, below which the buckets are about even
	lastBucket   = 1700 // a million cores
)

// A Resolution is how many buckets a sample is rounded up to.
type Resolution uint32

// Fine is for samples that are minutes apart. Those of every second would fill five times
// as many buckets as a hub has room for, so they are Coarse.
const (
	Fine   Resolution = 1
	Coarse Resolution = 5
)

var edges = sync.OnceValue(func() []float64 {
	all := make([]float64, lastBucket+1)
	for i := range all {
		all[i] = bucketKnee * (math.Pow(bucketGrowth, float64(i)) - 1)
	}
	return all
})

// Add counts samples of one value.
func (h *Histogram) Add(cores float64, count uint32, r Resolution) {
	steps := math.Ceil(math.Log1p(max(0, cores)/bucketKnee) / (math.Log(bucketGrowth) * float64(r)))
	h.add(bucket{uint32(min(lastBucket, steps*float64(r))), count})
}

func (h *Histogram) add(b bucket) {
	at, found := slices.BinarySearchFunc(*h, b.index, func(b bucket, index uint32) int { return int(b.index) - int(index) })
	if !found {
		*h = slices.Insert(*h, at, bucket{index: b.index})
	}
	(*h)[at].count += min(b.count, math.MaxUint32-(*h)[at].count)
}

// Merge adds the samples of another.
func (h *Histogram) Merge(other Histogram) {
	if len(*h) == 0 {
		*h = append(*h, other...)
		return
	}
	for _, b := range other {
		h.add(b)
	}
}

// Above returns the number of samples that are above a size, and by how much in all.
func (h Histogram) Above(size float64) (count, excess float64) {
	all := edges()
	for _, b := range h[sort.Search(len(h), func(i int) bool { return all[h[i].index] > size }):] {
		count, excess = count+float64(b.count), excess+float64(b.count)*(all[b.index]-size)
	}
	return count, excess
}

// Total returns the number of samples and their sum.
func (h Histogram) Total() (count, sum float64) {
	count, excess := h.Above(-1)
	return count, excess - count
}

// A Blend is a weighted sum of histograms.
type Blend struct {
	weights [lastBucket + 1]float64
	total   float64
}

// Add adds a histogram.
func (b *Blend) Add(h Histogram, weight float64) {
	for _, in := range h {
		b.weights[in.index] += weight * float64(in.count)
		b.total += weight * float64(in.count)
	}
}

// Quantile returns 0 if there are no samples.
func (b *Blend) Quantile(q float64) float64 {
	rest := q * b.total
	for i, weight := range &b.weights {
		if rest -= weight; rest <= 0 && weight > 0 {
			return edges()[i]
		}
	}
	return 0
}

package advise

import (
	"math"
	"slices"
	"sort"
	"sync"
)

// A histogram counts samples of CPU in buckets that grow by 1%, from half a millicore wide.
// A sample stands for its bucket's upper edge. The buckets are in order.
type histogram []bucket

type bucket struct {
	index uint32
	count float32
}

const (
	bucketGrowth = 1.01
	bucketKnee   = 0.05 // cores, below which the buckets are about even
	lastBucket   = 1700 // a million cores
)

var edges = sync.OnceValue(func() []float64 {
	all := make([]float64, lastBucket+1)
	for i := range all {
		all[i] = bucketKnee * (math.Pow(bucketGrowth, float64(i)) - 1)
	}
	return all
})

// add reports whether the sample took a new bucket.
func (h *histogram) add(cores float64) bool {
	index := uint32(min(lastBucket, math.Ceil(math.Log1p(cores/bucketKnee)/math.Log(bucketGrowth))))
	at, found := slices.BinarySearchFunc(*h, index, func(b bucket, index uint32) int { return int(b.index) - int(index) })
	if !found {
		*h = slices.Insert(*h, at, bucket{index: index})
	}
	(*h)[at].count++
	return !found
}

// above returns the number of samples that are above a size, and by how much in all.
func (h histogram) above(size float64) (count, excess float64) {
	all := edges()
	for _, b := range h[sort.Search(len(h), func(i int) bool { return all[h[i].index] > size }):] {
		count, excess = count+float64(b.count), excess+float64(b.count)*(all[b.index]-size)
	}
	return count, excess
}

// A blend is a weighted sum of histograms.
type blend struct {
	weights [lastBucket + 1]float64
	total   float64
}

func (b *blend) add(h histogram, weight float64) {
	for _, in := range h {
		b.weights[in.index] += weight * float64(in.count)
		b.total += weight * float64(in.count)
	}
}

func (b *blend) quantile(q float64) float64 {
	rest := q * b.total
	for i, weight := range &b.weights {
		if rest -= weight; rest <= 0 && weight > 0 {
			return edges()[i]
		}
	}
	return 0
}

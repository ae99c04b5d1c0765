package advise

import (
	"cmp"
	"math"
	"slices"
)

// This file has the default rules of two other recommenders, as they work on whole days.

// vpa is the rule of Kubernetes' Vertical Pod Autoscaler: the 90th percentile plus 15%, with
// weights that halve each day, of CPU samples and of daily peaks of memory.
func vpa(w *workload, r resource, day int) float64 {
	const days, quantile, margin = 8, 0.9, 1.15
	// It answers with the upper edge of a bucket, and its buckets grow by 5%.
	upperEdge := func(use, first float64) float64 {
		return first * (math.Pow(1.05, math.Floor(math.Log1p(use*0.05/first)/math.Log(1.05))+1) - 1) / 0.05
	}
	if r == cpu {
		var samples blend
		for age, s := range w.before(cpu, day, days) {
			samples.add(s.histogram, math.Exp2(-float64(age)))
		}
		return max(0.025, margin*upperEdge(samples.quantile(quantile), 0.01))
	}
	type peak struct{ bytes, weight float64 }
	var peaks []peak
	rest := 0.0
	for age, s := range w.before(memory, day, days) {
		peaks, rest = append(peaks, peak{s.peak, math.Exp2(-float64(age))}), rest+quantile*math.Exp2(-float64(age))
	}
	slices.SortFunc(peaks, func(a, b peak) int { return cmp.Compare(a.bytes, b.bytes) })
	chosen := 0.0
	for i := 0; i < len(peaks) && rest > 0; i++ {
		chosen, rest = peaks[i].bytes, rest-peaks[i].weight
	}
	return max(250*mib, margin*upperEdge(chosen, 1e7))
}

// krr is Robusta KRR's simple strategy: over two weeks, the 95th percentile of CPU, and the
// peak of memory plus 15%.
func krr(w *workload, r resource, day int) float64 {
	var samples blend
	peak := 0.0
	for _, s := range w.before(r, day, 2*week) {
		samples.add(s.histogram, 1)
		peak = max(peak, s.peak)
	}
	if r == cpu {
		return max(0.01, samples.quantile(0.95))
	}
	return max(100*mib, 1.15*peak)
}

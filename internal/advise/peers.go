package advise

import (
	"cmp"
	"math"
	"slices"

	"jiffymon/internal/usage"
)

// This file has the default rules of two other recommenders, as they work on whole days.

// vpa is the rule of Kubernetes' Vertical Pod Autoscaler: the 90th percentile plus 15%, with
// weights that halve each day, of CPU samples and of daily peaks of memory.
func vpa(past series, r resource, next *period) float64 {
	const days, quantile, margin = 8, 0.9, 1.15
	// It answers with the upper edge of a bucket, and its buckets grow by 5%.
	upperEdge := func(use, first float64) float64 {
		return first * (math.Pow(1.05, math.Floor(math.Log1p(use*0.05/first)/math.Log(1.05))+1) - 1) / 0.05
	}
	if r == cpu {
		var samples usage.Blend
		for age, s := range past.daysBefore(next, days) {
			samples.Add(s.histogram, math.Exp2(-float64(age)))
		}
		return max(0.025, margin*upperEdge(samples.Quantile(quantile), 0.01))
	}
	type peak struct{ bytes, weight float64 }
	var peaks []peak
	rest := 0.0
	for age, s := range past.daysBefore(next, days) {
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
func krr(past series, r resource, next *period) float64 {
	var samples usage.Blend
	peak := 0.0
	for _, s := range past.daysBefore(next, 2*week) {
		samples.Add(s.histogram, 1)
		peak = max(peak, s.peak)
	}
	if r == cpu {
		return max(0.01, samples.Quantile(0.95))
	}
	return max(100*mib, 1.15*peak)
}

// daysBefore yields the periods of so many days of the calendar before one, and their ages
// in days. It always has the last, however old: neither rule would size a job from nothing.
func (s series) daysBefore(next *period, days int) func(yield func(int, *period) bool) {
	return func(yield func(int, *period) bool) {
		at, _ := s.find(next.number)
		for i := at - 1; i >= 0 && (i == at-1 || s[i].day >= next.day-days); i-- {
			if !yield(next.day-s[i].day, &s[i]) {
				return
			}
		}
	}
}

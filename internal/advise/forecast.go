package advise

import (
	"math"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file says what a workload's own past suggests of a period.

const (
	mib  = 1 << 20
	week = 7
	// A forecast needs more than leastDays of the last week. A first day is seldom a whole one.
	leastDays = 1.5
	// A job's needs leastRuns, and goes by the last recentRuns.
	leastRuns, recentRuns = 5, 24
	leastMemorySpread     = 25 * mib
)

// A forecast is a period's likely use, and the unit in which it may be off. With too
// short a past it is zero.
type forecast struct {
	base, scale float64
	mean        float64 // of the recent periods, by which workloads are large or small
	least       float64 // the last peak of memory, since use may have stepped up for good
}

func (f *forecast) sizeAt(factor float64) float64 { return max(f.least, f.base+factor*f.scale) }

// A prior is all that a size needs of a workload's past.
type prior struct {
	forecast
	cautious float64 // the size if there is no calibration; 0 with no recent figures
	most     float64
}

func (w *workload) recent(r resource) int {
	if w.basisOf(r) == PerRun {
		return recentRuns
	}
	return week
}

// priorOf uses only the periods before one, as all in this file do.
func priorOf(w *workload, r resource, number int) prior {
	var peak float64
	var reserved metric.Value
	var samples usage.Blend
	periods := 0
	for _, p := range w.series[r].before(number, w.recent(r)) {
		periods, peak, reserved = periods+1, max(peak, p.peak), reserved.Or(p.reserved)
		samples.Add(p.histogram, 1)
	}
	if periods == 0 {
		return prior{}
	}
	need, margin := peak, headroom
	if r == cpu {
		need = min(peak, samples.Quantile(0.95))
	}
	// A job has had all its runs before, and its CPU has only the days.
	if periods < leastRuns && (w.basis != PerRun || r == memory || len(w.series[memory]) < leastRuns) {
		margin = ampleHeadroom
	}
	// Only its own use is a reason to give a workload more than it has.
	most := math.Inf(1)
	if has, _ := reserved.Float(); has > 0 {
		most = max(has, ampleHeadroom*peak)
	}
	return prior{forecastOf(w, r, number), requestable(r, margin*need), most}
}

func forecastOf(w *workload, r resource, number int) (f forecast) {
	var count, fullest float64
	for _, p := range w.series[r].before(number, w.recent(r)) {
		if count == 0 && r == memory {
			f.least = p.peak
		}
		count, fullest, f.mean = count+p.count, max(fullest, p.count), f.mean+p.sum
	}
	switch f.mean /= count; {
	case count <= leastDays*fullest, w.basisOf(r) == PerRun && count < leastRuns:
		return forecast{}
	case r == cpu:
		f.base, f.scale = forecastCPU(w.series[r], number)
	case w.basis == PerRun:
		f.base, f.scale = forecastRun(w.series[r], number, f.mean)
	default:
		f.base, f.scale = forecastMemory(w.series[r], number)
	}
	return f
}

func forecastCPU(days series, day int) (base, scale float64) {
	var latest, all usage.Blend
	first := true
	for _, p := range days.before(day, week) {
		if all.Add(p.histogram, 1); first {
			latest.Add(p.histogram, 1)
		}
		first = false
	}
	const leastSpread = 0.025 // cores
	return 0.75*latest.Quantile(0.95) + 0.25*all.Quantile(0.95), math.Sqrt(all.Quantile(0.99) - all.Quantile(0.5) + leastSpread)
}

// forecastMemory goes by daily peaks. Its weights were chosen on a month of the Bitbrains trace.
func forecastMemory(days series, day int) (base, scale float64) {
	const halfLife, recentDays = 2, 3
	var weights, sum, squares, highest float64
	seen := 0
	for age, p := range days.before(day, 4*week) {
		weight := math.Exp2(-float64(age) / halfLife)
		weights, sum, squares = weights+weight, sum+weight*p.peak, squares+weight*p.peak*p.peak
		if seen++; seen <= recentDays {
			highest = max(highest, p.peak)
		}
	}
	mean := sum / weights
	base = 0.9*highest + 0.1*mean
	if weekAgo := days.on(day - week); weekAgo != nil {
		base = 0.7*base + 0.3*weekAgo.peak
	}
	return base, memoryScale(squares/weights - mean*mean)
}

// forecastRun starts from the highest recent run, since one run in a day or a week is often the heavy one.
func forecastRun(runs series, number int, mean float64) (base, scale float64) {
	var squares, count float64
	for _, p := range runs.before(number, recentRuns) {
		base, squares, count = max(base, p.peak), squares+(p.peak-mean)*(p.peak-mean), count+1
	}
	return base, memoryScale(squares / count)
}

// memoryScale allows for a large workload's peaks varying by more bytes, and by a smaller share.
func memoryScale(variance float64) float64 {
	return mib * math.Pow((math.Sqrt(max(0, variance))+leastMemorySpread)/mib, 0.8)
}

// overrun returns how often a period's use was above a size, and how often it could have been. Memory
// fails at its peak, so it counts by the period. CPU is only slowed, so it counts by the sample.
func overrun(r resource, p *period, size float64) (over, of float64) {
	over, of = 1, 1
	if r == cpu {
		over, _ = p.histogram.Above(size)
		of = p.count
	}
	if p.peak <= size { // a bucket of the histogram may straddle the size
		over = 0
	}
	return over, of
}

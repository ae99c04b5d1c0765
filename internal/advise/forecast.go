package advise

import "math"

// This file says what a workload's own past suggests of a day.

const (
	mib  = 1 << 20
	week = 7
	// A forecast needs more than leastDays of the last week. A first day is seldom a whole one.
	leastDays = 1.5
)

// A forecast is a day's likely use, and the unit in which it may be off.
type forecast struct {
	base, scale float64
	mean        float64 // of the last week, by which workloads are large or small
}

// forecastOf uses only the days before one. It reports false if those are too few.
func forecastOf(w *workload, r resource, day int) (f forecast, ok bool) {
	var count, fullest float64
	for _, s := range w.before(r, day, week) {
		count, fullest, f.mean = count+s.count, max(fullest, s.count), f.mean+s.sum
	}
	if count <= leastDays*fullest {
		return f, false
	}
	if f.mean /= count; r == cpu {
		f.base, f.scale = forecastCPU(w, day)
	} else {
		f.base, f.scale = forecastMemory(w, day)
	}
	return f, true
}

func forecastCPU(w *workload, day int) (base, scale float64) {
	var latest, all blend
	for _, s := range w.before(cpu, day, week) {
		if all.add(s.histogram, 1); latest.total == 0 {
			latest.add(s.histogram, 1)
		}
	}
	const leastSpread = 0.025 // cores
	return 0.75*latest.quantile(0.95) + 0.25*all.quantile(0.95), math.Sqrt(all.quantile(0.99) - all.quantile(0.5) + leastSpread)
}

// forecastMemory goes by daily peaks. Its weights were chosen on a month of the Bitbrains trace.
func forecastMemory(w *workload, day int) (base, scale float64) {
	const halfLife, recentDays, leastSpread = 2, 3, 25 * mib
	var weights, sum, squares, highest float64
	seen := 0
	for age, s := range w.before(memory, day, 4*week) {
		weight := math.Exp2(-float64(age) / halfLife)
		weights, sum, squares = weights+weight, sum+weight*s.peak, squares+weight*s.peak*s.peak
		if seen++; seen <= recentDays {
			highest = max(highest, s.peak)
		}
	}
	mean := sum / weights
	base = 0.9*highest + 0.1*mean
	if weekAgo := w.on(memory, day-week); weekAgo != nil {
		base = 0.7*base + 0.3*weekAgo.peak
	}
	// A large workload's peaks vary by more bytes, and by a smaller share.
	return base, mib * math.Pow((math.Sqrt(max(0, squares/weights-mean*mean))+leastSpread)/mib, 0.8)
}

// overrun returns how often a day's use was above a size, and how often it could have been. Memory
// fails at its peak, so it counts by the day. CPU is only slowed, so it counts by the sample.
func overrun(r resource, s *summary, size float64) (over, of float64) {
	if r == cpu {
		over, _ = s.histogram.above(size)
		return over, s.count
	}
	if s.peak > size {
		return 1, 1
	}
	return 0, 1
}

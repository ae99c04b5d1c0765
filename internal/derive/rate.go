// Package derive turns readings into rates, shares and summaries. It reads no
// file and no clock, and every summary takes constant memory.
package derive

import (
	"time"

	"jiffymon/metric"
)

// A Meter turns a counter of nanoseconds into a percentage of elapsed time.
// The zero Meter is warming up.
type Meter struct {
	Count metric.Count // the baseline
	At    time.Time

	Percent, Window metric.Value // of the last reading; the window is in seconds

	restarted bool // the lack of a baseline is a reset
}

// Read takes a reading and reports whether that closed a window. A reading that
// comes too soon for the sampling interval leaves the last rate standing. One that
// failed leaves the baseline, so the next window spans the gap.
func (m *Meter) Read(count metric.Count, at time.Time, interval time.Duration) (closed bool) {
	// The kernel's counters move in steps of up to 10 ms.
	shortest := min(100*time.Millisecond, interval/2)
	used := count.Since(m.Count)
	elapsed := at.Sub(m.At)
	switch {
	case !count.Value().Available():
		m.Percent, m.Window = used, used
		return false
	case used == metric.Absent(metric.WarmingUp) && m.restarted:
		used = metric.Absent(metric.Reset)
	case used.Available() && elapsed < shortest:
		if !m.Percent.Available() {
			m.Percent, m.Window = metric.Absent(metric.WarmingUp), metric.Absent(metric.WarmingUp)
		}
		return false
	}
	m.Count, m.At, m.restarted = count, at, false
	m.Percent, m.Window = used.PercentOf(metric.Of(int64(elapsed))), used
	if used.Available() {
		m.Window = metric.Of(elapsed.Seconds())
	}
	return used.Available()
}

// Restart forgets the baseline, because the counter is now another one.
func (m *Meter) Restart() { *m = Meter{restarted: true} }

// Restarted reports whether there has been no reading since [Meter.Restart].
func (m *Meter) Restarted() bool { return m.restarted }

// Seconds converts a count of nanoseconds.
func Seconds(nanoseconds metric.Count) metric.Value { return nanoseconds.Value().Div(metric.Of(1e9)) }

// Higher returns the greater of the values that are available, or else a.
func Higher(a, b metric.Value) metric.Value { return a.Max(b).Or(a).Or(b) }

// Share returns use as a percentage of a limit or reservation. Where there is
// none, that is the reason, whatever is known of the use.
func Share(use, limit metric.Value) metric.Value {
	switch {
	case !limit.Available():
		return limit
	case limit == metric.Of(0):
		return metric.Absent(metric.Unlimited)
	}
	return use.PercentOf(limit)
}

// CPULimit returns the tighter of a quota and a cpuset, in cores. A cpuset of
// every online CPU is no limit.
func CPULimit(quota, cpuset, online metric.Value) metric.Value {
	allowed, known := cpuset.Float()
	all, _ := online.Float()
	switch {
	case cpuset == metric.Absent(metric.Unsupported), known && allowed >= all:
		return quota
	case quota == metric.Absent(metric.Unlimited), quota == metric.Absent(metric.Unsupported):
		return cpuset
	}
	return quota.Min(cpuset)
}

package derive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"jiffymon/metric"
)

const (
	longestWindow = 15 * time.Minute
	// shortestSpan is what shorter samples are merged up to, which bounds a
	// series at a thousand whatever the interval.
	shortestSpan = longestWindow / 1000
)

// A Series holds the samples of one node figure over the longest window.
type Series struct {
	spans   []span // oldest first
	ordered []span // scratch
}

// A span is a value that held from one time to another.
type span struct {
	from, to time.Duration // since the first tick
	value    float64
}

// Add takes in a value that held for length, up to the time to.
func (s *Series) Add(to, length time.Duration, v metric.Value) {
	value, ok := v.Float()
	if !ok || length <= 0 {
		return
	}
	next := span{to - length, to, value}
	if n := len(s.spans); n > 0 {
		last := s.spans[n-1]
		next.from = max(next.from, last.to)
		if held := last.to - last.from; held < shortestSpan && next.to-last.to < 2*shortestSpan {
			total := held + length
			next = span{to - min(total, to-last.from), to, (last.value*held.Seconds() + value*length.Seconds()) / total.Seconds()}
			s.spans = s.spans[:n-1]
		}
	}
	s.spans = append(s.spans, next)
	for s.spans[0].to <= to-longestWindow {
		s.spans = s.spans[1:]
	}
}

// Windows summarises two series over 1, 5 and 15 minutes.
func Windows(cpu, memory *Series, now time.Duration) []metric.Window {
	cpu.order()
	memory.order()
	var out []metric.Window
	for _, length := range [...]time.Duration{time.Minute, 5 * time.Minute, longestWindow} {
		out = append(out, metric.Window{
			Seconds: int(length.Seconds()), CPU: cpu.summarise(now, length), Memory: memory.summarise(now, length),
		})
	}
	return out
}

func (s *Series) order() {
	s.ordered = append(s.ordered[:0], s.spans...)
	slices.SortFunc(s.ordered, func(a, b span) int { return cmp.Compare(a.value, b.value) })
}

// summarise weighs each value by how much of the window it held for.
func (s *Series) summarise(now, length time.Duration) metric.Summary {
	weight := func(p span) time.Duration { return max(0, p.to-max(p.from, now-length)) }
	var covered time.Duration
	var sum float64
	for _, p := range s.ordered {
		covered += weight(p)
		sum += p.value * weight(p).Seconds()
	}
	if covered == 0 {
		none := metric.Absent(metric.WarmingUp)
		return metric.Summary{Mean: none, StdDev: none, P50: none, P95: none, P99: none, Max: none}
	}
	mean := sum / covered.Seconds()
	out := metric.Summary{Coverage: min(1, covered.Seconds()/length.Seconds()), Mean: metric.Of(mean)}
	var squares float64
	var below time.Duration
	for _, p := range s.ordered {
		w := weight(p)
		if w == 0 {
			continue
		}
		squares += (p.value - mean) * (p.value - mean) * w.Seconds()
		below += w
		for _, q := range [...]struct {
			percent int64
			value   *metric.Value
		}{{50, &out.P50}, {95, &out.P95}, {99, &out.P99}, {100, &out.Max}} {
			if !q.value.Available() && 100*int64(below) >= q.percent*int64(covered) {
				*q.value = metric.Of(p.value)
			}
		}
	}
	out.StdDev = metric.Of(math.Sqrt(squares / covered.Seconds()))
	return out
}

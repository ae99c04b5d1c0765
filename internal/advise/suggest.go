package advise

import (
	"math"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file has the rule for a size that claims no risk, and says when use is less than need.

// Rule states what [Suggest] does, in lines that fit a terminal.
const Rule = `The suggested size is the highest p95 of CPU plus 20%, rounded up to 0.1 vcores,
and the peak of memory, page cache aside, plus 20%, rounded up to 64 MiB. After
an OOM kill it is at least 1.5 times the memory that was not enough.`

const (
	headroom = 1.2
	// ampleHeadroom is for a workload with fewer than leastRuns runs or days, and for one that was held back.
	ampleHeadroom = 1.5
)

// A Suggestion is a size for one resource, in the unit of its reservation.
type Suggestion struct {
	Size   metric.Value
	Least  metric.Value // that is needed
	Doubts usage.Doubts
}

// Suggest returns the sizes that some containers' own figures ask for, rounded up to
// 0.1 vcores and 64 MiB.
func Suggest(s *usage.Summary) (forCPU, forMemory Suggestion) {
	forCPU, forMemory = suggestCPU(s), suggestMemory(s)
	forCPU.Size = roundUp(forCPU.Size.Mul(metric.Of(10)), 1).Div(metric.Of(10))
	forMemory.Size = roundUp(forMemory.Size, 64*mib)
	if forMemory.Doubts&^usage.LastMoments == 0 && s.Doubts&usage.LastMoments == 0 && (s.Lacks(usage.MostMemory) || !usage.Exceeds(forMemory.Size, s.Figures[usage.MostMemory])) {
		forMemory.Doubts |= usage.UnseenPeak
	}
	return forCPU, forMemory
}

func suggestCPU(s *usage.Summary) Suggestion {
	f := &s.Figures
	p95, limit := f[usage.P95CPU], f[usage.CPULimit]
	if len(s.Samples) > 0 {
		var samples usage.Blend
		samples.Add(s.Samples, 1)
		sampled := metric.Of(samples.Quantile(0.95))
		sampled = sampled.Min(f[usage.PeakCPU]).Or(sampled)
		p95 = sampled.Max(p95).Or(sampled)
	}
	out := Suggestion{p95.Mul(metric.Of(headroom)), p95, s.Doubts & (usage.CPUIncomplete | usage.LastMoments)}
	// A p95 leaves out the busiest 5%, so throttling within those does not change
	// it. A container that shares an ancestor's quota is throttled below the limit.
	share, _ := f[usage.ThrottledPeriods].Div(f[usage.Periods]).Float()
	atLimit := usage.Exceeds(p95, limit.Mul(metric.Of(0.9)))
	switch {
	case !p95.Available():
		out.Doubts = usage.NoFigures
	case share > 0.05 && atLimit:
		out.Least, out.Doubts = limit, out.Doubts|usage.Throttled
	case share >= 0.5:
		out.Doubts |= usage.Throttled
	case share > 0.05 || atLimit:
		out.Doubts |= usage.NearCPULimit
	}
	return out
}

func suggestMemory(s *usage.Summary) Suggestion {
	peak, killedAt := s.Figures[usage.PeakMemory], s.Figures[usage.KilledAt]
	out := Suggestion{peak.Mul(metric.Of(headroom)), peak, s.Doubts & (usage.MayIncludeCache | usage.CacheUnknown | usage.LastMoments)}
	if raised := killedAt.Mul(metric.Of(ampleHeadroom)); raised.Available() {
		out.Size, out.Least = raised.Max(out.Size).Or(raised), killedAt.Max(peak).Or(killedAt)
	}
	if !out.Size.Available() {
		out.Doubts = usage.NoFigures
	}
	if killedAt.Available() || s.Count(usage.Kills) > 0 {
		out.Doubts |= usage.OOMKilled
	}
	return out
}

// roundUp returns a whole number of steps, at least one. An error in the last
// bits of a float does not cost a step.
func roundUp(v metric.Value, step float64) metric.Value {
	n, ok := v.Float()
	if !ok {
		return v
	}
	return metric.Of(max(1, math.Ceil(n/step-1e-9)) * step)
}

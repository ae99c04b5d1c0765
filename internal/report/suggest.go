package report

import (
	"math"

	"jiffymon/metric"
)

// This file works out the size that one record asks for, and how sure that is.

// rule states what suggestCPU and suggestMemory do, in lines that fit a terminal.
const rule = `The suggested size is the highest p95 of CPU plus 20%, rounded up to 0.1 vcores,
and the peak of memory, page cache aside, plus 20%, rounded up to 64 MiB. After
an OOM kill it is at least 1.5 times the memory limit.`

const (
	headroom   = 1.2
	afterKill  = 1.5
	memoryStep = 64 << 20
)

// doubts is a set of reasons not to trust a suggestion.
type doubts uint16

const (
	throttled doubts = 1 << iota
	cpuLimit
	cpuIncomplete
	oomKilled
	unseenPeak
	mayIncludeCache
	cacheUnknown
	incomplete
	noFigures

	// With any of these there is no suggestion at all.
	needUnknown = throttled | cacheUnknown
)

var doubtTexts = []struct {
	doubt     doubts
	key, text string
}{
	{throttled, "throttled", "CPU: a quota held a container back, so it needs more than it got"},
	{cpuLimit, "cpu_limit", "CPU: a container reached its limit at times, and may need more"},
	{cpuIncomplete, "cpu_incomplete", "CPU: short processes may have been missed"},
	{oomKilled, "oom_killed", "memory: a process was killed before it had all that it needs"},
	{unseenPeak, "unseen_peak", "memory: a higher peak between samples cannot be ruled out"},
	{mayIncludeCache, "may_include_cache", "memory: the peak may include page cache, and be too high"},
	{cacheUnknown, "cache_unknown", "memory: a record does not tell its peak from page cache"},
	{incomplete, "incomplete", "the last moments of a container may be missing"},
	{noFigures, "no_figures", "a record lacks the figures"},
}

func (d doubts) keys() (keys []string) {
	for _, known := range doubtTexts {
		if d&known.doubt != 0 {
			keys = append(keys, known.key)
		}
	}
	return keys
}

// suggestCPU sets the suggested and the minimum vcores.
func suggestCPU(rec *metric.Record, f *figures) doubts {
	m := &rec.Metrics
	p95, limit := m.CPUP95Percent, m.CPULimitCores.Mul(metric.Of(100))
	f[minCPU] = inVCores(p95, m)
	f[suggestedCPU] = roundUp(f[minCPU].Mul(metric.Of(headroom)).Mul(metric.Of(10))).Div(metric.Of(10))

	d := commonDoubts(rec, f[suggestedCPU])
	if rec.Complete && m.CPUComplete == metric.Flag(false) {
		d |= cpuIncomplete
	}
	// A p95 leaves out the busiest 5%, so throttling within those does not change
	// it. A container that shares an ancestor's quota is throttled below the limit.
	share, _ := m.CPUThrottledPeriods.Div(m.CPUPeriods).Float()
	atLimit := exceeds(p95, limit.Mul(metric.Of(0.9)))
	switch {
	case share > 0.05 && atLimit:
		f[minCPU] = inVCores(limit, m)
		d |= throttled
	case share >= 0.5:
		d |= throttled
	case share > 0.05 || atLimit:
		d |= cpuLimit
	}
	return d
}

// suggestMemory sets the peak, the maximum and the suggested memory.
func suggestMemory(rec *metric.Record, f *figures) doubts {
	m := &rec.Metrics
	var d doubts
	f[peakMemory], f[maxMemory], d = memoryNeed(rec)
	size := memoryFor(f[peakMemory])
	if exceeds(m.OOMKills, metric.Of(0)) {
		raised := roundUpMemory(m.MemoryLimitBytes.Mul(metric.Of(afterKill)))
		f[suggestedMemory], f[maxMemory] = size.Max(raised).Or(size).Or(raised), metric.Value{}
		return commonDoubts(rec, f[suggestedMemory]) | oomKilled
	}
	f[suggestedMemory] = size
	if !rec.Complete {
		f[maxMemory] = metric.Absent(metric.Gone)
	} else if d == 0 && size.Available() && !exceeds(size, f[maxMemory]) {
		d = unseenPeak
	}
	return d | commonDoubts(rec, size)
}

// memoryNeed returns the peak of memory other than page cache, and the most
// that it can have been.
func memoryNeed(rec *metric.Record) (peak, most metric.Value, d doubts) {
	m := &rec.Metrics
	sampled, mark := m.MemoryPeakFootprintBytes, m.MemoryPeakBytes
	switch {
	case m.MemoryNeedBytes.Available():
		return m.MemoryNeedBytes, m.MemoryNeedMaxBytes, 0
	case rec.Source.Memory == metric.FromProcfs || !mark.Available():
		return sampled.Max(mark).Or(sampled).Or(mark), metric.Value{}, 0
	case exceeds(memoryFor(sampled), mark):
		return sampled, mark, 0
	}
	// This record predates memory_need_bytes. Its mark is well above its samples,
	// which could be a peak or page cache. The mark is always enough memory, but is
	// probably cache if the container moved that much data or reached its limit.
	gap := mark.Sub(sampled).Or(mark)
	moved := m.IOReadBytes.Add(m.IOWriteBytes)
	if exceeds(moved, gap.Div(metric.Of(2))) || exceeds(mark, m.MemoryLimitBytes.Mul(metric.Of(0.95))) {
		return sampled, mark, cacheUnknown
	}
	return mark, mark, mayIncludeCache
}

func commonDoubts(rec *metric.Record, suggestion metric.Value) doubts {
	switch {
	case !suggestion.Available():
		return noFigures
	case !rec.Complete:
		return incomplete
	}
	return 0
}

// exceeds is false if either value is unavailable.
func exceeds(a, b metric.Value) bool {
	difference, _ := a.Sub(b).Float()
	return difference > 0
}

// inVCores converts a per-core percentage at the rate of the record's node.
func inVCores(percent metric.Value, m *metric.LifetimeMetrics) metric.Value {
	if percent == metric.Of(0) {
		return percent // a container that never ran does not show the rate
	}
	return percent.Div(metric.Of(100)).Mul(m.CPUVCoreSeconds.Div(m.CPUSeconds))
}

func memoryFor(peak metric.Value) metric.Value { return roundUpMemory(peak.Mul(metric.Of(headroom))) }

func roundUpMemory(bytes metric.Value) metric.Value {
	return roundUp(bytes.Div(metric.Of(memoryStep))).Mul(metric.Of(memoryStep))
}

// roundUp returns a whole number of steps, at least one. An error in the last
// bits of a float does not cost a step.
func roundUp(steps metric.Value) metric.Value {
	n, ok := steps.Float()
	if !ok {
		return steps
	}
	return metric.Of(max(1, math.Ceil(n-1e-9)))
}

package metric

import "slices"

// A Backlog is what a container's counters held when the agent found it, if
// an earlier agent may have counted more. Prometheus would take such a fall for
// a reset, and all of the new value for recent use.
type Backlog struct {
	CPUSeconds, CPUUserSeconds, CPUSystemSeconds Value
	IOReadBytes, IOWriteBytes                    Value

	CPUPeriods, CPUThrottledPeriods, CPUThrottledSeconds Value
}

// WithoutBacklog returns s with the counters that have a [Backlog] starting from zero.
func (s *Snapshot) WithoutBacklog() *Snapshot {
	if !slices.ContainsFunc(s.Containers, func(c Container) bool { return c.Backlog != nil }) {
		return s
	}
	out := *s
	out.Containers = slices.Clone(s.Containers)
	deduct := func(counter *Value, backlog Value) { *counter = counter.Sub(backlog).Or(*counter) }
	for i := range out.Containers {
		if b, f := out.Containers[i].Backlog, &out.Containers[i].Metrics; b != nil {
			deduct(&f.CPUSeconds, b.CPUSeconds)
			deduct(&f.CPUUserSeconds, b.CPUUserSeconds)
			deduct(&f.CPUSystemSeconds, b.CPUSystemSeconds)
			deduct(&f.IOReadBytes, b.IOReadBytes)
			deduct(&f.IOWriteBytes, b.IOWriteBytes)
			deduct(&f.CPUPeriods, b.CPUPeriods)
			deduct(&f.CPUThrottledPeriods, b.CPUThrottledPeriods)
			deduct(&f.CPUThrottledSeconds, b.CPUThrottledSeconds)
		}
	}
	return &out
}

package console

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"jiffymon/internal/history"
	"jiffymon/metric"
)

// This file sums a stretch of the history up into the series of a few charts.

const (
	// maxSteps is about as many as a chart has room for.
	maxSteps = 360
	// A longer range is read by the minute, which is some 30 times as fast.
	maxFinestRange = 30 * time.Minute
)

// A Timeline has a value or null for each step of some time. A step in which nothing was
// recorded is null, so that no line is drawn across it.
type Timeline struct {
	Start       time.Time                 `json:"start,omitzero"` // of the first step
	StepSeconds float64                   `json:"step_seconds"`
	Series      map[string][]metric.Value `json:"series"`
	// The node's has those that used the most CPU, in cores, and memory.
	CPUUsers    []User `json:"cpu_users,omitempty"`
	MemoryUsers []User `json:"memory_users,omitempty"`
	// A container's has that as it was last seen.
	Container *metric.Container `json:"container,omitempty"`
	LastSeen  time.Time         `json:"last_seen,omitzero"`
}

// A chart gathers snapshots into steps.
type chart struct {
	Timeline
	step      time.Duration
	snapshots []int // in each step
	sums      map[string][]sum
}

type sum struct{ total, count float64 }

// TimelineOf returns that of a container, or with no id that of the node.
func TimelineOf(ctx context.Context, source history.Source, since, until time.Time, id string) (*Timeline, error) {
	first, err := history.Nearest(ctx, source, since, history.AtOrAfter)
	if first == nil || first.Time.After(until) {
		return &Timeline{Series: map[string][]metric.Value{}}, err
	}
	span, resolution := until.Sub(first.Time), history.Finest
	// Samples do not come evenly, so a step needs two intervals to be sure of one.
	unit := max(time.Second, time.Duration(math.Ceil(2*first.IntervalSeconds))*time.Second)
	if span > maxFinestRange || first.IntervalSeconds == time.Minute.Seconds() {
		unit, resolution = max(time.Minute, unit.Truncate(time.Minute)/2), history.Means
	}
	c := &chart{step: (span / maxSteps).Truncate(unit) + unit, sums: map[string][]sum{}}
	c.Start, c.StepSeconds = first.Time.Truncate(c.step).UTC(), c.step.Seconds()
	c.snapshots = make([]int, until.Sub(c.Start)/c.step+1)

	var subject interface {
		add(c *chart, step int, s *metric.Snapshot)
		finish(c *chart)
	} = &containerChart{id: id}
	if id == "" {
		subject = newNodeChart()
	}
	last := first.Time.Add(-1)
	add := func(s *metric.Snapshot) error {
		if step := int(s.Time.Sub(c.Start) / c.step); step >= 0 && step < len(c.snapshots) {
			last = s.Time
			c.snapshots[step]++
			subject.add(c, step, s)
		}
		return nil
	}
	err = history.Read(ctx, source, history.Query{Since: first.Time, Until: until, Resolution: resolution}, add)
	if err == nil && resolution == history.Means { // the last minutes have not been summed up yet
		tail := history.Query{Since: later(last.Add(1), until.Add(-maxFinestRange)), Until: until}
		err = history.Read(ctx, source, tail, add)
	}
	if errors.Is(err, history.ErrNone) {
		err = nil
	}
	c.Series = map[string][]metric.Value{}
	for key, sums := range c.sums {
		for _, s := range sums {
			c.Series[key] = append(c.Series[key], rounded(s.total/s.count))
		}
	}
	subject.finish(c)
	return &c.Timeline, err
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// rounded keeps more digits than a chart shows, and no more.
func rounded(f float64) metric.Value {
	if f >= 1e4 {
		return metric.Of(math.Round(f))
	}
	return metric.Of(math.Round(f*1e4) / 1e4)
}

func (c *chart) sumOf(key string, step int) *sum {
	if c.sums[key] == nil {
		c.sums[key] = make([]sum, len(c.snapshots))
	}
	return &c.sums[key][step]
}

// mean adds to the mean of a step. A minute's mean weighs as much as that minute's samples.
func (c *chart) mean(key string, step int, v metric.Value, s *metric.Snapshot) {
	if f, ok := v.Float(); ok {
		sum := c.sumOf(key, step)
		sum.total, sum.count = sum.total+f*s.IntervalSeconds, sum.count+s.IntervalSeconds
	}
}

func (c *chart) peak(key string, step int, v metric.Value) {
	if f, ok := v.Float(); ok {
		sum := c.sumOf(key, step)
		sum.total, sum.count = max(sum.total, f), 1
	}
}

var hundred = metric.Of(100)

type containerChart struct {
	id       string
	previous metric.ContainerMetrics
}

func (o *containerChart) add(c *chart, step int, s *metric.Snapshot) {
	at, found := slices.BinarySearchFunc(s.Containers, o.id, func(c metric.Container, id string) int { return cmp.Compare(c.ID, id) })
	if !found || s.Containers[at].Metrics.Processes == metric.Absent(metric.Gone) {
		return
	}
	container := s.Containers[at]
	m, node := &container.Metrics, &s.Node.Metrics
	reserved := m.AllocatedVCores
	if container.Runtime == metric.YARN {
		reserved = reserved.Div(node.VCores).Mul(node.CPULogicalCores).Mul(node.YARNCPULimitPercent).Div(hundred)
	}
	for key, v := range map[string]metric.Value{
		"cpu": m.CPUPerCorePercent.Div(hundred), "cpu_reserved": reserved, "cpu_limit": m.CPULimitCores,
		"memory": m.MemoryFootprintBytes, "memory_reserved": m.AllocatedMemoryBytes, "memory_limit": m.MemoryLimitBytes,
		"throttled": m.CPUThrottledPercent, "cpu_wait": m.CPUPressure.Recent, "memory_wait": m.MemoryPressure.Recent, "io_wait": m.IOPressure.Recent,
		"gpu": m.GPUPercent,
	} {
		c.mean(key, step, v, s)
	}
	if s.IntervalSeconds < time.Minute.Seconds() {
		c.peak("cpu_peak", step, m.CPUPerCorePercent.Div(hundred))
		c.peak("memory_peak", step, m.MemoryFootprintBytes)
	} else {
		c.peak("cpu_peak", step, m.CPUMax1mPercent.Div(hundred))
		c.peak("memory_peak", step, m.MemoryMax1mBytes)
	}
	if elapsed, before := s.Time.Sub(c.LastSeen).Seconds(), &o.previous; elapsed <= s.MaxAge().Seconds() {
		for key, rise := range map[string]metric.Value{
			"read": m.IOReadBytes.Sub(before.IOReadBytes), "written": m.IOWriteBytes.Sub(before.IOWriteBytes),
			"received": m.Network.ReceiveBytes.Sub(before.Network.ReceiveBytes), "sent": m.Network.TransmitBytes.Sub(before.Network.TransmitBytes),
		} {
			if bytes, _ := rise.Float(); bytes >= 0 { // and not a counter that has started again
				c.mean(key, step, rise.Div(metric.Of(elapsed)), s)
			}
		}
	}
	container.Disks = slices.Clone(container.Disks)
	c.Container, c.LastSeen, o.previous = &container, s.Time, *m
}

func (*containerChart) finish(*chart) {}

package top

import (
	"slices"
	"time"

	"jiffymon/metric"
)

const (
	// counterPace is how often an agent reads a container's counters of disk and network.
	counterPace = 5 * time.Second
	// longestWindow bounds the search for a window of whole readings.
	longestWindow = 6 * counterPace
)

func ticks(s *metric.Snapshot, count uint64) time.Duration {
	return time.Duration(float64(count) * s.IntervalSeconds * float64(time.Second))
}

// ticksPerReading is the number of an agent's ticks from one reading of those counters to the next.
func ticksPerReading(s *metric.Snapshot) uint64 {
	if interval := ticks(s, 1); interval > 0 {
		return uint64(max(1, counterPace/interval))
	}
	return 1
}

// traffic holds a container's counters of disk and network.
type traffic struct {
	started metric.Value // tells one run of the container from the next
	bytes   [4]metric.Value
}

func trafficCounters(m *metric.ContainerMetrics) [4]*metric.Value {
	return [...]*metric.Value{&m.IOReadBytes, &m.IOWriteBytes, &m.Network.ReceiveBytes, &m.Network.TransmitBytes}
}

// A counterSample is the traffic in one snapshot, by container.
type counterSample struct {
	seq        uint64
	time       time.Time
	containers map[string]traffic
}

// A counterLog holds the counters of a node's recent snapshots, oldest first.
type counterLog []counterSample

// add takes in a snapshot, which may be the last one again, and returns its rates.
func (l *counterLog) add(s *metric.Snapshot) (r rates) {
	// This drops a repeat, and everything from before a restart of the agent.
	samples := slices.DeleteFunc(*l, func(old counterSample) bool { return old.seq >= s.Seq || !old.time.Before(s.Time) })
	if last := len(samples) - 1; last >= 0 && s.Time.Sub(samples[last].time) > ticks(s, s.Seq-samples[last].seq)+s.MaxAge() {
		samples = nil // the agent was paused
	}
	for len(samples) > 1 && s.Time.Sub(samples[1].time) >= longestWindow {
		samples = samples[1:]
	}
	sample := counterSample{s.Seq, s.Time, make(map[string]traffic, len(s.Containers))}
	for i := range s.Containers {
		m := &s.Containers[i].Metrics
		if !isInStep(s, m) {
			continue
		}
		t := traffic{started: m.StartTimeSeconds}
		for j, counter := range trafficCounters(m) {
			t.bytes[j] = *counter
		}
		sample.containers[s.Containers[i].ID] = t
	}
	if base := samples.baseFor(s); base != nil {
		r = rates{base.containers, s.Time.Sub(base.time)}
	}
	if s.Seq >= ticksPerReading(s) { // the agent has read each container in its turn
		samples = append(samples, sample)
	}
	*l = samples
	return r
}

// isInStep reports whether a container is old enough to have had its turn. Its first
// reading comes at once, and so is less than a whole step before the second.
func isInStep(s *metric.Snapshot, m *metric.ContainerMetrics) bool {
	started, known := m.StartTimeSeconds.Float()
	return !known || ticksPerReading(s) == 1 || s.Time.Sub(time.UnixMilli(int64(1000*started))) >= ticks(s, ticksPerReading(s))
}

// baseFor returns the sample that rates start from, or nil. The counters move in steps,
// so only a window of a whole number of readings is exact. A hub passes on only some
// snapshots, and if none of those fits, a long window keeps the error small.
func (l counterLog) baseFor(s *metric.Snapshot) *counterSample {
	for i, sample := range slices.Backward(l) {
		if (s.Seq-sample.seq)%ticksPerReading(s) == 0 {
			return &l[i]
		}
	}
	if len(l) > 0 && s.Time.Sub(l[0].time) >= longestWindow {
		return &l[0]
	}
	return nil
}

// rates turn a snapshot's counters into bytes per second. With the zero value they are warming up.
type rates struct {
	base   map[string]traffic
	window time.Duration
}

func (r rates) known() bool { return r.window > 0 }

// inPlaceOfCounters returns a container's figures, with the rate of each counter of traffic in its place.
func (r rates) inPlaceOfCounters(c *metric.Container) metric.ContainerMetrics {
	m := c.Metrics
	before := r.base[c.ID]
	restarted := before.started.Available() && m.StartTimeSeconds.Available() && before.started != m.StartTimeSeconds
	for i, counter := range trafficCounters(&m) {
		switch {
		case !counter.Available():
		case !before.bytes[i].Available():
			*counter = metric.Absent(metric.WarmingUp)
		case restarted || positive(before.bytes[i].Sub(*counter)):
			*counter = metric.Absent(metric.Reset)
		default:
			*counter = counter.Sub(before.bytes[i]).Div(metric.Of(r.window.Seconds()))
		}
	}
	return m
}

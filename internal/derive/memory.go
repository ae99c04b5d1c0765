package derive

import (
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
)

// Memory summarises a container's memory over one run. Its exported fields are
// part of the checkpoint.
type Memory struct {
	Peak        metric.Value `json:"peak"`
	ByteSeconds float64      `json:"byte_seconds"`
	Seconds     float64      `json:"seconds"`
	Need        memoryNeed   `json:"need"`

	at   time.Time
	last metric.Value
}

// AddFootprint takes in a sample of the footprint.
func (u *Memory) AddFootprint(at time.Time, footprint metric.Value) {
	if sum, ok := footprint.Add(u.last).Float(); ok {
		elapsed := at.Sub(u.at).Seconds()
		u.ByteSeconds += sum / 2 * elapsed
		u.Seconds += elapsed
	}
	u.at, u.last, u.Peak = at, footprint, Higher(footprint, u.Peak)
}

// StartCgroup says what the cgroup held when the run began. Mark is the kernel's
// high-water mark from earlier runs, and fromZero says that no run came before.
// Only the first call with something to say counts.
func (u *Memory) StartCgroup(mark metric.Value, fromZero bool) {
	n := &u.Need
	if n.Mark = n.Mark.Or(mark); fromZero && !n.Mark.Available() && !n.Peak.Available() {
		n.held, n.faults = metric.Of(0), metric.Of(0)
	}
}

// AddCgroup takes in a reading of the cgroup. markRead says that the kernel's
// high-water mark in it is known to be fresh.
func (u *Memory) AddCgroup(m *cgroup.Memory, markRead bool) { u.Need.add(m, markRead) }

// LatestNeed returns what the last reading of the cgroup showed of its need, peaks between samples included.
func (u *Memory) LatestNeed() metric.Value { return u.Need.latest }

// Summarise sets a record's figures that come from samples of memory.
func (u *Memory) Summarise(f *metric.LifetimeMetrics) {
	f.MemoryPeakFootprintBytes, f.MemoryMeanBytes = u.Peak, u.Peak
	switch {
	case u.Seconds > 0:
		f.MemoryMeanBytes = metric.Of(u.ByteSeconds / u.Seconds)
	case u.at.IsZero() && !u.Peak.Available():
		f.MemoryPeakFootprintBytes, f.MemoryMeanBytes = metric.Absent(metric.Gone), metric.Absent(metric.Gone)
	}
	f.MemoryNeedBytes, f.MemoryNeedMaxBytes = u.Need.summary()
}

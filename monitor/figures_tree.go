package monitor

import "jiffymon/metric"

// fromTree sets the figures that come from a container's processes.
func fromTree(f *metric.ContainerMetrics, s *sighting) {
	f.MemoryVirtualBytes = s.tree.VirtualBytes
	// The tree fills in for the controllers that the cgroup lacks.
	standIn := func(figure *metric.Value, fromTree metric.Value) {
		if *figure == metric.Absent(metric.Unsupported) {
			*figure = fromTree
		}
	}
	standIn(&f.Processes, s.tree.Processes)
	standIn(&f.Threads, s.tree.Threads)
	if s.stats == nil {
		f.IOReadBytes, f.IOWriteBytes = s.tree.ReadBytes.Value(), s.tree.WriteBytes.Value()
	}

	if s.source.CPU == metric.FromProcfs {
		f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = seconds(s.tree.CPU), seconds(s.tree.User), seconds(s.tree.System)
	}
	f.CPUComplete = f.CPUSeconds
	if f.CPUSeconds.Available() {
		f.CPUComplete = metric.Flag(s.source.CPU == metric.FromCgroup || s.tree.Complete)
	}
	if s.source.Memory == metric.FromProcfs {
		f.MemoryRSSBytes, f.MemoryFootprintBytes = s.tree.RSSBytes, s.tree.FootprintBytes
	}
}

// A past is what is known of the time before a tree was found.
type past uint8

const (
	unexamined past = iota
	whole           // the kernel still had all that the tree had used
	uncertain       // processes may have ended without a trace
)

// examinePast is called at the first reading of a tree's counters. One that
// stands in for a cgroup lacks whatever ended in that before.
func (m *Monitor) examinePast(c *container) {
	if c.life.past = whole; !c.rooted || c.tree.MayHaveLost() {
		c.life.past = uncertain
	}
	// An agent that keeps no state cannot know what the one before it counted.
	if j, f := &m.journal, &c.current.Metrics; c.life.past == uncertain && !c.life.witnessed && j.Journal != nil && j.trees == nil {
		c.life.backlog = &metric.Backlog{CPUSeconds: f.CPUSeconds, CPUUserSeconds: f.CPUUserSeconds, CPUSystemSeconds: f.CPUSystemSeconds}
		if c.instance == 0 {
			c.life.backlog.IOReadBytes, c.life.backlog.IOWriteBytes = f.IOReadBytes, f.IOWriteBytes
		}
	}
}

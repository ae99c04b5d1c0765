package derive

import (
	"os"

	"jiffymon/cgroup"
	"jiffymon/metric"
)

// memoryNeed estimates the most memory that a cgroup has held which the kernel
// could not have reclaimed. Samples miss a brief peak. The kernel's high-water
// mark has it, but also has page cache, which grows to fill any limit. So a
// rise of the mark counts, less the cache that was there at the time.
//
// That misses a peak that stayed below the mark, or that cache then overtook.
// Page faults show those: a process takes one for each page that it touches,
// and none to read or write a file.
//
// The exported fields are part of the checkpoint.
type memoryNeed struct {
	Peak metric.Value `json:"peak"`
	Max  metric.Value `json:"max"`  // what the mark does not rule out
	Mark metric.Value `json:"mark"` // at its last reading

	// The mark is read less often than usage. These cover the samples since.
	leastCache, mostCache metric.Value
	touched               metric.Value // the most that the faults between two of them allow

	held, faults metric.Value // at the last sample
}

// add takes in a sample. markRead says that its mark is known to be fresh.
func (n *memoryNeed) add(m *cgroup.Memory, markRead bool) {
	held := heldMemory(m)
	cache := m.Usage.Sub(held).Max(metric.Of(0))
	if !cache.Available() {
		return
	}
	n.Peak = Higher(held.Add(m.Swap).Or(held), n.Peak)
	if !n.leastCache.Available() {
		n.leastCache = metric.Of(0) // nothing is known of the time before
	}
	n.leastCache, n.mostCache = n.leastCache.Min(cache), Higher(cache, n.mostCache)
	n.touched = Higher(m.Faults.Sub(n.faults).Mul(metric.Of(os.Getpagesize())).Add(n.held), n.touched)
	n.held, n.faults = held, m.Faults

	if m.Peak.Available() && (markRead || m.Peak != n.Mark) {
		n.judge(m, cache)
		n.Mark, n.leastCache, n.mostCache, n.touched = m.Peak, cache, cache, metric.Value{}
	}
}

// judge works out what the mark says of the time since its last reading.
func (n *memoryNeed) judge(m *cgroup.Memory, cache metric.Value) {
	// If a large file has just been deleted, the mark may be how far it grew.
	unexplained := m.Peak.Sub(n.mostCache)
	freed, _ := n.mostCache.Sub(cache).Div(unexplained).Float()
	deleted := freed > 0.25 && n.touched.Available()
	if m.Peak != n.Mark && !deleted {
		n.Peak = Higher(unexplained, n.Peak)
	}
	// At the limit, a peak evicts cache that may be back by the next sample.
	ceiling := m.Peak.Sub(n.leastCache)
	if fill, _ := m.Peak.Div(m.Limit).Float(); fill > 0.95 {
		ceiling = m.Peak
	}
	// Faults are no ceiling, since one can bring in a huge page.
	n.Peak, n.Max = Higher(n.Peak, n.touched.Min(ceiling)), Higher(ceiling, n.Max)
}

func (n *memoryNeed) summary() (peak, most metric.Value) { return n.Peak, n.Max.Max(n.Peak) }

// heldMemory returns a cgroup's usage less its page cache. The working set will
// not do, since it includes any file that was read twice.
func heldMemory(m *cgroup.Memory) metric.Value {
	// Buffer heads and index nodes come and go with the cache. On ext4 they add
	// about 3% to it.
	const withOverhead = 1 + 1.0/16
	files := m.Cache.Sub(m.Shared).Mul(metric.Of(withOverhead))
	// Older kernels do not tell shared memory from files.
	return m.Usage.Sub(files).Max(m.RSS.Add(m.Shared)).Or(m.WorkingSet)
}

package derive

import (
	"os"

	"jiffymon/cgroup"
	"jiffymon/metric"
)

// memoryNeed estimates the most memory that a cgroup has held which the kernel
// could not have reclaimed. Samples miss a brief peak. The kernel's high-water
// mark includes that peak, but also page cache, which grows to fill any limit.
// So a peak between samples is inferred from three kinds of evidence:
//
//   - The mark rose by more than the cache explains.
//   - A limit made the kernel evict cache, and no other cache took its place.
//   - Pages were faulted in or freed. Reading or writing a file causes no faults.
//
// The exported fields are part of the checkpoint.
type memoryNeed struct {
	Peak metric.Value `json:"peak"`
	Max  metric.Value `json:"max"`  // what the mark does not rule out
	Mark metric.Value `json:"mark"` // at its last reading

	latest metric.Value // what the last sample showed of the need

	// The mark is read less often than usage. These cover the samples since.
	leastCache, mostCache metric.Value
	touched               metric.Value // the most that the page counters allow between two samples
	evicted, cacheLeft    metric.Value // the most that reclaim took between two samples, and the least it left

	held, cache, faults, uncharges, reclaims metric.Value // at the last sample
}

// add takes in a sample. markRead says that its mark is known to be fresh.
func (n *memoryNeed) add(m *cgroup.Memory, markRead bool) {
	held := heldMemory(m)
	cache := m.Usage.Sub(held).Max(metric.Of(0))
	if !cache.Available() {
		return
	}
	n.latest = metric.Value{}
	n.raise(held.Add(m.Swap).Or(held))
	if !n.leastCache.Available() {
		n.leastCache = metric.Of(0) // nothing is known of the time before
	}
	n.leastCache, n.mostCache = n.leastCache.Min(cache), Higher(cache, n.mostCache)
	if n.held.Available() {
		n.addInterval(m, cache)
	}
	n.held, n.cache, n.faults, n.uncharges, n.reclaims = held, cache, m.Faults, m.Uncharges, m.Reclaims

	if m.Peak.Available() && (markRead || m.Peak != n.Mark) {
		n.applyMark(m, cache)
		n.Mark, n.leastCache, n.mostCache = m.Peak, cache, cache
		n.touched, n.evicted, n.cacheLeft = metric.Value{}, metric.Value{}, metric.Value{}
	}
}

// addInterval notes what the counters say of the time since the last sample.
func (n *memoryNeed) addInterval(m *cgroup.Memory, cache metric.Value) {
	zero, page := metric.Of(0), metric.Of(os.Getpagesize())
	touched := m.Faults.Sub(n.faults).Mul(page)
	freed := m.Uncharges.Sub(n.uncharges.Or(zero)).Mul(page)
	lostCache := n.cache.Or(zero).Sub(cache)
	if reclaims, _ := m.Reclaims.Sub(n.reclaims.Or(zero)).Float(); reclaims > 0 {
		n.evicted, n.cacheLeft = Higher(lostCache, n.evicted), cache.Min(n.cacheLeft).Or(cache)
	} else if !overAQuarter(lostCache, freed) {
		// The freed pages were not cache. They may be tmpfs, which takes no faults.
		touched = Higher(freed, touched)
	}
	n.touched = Higher(touched.Add(n.held), n.touched)
}

// applyMark works out what the mark says of the time since its last reading.
func (n *memoryNeed) applyMark(m *cgroup.Memory, cache metric.Value) {
	// If a large file has just been deleted, the mark may be how far it grew.
	unexplained := m.Peak.Sub(n.mostCache)
	deleted := overAQuarter(n.mostCache.Sub(cache), unexplained) && n.touched.Available()
	if m.Peak != n.Mark && !deleted {
		n.raise(unexplained)
	}

	// Reclaim means that usage was at the limit, so whatever is not cache now was
	// needed then. Below a shared limit, neighbours also evict, a little at a time.
	fill, _ := m.Peak.Div(m.Limit).Float()
	reachedLimit := fill > 0.95
	if displaced := m.Peak.Sub(n.cacheLeft); reachedLimit || overAQuarter(n.evicted, displaced) {
		n.raise(displaced)
	}

	// At the limit, a peak evicts cache that may be back by the next sample.
	ceiling := m.Peak.Sub(n.leastCache)
	if reachedLimit {
		ceiling = m.Peak
	}
	// The page counters give no ceiling, since they miss some huge pages.
	n.raise(n.touched.Min(ceiling))
	n.Max = Higher(ceiling, n.Max)
}

func (n *memoryNeed) raise(need metric.Value) {
	n.Peak, n.latest = Higher(need, n.Peak), Higher(need, n.latest)
}

func overAQuarter(part, whole metric.Value) bool {
	excess, _ := part.Sub(whole.Div(metric.Of(4))).Float()
	return excess > 0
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

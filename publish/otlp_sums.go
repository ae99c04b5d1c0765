package publish

import (
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file dates cumulative sums. A receiver tells one stream of points from
// another by its resource's attributes and its start time, and takes the first
// value of a stream as growth since that time. So a stream must neither claim a
// later start than its counter had, nor hold what another stream has delivered.

const (
	// An ended container is remembered for twice the kubelet's longest back-off,
	// unless there are more than maxEnded of them.
	rememberEnded = 10 * time.Minute
	maxEnded      = 4096
)

// An origin is the event from which a counter counts.
type origin uint8

const (
	fromContainer origin = iota
	fromBoot
	fromAgent
	// These have no known time, and can be older than the container.
	fromNetworkNamespace
	fromQuotaOwner
)

func containerOrigin(key string) origin {
	switch {
	case strings.HasPrefix(key, "network_"):
		return fromNetworkNamespace
	case key == "cpu_periods" || strings.HasPrefix(key, "cpu_throttled_"):
		return fromQuotaOwner
	}
	return fromContainer
}

func nodeOrigin(key string) origin {
	if key == "cpu_seconds" || key == "oom_kills" || strings.Contains(key, "_pressure_") {
		return fromBoot
	}
	return fromAgent
}

// A sum is the stream that one counter is being sent in. Times are Unix
// nanoseconds, and 0 when unknown.
type sum struct {
	resource uint64 // a hash of its attributes
	began    int64  // when the counter was zero
	start    int64
	base     float64 // what earlier streams have delivered
	at       int64   // the time of the last point
	last     float64 // the counter then
}

// next returns the start time and the value of the point for a reading.
func (s *sum) next(resource uint64, began, now int64, counter float64) (start int64, value float64) {
	switch isNew := s.at == 0 || began > max(s.began, s.at); {
	case isNew && began != 0:
		s.start, s.base = began, 0
	case isNew || counter < s.last:
		s.start, s.base = now, 0 // a point of no duration is how OTLP says "unknown"
	case resource != s.resource: // a name has come, or another container has the counter
		s.start, s.base = s.at, s.last
	}
	s.resource, s.began, s.at, s.last = resource, began, now, counter
	return s.start, counter - s.base
}

// A sumOwner is what a set of counters belongs to. The zero value is the node.
type sumOwner struct {
	container, pod string // one of them
	network        bool
}

type ownedSums struct {
	sums map[int]*sum // by the index of the stream
	seen time.Time
}

// A sumStore remembers the sums that have been sent.
type sumStore struct {
	byOwner map[sumOwner]*ownedSums
	// namespaces counts, by pod, the containers that report a network namespace.
	namespaces map[string]int
	now        time.Time
	seed       maphash.Seed
}

func newSumStore() *sumStore {
	return &sumStore{byOwner: map[sumOwner]*ownedSums{}, namespaces: map[string]int{}, seed: maphash.MakeSeed()}
}

// begin starts on a snapshot, and forgets what has long been gone.
func (st *sumStore) begin(s *metric.Snapshot) {
	st.now = s.Time
	clear(st.namespaces)
	running := make(map[sumOwner]bool, 1+len(s.Containers))
	running[sumOwner{}] = true
	for i := range s.Containers {
		c := &s.Containers[i]
		running[sumOwner{container: c.ID}], running[sumOwner{pod: podOf(c)}] = true, true
		if c.Metrics.Network.ReceiveBytes.Available() {
			st.namespaces[podOf(c)]++
		}
	}
	ended := slices.DeleteFunc(slices.Collect(maps.Keys(st.byOwner)), func(o sumOwner) bool {
		return running[sumOwner{container: o.container, pod: o.pod}]
	})
	slices.SortFunc(ended, func(a, b sumOwner) int { return st.byOwner[b].seen.Compare(st.byOwner[a].seen) })
	for i, owner := range ended {
		if i >= maxEnded || s.Time.Sub(st.byOwner[owner].seen) > rememberEnded {
			delete(st.byOwner, owner)
		}
	}
}

func podOf(c *metric.Container) string {
	if c.Runtime == metric.Podman {
		return c.App
	}
	return c.Labels[metric.LabelPodUID]
}

// networkOwner returns the owner of a container's network counters. A pod's
// namespace outlives its containers, and passes from one to the next.
func (st *sumStore) networkOwner(c *metric.Container) sumOwner {
	owner, other := sumOwner{pod: podOf(c), network: true}, sumOwner{container: c.ID, network: true}
	if owner.pod == "" || st.namespaces[owner.pod] > 1 {
		owner, other = other, owner
	}
	delete(st.byOwner, other)
	return owner
}

// of returns an owner's sum for a stream.
func (st *sumStore) of(owner sumOwner, stream int) *sum {
	owned := st.byOwner[owner]
	if owned == nil {
		owned = &ownedSums{sums: map[int]*sum{}}
		st.byOwner[owner] = owned
	}
	if owned.seen = st.now; owned.sums[stream] == nil {
		owned.sums[stream] = new(sum)
	}
	return owned.sums[stream]
}

// identify returns a hash of the attributes that are sent.
func (st *sumStore) identify(attributes map[string]string) (hash uint64) {
	for key, value := range attributes {
		if value != "" {
			hash += maphash.Comparable(st.seed, [2]string{key, value})
		}
	}
	return hash
}

// startOf returns when a container started, or the zero time.
func startOf(c *metric.Container) time.Time {
	if seconds, ok := c.Metrics.StartTimeSeconds.Float(); ok {
		return time.UnixMilli(int64(math.Round(seconds * 1e3)))
	}
	return time.Time{}
}

func unixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

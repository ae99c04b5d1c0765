package publish

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file gives cumulative sums their start times. A receiver identifies a stream
// by its resource's attributes and its start time, and counts the stream's first
// value as growth since that time. So a stream must not claim to start later than
// its counter did, and must not repeat growth that another stream has delivered.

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
	fromDiscovery // the later of the container's start and the agent's
	// These have no known time, and can be older than the container.
	fromNetworkNamespace
	fromQuotaOwner
)

// originOf returns the origin of a counter of the "node" or of a "container".
func originOf(scope, key string) origin {
	switch {
	case scope == "node" && (key == "cpu_seconds" || key == "oom_kills" || strings.Contains(key, "_pressure_")):
		return fromBoot
	case scope == "node":
		return fromAgent
	case strings.HasPrefix(key, gpuPrefix):
		return fromDiscovery
	case strings.HasPrefix(key, "network_"):
		return fromNetworkNamespace
	case key == "cpu_periods" || strings.HasPrefix(key, "cpu_throttled_"):
		return fromQuotaOwner
	}
	return fromContainer
}

// A sum is the state of the stream that carries one counter. Times are Unix
// nanoseconds, and 0 when unknown.
type sum struct {
	Resource uint64 // a hash of its attributes
	Began    int64  // when the counter was zero
	Start    int64
	Base     float64 // what earlier streams have delivered
	At       int64   // the time of the last point
	Last     float64 // the counter then
}

// next returns the start time and the value of the point for a reading.
func (s *sum) next(resource uint64, began, now int64, counter float64) (start int64, value float64) {
	switch isNew := s.At == 0 || began > max(s.Began, s.At); {
	case isNew && began != 0:
		s.Start, s.Base = began, 0
	case isNew || counter < s.Last:
		s.Start, s.Base = now, 0 // a point of no duration is how OTLP says "unknown"
	case resource != s.Resource: // the attributes changed: a name arrived, or the counter passed to another container
		s.Start, s.Base = s.At, s.Last
	}
	s.Resource, s.Began, s.At, s.Last = resource, began, now, counter
	return s.Start, counter - s.Base
}

// A sumOwner is what a set of counters belongs to. The zero value is the node.
type sumOwner struct {
	Container, Pod string // one of them
	Network        bool
}

type ownedSums struct {
	Sums map[string]*sum // by the id of the stream
	Seen time.Time
}

// A sumStore remembers the sums that have been sent. A [sumsFile] saves its exported fields.
type sumStore struct {
	ByOwner map[sumOwner]*ownedSums
	// namespaces counts, by pod, the containers that report a network namespace.
	namespaces map[string]int
	now        time.Time
	// KnownSince is the time from which ByOwner has all that was sent, by any
	// agent. An older counter may have been delivered under other attributes.
	KnownSince int64
}

func newSumStore(started time.Time) *sumStore {
	return &sumStore{ByOwner: map[sumOwner]*ownedSums{}, namespaces: map[string]int{}, KnownSince: started.UnixNano()}
}

// begin prepares for a snapshot, and forgets owners that ended long ago.
func (st *sumStore) begin(s *metric.Snapshot) {
	st.now = s.Time
	clear(st.namespaces)
	running := make(map[sumOwner]bool, 1+len(s.Containers))
	running[sumOwner{}] = true
	for i := range s.Containers {
		c := &s.Containers[i]
		running[sumOwner{Container: c.ID}], running[sumOwner{Pod: podOf(c)}] = true, true
		if c.Metrics.Network.ReceiveBytes.Available() {
			st.namespaces[podOf(c)]++
		}
	}
	ended := slices.DeleteFunc(slices.Collect(maps.Keys(st.ByOwner)), func(o sumOwner) bool {
		return running[sumOwner{Container: o.Container, Pod: o.Pod}]
	})
	slices.SortFunc(ended, func(a, b sumOwner) int { return st.ByOwner[b].Seen.Compare(st.ByOwner[a].Seen) })
	for i, owner := range ended {
		if i >= maxEnded || s.Time.Sub(st.ByOwner[owner].Seen) > rememberEnded {
			delete(st.ByOwner, owner)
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
	owner, other := sumOwner{Pod: podOf(c), Network: true}, sumOwner{Container: c.ID, Network: true}
	if owner.Pod == "" || st.namespaces[owner.Pod] > 1 {
		owner, other = other, owner
	}
	delete(st.ByOwner, other)
	return owner
}

// of returns an owner's sum for a stream.
func (st *sumStore) of(owner sumOwner, stream string) *sum {
	owned := st.ByOwner[owner]
	if owned == nil {
		owned = &ownedSums{Sums: map[string]*sum{}}
		st.ByOwner[owner] = owned
	}
	if owned.Seen = st.now; owned.Sums[stream] == nil {
		owned.Sums[stream] = new(sum)
	}
	return owned.Sums[stream]
}

// hashAttributes returns a hash of the attributes that are sent, the same in every agent.
func hashAttributes(attributes map[string]string) (hash uint64) {
	for key, value := range attributes {
		if value != "" {
			h := fnv.New64a()
			h.Write([]byte(key + "\x00" + value))
			hash += h.Sum64()
		}
	}
	return hash
}

// counterStart returns when a container's own counters were zero, or 0 if that is
// unknown or before KnownSince.
func (st *sumStore) counterStart(c *metric.Container) int64 {
	if began := cmp.Or(unixNano(c.CountersStart), startOf(c)); began >= st.KnownSince {
		return began
	}
	return 0
}

// startOf returns when a container started, in Unix nanoseconds, or 0.
func startOf(c *metric.Container) int64 {
	seconds, _ := c.Metrics.StartTimeSeconds.Or(metric.Of(0)).Float()
	return int64(math.Round(seconds*1e3)) * 1e6
}

func unixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

package report

import (
	"slices"
	"time"

	"jiffymon/metric"
)

// This file keeps a container inside another from being counted twice.

// lookAheadBytes is the memory for records that may yet turn out to be a host's.
// It holds some 20,000, because a host and all its containers can end at once.
const lookAheadBytes = 16 << 20

// A run is one record, and what is known of the containers inside it. A service
// keeps its id from run to run, so only the times tell which run held them.
type run struct {
	id string
	span
	*group           // nil if it is filtered out
	hosted resources // those of its figures that include another record's
}

func (r *run) size() int {
	if r.group == nil {
		return len(r.id) + 256
	}
	return r.group.size() + len(r.id) + 256
}

type span struct{ start, end time.Time }

func (s span) overlaps(other span) bool {
	return !s.end.Before(other.start) && !s.start.After(other.end)
}

// A hostKey names one resource of one container.
type hostKey struct {
	id       string
	resource resources
}

// hostsOf returns the containers whose figures include a record's.
func hostsOf(rec *metric.Record) [2]hostKey {
	if rec.Parents == (metric.Parents{}) { // older records have one parent for all
		return [2]hostKey{{rec.Parent, cpu}, {rec.Parent, memory}}
	}
	return [2]hostKey{{rec.Parents.CPU, cpu}, {rec.Parents.Memory, memory}}
}

// A hostFinder takes the records of one ledger in order, and calls emit for each
// once it knows whether the container was a host. A host's record can come at any
// time after those of its containers, or shortly before them.
type hostFinder struct {
	emit func(*run) error

	waiting []*run
	bytes   int
	byID    map[string][]*run // the same runs
	inside  map[hostKey]span  // the last to end inside each host
}

func newHostFinder(emit func(*run) error) *hostFinder {
	return &hostFinder{emit: emit, byID: map[string][]*run{}, inside: map[hostKey]span{}}
}

func (h *hostFinder) add(rec *metric.Record, g *group) error {
	next := &run{id: rec.ID, span: span{rec.Start, rec.End}, group: g}
	for _, host := range hostsOf(rec) {
		if inner, found := h.inside[hostKey{rec.ID, host.resource}]; found && inner.overlaps(next.span) {
			next.hosted |= host.resource
		}
		if host.id != "" {
			h.noteInside(host, next.span)
		}
	}
	h.byID[rec.ID] = append(h.byID[rec.ID], next)
	h.waiting, h.bytes = append(h.waiting, next), h.bytes+next.size()
	return h.flush(lookAheadBytes)
}

func (h *hostFinder) noteInside(host hostKey, life span) {
	if life.start.IsZero() {
		life.start = life.end // otherwise it would overlap every earlier run of the host
	}
	if life.end.After(h.inside[host].end) {
		h.inside[host] = life
	}
	for _, outer := range slices.Backward(h.byID[host.id]) {
		if outer.end.Before(life.start) {
			break // and so did the runs before it
		}
		if life.overlaps(outer.span) {
			outer.hosted |= host.resource
		}
	}
}

// flush emits the oldest runs until the rest take at most keep bytes.
func (h *hostFinder) flush(keep int) error {
	for h.bytes > keep {
		oldest := h.waiting[0]
		h.waiting[0], h.waiting, h.bytes = nil, h.waiting[1:], h.bytes-oldest.size()
		same := h.byID[oldest.id]
		if same[0], h.byID[oldest.id] = nil, same[1:]; len(same) == 1 {
			delete(h.byID, oldest.id)
		}
		for _, host := range [...]hostKey{{oldest.id, cpu}, {oldest.id, memory}} {
			if !h.inside[host].start.After(oldest.end) { // otherwise it belongs to a later run
				delete(h.inside, host)
			}
		}
		if err := h.emit(oldest); err != nil {
			return err
		}
	}
	return nil
}

package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file sums the snapshots of a minute up into two: their means, and their maxima.

// A merge is how a figure's samples become one.
type merge uint8

const (
	average  merge = iota // the mean, or the maximum
	keepLast              // the last that was a number
	keepPeak              // the maximum in both
)

func mergeOf(key string, kind metric.Kind, unit metric.Unit) merge {
	switch {
	case kind == metric.Counter, unit == metric.Timestamp, unit == metric.Boolean:
		return keepLast
	case strings.Contains(key, "_max_"), strings.Contains(key, "_peak_"):
		return keepPeak
	}
	return average
}

// A minute gathers the snapshots of one minute of the wall clock, and one run of the agent.
type minute struct {
	tables []tableSummary
	last   frameHead
	count  int
}

func newMinute() *minute {
	m := &minute{}
	for _, t := range tables() {
		m.tables = append(m.tables, t.newSummary())
	}
	return m
}

// add takes in a snapshot. If that is of another minute, it first calls emit with the last one's frames.
func (m *minute) add(s *metric.Snapshot, emit func(frameKind, *metric.Snapshot)) {
	head := frameHead{s.Time.UnixNano(), s.Seq}
	if head.nanos/int64(time.Minute) != m.last.nanos/int64(time.Minute) || head.nanos < m.last.nanos || head.seq < m.last.seq {
		m.finish(emit)
	}
	m.last = head
	m.count++
	for _, t := range m.tables {
		t.add(s)
	}
}

// finish emits the frames of the snapshots so far. They have the time of the last, as its counters do.
func (m *minute) finish(emit func(frameKind, *metric.Snapshot)) {
	if m.count == 0 {
		return
	}
	for _, kind := range []frameKind{meanFrame, peakFrame} {
		s := &metric.Snapshot{Version: metric.Version, Seq: m.last.seq, Time: time.Unix(0, m.last.nanos)}
		for _, t := range m.tables {
			t.result(kind, s)
		}
		s.IntervalSeconds = max(s.IntervalSeconds, time.Minute.Seconds())
		emit(kind, s)
	}
	for _, t := range m.tables {
		t.reset()
	}
	m.count = 0
}

type tableSummary interface {
	add(*metric.Snapshot)
	result(frameKind, *metric.Snapshot)
	reset()
}

// maxDeparted bounds the rows of a minute that its latest snapshot no longer has.
const maxDeparted = 2000

type summary[T any] struct {
	*table[T]
	rows   map[rowKey]*summedRow[T]
	recent []*summedRow[T] // in the order of the last snapshot
	spare  []T
}

type summedRow[T any] struct {
	item    T // with the last facts and figures
	samples int32
	sums    []sum // of the figures that have changed, by slot
}

// A sum covers a figure's samples up to its last change.
type sum struct {
	total       float64
	peak, last  metric.Value
	count, upTo int32
	slot        int
}

func (s *sum) extend(v metric.Value, upTo int32) {
	if f, ok := v.Float(); ok && upTo > s.upTo {
		s.total, s.count = s.total+f*float64(upTo-s.upTo), s.count+upTo-s.upTo
		s.peak, s.last = s.peak.Max(v).Or(v), v
	}
	s.upTo = upTo
}

func (t *table[T]) newSummary() tableSummary {
	return &summary[T]{table: t, rows: map[rowKey]*summedRow[T]{}}
}

func (m *summary[T]) add(s *metric.Snapshot) {
	items := m.list(s, &m.spare)
	m.recent = slices.Grow(m.recent, max(0, len(items)-len(m.recent)))[:len(items)]
	for i := range items {
		item, row := &items[i], m.recent[i]
		key := m.key(item)
		if row == nil || m.key(&row.item) != key {
			row = m.rows[key]
		}
		if row == nil && len(m.rows) < len(items)+maxDeparted {
			row = &summedRow[T]{item: *item}
			m.rows[key] = row
		}
		if m.recent[i] = row; row != nil {
			row.add(m.values(&row.item), m.values(item))
			row.item = *item
		}
	}
}

func (r *summedRow[T]) add(last, next []metric.Value) {
	at := 0
	for slot, v := range last {
		if v == next[slot] {
			continue
		}
		for at < len(r.sums) && r.sums[at].slot < slot {
			at++
		}
		if at == len(r.sums) || r.sums[at].slot != slot {
			r.sums = slices.Insert(r.sums, at, sum{slot: slot})
		}
		r.sums[at].extend(v, r.samples)
	}
	r.samples++
}

func (m *summary[T]) result(kind frameKind, s *metric.Snapshot) {
	keys := slices.SortedFunc(maps.Keys(m.rows), func(a, b rowKey) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.number, b.number), cmp.Compare(a.part, b.part))
	})
	items, merges := make([]T, len(keys)), map[int]merge{}
	for i := range m.columns {
		merges[m.columns[i].slot] = m.columns[i].merge
	}
	for i, key := range keys {
		row := m.rows[key]
		items[i] = row.item
		values := m.values(&items[i])
		for _, all := range row.sums {
			switch all.extend(values[all.slot], row.samples); {
			case all.count == 0: // it keeps its last reason
			case merges[all.slot] == keepLast:
				values[all.slot] = all.last
			case merges[all.slot] == keepPeak, kind == peakFrame:
				values[all.slot] = all.peak
			default:
				values[all.slot] = metric.Of(all.total / float64(all.count))
			}
		}
	}
	m.install(s, items)
}

func (m *summary[T]) reset() {
	clear(m.rows)
	clear(m.recent[:cap(m.recent)])
}

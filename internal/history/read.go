package history

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"jiffymon/metric"
)

// ErrStop is for the visit function of [Read] to return when it has seen enough.
var ErrStop = errors.New("stop reading")

// Read calls visit with each snapshot of a query, in the order in which they were
// recorded. That is the order of their times unless the clock was set back.
//
// The next call overwrites the snapshot, so memory does not grow with the range.
// [Clone] makes one to keep.
func Read(ctx context.Context, source Source, q Query, visit func(*metric.Snapshot) error) error {
	r := &reader{query: q, visit: visit, wanted: meanFrame}
	r.since, r.until = q.bounds()
	if q.Resolution == Peaks {
		r.wanted = peakFrame
	}
	err := selectParts(ctx, source, q, r.add)
	if err == nil && r.minute != nil {
		r.minute.finish(r.emit)
		err = r.err
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

type reader struct {
	query        Query
	since, until int64
	wanted       frameKind // of a minute's two
	visit        func(*metric.Snapshot) error
	err          error // from visit

	decoder *chunkDecoder
	data    []byte
	minute  *minute // for a pack that has only samples
}

func (r *reader) add(p part) (err error) {
	if p.index == 0 {
		r.decoder, r.data = &chunkDecoder{earlier: cmp.Or(r.decoder, &chunkDecoder{}).tables}, r.data[:0]
	} else if r.decoder == nil {
		return nil
	}
	if r.data, err = base64.StdEncoding.AppendDecode(r.data, p.data); err != nil || len(r.data) > maxStreamBytes {
		err = errMalformed
	} else if !p.more {
		err = r.decoder.decode(r.data, r.frame)
		r.data = r.data[:0]
	}
	if errors.Is(err, errMalformed) { // in spite of its checksum; like other damage, it leaves a gap
		r.decoder, err = nil, nil
	}
	return err
}

func (r *reader) frame(kind frameKind, s *metric.Snapshot) error {
	if kind != sampleFrame || !r.query.byMinute() {
		r.emit(kind, s)
		return r.err
	}
	if r.minute == nil {
		r.minute = newMinute()
	}
	r.minute.add(s, r.emit)
	return r.err
}

func (r *reader) emit(kind frameKind, s *metric.Snapshot) {
	if at := s.Time.UnixNano(); r.err == nil && at >= r.since && at <= r.until && (kind == sampleFrame || kind == r.wanted) {
		r.err = r.visit(s)
	}
}

// Clone returns a copy of a snapshot of [Read] that later ones leave alone.
func Clone(s *metric.Snapshot) *metric.Snapshot {
	out := *s
	out.Containers, out.Limits, out.GPUs, out.OOMKills = slices.Clone(s.Containers), slices.Clone(s.Limits), slices.Clone(s.GPUs), slices.Clone(s.OOMKills)
	out.Ended = slices.Clone(s.Ended)
	return &out
}

// Extent returns the times of the first snapshot of a source, and of the last up to
// about now. They are zero if it has none.
func Extent(ctx context.Context, source Source) (first, last time.Time, err error) {
	oldest, err := Nearest(ctx, source, time.Time{}, AtOrAfter)
	if oldest == nil {
		return first, last, err
	}
	newest, err := Nearest(ctx, source, time.Now().Add(time.Minute), AtOrBefore)
	return oldest.Time, cmp.Or(newest, oldest).Time, err
}

// A Direction is the side of a time on which [Nearest] looks.
type Direction int

// The directions.
const (
	AtOrBefore Direction = iota
	AtOrAfter
)

// Nearest returns the snapshot that is closest to a time on one side, or nil.
func Nearest(ctx context.Context, source Source, at time.Time, side Direction) (nearest *metric.Snapshot, err error) {
	keep := func(s *metric.Snapshot) error {
		if nearest == nil || s.Time.After(nearest.Time) {
			nearest = Clone(s)
		}
		if side == AtOrAfter {
			return ErrStop
		}
		return nil
	}
	if side == AtOrBefore {
		since, found, err := latestPart(ctx, source, at)
		if found {
			err = Read(ctx, source, Query{Since: since, Until: at}, keep)
		}
		return nearest, err
	}
	// The reach grows, because the first to be recorded is not the nearest if the clock was wrong for a while.
	for reach := firstReach; nearest == nil && err == nil && reach < lastReach && !at.IsZero(); reach *= 16 {
		err = Read(ctx, source, Query{Since: at, Until: at.Add(reach)}, keep)
	}
	if nearest == nil && err == nil {
		err = Read(ctx, source, Query{Since: at}, keep)
	}
	return nearest, err
}

// firstReach holds a snapshot if the history has no gap there, even by the minute.
const firstReach, lastReach = 2 * time.Minute, 10 * 365 * 24 * time.Hour

// latestPart returns the start of the last part before a time, so that only its chunk
// need be decoded. It looks across a gap in the minutes, which are far smaller.
func latestPart(ctx context.Context, source Source, at time.Time) (from time.Time, found bool, err error) {
	search := func(since time.Time, resolution Resolution) {
		err = selectParts(ctx, source, Query{since, at, resolution}, func(p part) error {
			if start := time.Unix(0, p.from); !found || start.After(from) {
				from, found = start, true
			}
			return nil
		})
	}
	if at.IsZero() { // which in a query would be no bound
		return from, false, nil
	}
	if search(at.Add(-firstReach), Finest); found || err != nil {
		return from, found && err == nil, err
	}
	for reach := 4 * firstReach; !found && err == nil && reach < lastReach; reach *= 4 {
		search(at.Add(-reach), Means)
	}
	if err == nil { // samples follow the last minute that was summed up
		search(from, Finest)
	}
	return from, found && err == nil, err
}

package history

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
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
		r.decoder, r.data = &chunkDecoder{}, r.data[:0]
	}
	if r.data, err = base64.StdEncoding.AppendDecode(r.data, p.data); err != nil || len(r.data) > maxStreamBytes {
		err = errMalformed
	} else if !p.more {
		err = r.decoder.decode(r.data, r.frame)
		r.data = r.data[:0]
	}
	if errors.Is(err, errMalformed) { // in spite of its checksum
		return fmt.Errorf("the chunk of %s: %w", time.Unix(0, p.chunk).Format(time.RFC3339), err)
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

// Extent returns the times of the first and the last snapshot of a source, which are
// zero if it has none. It decodes nothing.
func Extent(ctx context.Context, source Source) (first, last time.Time, err error) {
	note := func(p part) error {
		if last = time.Unix(0, p.to); first.IsZero() {
			first = time.Unix(0, p.from)
		}
		return nil
	}
	// The minutes reach furthest back, and are the smaller by far.
	if err = source.parts(ctx, Query{Resolution: Means}, note); err == nil {
		if !first.IsZero() {
			first = first.Truncate(time.Minute)
		}
		err = source.parts(ctx, Query{Since: last}, note)
	}
	return first, last, err
}

// A Direction is the side of a time on which [Nearest] looks.
type Direction int

// The directions.
const (
	AtOrBefore Direction = iota
	AtOrAfter
)

// Nearest returns the snapshot that is closest to a time on one side, or nil.
func Nearest(ctx context.Context, source Source, at time.Time, side Direction) (*metric.Snapshot, error) {
	q := Query{Since: at}
	if side == AtOrBefore {
		// Find its part first, so that only one chunk is decoded.
		found := false
		for _, reach := range []time.Duration{2 * time.Minute, 24 * time.Hour, 100 * 365 * 24 * time.Hour} {
			err := selectParts(ctx, source, Query{Since: at.Add(-reach), Until: at}, func(p part) error {
				if from := time.Unix(0, p.from); !found || from.After(q.Since) {
					q, found = Query{Since: from, Until: at}, true
				}
				return nil
			})
			if err != nil {
				return nil, err
			} else if found {
				break
			}
		}
		if !found {
			return nil, nil
		}
	}
	var nearest *metric.Snapshot
	err := Read(ctx, source, q, func(s *metric.Snapshot) error {
		if nearest == nil || s.Time.After(nearest.Time) {
			nearest = Clone(s)
		}
		if side == AtOrAfter {
			return ErrStop
		}
		return nil
	})
	return nearest, err
}

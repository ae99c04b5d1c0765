package console

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

const (
	// maxSearched bounds the records that one request decodes, at about a second.
	maxSearched = 20_000
	// A record is made at most so long after its container's end, so that is how far from
	// the order of their ends a ledger can be.
	maxRecordDelay = 30 * time.Second
)

// A Ledger has the records of containers that have ended.
type Ledger interface {
	// After returns at most limit records whose Seq is above seq, oldest first.
	After(seq uint64, limit int) ([]metric.Record, error)
	// Last returns the highest Seq that is used.
	Last() uint64
}

type endedPage struct {
	Ended []metric.Record `json:"ended"`
	// More says that there may be earlier ones in the range.
	More bool `json:"more"`
	// SearchedTo is set if the search stopped for its length, and is the end of the last record that it read.
	SearchedTo time.Time `json:"searched_to,omitzero"`
}

// EndedRoute returns /api/v1/ended.
func EndedRoute(l Ledger, log *slog.Logger) http.Handler {
	return route(log, func(ctx context.Context, q request) (any, error) {
		if q.Has("seq") {
			return oneRecord(l, q)
		}
		return latestRecords(ctx, l, q)
	}, "since", "until", "limit", "container", "q", "seq")
}

func oneRecord(l Ledger, q request) (*endedPage, error) {
	seq, _ := strconv.ParseUint(q.Get("seq"), 10, 64)
	if seq == 0 {
		return nil, refusal{http.StatusBadRequest, errors.New("seq: want a number from 1")}
	}
	page := &endedPage{Ended: []metric.Record{}}
	records, err := l.After(seq-1, 1)
	if len(records) > 0 && records[0].Seq == seq && (!q.Has("container") || records[0].ID == q.Get("container")) {
		page.Ended = records
	}
	return page, err
}

// latestRecords reads a ledger backwards from the end of a range.
func latestRecords(ctx context.Context, l Ledger, q request) (*endedPage, error) {
	const batch = 250
	page, filter := &endedPage{Ended: []metric.Record{}}, table.NewFilter(q.Get("q"))
	last, err := lastBefore(l, q.Until.Add(maxRecordDelay))
	for searched := 0; err == nil && last > 0; err = ctx.Err() {
		if page.More = len(page.Ended) >= q.limit || searched >= maxSearched; page.More {
			break
		}
		first := last - min(last, batch)
		records, err := l.After(first, batch)
		if err != nil {
			return nil, err
		}
		for _, rec := range slices.Backward(records) {
			if rec.Seq <= last && !rec.End.Before(q.Since) && !rec.End.After(q.Until) &&
				(!q.Has("container") || rec.ID == q.Get("container")) && filter.MatchesContainer(&rec.Identity) {
				page.Ended = append(page.Ended, rec)
			}
		}
		if len(records) > 0 && records[0].End.Before(q.Since.Add(-maxRecordDelay)) || isOldest(l, records, last) {
			break
		}
		if last, searched = first, searched+batch; searched >= maxSearched && last > 0 && len(page.Ended) < q.limit && len(records) > 0 {
			page.SearchedTo = records[0].End
		}
	}
	slices.SortStableFunc(page.Ended, func(a, b metric.Record) int { return b.End.Compare(a.End) })
	page.Ended, page.More = page.Ended[:min(len(page.Ended), q.limit)], page.More || len(page.Ended) > q.limit
	return page, err
}

// isOldest reports whether a batch that should have ended at last has found the ledger's start.
func isOldest(l Ledger, records []metric.Record, last uint64) bool {
	if len(records) > 0 && records[0].Seq <= last {
		return false
	}
	oldest, _ := l.After(0, 1) // the next batch meets any error
	return len(oldest) == 0 || oldest[0].Seq > last
}

// lastBefore returns the Seq of the last record that ended by some time, or 0.
func lastBefore(l Ledger, t time.Time) (uint64, error) {
	low, high := uint64(0), l.Last()
	for low < high && t.Before(time.Now()) {
		middle := low + (high-low)/2
		next, err := l.After(middle, 1)
		if err != nil {
			return 0, err
		}
		if len(next) > 0 && !next[0].End.After(t) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return high, nil
}

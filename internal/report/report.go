// Package report sums the records of finished containers into what each
// application, user or queue reserved and used, and shows single records. It
// knows only the types of package metric. It touches only the agents that it is
// told to ask and, for very many rows, a temporary file.
package report

import (
	"errors"
	"time"

	"jiffymon/metric"
)

// A Grouping says which records share a row.
type Grouping string

// The groupings.
const (
	ByContainer Grouping = "container"
	ByApp       Grouping = "app"
	ByUser      Grouping = "user"
	ByQueue     Grouping = "queue"
)

// Options say what a report covers.
type Options struct {
	By Grouping
	// A record counts, whole, if it ended at or after Since and before Until.
	// A zero time is no bound.
	Since, Until time.Time
	// ScratchDirs are tried in turn for a temporary file, if one is needed.
	ScratchDirs []string
}

// A Source calls visit with each record of one ledger, oldest first, until that
// returns an error.
type Source func(visit func(*metric.Record) error) error

// ErrSameLedger is the error for a source that repeats an earlier one, as an
// agent does its state directory.
var ErrSameLedger = errors.New("it has the same records as an earlier source")

const (
	// MemoryBytes bounds the memory of a [Report] of any size.
	MemoryBytes = 96 << 20
	// spoolBytes is the part of that for sorted groups. It holds about 250,000.
	spoolBytes = 56 << 20
)

// A Report holds a sum for each group, and no records. Its memory is bounded
// however many groups there are.
type Report struct {
	opts  Options
	spool spool
	sums  *sorter // by key
	rows  *sorter // the same groups in the order of output, once they are wanted

	total group
	hosts int // records that were left out, in whole or in part, as they include others

	firstEnd, lastEnd time.Time
	firstRuns         map[string]bool // the instance that each source began with
}

// New returns a report of no records. It must be closed.
func New(opts Options) *Report {
	r := &Report{opts: opts, spool: spool{room: spoolBytes, dirs: opts.ScratchDirs}, firstRuns: map[string]bool{}}
	r.sums = newSorter(byKey, &r.spool, sortBytes)
	for f := range peakCPU {
		r.total.values[f] = metric.Of(0) // the empty sum
	}
	return r
}

// Close removes the report's temporary file, if it has one.
func (r *Report) Close() { r.spool.close() }

// Add adds the records of a source. After an error it has added only some.
//
// The figures of a host, such as the service that runs a NodeManager, include
// those of the containers inside it. Only the latter count: they are the ones
// with an application and a reservation, and the host may never end. That is
// decided for CPU and for memory separately. A pod's container is never a host.
func (r *Report) Add(source Source) error {
	finder, first := newHostFinder(r.count), true
	err := source(func(rec *metric.Record) error {
		if first {
			if r.firstRuns[rec.Instance] {
				return ErrSameLedger
			}
			r.firstRuns[rec.Instance], first = true, false
		}
		if insidePod(rec) {
			return nil
		}
		return finder.add(rec, groupOf(rec, r.opts.By))
	})
	if err != nil {
		return err
	}
	return finder.flush(0)
}

func (r *Report) count(run *run) error {
	if run.end.Before(r.opts.Since) || !r.opts.Until.IsZero() && !run.end.Before(r.opts.Until) {
		return nil
	}
	if run.hosted != 0 {
		r.hosts++
	}
	if run.hosted == cpu|memory {
		return nil
	}
	run.omit(run.hosted)
	r.total.add(run.group)
	if r.firstEnd.IsZero() || run.end.Before(r.firstEnd) {
		r.firstEnd = run.end
	}
	if run.end.After(r.lastEnd) {
		r.lastEnd = run.end
	}
	r.rows = nil
	return r.sums.add(run.group)
}

// sorted returns the groups, those that left the most unused first. It finishes
// all writing to the spool, so a full disk cannot cut the output short.
func (r *Report) sorted() (*sorter, error) {
	if r.rows == nil {
		rows := newSorter(byUnused, &r.spool, r.sums.room)
		if err := r.sums.each(rows.add); err != nil {
			return nil, err
		}
		if err := rows.flush(); err != nil {
			return nil, err
		}
		r.rows = rows
	}
	return r.rows, nil
}

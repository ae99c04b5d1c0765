package report

import (
	"errors"
	"strings"
	"time"

	"jiffymon/internal/advise"
	"jiffymon/internal/usage"
	"jiffymon/internal/workload"
	"jiffymon/metric"
)

// A Grouping says which records share a row.
type Grouping string

// The groupings.
const (
	ByContainer Grouping = "container"
	ByApp       Grouping = "app"
	ByWorkload  Grouping = "workload"
	ByUser      Grouping = "user"
	ByQueue     Grouping = "queue"
)

// Label returns KEY for the grouping "label:KEY", and otherwise "".
func (g Grouping) Label() string {
	if key, ok := strings.CutPrefix(string(g), "label:"); ok {
		return key
	}
	return ""
}

// Options say what a report covers.
type Options struct {
	By Grouping
	// A record counts, whole, if it ended at or after Since and before Until.
	// A zero time is no bound.
	Since, Until time.Time
	// Wanted, if set, chooses containers.
	Wanted func(*metric.Identity) bool
	Prices usage.Prices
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

	doubts usage.Doubts // of those rows
	total  group
	hosts  int // records that were left out, in whole or in part, as they include others

	firstEnd, lastEnd time.Time
	firstRuns         map[string]bool // the instance that each source began with
	earlier           int             // running containers that began before Since
	coverage          usage.Coverage
	advice            *advise.Advice // nil unless the suggestions are its
	advised           map[key]*advise.Workload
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

// Add adds one node: the records of a source, and the records so far of the containers
// that ran just before that was read. After an error it has added only some.
//
// The figures of a host, such as the service that runs a NodeManager, include
// those of the containers inside it. Only the latter count: they are the ones
// with an application and a reservation, and the host may never end. That is
// decided for CPU and for memory separately. A pod's container is never a host.
func (r *Report) Add(source Source, running []metric.Record) error {
	finder, first, ended := newHostFinder(r.count), true, map[string]bool{}
	for i := range running {
		ended[running[i].Instance] = false
	}
	add := func(rec *metric.Record, summarise func(*metric.Record) usage.Summary) error {
		if first {
			if r.firstRuns[rec.Instance] {
				return ErrSameLedger
			}
			r.firstRuns[rec.Instance], first = true, false
		}
		if usage.InsidePod(&rec.Identity) {
			return nil
		}
		return finder.add(rec, r.groupOf(&rec.Identity, rec.Node, new(summarise(rec))))
	}
	err := source(func(rec *metric.Record) error {
		if _, ran := ended[rec.Instance]; ran {
			ended[rec.Instance] = true
		}
		return add(rec, usage.Of)
	})
	for i := 0; i < len(running) && err == nil; i++ {
		if !ended[running[i].Instance] {
			err = add(&running[i], usage.OfRunning)
		}
	}
	if err != nil {
		return err
	}
	r.coverage.Nodes++
	return finder.flush(0)
}

// groupOf returns nil for containers that are not wanted.
func (r *Report) groupOf(id *metric.Identity, node string, s *usage.Summary) *group {
	if r.opts.By == ByWorkload || r.opts.Wanted != nil {
		id.Workload = workload.Of(id)
	}
	if r.opts.Wanted != nil && !r.opts.Wanted(id) {
		return nil
	}
	g := keyOf(id, node, r.opts.By)
	g.fill(s)
	return g
}

func (r *Report) count(run *run) error {
	if run.group == nil || !(usage.Query{Since: r.opts.Since, Until: r.opts.Until}).Includes(run.end) {
		return nil
	}
	if run.hosted != 0 {
		r.hosts++
	}
	if run.hosted == cpu|memory {
		return nil
	}
	if run.records == 0 {
		if run.running = 1; run.start.Before(r.opts.Since) {
			r.earlier++
		}
	}
	run.omit(run.hosted)
	return r.addGroup(run.group, run.end)
}

func (r *Report) addGroup(g *group, end time.Time) error {
	r.total.add(g)
	if r.firstEnd.IsZero() || end.Before(r.firstEnd) {
		r.firstEnd = end
	}
	if end.After(r.lastEnd) {
		r.lastEnd = end
	}
	r.rows = nil
	return r.sums.add(g)
}

// AddHub adds a hub's summaries, in place of any node's. Rows cannot be of containers or applications.
func (r *Report) AddHub(source usage.Source) (err error) {
	r.coverage, err = source(usage.Query{Since: r.opts.Since, Until: r.opts.Until}, func(e *usage.Entry) error {
		g := r.groupOf(new(e.Identity()), "", &e.Summary)
		if g == nil {
			return nil
		}
		g.unallocated = min(g.unallocated, g.records)
		return r.addGroup(g, time.Unix(e.Last, 0))
	})
	return err
}

// AddMissing notes a node that could not be read, or only in part.
func (r *Report) AddMissing(name string, cause error) {
	r.coverage.Missing = append(r.coverage.Missing, usage.MissingNode{Name: name, Reason: cause.Error()})
}

// Missing returns the nodes that the report lacks.
func (r *Report) Missing() []usage.MissingNode { return r.coverage.Missing }

// SetAdvice gives the rows of workloads their advised sizes as suggestions.
func (r *Report) SetAdvice(a *advise.Advice) {
	r.advice, r.advised, r.rows = a, map[key]*advise.Workload{}, nil
	for _, w := range a.Workloads {
		r.advised[key{name: w.Name, runtime: string(w.Runtime)}] = w
	}
}

// sorted returns the groups, those that left the most unused first. It finishes
// all writing to the spool, so a full disk cannot cut the output short.
func (r *Report) sorted() (*sorter, error) {
	if r.rows == nil {
		rows := newSorter(r.byUnused, &r.spool, r.sums.room)
		r.doubts = 0
		if err := r.sums.each(func(g *group) error {
			if w := r.advised[g.key]; w != nil {
				g.takeAdvice(w)
			}
			r.doubts |= g.cpuDoubts | g.memoryDoubts
			return rows.add(g)
		}); err != nil {
			return nil, err
		}
		if err := rows.flush(); err != nil {
			return nil, err
		}
		r.rows = rows
	}
	return r.rows, nil
}

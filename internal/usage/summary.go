// Package usage sums up what each workload reserved and used, by the day, in summaries
// that can be merged in any order. An agent cuts its containers' lives into numbered
// batches of them, keeps those in a log, and sends them to hubs. Reports and advice are
// made from a [Source] of them. The package touches only the directory of that log.
package usage

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	"jiffymon/metric"
)

// A Figure is one of a [Summary]. CPU is in the unit in which it is reserved: vcores
// under YARN, and cores elsewhere.
type Figure int

// The figures. Their order is part of the stored format.
const (
	// These are sums.

	Seconds Figure = iota // for which containers ran
	ReservedCPU
	UsedCPU
	UnusedCPU
	ReservedMemory // byte-seconds
	UsedMemory
	UnusedMemory
	ReservedGPU
	UsedGPU
	IdleGPU
	Kills
	Periods
	ThrottledPeriods
	Ended // containers
	Failed
	Incomplete
	UnlistedRuns // not 0 if there were too many for [Summary.Runs]

	// These are the highest of any one container.

	Age
	PeakCPU
	P95CPU // over the life of one that has ended
	PeakMemory
	MostMemory  // that the peak can have been
	PeakVirtual // of YARN's containers, less a heap of known size, which may differ from run to run
	KilledAt    // the memory that was not enough

	// These are the latest.

	CPURequest
	MemoryRequest
	CPULimit
	MemoryLimit

	figureCount
)

// maxRuns is how many runs of a day are kept apart: enough for a job of every hour.
const maxRuns = 24

// A Summary is what some containers reserved and used in some time.
type Summary struct {
	Figures [figureCount]metric.Value // each over the containers that have it
	lacking uint32                    // has a bit for each figure that some do not
	Doubts  Doubts                    // that are due to the way it was measured
	Last    int64                     // the Unix time up to which it goes
	// Setup has the labels that say how a size is asked for, in the form of a URL's query.
	Setup   string
	Samples Histogram // of CPU
	Runs    []Run     // the oldest first
}

// A Run is one application, pod or job. Any of its containers can make it fail, so it
// has the highest figures of them all.
type Run struct {
	ID   uint32
	Last int64
	// Memory is the peak, or if it was killed what was not enough.
	Memory, Request metric.Value
	Killed          bool
}

// Lacks reports whether a figure leaves out some container.
func (s *Summary) Lacks(f Figure) bool { return s.lacking&(1<<f) != 0 }

// Count returns a figure that counts events, or 0 if it is unknown.
func (s *Summary) Count(f Figure) int {
	n, _ := s.Figures[f].Or(metric.Of(0)).Float()
	return int(n)
}

// OfRuns reports whether the containers come and go, and are not those of a service.
func (s *Summary) OfRuns() bool {
	setup, _ := url.ParseQuery(s.Setup) // what parses will do
	return s.Count(Ended) > 0 && (setup.Get(kindKey) == jobKind || !Exceeds(s.Figures[Age], metric.Of(DaySeconds)))
}

// Add merges another summary into s, which shares no memory with it afterwards.
func (s *Summary) Add(other *Summary) {
	newer := other.Last >= s.Last
	for f := range figureCount {
		switch mine, v := &s.Figures[f], other.Figures[f]; {
		case f >= CPURequest && (v.Available() || v == metric.Absent(metric.Unlimited)) && (newer || *mine == metric.Value{}):
			*mine = v
		case f >= CPURequest:
		case !mine.Available() || !v.Available():
			*mine = cmp.Or(*mine, v).Or(v)
		case f >= Age:
			*mine = mine.Max(v)
		default:
			*mine = mine.Add(v)
		}
	}
	if newer && other.Setup != "" || s.Setup == "" {
		s.Setup = other.Setup
	}
	s.lacking, s.Doubts, s.Last = s.lacking|other.lacking, s.Doubts|other.Doubts, max(s.Last, other.Last)
	s.Samples.Merge(other.Samples)
	if s.Runs = MergeRuns(s.Runs, other.Runs); len(s.Runs) > maxRuns || s.Count(UnlistedRuns) > 0 {
		s.Figures[UnlistedRuns], s.Runs = metric.Of(1), nil
	}
}

// MergeRuns adds runs to a list, in which each appears once.
func MergeRuns(runs, more []Run) []Run {
	for _, r := range more {
		if i := slices.IndexFunc(runs, func(known Run) bool { return known.ID == r.ID }); i < 0 {
			runs = append(runs, r)
		} else {
			known := &runs[i]
			*known = Run{r.ID, max(known.Last, r.Last), higher(known.Memory, r.Memory), higher(known.Request, r.Request), known.Killed || r.Killed}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.ID, b.ID)) })
	return runs
}

// higher passes over a value that is unavailable.
func higher(a, b metric.Value) metric.Value { return a.Max(b).Or(a).Or(b) }

// Exceeds reports whether both values are available, and the first is the greater.
func Exceeds(a, b metric.Value) bool {
	difference, _ := a.Sub(b).Float()
	return difference > 0
}

// DaySeconds is the length of a day.
const DaySeconds = 24 * 60 * 60

// DayOf numbers the days of UTC from 1970.
func DayOf(t time.Time) int { return int(max(0, t.Unix()) / DaySeconds) }

// StartOf returns when a day begins.
func StartOf(day int) time.Time { return time.Unix(int64(day)*DaySeconds, 0).UTC() }

// Package advise gives each workload a size for its next day or run, at a stated risk of
// being too small, and replays the past to show that the risk comes true. It opens no
// file and reads no clock.
//
// A size is base + k × scale. The base and the scale come from the workload's own recent
// days or runs. The factor k is shared, and is the least that would have kept all the
// workloads within the risk on those. docs/size.md has the method.
package advise

import (
	"hash/crc32"
	"math/bits"
	"slices"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// A resource is something that has a size.
type resource int

const (
	cpu resource = iota
	memory
	resources
)

// A Basis is what a size is for, and what its risk is a share of.
type Basis string

// The bases. CPU always goes by the day.
const (
	PerDay Basis = "day"
	PerRun Basis = "run"
)

// A workload is what is known of one's past.
type workload struct {
	name    string
	runtime metric.Runtime // empty for a CSV's
	queue   string
	basis   Basis
	series  [resources]series
	// all sums up its days, and latest only the last few, which say whether it is held back now.
	all, latest *usage.Summary
}

// A series is one resource's periods, in order.
type series []period

// A period is a day or a run in which a resource was measured.
type period struct {
	// number is that of the day. A job's periods are numbered with no gaps, so that a
	// weekly one has a past too, and only day says when they were.
	number, day int
	count       float64 // of samples
	sum, peak   float64
	reserved    metric.Value    // the latest
	at          int64           // when that was
	histogram   usage.Histogram // only of CPU
}

func (s series) find(number int) (at int, found bool) {
	return slices.BinarySearchFunc(s, number, func(p period, number int) int { return p.number - number })
}

// on returns the period with a number, or nil.
func (s series) on(number int) *period {
	if at, found := s.find(number); found {
		return &s[at]
	}
	return nil
}

// before yields the age, from 1, and each of so many periods before one.
func (s series) before(number, periods int) func(yield func(int, *period) bool) {
	return func(yield func(int, *period) bool) {
		at, _ := s.find(number)
		for i := at - 1; i >= 0 && s[i].number >= number-periods; i-- {
			if !yield(number-s[i].number, &s[i]) {
				return
			}
		}
	}
}

// endAt renumbers the periods with no gaps, up to last.
func (s series) endAt(last int) {
	for i := range s {
		s[i].number = last - (len(s) - 1 - i)
	}
}

// shift renumbers the periods so that the one with a number becomes 0.
func (s series) shift(number int) {
	for i := range s {
		s[i].number -= number
	}
}

// wholeDay is how much of a day must have passed for it to count as one.
const wholeDay = 20 * 60 * 60

// foldDay makes a day part of the one before. A morning alone says little of the next 24 hours.
func (s series) foldDay(number int) series {
	n := len(s)
	if n == 0 || s[n-1].number != number {
		return s
	}
	if s[n-1].number--; n == 1 || s[n-2].number < number-1 {
		return s
	}
	day, rest := &s[n-2], &s[n-1]
	day.count, day.sum, day.peak, day.reserved = day.count+rest.count, day.sum+rest.sum, max(day.peak, rest.peak), rest.reserved.Or(day.reserved)
	day.histogram.Merge(rest.histogram)
	return s[:n-1]
}

// A Past gives the workloads to size. It may be read once.
type Past struct {
	// each calls visit with every workload, in the order of their names. With forAdvice,
	// its periods are numbered so that the one to size is 0.
	each func(forAdvice bool, visit func(*workload)) (Span, error)
	// sample is about the most workloads that calibrate the others, or 0 for all.
	sample int
}

// A Span says what a past covers.
type Span struct {
	// End is when the day that sizes are for begins.
	End time.Time `json:"from"`
	// Unnamed counts the hours of containers that have no workload, by runtime.
	Unnamed map[metric.Runtime]float64 `json:"unnamed_container_hours,omitempty"`
	Missing []usage.MissingNode        `json:"missing_nodes,omitempty"`
}

// A sample keeps a uniform part of the workloads, whatever their order.
type sample struct {
	most      int
	halvings  int
	workloads []*workload
}

func (s *sample) has(w *workload) bool {
	return bits.TrailingZeros32(crc32.ChecksumIEEE([]byte(w.name))) >= s.halvings
}

func (s *sample) add(w *workload) {
	if s.has(w) {
		s.workloads = append(s.workloads, w)
	}
	for s.most > 0 && len(s.workloads) > s.most {
		s.halvings++
		s.workloads = slices.DeleteFunc(s.workloads, func(w *workload) bool { return !s.has(w) })
	}
}

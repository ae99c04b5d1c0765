// Package advise gives each workload a size for its next day, at a stated risk of being
// too small, and replays the past to show that the risk comes true. It opens no file and reads no clock.
//
// A size is base + k × scale. The base and the scale come from the workload's own recent
// days. The factor k is shared, and is the least that would have kept all the workloads
// within the risk on those days. docs/advise.md has the method.
package advise

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// These keep the memory of a [Usage] under 200 MiB.
const (
	maxWorkloads = 100_000
	maxDays      = 500_000 // of all workloads together
	maxBuckets   = 6_000_000
)

// ErrTooMuch is the error for more data than a [Usage] holds.
var ErrTooMuch = errors.New("it has too many days of too many workloads: choose fewer with --since, or divide the workloads among files")

// A Sample is what one replica of a workload used and had reserved at one time.
type Sample struct {
	Time                        time.Time
	Workload                    string
	CPU, Memory                 metric.Value // cores and bytes
	ReservedCPU, ReservedMemory metric.Value
}

// Usage sums up samples by workload and by day. They may come in any order.
type Usage struct {
	since, until time.Time
	workloads    map[string]*workload
	recent       *workload
	lastDay      int
	days, bucket int // counts, for the limits
}

// NewUsage returns one for the samples from since up to, but not at, until. A zero time is
// no bound. Days end at until's time of day, or else at midnight UTC.
func NewUsage(since, until time.Time) *Usage {
	return &Usage{since: since, until: until, workloads: map[string]*workload{}, lastDay: math.MinInt}
}

type workload struct {
	name string
	days []dayUsage // in order; those without samples are left out
}

// A dayUsage is what a workload used in 24 hours.
type dayUsage struct {
	number int
	usage  [resources]summary
}

// A resource is something that has a size.
type resource int

const (
	cpu resource = iota
	memory
	resources
)

// A summary is one resource's samples of a day.
type summary struct {
	count     float64
	sum, peak float64
	reserved  metric.Value // the latest
	at        int64        // when that was
	histogram histogram    // only of CPU
}

func (s *summary) add(used, reserved metric.Value, at int64) {
	if f, ok := used.Float(); ok {
		s.count, s.sum, s.peak = s.count+1, s.sum+f, max(s.peak, f)
	}
	if reserved.Available() && (!s.reserved.Available() || at >= s.at) {
		s.reserved, s.at = reserved, at
	}
}

const daySeconds = 24 * 60 * 60

// dayOf numbers the days. With an until, the last is -1.
func (u *Usage) dayOf(t time.Time) int {
	seconds := float64(t.Unix())
	if !u.until.IsZero() {
		seconds = t.Sub(u.until).Seconds()
	}
	return int(math.Floor(seconds / daySeconds))
}

// startOf returns when a day begins.
func (u *Usage) startOf(day int) time.Time {
	if u.until.IsZero() {
		return time.Unix(int64(day)*daySeconds, 0).UTC()
	}
	return u.until.Add(time.Duration(day) * daySeconds * time.Second)
}

// nextDay returns the day that advice is for.
func (u *Usage) nextDay() int {
	if u.until.IsZero() {
		return u.lastDay + 1
	}
	return 0
}

// Add takes in a sample. Its only error is [ErrTooMuch].
func (u *Usage) Add(s *Sample) error {
	if s.Time.Before(u.since) || !u.until.IsZero() && !s.Time.Before(u.until) {
		return nil
	}
	w := u.recent
	if w == nil || w.name != s.Workload {
		if w = u.workloads[s.Workload]; w == nil {
			w = &workload{name: strings.Clone(s.Workload)}
			u.workloads[w.name] = w
		}
	}
	number := u.dayOf(s.Time)
	at, found := w.find(number)
	if !found {
		w.days, u.days = slices.Insert(w.days, at, dayUsage{number: number}), u.days+1
	}
	u.recent, u.lastDay = w, max(u.lastDay, number)
	usage := &w.days[at].usage
	usage[cpu].add(s.CPU, s.ReservedCPU, s.Time.Unix())
	usage[memory].add(s.Memory, s.ReservedMemory, s.Time.Unix())
	if cores, ok := s.CPU.Float(); ok && usage[cpu].histogram.add(cores) {
		u.bucket++
	}
	if len(u.workloads) > maxWorkloads || u.days > maxDays || u.bucket > maxBuckets {
		return ErrTooMuch
	}
	return nil
}

func (w *workload) find(number int) (at int, found bool) {
	return slices.BinarySearchFunc(w.days, number, func(d dayUsage, number int) int { return d.number - number })
}

// on returns a resource's summary of one day, or nil if that has no samples.
func (w *workload) on(r resource, number int) *summary {
	if at, found := w.find(number); found && w.days[at].usage[r].count > 0 {
		return &w.days[at].usage[r]
	}
	return nil
}

// before yields the age in days, from 1, and the summary of each of so many days before one.
func (w *workload) before(r resource, number, days int) func(yield func(int, *summary) bool) {
	return func(yield func(int, *summary) bool) {
		at, _ := w.find(number)
		for i := at - 1; i >= 0 && w.days[i].number >= number-days; i-- {
			if s := &w.days[i].usage[r]; s.count > 0 && !yield(number-w.days[i].number, s) {
				return
			}
		}
	}
}

// sorted returns the workloads by name.
func (u *Usage) sorted() []*workload {
	all := make([]*workload, 0, len(u.workloads))
	for _, w := range u.workloads {
		all = append(all, w)
	}
	slices.SortFunc(all, func(a, b *workload) int { return strings.Compare(a.name, b.name) })
	return all
}

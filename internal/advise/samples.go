package advise

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// These keep the memory of [Samples] under 200 MiB.
const (
	maxWorkloads = 100_000
	maxDays      = 500_000 // of all workloads together
	maxBuckets   = 6_000_000
)

// ErrTooMuch is the error for more data than [Samples] holds.
var ErrTooMuch = errors.New("it has too many days of too many workloads: choose fewer with --since, or divide the workloads among files")

// A Sample is what one replica of a workload used and had reserved at one time.
type Sample struct {
	Time                        time.Time
	Workload                    string
	CPU, Memory                 metric.Value // cores and bytes
	ReservedCPU, ReservedMemory metric.Value
}

// Samples sums them up by workload and by day. They may come in any order.
type Samples struct {
	usage.Query
	workloads        map[string]*workload
	recent           *workload
	last             time.Time
	periods, buckets int // counts, for the limits
}

// NewSamples returns a sum of those of some time. Days end at the time of day of q.Until,
// or else at midnight UTC.
func NewSamples(q usage.Query) *Samples {
	return &Samples{Query: q, workloads: map[string]*workload{}}
}

func (s *Samples) dayOf(t time.Time) int {
	return int(math.Floor(float64(t.Unix()-s.dayStart()) / usage.DaySeconds))
}

// dayStart returns the second of a day in UTC at which ours begin.
func (s *Samples) dayStart() int64 {
	if s.Until.IsZero() {
		return 0
	}
	return s.Until.Add(time.Second-1).Unix() % usage.DaySeconds
}

// Add takes in a sample. Its only error is [ErrTooMuch].
func (s *Samples) Add(in *Sample) error {
	if !s.Includes(in.Time) {
		return nil
	}
	w := s.recent
	if w == nil || w.name != in.Workload {
		if w = s.workloads[in.Workload]; w == nil {
			w = &workload{name: strings.Clone(in.Workload), basis: PerDay}
			s.workloads[w.name] = w
		}
	}
	if s.recent = w; in.Time.After(s.last) {
		s.last = in.Time
	}
	s.add(w, cpu, in.Time, in.CPU, in.ReservedCPU)
	s.add(w, memory, in.Time, in.Memory, in.ReservedMemory)
	if len(s.workloads) > maxWorkloads || s.periods > int(resources)*maxDays || s.buckets > maxBuckets {
		return ErrTooMuch
	}
	return nil
}

func (s *Samples) add(w *workload, r resource, t time.Time, used, reserved metric.Value) {
	amount, ok := used.Float()
	if !ok {
		return
	}
	day := s.dayOf(t)
	at, found := w.series[r].find(day)
	if !found {
		w.series[r], s.periods = slices.Insert(w.series[r], at, period{number: day, day: day}), s.periods+1
	}
	p := &w.series[r][at]
	p.count, p.sum, p.peak = p.count+1, p.sum+amount, max(p.peak, amount)
	if reserved.Available() && (!p.reserved.Available() || t.Unix() >= p.at) {
		p.reserved, p.at = reserved, t.Unix()
	}
	if r == cpu {
		s.buckets -= len(p.histogram)
		p.histogram.Add(amount, 1, usage.Fine)
		s.buckets += len(p.histogram)
	}
}

// Past returns what the samples show. They are of no use afterwards.
func (s *Samples) Past() Past {
	return Past{each: func(forAdvice bool, visit func(*workload)) (Span, error) {
		end, next := s.Until, s.dayOf(s.Until.Add(time.Second-1))
		isPartial := end.IsZero() && s.last.Unix()%usage.DaySeconds < wholeDay
		if isPartial {
			end, next = s.last, s.dayOf(s.last)
		} else if end.IsZero() {
			next = s.dayOf(s.last) + 1
			end = usage.StartOf(next)
		}
		for _, name := range slices.Sorted(maps.Keys(s.workloads)) {
			w := s.workloads[name]
			for r := 0; forAdvice && r < int(resources); r++ {
				w.series[r] = w.series[r].foldDay(next)
				w.series[r].shift(next)
			}
			visit(w)
		}
		return Span{End: end}, nil
	}}
}

package advise

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// A Backtest says how each rule would have done, had it sized every day or run from those before.
type Backtest struct {
	Risk float64 `json:"risk"`
	// From and Until bound the days that were sized.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Workloads counts those that were replayed: of very many, only a part.
	Workloads int                 `json:"workloads"`
	Rules     []Score             `json:"rules"`
	Missing   []usage.MissingNode `json:"missing_nodes,omitempty"`
}

// A Score is how one rule did for one resource.
type Score struct {
	Rule     string `json:"rule"`
	Resource string `json:"resource"`
	Per      Basis  `json:"per"`
	Periods  int    `json:"periods"` // the days or runs of all workloads
	// Overrun is the share of periods with more memory than the size, or of samples with more CPU.
	Overrun metric.Value `json:"overrun_percent"`
	// Unmet is what was above the size, as a share of all use. For memory both are peaks.
	Unmet metric.Value `json:"unmet_percent"`
	// Size is the mean of the days' sums over all workloads, or the mean of a run, in cores or bytes.
	Size metric.Value `json:"reserved"`
	// Unused is the share of the size that use left free, on average.
	Unused metric.Value `json:"unused_percent"`
}

// ErrTooShort is the error for a past with nothing to replay.
var ErrTooShort = errors.New("a backtest needs more than a week, or more than five runs of a job: it sizes each day or run from those before")

type tally struct {
	days                             int
	over, of, unmet, use, size, idle float64
	lacking                          bool // some day had no size
}

func (t *tally) add(r resource, actual *period, size float64) {
	if math.IsNaN(size) {
		t.lacking = true
		return
	}
	over, of := overrun(r, actual, size)
	unmet, use, mean := max(0, actual.peak-size), actual.peak, actual.sum/actual.count
	if r == cpu {
		if _, unmet = actual.histogram.Above(size); over == 0 {
			unmet = 0
		}
		unmet, use = unmet/actual.count, mean
		mean -= unmet
	}
	*t = tally{t.days + 1, t.over + over, t.of + of, t.unmet + unmet, t.use + use, t.size + size, t.idle + max(0, size-mean), t.lacking}
}

func (t *tally) score(rule string, r resource, basis Basis, days int) Score {
	s := Score{Rule: rule, Resource: [resources]string{"cpu", "memory"}[r], Per: basis, Periods: t.days}
	if basis == PerRun {
		days = t.days
	}
	// Figures over only some of the periods could not be compared with the other rules'.
	if t.days > 0 && !t.lacking {
		s.Overrun, s.Unmet = metric.Of(100*t.over/t.of), metric.Of(100*t.unmet/max(t.use, math.SmallestNonzeroFloat64))
		s.Size, s.Unused = metric.Of(t.size/float64(days)), metric.Of(100*t.idle/t.size)
	}
	return s
}

// Replay sizes each day of a past from its eighth on, and each run of a job from its sixth.
func Replay(past Past, o Options) (*Backtest, error) {
	others, wanted := sample{most: past.sample}, sample{most: past.sample}
	span, err := past.each(false, func(w *workload) {
		if o.wants(w) {
			wanted.add(w)
		} else {
			others.add(w)
		}
	})
	if err != nil {
		return nil, err
	} else if len(wanted.workloads) == 0 {
		return nil, ErrNoWorkload
	}
	b, all := &Backtest{Risk: o.Risk, Workloads: len(wanted.workloads), Missing: span.Missing}, slices.Concat(wanted.workloads, others.workloads)
	b.replay(newSizer(memory, PerDay, o.Risk, all), PerDay, &o)
	b.replay(newSizer(memory, PerRun, o.Risk, all), PerRun, &o)
	if b.replay(newSizer(cpu, PerDay, o.Risk, all), PerDay, &o); b.Rules == nil {
		return nil, ErrTooShort
	}
	return b, nil
}

// ErrNoWorkload is the error for a past that has none of those that are wanted.
var ErrNoWorkload = errors.New("no workload")

func (b *Backtest) replay(s *sizer, basis Basis, o *Options) {
	r, numbers := s.resource, map[int]bool{}
	for _, w := range s.workloads {
		for _, p := range w.series[r] {
			numbers[p.number] = true
		}
	}
	var reserved, ours, ofVPA, ofKRR tally
	days, ordered := 0, slices.Sorted(maps.Keys(numbers))
	for _, number := range ordered {
		if basis == PerDay && number < ordered[0]+week {
			continue
		}
		days++
		factors := s.calibrate(number)
		for _, w := range s.workloads {
			past := w.series[r]
			actual := past.on(number)
			if actual == nil || !o.wants(w) || basis == PerRun && number < past[0].number+leastRuns {
				continue
			}
			if size, _ := factors.size(new(priorOf(w, r, number))); size > 0 {
				today, _ := actual.reserved.Float()
				reserved.add(r, actual, today)
				ours.add(r, actual, size)
				ofVPA.add(r, actual, vpa(past, r, actual))
				ofKRR.add(r, actual, krr(past, r, actual))
				b.cover(actual.day)
			}
		}
	}
	if ours.days > 0 {
		b.Rules = append(b.Rules, reserved.score("reserved", r, basis, days), ours.score("advise", r, basis, days), ofVPA.score("vpa", r, basis, days), ofKRR.score("krr", r, basis, days))
	}
}

func (b *Backtest) cover(day int) {
	if start := usage.StartOf(day); b.From.IsZero() || start.Before(b.From) {
		b.From = start
	}
	if end := usage.StartOf(day + 1); end.After(b.Until) {
		b.Until = end
	}
}

package advise

import (
	"errors"
	"math"
	"time"

	"jiffymon/metric"
)

// A Backtest says how each rule would have done, had it sized every day from the days before.
type Backtest struct {
	Risk float64 `json:"risk"`
	// From and Until bound the days that were sized.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Rules []Score   `json:"rules"`
}

// A Score is how one rule did for one resource.
type Score struct {
	Rule     string `json:"rule"`
	Resource string `json:"resource"`
	Days     int    `json:"workload_days"`
	// Overrun is the share of days with more memory than the size, or of samples with more CPU.
	Overrun metric.Value `json:"overrun_percent"`
	// Unmet is what was above the size, as a share of all use. For memory both are daily peaks.
	Unmet metric.Value `json:"unmet_percent"`
	// Size is the mean of the days' sums over all workloads, in cores or bytes.
	Size metric.Value `json:"reserved"`
	// Unused is the share of the size that use left free, on average.
	Unused metric.Value `json:"unused_percent"`
}

// ErrTooShort is the error for samples that do not reach into an eighth day.
var ErrTooShort = errors.New("a backtest needs more than a week of samples: it sizes each day from the week before")

type tally struct {
	days                             int
	over, of, unmet, use, size, idle float64
	lacking                          bool // some day had no size
}

func (t *tally) add(r resource, actual *summary, size float64) {
	if math.IsNaN(size) {
		t.lacking = true
		return
	}
	over, of := overrun(r, actual, size)
	unmet, use, mean := max(0, actual.peak-size), actual.peak, actual.sum/actual.count
	if r == cpu {
		_, unmet = actual.histogram.above(size)
		unmet, use = unmet/actual.count, mean
		mean -= unmet
	}
	*t = tally{t.days + 1, t.over + over, t.of + of, t.unmet + unmet, t.use + use, t.size + size, t.idle + max(0, size-mean), t.lacking}
}

func (t *tally) score(rule string, r resource, days int) Score {
	s := Score{Rule: rule, Resource: [resources]string{"cpu", "memory"}[r], Days: t.days}
	// Figures over only some of the days could not be compared with the other rules'.
	if t.days > 0 && !t.lacking {
		s.Overrun, s.Unmet = metric.Of(100*t.over/t.of), metric.Of(100*t.unmet/max(t.use, math.SmallestNonzeroFloat64))
		s.Size, s.Unused = metric.Of(t.size/float64(days)), metric.Of(100*t.idle/t.size)
	}
	return s
}

// Backtest replays the samples from their eighth day on. If a name is given, it scores only that workload.
func (u *Usage) Backtest(risk float64, name string) (*Backtest, error) {
	workloads, first, active := u.sorted(), math.MaxInt, map[int]bool{}
	for _, w := range workloads {
		first = min(first, w.days[0].number)
		for _, d := range w.days {
			active[d.number] = true
		}
	}
	if len(workloads) == 0 || first+week > u.lastDay {
		return nil, ErrTooShort
	}
	b := &Backtest{Risk: risk, From: u.startOf(first + week), Until: u.startOf(u.lastDay + 1)}
	for _, r := range []resource{memory, cpu} {
		var reserved, ours, ofVPA, ofKRR tally
		sizer, days := newSizer(r, risk, workloads), 0
		for day := first + week; day <= u.lastDay; day++ {
			if !active[day] {
				continue
			}
			days++
			for i, size := range sizer.sizes(day) {
				w := workloads[i]
				if actual := w.on(r, day); actual != nil && size.amount > 0 && (name == "" || w.name == name) {
					today, _ := actual.reserved.Float()
					reserved.add(r, actual, today)
					ours.add(r, actual, size.amount)
					ofVPA.add(r, actual, vpa(w, r, day))
					ofKRR.add(r, actual, krr(w, r, day))
				}
			}
		}
		b.Rules = append(b.Rules, reserved.score("reserved", r, days), ours.score("advise", r, days), ofVPA.score("vpa", r, days), ofKRR.score("krr", r, days))
	}
	return b, nil
}

// Has reports whether there are samples of a workload, or with no name of any.
func (u *Usage) Has(name string) bool {
	return u.workloads[name] != nil || name == "" && len(u.workloads) > 0
}

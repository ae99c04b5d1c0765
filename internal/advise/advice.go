package advise

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"jiffymon/internal/usage"
	view "jiffymon/internal/view/table"
	"jiffymon/metric"
)

// maxAdvised bounds the rows of an [Advice], at about 200 MiB.
const maxAdvised = 250_000

// Options say what to advise on.
type Options struct {
	// Risk is the share of days or runs with more memory than advised, and of samples with more CPU.
	Risk float64
	// Wanted, if set, chooses workloads by name. The others still calibrate them.
	Wanted func(name string) bool
	Prices usage.Prices
}

func (o *Options) wants(w *workload) bool { return o.Wanted == nil || o.Wanted(w.name) }

// Advice has a size for each workload.
type Advice struct {
	Risk float64 `json:"risk"`
	Span
	Currency  string      `json:"currency,omitempty"`
	Workloads []*Workload `json:"-"` // those that can give up the most memory first

	prices usage.Prices
}

// A Workload is one's size, and the evidence for it.
type Workload struct {
	Name    string
	Runtime metric.Runtime
	Queue   string // the latest
	Per     Basis
	Days    int // that have figures
	Last    time.Time
	// Runs counts applications, jobs or containers, or where those are very many the containers that ended.
	Runs, Hours, Kills, ThrottledPercent metric.Value
	Sizing                               [resources]Sizing
	// SavedCost is what the size would have saved in those hours.
	SavedCost metric.Value
	// Settings are the lines that ask for the size.
	Settings []string

	setup       string
	peakVirtual metric.Value
}

// CPU returns the advice for that.
func (w *Workload) CPU() *Sizing { return &w.Sizing[cpu] }

// Memory returns the advice for that.
func (w *Workload) Memory() *Sizing { return &w.Sizing[memory] }

// A Sizing is the advice for one resource, in the unit of its reservation.
type Sizing struct {
	Advised, Reserved, Peak metric.Value
	// Unused is what was reserved and not used in all those hours, in core-hours or GiB-hours.
	Unused metric.Value
	// Least is set if the need is unknown, and above it.
	Least  metric.Value
	Doubts usage.Doubts

	limit metric.Value
	prior prior
}

// Saved returns what the advice takes off the reservation. It is negative if more is needed.
func (s *Sizing) Saved() metric.Value { return s.Reserved.Sub(s.Advised) }

// Advise returns the sizes for the day or the run that follows a past.
func Advise(past Past, o Options) (*Advice, error) {
	advice, pool := &Advice{Risk: o.Risk, Currency: o.Prices.Currency, Workloads: []*Workload{}, prices: o.Prices}, sample{most: past.sample}
	var err error
	advice.Span, err = past.each(true, func(w *workload) {
		if pool.add(w); o.wants(w) && len(advice.Workloads) <= maxAdvised {
			advice.Workloads = append(advice.Workloads, evidenceOf(w))
		}
	})
	if err != nil {
		return nil, err
	} else if len(advice.Workloads) > maxAdvised {
		return nil, fmt.Errorf("there are more than %d workloads: choose some by name, or with --since", maxAdvised)
	}
	forCPU := newSizer(cpu, PerDay, o.Risk, pool.workloads).calibrate(0)
	forMemory := map[Basis]factors{}
	for _, basis := range []Basis{PerDay, PerRun} {
		forMemory[basis] = newSizer(memory, basis, o.Risk, pool.workloads).calibrate(0)
	}
	for _, w := range advice.Workloads {
		// A job may be due next month, but a service that has stopped needs no size.
		if w.Per == PerDay && !w.Runs.Available() && advice.End.Sub(w.Last) > week*24*time.Hour {
			for r := range resources {
				w.Sizing[r].Advised, w.Sizing[r].Doubts = metric.Absent(metric.Stale), 0
			}
			continue
		}
		w.CPU().settle(forCPU)
		w.Memory().settle(forMemory[w.Per])
		w.fit()
		seconds := w.Hours.Mul(metric.Of(3600))
		w.SavedCost = o.Prices.Cost(w.CPU().Saved().Mul(seconds), w.Memory().Saved().Mul(seconds), metric.Value{})
	}
	slices.SortStableFunc(advice.Workloads, func(a, b *Workload) int {
		saved := func(w *Workload) metric.Value { return w.Memory().Saved().Mul(w.Hours.Or(metric.Of(1))) }
		return cmp.Or(view.Descending(a.SavedCost, b.SavedCost), view.Descending(saved(a), saved(b)), view.Descending(a.Memory().Peak, b.Memory().Peak))
	})
	return advice, nil
}

// evidenceOf returns all of the advice that does not depend on other workloads.
func evidenceOf(w *workload) *Workload {
	out, days := &Workload{Name: w.name, Runtime: w.runtime, Queue: w.queue, Per: w.basis}, map[int]bool{}
	for r := range resources {
		s := &out.Sizing[r]
		for _, p := range slices.Backward(w.series[r]) {
			s.Peak, s.Reserved, days[p.day] = metric.Of(p.peak).Max(s.Peak).Or(metric.Of(p.peak)), s.Reserved.Or(p.reserved), true
			if end := usage.StartOf(p.day + 1); end.After(out.Last) {
				out.Last = end
			}
		}
		s.prior = priorOf(w, r, 0)
		if fill, _ := s.Peak.Div(s.Reserved).Float(); w.all == nil && fill >= 0.98 && fill <= 1.02 {
			s.Doubts = usage.AtReservation // a CSV does not say what was killed or throttled
		}
	}
	if out.Days = len(days); w.all != nil {
		out.addSummary(w)
	}
	return out
}

func (w *Workload) addSummary(from *workload) {
	f := &from.all.Figures
	w.Last, w.setup, w.peakVirtual = time.Unix(from.all.Last, 0).UTC(), from.all.Setup, from.latest.Figures[usage.PeakVirtual]
	w.Hours, w.Kills, w.ThrottledPercent = f[usage.Seconds].Div(metric.Of(3600)), f[usage.Kills], f[usage.ThrottledPeriods].PercentOf(f[usage.Periods])
	if f[usage.Periods] == metric.Of(0) {
		w.ThrottledPercent = metric.Of(0)
	}
	if runs := len(from.series[memory]); w.Per == PerRun && runs < maxPastRuns {
		w.Runs = metric.Of(runs)
	} else if from.all.OfRuns() {
		w.Runs = f[usage.Ended]
	}
	c, m := w.CPU(), w.Memory()
	c.Reserved, m.Reserved, c.limit, m.limit = f[usage.CPURequest], f[usage.MemoryRequest], f[usage.CPULimit], f[usage.MemoryLimit]
	c.Unused, m.Unused = f[usage.UnusedCPU].Div(metric.Of(3600)), f[usage.UnusedMemory].Div(metric.Of(3600.0*1024*mib))
	c.Peak, m.Peak = f[usage.PeakCPU], f[usage.PeakMemory]
	for s, suggestion := range map[*Sizing]Suggestion{c: suggestCPU(from.latest), m: suggestMemory(from.latest)} {
		if s.Doubts = suggestion.Doubts; s.Doubts&(usage.Throttled|usage.OOMKilled) != 0 {
			s.Least = suggestion.Least
		}
		// Among many runs, one that lacks its last moments changes little.
		if 2*from.all.Count(usage.Incomplete) <= from.all.Count(usage.Ended) {
			s.Doubts &^= usage.LastMoments
		}
		if ended := from.all.Count(usage.Ended); w.Runs.Available() && ended == from.all.Count(usage.Failed) && !s.Least.Available() {
			s.Doubts |= usage.OnlyFailures
		}
	}
}

// settle sets the size, before it is fitted to what can be requested.
func (s *Sizing) settle(f factors) {
	amount, calibrated := f.size(&s.prior)
	if amount == 0 {
		return
	}
	if s.Advised = metric.Of(amount); !calibrated {
		s.Doubts |= usage.Uncalibrated
	}
	if least, isBound := s.Least.Float(); isBound {
		s.Advised = s.Advised.Max(metric.Of(requestable(f.resource, ampleHeadroom*least)))
	}
}

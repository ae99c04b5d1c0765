package advise

import (
	"math"
	"slices"

	"jiffymon/metric"
)

// This file chooses how far above its forecast each workload's size is.

const (
	// calibrationDays is how far back the factor is tried.
	calibrationDays = 2 * week
	// One factor for all would save by failing the largest workloads most. So that
	// share of them gets its own factor if it overruns too often: see largeAllowance.
	largeShare = 0.15
	// leastOverruns must be expected among the trials, or they say too little about the risk.
	leastOverruns = 2
)

// largeAllowance is how many times the stated risk the largest workloads may have had.
var largeAllowance = [resources]float64{cpu: 1.2, memory: 2}

// A trial is a past day of a workload, and what had been forecast of it.
type trial struct {
	forecast
	actual *summary
}

// A sizer gives the sizes of one resource.
type sizer struct {
	resource  resource
	risk      float64
	workloads []*workload
	forecasts map[int][]forecast // by day and workload; a scale of 0 is none
}

func newSizer(r resource, risk float64, workloads []*workload) *sizer {
	return &sizer{r, risk, workloads, map[int][]forecast{}}
}

func (s *sizer) forecastsFor(day int) []forecast {
	if s.forecasts[day] == nil {
		s.forecasts[day] = make([]forecast, len(s.workloads))
		for i, w := range s.workloads {
			if f, ok := forecastOf(w, s.resource, day); ok {
				s.forecasts[day][i] = f
			}
		}
	}
	return s.forecasts[day]
}

// A size is one that is advised. Its amount is 0 if the last week has no samples.
type size struct {
	amount     float64
	calibrated bool // else it is only cautious
}

// sizes returns each workload's for a day, from the days before it.
func (s *sizer) sizes(day int) []size {
	forecasts := s.forecastsFor(day)
	delete(s.forecasts, day-calibrationDays-1)
	isLarge := largest(forecasts)
	var small, large []trial
	for past := day - calibrationDays; past < day; past++ {
		for i, f := range s.forecastsFor(past) {
			if actual := s.workloads[i].on(s.resource, past); actual == nil || f.scale == 0 {
				continue
			} else if isLarge(forecasts[i]) {
				large = append(large, trial{f, actual})
			} else {
				small = append(small, trial{f, actual})
			}
		}
	}
	forSmall, forLarge, calibrated := s.factors(small, large)

	sizes := make([]size, len(s.workloads))
	for i, f := range forecasts {
		cautious, reserved := s.cautious(s.workloads[i], day)
		if !calibrated || f.scale == 0 {
			sizes[i] = size{cautious, false}
			continue
		}
		factor := forSmall
		if isLarge(f) {
			factor = forLarge
		}
		// Only its own use is a reason to give a workload more than it has.
		most, known := reserved.Float()
		if !known || most == 0 {
			most = math.Inf(1)
		}
		sizes[i] = size{s.requestable(min(f.base+factor*f.scale, max(most, cautious))), true}
	}
	return sizes
}

func largest(forecasts []forecast) func(forecast) bool {
	var means []float64
	for _, f := range forecasts {
		if f.scale > 0 {
			means = append(means, f.mean)
		}
	}
	slices.Sort(means)
	least := append(means, math.Inf(1))[int(math.Ceil((1-largeShare)*float64(len(means))))]
	return func(f forecast) bool { return f.scale > 0 && f.mean >= least }
}

// factors reports false if the trials are too few for the risk.
func (s *sizer) factors(small, large []trial) (forSmall, forLarge float64, ok bool) {
	all := slices.Concat(small, large)
	// The samples of a day rise and fall together, so even for CPU a day is not many trials.
	const samplesPerDay = 24
	if expected := s.risk * float64(len(all)); expected < leastOverruns && (s.resource == memory || expected*samplesPerDay < leastOverruns) {
		return 0, 0, false
	}
	_, total := s.overruns(all, 0)
	_, ofLarge := s.overruns(large, 0)
	shared := s.leastFactor(all, s.risk*total)
	if over, _ := s.overruns(large, shared); over <= largeAllowance[s.resource]*s.risk*ofLarge {
		return shared, shared, true
	}
	forLarge = s.leastFactor(large, largeAllowance[s.resource]*s.risk*ofLarge)
	over, _ := s.overruns(large, forLarge)
	return s.leastFactor(small, s.risk*total-over), forLarge, true
}

func (s *sizer) overruns(trials []trial, factor float64) (over, of float64) {
	for _, t := range trials {
		o, n := overrun(s.resource, t.actual, s.requestable(t.base+factor*t.scale))
		over, of = over+o, of+n
	}
	return over, of
}

// leastFactor returns the lowest with which the trials overrun no more than allowed. It is
// never negative: a workload that has been the same every day must not be starved for that.
func (s *sizer) leastFactor(trials []trial, allowed float64) float64 {
	enough := func(factor float64) bool {
		over, _ := s.overruns(trials, factor)
		return over <= max(0, allowed)
	}
	low, high := 0.0, 0.0
	for step := 0.25; !enough(high) && high < 1e9; step *= 2 {
		low, high = high, high+step
	}
	for range 12 {
		if middle := (low + high) / 2; enough(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}

// cautious returns the size that claims no risk, which is the last week's peak and half as
// much again, and the latest reservation.
func (s *sizer) cautious(w *workload, day int) (amount float64, reserved metric.Value) {
	for _, past := range w.before(s.resource, day, week) {
		amount, reserved = max(amount, s.requestable(1.5*past.peak)), reserved.Or(past.reserved)
	}
	return amount, reserved
}

// requestable rounds up to whole millicores or MiB, and to the least that is of use.
func (s *sizer) requestable(amount float64) float64 {
	if s.resource == cpu {
		return max(math.Ceil(amount*1000-1e-6), 1) / 1000 // an error in the last bits costs no step
	}
	return max(math.Ceil(amount/mib), 16) * mib
}

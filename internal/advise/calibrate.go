package advise

import (
	"math"
	"slices"
)

// This file chooses how far above its forecast each workload's size is.

const (
	// calibrationPeriods is how far back the factor is tried.
	calibrationPeriods = 2 * week
	// One factor for all would save by failing the largest workloads most. So that
	// share of them gets its own factor if it overruns too often: see largeAllowance.
	largeShare = 0.15
	// leastOverruns must be expected among the trials, or they say too little about the risk.
	leastOverruns = 2
)

// largeAllowance is how many times the stated risk the largest workloads may have had.
var largeAllowance = [resources]float64{cpu: 1.2, memory: 2}

// A trial is a past period of a workload, and what had been forecast of it.
type trial struct {
	forecast
	actual *period
}

// A sizer calibrates the sizes of one resource.
type sizer struct {
	resource  resource
	risk      float64
	workloads []*workload
	forecasts map[int][]forecast // by period and workload
}

// newSizer uses those of the workloads in which the resource has that basis.
func newSizer(r resource, basis Basis, risk float64, workloads []*workload) *sizer {
	others := func(w *workload) bool { return w.basisOf(r) != basis }
	return &sizer{r, risk, slices.DeleteFunc(slices.Clone(workloads), others), map[int][]forecast{}}
}

func (w *workload) basisOf(r resource) Basis {
	if r == cpu {
		return PerDay
	}
	return w.basis
}

func (s *sizer) forecastsFor(number int) []forecast {
	if s.forecasts[number] == nil {
		s.forecasts[number] = make([]forecast, len(s.workloads))
		for i, w := range s.workloads {
			s.forecasts[number][i] = forecastOf(w, s.resource, number)
		}
	}
	return s.forecasts[number]
}

// factors are the result of a calibration.
type factors struct {
	resource     resource
	small, large float64
	largeFrom    float64 // the least mean use of a large workload; 0 if the trials were too few for the risk
}

// size returns 0 for a workload with no recent figures.
func (f factors) size(p *prior) (amount float64, calibrated bool) {
	if f.largeFrom == 0 || p.scale == 0 {
		return p.cautious, false
	}
	factor := f.small
	if p.mean >= f.largeFrom {
		factor = f.large
	}
	return requestable(f.resource, min(p.sizeAt(factor), p.most)), true
}

// calibrate returns the factors for a period, from the periods before it.
func (s *sizer) calibrate(number int) factors {
	forecasts := s.forecastsFor(number)
	delete(s.forecasts, number-calibrationPeriods-1)
	out := factors{resource: s.resource, largeFrom: leastLarge(forecasts)}
	var small, large []trial
	for past := number - calibrationPeriods; past < number; past++ {
		for i, f := range s.forecastsFor(past) {
			if actual := s.workloads[i].series[s.resource].on(past); actual == nil || f.scale == 0 {
				continue
			} else if forecasts[i].scale > 0 && forecasts[i].mean >= out.largeFrom {
				large = append(large, trial{f, actual})
			} else {
				small = append(small, trial{f, actual})
			}
		}
	}
	all := slices.Concat(small, large)
	// The samples of a day rise and fall together, so even for CPU a day is not many trials.
	const samplesPerDay = 24
	if expected := s.risk * float64(len(all)); expected < leastOverruns && (s.resource == memory || expected*samplesPerDay < leastOverruns) {
		return factors{resource: s.resource}
	}
	_, total := s.overruns(all, 0)
	_, ofLarge := s.overruns(large, 0)
	out.small = s.leastFactor(all, s.risk*total)
	out.large = out.small
	allowed := largeAllowance[s.resource] * s.risk * ofLarge
	if over, _ := s.overruns(large, out.large); over > allowed {
		out.large = s.leastFactor(large, allowed)
		over, _ = s.overruns(large, out.large)
		out.small = s.leastFactor(small, s.risk*total-over)
	}
	return out
}

func leastLarge(forecasts []forecast) float64 {
	var means []float64
	for _, f := range forecasts {
		if f.scale > 0 {
			means = append(means, f.mean)
		}
	}
	slices.Sort(means)
	return max(math.SmallestNonzeroFloat64, append(means, math.Inf(1))[int(math.Ceil((1-largeShare)*float64(len(means))))])
}

func (s *sizer) overruns(trials []trial, factor float64) (over, of float64) {
	for _, t := range trials {
		o, n := overrun(s.resource, t.actual, requestable(s.resource, t.sizeAt(factor)))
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

// requestable rounds up to whole millicores or MiB, and to the least that is of use.
func requestable(r resource, amount float64) float64 {
	if r == cpu {
		return max(math.Ceil(amount*1000-1e-6), 1) / 1000 // an error in the last bits costs no step
	}
	return max(math.Ceil(amount/mib), 16) * mib
}

package predict

import (
	"math"
	"slices"

	"jiffymon/metric"
)

// This file predicts one resource. Time goes in slots of five minutes.

const (
	slotsPerHour = 12
	slotsPerDay  = 24 * slotsPerHour
	slotsPerWeek = 7 * slotsPerDay
	// keptSlots is how far back the factor is tried. Nothing is predicted until leastTrials have been.
	keptSlots   = 2 * slotsPerWeek
	leastTrials = slotsPerDay - 2*slotsPerHour
)

// A slot is a resource in five minutes. Its numbers are NaN while they are unknown.
type slot struct {
	use, reserved float64 // the highest and the lowest
	// These are of the hour that follows the slot.
	base, scale float64
	predicted   float64
	peak        float64
}

var noSlot = slot{math.NaN(), math.NaN(), math.NaN(), math.NaN(), math.NaN(), math.NaN()}

// A series has every slot up to the last that is over.
type series struct {
	slots []slot
	// The recent means of use, of its change from slot to slot, and of how far the next hour's peak was above its level.
	level, change, excess, longExcess average
	// factors has, sorted, the one that each past slot would have needed. It is so many slots old.
	factors    []float64
	factorsAge int
}

// An average weighs a value half as much after so many slots.
type average struct{ sum, weight float64 }

func (a *average) add(value, halfLife float64) {
	if !math.IsNaN(value) {
		keep := math.Exp2(-1 / halfLife)
		a.sum, a.weight = keep*a.sum+value, keep*a.weight+1
	}
}

func (a *average) mean() float64 { return a.sum / max(a.weight, 1) }

// ago returns the slot so many before the last.
func (s *series) ago(n int) *slot {
	if n >= len(s.slots) {
		return new(noSlot)
	}
	return &s.slots[len(s.slots)-1-n]
}

// highest returns the peak of so many slots, up to one that is some way back.
func (s *series) highest(ago, slots int) float64 {
	peak := s.ago(ago).use
	for i := ago + 1; i < min(ago+slots, len(s.slots)); i++ {
		if use := s.ago(i).use; use > peak {
			peak = use
		}
	}
	return peak
}

// levelAt is midway between a slot's use and the peak of the hour up to it.
func (s *series) levelAt(ago int) float64 { return (s.ago(ago).use + s.highest(ago, slotsPerHour)) / 2 }

// riseAfter is how far the peak of the hour after a slot was above that slot's level.
func (s *series) riseAfter(ago int) float64 { return s.ago(ago).peak - s.levelAt(ago) }

// add ends a slot, and forecasts the hour after it. The weights were chosen on a month of the Bitbrains trace.
func (s *series) add(use, reserved float64) {
	if len(s.slots) > keptSlots {
		s.slots = s.slots[1:]
	}
	s.slots, s.factorsAge = append(s.slots, noSlot), s.factorsAge+1
	now := s.ago(0)
	now.use, now.reserved = use, reserved

	hourAgo := s.ago(slotsPerHour)
	hourAgo.peak = use
	for i := range slotsPerHour {
		hourAgo.peak = max(hourAgo.peak, s.ago(i).use) // NaN if any is
	}
	excess := max(0, s.riseAfter(slotsPerHour))
	s.excess.add(excess, 2*slotsPerHour)
	s.longExcess.add(excess, slotsPerDay)
	s.change.add(math.Abs(use-s.ago(1).use), slotsPerHour/2)
	s.level.add(use, slotsPerDay)

	// How use rose in this hour on each day of the last week.
	rises := make([]float64, 0, 7)
	for ago := slotsPerDay; ago <= slotsPerWeek; ago += slotsPerDay {
		if rise := s.riseAfter(ago); !math.IsNaN(rise) {
			rises = append(rises, rise)
		}
	}
	if now.base = s.levelAt(0); len(rises) > 0 {
		slices.Sort(rises)
		median := (rises[(len(rises)-1)/2] + rises[len(rises)/2]) / 2
		now.base += 0.5*median + 0.4*max(0, rises[len(rises)-1])
	}
	if weekly := s.riseAfter(slotsPerWeek); weekly > 0 { // some jobs run once a week
		now.base += 0.3 * weekly
	}
	level := max(s.level.mean(), 1e-9)
	unrest := s.change.mean() + 0.7*s.excess.mean() + 0.4*s.longExcess.mean() + 0.1*(s.highest(0, slotsPerDay)-use)
	now.scale = level * math.Pow(unrest/level+0.001, 0.85)
}

// predict returns the last slot's base, plus its scale times the least factor that would
// have kept this node's past within the risk. It is NaN if that past is too short.
func (s *series) predict(risk float64) float64 {
	if len(s.factors) < leastTrials || s.factorsAge >= slotsPerHour {
		s.factors, s.factorsAge = s.factors[:0], 0
		for i := range s.slots {
			if past := &s.slots[i]; !math.IsNaN(past.peak + past.base + past.scale) {
				s.factors = append(s.factors, (past.peak-past.base)/past.scale)
			}
		}
		slices.Sort(s.factors)
	}
	n, now := len(s.factors), s.ago(0)
	if n < leastTrials {
		return math.NaN()
	}
	return max(now.use, now.base+s.factors[min(n, int(math.Ceil((1-risk)*float64(n+1))))-1]*now.scale)
}

// exceededPercent returns how many of the last week's predictions were too low.
func (s *series) exceededPercent() metric.Value {
	exceeded, known := 0, 0
	for _, past := range s.slots[max(0, len(s.slots)-slotsPerWeek):] {
		if !math.IsNaN(past.peak + past.predicted) {
			if known++; past.peak > past.predicted {
				exceeded++
			}
		}
	}
	if known == 0 {
		return metric.Absent(metric.WarmingUp)
	}
	return metric.Of(exceeded).PercentOf(metric.Of(known))
}

// steadyReservation returns the lowest of the last hour. What was reserved since then has yet to show its use.
func (s *series) steadyReservation() float64 {
	least := math.Inf(1)
	for i := range slotsPerHour {
		if reserved := s.ago(i).reserved; reserved < least {
			least = reserved
		}
	}
	return least
}

package advise

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/metric"
)

// Advice has a size for each workload.
type Advice struct {
	// Risk is the share of days with more memory than advised, and of samples with more CPU.
	Risk float64 `json:"risk"`
	// From is when the day that the sizes are for begins.
	From      time.Time  `json:"from"`
	Workloads []Workload `json:"workloads"` // those that can give up the most memory first
}

// A Workload is one's size, and the evidence for it.
type Workload struct {
	Name   string
	Days   int // of the last two weeks that have samples
	Sizing [resources]Sizing
}

// A Sizing is the advice for one resource, in cores or bytes.
type Sizing struct {
	Advised, Reserved, Peak metric.Value // the peak is of the last two weeks
	// Doubts are reasons not to trust it.
	Doubts []Doubt
}

// Saved returns what the advice takes off the reservation. It is negative if more is needed.
func (s *Sizing) Saved() metric.Value { return s.Reserved.Sub(s.Advised) }

// A Doubt is a reason not to trust a size.
type Doubt string

// The doubts.
const (
	// Uncalibrated says that there is too little data for the risk, so the size is only cautious.
	Uncalibrated Doubt = "uncalibrated"
	// AtReservation says that use rose to the reservation and no further. That may be a limit.
	AtReservation Doubt = "at_reservation"
)

// Advise returns the sizes for the day after the samples. If a name is given, it has only
// that workload's, though all of them calibrate it.
func (u *Usage) Advise(risk float64, name string) *Advice {
	workloads, day := u.sorted(), u.nextDay()
	advice := &Advice{Risk: risk, From: u.startOf(day), Workloads: []Workload{}}
	sizes := [resources][]size{newSizer(cpu, risk, workloads).sizes(day), newSizer(memory, risk, workloads).sizes(day)}
	for i, w := range workloads {
		if name != "" && w.name != name {
			continue
		}
		out := Workload{Name: w.name}
		for r := range resources {
			var days int
			out.Sizing[r], days = sizingOf(w, r, day, sizes[r][i])
			out.Days = max(out.Days, days)
		}
		advice.Workloads = append(advice.Workloads, out)
	}
	slices.SortStableFunc(advice.Workloads, func(a, b Workload) int {
		x, _ := a.Sizing[memory].Saved().Float()
		y, _ := b.Sizing[memory].Saved().Float()
		return cmp.Compare(y, x)
	})
	return advice
}

func sizingOf(w *workload, r resource, day int, size size) (s Sizing, days int) {
	for _, past := range w.before(r, day, calibrationDays) {
		days, s.Peak, s.Reserved = days+1, s.Peak.Max(metric.Of(past.peak)).Or(metric.Of(past.peak)), s.Reserved.Or(past.reserved)
	}
	if size.amount == 0 {
		if slices.ContainsFunc(w.days, func(d dayUsage) bool { return d.usage[r].count > 0 }) {
			s.Advised = metric.Absent(metric.Stale)
		}
		return s, days
	}
	if s.Advised = metric.Of(size.amount); !size.calibrated {
		s.Doubts = append(s.Doubts, Uncalibrated)
	}
	if fill, _ := s.Peak.Div(s.Reserved).Float(); fill >= 0.98 && fill <= 1.02 {
		s.Doubts = append(s.Doubts, AtReservation)
	}
	return s, days
}

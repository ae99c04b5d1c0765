package kernel

import "time"

// MaxSkew is how far a counter's timestamp may be from its reading. At an interval
// of a second that is an error of 0.4%.
const MaxSkew = 4 * time.Millisecond

// Timed reads a counter and returns when. If we were preempted, throttled or
// stopped meanwhile, it reads again: a late time on an early reading would give
// one rate that is too low and then one that is impossibly high.
func Timed(read func()) time.Time {
	const attempts = 3
	start := time.Now()
	for attempt := 1; ; attempt++ {
		read()
		took := time.Since(start)
		if start = start.Add(took); took <= MaxSkew || attempt == attempts {
			return start
		}
	}
}

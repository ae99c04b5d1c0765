package task

import "time"

// A Ration lets work be done at once while there is little of it, and in batches
// when there is much. The zero Ration holds nothing back.
type Ration struct {
	// After so many units of work within a Window, the rest wait for its end.
	Units  int
	Window time.Duration

	start time.Time // of the window
	used  int
}

// Use counts work that is done now.
func (r *Ration) Use(now time.Time, units int) {
	if now.Sub(r.start) >= r.Window {
		r.start, r.used = now, 0
	}
	r.used += units
}

// Allows returns the earliest time at which work that is due at some time may be done.
func (r *Ration) Allows(due time.Time) time.Time {
	if end := r.start.Add(r.Window); r.Units > 0 && r.used >= r.Units && due.Before(end) {
		return end
	}
	return due
}

package task

import (
	"testing"
	"time"
)

func TestARationHoldsWorkBackOnlyOnceItIsUsedUp(t *testing.T) {
	start := time.Unix(1000, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	r, none := Ration{Units: 3, Window: time.Second}, Ration{}
	for _, step := range []struct{ now, units, allowed int }{{0, 2, 0}, {400, 1, 1000}, {1000, 1, 1000}, {1100, 50, 2000}, {2500, 0, 2500}} {
		r.Use(at(step.now), step.units)
		none.Use(at(step.now), step.units)
		if got := r.Allows(at(step.now)); !got.Equal(at(step.allowed)) || !none.Allows(at(step.now)).Equal(at(step.now)) {
			t.Errorf("%+v: allowed after %v", step, got.Sub(start))
		}
	}
}

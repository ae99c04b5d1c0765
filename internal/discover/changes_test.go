package discover

import (
	"testing"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

func TestAnInventoryIsSentWhenItIsDueAndDiffers(t *testing.T) {
	var built, sent int
	var target monitor.Target
	c := &changes{publish: func(monitor.Inventory) { sent++ }}
	build := func() *monitor.Inventory {
		built++
		return &monitor.Inventory{Targets: []monitor.Target{target}}
	}
	now := time.Now()
	for _, step := range []struct {
		name        string
		do          func()
		after       time.Duration
		built, sent int
	}{
		{"no change", c.tick, time.Second, 0, 0},
		{"a change that can wait", func() { c.note(nextPoll) }, time.Second, 0, 0},
		{"the next poll", c.tick, time.Second, 1, 1},
		{"a change too soon after", func() { c.note(atOnce) }, 0, 1, 1},
		{"which changed nothing", func() {}, time.Second, 2, 1},
		{"a new cgroup", func() {
			target = monitor.Target{Identity: metric.Identity{ID: "a"}, Fresh: true}
			c.note(atOnce)
		}, time.Second, 3, 2},
		{"which was recreated", c.tick, time.Second, 4, 3},
	} {
		step.do()
		now = now.Add(step.after)
		if c.flush(now, build); built != step.built || sent != step.sent {
			t.Fatalf("%s: built %d and sent %d, want %d and %d", step.name, built, sent, step.built, step.sent)
		}
	}
}

package discover

import (
	"reflect"
	"time"

	"jiffymon/internal/task"
	"jiffymon/monitor"
)

// An urgency says how soon a change has to reach the monitor.
type urgency uint8

const (
	unchanged urgency = iota
	nextPoll          // something has gone, or a count has moved
	atOnce            // something new may not stay long, or a record waits for it
)

// changes decides when the monitor gets a new inventory. The other parts of
// discovery only report that they may have something new. This is the one place
// that remembers those reports and compares an inventory with the last.
type changes struct {
	publish  func(monitor.Inventory)
	notified chan struct{} // see notify

	pending   urgency
	last      *monitor.Inventory
	notBefore time.Time   // the earliest time to build the next inventory
	ration    task.Ration // of new containers
}

// note records a change. It is for discovery's own goroutine.
func (c *changes) note(u urgency) { c.pending = max(c.pending, u) }

// notify asks discovery's goroutine to note a change. It is for any goroutine,
// and never blocks.
func (c *changes) notify() { task.Wake(c.notified) }

// tick makes the changes that were waiting for the next poll due.
func (c *changes) tick() {
	if c.pending == nextPoll {
		c.pending = atOnce
	}
}

// flush builds and sends an inventory if one is due. If that has to wait, it
// returns when to call again.
func (c *changes) flush(now time.Time, build func() *monitor.Inventory) (retry time.Time) {
	switch {
	case c.pending != atOnce:
	case now.Before(c.notBefore):
		return c.notBefore
	default:
		c.pending = unchanged
		c.ration.Use(now, c.send(build()))
		// An inventory costs in proportion to its size. A pause in the same proportion
		// keeps a storm of containers from taking more than a fraction of a core.
		c.notBefore = c.ration.Allows(now.Add(time.Millisecond + time.Duration(len(c.last.Targets))*10*time.Microsecond))
	}
	return time.Time{}
}

// send publishes an inventory, unless it only repeats the last. It counts the new containers.
func (c *changes) send(inventory *monitor.Inventory) (fresh int) {
	// A Fresh target is never a repeat: two create events in a row mean the cgroup
	// was removed and recreated.
	for i := range inventory.Targets {
		if inventory.Targets[i].Fresh {
			fresh++
		}
	}
	if fresh > 0 {
		c.note(nextPoll) // to withdraw the target, if it is gone already
	}
	if fresh > 0 || !reflect.DeepEqual(c.last, inventory) {
		c.last = inventory
		c.publish(*inventory)
	}
	return fresh
}

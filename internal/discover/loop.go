package discover

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

const (
	pollEvery = time.Second
	walkEvery = 5 * time.Second
)

// Run keeps the inventory current until ctx ends. A new cgroup is handed on
// within milliseconds; one that is gone can wait for the next second.
func (d *Discoverer) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	for _, run := range d.opts.Background {
		background.Go(func() { run(ctx, d.changed) })
	}
	events := d.eventsWaiting(ctx)
	ticker, timer := time.NewTicker(pollEvery), time.NewTimer(0)
	defer ticker.Stop()
	for ticks := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.poll(ctx)
			if ticks++; d.lost || ticks%int(walkEvery/pollEvery) == 0 {
				d.walk(d.lost)
			}
			d.urgent = d.urgent || d.stale || d.tree.changed
		case <-events:
			d.catchUp()
		case a := <-d.answers:
			d.accept(a)
		case <-d.news:
			d.urgent = true
		case <-timer.C:
		}
		if next := d.flush(time.Now()); !next.IsZero() {
			timer.Reset(time.Until(next))
		}
	}
}

// eventsWaiting signals whenever inotify has events.
func (d *Discoverer) eventsWaiting(ctx context.Context) <-chan struct{} {
	waiting := make(chan struct{})
	if inotify := d.tree.watches.inotify; inotify != nil {
		go func() {
			for inotify.wait() {
				select {
				case waiting <- struct{}{}:
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	return waiting
}

func (d *Discoverer) changed() {
	select {
	case d.news <- struct{}{}:
	default:
	}
}

func (d *Discoverer) walk(all bool) {
	t, first := d.tree, !d.tree.settled
	// Events from before and during the walk must not be applied after what it
	// saw has been handed on, or a cgroup that is gone would be born twice.
	d.catchUp()
	all, d.lost = all || d.lost, false
	t.walk(all)
	d.checkUnwatched(first)
	d.note(t.err != nil, "cannot read a part of the cgroup tree; what was last seen there stands", "error", t.err)
	d.note(t.leftOut > 0, "too many or too deeply nested cgroups; some count only in an ancestor's figures", "left_out", t.leftOut)
	d.note(t.watches.err != nil, "new cgroups may take seconds to be found, and short-lived ones be missed", "error", t.watches.err)
	d.runSurvey(time.Now())
}

func (d *Discoverer) runSurvey(now time.Time) {
	s := &d.survey
	before := s.unmatched
	s.run(now)
	d.catchUp() // a survey walks a little too
	d.stale = d.stale || s.unmatched != before
	d.note(s.folded != "", "too many unknown cgroups to list each; an ancestor is listed for the rest", "cgroup", metric.Clean(s.folded))
}

// flush publishes what should not wait, and returns when it next has work, or
// the zero time.
func (d *Discoverer) flush(now time.Time) (next time.Time) {
	if s := &d.survey; !s.due.IsZero() && !now.Before(s.due) {
		d.runSurvey(now)
	}
	if d.tree.newGuest {
		d.tree.newGuest, d.survey.due = false, earliest(d.survey.due, now.Add(looseDelay))
	}
	d.urgent = d.sandboxes.review(now) || d.urgent || d.tree.urgent
	if d.urgent && now.Before(d.rested) {
		return d.rested
	}
	if d.urgent {
		d.send(d.assemble())
		// An inventory costs in proportion to its size. Resting as much keeps a
		// storm of containers from taking more than a fraction of a core.
		d.rested = now.Add(time.Millisecond + time.Duration(len(d.last.Targets))*10*time.Microsecond)
	}
	return earliest(d.sandboxes.due(), d.survey.due)
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (d *Discoverer) send(inventory *monitor.Inventory) {
	// A cgroup that is fresh twice running has been made twice.
	fresh := slices.ContainsFunc(inventory.Targets, func(t monitor.Target) bool { return t.Fresh })
	d.stale = d.stale || fresh // it may be gone already, and is then to be withdrawn
	if fresh || !reflect.DeepEqual(d.last, inventory) {
		d.last = inventory
		d.publish(*inventory)
	}
}

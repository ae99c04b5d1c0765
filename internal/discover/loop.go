package discover

import (
	"context"
	"sync"
	"time"

	"jiffymon/metric"
)

const (
	pollEvery = time.Second
	walkEvery = 5 * time.Second
)

// Run keeps the inventory current until ctx ends. The monitor hears of a new
// cgroup within milliseconds, and of a removed one within a second.
func (d *Discoverer) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	for _, run := range d.opts.Background {
		background.Go(func() { run(ctx, d.changes.notify) })
	}
	events := d.eventsWaiting(ctx)
	ticker, timer := time.NewTicker(pollEvery), time.NewTimer(0)
	defer ticker.Stop()
	for ticks := 0; ; {
		events := events
		if now := time.Now(); d.changes.ration.Allows(now).After(now) {
			events = nil // they can wait in the kernel, for as long as the next inventory must
			timer.Reset(d.changes.ration.Allows(now).Sub(now))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.startPolls(ctx)
			if ticks++; d.tree.lostEvents || ticks%int(walkEvery/pollEvery) == 0 {
				d.walk(false)
				d.tree.forgetDepartures(time.Now())
			}
			d.changes.tick()
		case <-events:
			d.catchUp()
		case ends := <-d.removed:
			d.catchUp()
			for path, end := range ends {
				d.tree.addRemoved(path, end)
			}
		case <-d.changes.notified:
			d.changes.note(atOnce)
		case <-timer.C:
			if events == nil {
				d.catchUp()
			}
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

// walk checks the cgroup tree. It checks everything if all is set, or if inotify
// has lost events.
func (d *Discoverer) walk(all bool) {
	t, first := d.tree, !d.tree.walked
	// Apply waiting events both before and after the walk. If an old create event
	// were applied after the next inventory, a removed cgroup would appear twice.
	d.catchUp()
	t.walk(all || t.lostEvents)
	d.checkUnwatched(first)
	d.warnOnce(t.err != nil, "cannot read a part of the cgroup tree; what was last seen there stands", "error", t.err)
	d.warnOnce(t.leftOut > 0, "too many or too deeply nested cgroups; some count only in an ancestor's figures", "left_out", t.leftOut)
	d.warnOnce(t.watches.err != nil, "new cgroups may take seconds to be found, and short-lived ones be missed", "error", t.watches.err)
	d.scan(time.Now())
}

func (d *Discoverer) scan(now time.Time) {
	s := &d.scanner
	before := s.unmatched
	s.run(now)
	d.catchUp() // a scan also walks parts of the tree
	if s.unmatched != before {
		d.changes.note(nextPoll)
	}
	d.warnOnce(s.folded != "", "too many unknown cgroups to list each; an ancestor is listed for the rest", "cgroup", metric.Clean(s.folded))
}

// flush does the work that is due, and returns when more will be, or the zero time.
func (d *Discoverer) flush(now time.Time) (next time.Time) {
	if s := &d.scanner; !s.due.IsZero() && !now.Before(s.due) {
		d.scan(now)
	}
	if d.tree.newGuest {
		d.tree.newGuest, d.scanner.due = false, earliest(d.scanner.due, now.Add(firstCheckAge))
	}
	if d.sandboxes.review(now) {
		d.changes.note(atOnce)
	}
	if retry := d.changes.flush(now, d.assemble); !retry.IsZero() {
		return retry
	}
	return earliest(d.sandboxes.due(), d.scanner.due)
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

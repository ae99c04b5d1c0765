package monitor

import (
	"errors"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/internal/task"
)

// This file decides which cgroups are read between two ticks: those that are
// new, those that the kernel says have emptied, and those whose record is due.

const (
	// scheduleStep is what times are rounded up to, so that many reads share one wake-up.
	scheduleStep = 10 * time.Millisecond
	// maxWakes bounds the reads of one cgroup that events can cause per tick.
	maxWakes = 10
)

// A readSchedule holds the containers that are to be read before the next tick.
type readSchedule struct {
	origin time.Time // of the steps
	due    map[*container]time.Time
	// ration is zero unless the kernel reports final totals. No read is then a race, so
	// a storm of containers can be read in batches.
	ration task.Ration
}

// wakes are the watcher's events for one container.
type wakes struct {
	count        int // since the last tick
	last         time.Time
	wantFullRead bool // the next read is to be a full one
}

// add asks for a read of c at a time, or at once if that is zero.
func (s *readSchedule) add(c *container, at time.Time) {
	if c.probe == nil {
		return
	}
	if !at.IsZero() {
		at = s.origin.Add(at.Sub(s.origin).Truncate(scheduleStep) + scheduleStep)
	}
	if due, ok := s.due[c]; !ok || at.Before(due) {
		s.due[c] = at
	}
}

func (s *readSchedule) next() (first time.Time, ok bool) {
	for _, due := range s.due {
		if !ok || due.Before(first) {
			first, ok = due, true
		}
	}
	return s.ration.Allows(first), ok
}

func (s *readSchedule) takeDue() (due []*container) {
	now := time.Now()
	if s.ration.Allows(now).After(now) {
		return nil
	}
	for c, at := range s.due {
		if !at.After(now) && (s.ration.Units == 0 || len(due) < s.ration.Units) {
			delete(s.due, c)
			due = append(due, c)
		}
	}
	s.ration.Use(now, len(due))
	return due
}

// followUp schedules the next read of a cgroup that is new, or that has lost the
// process by which it was watched. The gaps grow, since most short lives are very short.
func (s *readSchedule) followUp(c *container, now time.Time) {
	since := c.born
	switch w := &c.wakes; {
	case !c.probe.watched && w.count < maxWakes && now.Sub(w.last) < lifecycle.YoungAge:
		since, w.wantFullRead = w.last, true
	case !c.target.Fresh || c.born.IsZero() || now.Sub(c.born) >= lifecycle.YoungAge:
		return
	}
	s.add(c, now.Add(max(lifecycle.EmptyGrace, now.Sub(since)/4)))
}

// wake schedules a read of the containers that the watcher has reported.
func (g *registry) wake(slots []uint64) {
	for _, slot := range slots {
		if c := g.bySlot[slot]; c != nil && c.wakes.count < maxWakes {
			c.wakes = wakes{count: c.wakes.count + 1, last: time.Now(), wantFullRead: true}
			g.schedule.add(c, time.Time{})
		}
	}
}

// watch starts listening for cgroups that empty or fill, and returns their
// containers' slots. Without it, an end is noticed at the next tick.
func (r *reader) watch() (woken <-chan []uint64, stop func()) {
	if r.cgroups == nil {
		return nil, func() {}
	}
	watcher, err := r.cgroups.NewWatcher()
	if err != nil {
		if !errors.Is(err, errors.ErrUnsupported) {
			r.opts.Logger.Warn("the records of short-lived containers will be incomplete", "error", err)
		}
		return nil, func() {}
	}
	r.watcher = watcher
	slots, stopped := make(chan []uint64), make(chan struct{})
	go func() {
		for tokens, err := watcher.Wait(); err == nil; tokens, err = watcher.Wait() {
			select {
			case slots <- tokens:
			case <-stopped:
			}
		}
	}()
	return slots, func() {
		close(stopped)
		_ = watcher.Close() // it wrote nothing
	}
}

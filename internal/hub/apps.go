package hub

import (
	"cmp"
	"strings"

	"jiffymon/metric"
)

// This file keeps the store's applications. All of it runs under the store's lock.

// An identity names an application. Views share it, so it is replaced and never
// changed.
type identity struct {
	ID      string         `json:"id"`
	Runtime metric.Runtime `json:"runtime"`
	Queue   string         `json:"queue"`
	User    string         `json:"user"`
	name    string         // only the ResourceManager knows it
}

func (id *identity) key() metric.AppKey {
	return (&metric.App{ID: id.ID, Runtime: id.Runtime, Queue: id.Queue}).Key()
}

func (id *identity) queue() queueKey { return queueKey{id.Runtime, id.Queue} }

func (id *identity) bytes() int { return len(id.ID) + len(id.Runtime) + len(id.Queue) + len(id.User) }

// A share is the part of an application that is on one node.
type share struct {
	app   *app
	usage metric.Usage
	stale bool
	// confirms is true if the node reported the application's current queue.
	confirms bool
}

// An app is the sum of its shares. A pod has only one share, and a tally would
// double its size, so an application gets a tally only with its second share.
type app struct {
	*identity
	onlyShare     *share // while there is no tally
	tally         *tally
	confirmations int // live shares that confirm the queue
}

func (a *app) change(d direction, s *share) {
	if s.confirms && !s.stale {
		a.confirmations += int(d)
	}
	switch {
	case a.tally != nil:
		a.tally.change(d, &s.usage, s.stale)
	case d == joins:
		a.onlyShare = s
	default:
		a.onlyShare = nil
	}
}

func (a *app) total() (t tally) {
	if a.tally != nil {
		return *a.tally
	}
	t.change(joins, &a.onlyShare.usage, a.onlyShare.stale)
	return t
}

func (a *app) ended() bool { return a.onlyShare == nil && (a.tally == nil || a.tally.shares == 0) }

// replaceShares sets a node's shares, and leaves out applications for which the
// store has no room. An application in both the old and the new list is kept.
func (s *store) replaceShares(n *node, apps []metric.App) {
	for i := range n.shares {
		n.shares[i].app.change(leaves, &n.shares[i])
	}
	former := len(n.shares)
	s.shares -= former
	s.scratch = append(s.scratch[:0], n.shares...) // followed by the new ones
	for i := range apps[:min(len(apps), s.limits.shares-s.shares)] {
		if a := s.findOrAdd(&apps[i]); a != nil {
			s.scratch = append(s.scratch, share{app: a, usage: apps[i].Metrics, confirms: a.Queue != "" && a.Queue == apps[i].Queue})
		}
	}
	next := s.scratch[former:]
	if clear(n.shares); cap(n.shares) < len(next) || cap(n.shares) > len(next)+len(next)/4 {
		n.shares = make([]share, len(next)) // the limit does not count spare capacity
	}
	n.shares = append(n.shares[:0], next...)
	s.shares += len(next)
	for i := range n.shares {
		n.shares[i].app.change(joins, &n.shares[i])
	}
	for i := range s.scratch[:former] {
		if a := s.scratch[i].app; a.ended() {
			s.remove(a)
		}
	}
}

// findOrAdd finds or adds an application that can take one more share. It returns
// nil if that would pass a limit.
func (s *store) findOrAdd(reported *metric.App) *app {
	a := s.apps[reported.Key()]
	if a == nil {
		return s.add(reported)
	}
	if a.onlyShare != nil {
		if s.tallies >= s.limits.tallies {
			return nil
		}
		a.tally, a.onlyShare = new(a.total()), nil
		s.tallies++
	}
	// After a move, nodes disagree on the queue until each has asked again. To avoid
	// flapping, the queue is kept for as long as any node confirms it.
	queue, user := a.Queue, cmp.Or(reported.User, a.User)
	if a.confirmations == 0 {
		queue = cmp.Or(reported.Queue, queue)
	}
	if queue != a.Queue || user != a.User {
		next := &identity{ID: a.ID, Runtime: a.Runtime, Queue: cloneIfChanged(a.Queue, queue), User: cloneIfChanged(a.User, user)}
		if s.reserve(next) {
			s.release(a.identity)
			a.identity = next
		}
	}
	return a
}

func (s *store) add(reported *metric.App) *app {
	if len(s.apps) >= s.limits.apps {
		return nil
	}
	id := &identity{
		ID: strings.Clone(reported.ID), Runtime: metric.Runtime(strings.Clone(string(reported.Runtime))),
		Queue: strings.Clone(reported.Queue), User: strings.Clone(reported.User),
	}
	if !s.reserve(id) {
		return nil
	}
	a := &app{identity: id}
	s.apps[id.key()] = a
	return a
}

func (s *store) remove(a *app) {
	delete(s.apps, a.key())
	if s.release(a.identity); a.tally != nil {
		s.tallies--
	}
}

// reserve counts an identity's names and queue against the limits, if they fit.
func (s *store) reserve(id *identity) bool {
	if s.nameBytes+id.bytes() > s.limits.nameBytes || !s.queues.add(id.queue()) {
		return false
	}
	s.nameBytes += id.bytes()
	return true
}

func (s *store) release(id *identity) {
	s.nameBytes -= id.bytes()
	s.queues.remove(id.queue())
}

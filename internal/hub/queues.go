package hub

import (
	"iter"
	"strings"

	"jiffymon/metric"
)

type queueKey struct {
	runtime metric.Runtime
	name    string
}

// parent returns the queue above. Only YARN's queues form a tree, in which a
// queue's name is its path, such as root.batch.etl.
func (k queueKey) parent() (queueKey, bool) {
	dot := strings.LastIndexByte(k.name, '.')
	if k.runtime != metric.YARN || dot <= 0 {
		return queueKey{}, false
	}
	return queueKey{k.runtime, k.name[:dot]}, true
}

// withAncestors yields k and each queue above it.
func (k queueKey) withAncestors() iter.Seq[queueKey] {
	return func(yield func(queueKey) bool) {
		for at, ok := k, true; ok && yield(at); {
			at, ok = at.parent()
		}
	}
}

// within reports whether k is the named queue, or below it.
func (k queueKey) within(name string) bool {
	for at := range k.withAncestors() {
		if at.name == name {
			return true
		}
	}
	return false
}

// A queueSet counts the applications in or below each of at most maxQueues queues.
type queueSet map[queueKey]int

// add reports whether there was room.
func (s queueSet) add(k queueKey) bool {
	size := len(s)
	for at := range k.withAncestors() {
		if s[at] == 0 {
			size++
		}
	}
	if size > maxQueues {
		return false
	}
	for at := range k.withAncestors() {
		s[at]++
	}
	return true
}

func (s queueSet) remove(k queueKey) {
	for at := range k.withAncestors() {
		if s[at]--; s[at] == 0 {
			delete(s, at)
		}
	}
}

// A queueRow sums the applications in a queue and in those below it.
type queueRow struct {
	queueKey
	apps  int
	usage metric.Usage
	// The same, over only the applications that are in the queue itself.
	ownApps  int
	ownUsage metric.Usage
}

func (q *queueRow) parentName() string {
	parent, _ := q.parent()
	return parent.name
}

// queueSums totals applications by queue.
type queueSums map[queueKey]*queueSum

type queueSum struct {
	apps  int
	tally tally
}

func (s queueSums) add(k queueKey, apps int, t *tally) {
	sum := s[k]
	if sum == nil {
		sum = new(queueSum)
		s[k] = sum
	}
	sum.apps += apps
	sum.tally.merge(t)
}

// rows returns a row for each queue of s and for each of their ancestors.
func (s queueSums) rows() []*queueRow {
	whole := make(queueSums, len(s))
	for k, own := range s {
		for at := range k.withAncestors() {
			whole.add(at, own.apps, &own.tally)
		}
	}
	rows := make([]*queueRow, 0, len(whole))
	for k, sum := range whole {
		row := &queueRow{queueKey: k, apps: sum.apps, usage: sum.tally.usage()}
		if own := s[k]; own != nil {
			row.ownApps, row.ownUsage = own.apps, own.tally.usage()
		}
		rows = append(rows, row)
	}
	return rows
}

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

// parent returns the name of the queue above, or "". Only YARN's queues form a tree,
// in which a queue's name is its path, such as root.batch.etl.
func (k queueKey) parent() string {
	if dot := strings.LastIndexByte(k.name, '.'); dot > 0 && k.runtime == metric.YARN {
		return k.name[:dot]
	}
	return ""
}

// withAncestors yields k and each queue above it.
func (k queueKey) withAncestors() iter.Seq[queueKey] {
	return func(yield func(queueKey) bool) {
		for at := k; yield(at) && at.parent() != ""; {
			at.name = at.parent()
		}
	}
}

// within reports whether k is the named queue, or below it.
func (k queueKey) within(name string) bool {
	return k.name == name || k.parent() != "" && queueKey{k.runtime, k.parent()}.within(name)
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
	apps, staleShares int32
	usage             metric.Usage
	// The same, over only the applications that are in the queue itself.
	ownApps  int32
	ownUsage metric.Usage
}

// queueSums totals applications by queue.
type queueSums map[queueKey]*tally

func (s queueSums) add(k queueKey, t *tally) {
	if s[k] == nil {
		s[k] = new(tally)
	}
	s[k].merge(t)
}

// rows returns a row for each queue of s and for each of their ancestors.
func (s queueSums) rows() []*queueRow {
	whole := make(queueSums, len(s))
	for k, own := range s {
		for at := range k.withAncestors() {
			whole.add(at, own)
		}
	}
	rows := make([]*queueRow, 0, len(whole))
	for k, sum := range whole {
		row := &queueRow{queueKey: k, apps: sum.apps, staleShares: sum.staleShares, usage: sum.usage()}
		if own := s[k]; own != nil {
			row.ownApps, row.ownUsage = own.apps, own.usage()
		}
		rows = append(rows, row)
	}
	return rows
}

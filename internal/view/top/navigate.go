package top

import (
	"time"

	"jiffymon/metric"
)

// This file moves between the lists, and to the details of a row.

// selectedRow returns nil if the list is empty.
func (t *top) selectedRow() *row {
	if rows, cursor := t.list(); len(rows) > 0 {
		return rows[cursor]
	}
	return nil
}

// enter lists what the selected row consists of, or else shows its details.
func (t *top) enter() {
	switch r := t.selectedRow(); {
	case r == nil:
	case r.node != "":
		t.node, t.outerFilter, t.filter, t.cursor = r.node, t.filter, "", ""
		t.awaitNode()
	case r.queue != queueName{}:
		t.queue, t.grouping, t.outerFilter, t.filter, t.cursor = r.queue, byApp, t.filter, "", ""
		t.awaitHub()
	case r.details == nil:
		t.app, t.cursor = r.app, ""
	default:
		t.inspect()
	}
}

func (t *top) inspect() {
	if r := t.selectedRow(); r != nil && r.details != nil {
		t.open, t.scroll = r, 0
	}
}

func (t *top) back() {
	switch {
	case t.help:
		t.help, t.scroll = false, 0
	case t.open != nil:
		t.open = nil
	case t.app != "":
		t.app, t.cursor = "", "app "+t.app
	case t.filter != "":
		t.filter = ""
	case t.node != "":
		t.node, t.grouping, t.filter, t.cursor = "", ungrouped, t.outerFilter, nodeRowID(t.node)
		t.awaitHub()
	case t.queue != queueName{}:
		t.queue, t.grouping, t.filter, t.cursor = queueName{}, byQueue, t.outerFilter, t.queue.rowID()
	}
}

// regroup goes on to the next list.
func (t *top) regroup() {
	last := byApp
	if t.frame.cluster {
		last = byQueue
	}
	t.grouping, t.app, t.queue, t.cursor = (t.grouping+1)%(last+1), "", queueName{}, ""
}

func (t *top) awaitNode() {
	f := nodeFrame(&metric.Snapshot{Node: metric.Node{Name: t.node}}, rates{})
	t.await(f, "the node's next heartbeat")
	clear(t.columns) // those of another node
}

func (t *top) awaitHub() {
	title := ""
	if t.frame.cluster {
		title = t.frame.title
	}
	t.await((&cluster{stale: true}).frame(title), "the hub")
}

// await shows an empty frame until the feed answers, so that the rows of the last list
// are not taken for those of the new one.
func (t *top) await(f *frame, what string) {
	f.awaited, f.subtitle, f.expires = what, "", time.Now().Add(answerTimeout+expiryGrace)
	f.expired = func() *frame { return f }
	t.frame, t.problem = f, nil
}

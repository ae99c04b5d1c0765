package discover

import (
	"maps"
	"strings"
	"time"

	"jiffymon/internal/task"
)

// This file lists containers that came and went unseen, as when inotify's queue
// overflowed or their parent had no watch yet. eBPF reports every removal.

// departedFor, and two of the monitor's intervals, is how long the removal of a
// container that was seen is remembered. The monitor reports one that it has no
// target for, and that can be a sandbox, or an alias in another hierarchy.
const departedFor = 30 * time.Second

// ExpectRemovals says that every removal will be reported. A container that is found
// late then has its totals, so a storm of them is taken in batches, and is no gap. Fewer
// are taken at once, since a runtime soon forgets the name of one that has ended.
// It takes the monitor's interval, and must be called before Run.
func (d *Discoverer) ExpectRemovals(interval time.Duration) (noteRemoved func(ends map[string]time.Time)) {
	d.removed = make(chan map[string]time.Time, 16)
	d.tree.remembers = departedFor + 2*interval
	d.changes.ration = task.Ration{Units: 25, Window: time.Second}
	return d.noteRemoved
}

// noteRemoved says that cgroups ran and were removed. Those that are containers, and
// were not seen, are in the next inventory. It is for any goroutine, and never blocks.
func (d *Discoverer) noteRemoved(ends map[string]time.Time) {
	select {
	case d.removed <- ends:
	default: // discovery is stuck, or has stopped
	}
}

// addRemoved adds a cgroup that is in no hierarchy. The next collect forgets it.
func (t *tree) addRemoved(path string, end time.Time) {
	if t.departed[path].After(end) {
		return
	}
	n := t.root
	for name := range strings.SplitSeq(path[1:], "/") {
		if !n.entered() {
			return
		}
		parent := n
		if n = parent.children[name]; n == nil {
			if n = t.newNode(parent, name); n == nil {
				return
			}
		}
	}
	if n.present == 0 && n.ever == 0 && (n.named || n.hasID()) {
		n.fresh, n.ever = true, 1
		t.changes.note(atOnce)
	}
}

// noteDeparture remembers a container that has left every hierarchy.
func (t *tree) noteDeparture(n *node) {
	if t.remembers > 0 && n.isTarget() && len(t.departed) < maxCgroups {
		t.departed[n.path] = time.Now()
	}
}

func (t *tree) forgetDepartures(now time.Time) {
	maps.DeleteFunc(t.departed, func(_ string, at time.Time) bool { return now.Sub(at) > t.remembers })
}

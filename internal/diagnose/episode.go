package diagnose

import (
	"cmp"
	"slices"
	"time"

	"jiffymon/metric"
)

// A rule finds one kind of trouble.
type rule struct {
	kind metric.FindingKind
	// ofNode says that it judges the node's track, and no container's.
	ofNode bool
	// least is how long the symptom must last.
	least time.Duration
	// observe looks at the window that has just closed. If the symptom is there, it calls
	// begin for the episode, and adds the window's evidence to that.
	observe func(d *Detector, t *track, begin func() *episode)
	// explain writes the finding's text and culprits, or reports that there is nothing to say.
	explain func(t *track, e *episode, f *finding) bool
}

// twoWindows keeps a single slow moment from being a finding.
const twoWindows = windowLength * 3 / 2

var rules = []*rule{steal, saturation, throttling, cpuContention, memoryContention, ioContention, pidsLimit, memoryGrowth, idleGPU}

// An episode is a run of windows in which a container had one symptom.
type episode struct {
	rule        *rule
	start, end  time.Time
	first, last int     // the numbers of its windows
	seconds     float64 // of the windows that had the symptom

	// The evidence. Each rule uses what it needs. Sums are weighted by seconds.
	waited, throttled, stolen float64
	count, total              float64 // such as throttled periods, and all periods
	limit                     limit
	usualWait                 float64
	growth                    growth
	blame
}

// A limit is one that a container ran into.
type limit struct {
	cgroup string // empty for none
	size   float64
	shared bool // it is an ancestor's
}

func (d *Detector) judge(t *track, rules []*rule) {
	w := &d.window
	var current *rule
	begin := func() *episode {
		at := slices.IndexFunc(t.episodes, func(e *episode) bool { return e.rule == current })
		if at < 0 {
			at, t.episodes = len(t.episodes), append(t.episodes, &episode{rule: current, start: w.start, first: w.number})
			if t.born.After(w.start) {
				t.episodes[at].start = t.born
			}
		}
		e := t.episodes[at]
		e.end, e.last, e.seconds = t.seen, w.number, e.seconds+w.seconds
		return e
	}
	for _, current = range rules {
		if current.ofNode == (t == d.node) {
			current.observe(d, t, begin)
		}
	}
	// A reading of pressure can fall just outside a window, so one quiet window ends nothing.
	const quietWindows = 2
	t.episodes = slices.DeleteFunc(t.episodes, func(e *episode) bool {
		over := w.number-e.last >= quietWindows && w.end.Sub(e.end) > windowLength || w.end.Sub(e.end) >= time.Minute/2
		if over {
			d.conclude(t, e)
		}
		return over
	})
}

func (d *Detector) conclude(t *track, e *episode) {
	if f, ok := e.finding(t); ok {
		f.Ongoing = t.seen.Equal(d.last.time) && d.last.time.Sub(e.end) < windowLength && e.last >= d.window.number-2
		d.emit(f)
	}
}

func (e *episode) finding(t *track) (metric.Finding, bool) {
	if e.seconds < e.rule.least.Seconds() {
		return metric.Finding{}, false
	}
	f := newFinding(e.rule.kind, &t.Identity, e.start, e.end)
	f.LimitCgroup = e.limit.cgroup
	ok := e.rule.explain(t, e, f)
	return f.finish(), ok
}

// share returns a sum of seconds as a share of the whole episode.
func (e *episode) share(seconds float64) float64 {
	return min(1, seconds/cmp.Or(e.end.Sub(e.start).Seconds(), e.seconds))
}

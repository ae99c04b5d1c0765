package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"jiffymon/metric"
)

const (
	// windowLength holds one reading of the figures that are not read at every tick, such as pressure.
	windowLength = 5 * time.Second
	// forgetAfter is how long a container that has ended can still be a cause or a victim.
	forgetAfter = 30 * time.Second
)

// A Detector turns snapshots into findings. Its memory grows only with the number of containers.
type Detector struct {
	emit func(metric.Finding)

	tracks  map[string]*track
	running []*track // in the order of the last snapshot
	node    *track   // has the episodes of the whole node, and the use outside containers
	limits  map[string]*sharedLimit
	kills   map[string]time.Time // the last that was explained, by container

	last     lastSnapshot
	window   window
	lowWater [2]float64 // the node's least share of available memory, in this window and the last
}

type lastSnapshot struct {
	time   time.Time // zero before the first
	seq    uint64
	maxAge time.Duration
	node   metric.NodeMetrics
}

// A window is a stretch of snapshots that the rules judge together.
type window struct {
	number     int
	start, end time.Time
	seconds    float64
	// The node's figures: CPUs that it has, and shares of its time.
	cpus, steal, busy, waited float64

	snapshots                  int
	stealSum, busySum, outside float64
	waitedAtStart              float64
	all                        []*track            // that were seen in it
	byUse                      [resources][]*track // those that use the most, in that order; see ranked
}

// NewDetector returns a detector that calls emit with each finding once it is over.
func NewDetector(emit func(metric.Finding)) *Detector {
	d := &Detector{emit: emit, kills: map[string]time.Time{}}
	d.reset()
	return d
}

func (d *Detector) reset() {
	d.tracks, d.limits, d.running, d.node = map[string]*track{}, map[string]*sharedLimit{}, nil, &track{}
	d.last, d.window, d.lowWater = lastSnapshot{}, window{}, [2]float64{1, 1}
}

// number returns NaN for a figure that is unavailable.
func number(v metric.Value) float64 {
	f, _ := v.Float()
	return f
}

// known returns f, or 0 in place of NaN.
func known(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// Continues reports whether s comes straight after the last snapshot. It does not after
// a gap, a restart of the agent or a step of the clock.
func (d *Detector) Continues(s *metric.Snapshot) bool {
	elapsed := s.Time.Round(0).Sub(d.last.time)
	return s.Seq > d.last.seq && elapsed > 0 && elapsed <= max(s.MaxAge(), d.last.maxAge, 2*windowLength)
}

// Add takes in the next snapshot, and reports whether that may have changed the
// findings. It keeps no part of s that a later snapshot of a recording overwrites.
func (d *Detector) Add(s *metric.Snapshot) (changed bool) {
	now := s.Time.Round(0)
	if changed = !d.Continues(s); changed {
		d.Finish()
		d.window = window{start: now, waitedAtStart: number(s.Node.Metrics.CPUPressure.Some)}
	}
	d.follow(s, now)
	d.followLimits(s, now)
	d.followNode(s)
	changed = d.explainKills(s) || changed
	d.last = lastSnapshot{now, s.Seq, s.MaxAge(), s.Node.Metrics}
	if now.Sub(d.window.start).Seconds() < windowLength.Seconds()-min(s.IntervalSeconds, 2)/2 {
		return changed
	}
	d.closeWindow(rules)
	return true
}

// Finish ends every episode, and forgets the past.
func (d *Detector) Finish() {
	if d.last.time.After(d.window.start) {
		d.closeWindow([]*rule{pidsLimit}) // too short for a rate, but a refusal counts
	}
	for _, t := range d.everyTrack() {
		for _, e := range t.episodes {
			d.conclude(t, e)
		}
	}
	d.reset()
}

// Ongoing returns the findings that are not over.
func (d *Detector) Ongoing() (findings []metric.Finding) {
	for _, t := range append(slices.Clip(d.running), d.node) {
		for _, e := range t.episodes {
			if f, ok := e.finding(t); ok {
				f.Ongoing = true
				findings = append(findings, f)
			}
		}
	}
	return findings
}

// everyTrack returns the node's, and then the containers' by id.
func (d *Detector) everyTrack() []*track {
	all := slices.AppendSeq([]*track{d.node}, maps.Values(d.tracks))
	slices.SortFunc(all[1:], func(a, b *track) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (d *Detector) follow(s *metric.Snapshot, now time.Time) {
	previous := d.running
	d.running = d.running[:0]
	for i := range s.Containers {
		c := &s.Containers[i]
		if !c.Metrics.CPUSeconds.Available() && !c.Metrics.MemoryFootprintBytes.Available() {
			continue
		}
		var t *track
		if n := len(d.running); n < len(previous) && previous[n].ID == c.ID {
			t = previous[n]
		} else if t = d.tracks[c.ID]; t == nil {
			t = newTrack(c, now, d.last.time, d.window.number)
			d.tracks[c.ID] = t
		}
		t.update(c, now)
		d.running = append(d.running, t)
	}
	for i := range s.Processes {
		if t := d.tracks[s.Processes[i].Container]; t != nil {
			t.noteProcess(&s.Processes[i], now)
		}
	}
}

func (d *Detector) followNode(s *metric.Snapshot) {
	n, w := &s.Node.Metrics, &d.window
	if available := number(n.MemoryAvailableBytes.Div(n.MemoryTotalBytes)); available < d.lowWater[0] {
		d.lowWater[0] = available
	}
	if n.CPUTotalCoresPercent.Available() {
		w.snapshots++
		w.stealSum += known(number(n.CPUStealPercent)) / 100
		w.busySum += number(n.CPUTotalCoresPercent) / 100
		w.outside += known(number(n.OutsideCPUPerCorePercent)) / 100
	}
}

func (d *Detector) closeWindow(rules []*rule) {
	w, n := &d.window, &d.last.node
	w.end, w.cpus = d.last.time, number(n.CPULogicalCores)
	w.seconds = w.end.Sub(w.start).Seconds()
	w.steal, w.busy = w.stealSum/float64(w.snapshots), w.busySum/float64(w.snapshots)
	w.waited = min(1, (number(n.CPUPressure.Some)-w.waitedAtStart)/w.seconds)
	d.node.closeNodeWindow(w, n)
	var ended []*track
	for _, t := range d.tracks {
		if t.seen.After(w.start) {
			t.closeWindow(w)
			w.all = append(w.all, t)
		}
		if t.seen != w.end {
			ended = append(ended, t)
		}
	}
	d.deductNested()
	for _, l := range d.limits {
		l.closeWindow()
	}

	d.judge(d.node, rules)
	for _, t := range d.running {
		d.judge(t, rules)
	}
	slices.SortFunc(ended, func(a, b *track) int { return cmp.Compare(a.ID, b.ID) })
	for _, t := range ended {
		if t.seen.After(w.start) {
			d.judge(t, rules)
		}
		for _, e := range t.episodes {
			d.conclude(t, e)
		}
		if t.episodes = nil; w.end.Sub(t.seen) > forgetAfter {
			delete(d.tracks, t.ID)
		}
	}
	maps.DeleteFunc(d.limits, func(_ string, l *sharedLimit) bool { return w.end.Sub(l.seen) > forgetAfter })
	d.window = window{number: w.number + 1, start: w.end, waitedAtStart: number(n.CPUPressure.Some)}
	d.lowWater = [2]float64{1, d.lowWater[0]}
}

// deductNested takes each container's use out of its host's, so that a host is not
// blamed for what runs inside it.
func (d *Detector) deductNested() {
	for _, t := range d.window.all {
		if t.Parent == "" && t.Parents == (metric.Parents{}) {
			continue
		}
		for r, parent := range [resources]string{cpuUse: t.Parents.CPU, memoryUse: t.Parents.Memory, ioUse: t.Parents.IO, threadUse: t.Parents.PIDs, chargeUse: t.Parents.Memory} {
			if host := d.tracks[parent]; host != nil && host.seen.After(d.window.start) {
				own := &host.past.at(d.window.number)[r]
				*own = max(0, *own-float32(known(t.now.use[r])))
			}
		}
	}
}

// related reports whether one container is the other, or runs inside it.
func (d *Detector) related(a, b *track) bool {
	inside := func(t, host *track) bool {
		const maxDepth = 16
		for depth := 0; t != nil && t != host && depth < maxDepth; depth++ {
			t = d.tracks[t.Parent]
		}
		return t == host
	}
	return inside(a, b) || inside(b, a)
}

// A sharedLimit is a cgroup above some containers, whose limits they share.
type sharedLimit struct {
	metric.Limit
	seen time.Time
	// When usage last ran into the memory limit, and the forks refused in the last window.
	lastHit                 time.Time
	refused, refusedAtStart float64
	fullest                 [2]float64 // the memory limit's percentage, in this window and the last
}

func (d *Detector) followLimits(s *metric.Snapshot, now time.Time) {
	for i := range s.Limits {
		next := &s.Limits[i]
		l := d.limits[next.Cgroup]
		if l == nil {
			l = &sharedLimit{Limit: *next, refusedAtStart: number(next.Metrics.ThreadsRefused)}
			d.limits[next.Cgroup] = l
		}
		if number(next.Metrics.MemoryLimitHits) > number(l.Metrics.MemoryLimitHits) {
			l.lastHit = now
		}
		l.Limit, l.seen, l.fullest[0] = *next, now, max(l.fullest[0], known(number(next.Metrics.MemoryLimitPercent)))
	}
}

func (l *sharedLimit) closeWindow() {
	now := number(l.Metrics.ThreadsRefused)
	l.refused, l.refusedAtStart = now-l.refusedAtStart, now
	l.fullest = [2]float64{0, l.fullest[0]}
}

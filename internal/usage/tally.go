package usage

import (
	"maps"
	"strconv"
	"time"

	"jiffymon/metric"
)

// This file cuts the lives of containers into parts, and makes an entry of each.

const (
	// A running container's first part ends at this age, and each later one at five
	// times the age of the last, so that a new workload soon shows.
	firstPart = 5 * time.Second
	// Parts also end at each multiple of longestPart by the clock, and so at midnight.
	longestPart = 15 * time.Minute
	// A kill ends a part at once, and so does memory that is this many times the highest so far.
	notableRise = 1.2
)

// A tally follows the containers of a node. It gives each moment of their lives, from
// when it began, to exactly one entry.
type tally struct {
	began time.Time
	parts map[string]*part // by container id
	told  map[string]*told // by instance
}

// A part holds the samples of a container since its last entry.
type part struct {
	seen, due                        time.Time
	cpu                              Histogram
	peakCPU, peakMemory, peakVirtual metric.Value
	virtual                          metric.Value // at the last sample
	kills                            metric.Value // likewise
	notable                          metric.Value // a peak above this ends the part
	memory                           metric.Total
	samples                          int  // of memory
	hostsCPU, hostsMemory            bool // its figures have included another container's
}

// told is a container's record as it was at its last entry.
type told struct {
	end, listed time.Time // the latter is when it was last known to run
	metrics     metric.LifetimeMetrics
	peak        metric.Value
}

func newTally(began time.Time) *tally {
	return &tally{began: began, parts: map[string]*part{}, told: map[string]*told{}}
}

// sample takes in a snapshot, and reports whether a container's part is over.
func (t *tally) sample(s *metric.Snapshot) (due bool) {
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.Metrics.Processes == metric.Absent(metric.Gone) {
			continue
		}
		p := t.part(c.ID, s.Time)
		cpu := c.Metrics.CPUPerCorePercent.Div(metric.Of(100))
		if c.Runtime == metric.YARN {
			// A fork doubles it for a moment, which the NodeManager allows. So two samples must agree.
			virtual := c.Metrics.MemoryVirtualBytes
			cpu, p.peakVirtual, p.virtual = c.Metrics.CPUVCores, higher(p.peakVirtual, virtual.Min(p.virtual)), virtual
		}
		if cores, ok := cpu.Float(); ok {
			p.cpu.Add(cores, 1, Coarse)
		}
		if footprint := c.Metrics.MemoryFootprintBytes; footprint.Available() {
			p.memory.Add(footprint)
			p.samples++
		}
		p.peakCPU, p.peakMemory = higher(p.peakCPU, cpu), higher(p.peakMemory, c.MemoryNeed.Or(c.Metrics.MemoryFootprintBytes))
		t.noteHosts(&c.Identity, s.Time)
		// Someone may ask for a size right after a kill or a new peak.
		if Exceeds(c.Metrics.OOMKills, p.kills) || Exceeds(p.peakMemory, p.notable) {
			p.due = s.Time
		}
		due, p.seen, p.kills = due || !s.Time.Before(p.due), s.Time, c.Metrics.OOMKills.Or(p.kills)
	}
	return due
}

func (t *tally) part(id string, now time.Time) *part {
	p := t.parts[id]
	if p == nil {
		p = &part{seen: now, due: now.Add(firstPart)}
		t.parts[id] = p
	}
	return p
}

func (t *tally) noteHosts(id *metric.Identity, now time.Time) {
	if id.Parents.CPU != "" && !InsidePod(id) {
		t.part(id.Parents.CPU, now).hostsCPU = true
	}
	if id.Parents.Memory != "" && !InsidePod(id) {
		t.part(id.Parents.Memory, now).hostsMemory = true
	}
}

// skipPast keeps out what containers had used before the tally began. An earlier agent
// has counted that, or else it cannot be divided among the days.
func (t *tally) skipPast(rec *metric.Record) {
	if t.told[rec.Instance] == nil && rec.Start.Before(t.began) {
		peak, _, _ := memoryNeed(rec)
		t.told[rec.Instance] = &told{rec.End, rec.End, rec.Metrics, peak}
	}
}

// cut ends the parts that are due, or all. Running has the records so far of all containers.
func (t *tally) cut(running []metric.Record, now time.Time, all bool, add func(*Entry)) {
	for i := range running {
		rec := &running[i]
		if t.skipPast(rec); t.told[rec.Instance] != nil {
			t.told[rec.Instance].listed = now
		}
		if p := t.parts[rec.ID]; p != nil && (all || !now.Before(p.due)) {
			t.tell(rec, OfRunning, add)
			age := now.Sub(rec.Start)
			*p = part{
				seen: p.seen, due: now.Truncate(longestPart).Add(longestPart), hostsCPU: p.hostsCPU, hostsMemory: p.hostsMemory,
				kills: p.kills, notable: higher(p.notable, p.peakMemory.Mul(metric.Of(notableRise))),
			}
			if sooner := now.Add(max(firstPart, 4*min(age, longestPart))); sooner.Before(p.due) {
				p.due = sooner
			}
		}
	}
	// A container that is withdrawn from discovery gets no record.
	maps.DeleteFunc(t.told, func(_ string, old *told) bool { return now.Sub(old.listed) > DaySeconds*time.Second })
	maps.DeleteFunc(t.parts, func(_ string, p *part) bool {
		if !now.Before(p.due) { // it still waits for its names
			p.due = now.Add(firstPart)
		}
		return now.Sub(p.seen) > longestPart
	})
}

// finish ends the last part of a container.
func (t *tally) finish(rec *metric.Record, add func(*Entry)) {
	if rec.End.Before(t.began) {
		// An earlier agent has counted an unknown part of its use. It may have missed a peak or a kill.
		t.tell(rec, Of, func(e *Entry) {
			if !isService(rec, e.Figures[Age]) {
				e.omitSums()
				add(e)
			}
		})
		t.forget(rec)
		return
	}
	if !rec.Start.IsZero() {
		t.skipPast(rec)
	}
	t.noteHosts(&rec.Identity, rec.End)
	t.tell(rec, Of, add)
	t.forget(rec)
}

func (t *tally) forget(rec *metric.Record) {
	delete(t.parts, rec.ID)
	delete(t.told, rec.Instance)
}

func (t *tally) tell(rec *metric.Record, summarise func(*metric.Record) Summary, add func(*Entry)) {
	p, before, whole := t.part(rec.ID, rec.End), t.told[rec.Instance], summarise(rec)
	t.told[rec.Instance] = &told{rec.End, rec.End, rec.Metrics, whole.Figures[PeakMemory]}
	if InsidePod(&rec.Identity) || p.hostsCPU && p.hostsMemory {
		return
	}
	s, isLong := whole, Exceeds(whole.Figures[Age], metric.Of(DaySeconds))
	if before != nil {
		s = summarise(p.since(before, rec))
		f := &s.Figures
		f[Age], f[PeakCPU] = whole.Figures[Age], p.peakCPU.Or(f[PeakCPU])
		f[P95CPU], f[CPULimit] = whole.Figures[P95CPU], whole.Figures[CPULimit]
		if !isService(rec, f[Age]) {
			f[KilledAt] = whole.Figures[KilledAt] // it may be from when no agent ran
		} else if !Exceeds(f[PeakMemory], before.peak) { // which may be weeks old
			f[PeakMemory], f[MostMemory] = p.peakMemory.Min(f[PeakMemory]), metric.Value{}
		}
	}
	if s.Samples = p.cpu; len(p.cpu) > 0 && (s.Count(Ended) == 0 || isLong) {
		s.Figures[P95CPU] = metric.Value{}
	}
	heap, _ := strconv.ParseFloat(rec.Labels[metric.LabelJVMHeap], 64) // 0 unless it is a size
	s.Figures[PeakVirtual] = p.peakVirtual.Sub(metric.Of(heap)).Max(metric.Of(0))
	if s.describe(rec); p.hostsCPU {
		s.omitCPU()
	} else if p.hostsMemory {
		s.omitMemory()
	}
	seconds, _ := s.Figures[Seconds].Or(metric.Of(0)).Float()
	add(&Entry{KeyOf(&rec.Identity), DayOf(rec.End.Add(-min(longestPart, time.Duration(seconds*float64(time.Second))) / 2)), s})
}

// since returns a record whose counters begin where an earlier one's ended.
func (p *part) since(before *told, rec *metric.Record) *metric.Record {
	rest := *rec
	m := &rest.Metrics
	for def := range metric.LifetimeCatalogue().All() {
		if def.Kind == metric.Counter {
			def.Set(m, def.Get(m).Sub(def.Get(&before.metrics).Or(metric.Of(0))).Max(metric.Of(0)))
		}
	}
	m.DurationSeconds = metric.Of(max(0, rec.End.Sub(before.end).Seconds()))
	m.MemoryByteSeconds = p.memory.Whole().Div(metric.Of(p.samples)).Or(m.MemoryMeanBytes).Mul(m.DurationSeconds)
	if m.CPUSeconds == metric.Of(0) { // which does not show how cores convert to vcores
		m.CPUPeakPercent = metric.Of(0)
	}
	return &rest
}

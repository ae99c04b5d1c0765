package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file answers a question about a stretch of a recording.

const (
	// LeadIn is how long before the stretch its snapshots should begin: to compare each
	// container with its own past, and to see a slow leak or an idle GPU.
	LeadIn = 30 * time.Minute

	maxFindings = 1000
	maxGaps     = 100
	maxSubjects = 20
)

// A Report is what went wrong on a node in a stretch of time.
type Report struct {
	Node string `json:"node"`
	// Since and Until are the times of the first and the last snapshot that were examined.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Findings are in the order of their starts. If there are too many, the earliest to end are only counted.
	Findings []metric.Finding `json:"findings"`
	Omitted  int              `json:"findings_omitted"`
	// Gaps are the first stretches in between that have no snapshots.
	Gaps []Gap `json:"gaps"`
	// Containers are those that were asked about.
	Containers []Subject `json:"containers,omitempty"`
	// Notes say what could not be judged.
	Notes []string `json:"notes"`
}

// A Gap is the time between two snapshots that do not follow each other. If the clock
// was set back, its end is before its start.
type Gap struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A Subject is a container that was asked about.
type Subject struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Text string `json:"text"` // what it used and waited for
}

// An Inquiry makes a [Report] from snapshots.
type Inquiry struct {
	since    time.Time
	about    string
	detector *Detector
	report   Report

	closeness int // of the subjects to what was asked for
	subjects  map[string]*subject
	choices   Choices
	blamed    int     // findings of others that name a subject
	unknown   [3]bool // some container had no figure for a wait
	coarse    bool
	// Some container waited for I/O and had no count of it; some process had one.
	ioUncounted, ioListed bool
}

type subject struct {
	name         string
	first, last  time.Time // zero if it is in no snapshot
	atFirst, end counters
	peak         float64
	ending       metric.Ending // the last
}

// NewInquiry returns one into the time from since on. If about is not empty, it
// names containers: by id or its start, by name, or by pod, application or job.
func NewInquiry(since time.Time, about string) *Inquiry {
	q := &Inquiry{since: since, about: about, subjects: map[string]*subject{}}
	q.report = Report{Findings: []metric.Finding{}, Gaps: []Gap{}, Notes: []string{}}
	q.detector = NewDetector(q.keep)
	return q
}

// Add takes in the next snapshot.
func (q *Inquiry) Add(s *metric.Snapshot) {
	r := &q.report
	if !s.Time.Before(q.since) {
		if !r.Until.IsZero() && !q.detector.Continues(s) && len(r.Gaps) < maxGaps {
			r.Gaps = append(r.Gaps, Gap{r.Until, s.Time})
		}
		r.Node, r.Since, r.Until = s.Node.Name, cmp.Or(r.Since, s.Time), s.Time
		q.coarse = q.coarse || s.IntervalSeconds >= time.Minute.Seconds()
		q.findSubjects(s)
	}
	q.detector.Add(s)
}

func (q *Inquiry) findSubjects(s *metric.Snapshot) {
	for i := range s.Containers {
		c := &s.Containers[i]
		m := &c.Metrics
		if !m.CPUSeconds.Available() && !m.MemoryFootprintBytes.Available() {
			continue
		}
		if q.about != "" {
			subject := q.subject(&c.Identity)
			if subject == nil {
				continue
			}
			if subject.first.IsZero() {
				subject.first, subject.atFirst = s.Time, countersOf(m)
			}
			subject.last, subject.end, subject.peak = s.Time, countersOf(m), max(subject.peak, known(number(m.MemoryFootprintBytes)))
		}
		for i, wait := range [...]metric.Value{m.CPUPressure.Some, m.MemoryPressure.Some, m.IOPressure.Some} {
			q.unknown[i] = q.unknown[i] || !wait.Available()
		}
		q.ioUncounted = q.ioUncounted || number(m.IOPressure.Recent) >= 100*leastIOWait && !m.IOReadBytes.Available()
	}
	q.ioListed = q.ioListed || slices.ContainsFunc(s.Processes, func(p metric.BusyProcess) bool { return p.IORate.Available() })
	if q.about == "" {
		return
	}
	for _, k := range s.OOMKills {
		if !k.Time.Before(q.since) {
			q.subject(&metric.Identity{ID: k.ID, Runtime: k.Runtime, Name: k.Name, App: k.App, Queue: k.Queue, Cgroup: k.Cgroup})
		}
	}
	for _, e := range s.Ended {
		// An ending lacks the labels by which its container may have been asked about.
		if subject := cmp.Or(q.subject(&metric.Identity{ID: e.ID, Runtime: e.Runtime, Name: e.Name, App: e.App, Queue: e.Queue}), q.subjects[e.ID]); subject != nil {
			subject.ending = e
		}
	}
}

// subject returns nil for a container that was not asked about.
func (q *Inquiry) subject(id *metric.Identity) *subject {
	closeness := Closeness(id, q.about)
	if q.choices.Add(id, closeness); closeness > q.closeness {
		q.closeness, q.unknown = closeness, [3]bool{}
		clear(q.subjects)
		q.report.Findings = slices.DeleteFunc(q.report.Findings, func(f metric.Finding) bool { return f.Container != "" && f.Container != id.ID })
	}
	if closeness == 0 || closeness < q.closeness {
		return nil
	}
	s := q.subjects[id.ID]
	if s == nil && len(q.subjects) < maxFindings*10 {
		s = &subject{}
		q.subjects[id.ID] = s
	}
	if s != nil && (s.name == "" || s.name == id.ID) {
		s.name = displayName(id)
	}
	return s
}

func (q *Inquiry) keep(f metric.Finding) {
	r := &q.report
	if f.End.Before(q.since) {
		return
	}
	if q.about != "" && f.Container != "" && q.subjects[f.Container] == nil {
		if slices.ContainsFunc(f.Culprits, func(id string) bool { return q.subjects[id] != nil }) {
			q.blamed++
		}
		return
	}
	if len(r.Findings) == maxFindings {
		r.Findings, r.Omitted = r.Findings[1:], r.Omitted+1
	}
	r.Findings = append(r.Findings, f)
}

// Report ends the inquiry.
func (q *Inquiry) Report() *Report {
	q.detector.Finish()
	r := &q.report
	var first, last time.Time
	for id, s := range q.subjects {
		r.Containers = append(r.Containers, Subject{id, s.name, s.describe()})
		if first.IsZero() || s.first.Before(first) {
			first = s.first
		}
		if s.last.After(last) {
			last = s.last
		}
	}
	slices.SortFunc(r.Containers, func(a, b Subject) int { return cmp.Compare(a.ID, b.ID) })
	if more := len(r.Containers) - maxSubjects; more > 0 {
		r.Containers, r.Notes = r.Containers[:maxSubjects], append(r.Notes, fmt.Sprintf("The findings also cover %d more containers that match.", more))
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f metric.Finding) bool {
		return q.about != "" && f.Container == "" && (f.End.Before(first) || f.Start.After(last))
	})
	for i := range r.Findings { // one that a gap ended is over
		r.Findings[i].Ongoing = r.Findings[i].Ongoing && r.Until.Sub(r.Findings[i].End) < windowLength
	}
	slices.SortStableFunc(r.Findings, func(a, b metric.Finding) int { return a.Start.Compare(b.Start) })
	q.addNotes()
	return r
}

func (q *Inquiry) addNotes() {
	r := &q.report
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if ambiguous := q.choices.Note(q.about); ambiguous != "" {
		r.Notes = append(r.Notes, ambiguous)
	}
	var waits []string
	for i, name := range []string{"CPU", "memory", "I/O"} {
		if q.unknown[i] {
			waits = append(waits, name)
		}
	}
	if who := "some containers"; waits != nil {
		if len(q.subjects) == 1 {
			who = shorten(r.Containers[0].Name)
		}
		note("Waits for %s could not be judged for %s. They need a cgroup of its own in the unified hierarchy, and a kernel with pressure stall information.",
			strings.Join(waits, ", "), who)
	}
	if q.ioUncounted && !q.ioListed {
		note("There were waits for I/O, but no figures of who used the disks. Those need cgroup v2, or an agent that may read other users' processes.")
	}
	if q.blamed > 0 {
		note("It is named as a cause in %s of other containers. Ask without a name to see those.", counted(float64(q.blamed), "finding"))
	}
	if q.coarse {
		note("Some or all of this time is recorded only by the minute, so short troubles can be missing.")
	}
	if length := r.Until.Sub(r.Since); !r.Since.IsZero() && length < 2*windowLength && !q.coarse {
		note("The history covers only %s, and a wait must last ten seconds to be found.", duration(length.Seconds()))
	}
}

func (s *subject) describe() string {
	f := &finding{who: shorten(s.name), Finding: metric.Finding{Start: s.first, End: s.last}}
	if s.first.IsZero() {
		f.say("%s is in no sample of this time.", f.who)
	} else {
		s.sayUse(f)
	}
	const signalled = 128
	switch code, at := number(s.ending.ExitCode), s.ending.End.Local().Format(time.TimeOnly); {
	case s.ending.ID == "":
	case code > signalled && code <= signalled+64:
		f.say("It ended at %s with exit code %.0f, which stands for signal %.0f.", at, code, code-signalled)
	case code >= 0:
		f.say("It ended at %s with exit code %.0f.", at, code)
	default: // the record may be incomplete, and then has the time of its last reading
		f.say("It ended at %s or later, and its exit code is unknown.", at)
	}
	if peak := number(s.ending.MemoryPeakBytes); peak > s.peak {
		f.say("Its record has a memory peak of %s.", size(peak))
	}
	return f.finish().Text
}

func (s *subject) sayUse(f *finding) {
	var use, waits []string
	seconds := s.last.Sub(s.first).Seconds()
	if cores := (s.end.cpu - s.atFirst.cpu) / seconds; cores >= 0 && seconds > 0 {
		use = append(use, amount(cpuUse, cores)+" on average")
	}
	if s.peak > 0 {
		use = append(use, "at most "+size(s.peak)+" in a sample")
	}
	for i, waited := range []float64{s.end.cpuWait - s.atFirst.cpuWait, s.end.memoryWait - s.atFirst.memoryWait, s.end.ioWait - s.atFirst.ioWait} {
		if waited >= 0 && seconds >= windowLength.Seconds() {
			waits = append(waits, []string{"CPU ", "memory ", "I/O "}[i]+percent(math.Min(1, waited/seconds)))
		}
	}
	f.say("%s was seen in %s.", f.who, f.period())
	if use != nil {
		f.say("It used %s.", strings.Join(use, " and "))
	}
	if waits != nil {
		f.say("It waited for %s of that time.", strings.Join(waits, ", "))
		if s.end.throttledPeriods > s.atFirst.throttledPeriods && s.end.cpuWait > s.atFirst.cpuWait {
			f.say("The wait for CPU includes throttling.")
		}
	}
}

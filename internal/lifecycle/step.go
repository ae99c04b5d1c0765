package lifecycle

import (
	"time"

	"jiffymon/metric"
)

const (
	// EmptyGrace is how long a cgroup must stay empty before its record is made.
	// The kernel charges a process's last time slice after the process has left.
	EmptyGrace = 20 * time.Millisecond
	// YoungAge is the age up to which a new cgroup is also read between ticks.
	YoungAge = 3 * time.Second
	// ExitCodeWait is the longest that a record waits for an exit code.
	ExitCodeWait = 10 * time.Second
	// TotalsEvery is the time between two looks for the totals of a removed cgroup.
	TotalsEvery = 60 * time.Millisecond
	// LookupWait is the longest that a record waits for names.
	LookupWait = 10 * time.Second

	// lastSlice is the most CPU time that is charged to a cgroup after it has emptied.
	lastSlice   = 20 * time.Millisecond
	lookupEvery = 250 * time.Millisecond
	// startWait is how long a new cgroup can wait for its process on a crowded
	// node. One that is removed within that time may have run, and gets a record.
	startWait = time.Minute
)

// An Agent is what a step needs to know about the process that observes.
type Agent struct {
	BootID   string
	Since    time.Time // its first tick
	Interval time.Duration
}

// Witnessed reports whether something began while the agent was sampling.
func (a *Agent) Witnessed(start time.Time) bool { return start.After(a.Since) }

// Step returns the state that follows an observation, and what the caller must
// do about it. It changes nothing that the caller can see, and reads no clock.
func (a *Agent) Step(s State, o *Observation) (State, Effects) {
	if s.Phase == Released {
		return s, Effects{}
	}
	t := step{State: s, agent: a, o: o}
	switch o.Event {
	case Found:
		t.found()
	case Busy:
		t.busy()
	case Empty:
		t.empty()
	case Unreadable:
		if t.Phase == New || t.Phase == Gone {
			t.begin(time.Time{}) // so that it is listed, with the reason
		}
	case Exited:
		t.exited()
	case Vanished:
		t.vanished()
	case Final:
		t.final()
	case Relaunched:
		t.relaunched()
	case Timer:
		t.timer()
	case Stopping:
		t.record()
	}
	if t.Phase != Waiting && t.Phase != Emptied && t.Phase != Idle {
		t.Baseline = Baseline{}
	}
	return t.State, t.Effects
}

// A step is one call of [Agent.Step] under way.
type step struct {
	State
	Effects
	agent *Agent
	o     *Observation
}

func (t *step) found() {
	t.record() // of the cgroup that was at this path before
	if t.o.Baseline != nil && t.Phase != Running {
		t.Phase, t.Baseline = Idle, *t.o.Baseline
	}
}

func (t *step) busy() {
	if t.Phase == Ended {
		return // what runs now is the next run, which begins after this one's record
	}
	t.beginIfNeeded()
	t.takeReading()
	r := &t.Run
	t.Phase, r.End, r.Complete = Running, time.Time{}, false // it may have been empty for only a moment
	r.Seen, r.seenBy, r.seenCPU = t.o.At, thisAgent, r.Last.CPUSeconds.Sub(r.Base.CPUSeconds).Or(r.Last.CPUSeconds)
}

func (t *step) empty() {
	o := t.o
	switch {
	case t.Phase == Ended:
		return
	case t.Phase.OwesRecord():
	// A cgroup that is removed while it is read has no date, and was new if discovery saw it created.
	case t.usedCPU() && (t.hasBaseline() || t.agent.Witnessed(o.Born) || t.Phase == New && o.SeenCreated && o.Born.IsZero()):
		t.beginIfNeeded() // it ran between two reads
	case o.Saved != nil:
		t.begin(o.Born) // it ended while no agent was running
	case t.hasBaseline():
		t.Baseline.At = o.At
		return
	case t.Phase == New:
		t.Phase = Waiting
	default:
		t.Phase = Idle
	}
	if t.Phase.OwesRecord() {
		t.takeReading()
	}
	switch r := &t.Run; {
	case t.Phase == Running && o.SeenCreated && o.CPU == metric.CountOf(0):
		// It was half created, and so did not read as empty. Nothing has run yet.
		t.Phase, t.Actions = Waiting, t.Actions|Discard
	case t.Phase.OwesRecord() && !o.Emptied.IsZero():
		t.end(Emptied, o.Emptied, o.Source == metric.FromCgroup)
	case t.Phase == Running:
		t.endNow(Emptied, o.Source == metric.FromCgroup)
	case t.Phase == Emptied && r.Complete && o.CPU != t.Baseline.CPU:
		// A process that has left the cgroup's lists is still exiting. The record
		// waits until the counter stands still.
		r.End = r.End.Add(min(o.At.Sub(r.End), t.agent.Interval))
	}
	t.Baseline = Baseline{At: o.At, CPU: o.CPU, Figures: o.Figures}
}

func (t *step) exited() {
	if t.Phase == Ended {
		return
	}
	t.beginIfNeeded()
	t.takeReading()
	if t.o.Exact {
		t.endNow(Ended, true)
	} else {
		t.end(Ended, t.Run.Seen, false)
	}
}

func (t *step) vanished() {
	switch {
	case t.Phase == New && t.o.SeenCreated:
		t.begin(time.Time{})
	case t.mayYetStart():
		t.begin(t.o.Born) // it may have run since it was seen empty
	}
	switch t.Phase {
	case Running:
		t.end(Ended, t.Run.Seen, false)
	case Emptied, Ended:
		t.Phase = Ended
	default:
		t.Phase = Gone
	}
}

// final may come before Vanished or after it.
func (t *step) final() {
	o := t.o
	switch {
	case o.CPU == metric.CountOf(0) && t.Phase.OwesRecord():
		t.Phase, t.Run, t.Actions = Gone, Run{}, t.Actions|Discard
		return
	case t.Phase.OwesRecord():
	// Its counters may be from before anyone was looking.
	case o.CPU == metric.CountOf(0), t.hasBaseline() && !t.usedCPU(), !t.hasBaseline() && o.Emptied.IsZero():
		t.Phase = Gone
		return
	case t.Phase == Waiting && o.SeenCreated: // they are all this run's
		t.begin(o.Born)
	default:
		t.beginIfNeeded()
	}
	t.takeReading()
	t.end(Ended, o.At, o.Exact || t.Run.Complete)
}

// relaunched ends the run at its last reading. The cgroup's counters go on.
func (t *step) relaunched() {
	if t.Phase == Running {
		t.end(Emptied, t.Run.Seen, false)
		t.Baseline = Baseline{At: t.Run.Seen, CPU: t.o.CPU, Figures: t.Run.Last}
	}
	t.record()
}

func (t *step) timer() {
	if t.Phase.AwaitsRecord() {
		if due := t.recordDue(); t.o.At.Before(due) {
			t.Due = due
			return
		}
		t.record()
	}
	// Only a read that returns can tell whether it has ended, and is owed a record.
	undecided := t.o.Waits.Read && (t.Phase == Running || t.mayYetStart())
	if t.o.Waits.Withdrawn && !undecided {
		t.Phase, t.Actions = Released, t.Actions|Release
	}
}

// recordDue returns when to look at a waiting record again. If that time has
// come, the record is due.
func (t *step) recordDue() time.Time {
	now, end := t.o.At, t.Run.End
	switch waits := t.o.Waits; {
	case waits.Lookups && now.Sub(end) < LookupWait:
		return now.Add(lookupEvery)
	case waits.Totals:
		return now.Add(TotalsEvery)
	case waits.Withdrawn:
		return now
	case waits.ExitCode:
		return end.Add(ExitCodeWait)
	case t.Phase == Emptied:
		return end.Add(EmptyGrace)
	}
	return end
}

// record asks for the record of a run that is over.
func (t *step) record() {
	switch t.Phase {
	case Emptied:
		t.Phase, t.Actions = Idle, t.Actions|Record
	case Ended:
		t.Phase, t.Actions = Gone, t.Actions|Record
	}
}

func (t *step) begin(start time.Time) {
	t.Phase, t.Actions = Running, t.Actions|Begin
	t.Run = Run{Start: start, Seen: t.o.At, Witnessed: t.agent.Witnessed(start)}
}

func (t *step) beginIfNeeded() {
	switch {
	case t.Phase.OwesRecord():
	case t.hasBaseline() && t.o.Anchor.Inode != 0:
		t.begin(t.restartTime())
		t.Run.Base = t.Baseline.Figures
	default:
		t.begin(t.o.Born)
	}
}

// restartTime dates a run in a cgroup that was empty at its last reading. Unless
// that reading was a moment ago, only a process that still runs can tell.
func (t *step) restartTime() time.Time {
	o, empty := t.o, t.Baseline.At
	switch {
	case o.SeenCreated && !o.Born.IsZero() && !empty.IsZero() && empty.Sub(o.Born) < YoungAge:
		return empty
	case o.Event != Busy:
		return time.Time{}
	case o.FirstProcess.After(empty):
		return o.FirstProcess
	}
	return empty
}

func (t *step) end(phase Phase, at time.Time, complete bool) {
	t.Phase, t.Run.End, t.Run.Complete = phase, at, complete
}

// endNow ends a run that the reading shows to be over. If the agent was not
// looking for a while, the run may have been over for all of that time.
func (t *step) endNow(phase Phase, complete bool) {
	r, at := &t.Run, t.o.At
	maxGap := (&metric.Snapshot{IntervalSeconds: t.agent.Interval.Seconds()}).MaxAge()
	switch {
	case r.seenBy == earlierAgent || at.Sub(r.Seen) > maxGap:
		at, complete = r.Seen, false
	case r.seenBy == nobody && at.Sub(r.Start) > maxGap:
		r.Start = time.Time{} // a start without an end would make up a duration
	}
	t.end(phase, at, complete)
}

func (t *step) hasBaseline() bool { return t.Phase == Waiting || t.Phase == Idle }

// usedCPU reports whether a cgroup has run a process since its baseline. After
// an earlier run, a small rise may be only the last time slice of that run,
// unless the kernel has seen the cgroup empty again.
func (t *step) usedCPU() bool {
	now, _ := t.o.CPU.Uint()
	before, _ := t.Baseline.CPU.Uint()
	emptiedAgain := !t.Baseline.At.IsZero() && t.o.Emptied.After(t.Baseline.At)
	return now > before && (before == 0 || emptiedAgain) || now > before+uint64(lastSlice)
}

// mayYetStart reports whether a new cgroup was last seen waiting for its process.
func (t *step) mayYetStart() bool {
	return t.Phase == Waiting && t.o.SeenCreated && !t.o.Born.IsZero() && t.Baseline.At.Sub(t.o.Born) < startWait
}

package lifecycle

import (
	"time"

	"jiffymon/metric"
)

// A Phase is the named part of a [State]: where a container is in its life.
// A process tree runs once. A cgroup that is kept can run many times.
type Phase uint8

// The phases.
const (
	New      Phase = iota // discovered, and nothing has been read yet
	Waiting               // its cgroup is empty and has never run anything
	Running               // it has processes, or is not known to be empty
	Emptied               // its cgroup is empty; the record waits, and the run may still go on
	Ended                 // the run is over for good; the record waits for names or an exit code
	Idle                  // its cgroup is empty, and no record is owed
	Gone                  // nothing is left to read, and no record is owed
	Released              // discovery has withdrawn it, and no record is owed
)

func (p Phase) String() string {
	return [...]string{"New", "Waiting", "Running", "Emptied", "Ended", "Idle", "Gone", "Released"}[p]
}

// OwesRecord reports whether there is a run that has no record yet.
func (p Phase) OwesRecord() bool { return p == Running || p.AwaitsRecord() }

// AwaitsRecord reports whether a run has ended and its record is waiting.
func (p Phase) AwaitsRecord() bool { return p == Emptied || p == Ended }

// State is all that is remembered of a container's life. The zero State is [New].
type State struct {
	Phase    Phase
	Run      Run      // the current run, or else the last one
	Baseline Baseline // in the phases Waiting, Emptied and Idle
}

// Handover returns the first state of a container that is the same launch as this
// one under another description. If this one has run, the other owes no record.
func (s *State) Handover() State {
	if s.Phase == New || s.Phase == Waiting {
		return State{}
	}
	return State{Phase: Gone}
}

// A Baseline is the reading of an empty cgroup. The next run's counters start from it.
type Baseline struct {
	At      time.Time // the latest time that it was seen empty; zero if an earlier agent saw that
	CPU     metric.Count
	Figures metric.LifetimeMetrics
}

// An Event is the kind of an [Observation].
type Event uint8

// The events.
const (
	Found      Event = iota // a cgroup has appeared at the container's path; Busy or Empty follows
	Busy                    // its cgroup or tree has processes
	Empty                   // its cgroup has none
	Unreadable              // its cgroup exists, and the read failed or hangs
	Exited                  // its tree has ended
	Vanished                // its cgroup was removed, or there was nothing to find
	Final                   // its cgroup was removed, and the kernel has reported the final totals
	Relaunched              // it has a new root process in the same cgroup
	Timer                   // time has passed, so a record or a release may be due
	Stopping                // the agent is about to stop
)

func (e Event) String() string {
	return [...]string{"Found", "Busy", "Empty", "Unreadable", "Exited", "Vanished", "Final", "Relaunched", "Timer", "Stopping"}[e]
}

// An Observation is one thing that was learnt about a container.
type Observation struct {
	Event Event
	At    time.Time
	ID    string
	// SeenCreated says that discovery saw the container being created. It then gets
	// a record even if it is gone before the first read.
	SeenCreated bool
	// Born is when the cgroup was created or the tree's root started, and
	// FirstProcess when the cgroup's first process did. Each is zero if unknown.
	Born, FirstProcess time.Time

	// Busy, Empty, Exited and Final come with a reading. Found has only Anchor.
	Anchor  Anchor
	CPU     metric.Count // the cgroup's own counter; with Relaunched, its last value
	Figures metric.LifetimeMetrics
	Source  metric.Origin // of the CPU time in Figures
	Exact   bool          // with Exited: the end of every process was seen; with Final: the CPU time is whole
	Emptied time.Time     // with Empty and Final: when the last process left; zero if unknown

	// What an earlier agent left of the container. [Journal.Step] sets these.
	Saved    *SavedRun
	Baseline *Baseline

	Waits Waits // with Timer

	merged metric.LifetimeMetrics // scratch: a local one would be allocated at each step
}

// Waits are the facts that decide whether a record or a release is due.
type Waits struct {
	Withdrawn bool // discovery no longer lists the container
	Lookups   bool // a lookup of its names has not answered yet
	Totals    bool // the kernel's final totals are expected, and have not come yet
	ExitCode  bool // its exit code is expected, and has not come yet
	Read      bool // the read of its cgroup has not returned yet
}

// Actions is a set of decisions that a step has made, for its caller to carry out.
type Actions uint8

// The actions.
const (
	Begin   Actions = 1 << iota // a run began
	Dated                       // a run that had no start time got one
	Resume                      // the run is [Observation.Saved], and goes on from there
	Named                       // the run got a new instance name
	Discard                     // what looked like a run was none
	Record                      // the run is due its record
	Release                     // the container can be forgotten
)

// Effects are what a step asks of its caller.
type Effects struct {
	Actions Actions
	Kills   float64   // OOM kills that are new in this observation
	Due     time.Time // when to send Timer again, if a record is waiting
}

// Has reports whether the step did any of the actions.
func (e Effects) Has(actions Actions) bool { return e.Actions&actions != 0 }

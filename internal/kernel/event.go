package kernel

// An EventKind is a type of event.
type EventKind uint8

// The kinds of event.
const (
	// Fork is the creation of process PID.
	Fork EventKind = iota
	// ThreadExit is the end of thread PID, which for a process of one thread is
	// the end of that process.
	ThreadExit
	// GroupExit is the end of process PID, which has had several threads.
	GroupExit
)

// An Event is a fork or an exit of a process.
type Event struct {
	Kind EventKind
	// Status is an exit code, or 128 plus a signal's number.
	Status uint8
	// SystemShare is the part of Nanos that was in kernel mode, in 65535ths.
	SystemShare uint16
	// Parent is the parent at the time. An orphan's exit names its adopter.
	PID, Parent int32
	// Faults is the minor page faults of the thread that exits.
	Faults uint32
	// Nanos is a fork's time since boot, or the CPU time at an exit. The latter lacks
	// the exit itself and up to one scheduler tick before it.
	Nanos uint64
}

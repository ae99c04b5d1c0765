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
	// ThreadFreed and GroupFreed give the final CPU time of a thread, some time after
	// it has been reaped. GroupFreed is for a process's first thread, which the kernel
	// keeps to the last. Only eBPF reports these two, and they have no PID.
	ThreadFreed
	GroupFreed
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

	// Only eBPF sets the rest, in a Fork and when a thread is freed.

	Start uint64 // of the thread, in nanoseconds since boot
	// AllThreads is the kernel's count of the process's CPU time. It can lack the
	// last time slice of each thread.
	AllThreads uint64
	HostPID    int32 // the process's pid in the initial namespace
	_          uint32
}

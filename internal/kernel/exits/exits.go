// Package exits follows the forks and exits of every process on the machine,
// through the kernel's process connector and taskstats. Both need CAP_NET_ADMIN
// and the host's pid, user and network namespaces.
package exits

import (
	"sync"
	"time"
)

// Bounds on what a fork storm can cost. Beyond them, events are lost.
const (
	// maxRate is the number of messages a second that are read. A process takes
	// two, and each further thread one.
	maxRate = 50_000
	// MaxQueue is the number of events that wait for the next Take.
	MaxQueue = 1 << 18

	// drainEvery is how often the sockets are emptied. A timer, unlike waking
	// for each message, makes the cost per message small.
	drainEvery = 100 * time.Millisecond
)

// A Kind is a type of event.
type Kind uint8

// The kinds of event.
const (
	// Fork is the birth of process PID.
	Fork Kind = iota
	// ThreadExit is the end of thread PID, which for a process of one thread is
	// the end of that process.
	ThreadExit
	// GroupExit is the end of process PID, which has had several threads.
	GroupExit
)

// An Event is a fork or an exit. The kernel sends an exit before the process
// can be reaped.
type Event struct {
	Kind Kind
	// Status is an exit code, or 128 plus a signal's number.
	Status uint8
	// SystemShare is the part of Nanos that was in kernel mode, of 65535.
	SystemShare uint16
	// Parent is the parent at the time. An orphan's exit names its adopter.
	PID, Parent int32
	// Faults is the minor page faults of the thread that exits.
	Faults uint32
	// Nanos is a fork's time since boot, or the CPU time at an exit. That lacks
	// the exit itself and up to one scheduler tick before it.
	Nanos uint64
}

// A source is a pair of sockets. Each read appends what it can of the waiting
// messages, at most limit, and returns how many it took and whether that was
// all of them, with none dropped.
type source interface {
	readForks(events []Event, limit int) (_ []Event, read int, whole bool)
	readExits(events []Event, limit int) (_ []Event, read int, whole bool)
	close()
}

// A Stream gathers events in the background. It is safe for concurrent use.
type Stream struct {
	mu      sync.Mutex
	source  source // nil once closed
	timer   *time.Timer
	drained time.Time
	budget  float64 // messages that may be read now

	queue, exits []Event
	lost         bool // since the last Take
	behind       bool // the sockets may hold what came before a loss
}

// Open starts a stream. cpus is the list of the machine's possible CPUs, such
// as "0-7".
func Open(cpus string) (*Stream, error) {
	src, err := openSockets(cpus)
	if err != nil {
		return nil, err
	}
	return start(src), nil
}

func start(src source) *Stream {
	s := &Stream{source: src, drained: time.Now(), budget: maxRate}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(drainEvery, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.source != nil {
			s.drain()
			s.timer.Reset(drainEvery)
		}
	})
	return s
}

// Close ends the stream.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source != nil {
		s.timer.Stop()
		s.source.close()
		s.source = nil
	}
}

// Take returns every event up to now, each fork before its process's exit, and
// takes over spare as its next queue. If any event was lost it returns none: a
// history with holes could pin an exit on the wrong process.
func (s *Stream) Take(spare []Event) (events []Event, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain()
	events, whole = s.queue, !s.lost
	s.queue, s.lost = spare[:0], s.behind
	return events, whole
}

func (s *Stream) drain() {
	now := time.Now()
	s.budget = min(maxRate, s.budget+maxRate*now.Sub(s.drained).Seconds())
	s.drained = now

	// Exits are read first and queued last, so that none is ahead of its fork.
	var exitsRead, forksRead int
	var exitsWhole, forksWhole bool
	s.exits, exitsRead, exitsWhole = s.source.readExits(s.exits[:0], int(s.budget))
	s.queue, forksRead, forksWhole = s.source.readForks(s.queue, int(s.budget)-exitsRead)
	s.queue = append(s.queue, s.exits...)
	s.budget -= float64(exitsRead + forksRead)

	s.behind = !exitsWhole || !forksWhole
	if s.lost = s.lost || s.behind || len(s.queue) > MaxQueue; s.lost {
		s.queue = s.queue[:0]
	}
}

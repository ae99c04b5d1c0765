// Package exits follows the forks and exits of every process on the machine,
// through the kernel's process connector and taskstats. Both need CAP_NET_ADMIN
// and the host's pid, user and network namespaces.
package exits

import (
	"sync"
	"time"

	"jiffymon/internal/kernel"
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

// A source is a pair of sockets. Each read parses at most limit waiting messages.
// It returns how many it read, and whether it emptied the socket without a loss.
type source interface {
	readForks(events []kernel.Event, limit int) (_ []kernel.Event, read int, whole bool)
	readExits(events []kernel.Event, limit int) (_ []kernel.Event, read int, whole bool)
	close()
}

// A Stream gathers events in the background between Start and Stop. It is safe
// for concurrent use.
type Stream struct {
	open func() (source, error)

	mu      sync.Mutex
	source  source // nil while stopped
	timer   *time.Timer
	drained time.Time
	budget  float64 // messages that may be read now

	queue, exits []kernel.Event
	lost         bool // since the last Take
	behind       bool // the sockets may still hold events from before a loss
}

// New returns a stopped stream. cpus lists the machine's possible CPUs, such as "0-7".
func New(cpus string) *Stream {
	return &Stream{open: func() (source, error) { return openSockets(cpus) }}
}

// Start subscribes to the kernel's events.
func (s *Stream) Start() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source, err = s.open(); err != nil {
		return err
	}
	s.drained, s.budget, s.lost = time.Now(), maxRate, false
	s.timer = time.AfterFunc(drainEvery, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.source != nil {
			s.drain()
			s.timer.Reset(drainEvery)
		}
	})
	return nil
}

// Stop unsubscribes, and drops the events that were not taken.
func (s *Stream) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source != nil {
		s.timer.Stop()
		s.source.close()
		s.source, s.queue, s.exits = nil, nil, nil
	}
}

// Take returns every event up to now, each fork before its process's exit, and
// reuses spare as its next queue. If any event was lost it returns none, since an
// exit could then be booked to the wrong process.
func (s *Stream) Take(spare []kernel.Event) (events []kernel.Event, whole bool) {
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

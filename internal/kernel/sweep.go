package kernel

import (
	"sync"
	"sync/atomic"
	"time"
)

// MaxStuck is the number of hanging reads at which a Sweeper stops reading.
// Each pins a thread, and no deadline frees a thread that sleeps in the kernel.
const MaxStuck = 64

const minTimeout = 5 * time.Millisecond

// A Gate guards an item that a [Sweeper] reads. Embed it. The caller may touch what
// the read writes only while the gate is not busy, and finds a result there only
// when the gate is fresh.
type Gate struct {
	busy   atomic.Bool
	fresh  bool
	retire func()
}

// Fresh reports whether the item's read finished within its latest sweep.
func (g *Gate) Fresh() bool { return g.fresh }

// Busy reports whether a read from an earlier sweep still hangs.
func (g *Gate) Busy() bool { return g.busy.Load() }

func (g *Gate) gate() *Gate { return g }

// Gated is a pointer to a struct that embeds a [Gate].
type Gated interface{ gate() *Gate }

// A Sweeper reads items one after another on a worker goroutine, which has its own
// scratch value S. When a read hangs, the sweeper abandons that worker, starts
// another, and skips the item until the read returns. Its methods are for one goroutine.
type Sweeper[S any] struct {
	// Timeout is how long one read may take. A read is abandoned after between one
	// and two times this. Each further hanging read of a sweep gets less time.
	Timeout time.Duration

	mu      sync.Mutex
	scratch *S
	current *Gate // being read by the active worker
	next    int   // index of the item after it
	stuck   atomic.Int32
}

// Stuck returns the number of reads that hang.
func (s *Sweeper[S]) Stuck() int { return int(s.stuck.Load()) }

// Retire calls release, at once or else when the item's hanging read returns.
func (s *Sweeper[S]) Retire(item Gated, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := item.gate(); g.Busy() {
		g.retire = release
		return
	}
	release()
}

// Sweep calls read for each item in order, and returns when each is either
// fresh or given up.
func Sweep[T Gated, S any](s *Sweeper[S], items []T, read func(T, *S)) {
	if len(items) == 0 {
		return
	}
	for _, item := range items {
		item.gate().fresh = false
	}
	done := make(chan struct{})
	startWorker := func() {
		if s.Stuck() >= MaxStuck {
			close(done)
			return
		}
		if s.scratch == nil {
			s.scratch = new(S)
		}
		go work(s, s.scratch, items, read, done)
	}
	s.mu.Lock()
	s.next = 0
	startWorker()
	s.mu.Unlock()

	timeout := s.Timeout
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for suspect := (*Gate)(nil); ; timer.Reset(timeout) {
		select {
		case <-done:
			return
		case <-timer.C:
		}
		s.mu.Lock()
		if suspect != nil && suspect == s.current {
			s.current, s.scratch = nil, nil
			s.stuck.Add(1)
			startWorker()
			// One cause often hangs many reads, and the rest must not wait for each.
			timeout = max(timeout/4, min(timeout, minTimeout))
		}
		suspect = s.current
		s.mu.Unlock()
	}
}

func work[T Gated, S any](s *Sweeper[S], scratch *S, items []T, read func(T, *S), done chan<- struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.next < len(items) {
		item := items[s.next]
		s.next++
		g := item.gate()
		if g.busy.Swap(true) {
			continue
		}
		s.current = g
		s.mu.Unlock()
		read(item, scratch)
		s.mu.Lock()
		if s.current != g {
			if g.retire != nil {
				g.retire()
			}
			g.busy.Store(false)
			s.stuck.Add(-1)
			return
		}
		s.current, g.fresh = nil, true
		g.busy.Store(false)
	}
	close(done)
}

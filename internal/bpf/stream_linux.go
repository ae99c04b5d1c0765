package bpf

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
)

// A stream moves the records of a ring buffer to a queue, which can be larger, even
// while the sampling loop is held up. It does so on a timer, since a wake-up would
// cost the process that the program runs in. It is safe for concurrent use.
type stream[T any] struct {
	parse   func(record []byte, into *T)
	limit   int
	dropped atomic.Uint64 // records that the queue had no room for

	mu     sync.Mutex
	reader *ringbuf.Reader // nil once closed
	timer  *time.Timer
	record ringbuf.Record
	queue  []T
}

func openStream[T any](ring *ebpf.Map, every time.Duration, limit int, parse func([]byte, *T)) (*stream[T], error) {
	reader, err := ringbuf.NewReader(ring)
	if err != nil {
		return nil, err
	}
	reader.SetDeadline(time.Unix(1, 0)) // so that it never waits
	s := &stream[T]{parse: parse, limit: limit, reader: reader}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(every, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.reader != nil {
			s.drain()
			s.timer.Reset(every)
		}
	})
	return s, nil
}

// drain stops after a ring's worth, so that a writer who keeps up cannot hold it.
func (s *stream[T]) drain() {
	if s.reader.AvailableBytes() == 0 {
		return
	}
	for left := s.reader.BufferSize(); left > 0 && s.reader.ReadInto(&s.record) == nil; left -= len(s.record.RawSample) {
		if len(s.queue) == s.limit {
			s.dropped.Add(1)
			continue
		}
		var item T
		s.queue = append(s.queue, item)
		s.parse(s.record.RawSample, &s.queue[len(s.queue)-1])
	}
}

// take returns every record up to now, and reuses spare as its next queue.
func (s *stream[T]) take(spare []T) (taken []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain()
	taken, s.queue = s.queue, spare[:0]
	return taken
}

func (s *stream[T]) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Stop()
	_ = s.reader.Close() // it only unmaps
	s.reader, s.queue = nil, nil
}

package bpf

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"jiffymon/internal/kernel"
	"jiffymon/internal/kernel/exits"
)

// drainEvery is how often the events are moved out of their ring, which holds
// those of 6,000 processes. A timer, unlike a wake-up, costs the forking process nothing.
const drainEvery = 100 * time.Millisecond

// tasks is a [jiffymon/procfs.TaskSource].
type tasks struct {
	loaded   *ebpf.Collection
	iterator *link.Iter

	mu     sync.Mutex
	ring   *ring // nil while stopped
	detach closeFunc
	timer  *time.Timer
	queue  []kernel.Event
	// dropped counts the events that the queue had no room for, and known the
	// losses that every later event comes after.
	dropped, known uint64
}

func (l *loader) loadTasks() error {
	spec, err := readObject("tasks", nil)
	if err != nil {
		return err
	}
	t := new(tasks)
	if t.loaded, err = l.load(spec, nil, func(string) bool { return true }); err != nil {
		return err
	}
	if t.iterator, err = link.AttachIter(link.IterOptions{Program: t.loaded.Programs["processes"]}); err != nil {
		return err
	}
	l.closeLater(t.iterator, closeFunc(t.Stop))
	// The first row also tells the other programs our pid namespace.
	if _, _, err := t.Processes(nil, 0); err != nil {
		return err
	}
	l.Tasks = t
	return nil
}

func (t *tasks) Processes(spare []kernel.ProcessRow, limit int) (rows []kernel.ProcessRow, boot time.Time, err error) {
	file, err := t.iterator.Open()
	if err != nil {
		return nil, time.Time{}, err
	}
	defer file.Close()
	const batch, size = 200, int(unsafe.Sizeof(rows[0])) // within the 32 KiB that one read can give
	for rows = spare[:0]; len(rows) <= limit && err == nil; {
		rows = slices.Grow(rows, batch)
		var n int
		n, err = io.ReadFull(file, bytesOf(rows[len(rows):len(rows)+batch]))
		rows = rows[:len(rows)+n/size]
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	clock := readClock()
	return rows, clock.now.Add(-time.Duration(clock.sinceBoot)), err
}

func (t *tasks) Start() (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ring, err := openRing(t.loaded.Maps["events"])
	if err != nil {
		return err
	}
	ring.drain(func([]byte) {}) // what was left at the last Stop
	// In this order, no process is seen to begin and not to end.
	programs := t.loaded.Programs
	if t.detach, err = attach(programs["freed"], programs["exited"], programs["forked"]); err != nil {
		return errors.Join(err, ring.Close())
	}
	t.ring, t.known = ring, t.lost()
	t.timer = time.AfterFunc(drainEvery, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.ring == ring {
			t.drain()
			t.timer.Reset(drainEvery)
		}
	})
	return nil
}

func (t *tasks) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring != nil {
		t.timer.Stop()
		t.detach()
		_ = t.ring.Close() // it only unmaps
		t.ring, t.queue = nil, nil
	}
}

// Take returns no events if any was lost, since an exit could then be booked to
// the wrong process.
func (t *tasks) Take(spare []kernel.Event) (events []kernel.Event, whole bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A loss after this count is reported by the next Take too.
	before := t.lost()
	t.drain()
	events, whole = t.queue, t.lost() == t.known
	t.queue, t.known = spare[:0], before
	if !whole {
		return events[:0], false
	}
	return events, true
}

func (t *tasks) drain() {
	t.ring.drain(func(record []byte) {
		if len(t.queue) == exits.MaxQueue {
			t.dropped++
			return
		}
		t.queue = append(t.queue, kernel.Event{})
		copy(bytesOf(t.queue[len(t.queue)-1:]), record)
	})
}

func (t *tasks) Lost() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost()
}

func (t *tasks) lost() uint64 { return t.dropped + lostBy(t.loaded) }

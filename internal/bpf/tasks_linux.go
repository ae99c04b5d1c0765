package bpf

import (
	"errors"
	"io"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"jiffymon/internal/kernel"
	"jiffymon/internal/kernel/exits"
)

// The ring holds the events of 6,000 processes.
const drainEventsEvery = 250 * time.Millisecond

// tasks is a [jiffymon/monitor.TaskSource]. Only Processes is for any goroutine.
type tasks struct {
	loaded   *ebpf.Collection
	iterator *link.Iter

	stream *stream[kernel.Event] // nil while stopped
	detach closeFunc
	// dropped counts what earlier streams had no room for, and known the losses that
	// every event still to be taken comes after.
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

func (t *tasks) Start() error {
	stream, err := openStream(t.loaded.Maps["events"], drainEventsEvery, exits.MaxQueue, func(record []byte, e *kernel.Event) { copy(bytesAt(e), record) })
	if err != nil {
		return err
	}
	stream.take(nil) // what was left at the last Stop
	// In this order, no process is seen to begin and not to end.
	programs := t.loaded.Programs
	if t.detach, err = attach(programs["freed"], programs["exited"], programs["forked"]); err != nil {
		stream.close()
		return err
	}
	t.stream = stream
	t.known = t.Lost()
	return nil
}

func (t *tasks) Stop() {
	if t.stream != nil {
		t.detach()
		t.stream.close()
		t.stream, t.dropped = nil, t.dropped+t.stream.dropped.Load()
	}
}

// Take returns no events if any was lost, since an exit could then be booked to
// the wrong process.
func (t *tasks) Take(spare []kernel.Event) (events []kernel.Event, whole bool) {
	before := t.Lost() // a loss after this count is reported by the next Take too
	events = t.stream.take(spare)
	if whole, t.known = t.Lost() == t.known, before; !whole {
		return events[:0], false
	}
	return events, true
}

func (t *tasks) Lost() uint64 {
	lost := t.dropped + lostBy(t.loaded)
	if t.stream != nil {
		lost += t.stream.dropped.Load()
	}
	return lost
}

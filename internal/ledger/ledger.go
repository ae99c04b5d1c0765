package ledger

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/internal/store"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

// The bounds of a ledger whose [Options] give none.
const (
	DefaultMaxBytes = 256 << 20
	DefaultMaxAge   = 90 * 24 * time.Hour
	// Reading a checkpoint takes several times its size in memory.
	DefaultMaxCheckpointBytes = 256 << 20
)

const (
	// maxPending and maxHeldBytes bound the records that wait for the disk.
	maxPending   = 10_000
	maxHeldBytes = 32 << 20
	// pageBytes bounds the records that one call of After decodes.
	pageBytes = 16 << 20

	// flushEvery is the interval between retries, and between checks of an idle directory.
	flushEvery = time.Second
	// closeTimeout is how long a disk that hangs may delay the exit.
	closeTimeout = 20 * time.Second
)

// Options configure [Open]. Only Dir is required.
type Options struct {
	Dir string // created if need be
	// The oldest records are removed when the ledger is larger than MaxBytes, or
	// when they are older than MaxAge.
	MaxBytes int64
	MaxAge   time.Duration
	// A larger checkpoint is neither written nor read. It cannot exceed the default.
	MaxCheckpointBytes int64
	// MakeRoom, if set, is called while records wait for a disk that is full. It must not block.
	MakeRoom func()
	Logger   *slog.Logger

	segmentBytes int64 // set by tests
}

// Stats describes the health of a [Ledger]. Counts are since it was opened.
type Stats struct {
	Stored, Dropped uint64 // records
	WriteFailures   uint64
	Pending         int // records that wait for the disk
	Bytes           int64
}

// A Ledger is the store of a monitor, and a source of finished containers for
// the API. It is safe for concurrent use.
type Ledger struct {
	opts      Options
	log       atomic.Pointer[recordLog] // nil until the directory has been created
	recent    recent                    // after Start, only the writer uses it
	recovered []byte                    // the last agent's checkpoint, until Recover takes it

	checkpoint atomic.Pointer[func() ([]byte, error)] // waits to be written
	wake, stop chan struct{}
	done       chan struct{} // nil before Start

	mu         sync.Mutex // never held across I/O
	queue      []metric.Record
	queueBytes int
	stats      Stats
}

// Open locks a state directory and returns its ledger. Nothing in the directory
// changes before [Ledger.Start].
//
// A disk that is full or read-only is no error: records wait for it.
func Open(opts Options) (*Ledger, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	opts.MaxAge = cmp.Or(opts.MaxAge, DefaultMaxAge)
	opts.MaxCheckpointBytes = min(cmp.Or(opts.MaxCheckpointBytes, DefaultMaxCheckpointBytes), DefaultMaxCheckpointBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	l := &Ledger{opts: opts, wake: make(chan struct{}, 1), stop: make(chan struct{})}
	var err error
	if l.recovered, err = l.openLog(); err != nil && !store.DiskUnwritable(err) {
		return nil, err
	}
	return l, nil
}

// Dir returns the state directory.
func (l *Ledger) Dir() string { return l.opts.Dir }

// Recover returns the state that the last agent gave to [Ledger.Checkpoint], if
// any. It calls visit with the records since at least a minute before that, oldest
// first. It may be called once, before [Ledger.Start].
func (l *Ledger) Recover(visit func(*metric.Record)) (state []byte, err error) {
	state, l.recovered = l.recovered, nil
	if log := l.log.Load(); log != nil {
		err = log.After(max(1, l.recent.since)-1, func(rec metric.Record) bool {
			visit(&rec)
			return true
		})
	}
	return state, err
}

// Start starts the goroutine that writes. It may be called once, before [Ledger.Close].
func (l *Ledger) Start() {
	l.done = make(chan struct{})
	go l.write()
}

// Finished queues a record, or drops it if too many wait. It never blocks.
func (l *Ledger) Finished(rec metric.Record) {
	size := sizeOf(&rec)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxPending || l.queueBytes+size > maxHeldBytes {
		l.stats.Dropped++
		return
	}
	l.queue, l.queueBytes = append(l.queue, rec), l.queueBytes+size
	task.Wake(l.wake)
}

// sizeOf returns about how many bytes a record takes in memory.
func sizeOf(rec *metric.Record) int {
	const fixed, perLabel = 1024, 64
	size := fixed
	for _, text := range [...]string{rec.Instance, rec.Node, rec.ID, rec.Name, rec.App, rec.Queue, rec.User, rec.Parent, rec.Cgroup} {
		size += len(text)
	}
	for name, value := range rec.Labels {
		size += perLabel + len(name) + len(value)
	}
	return size
}

// Checkpoint queues a checkpoint, in place of any that still waits. The result
// of encode is written after the records queued before it. It never blocks.
func (l *Ledger) Checkpoint(encode func() ([]byte, error)) {
	l.checkpoint.Store(&encode)
	task.Wake(l.wake)
}

// After returns at most limit durable records whose Seq is above seq, oldest
// first. It returns fewer if they are large.
func (l *Ledger) After(seq uint64, limit int) ([]metric.Record, error) {
	for log := l.log.Load(); log != nil && limit > 0; log = l.log.Load() {
		var records []metric.Record
		bytes := 0
		err := log.After(seq, func(rec metric.Record) bool {
			if rec.Seq > seq { // segments that were copied in may overlap
				records, seq, bytes = append(records, rec), rec.Seq, bytes+sizeOf(&rec)
			}
			return len(records) < limit && bytes < pageBytes
		})
		// Retry if the writer closed this log under us and opened another.
		if err == nil || log == l.log.Load() {
			return records, err
		}
	}
	return nil, nil
}

// Last returns the highest Seq that is used.
func (l *Ledger) Last() uint64 {
	if log := l.log.Load(); log != nil {
		return log.Last()
	}
	return 0
}

// Stats returns the ledger's health.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	stats := l.stats
	stats.Pending = len(l.queue)
	l.mu.Unlock()
	if log := l.log.Load(); log != nil {
		stats.Bytes = log.Size()
	}
	return stats
}

// Close writes what is queued and unlocks the directory. It may be called once,
// and fails if records are lost.
func (l *Ledger) Close() error {
	if l.done != nil {
		close(l.stop)
		select {
		case <-l.done:
		case <-time.After(closeTimeout):
			return fmt.Errorf("%s: no answer from the disk in %v, with %d records to write", l.opts.Dir, closeTimeout, l.Stats().Pending)
		}
	}
	if log := l.log.Load(); log != nil {
		log.Close()
	}
	if lost := l.Stats().Pending; lost > 0 {
		return fmt.Errorf("%s: %d records could not be written", l.opts.Dir, lost)
	}
	return nil
}

// write flushes whenever something is queued, or once a second while flushing fails.
func (l *Ledger) write() {
	defer close(l.done)
	for failing, stopping := false, false; ; {
		err := l.flush()
		wake := l.wake
		if err != nil {
			wake = nil
			l.mu.Lock()
			l.stats.WriteFailures++
			l.mu.Unlock()
		}
		if store.DiskFull(err) && l.opts.MakeRoom != nil && l.Stats().Pending > 0 {
			l.opts.MakeRoom()
		}
		switch {
		case err != nil && !failing:
			l.opts.Logger.Error("cannot write the ledger; records wait in memory", "dir", l.opts.Dir, "error", err)
		case err == nil && failing:
			l.opts.Logger.Info("writing the ledger again", "dir", l.opts.Dir, "dropped_records", l.Stats().Dropped)
		}
		if failing = err != nil; stopping {
			return
		}
		select {
		case <-wake:
		case <-time.After(flushEvery):
		case <-l.stop:
			stopping = true
		}
	}
}

// flush writes the queued records, and then the checkpoint.
func (l *Ledger) flush() error {
	if log := l.log.Load(); log != nil && !log.Moved() {
		log.ForgetDeleted()
	} else if _, err := l.openLog(); err != nil {
		return err
	}
	// Take the checkpoint first, so that records has all that were queued before it.
	log, encode := l.log.Load(), l.checkpoint.Load()
	l.mu.Lock()
	records := l.queue
	l.mu.Unlock()

	pruneErr := log.Prune() // a failure here must not hold records back
	for len(records) > 0 {
		consumed, refused, err := log.Append(records)
		if err != nil {
			return err
		}
		for i, cause := range refused {
			l.opts.Logger.Warn("dropping a record", "error", fmt.Errorf("container %s: %w", records[i].ID, cause))
		}
		records = records[consumed:]
		l.dequeue(consumed, len(refused))
		if log.Next() >= l.recent.next+maxRecent {
			l.recent.advance(log.Next())
		}
		pruneErr = log.Prune()
	}
	if encode != nil {
		if err := l.writeCheckpoint(log, *encode); err != nil {
			return err
		}
		l.checkpoint.CompareAndSwap(encode, nil)
	}
	return pruneErr
}

// dequeue removes the first n records, of which some were dropped and the rest stored.
func (l *Ledger) dequeue(n, dropped int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Stored += uint64(n - dropped)
	l.stats.Dropped += uint64(dropped)
	for i := range n {
		l.queueBytes -= sizeOf(&l.queue[i])
	}
	clear(l.queue[:n])
	if l.queue = l.queue[n:]; len(l.queue) == 0 {
		l.queue = nil // free the array that a burst grew
	}
}

// Package ledger keeps the records of finished containers and the monitor's
// checkpoint in a state directory, which is all that it touches. Without one,
// a [Ring] keeps the newest records in memory.
//
// A record is served only once it is durable, and a seq that was served is
// never given to another record.
package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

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

	segmentsPerSize = 64
	segmentsPerAge  = 16
	maxSegmentBytes = 16 << 20

	// flushEvery is the pace of retries, and of looking after an idle directory.
	flushEvery = time.Second
	// closeTimeout is how long a disk that hangs may delay the exit.
	closeTimeout = 20 * time.Second
)

// errLocked is the error for a directory that another [Ledger] has open.
var errLocked = errors.New("another agent is using it")

// Options configure [Open]. Only Dir is required.
type Options struct {
	Dir string // created if need be
	// The oldest records go when all take more than MaxBytes, or when they were
	// written longer ago than MaxAge.
	MaxBytes int64
	MaxAge   time.Duration
	// A larger checkpoint is neither written nor read.
	MaxCheckpointBytes int64
	Logger             *slog.Logger

	segmentBytes int64
}

// Stats describes the health of a [Ledger]. Counts are since it was opened.
type Stats struct {
	Stored, Dropped uint64 // records
	WriteFailures   uint64
	Pending         int // records that wait for the disk
	Bytes           int64
}

// A Ledger is the store of a monitor, and a source of finished containers for
// the API. Its methods are for any goroutine.
type Ledger struct {
	opts      Options
	store     atomic.Pointer[store] // nil until the directory could be made
	recovered []byte                // the last agent's checkpoint, until Recover takes it

	wake       chan struct{}
	stop, done chan struct{}

	mu         sync.Mutex // never held across I/O
	queue      []metric.Record
	queueBytes int
	checkpoint func() ([]byte, error)
	stats      Stats
	started    bool
}

// Open locks a state directory and returns its ledger. Nothing in the directory
// changes before [Ledger.Start].
//
// A disk that is full or read-only is no error: records wait for it.
func Open(opts Options) (*Ledger, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	opts.MaxAge = cmp.Or(opts.MaxAge, DefaultMaxAge)
	opts.MaxCheckpointBytes = cmp.Or(opts.MaxCheckpointBytes, DefaultMaxCheckpointBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.segmentBytes = cmp.Or(opts.segmentBytes, min(opts.MaxBytes/segmentsPerSize, maxSegmentBytes))
	l := &Ledger{opts: opts, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	s, state, err := openStore(&l.opts)
	if err == nil {
		l.store.Store(s)
	} else if !diskRefuses(err) {
		return nil, err
	}
	l.recovered = state
	return l, nil
}

// Dir returns the state directory.
func (l *Ledger) Dir() string { return l.opts.Dir }

// Recover returns the state that the last agent gave to [Ledger.Checkpoint], if
// any. It calls visit with the records since at least a minute before that, oldest
// first. It may be called once, before [Ledger.Start].
func (l *Ledger) Recover(visit func(*metric.Record)) (state []byte, err error) {
	state, l.recovered = l.recovered, nil
	s := l.store.Load()
	if s == nil {
		return nil, nil
	}
	for seq := max(1, s.recent.since) - 1; ; {
		const page = 10_000
		records, err := s.after(seq, page)
		for i := range records {
			visit(&records[i])
			seq = records[i].Seq
		}
		if len(records) == 0 {
			return state, err
		}
	}
}

// Start starts the goroutine that writes. It may be called once.
func (l *Ledger) Start() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = true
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
	l.wakeWriter()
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

// Checkpoint has the result of encode stored, after the records that came
// before it and unless a newer one overtakes it. It never blocks.
func (l *Ledger) Checkpoint(encode func() ([]byte, error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpoint = encode
	l.wakeWriter()
}

func (l *Ledger) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// After returns at most limit durable records whose Seq is above seq, oldest
// first. It returns fewer if they are large.
func (l *Ledger) After(seq uint64, limit int) ([]metric.Record, error) {
	for s := l.store.Load(); s != nil; s = l.store.Load() {
		// A store is closed when another has taken its place.
		if records, err := s.after(seq, limit); err == nil || s == l.store.Load() {
			return records, err
		}
	}
	return nil, nil
}

// Stats returns the ledger's health.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	stats := l.stats
	stats.Pending = len(l.queue)
	l.mu.Unlock()
	if s := l.store.Load(); s != nil {
		stats.Bytes = s.size()
	}
	return stats
}

// Close stores what waits and unlocks the directory. It may be called once,
// and fails if records are lost.
func (l *Ledger) Close() error {
	l.mu.Lock()
	started := l.started
	l.mu.Unlock()
	if started {
		close(l.stop)
		select {
		case <-l.done:
		case <-time.After(closeTimeout):
			return fmt.Errorf("%s: no answer from the disk in %v, with %d records to write", l.opts.Dir, closeTimeout, l.Stats().Pending)
		}
	}
	if s := l.store.Load(); s != nil {
		s.close()
	}
	if lost := l.Stats().Pending; lost > 0 {
		return fmt.Errorf("%s: %d records could not be written", l.opts.Dir, lost)
	}
	return nil
}

// write flushes whenever there is news, and at a slower pace while that fails.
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

// flush stores the records that wait now, and then the checkpoint.
func (l *Ledger) flush() error {
	s, err := l.currentStore()
	if err != nil {
		return err
	}
	l.mu.Lock()
	records, encode := l.queue, l.checkpoint
	l.checkpoint = nil
	l.mu.Unlock()

	untidy := s.tidy() // no reason to hold records back
	for len(records) > 0 {
		var b batch
		if b, err = s.append(records); err != nil {
			break
		}
		records = records[b.taken:]
		l.dequeue(b)
		untidy = s.tidy()
	}
	if err == nil && encode != nil {
		err = s.checkpoint(encode)
	}
	if err != nil {
		l.mu.Lock()
		if l.checkpoint == nil {
			l.checkpoint = encode
		}
		l.mu.Unlock()
	}
	return cmp.Or(err, untidy)
}

func (l *Ledger) dequeue(b batch) {
	for _, cause := range b.refused {
		l.opts.Logger.Warn("dropping a record", "error", cause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Stored += uint64(b.stored)
	l.stats.Dropped += uint64(len(b.refused))
	for i := range b.taken {
		l.queueBytes -= sizeOf(&l.queue[i])
	}
	clear(l.queue[:b.taken])
	if l.queue = l.queue[b.taken:]; len(l.queue) == 0 {
		l.queue = nil // let go of a burst's memory
	}
}

package usage

import (
	"context"
	"crypto/rand"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/internal/store"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

const (
	// maxHeldBytes bounds the batches in memory: those that wait for the disk, or all if there is none.
	maxHeldBytes = 4 << 20
	// maxQueued bounds the records that wait for the recorder.
	maxQueued = 10_000
	// A busy node makes so many batches at once, and then one at the end of each window.
	batchesAtOnce, batchWindow = 10, 20 * time.Second
)

// A Monitor has the records so far of the containers that run.
type Monitor interface {
	Running(context.Context) ([]metric.Record, error)
}

// A Recorder turns an agent's snapshots and records into batches, and keeps them.
type Recorder struct {
	run     string
	dir     string // empty if the batches stay in memory
	logger  *slog.Logger
	log     atomic.Pointer[store.Log[Batch]]
	newest  atomic.Pointer[Position] // of this run
	dropped atomic.Uint64
	done    chan struct{}

	mu     sync.Mutex // never held across I/O
	queued []metric.Record
	held   []Batch

	// These belong to Run.
	tally   *tally
	open    Book
	from    time.Time
	failing bool
}

// NewRecorder returns one that keeps its batches below a state directory, which may be empty.
// A disk that is full or read-only is no error: batches wait for it.
func NewRecorder(stateDir string, logger *slog.Logger) (*Recorder, error) {
	now := time.Now()
	r := &Recorder{run: rand.Text()[:16], logger: logger, tally: newTally(now), from: now, done: make(chan struct{})}
	r.newest.Store(new(Position))
	if stateDir != "" {
		r.dir = filepath.Join(stateDir, dirName)
		if err := r.openLog(); err != nil && !store.DiskUnwritable(err) {
			return nil, err
		}
	}
	return r, nil
}

func (r *Recorder) openLog() error {
	log, err := store.Open(batchFormat(), store.Options{Dir: r.dir, MaxBytes: maxLogBytes, MaxAge: MaxAge, Logger: r.logger})
	if err != nil {
		return err
	}
	if old := r.log.Swap(log); old != nil {
		log.SkipTo(old.Next()) // a hub takes a seq of this run only once
		old.Close()
	}
	return nil
}

// Finished takes in a record. It never blocks.
func (r *Recorder) Finished(rec *metric.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queued) < maxQueued {
		r.queued = append(r.queued, *rec)
	} else {
		r.dropped.Add(1)
	}
}

// Dropped counts the records and batches for which there was no room.
func (r *Recorder) Dropped() uint64 { return r.dropped.Load() }

// Run records until snapshots is closed, which the monitor does after its last record.
func (r *Recorder) Run(monitor Monitor, snapshots <-chan *metric.Snapshot) {
	ctx, ration := context.Background(), task.Ration{Units: batchesAtOnce, Window: batchWindow}
	add := func(e *Entry) {
		if r.open.Add(e) != nil || r.open.bytes > maxHeldBytes {
			r.flush()
		}
	}
	cut := func(all bool) {
		running, _ := monitor.Running(ctx) // only ctx could fail it
		r.tally.cut(running, time.Now(), all, add)
	}
	first := true
	for s := range snapshots {
		due := r.tally.sample(s)
		r.finishQueued(add)
		now := time.Now()
		allowed := !ration.Allows(now).After(now)
		if first || due && allowed {
			cut(false)
		}
		if first = false; allowed && r.open.bytes > 0 {
			ration.Use(now, 1)
			r.flush()
		}
	}
	r.finishQueued(add)
	cut(true)
	r.flush()
	close(r.done)
}

// Done is closed when Run has made its last batch.
func (r *Recorder) Done() <-chan struct{} { return r.done }

// Close is for when nothing reads or records any more.
func (r *Recorder) Close() {
	if log := r.log.Load(); log != nil {
		log.Close()
	}
}

func (r *Recorder) finishQueued(add func(*Entry)) {
	r.mu.Lock()
	records := r.queued
	r.queued = nil
	r.mu.Unlock()
	for i := range records {
		r.tally.finish(&records[i], add)
	}
}

// flush makes batches of the open entries, and writes those that wait.
func (r *Recorder) flush() {
	now := time.Now()
	var entries [][]byte
	_ = r.open.Each(func(e *Entry) error { // this returns no error
		if len(entries) == 0 || len(entries[len(entries)-1]) >= batchBytes {
			entries = append(entries, nil)
		}
		entries[len(entries)-1] = e.Append(entries[len(entries)-1])
		return nil
	})
	r.mu.Lock()
	for _, data := range entries {
		b := Batch{Position{Run: r.run}, r.from.UTC(), now.UTC(), data}
		if r.dir == "" {
			b.Seq = r.newest.Load().Seq + 1
			r.newest.Store(&Position{b.Seq, b.Run})
		}
		r.held = append(r.held, b)
	}
	keep, bytes := len(r.held), 0
	for ; keep > 0 && bytes < maxHeldBytes; keep-- {
		bytes += len(r.held[keep-1].Entries) + 128
	}
	r.held = r.held[keep:]
	r.mu.Unlock()
	if r.open, r.from = (Book{}), now; r.dir == "" {
		return
	}
	r.dropped.Add(uint64(keep))
	err := r.write()
	if err != nil && !r.failing {
		r.logger.Error("cannot write the summaries of workloads; they wait in memory", "dir", r.dir, "error", err)
	}
	r.failing = err != nil
}

func (r *Recorder) write() error {
	if log := r.log.Load(); log != nil && !log.Moved() {
		log.ForgetDeleted()
	} else if err := r.openLog(); err != nil {
		return err
	}
	log := r.log.Load()
	for len(r.held) > 0 { // with a directory, only this goroutine uses them
		consumed, refused, err := log.Append(r.held)
		if err != nil {
			return err
		}
		r.held = r.held[consumed:]
		r.dropped.Add(uint64(len(refused)))
		r.newest.Store(&Position{log.Next() - 1, r.run})
	}
	r.held = nil
	return log.Prune()
}

// after calls visit with each batch whose Seq is above seq. With a directory, those are the ones on disk.
func (r *Recorder) after(seq uint64, visit func(Batch) bool) error {
	if log := r.log.Load(); log != nil {
		return log.After(seq, visit)
	} else if r.dir != "" {
		return nil
	}
	r.mu.Lock()
	held := r.held
	r.mu.Unlock()
	for _, b := range held {
		if b.Seq > seq && !visit(b) {
			break
		}
	}
	return nil
}

// Batches implements [Batches].
func (r *Recorder) Batches(visit func(Batch) bool) error { return r.after(0, visit) }

package history

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/internal/store"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

// The bounds of a history whose [Options] give none.
const (
	DefaultMaxBytes  = 1 << 30
	DefaultSampleAge = 24 * time.Hour
	DefaultMinuteAge = 30 * 24 * time.Hour
)

const (
	// flushEvery is how long a snapshot may wait to be written.
	flushEvery = 5 * time.Second
	// maxQueued and maxQueuedBytes bound the parts that wait for the disk.
	maxQueued      = 1024
	maxQueuedBytes = 16 << 20
	// maxEnded is the most containers whose ends one snapshot lists.
	maxEnded = 100
	// closeTimeout is how long a disk that hangs may delay the exit.
	closeTimeout = 5 * time.Second
)

// Options configure [Open]. Only StateDir is required.
type Options struct {
	StateDir string
	// MaxBytes is never exceeded. Samples and minutes each get half.
	MaxBytes             int64
	SampleAge, MinuteAge time.Duration
	Logger               *slog.Logger
}

// Stats describes the health of a [Recorder].
type Stats struct {
	Bytes, DroppedParts int64
}

// A Recorder writes snapshots to a state directory. It encodes on one goroutine and
// writes on another, so a disk that hangs costs history and nothing else.
type Recorder struct {
	opts             Options
	samples, minutes *track
	minute           *minute

	queue       chan part
	queuedBytes atomic.Int64
	roomWanted  chan struct{}
	disk        *disk

	mu    sync.Mutex
	ended []metric.Ending // since the last snapshot
}

// A track is what the two goroutines have of one tier.
type track struct {
	chunker             // for the encoding goroutine
	broken  atomic.Bool // a part was lost, so the chunk's later ones are useless
	tierLog             // for the writing goroutine
}

func (t *track) restartIfBroken() {
	if t.broken.Swap(false) {
		t.endChunk()
	}
}

// Open returns the recorder of a state directory, whose ledger must be open, since
// that holds the lock. A disk that is full or read-only is no error.
func Open(opts Options) (*Recorder, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	newTrack := func(t tier, age time.Duration, frames int, span time.Duration) *track {
		logOptions := store.Options{Dir: t.dir(opts.StateDir), MaxBytes: opts.MaxBytes / 2, MaxAge: age, Logger: opts.Logger}
		// To open one moment, a reader goes through one segment and decodes one chunk.
		logOptions.SegmentBytes = min(logOptions.MaxBytes/64, 8<<20)
		return &track{
			chunker: chunker{tier: t, maxFrames: frames, maxSpan: span, maxSize: int(min(logOptions.MaxBytes/8, 4<<20))},
			tierLog: tierLog{opts: logOptions},
		}
	}
	r := &Recorder{
		opts:    opts,
		samples: newTrack(sampleTier, cmp.Or(opts.SampleAge, DefaultSampleAge), 180, 30*time.Minute),
		minutes: newTrack(minuteTier, cmp.Or(opts.MinuteAge, DefaultMinuteAge), 2*60, time.Hour),
		minute:  newMinute(), queue: make(chan part, maxQueued), roomWanted: make(chan struct{}, 1),
	}
	r.disk = &disk{dir: opts.StateDir, logger: opts.Logger, tracks: []*track{r.samples, r.minutes}}
	for _, t := range r.disk.tracks {
		if err := t.open(); errors.Is(err, store.ErrNewer) {
			r.disk.close()
			return nil, err
		}
	}
	return r, nil
}

// Source returns what has been written.
func (r *Recorder) Source() Source { return Dir{r.opts.StateDir, r.opts.Logger} }

// MakeRoom has the recorder give up its oldest segment, and pause. It never blocks.
func (r *Recorder) MakeRoom() { task.Wake(r.roomWanted) }

// Finished notes a record for the next snapshot. In a storm, those of containers that
// failed take the room, and the rest are only in the ledger. It is for any goroutine.
func (r *Recorder) Finished(rec *metric.Record) {
	room := maxEnded / 4
	if code, _ := rec.Metrics.ExitCode.Add(rec.Metrics.OOMKills).Or(rec.Metrics.ExitCode).Or(rec.Metrics.OOMKills).Float(); code > 0 {
		room = maxEnded
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.ended) < room {
		r.ended = append(r.ended, rec.Ending())
	}
}

// Stats returns the recorder's health. It is for any goroutine.
func (r *Recorder) Stats() Stats {
	return Stats{r.disk.size.Load(), r.disk.dropped.Load()}
}

// Run records snapshots until ctx ends or the channel is closed, and then closes the recorder.
func (r *Recorder) Run(ctx context.Context, snapshots <-chan *metric.Snapshot) {
	r.resumeMinutes()
	written := make(chan struct{})
	go func() {
		defer close(written)
		r.write()
	}()
	flush := time.NewTicker(flushEvery)
	defer flush.Stop()
	for open := true; open; r.enqueue(r.samples) {
		var s *metric.Snapshot
		select {
		case s, open = <-snapshots:
		case <-flush.C:
		case <-ctx.Done():
			select { // the last one may be waiting
			case s = <-snapshots:
			default:
			}
			open = false
		}
		if s != nil {
			r.add(s)
		}
		// Whoever hears of a kill asks why at once.
		if s == nil || !open || slices.ContainsFunc(s.OOMKills, func(k metric.OOMKill) bool { return s.Time.Sub(k.Time).Seconds() < s.IntervalSeconds/2 }) {
			r.samples.flush()
		}
	}
	close(r.queue)
	select {
	case <-written:
	case <-time.After(closeTimeout):
		r.opts.Logger.Warn("no answer from the disk; the last of the history is lost", "dir", r.opts.StateDir)
	}
}

func (r *Recorder) add(served *metric.Snapshot) {
	s := new(*served)
	r.mu.Lock()
	s.Ended, r.ended = r.ended, nil
	r.mu.Unlock()
	r.samples.restartIfBroken()
	r.samples.add(sampleFrame, s)
	r.minute.add(s, r.addMinute)
}

func (r *Recorder) addMinute(kind frameKind, s *metric.Snapshot) {
	if kind == meanFrame {
		r.minutes.restartIfBroken()
	}
	if r.minutes.add(kind, s); kind == peakFrame {
		r.minutes.flush()
		r.enqueue(r.minutes)
	}
}

// resumeMinutes takes in the samples of the minute that the last agent left unfinished.
func (r *Recorder) resumeMinutes() {
	if r.samples.latest == 0 {
		return
	}
	last := time.Unix(0, r.samples.latest)
	q := Query{Since: last.Truncate(time.Minute).Add(-time.Minute), Until: last}
	if done := time.Unix(0, r.minutes.latest); !done.Before(q.Since) {
		q.Since = done.Add(1)
	}
	err := Read(context.Background(), r.Source(), q, func(s *metric.Snapshot) error {
		r.minute.add(s, r.addMinute)
		return nil
	})
	if err != nil {
		r.opts.Logger.Warn("the last minute before the restart has no summary", "error", err)
	}
	r.minute.finish(r.addMinute)
}

// enqueue hands a tier's finished parts to the writer, or drops them if too many wait.
func (r *Recorder) enqueue(t *track) {
	for _, p := range t.take() {
		if len(r.queue) == maxQueued || r.queuedBytes.Load() > maxQueuedBytes {
			r.disk.drop(t)
			continue
		}
		r.queuedBytes.Add(int64(len(p.data)))
		r.queue <- p // nobody else sends
	}
}

func (r *Recorder) write() {
	defer r.disk.close()
	for {
		select {
		case <-r.roomWanted:
			r.disk.makeRoom()
		case p, open := <-r.queue:
			if !open {
				return
			}
			if p.tier == sampleTier {
				r.disk.write(r.samples, p)
			} else {
				r.disk.write(r.minutes, p)
			}
			r.queuedBytes.Add(-int64(len(p.data)))
		}
	}
}

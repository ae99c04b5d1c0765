// Package store is a crash-safe log of numbered records. The records are lines
// of JSON in segment files, and the oldest segments are removed to keep the log
// within a size and an age. A log touches nothing outside its directory.
//
// A record can be read only once it is synced, and its seq is never reused.
// Damage costs only the lines that it hits. Package ledger describes the files.
package store

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const (
	batchBytes = 128 << 10 // about the most that one fsync covers

	segmentsPerSize = 64
	segmentsPerAge  = 16
	maxSegmentBytes = 16 << 20
)

// ErrLocked is the error for a directory that another [Log] has open.
var ErrLocked = errors.New("another agent is using it")

// Options configure [Open]. All but SegmentBytes are required.
type Options struct {
	Dir string // created if need be; each log needs its own
	// The oldest segment is removed when the log is larger than MaxBytes, or
	// when its last write is older than MaxAge.
	MaxBytes     int64
	MaxAge       time.Duration
	SegmentBytes int64 // by default 1/64 of MaxBytes, and 16 MiB at most
	Logger       *slog.Logger
}

// A Log is a locked directory of segments. Any goroutine may call [Log.After],
// [Log.Last] and [Log.Size]. The other methods are for one goroutine, and wait for the disk.
type Log[T any] struct {
	reader[T]
	opts Options
	lock *os.File // the directory itself

	// Readers use synced and take no lock, so a write that hangs does not block them.
	synced atomic.Pointer[contents]

	contents
	created     time.Time // of the last segment
	needSegment bool      // the next record must start a new segment
	dirModTime  time.Time // when ForgetDeleted last checked every segment
}

type contents struct {
	segments []segment
	next     uint64 // the seq of the next record
}

// Open locks a directory and finds the end of its log. It writes no file.
func Open[T any](format *Format[T], opts Options) (_ *Log[T], err error) {
	if err := os.MkdirAll(opts.Dir, dirMode); err != nil {
		return nil, err
	}
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, min(opts.MaxBytes/segmentsPerSize, maxSegmentBytes))
	l := &Log[T]{reader: reader[T]{format: format, logger: opts.Logger}, opts: opts, contents: contents{next: 1}, needSegment: true}
	if l.dir, err = os.OpenRoot(opts.Dir); err != nil {
		return nil, err
	}
	if l.lock, err = l.dir.Open("."); err == nil {
		err = lock(l.lock)
	}
	if err == nil {
		err = l.findEnd()
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	l.publish()
	return l, nil
}

// findEnd lists the segments, and finds where the last writer stopped.
func (l *Log[T]) findEnd() (err error) {
	if l.segments, err = l.list(); len(l.segments) == 0 {
		return err
	}
	for i := range l.segments {
		l.segments[i].written = monotonic(l.segments[i].written)
	}
	last := l.last()
	return l.scan(*last, func(file *os.File, lines *scanner[T]) {
		for lines.next() {
			l.next = lines.seq + 1
		}
		// A damaged line may have been read while it was intact, so its seq stays used.
		l.next = max(l.next, last.base) + uint64(lines.trailing)
		last.size, l.created, l.needSegment = lines.size, monotonic(lines.header.Created), lines.trailing > 0
		// A killed writer may have left its last write in the page cache. Failure
		// is only a warning, because some read-only file systems have no fsync.
		if err := errors.Join(file.Sync(), l.lock.Sync()); err != nil {
			l.logger.Warn("cannot make sure that the newest records are on disk", "error", err)
		}
	})
}

// monotonic returns t with a reading of the monotonic clock, so that its age does
// not change when the wall clock is stepped.
func monotonic(t time.Time) time.Time {
	now := time.Now()
	return now.Add(t.Sub(now))
}

// DiscountGaps makes the segments' ages count only the time in which the log was written.
// Neither a long stop nor a wrong clock then costs what came before it.
func (l *Log[T]) DiscountGaps() {
	var age time.Duration
	now := time.Now()
	for i, later := len(l.segments)-1, now; i >= 0; i-- {
		s := &l.segments[i]
		// A segment spans a sixteenth of the age, and a little more.
		age += min(max(0, later.Sub(s.written)), l.opts.MaxAge/(segmentsPerAge/2))
		later, s.written = s.written, now.Add(-age)
	}
}

// Segments returns their number.
func (l *Log[T]) Segments() int { return len(l.segments) }

// Close unlocks the directory. Every write has already been synced.
func (l *Log[T]) Close() {
	l.lock.Close()
	l.dir.Close()
}

func (l *Log[T]) publish() { l.synced.Store(&contents{slices.Clone(l.segments), l.next}) }

// Size returns the bytes in all segments.
func (l *Log[T]) Size() (total int64) {
	for _, s := range l.synced.Load().segments {
		total += s.size
	}
	return total
}

// After calls visit with each record whose seq is above seq, oldest first,
// until visit returns false. Damaged records are skipped with a warning.
func (l *Log[T]) After(seq uint64, visit func(T) bool) error {
	synced := l.synced.Load()
	if seq >= synced.next-1 {
		return nil
	}
	return l.records(synced.segments, seq, visit)
}

// Last returns the highest seq that is used.
func (l *Log[T]) Last() uint64 { return l.synced.Load().next - 1 }

// Next returns the seq that the next record will get.
func (l *Log[T]) Next() uint64 { return l.next }

// SkipTo marks every seq below next as used. The following [Log.Prune] or
// [Log.Append] makes that durable, in the name of a new segment.
func (l *Log[T]) SkipTo(next uint64) {
	if next > l.next {
		l.next, l.needSegment = next, true
		l.publish()
	}
}

// Append writes records from the front of the slice, as many as suit one fsync,
// and returns how many it consumed: at least one. A record that can never be
// stored is consumed too, and refused has its error by index. If err is not
// nil, nothing was consumed and no seq was used.
func (l *Log[T]) Append(records []T) (consumed int, refused map[int]error, err error) {
	if len(l.segments) > 0 && l.last().size >= l.opts.SegmentBytes {
		l.Cut()
	}
	return l.Continue(records)
}

// Continue is [Log.Append] for records that belong with the last ones, so it
// stays in their segment even if that is full.
func (l *Log[T]) Continue(records []T) (consumed int, refused map[int]error, err error) {
	if l.needSegment {
		if err := l.roll(); err != nil {
			return 0, nil, err
		}
	}
	var lines []byte
	last, next, refused := l.last(), l.next, map[int]error{}
	room := max(1, min(batchBytes, l.opts.SegmentBytes-last.size))
	for ; consumed < len(records) && int64(len(lines)) < room; consumed++ {
		if lines, err = l.format.appendLine(lines, records[consumed], next); err != nil {
			refused[consumed] = err
		} else {
			next++
		}
	}
	if len(lines) == 0 {
		return consumed, refused, nil
	}
	if err := l.extend(*last, lines); err != nil {
		l.needSegment = errors.Is(err, fs.ErrNotExist)
		return 0, nil, err
	}
	last.size += int64(len(lines))
	last.written, l.next = time.Now(), next
	l.publish()
	return consumed, refused, nil
}

// Cut makes the next record start a segment.
func (l *Log[T]) Cut() { l.needSegment = true }

func (l *Log[T]) last() *segment { return &l.segments[len(l.segments)-1] }

// roll starts a segment. Its name preserves the next seq, even after every
// older segment is removed.
func (l *Log[T]) roll() error {
	if len(l.segments) > 0 {
		// Cut off a torn last line, then restore the mtime, which is the segment's age.
		if err := l.extend(*l.last(), nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = l.dir.Chtimes(l.last().name, time.Time{}, l.last().written) // on failure it is only kept longer
	}
	now := time.Now()
	line := l.format.headerLine(now)
	fresh := segment{name: l.format.fileName(l.next), base: l.next, size: int64(len(line)), written: now}
	// WriteFile can fail after its rename, and the old segment must then not grow.
	l.needSegment = true
	if err := l.WriteFile(fresh.name, line); err != nil {
		return err
	}
	l.segments = append(slices.DeleteFunc(l.segments, func(empty segment) bool { return empty.base == fresh.base }), fresh)
	l.created, l.needSegment = now, false
	l.publish()
	return nil
}

// Prune keeps the log within its size and age. It removes segments before it
// starts one, to make room on a full disk.
func (l *Log[T]) Prune() error {
	if err := l.Trim(l.opts.MaxBytes); err != nil {
		return err
	}
	// Only whole segments are removed, so a segment must not span much time.
	if !l.needSegment && (l.last().base == l.next || time.Since(l.created) < l.opts.MaxAge/segmentsPerAge) {
		return nil
	}
	if err := l.roll(); err != nil {
		return err
	}
	return l.Trim(l.opts.MaxBytes)
}

// Trim removes the oldest segments while they are past their age, or the log is
// larger than maxBytes. It keeps the last one.
func (l *Log[T]) Trim(maxBytes int64) error {
	for len(l.segments) > 1 && (l.Size() > maxBytes || time.Since(l.segments[0].written) > l.opts.MaxAge) {
		if err := l.RemoveOldest(); err != nil {
			return err
		}
	}
	return nil
}

// RemoveOldest removes a segment, if there is one. With the last one goes what
// keeps a seq from being reused after a restart.
func (l *Log[T]) RemoveOldest() error {
	if len(l.segments) == 0 {
		return nil
	}
	oldest := l.segments[0]
	if err := l.dir.Remove(oldest.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	l.segments = l.segments[1:]
	l.needSegment = l.needSegment || len(l.segments) == 0
	l.warned.Delete(oldest.base)
	l.publish()
	return nil
}

package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/metric"
)

// batchBytes is about the most that one fsync covers.
const batchBytes = 128 << 10

// A store is a locked state directory. Any goroutine may call after and size.
// The rest is for one.
type store struct {
	opts *Options
	dir  directory
	lock *os.File

	// served is what is durable. Readers take no lock, so a disk that hangs
	// under the writer does not hold them up.
	served atomic.Pointer[contents]
	warned sync.Map // of the bases of segments that are known to be damaged

	segments []segment
	next     uint64    // the seq of the next record
	created  time.Time // of the last segment
	closed   bool      // the next record needs a new segment
	recent   recent
	changed  time.Time // the directory's modification time when the segments were last looked for
}

type contents struct {
	segments []segment
	next     uint64
}

// openStore locks and reads a directory, and writes nothing in it. It also
// returns the state in its checkpoint, if that is intact.
func openStore(opts *Options) (_ *store, state []byte, err error) {
	if err := os.MkdirAll(opts.Dir, dirMode); err != nil {
		return nil, nil, err
	}
	s := &store{opts: opts, next: 1, closed: true}
	if s.dir, err = openDirectory(opts.Dir); err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.lock, err = s.dir.Open("."); err != nil {
		return nil, nil, err
	}
	if err := lock(s.lock); err != nil {
		return nil, nil, err
	}
	if s.segments, err = s.dir.segments(); err != nil {
		return nil, nil, err
	}
	checkpoint, state, err := s.dir.readCheckpoint(opts.MaxCheckpointBytes)
	if errors.Is(err, errNewer) {
		return nil, nil, fmt.Errorf("%s: %w", checkpointName, err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		opts.Logger.Warn("starting without the checkpoint", "file", s.dir.path(checkpointName), "error", err)
	}
	if err := s.findEnd(); err != nil {
		return nil, nil, err
	}
	s.next = max(s.next, checkpoint.Next) // segments may have been removed by hand
	s.publish()
	if state == nil {
		checkpoint.Since = s.next
	}
	s.recent = recent{checkpoint.Since, checkpoint.Since, time.Now()}
	return s, state, nil
}

// findEnd finds where the last agent stopped.
func (s *store) findEnd() error {
	if len(s.segments) == 0 {
		return nil
	}
	last := &s.segments[len(s.segments)-1]
	found, err := s.dir.scan(*last, func(lines *scanner) {
		for lines.next() {
			s.next = lines.seq + 1
		}
		// What cannot be read now may have been served once, so it keeps its seq.
		s.next = max(s.next, last.base) + uint64(lines.trailing)
		last.size, s.created, s.closed = lines.size, lines.header.Created, lines.trailing > 0
	})
	if err != nil {
		return err
	}
	s.warnOnce(*last, found)
	// A killed agent leaves its last write to the page cache. Some read-only
	// file systems have no fsync, and nothing there needs one.
	if err := errors.Join(s.dir.sync(last.name()), s.dir.sync(".")); err != nil {
		s.opts.Logger.Warn("cannot make sure that the newest records are on disk", "error", err)
	}
	return nil
}

// from leaves out the segments that end before a seq.
func from(segments []segment, seq uint64) []segment {
	later := sort.Search(len(segments), func(i int) bool { return segments[i].base > seq })
	return segments[max(0, later-1):]
}

func (s *store) warnOnce(seg segment, found damage) {
	if found.lines > 0 || found.torn {
		if _, known := s.warned.LoadOrStore(seg.base, true); !known {
			found.warn(s.opts.Logger)
		}
	}
}

func (s *store) publish() { s.served.Store(&contents{slices.Clone(s.segments), s.next}) }

func (s *store) size() (total int64) {
	for _, seg := range s.served.Load().segments {
		total += seg.size
	}
	return total
}

func (s *store) after(seq uint64, limit int) ([]metric.Record, error) {
	served := s.served.Load()
	if seq >= served.next-1 {
		return nil, nil
	}
	var (
		records []metric.Record
		bytes   int
	)
	full := func() bool { return len(records) >= limit || bytes >= pageBytes }
	for _, seg := range from(served.segments, seq+1) {
		if full() {
			break
		}
		found, err := s.dir.scan(seg, func(lines *scanner) {
			for !full() {
				rec, ok := lines.decode(seq)
				if !ok {
					return
				}
				records, seq, bytes = append(records, rec), rec.Seq, bytes+sizeOf(&rec)
			}
		})
		if err != nil {
			return nil, err
		}
		s.warnOnce(seg, found)
	}
	return records, nil
}

// A batch is the outcome of storing the front of the queue.
type batch struct {
	taken, stored int
	refused       []error // a cause for each record that can never be stored
}

// append stores some of the first records, at least one. After an error none
// has been stored or served, and no seq has been used.
func (s *store) append(records []metric.Record) (batch, error) {
	if s.closed || s.last().size >= s.opts.segmentBytes {
		if err := s.roll(); err != nil {
			return batch{}, err
		}
	}
	var (
		b     batch
		lines []byte
	)
	room := min(batchBytes, s.opts.segmentBytes-s.last().size)
	for _, rec := range records {
		if b.taken > 0 && int64(len(lines)) >= room {
			break
		}
		b.taken++
		rec.Seq = s.next + uint64(b.stored)
		var err error
		if lines, err = appendRecord(lines, &rec); err != nil {
			b.refused = append(b.refused, fmt.Errorf("container %s: %w", rec.ID, err))
			continue
		}
		b.stored++
	}
	if b.stored == 0 {
		return b, nil
	}
	if err := s.dir.extend(*s.last(), lines); err != nil {
		s.closed = errors.Is(err, fs.ErrNotExist)
		return batch{}, err
	}
	s.last().size += int64(len(lines))
	s.last().written = time.Now()
	if s.next += uint64(b.stored); s.next-s.recent.next >= maxRecent {
		s.recent.advance(s.next)
	}
	s.publish()
	return b, nil
}

func (s *store) last() *segment { return &s.segments[len(s.segments)-1] }

// roll starts a segment. Its name keeps the next seq when all before it is gone.
func (s *store) roll() error {
	if len(s.segments) > 0 {
		// Cut off what is torn. The file's time must go on telling its age.
		if err := s.dir.extend(*s.last(), nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = s.dir.Chtimes(s.last().name(), time.Time{}, s.last().written) // else it is kept longer
	}
	now := time.Now()
	line, err := header{Format: segmentFormat, Created: now}.line()
	if err != nil {
		return err
	}
	fresh := segment{base: s.next, size: int64(len(line)), written: now}
	// The file may appear though replace fails. No record may then go before it.
	s.closed = true
	if err := s.dir.replace(fresh.name(), line); err != nil {
		return err
	}
	s.segments = append(slices.DeleteFunc(s.segments, func(empty segment) bool { return empty.base == fresh.base }), fresh)
	s.created, s.closed = now, false
	s.publish()
	return nil
}

// tidy keeps the ledger within its size and age. It removes before it writes,
// since that may be what a full disk needs.
func (s *store) tidy() error {
	if err := s.prune(); err != nil {
		return err
	}
	// Only whole segments are removed, so none may span much time.
	if !s.closed && (s.last().base == s.next || time.Since(s.created) < s.opts.MaxAge/segmentsPerAge) {
		return nil
	}
	if err := s.roll(); err != nil {
		return err
	}
	return s.prune()
}

func (s *store) prune() error {
	for total := s.size(); len(s.segments) > 1; {
		oldest := s.segments[0]
		if total <= s.opts.MaxBytes && time.Since(oldest.written) <= s.opts.MaxAge {
			break
		}
		if err := s.dir.Remove(oldest.name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		total -= oldest.size
		s.segments = s.segments[1:]
		s.warned.Delete(oldest.base)
		s.publish()
	}
	return nil
}

func (s *store) checkpoint(encode func() ([]byte, error)) error {
	state, err := encode()
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	line, err := header{
		Format: checkpointFormat, Created: time.Now(),
		Since: s.recent.since, Next: s.next, CRC: checksum(state),
	}.line()
	if err != nil {
		return err
	}
	if size := int64(len(line) + len(state)); size > s.opts.MaxCheckpointBytes {
		return fmt.Errorf("the checkpoint takes %d bytes, and the limit is %d", size, s.opts.MaxCheckpointBytes)
	}
	if err := s.dir.replace(checkpointName, line, state); err != nil {
		return err
	}
	if time.Since(s.recent.moved) >= recentAge {
		s.recent.advance(s.next)
	}
	return nil
}

// close gives up the lock. All that was written has been synced.
func (s *store) close() {
	if s.lock != nil {
		s.lock.Close()
	}
	s.dir.Close()
}

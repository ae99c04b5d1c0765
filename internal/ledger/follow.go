package ledger

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// This file keeps a ledger in step with what others do to its directory.

// currentStore returns the store of the directory that is at the ledger's path
// now. If that is another than before, it is made and locked, and the seqs go on.
func (l *Ledger) currentStore() (*store, error) {
	old := l.store.Load()
	if old != nil && !old.displaced() {
		old.forgetDeleted()
		return old, nil
	}
	s, _, err := openStore(&l.opts)
	if err != nil {
		return nil, err
	}
	if old != nil {
		l.opts.Logger.Warn("the state directory was removed or replaced; going on in the new one", "dir", l.opts.Dir)
		// The name of a new segment keeps the seq, should we be killed.
		s.next, s.recent, s.closed = max(s.next, old.next), old.recent, true
		s.publish()
		defer old.close()
	}
	l.store.Store(s)
	return s, nil
}

// displaced reports whether the store's directory is known to have left its path.
func (s *store) displaced() bool {
	now, err := os.Stat(s.opts.Dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	held, err := s.lock.Stat()
	return err != nil || !os.SameFile(held, now) // NFS has no answer for what was removed
}

// forgetDeleted drops the segments that someone else has deleted.
func (s *store) forgetDeleted() {
	held, err := s.lock.Stat()
	if err != nil || len(s.segments) == 0 {
		return
	}
	// The directory's time is too coarse to vouch for the segment being written.
	if last := *s.last(); s.deleted(last) || !held.ModTime().Equal(s.changed) {
		s.changed, s.segments = held.ModTime(), slices.DeleteFunc(s.segments, s.deleted)
		s.closed = s.closed || !slices.Contains(s.segments, last)
		s.publish()
	}
}

func (s *store) deleted(seg segment) bool {
	_, err := s.dir.Lstat(seg.name())
	return errors.Is(err, fs.ErrNotExist)
}

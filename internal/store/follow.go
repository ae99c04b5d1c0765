package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// Moved reports whether the log's directory was removed, renamed or replaced.
// The caller should then open a new Log at the same path.
func (l *Log[T]) Moved() bool {
	now, err := os.Stat(l.opts.Dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	held, err := l.lock.Stat()
	return err != nil || !os.SameFile(held, now) // on NFS, fstat of a removed directory fails
}

// ForgetDeleted drops the segments that someone else has deleted.
func (l *Log[T]) ForgetDeleted() {
	held, err := l.lock.Stat()
	if err != nil || len(l.segments) == 0 {
		return
	}
	// The directory's mtime is coarse, so always check the segment being written.
	if last := *l.last(); l.deleted(last) || !held.ModTime().Equal(l.dirModTime) {
		l.dirModTime, l.segments = held.ModTime(), slices.DeleteFunc(l.segments, l.deleted)
		l.needSegment = l.needSegment || !slices.Contains(l.segments, last)
		l.publish()
	}
}

func (l *Log[T]) deleted(s segment) bool {
	_, err := l.dir.Lstat(s.name)
	return errors.Is(err, fs.ErrNotExist)
}

package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

const (
	scratchName = "scratch.tmp"

	dirMode  = 0o750
	fileMode = 0o640
)

// DiskFull reports whether err says that a disk or a quota is used up.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// DiskUnwritable reports whether err says that a disk is full or read-only.
func DiskUnwritable(err error) bool { return DiskFull(err) || errors.Is(err, syscall.EROFS) }

// ReadFile returns a file that [Log.WriteFile] wrote, unless it is over limit bytes.
func (l *Log[T]) ReadFile(name string, limit int64) ([]byte, error) {
	return readFile(l.dir, name, limit)
}

// ReadFile is [Log.ReadFile] for a directory that need not be locked.
func ReadFile(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return readFile(root, name, limit)
}

func readFile(dir *os.Root, name string, limit int64) ([]byte, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("it is not a regular file of at most %d bytes", limit)
	}
	return dir.ReadFile(name)
}

// WriteFile replaces a file in the log's directory with the joined parts. After
// a crash the file has either its old content or all of the new.
func (l *Log[T]) WriteFile(name string, parts ...[]byte) error {
	if err := replace(l.dir, name, scratchName, parts...); err != nil {
		return err
	}
	return l.lock.Sync()
}

// WriteFile is [Log.WriteFile] for a goroutine other than the log's.
func WriteFile(dir, name string, data []byte) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return replace(root, name, name+".tmp", data)
}

func replace(dir *os.Root, name, scratch string, parts ...[]byte) error {
	_ = dir.Remove(scratch) // left by a crash; if this fails, so does OpenFile
	file, err := dir.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err == nil {
			_, err = file.Write(part)
		}
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = dir.Rename(scratch, name)
	}
	if err != nil {
		_ = dir.Remove(scratch) // only to give the space back
	}
	return err
}

// extend truncates a segment to its known size, appends lines and syncs.
func (l *Log[T]) extend(s segment, lines []byte) error {
	file, err := l.dir.OpenFile(s.name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Size() < s.size:
		return fmt.Errorf("%s was cut short: %w", s.name, fs.ErrNotExist)
	case info.Size() > s.size:
		err = file.Truncate(s.size)
	}
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(lines, s.size); err == nil {
		err = file.Sync()
	}
	if err != nil {
		// After a failed fsync the kernel may mark the pages clean, so they must
		// be written again. If Truncate fails, the next call repeats it.
		_ = file.Truncate(s.size)
	}
	return err
}

package publish

import (
	"errors"
	"io/fs"
	"os"
)

// A lockFile keeps a second agent from writing a hand-over file. It is a
// separate file that only the agent can open, because any job could lock the
// directory.
type lockFile struct {
	path string
	file *os.File // nil unless it is locked
	info fs.FileInfo
}

// acquire takes the lock, or takes it again if its file has been removed.
func (l *lockFile) acquire() error {
	// An agent that stops may remove the file between our opening and locking it.
	for !l.held() {
		l.release()
		file, err := openLocked(l.path)
		if err != nil {
			return err
		}
		if l.info, err = file.Stat(); err != nil {
			return errors.Join(err, file.Close())
		}
		l.file = file
	}
	return nil
}

func (l *lockFile) held() bool {
	if l.file == nil {
		return false
	}
	info, err := os.Lstat(l.path)
	return err == nil && os.SameFile(info, l.info)
}

func (l *lockFile) release() {
	if l.held() {
		_ = os.Remove(l.path)
	}
	if l.file != nil {
		_ = l.file.Close() // nothing was written
		l.file = nil
	}
}

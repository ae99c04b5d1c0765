//go:build unix

package publish

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var errHandoverTaken = errors.New("another agent writes it")

// foreignOwner returns a file's owner, and whether it is another user. Root does
// not count, since root can write anywhere.
func foreignOwner(info fs.FileInfo) (uid int, foreign bool) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		uid = int(stat.Uid)
	}
	return uid, uid != 0 && uid != os.Geteuid()
}

// openLocked creates a file if need be, and locks it until it is closed or the process ends.
func openLocked(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	switch err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil, errors.Join(errHandoverTaken, file.Close())
	case err != nil:
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, file.Close())
	}
	return file, nil
}

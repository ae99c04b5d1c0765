package yarn

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A directory is nmPrivate, or one below it. Under the default executor a
// container can write there, so each name is opened by itself, never through a
// link. os.Root would not do: it would follow a link to a token file in nmPrivate.
type directory struct {
	fd   int
	path string
}

// openPrivate opens nmPrivate, or a directory below it.
func openPrivate(localDir string, below ...string) (directory, error) {
	dir, err := directory{fd: unix.AT_FDCWD}.openAt(filepath.Join(localDir, privateName), unix.O_DIRECTORY)
	for ; err == nil && len(below) > 0; below = below[1:] {
		parent := dir
		dir, err = parent.openAt(below[0], unix.O_DIRECTORY)
		parent.close()
	}
	return dir, err
}

func (d directory) openAt(name string, flags int) (directory, error) {
	path := filepath.Join(d.path, name)
	for {
		fd, err := unix.Openat(d.fd, name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		switch {
		case err == nil:
			return directory{fd, path}, nil
		case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
			return directory{}, fmt.Errorf("%s is a link, or the wrong kind of file, and is not followed", path)
		case !errors.Is(err, unix.EINTR):
			return directory{}, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func (d directory) close() { _ = unix.Close(d.fd) }

// names lists the directory. With an error it still returns what it has read.
func (d directory) names() (names []string, err error) {
	var buf [4 << 10]byte
	for len(names) <= maxEntries {
		n, err := unix.ReadDirent(d.fd, buf[:])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return names, &fs.PathError{Op: "list", Path: d.path, Err: err}
		case n == 0:
			return names, nil
		default:
			_, _, names = unix.ParseDirent(buf[:n], -1, names)
		}
	}
	return names, fmt.Errorf("%s has more than %d entries; the rest are left out", d.path, maxEntries)
}

// read returns a small regular file, and when it was written.
func (d directory) read(name string) (text string, written time.Time, err error) {
	opened, err := d.openAt(name, unix.O_NOCTTY)
	if err != nil {
		return "", written, err
	}
	file := os.NewFile(uintptr(opened.fd), opened.path)
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(opened.fd, &stat); err != nil {
		return "", written, &fs.PathError{Op: "stat", Path: opened.path, Err: err}
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink > 1 {
		return "", written, fmt.Errorf("%s is a hard link, or not a regular file, and is not read", opened.path)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxNumberFile))
	return string(data), time.Unix(stat.Mtim.Unix()), err
}

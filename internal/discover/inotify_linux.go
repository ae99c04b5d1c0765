package discover

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An inotify is an instance that reports only subdirectories. fsnotify would also
// wake us for every change to a cgroup's files.
type inotify struct {
	fd   int
	file *os.File // the same descriptor, for the runtime's poller
	buf  [16 << 10]byte
}

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w (see fs.inotify.max_user_instances)", err)
	}
	return &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify")}, nil
}

func (in *inotify) add(dir string) (int, error) {
	const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_TO | unix.IN_MOVED_FROM
	id, err := unix.InotifyAddWatch(in.fd, dir, changes|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w (see fs.inotify.max_user_watches)", err)
	}
	if err != nil {
		return 0, fmt.Errorf("watch %q: %w", dir, err)
	}
	return id, nil
}

func (in *inotify) remove(id int) {
	_, _ = unix.InotifyRmWatch(in.fd, uint32(id)) // fails if the kernel has ended the watch already
}

// wait blocks until there are events, and returns false once the instance is
// closed. Unlike the other methods, it is for any goroutine.
func (in *inotify) wait() bool {
	conn, err := in.file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		pending, err := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		return err == nil && pending > 0
	}) == nil
}

// drain passes on the waiting events without blocking. It stops after 1 MiB, so
// that a storm of events cannot starve the rest of discovery.
func (in *inotify) drain(visit func(event)) (lost bool) {
	for range 64 {
		n, err := unix.Read(in.fd, in.buf[:])
		if err != nil {
			break
		}
		lost = parseEvents(in.buf[:n], visit) || lost
	}
	return lost
}

// parseEvents reads a sequence of struct inotify_event.
func parseEvents(data []byte, visit func(event)) (lost bool) {
	for len(data) >= unix.SizeofInotifyEvent {
		id, mask, size := int32(binary.NativeEndian.Uint32(data)), binary.NativeEndian.Uint32(data[4:]), binary.NativeEndian.Uint32(data[12:])
		if data = data[unix.SizeofInotifyEvent:]; uint64(size) > uint64(len(data)) {
			return true
		}
		name, _, _ := bytes.Cut(data[:size], []byte{0})
		data = data[size:]
		lost = lost || mask&unix.IN_Q_OVERFLOW != 0
		switch {
		case mask&unix.IN_IGNORED != 0:
			visit(event{watch: int(id), ended: true})
		case mask&unix.IN_ISDIR != 0 && len(name) > 0:
			visit(event{watch: int(id), name: string(name), created: mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0})
		}
	}
	return lost
}

func (in *inotify) close() error { return in.file.Close() }

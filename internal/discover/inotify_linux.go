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
	fd int
	// gate is an epoll instance that reports fd once for each wait. Go's poller would
	// wake a thread for every event of fd itself, even while nobody waits.
	gate *os.File
	buf  [16 << 10]byte
}

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w (see fs.inotify.max_user_instances)", err)
	}
	gate, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w", errors.Join(err, unix.Close(fd)))
	}
	err = errors.Join(unix.SetNonblock(gate, true), unix.EpollCtl(gate, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	in := &inotify{fd: fd, gate: os.NewFile(uintptr(gate), "epoll")}
	if err != nil {
		return nil, fmt.Errorf("inotify: %w", errors.Join(err, in.close()))
	}
	return in, nil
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
	conn, err := in.gate.SyscallConn()
	return err == nil && conn.Read(func(gate uintptr) bool {
		event := []unix.EpollEvent{{Events: unix.EPOLLIN | unix.EPOLLONESHOT}}
		_ = unix.EpollCtl(int(gate), unix.EPOLL_CTL_MOD, in.fd, &event[0]) // both stay open until this returns
		ready, _ := unix.EpollWait(int(gate), event, 0)
		return ready > 0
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

func (in *inotify) close() error { return errors.Join(in.gate.Close(), unix.Close(in.fd)) }

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"jiffymon/internal/kernel"
)

// A Watcher says when groups may have emptied or filled, so that they can be
// read before they are removed. It is safe for concurrent use.
type Watcher struct {
	file *os.File // an epoll instance
	conn syscall.RawConn
}

// NewWatcher returns a watcher, which must be closed. If the root can keep no
// descriptor to watch, as a copy cannot, the error is [errors.ErrUnsupported].
func (f *FS) NewWatcher() (*Watcher, error) {
	if !f.root.MayWatch(0) {
		return nil, errors.ErrUnsupported
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("watch cgroups: %w", err)
	}
	// Without blocking, it is served by Go's poller and takes no thread. Neither
	// call can fail for a descriptor that was just opened.
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "epoll")
	conn, _ := file.SyscallConn()
	return &Watcher{file, conn}, nil
}

// Close ends a Wait.
func (w *Watcher) Close() error { return w.file.Close() }

// Wait returns the tokens of groups that are worth a full read. It fails once
// the watcher is closed.
func (w *Watcher) Wait() (tokens []uint64, err error) {
	var events [128]unix.EpollEvent
	err = w.conn.Read(func(fd uintptr) bool {
		n, err := unix.EpollWait(int(fd), events[:], 0)
		for _, e := range events[:max(n, 0)] {
			tokens = append(tokens, uint64(uint32(e.Pad))<<32|uint64(uint32(e.Fd)))
		}
		return n > 0 || errors.Is(err, unix.EINTR)
	})
	return tokens, err
}

// add has fd reported until it is closed.
func (w *Watcher) add(fd int, events uint32, token uint64) (added bool) {
	_ = w.conn.Control(func(epoll uintptr) { // fails if the watcher is closed
		event := unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(token), Pad: int32(token >> 32)}
		added = unix.EpollCtl(int(epoll), unix.EPOLL_CTL_ADD, fd, &event) == nil
	})
	return added
}

// Watch has w report token when the group may have emptied. Call it after each
// Read. It returns false if the group holds processes and cannot be watched,
// because descriptors, pidfds (Linux 5.3) or a visible process are lacking.
//
// The unified hierarchy has an event for this, which also fires when the group
// fills. v1 has none, but a group is not empty before each of its processes has
// exited, so it is enough to watch one at a time.
func (g *Group) Watch(w *Watcher, token uint64) bool {
	fd, held := g.files[eventsFile].Descriptor()
	g.watchesEvents = held && (g.watchesEvents || w.add(fd, unix.EPOLLPRI, token))
	if g.armed = g.stats.Empty || g.watchesEvents && g.occupancy.events; g.armed {
		g.files[pidFile].Close()
	} else {
		g.armed = g.watchProcess(w, token)
	}
	return g.armed
}

func (g *Group) watchProcess(w *Watcher, token uint64) bool {
	_, held := g.files[pidFile].Descriptor()
	if _, member := slices.BinarySearch(g.stats.PIDs, g.watchedPID); held && member {
		return true
	}
	if g.files[pidFile].Close(); len(g.stats.PIDs) == 0 {
		return false
	}
	g.watchedPID = g.stats.PIDs[0] // likely the oldest, and so the last to go
	fd, err := unix.PidfdOpen(g.watchedPID, 0)
	if err != nil {
		return false
	}
	g.files[pidFile] = kernel.Hold(fd)
	watched := g.fs.root.MayWatch(fd) && w.add(fd, unix.EPOLLIN, token)
	if !watched {
		g.files[pidFile].Close()
	}
	return watched
}

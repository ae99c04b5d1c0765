package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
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
	// Without blocking, it is served by Go's poller and takes no thread.
	err = unix.SetNonblock(fd, true)
	w := &Watcher{file: os.NewFile(uintptr(fd), "epoll")}
	if err == nil {
		w.conn, err = w.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch cgroups: %w", err), w.Close())
	}
	return w, nil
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

// watch is the state of a group's watch.
type watch struct {
	events bool // cgroup.events is registered
	pid    int  // the process behind pidfd, or 0
	pidfd  int
	armed  bool // the watcher will report any change after the last read
}

func (w *watch) close() {
	if w.pid != 0 {
		_ = unix.Close(w.pidfd) // nothing was written
	}
	w.pid = 0
}

// Watch has w report token when the group may have emptied. Call it after each
// Read. It returns false if the group holds processes and cannot be watched,
// because descriptors, pidfds (Linux 5.3) or a visible process are lacking.
//
// The unified hierarchy has an event for this, which also fires when the group
// fills. v1 has none, but a group is not empty before each of its processes has
// exited, so it is enough to watch one at a time.
func (g *Group) Watch(w *Watcher, token uint64) bool {
	g.watch.armed = g.arm(w, token)
	return g.watch.armed
}

func (g *Group) arm(w *Watcher, token uint64) bool {
	fd, held := g.files[eventsFile].Descriptor()
	g.watch.events = held && (g.watch.events || w.add(fd, unix.EPOLLPRI, token))
	if g.stats.Empty || g.watch.events && g.occupancy.events {
		g.watch.close()
		return true
	}
	if _, member := slices.BinarySearch(g.stats.PIDs, g.watch.pid); member {
		return true
	}
	g.watch.close()
	if len(g.stats.PIDs) == 0 {
		return false
	}
	pid := g.stats.PIDs[0] // likely the oldest, and so the last to go
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	g.watch.pid, g.watch.pidfd = pid, pidfd
	if !g.fs.root.MayWatch(pidfd) || !w.add(pidfd, unix.EPOLLIN, token) {
		g.watch.close()
	}
	return g.watch.pid != 0
}

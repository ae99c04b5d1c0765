package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OpenRoot checks that dir is a directory. The root is live if dir, or one of
// the given directories inside it, is on procfs or cgroupfs.
func OpenRoot(dir string, inside ...string) (Root, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return Root{}, fmt.Errorf("resolve %s: %w", dir, err)
	}
	if _, err := os.Stat(abs + "/."); err != nil {
		return Root{}, fmt.Errorf("open %s: %w", dir, errors.Unwrap(err))
	}
	r := Root{Path: abs, Tick: tick(), reserved: new(atomic.Int64)}
	if r.Tick == 0 {
		return Root{}, errors.New("the kernel does not state the length of a clock tick")
	}
	r.Live = onKernelFS(abs) || slices.ContainsFunc(inside, func(name string) bool { return onKernelFS(abs + "/" + name) })
	// A descriptor would keep showing an ordinary file after its removal, and
	// such a file has no events. So a copy may keep no descriptor.
	if r.Live {
		var files unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // zero on failure
		limit := int(min(files.Cur, math.MaxInt32))
		spare := min(limit/2, 1024)
		r.SeesAll, r.holdBelow, r.watchBelow = SeesAllProcesses(), limit-spare, limit-spare/2
	}
	return r, nil
}

// tick returns the nanoseconds of a clock tick, which the kernel tells every process
// in its auxiliary vector, or 0.
func tick() uint64 {
	const clockTicks = 17    // AT_CLKTCK
	vector, _ := unix.Auxv() // empty on failure
	for _, entry := range vector {
		if hz := uint64(entry[1]); entry[0] == clockTicks && hz > 0 {
			return uint64(time.Second) / hz
		}
	}
	return 0
}

// SeesAllProcesses reports whether we run in the initial pid namespace, whose
// inode number is a constant of the kernel.
func SeesAllProcesses() bool {
	const initialPIDNamespace = 0xEFFFFFFC
	var st unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &st) == nil && st.Ino == initialPIDNamespace
}

func onKernelFS(dir string) bool {
	var st unix.Statfs_t
	_ = unix.Statfs(dir, &st) // zero on failure
	return st.Type == unix.PROC_SUPER_MAGIC || st.Type == unix.CGROUP_SUPER_MAGIC || st.Type == unix.CGROUP2_SUPER_MAGIC
}

// open and stat take C strings and make the system calls themselves, because
// the wrappers in package unix allocate a copy of each path.

const workingDirectory = ^uintptr(-unix.AT_FDCWD - 1)

func open(path []byte, nonBlocking bool) (int, error) {
	flags := uintptr(unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_LARGEFILE)
	if nonBlocking {
		flags |= unix.O_NONBLOCK
	}
	for {
		fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, workingDirectory, uintptr(unsafe.Pointer(&path[0])), flags, 0, 0, 0)
		if errno == 0 {
			return int(fd), nil
		}
		if errno != unix.EINTR {
			return -1, errno
		}
	}
}

func stat(path []byte) (Info, error) {
	var st unix.Stat_t
	_, _, errno := unix.Syscall6(unix.SYS_NEWFSTATAT, workingDirectory, uintptr(unsafe.Pointer(&path[0])),
		uintptr(unsafe.Pointer(&st)), 0, 0, 0)
	if errno != 0 {
		return Info{}, errno
	}
	return Info{Inode: st.Ino, Modified: time.Unix(st.Mtim.Unix()), Leaf: st.Nlink == 2}, nil
}

// birth returns when a file was created, in nanoseconds, or 0 if that is unknown.
func birth(path string) uint64 {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return uint64(st.Btime.Sec)*uint64(time.Second) + uint64(st.Btime.Nsec)
}

func pread(fd int, p []byte, offset int64) (int, error) {
	for {
		if n, err := unix.Pread(fd, p, offset); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func closeFD(fd int) { _ = unix.Close(fd) } // nothing was written, so nothing can be lost

func listDirectories(fd int, scratch []byte, visit func(name []byte, inode uint64)) error {
	// Offsets in struct linux_dirent64.
	const lengthAt, typeAt, nameAt = 16, 18, 19
	for {
		n, err := unix.Getdents(fd, scratch)
		if err != nil || n == 0 {
			return err
		}
		for rest := scratch[:n]; len(rest) > 0; {
			entry := rest[:binary.NativeEndian.Uint16(rest[lengthAt:])]
			rest = rest[len(entry):]
			name, _, _ := bytes.Cut(entry[nameAt:], []byte{0})
			maybeDir := entry[typeAt] == unix.DT_DIR || entry[typeAt] == unix.DT_UNKNOWN
			if maybeDir && string(name) != "." && string(name) != ".." {
				visit(name, binary.NativeEndian.Uint64(entry))
			}
		}
	}
}

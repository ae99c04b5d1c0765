// Package kernel reads the small text files of procfs and cgroupfs cheaply and
// without allocating, and keeps a read that hangs from holding up the others.
// It never writes.
package kernel

import (
	"errors"
	"io/fs"
	"sync/atomic"
	"syscall"
	"time"

	"jiffymon/metric"
)

// maxFileSize bounds one read. It holds the cgroup.procs of two million
// processes.
const maxFileSize = 16 << 20

// ErrMalformed is the error for a file whose content makes no sense.
var ErrMalformed = errors.New("unexpected content")

// Reason says what a failed read means for the figures that depend on it.
func Reason(err error) metric.Reason {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ESRCH:
		return metric.Gone
	case syscall.ENOENT, syscall.ENOTDIR, syscall.ENODEV, syscall.EOPNOTSUPP:
		return metric.Unsupported
	case syscall.EACCES, syscall.EPERM:
		return metric.Denied
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM:
		return metric.Stale // nothing is wrong with the file; we could not ask
	}
	return metric.Malformed
}

// Absent reports whether err says that a file or process does not exist. That is
// normal, and is not reported as a fault.
func Absent(err error) bool {
	r := Reason(err)
	return r == metric.Gone || r == metric.Unsupported
}

// A Root is a mounted kernel file system, or a copy of one.
type Root struct {
	// Path is the absolute name of the directory.
	Path string
	// Tick is the unit of the CPU times in /proc and cpuacct.stat, in nanoseconds.
	Tick uint64
	// Live is true if the files are the kernel's own. Readers need not ask: a Root hides
	// every difference of a copy, except that its pids mean nothing under a live root.
	Live bool
	// SeesAll is true if the root's lists of processes leave none out.
	SeesAll bool
	// Fault, if set, is called when a file turns unreadable, and not again until it
	// has recovered. It may be called from any goroutine.
	Fault func(metric.Reason, *fs.PathError)

	// These divide the open-file limit. The kernel hands out the lowest free number,
	// so keeping only low descriptors leaves the rest of the limit free for sockets
	// and one-time reads. No count has to be shared between roots.
	holdBelow, watchBelow int
	reserved              *atomic.Int64 // of those below holdBelow, for watches
}

// Reserve keeps room for n watched descriptors. Holding a file only saves CPU, while
// a missing watch loses a container's last figures. Held files that no longer fit
// are closed after their next read.
func (r *Root) Reserve(n int) { r.reserved.Store(int64(n)) }

// MayWatch reports whether a descriptor is low enough to be kept for its events.
func (r *Root) MayWatch(fd int) bool { return fd < r.watchBelow }

// A File is the state of one file between reads: a descriptor, while the
// open-file limit allows, and whether its failure has been reported. The zero
// File is closed.
type File struct {
	fd      int32
	held    bool
	failing bool
	// Watched marks a file that is polled for events. It is held in preference to others.
	Watched bool
}

// Hold returns a File that owns a descriptor.
func Hold(fd int) File { return File{fd: int32(fd), held: true} }

// Descriptor returns the descriptor, if one is held.
func (f *File) Descriptor() (fd int, held bool) { return int(f.fd), f.held }

// Close gives up the descriptor. The File can be read again.
func (f *File) Close() {
	if f.held {
		closeFD(int(f.fd))
		f.held = false
	}
}

// A Buffer is one goroutine's scratch space. The zero Buffer is ready.
type Buffer struct {
	// Opens counts the files that were looked up by name. Unlike a held descriptor,
	// a name can lead to a new cgroup or process at the same path.
	Opens int
	// NonBlocking makes a FIFO in a copied tree an error instead of a hang. Set it
	// outside a [Sweeper], for files that cannot hang in the kernel.
	NonBlocking bool

	data, path []byte
}

// Read passes the content of dir/name, a file that the kernel renders in one
// piece, to parse, which must not keep it. If parse returns false, the error
// is [ErrMalformed]. With a nil f, no descriptor is kept. No file exists in the
// directory "".
func (r *Root) Read(f *File, dir, name string, buf *Buffer, parse func([]byte) bool) error {
	if f == nil {
		f = new(File)
		defer f.Close()
	}
	return r.read(f, dir, name, buf, parse, false)
}

// ReadList is like Read for a file of many records, where a short read is not
// the end. It never holds the file: cgroup v1 would serve a cached list, and
// /proc/PID/net would keep a namespace alive.
func (r *Root) ReadList(f *File, dir, name string, buf *Buffer, parse func([]byte) bool) error {
	defer f.Close()
	return r.read(f, dir, name, buf, parse, true)
}

// ReadOnce is ReadList for a file that is not read regularly. Its failures are
// for the caller to report.
func (r *Root) ReadOnce(dir, name string, buf *Buffer, parse func([]byte) bool) error {
	return r.ReadList(&File{failing: true}, dir, name, buf, parse)
}

// Content is ReadOnce for a file whose failure does not matter, and then returns
// nothing. The result is valid until the next use of buf.
func (r *Root) Content(dir, name string, buf *Buffer) []byte {
	var f File
	defer f.Close()
	data, _ := r.fetch(&f, dir, name, buf, true)
	return data
}

func (r *Root) read(f *File, dir, name string, buf *Buffer, parse func([]byte) bool, list bool) error {
	data, err := r.fetch(f, dir, name, buf, list)
	if err == nil && !parse(data) {
		err = ErrMalformed
	}
	failing := err != nil && !Absent(err)
	if failing && !f.failing && r.Fault != nil {
		r.Fault(Reason(err), &fs.PathError{Op: "read", Path: dir + "/" + name, Err: err})
	}
	f.failing = failing
	return err
}

func (r *Root) fetch(f *File, dir, name string, buf *Buffer, list bool) ([]byte, error) {
	if dir == "" {
		return nil, syscall.ENOENT
	}
	if !f.held {
		buf.Opens++
		fd, err := open(buf.join(dir, name), buf.NonBlocking)
		if err != nil {
			return nil, err
		}
		f.fd, f.held = int32(fd), true
	}
	if fd := int(f.fd); fd >= r.holdBelow-int(r.reserved.Load()) && (!f.Watched || !r.MayWatch(fd)) {
		defer f.Close()
	}
	data, err := buf.fill(int(f.fd), list)
	if err != nil {
		buf.Opens++ // what the descriptor stood for may be gone
		f.Close()
	}
	return data, err
}

func (b *Buffer) fill(fd int, list bool) ([]byte, error) {
	for size := 0; ; {
		if size == len(b.data) {
			if size >= maxFileSize {
				return nil, syscall.EFBIG
			}
			b.data = append(b.data, make([]byte, max(size, 4096))...)
		}
		n, err := pread(fd, b.data[size:], int64(size))
		if err != nil {
			return nil, err
		}
		size += n
		if n == 0 || !list && size < len(b.data) {
			return b.data[:size], nil
		}
	}
}

// join returns dir/name as a C string.
func (b *Buffer) join(dir, name string) []byte {
	b.path = append(append(b.path[:0], dir...), '/')
	b.path = append(append(b.path, name...), 0)
	return b.path
}

// Info is part of a file's status.
type Info struct {
	Inode    uint64
	Modified time.Time
	// Leaf is true for a directory whose link count shows it to have no
	// subdirectories.
	Leaf bool
}

// Stat returns the status of dir/name. The name may be empty.
func (b *Buffer) Stat(dir, name string) (Info, error) { return stat(b.join(dir, name)) }

// ObjectInfo is Stat for a file whose inode and time describe a kernel object, such
// as a namespace or a cgroup. A copy has lost both, and gives [errors.ErrUnsupported].
func (r *Root) ObjectInfo(buf *Buffer, dir, name string) (Info, error) {
	if !r.Live {
		return Info{}, errors.ErrUnsupported
	}
	return buf.Stat(dir, name)
}

// Exists reports whether Stat succeeds.
func (b *Buffer) Exists(dir, name string) bool {
	_, err := b.Stat(dir, name)
	return err == nil
}

// Identify returns a number that tells dir/name from anything else that has had
// that name since boot. The kernel's own file systems do not reuse an inode.
// Others do so at once, so for a copy the number includes the time of creation.
func (r *Root) Identify(buf *Buffer, dir, name string) (uint64, error) {
	info, err := buf.Stat(dir, name)
	if err == nil && !r.Live {
		info.Inode ^= birth(dir + "/" + name)
	}
	return info.Inode, err
}

// List calls visit for each subdirectory of dir. The name is valid only until
// visit returns, and visit must not use b.
func (b *Buffer) List(dir string, visit func(name []byte, inode uint64)) error {
	fd, err := open(b.join(dir, ""), b.NonBlocking)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	b.data = append(b.data, make([]byte, max(0, 32<<10-len(b.data)))...)
	return listDirectories(fd, b.data, visit)
}

package procfs

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// An FS is a mount of procfs, or a copy of one. It is safe for concurrent use.
type FS struct {
	root     kernel.Root
	pageSize uint64
}

// Open returns the FS at root, which is usually /proc.
func Open(root string) (*FS, error) {
	r, err := kernel.OpenRoot(root)
	if err != nil {
		return nil, fmt.Errorf("proc root: %w", err)
	}
	return &FS{root: r, pageSize: uint64(os.Getpagesize())}, nil
}

// WithFaults returns an FS whose regular readers call report, from any
// goroutine, when a file that exists turns unreadable or malformed.
func (f *FS) WithFaults(report func(metric.Reason, *fs.PathError)) *FS {
	clone := *f
	clone.root.Fault = report
	return &clone
}

// Live reports whether the root is the kernel's, not a copy.
func (f *FS) Live() bool { return f.root.Live }

// ReserveDescriptors keeps n more of the open-file limit free of held files.
func (f *FS) ReserveDescriptors(n int) { f.root.Reserve(n) }

// IsOwn reports whether the root shows this process's own pid namespace.
func (f *FS) IsOwn() bool {
	self, _ := os.Readlink(f.root.Path + "/self") // empty on failure
	return self == strconv.Itoa(os.Getpid())
}

// Tick returns the unit of the times in a [Stat].
func (f *FS) Tick() time.Duration { return time.Duration(f.root.Tick) }

// PageSize returns the bytes in one of the pages of a [Stat].
func (f *FS) PageSize() uint64 { return f.pageSize }

func (f *FS) dir(pid int) string { return f.root.Path + "/" + strconv.Itoa(pid) }

// PIDs lists the processes in ascending order.
func (f *FS) PIDs() ([]int, error) {
	pids, err := listNumbers(f.root.Path, new(kernel.Buffer))
	return pids, readError(f.root.Path, err)
}

func listNumbers(dir string, buf *kernel.Buffer) ([]int, error) {
	var numbers []int
	err := buf.List(dir, func(name []byte, _ uint64) {
		if n, ok := kernel.Int(name); ok {
			numbers = append(numbers, n)
		}
	})
	slices.Sort(numbers)
	return numbers, err
}

// Stat reads one process. If that does not exist, the error matches
// [fs.ErrNotExist].
func (f *FS) Stat(pid int) (s Stat, err error) {
	err = f.readProcess(pid, s.parse)
	return s, err
}

// Name returns a process's name, which can be any bytes.
func (f *FS) Name(pid int) (name string, err error) {
	err = f.readProcess(pid, func(data []byte) bool {
		_, comm, _, ok := splitStat(data)
		name = string(comm)
		return ok
	})
	return name, err
}

// DiskBytes returns what a process and the children that it has waited for have read from
// and written to block devices. Only its own user may ask.
func (f *FS) DiskBytes(pid int) metric.Value {
	var counts [2]metric.Count
	f.root.ReadKeys(nil, f.dir(pid), "io", new(kernel.Buffer), []string{"read_bytes:", "write_bytes:"}, counts[:])
	return counts[0].Value().Add(counts[1].Value())
}

func (f *FS) readProcess(pid int, parse func([]byte) bool) error {
	return readError(f.dir(pid)+"/stat", f.root.ReadOnce(f.dir(pid), "stat", new(kernel.Buffer), parse))
}

// readError adds the path to an error, which may be nil.
func readError(path string, err error) error {
	if err == nil {
		return nil
	}
	if kernel.Absent(err) {
		err = fs.ErrNotExist
	}
	return &fs.PathError{Op: "read", Path: path, Err: err}
}

// StartTime converts a process's start to wall-clock time. The answer changes when
// the clock is stepped, so ask once, and do not use it to identify the process.
func (f *FS) StartTime(s Stat) (time.Time, bool) {
	uptime, _ := kernel.Word(f.content(f.root.Path, "uptime"))
	age, ok := kernel.Decimal(uptime).Sub(metric.Of(s.Start).Mul(metric.Of(f.Tick().Seconds()))).Float()
	if !ok {
		return time.Time{}, false
	}
	return time.Now().Add(-time.Duration(max(age, 0) * float64(time.Second))), true
}

// BootID returns the id that the kernel draws at each boot, or "".
func (f *FS) BootID() string {
	return string(bytes.TrimSpace(f.content(f.root.Path, "sys/kernel/random/boot_id")))
}

// content returns a file that cannot hang in the kernel, or nothing.
func (f *FS) content(dir, name string) []byte {
	return f.root.Content(dir, name, &kernel.Buffer{NonBlocking: true})
}

// HidesProcesses reports whether other users' processes are invisible to us,
// as under the hidepid mount option or systemd's ProtectProc. Then a process
// that is not listed may still exist.
func (f *FS) HidesProcesses() bool {
	if new(kernel.Buffer).Exists(f.root.Path, "1/stat") {
		return false
	}
	_, err := os.Lstat(f.root.Path + "/self") // a partial copy lacks this link too
	return err == nil
}

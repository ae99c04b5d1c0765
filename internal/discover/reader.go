package discover

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

const (
	readTimeout  = time.Second
	maxHungReads = 16
)

// A reader reads the few files that discovery needs. Any read can hang on a
// process that is stuck in the kernel, and nothing frees the waiting thread. The
// reader then gives up, and refuses the same read until the first has returned.
type reader struct {
	proc    *procfs.FS
	cgroups *cgroup.FS

	timedOut atomic.Uint64 // reads that timed out or were refused

	mu      sync.Mutex
	pending map[any]bool // by path or pid
}

// withTimeout returns the result of read, or the zero T if that fails or hangs.
func withTimeout[S, T any](r *reader, subject S, read func(S) (T, error)) (zero T) {
	r.mu.Lock()
	refused := r.pending[subject] || len(r.pending) >= maxHungReads
	if !refused {
		r.pending[subject] = true
	}
	r.mu.Unlock()
	if refused {
		r.timedOut.Add(1)
		return zero
	}
	result := make(chan T, 1)
	go func() {
		v, _ := read(subject) // zero with an error
		r.mu.Lock()
		delete(r.pending, subject)
		r.mu.Unlock()
		result <- v
	}()
	select {
	case v := <-result:
		return v
	case <-time.After(readTimeout):
		r.timedOut.Add(1)
		return zero
	}
}

// pids returns the sorted processes of a cgroup, or none if they cannot be listed.
func (r *reader) pids(path string) []int { return withTimeout(r, path, r.cgroups.PIDs) }

type occupancy uint8

const (
	unknown occupancy = iota
	empty
	populated
)

func (r *reader) occupancy(path string) occupancy {
	return withTimeout(r, path, func(path string) (occupancy, error) {
		switch holds, known := r.cgroups.Populated(path); {
		case !known:
			return unknown, nil
		case holds:
			return populated, nil
		}
		return empty, nil
	})
}

// holdsDirectly reports whether a cgroup's directory itself lists a process.
func (r *reader) holdsDirectly(dir string) bool { return len(r.head(dir+"/cgroup.procs")) > 0 }

// cpuTime returns the CPU time of the cgroup in a directory, if that accounts for it.
func (r *reader) cpuTime(dir string) (used time.Duration, known bool) {
	if ns, ok := kernel.Uint(r.head(dir + "/cpuacct.usage")); ok {
		return time.Duration(ns), true
	}
	var usage [1]metric.Count
	kernel.ParseKeys(r.head(dir+"/cpu.stat"), []string{"usage_usec"}, usage[:])
	us, known := usage[0].Uint()
	return time.Duration(us) * time.Microsecond, known
}

// head returns the start of a file without the space around it, or nothing.
func (r *reader) head(file string) []byte {
	return withTimeout(r, file, func(file string) ([]byte, error) {
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		data := make([]byte, 512)
		n, err := f.Read(data)
		return bytes.TrimSpace(data[:n]), err
	})
}

// name returns the raw name of a process, or "" if it cannot be read.
func (r *reader) name(pid int) string { return withTimeout(r, pid, r.proc.Name) }

// cgroupsOf returns the cgroups of a process, as our cgroup namespace sees them.
func (r *reader) cgroupsOf(pid int) []string {
	return withTimeout(r, pid, func(pid int) ([]string, error) { return r.proc.Cgroups(pid), nil })
}

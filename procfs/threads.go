package procfs

import (
	"bytes"
	"cmp"
	"strconv"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A Thread is a reading of one thread. Its counters are nanoseconds since it
// started, and leave out its process's other threads and children.
type Thread struct {
	PID, TID int
	// InnerTID is the id that the thread knows itself by, and that a thread dump
	// shows. It differs from TID in a container with its own pid namespace.
	InnerTID int
	Name     string // can be any bytes; the kernel keeps the first 15
	State    byte   // R, S, D and so on
	// Start is in units of [FS.Tick] since boot. With TID it identifies the thread.
	Start uint64
	At    time.Time // when it was read

	// User and System advance in steps of [FS.Tick].
	User, System metric.Count
	// Run is the time on a CPU, and Wait the time spent ready to run but queued.
	// They are exact, and unavailable on a kernel without CONFIG_SCHED_INFO.
	Run, Wait metric.Count
}

// Threads reads the threads of a process, in the order of their ids. Given the
// id of any thread, it reads those of that thread's process. If there is no
// such process, the error matches [fs.ErrNotExist].
func (f *FS) Threads(id int) ([]Thread, error) {
	var buf kernel.Buffer
	dir := f.dir(id) + "/task"
	tids, err := listNumbers(dir, &buf)
	if err != nil {
		return nil, readError(dir, err)
	}
	pid, inner := f.readIDs(f.dir(id), &buf) // /proc lists only processes, but answers to any thread's id
	nested := inner != 0 && inner != id
	threads := make([]Thread, 0, len(tids))
	for _, tid := range tids {
		t, threadDir := Thread{PID: cmp.Or(pid, id), TID: tid, InnerTID: tid}, dir+"/"+strconv.Itoa(tid)
		if nested {
			_, t.InnerTID = f.readIDs(threadDir, &buf)
		}
		switch err := f.readThread(&t, threadDir, &buf); {
		case err == nil:
			threads = append(threads, t)
		case !kernel.Absent(err): // else it has ended since the listing
			return nil, readError(dir, err)
		}
	}
	return threads, nil
}

// readIDs returns, for the thread at dir, its process and its id in its own pid
// namespace. Each is 0 where status does not say, as in a copied tree.
func (f *FS) readIDs(dir string, buf *kernel.Buffer) (pid, inner int) {
	status := f.root.Content(dir, "status", buf)
	last := func(key string) int {
		_, rest, _ := bytes.Cut(status, []byte(key)) // the name above has its newlines escaped
		line, _ := kernel.Line(rest)
		n, _ := kernel.Int(line[bytes.LastIndexByte(line, '\t')+1:])
		return n
	}
	return last("\nTgid:"), last("\nNSpid:")
}

func (f *FS) readThread(t *Thread, dir string, buf *kernel.Buffer) error {
	// schedstat is read first, so that the start time in stat applies to it too.
	if err := f.root.ReadOnce(dir, "schedstat", buf, t.parseSchedstat); err != nil {
		t.Run = metric.NoCount(kernel.Reason(err))
		t.Wait = t.Run
	}
	t.At = time.Now()
	return f.root.ReadOnce(dir, "stat", buf, func(data []byte) bool {
		var s Stat
		if !s.parse(data) {
			return false
		}
		_, name, _, _ := splitStat(data)
		t.Name, t.State, t.Start = string(name), s.State, s.Start
		t.User = metric.CountOf(s.User).Times(f.root.Tick)
		t.System = metric.CountOf(s.System).Times(f.root.Tick)
		return true
	})
}

// parseSchedstat reads "RUN WAIT TIMESLICES". A kernel that has the file but
// has the accounting switched off writes three zeros.
func (t *Thread) parseSchedstat(data []byte) bool {
	var n [3]uint64
	if !kernel.Uints(data, n[:]) {
		return false
	}
	if n != [3]uint64{} {
		t.Run, t.Wait = metric.CountOf(n[0]), metric.CountOf(n[1])
	}
	return true
}

package procfs

import (
	"bytes"

	"jiffymon/internal/kernel"
)

// Stat holds the fields of /proc/PID/stat that monitoring needs. Times are in
// units of [FS.Tick].
type Stat struct {
	PID, PPID, Session int
	State              byte // R, S, D, Z and so on
	Kernel             bool // a kernel thread
	Forked             bool // it has not called exec since it was forked
	Threads            int

	// Start is the time from boot to the process's start. With PID it
	// identifies the process: pids are reused, the pair is not.
	Start uint64

	User, System uint64 // of all its threads, ended ones included
	// ChildUser and ChildSystem are the times of the children that the process
	// has waited for, and of those that they had waited for.
	ChildUser, ChildSystem uint64

	// Faults counts minor page faults, and ChildFaults those of the same children.
	Faults, ChildFaults uint64

	VirtualBytes uint64
	RSSPages     uint64
}

// Flags of a process.
const kernelThread, forkedOnly = 0x00200000, 0x40 // PF_KTHREAD, PF_FORKNOEXEC

// Ended reports whether all that is left of the process is its exit status. A
// zombie with more threads has only lost its first one, and runs on.
func (s *Stat) Ended() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

// splitStat cuts out the name, which the kernel writes unescaped and which may
// hold spaces, brackets and newlines. Nothing after it has a bracket.
func splitStat(data []byte) (pid, name, rest []byte, ok bool) {
	first, last := bytes.IndexByte(data, '('), bytes.IndexByte(data, ')')
	// Few names hold a bracket, and a search from the end is many times slower.
	if bytes.IndexByte(data[last+1:], ')') >= 0 {
		last = bytes.LastIndexByte(data, ')')
	}
	if first < 0 || last < first {
		return nil, nil, nil, false
	}
	return bytes.TrimSpace(data[:first]), data[first+1 : last], data[last+1:], true
}

// parse reads only the fields it needs: others can be negative, wider than 64
// bits or, past the standard ones, not numbers at all.
func (s *Stat) parse(data []byte) bool {
	pid, _, rest, ok := splitStat(data)
	// Indexed by the field numbers of proc_pid_stat(5).
	var field [25][]byte
	for i := 3; i < len(field); i++ {
		field[i], rest = kernel.Word(rest)
	}
	if !ok || len(field[3]) != 1 {
		return false
	}
	wide := func(word []byte) uint64 {
		n, valid := kernel.Uint(word)
		ok = ok && valid
		return n
	}
	narrow := func(word []byte) int {
		n, valid := kernel.Int(word)
		ok = ok && (valid || string(word) == "-1") // the session of a task that is being released
		return n
	}
	flags := wide(field[9])
	parsed := Stat{
		PID:          narrow(pid),
		State:        field[3][0],
		PPID:         narrow(field[4]),
		Session:      narrow(field[6]),
		Kernel:       flags&kernelThread != 0,
		Forked:       flags&forkedOnly != 0,
		Faults:       wide(field[10]),
		ChildFaults:  wide(field[11]),
		User:         wide(field[14]),
		System:       wide(field[15]),
		ChildUser:    wide(field[16]),
		ChildSystem:  wide(field[17]),
		Threads:      narrow(field[20]),
		Start:        wide(field[22]),
		VirtualBytes: wide(field[23]),
		RSSPages:     wide(field[24]),
	}
	if ok {
		*s = parsed
	}
	return ok
}

// ignoresChildren reports whether a process is known to ignore SIGCHLD.
func (f *FS) ignoresChildren(pid int) bool {
	const ignoredField, sigchld = 33, 1 << (17 - 1)
	_, word, rest, _ := splitStat(f.content(f.dir(pid), "stat"))
	for range ignoredField - 2 {
		word, rest = kernel.Word(rest)
	}
	signals, _ := kernel.Uint(word)
	return signals&sigchld != 0
}

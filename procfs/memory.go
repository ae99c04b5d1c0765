package procfs

import "jiffymon/internal/kernel"

// statm holds the fields of /proc/PID/statm, in pages.
type statm struct {
	size, resident uint64
	mapped         uint64 // the part of resident that is files or shared memory
}

func (s *statm) anonymous() uint64 { return excess(s.resident, s.mapped) }

func (s *statm) parse(data []byte) bool {
	var n [3]uint64
	ok := kernel.Uints(data, n[:])
	*s = statm{size: n[0], resident: n[1], mapped: n[2]}
	return ok
}

// readStatm returns zeros for a process that has gone, and otherwise fallback
// if the file cannot be read.
func (f *FS) readStatm(dir string, buf *kernel.Buffer, fallback statm) (s statm) {
	if f.root.ReadOnce(dir, "statm", buf, s.parse) == nil {
		return s
	}
	if _, err := buf.Stat(dir, "stat"); kernel.Absent(err) {
		return statm{}
	}
	return fallback
}

// smaps holds sums over a process's mappings, in bytes.
type smaps struct {
	resident     uint64
	proportional uint64 // each page divided by the number of times it is mapped
	private      uint64 // the pages that are mapped once
}

func (s *smaps) parse(data []byte) (ok bool) {
	for len(data) > 0 {
		var line []byte
		line, data = kernel.Line(data)
		key, rest := kernel.Word(line)
		var sum *uint64
		switch string(key) {
		case "Rss:":
			sum = &s.resident
		case "Pss:":
			sum, ok = &s.proportional, true
		case "Private_Clean:", "Private_Dirty:":
			sum = &s.private
		default:
			continue
		}
		number, _ := kernel.Word(rest)
		kiB, valid := kernel.Uint(number)
		if !valid {
			return false
		}
		*sum += kiB << 10
	}
	return ok
}

func (f *FS) readSmaps(dir string, buf *kernel.Buffer) (s smaps, err error) {
	if err = f.root.ReadOnce(dir, "smaps_rollup", buf, s.parse); kernel.Absent(err) {
		err = f.root.ReadOnce(dir, "smaps", buf, s.parse) // before Linux 4.14
	}
	return s, err
}

package procfs

import (
	"bytes"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A NetworkReader reads the network namespaces of processes. It is for one
// goroutine at a time.
type NetworkReader struct {
	fs  *FS
	buf kernel.Buffer
}

// NewNetworkReader returns a reader. It holds nothing open, since that would
// keep a namespace alive.
func (f *FS) NewNetworkReader() *NetworkReader { return &NetworkReader{fs: f} }

// Namespace returns a number that two processes share exactly when they share
// a network namespace.
//
// It is the inode of net/dev, of which each namespace has its own. Unlike the
// link ns/net, that file is open to every user.
func (r *NetworkReader) Namespace(pid int) metric.Count {
	if !r.fs.root.Live {
		return metric.NoCount(metric.Unsupported) // a copy has inodes of its own
	}
	info, err := r.buf.Stat(r.fs.dir(pid), "net/dev")
	switch {
	case err == nil:
		return metric.CountOf(info.Inode)
	case !kernel.Absent(err):
		return metric.NoCount(kernel.Reason(err))
	case r.fs.HidesProcesses():
		return metric.NoCount(metric.Denied)
	}
	return metric.NoCount(metric.Gone)
}

// A NetworkSum is what is remembered of one namespace between readings, so that
// its counters do not fall when an interface is removed or stops counting. The
// zero value is ready.
type NetworkSum struct {
	last, links []link
	total       kernel.Counters
}

// Counters returns the traffic that has entered and left a process's namespace.
func (r *NetworkReader) Counters(pid int, sum *NetworkSum) metric.Network {
	dir := r.fs.dir(pid)
	switch err := r.fs.root.ReadOnce(dir, "net/dev", &r.buf, sum.parse); {
	case err == nil:
	case kernel.Absent(err):
		return metric.NoNetwork(metric.Gone)
	default:
		return metric.NoNetwork(kernel.Reason(err))
	}
	return sum.add(func(name string, visit func([]byte)) {
		// A file is absent where the kernel lacks the protocol.
		_ = r.fs.root.ReadOnce(dir, "net/"+name, &r.buf, func(data []byte) bool {
			visit(data)
			return true
		})
	})
}

// parse parses two lines of headings and a line for each interface, and keeps
// the cards and whatever else has carried anything, but for loopback. A name
// cannot hold a colon.
func (s *NetworkSum) parse(data []byte) bool {
	_, data = kernel.Line(data)
	headings, data := kernel.Line(data)
	s.links = s.links[:0]
	for line := range bytes.Lines(data) {
		name, columns, _ := bytes.Cut(line, []byte(":"))
		name = bytes.TrimSpace(name)
		var n [12]uint64
		valid := true
		for i := 0; i < len(n) && valid; i++ {
			var word []byte
			word, columns = kernel.Word(columns)
			n[i], valid = kernel.Uint(word)
		}
		l := link{counters: kernel.Counters{n[0], n[1], n[3], n[8], n[9], n[11]}}
		if namedLikeCard(name) {
			l.traits = nicName
		}
		if !valid || string(name) == "lo" || l.silent() && l.traits != nicName {
			continue
		}
		if len(s.links) == kernel.MaxParts {
			return false
		}
		copy(l.name[:], name)
		s.links = append(s.links, l)
	}
	return bytes.Contains(headings, []byte("bytes"))
}

// add adds what the uplinks have carried since the last reading to the totals.
func (s *NetworkSum) add(read netFileReader) metric.Network {
	unchanged := slices.EqualFunc(s.links, s.last, func(a, b link) bool { return a.name == b.name && a.counters == b.counters })
	if !unchanged {
		for _, l := range uplinks(s.links, read) {
			var before kernel.Counters
			if i := slices.IndexFunc(s.last, func(old link) bool { return old.name == l.name }); i >= 0 {
				before = s.last[i].counters
			}
			for i, n := range l.counters {
				if n >= before[i] { // else it is a new interface with an old name
					n -= before[i]
				}
				s.total[i] += n
			}
		}
	}
	s.last, s.links = s.links, s.last
	n := &s.total
	return metric.Network{
		ReceiveBytes: metric.Of(n[0]), ReceivePackets: metric.Of(n[1]), ReceiveDrops: metric.Of(n[2]),
		TransmitBytes: metric.Of(n[3]), TransmitPackets: metric.Of(n[4]), TransmitDrops: metric.Of(n[5]),
	}
}

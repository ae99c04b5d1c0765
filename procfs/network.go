package procfs

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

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
	switch info, err := r.fs.root.ObjectInfo(&r.buf, r.fs.dir(pid), "net/dev"); {
	case err == nil:
		return metric.CountOf(info.Inode)
	case errors.Is(err, errors.ErrUnsupported):
		return metric.NoCount(metric.Unsupported)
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
	total       linkCounters
}

// maxLinks bounds the interfaces of one namespace.
const maxLinks = 4096

// linkCounters are an interface's counters, in the order of the constants below.
type linkCounters [6]uint64

const (
	receivedBytes = iota
	receivedPackets
	receivedDrops
	sentBytes
	sentPackets
	sentDrops
)

// Counters returns the traffic that has entered and left a process's namespace. It
// is unsupported while the uplinks cannot be told from the other interfaces.
func (r *NetworkReader) Counters(pid int, sum *NetworkSum) metric.Network {
	if err := r.fs.root.ReadOnce(r.fs.dir(pid), "net/dev", &r.buf, sum.parse); kernel.Absent(err) {
		return metric.NoNetwork(metric.Gone)
	} else if err != nil {
		return metric.NoNetwork(kernel.Reason(err))
	}
	// The host is the namespace of init, or ours.
	return sum.add(netFiles{r.files(strconv.Itoa(pid)), []netFileReader{r.files("1"), r.files("self")}})
}

func (r *NetworkReader) files(process string) netFileReader {
	return func(name string) []byte { return r.fs.root.Content(r.fs.root.Path, process+"/net/"+name, &r.buf) }
}

func (s *NetworkSum) parse(data []byte) (ok bool) {
	s.links, ok = appendLinks(s.links[:0], data)
	return ok
}

// appendLinks parses net/dev: two lines of headings, and a line for each interface.
// It skips loopback, and any interface but a card that has carried nothing. A name
// cannot hold a colon.
func appendLinks(links []link, data []byte) (_ []link, ok bool) {
	_, data = kernel.Line(data)
	headings, data := kernel.Line(data)
	for line := range bytes.Lines(data) {
		name, columns, _ := bytes.Cut(line, []byte(":"))
		name = bytes.TrimSpace(name)
		var n [12]uint64
		valid := kernel.Uints(columns, n[:])
		l := link{counters: linkCounters{n[0], n[1], n[3], n[8], n[9], n[11]}}
		if namedLikeCard(name) {
			l.traits = nicName
		}
		if !valid || string(name) == "lo" || l.silent() && l.traits != nicName {
			continue
		}
		if len(links) == maxLinks {
			return links, false
		}
		copy(l.name[:], name)
		links = append(links, l)
	}
	return links, bytes.Contains(headings, []byte("bytes"))
}

// countersOf returns the counters of the link with a name, or zeros.
func countersOf(links []link, name interfaceName) linkCounters {
	if i := slices.IndexFunc(links, func(l link) bool { return l.name == name }); i >= 0 {
		return links[i].counters
	}
	return linkCounters{}
}

// add adds what the uplinks have carried since the last reading to the totals.
func (s *NetworkSum) add(files netFiles) metric.Network {
	unchanged := slices.EqualFunc(s.links, s.last, func(a, b link) bool { return a.name == b.name && a.counters == b.counters })
	if !unchanged {
		uplinks, ok := files.uplinks(s.links)
		if !ok {
			return metric.NoNetwork(metric.Unsupported) // a later reading counts from the last good one
		}
		for _, l := range uplinks {
			before := countersOf(s.last, l.name)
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
		ReceiveBytes: metric.Of(n[receivedBytes]), ReceivePackets: metric.Of(n[receivedPackets]), ReceiveDrops: metric.Of(n[receivedDrops]),
		TransmitBytes: metric.Of(n[sentBytes]), TransmitPackets: metric.Of(n[sentPackets]), TransmitDrops: metric.Of(n[sentDrops]),
	}
}

package procfs

import (
	"math"
	"strconv"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A reading is the part of a process that the sweeper's worker touches.
type reading struct {
	kernel.Gate
	dir               string
	statFile, ioFile  kernel.File
	wantIO, wantStatm bool
	transient         bool // its files are not to be held
	hasRow            bool // this round's stat has come from a row

	at    time.Time
	stat  Stat
	times cpuTimes
	err   error
	io    [2]metric.Count // bytes read and written, by reaped children too

	statm statm
	// statmFor is what stat said when statm was read.
	statmFor struct {
		rssPages     uint64
		forked, read bool
	}
	thread int // the one that shows the memory, if the first has exited
}

// cpuTimes are the nanoseconds of a process and of the children that it has reaped.
type cpuTimes struct{ own, ownSystem, children, childrenSystem uint64 }

func (s *Stat) times(tick uint64) cpuTimes {
	return cpuTimes{(s.User + s.System) * tick, s.System * tick, (s.ChildUser + s.ChildSystem) * tick, s.ChildSystem * tick}
}

// systemPart applies a share in 65535ths.
func systemPart(nanos uint64, share uint16) uint64 {
	return uint64(float64(nanos) * float64(share) / math.MaxUint16)
}

// statmStep is by how many pages RSS must move for statm to be read again.
const statmStep = 64

func (r *reading) memoryDir() string {
	if r.thread != 0 {
		return r.dir + "/task/" + strconv.Itoa(r.thread)
	}
	return r.dir
}

func (r *reading) close() {
	r.statFile.Close()
	r.ioFile.Close()
}

func (f *FS) readNewcomer(r *reading, buf *kernel.Buffer) {
	r.err = f.root.ReadList(&r.statFile, r.dir, "stat", buf, r.stat.parse)
}

func (f *FS) readMember(r *reading, buf *kernel.Buffer) {
	if r.transient {
		defer r.close()
	}
	// io is read first, so that the start time in stat shows whether it came from
	// the same process.
	if r.wantIO {
		f.root.ReadKeys(&r.ioFile, r.dir, "io", buf, []string{"read_bytes:", "write_bytes:"}, r.io[:])
	}
	if !r.hasRow {
		r.at = kernel.Timed(func() { r.err = f.root.Read(&r.statFile, r.dir, "stat", buf, r.stat.parse) })
		r.times = r.stat.times(f.root.Tick)
	}
	if r.err != nil {
		return
	}
	if r.thread = 0; r.stat.State == 'Z' && !r.stat.Ended() {
		f.readThreadMemory(r, buf)
	}
	s, last := &r.stat, &r.statmFor
	if r.wantStatm && (!last.read || last.forked != s.Forked || distance(last.rssPages, s.RSSPages) > statmStep) {
		r.statm = f.readStatm(r.memoryDir(), buf, statm{resident: s.RSSPages})
		last.rssPages, last.forked, last.read = s.RSSPages, s.Forked, true
	}
}

// readThreadMemory takes the memory figures from a live thread. When the first
// thread exits ahead of the others, the process's stat shows no memory.
func (f *FS) readThreadMemory(r *reading, buf *kernel.Buffer) {
	tids, _ := listNumbers(r.dir+"/task", buf) // none, if it has ended meanwhile
	for _, tid := range tids {
		var thread Stat
		err := f.root.ReadOnce(r.dir, "task/"+strconv.Itoa(tid)+"/stat", buf, thread.parse)
		if err == nil && thread.VirtualBytes > 0 {
			r.thread, r.stat.VirtualBytes, r.stat.RSSPages = tid, thread.VirtualBytes, thread.RSSPages
			return
		}
	}
}

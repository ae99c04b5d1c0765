package procfs

import (
	"bytes"
	"fmt"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// Node is a reading of the whole machine.
type Node struct {
	At     time.Time // when CPU was read
	CPU    NodeCPU
	Memory NodeMemory

	OOMKills                                metric.Value
	CPUPressure, MemoryPressure, IOPressure metric.Pressure
}

// NodeCPU holds the machine's CPU times, in nanoseconds over all CPUs.
type NodeCPU struct {
	Online metric.Value // logical CPUs
	// Tasks is user, nice and system time. Guests' time is inside the first two.
	Tasks metric.Count
	// Busy is Tasks and the time spent on interrupts. Idle and iowait are not
	// read: they trade ticks with each other and can run backwards.
	Busy  metric.Count
	Steal metric.Count
}

// NodeMemory holds fields of /proc/meminfo, in bytes.
type NodeMemory struct {
	Total, Free, Available, Inactive, InactiveFile metric.Value
	SwapTotal, SwapFree, Corrupted, HugePages      metric.Value
}

// A NodeReader reads the machine's figures through held descriptors. It is for
// one goroutine at a time.
type NodeReader struct {
	fs                                       *FS
	buf                                      kernel.Buffer
	stat, meminfo, vmstat, cpu, memory, disk kernel.File
}

// NewNodeReader returns a reader, which must be closed.
func (f *FS) NewNodeReader() *NodeReader { return &NodeReader{fs: f} }

// Close gives up the reader's descriptors.
func (r *NodeReader) Close() {
	for _, f := range [...]*kernel.File{&r.stat, &r.meminfo, &r.vmstat, &r.cpu, &r.memory, &r.disk} {
		f.Close()
	}
}

// Read reads the machine. A file that fails costs only its own figures.
func (r *NodeReader) Read() (n Node) {
	root := &r.fs.root
	var err error
	n.At = kernel.Timed(func() {
		err = root.Read(&r.stat, root.Path, "stat", &r.buf, func(data []byte) bool { return n.CPU.parse(data, r.fs.root.Tick) })
	})
	if err != nil {
		absent := metric.NoCount(kernel.Reason(err))
		n.CPU = NodeCPU{Online: absent.Value(), Tasks: absent, Busy: absent, Steal: absent}
	}
	n.Memory = r.readMemory()

	// Unlike the others, vmstat is a list and comes a page at a time.
	var kills [1]metric.Count
	err = root.ReadList(&r.vmstat, root.Path, "vmstat", &r.buf, func(data []byte) bool {
		return kernel.ParseKeys(data, []string{"oom_kill"}, kills[:])
	})
	if n.OOMKills = kills[0].Value(); err != nil {
		n.OOMKills = metric.Absent(kernel.Reason(err))
	}

	n.CPUPressure = root.ReadPressure(&r.cpu, root.Path, "pressure/cpu", &r.buf)
	n.CPUPressure.Full = metric.Absent(metric.Unsupported) // undefined for a whole machine, and written as zero
	n.MemoryPressure = root.ReadPressure(&r.memory, root.Path, "pressure/memory", &r.buf)
	n.IOPressure = root.ReadPressure(&r.disk, root.Path, "pressure/io", &r.buf)
	return n
}

// parse reads the cpu lines at the top of /proc/stat and stops there. What
// follows can be huge, or have wrapped to negative numbers.
func (c *NodeCPU) parse(data []byte, tick uint64) bool {
	line, data := kernel.Line(data)
	name, line := kernel.Word(line)
	if string(name) != "cpu" {
		return false
	}
	const user, nice, system, irq, softirq, steal = 0, 1, 2, 5, 6, 7
	var column [steal + 1][]byte
	for i := range column {
		column[i], line = kernel.Word(line)
	}
	ok := true
	sum := func(columns ...int) metric.Count {
		var ticks uint64
		for _, i := range columns {
			n, valid := kernel.Uint(column[i])
			ok = ok && (valid && ticks+n >= n || i >= irq && len(column[i]) == 0)
			ticks += n
		}
		return metric.CountOf(ticks).Times(tick)
	}
	c.Tasks, c.Busy = sum(user, nice, system), sum(user, nice, system, irq, softirq)
	if len(column[steal]) > 0 {
		c.Steal = kernel.Count(column[steal]).Times(tick)
	}

	// Only online CPUs have a line. Their numbers can have gaps.
	online := 0
	for ; bytes.HasPrefix(data, []byte("cpu")); online++ {
		_, data = kernel.Line(data)
	}
	if online > 0 {
		c.Online = metric.Of(online)
	}
	return ok
}

func (r *NodeReader) readMemory() NodeMemory {
	var v [12]metric.Count
	r.fs.root.ReadKeys(&r.meminfo, r.fs.root.Path, "meminfo", &r.buf, []string{
		"MemTotal:", "MemFree:", "MemAvailable:", "Inactive:", "Inactive(file):",
		"SwapTotal:", "SwapFree:", "HardwareCorrupted:", "Hugepagesize:", "HugePages_Total:",
		"Active(file):", "SReclaimable:",
	}, v[:])
	kiB := func(i int) metric.Value { return v[i].Times(1024).Value() }
	available := kiB(2)
	if available == metric.Absent(metric.Unsupported) {
		// Before Linux 3.14. The kernel's figure is this less a small reserve.
		available = kiB(1).Add(kiB(4)).Add(kiB(10)).Add(kiB(11))
	}
	return NodeMemory{
		Total: kiB(0), Free: kiB(1), Available: available, Inactive: kiB(3), InactiveFile: kiB(4),
		SwapTotal: kiB(5), SwapFree: kiB(6), Corrupted: kiB(7), HugePages: kiB(8).Mul(v[9].Value()),
	}
}

// DiskNames returns the names of the block devices by major and minor number.
func (f *FS) DiskNames() map[[2]int]string {
	names := map[[2]int]string{}
	// Without the file, devices go by their numbers.
	for line := range bytes.Lines(f.content(f.root.Path, "partitions")) {
		var number [2]int
		var blocks, name string
		if _, err := fmt.Sscan(string(line), &number[0], &number[1], &blocks, &name); err == nil {
			names[number] = name
		}
	}
	return names
}

package procfs

import (
	"fmt"
	"strings"
	"testing"

	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
)

func TestNodeCPU(t *testing.T) {
	for name, c := range map[string]struct{ stat, want string }{
		"guest time is inside user time":  {nodetest.NodeStat(1, "100 0 0 100 0 0 0 0 100 0"), "1 100 100 0"},
		"interrupts are busy, not tasks":  {nodetest.NodeStat(2, "1 2 4 8 16 32 64 128 0 0"), "2 7 103 128"},
		"offline CPUs leave gaps":         {"cpu  1 0 0 0\ncpu0 1\ncpu7 0\nintr 0\n", "2 1 1 unsupported"},
		"later lines may be huge or junk": {nodetest.NodeStat(1, "1 0 0 0 0 0 0 0") + "softirq" + strings.Repeat(" 0", 70000) + "\nprocesses -1948031333\n", "1 1 1 0"},
		"wild steal costs only itself":    {nodetest.NodeStat(1, "1 0 0 0 0 0 0 18446744073709551615"), "1 1 1 malformed"},
		"junk":                            {"cpu  x\n", "malformed malformed malformed malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			proc := nodetest.NewProc(t, 1)
			proc.Write("", nodetest.Files{"stat": c.stat})
			f := open(t, proc.Root)
			f.root.Tick = 1
			n := f.NewNodeReader().Read()
			if got := fmt.Sprint(n.CPU.Online, n.CPU.Tasks.Value(), n.CPU.Busy.Value(), n.CPU.Steal.Value()); got != c.want {
				t.Errorf("online, tasks, busy, steal = %s, want %s", got, c.want)
			}
			if !n.Memory.Total.Available() {
				t.Error("memory was lost with CPU")
			}
		})
	}
}

func TestNodeHasNoFullCPUPressure(t *testing.T) {
	const stalls = "some avg10=0.00 total=2000000\nfull avg10=0.00 total=0\n"
	proc := nodetest.NewProc(t, 1)
	proc.Write("pressure", nodetest.Files{"cpu": stalls, "io": stalls})
	n := open(t, proc.Root).NewNodeReader().Read()
	if got := fmt.Sprint(n.CPUPressure.Some, n.CPUPressure.Full, n.IOPressure.Full); got != "2 unsupported 0" {
		t.Errorf("some and full of CPU, and full of I/O = %s", got)
	}
}

func TestReadersDoNotAllocate(t *testing.T) {
	f := open(t, "/proc")
	node := f.NewNodeReader()
	defer node.Close()
	self := &reading{dir: "/proc/self", wantIO: true}
	defer self.close()
	var buf kernel.Buffer
	var n Node
	allocations := testing.AllocsPerRun(20, func() {
		n = node.Read()
		f.readMember(self, &buf)
	})
	if allocations != 0 || self.err != nil || !n.CPU.Busy.Value().Available() || !n.Memory.Available.Available() {
		t.Errorf("%v allocations for %+v, %v", allocations, n, self.err)
	}
}

func FuzzNodeCPU(f *testing.F) {
	f.Add([]byte(nodetest.NodeStat(2, "1 2 3 4 5 6 7 8 9 10")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var c NodeCPU
		ok := c.parse(data, 1e7)
		tasks, _ := c.Tasks.Uint()
		if busy, known := c.Busy.Uint(); ok && known && busy < tasks {
			t.Errorf("%q gives busy %d below tasks %d", data, busy, tasks)
		}
	})
}

func TestNodeOfLinux310(t *testing.T) {
	proc := nodetest.NewProc(t, 2)
	proc.Write("", nodetest.Files{
		"meminfo": "MemTotal:  8000 kB\nMemFree:  1000 kB\nBuffers:  100 kB\nCached:  3000 kB\nInactive:  2500 kB\n" +
			"Active(file):  600 kB\nInactive(file):  2000 kB\nSwapTotal:  0 kB\nSwapFree:  0 kB\nSReclaimable:  400 kB\n",
		"vmstat": "nr_free_pages 250\npgfault 12\n",
	})
	n := open(t, proc.Root).NewNodeReader().Read()
	if got := fmt.Sprint(n.CPU.Online, n.Memory.Available, n.OOMKills, n.MemoryPressure.Some); got != "2 4096000 unsupported unsupported" {
		t.Errorf("CPUs, available memory, OOM kills and pressure = %s", got)
	}
}

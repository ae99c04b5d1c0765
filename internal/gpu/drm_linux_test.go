package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const pci = "0000:03:00.0"

// A drmNode has one card, and the management controller's display.
type drmNode struct {
	*Reader
	t         *testing.T
	proc, sys *nodetest.Tree
}

func newDRMNode(t *testing.T, module string, files nodetest.Files) *drmNode {
	n := &drmNode{t: t, proc: nodetest.NewTree(t, nodetest.Files{"stat": ""}), sys: nodetest.NewTree(t, nodetest.Files{
		"class/drm/card0/device/uevent": "DRIVER=ast\nPCI_SLOT_NAME=0000:01:00.0\n",
	})}
	for _, name := range []string{"card1", "card1-DP-1", "renderD128"} {
		n.sys.Write("class/drm/"+name+"/device", nodetest.Files{"uevent": "DRIVER=" + module + "\nPCI_ID=1002:744C\nPCI_SLOT_NAME=" + pci + "\n"})
	}
	n.sys.Write("class/drm/card1/device", files)
	n.Reader = NewReader(Options{ProcRoot: n.proc.Root, SysRoot: n.sys.Root, Vendors: Vendors()})
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func (n *drmNode) open(pid, fd int, target, info string) {
	n.proc.Write(fmt.Sprint(pid), nodetest.Files{fmt.Sprint("fdinfo/", fd): "pos:\t0\nflags:\t02100002\n" + info})
	link := filepath.Join(n.proc.Root, fmt.Sprint(pid, "/fd/", fd))
	_ = os.MkdirAll(filepath.Dir(link), 0o755) // Symlink reports a failure
	if err := os.Symlink(target, link); err != nil && !os.IsExist(err) {
		n.t.Fatal(err)
	}
}

func (n *drmNode) client(pid, fd, id int, lines ...string) {
	n.open(pid, fd, "/dev/dri/renderD128", fmt.Sprintf("drm-client-id:\t%d\ndrm-pdev:\t%s\n%s\n", id, pci, strings.Join(lines, "\n")))
}

// expect reads after two seconds, and compares the card's utilisation and each process's pid=percent/bytes.
func (n *drmNode) expect(want string) Device {
	n.t.Helper()
	time.Sleep(2 * time.Second)
	devices := n.Read().Devices
	if len(devices) != 1 {
		n.t.Fatalf("got the devices %+v", devices)
	}
	words := []string{devices[0].GPU.Metrics.UtilizationPercent.String()}
	for _, p := range devices[0].Processes {
		words = append(words, fmt.Sprintf("%d=%v/%v", p.PID, p.Percent, p.MemoryBytes))
	}
	if got := strings.Join(words, " "); got != want {
		n.t.Errorf("got %s, want %s", got, want)
	}
	return devices[0]
}

func busy(engine string, d time.Duration) string {
	return fmt.Sprintf("drm-engine-%s:\t%d ns", engine, d)
}

func TestAMDClientsCountOnceAndTheCardComesFromSysfs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newDRMNode(t, "amdgpu", nodetest.Files{
			"gpu_busy_percent": "80\n", "mem_info_vram_used": "5000\n", "mem_info_vram_total": "9000\n", "hwmon/hwmon3/power1_average": "212000000\n",
			"hwmon/hwmon3/temp1_input": "61000\n", "hwmon/hwmon3/freq1_input": "2100000000\n", "hwmon/hwmon3/power1_cap": "nonsense\n",
		})
		set := func(lines ...string) {
			lines = append(lines, "drm-memory-vram:\t2 KiB", "drm-resident-vram:\t2 KiB", "drm-memory-gtt:\t9 MiB", "drm-total-vram:\t7 MiB")
			n.client(10, 3, 1, lines...)
			n.client(10, 4, 1, lines...) // duplicated
			n.client(11, 3, 1, lines...) // inherited
		}
		set(busy("gfx", time.Hour))
		n.client(10, 5, 2, "drm-memory-vram:\t1 KiB")
		n.open(12, 3, "/dev/null", "")
		n.expect("80 10=warming_up/3072")

		set(busy("gfx", time.Hour+time.Second), busy("compute", 500*time.Millisecond))
		n.client(10, 5, 2, "drm-memory-vram:\t1 KiB", busy("gfx", 200*time.Millisecond))
		g := n.expect("80 10=60/3072").GPU
		m := &g.Metrics
		got := fmt.Sprintln(g.ID, g.Vendor, g.Device, g.Model, m.MemoryUsedBytes, m.PowerWatts, m.PowerLimitWatts, m.TemperatureCelsius, m.ClockHertz, m.EnergyJoules)
		if want := pci + " amd card1 1002:744C 5000 212 malformed 61 2100000000 unsupported\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}

		n.open(10, 6, "/dev/kfd", "")
		time.Sleep(maxSearchGap)
		n.expect("80 10=unsupported/3072")

		n.sys.Write("class/drm/card1/device", nodetest.Files{"power/runtime_status": "suspended\n"})
		n.proc.Remove("10")
		n.proc.Remove("11")
		if m := n.expect("0").GPU.Metrics; m.PowerWatts.Available() {
			t.Error("a sensor of a suspended card was read")
		}
	})
}

func TestI915SumsItsClientsByEngineAndKeepsACounterThatFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newDRMNode(t, "i915", nil)
		set := func(render, video time.Duration, microjoules string) {
			n.client(10, 3, 1, busy("render", render), busy("video", 0), "drm-resident-system0:\t1 MiB", "drm-resident-stolen-system0:\t0")
			n.client(20, 3, 2, busy("render", render/2), busy("video", video), "drm-engine-capacity-video:\t2")
			n.sys.Write("class/drm/card1/device", nodetest.Files{"hwmon/hwmon0/energy1_input": microjoules})
		}
		set(0, 0, "1000000")
		n.expect("warming_up 10=warming_up/1048576 20=warming_up/unsupported")
		set(time.Second, 2400*time.Millisecond, "61000000")
		if watts := n.expect("75 10=50/1048576 20=60/unsupported").GPU.Metrics.PowerWatts; watts != metric.Of(30) {
			t.Errorf("got %v W", watts)
		}
		set(800*time.Millisecond, 2400*time.Millisecond, "61000000")
		n.expect("0 10=0/1048576 20=0/unsupported")
		set(1200*time.Millisecond, 2400*time.Millisecond, "61000000")
		n.expect("15 10=10/1048576 20=5/unsupported")
	})
}

func TestXeCountsInCycles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newDRMNode(t, "xe", nil)
		set := func(cycles, total int) {
			n.client(10, 3, 1, fmt.Sprint("drm-cycles-ccs:\t", cycles), fmt.Sprint("drm-total-cycles-ccs:\t", total), "drm-engine-capacity-ccs:\t4",
				"drm-resident-vram0:\t1 KiB", "drm-resident-vram1:\t1024", "drm-resident-system:\t1 MiB")
		}
		set(100, 5000)
		n.expect("warming_up 10=warming_up/2048")
		set(1100, 6000)
		n.expect("25 10=25/2048")
		n.expect("0 10=0/2048")
	})
}

func TestAKernelThatNamesNoClientsDoesNotPassForIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newDRMNode(t, "i915", nil)
		n.open(10, 3, "/dev/dri/card0", "")
		n.expect("warming_up")
		n.expect("0")
		n.open(11, 3, "/dev/dri/renderD128", "")
		if d := n.expect("unsupported"); d.Listed.Available() {
			t.Error("the list passes for complete")
		}
	})
}

func TestProcessesThatWeMayNotExamineAreListedAsHidden(t *testing.T) {
	var d descriptors
	d.procRoot = "/proc"
	nodetest.WaitFor(t, "the search of init", func() bool {
		d.update(time.Now())
		return d.processes[1].due.After(d.processes[1].found)
	})
	_, err := os.Readlink("/proc/1/fd/0")
	if own, first := d.processes[os.Getpid()], d.processes[1]; own.denied || first.denied != os.IsPermission(err) {
		t.Errorf("we are %+v and init is %+v, whose descriptor gives %v", own, first, err)
	}
	if got := (&cardUse{listed: metric.Flag(true)}).percent(metric.Of(1), true); got != metric.Absent(metric.Denied) {
		t.Errorf("the sum over some of a card's clients is %v", got)
	}
}

func TestOneReadingSearchesOnlySoManyDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newDRMNode(t, "amdgpu", nodetest.Files{"gpu_busy_percent": "0"})
		n.client(10, 3, 1)
		n.open(20, 0, "/dev/null", "")
		for fd := 1; fd < searchBudget; fd++ {
			if err := os.Link(n.proc.Root+"/20/fd/0", fmt.Sprint(n.proc.Root, "/20/fd/", fd)); err != nil {
				t.Fatal(err)
			}
		}
		n.expect("0")
		n.expect("0 10=warming_up/unsupported")
	})
}

func FuzzFdinfo(f *testing.F) {
	f.Add("drm-client-id:\t1\ndrm-engine-gfx:\t5 ns\ndrm-engine-capacity-gfx:\t0\ndrm-memory-vram:\t18446744073709551615 MiB\n", "drm-engine-gfx:\t1\ndrm-resident-")
	f.Fuzz(func(t *testing.T, now, before string) {
		info, _ := parseFdinfo([]byte(now))
		earlier, _ := parseFdinfo([]byte(before))
		use := cardUse{engines: map[string]metric.Value{}}
		for _, v := range []metric.Value{use.addEngines(info.engines, earlier.engines, metric.Of(1)), info.memoryBytes} {
			if n, _ := v.Float(); n < 0 {
				t.Errorf("got %v", v)
			}
		}
	})
}

//go:build linux

package discover

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/monitor"
)

// births counts how often each target was handed on as fresh.
func (f *fixture) births() map[string]int {
	births := map[string]int{}
	for _, inventory := range f.history() {
		for _, t := range inventory.Targets {
			if t.Fresh {
				births[t.ID]++
			}
		}
	}
	return births
}

// kernelWatches returns the kernel's count of the fixture's watches.
func (f *fixture) kernelWatches() int {
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", f.tree.watches.inotify.fd))
	if err != nil {
		f.t.Fatal(err)
	}
	return strings.Count(string(info), "inotify wd:")
}

// breakInotify makes new watches fail, and the old ones fall silent.
func (f *fixture) breakInotify() {
	inotify := f.tree.watches.inotify
	working := inotify.fd
	inotify.fd = -1
	f.t.Cleanup(func() { inotify.fd = working })
}

// No walk could find these: each is gone within microseconds.
func TestCgroupRemovedAtOnceIsHandedOnOnce(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, cgroups *nodetest.Cgroups) {
		cgroups.Create("/batch")
		cgroups.Create("/docker")
		f := newFixture(t, Options{CgroupRoot: cgroups.Root, Globs: []string{"/batch/*"}, Matchers: Matchers(Runtimes())})
		f.run()
		const each = 50
		for i := range each {
			for _, path := range []string{fmt.Sprint("/batch/", i), fmt.Sprintf("/docker/%064x", i)} {
				cgroups.Create(path)
				cgroups.Remove(path)
			}
		}
		nodetest.WaitFor(t, "all have come and gone", func() bool { return len(f.births()) == 2*each && len(f.ids()) == 0 })
		for id, n := range f.births() {
			if n != 1 {
				t.Errorf("%s was born %d times", id, n)
			}
		}
	})
}

func TestWatchesFollowTheirDirectories(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	f := newFixture(t, Options{CgroupRoot: cgroups.Root, Globs: []string{"/*/*"}})
	before := f.kernelWatches()
	for round := range 3 {
		cgroups.Create("/pod")
		f.tree.catchUp()
		cgroups.Create(fmt.Sprint("/pod/", round))
		cgroups.Remove("/pod")
		f.step()
		f.step()
	}
	if got := f.births(); len(got) != 3 {
		t.Errorf("born %v", got)
	}
	if after := f.kernelWatches(); before == 0 || after != before || f.tree.size != 0 {
		t.Errorf("%d watches became %d, and %d nodes are left", before, after, f.tree.size)
	}
}

func TestCgroupMadeTwiceIsFreshTwice(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/a"}}, v2)
	for range 2 {
		f.remove("cgroup/a")
		f.make("cgroup/a")
		f.step()
	}
	if got := f.births(); got["/a"] != 2 {
		t.Errorf("born %v", got)
	}
}

func TestWalkFindsWhatInotifyCannot(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*/*"}}, v2)
	f.breakInotify()
	f.make("cgroup/a/b")
	f.step()
	f.step()
	f.want("/a/b")
	if log := f.logged(); strings.Count(log, "may take seconds") != 1 || strings.Contains(log, "max_user_watches") {
		t.Errorf("want one line, which does not blame the limit on watches, in %q", log)
	}
}

func TestThoroughWalkSeesASwapThatInotifyMissed(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*"}}, v2, "cgroup/old")
	f.remove("cgroup/old")
	f.make("cgroup/new")
	f.tree.watches.inotify.drain(func(event) {})
	for range thoroughEvery {
		f.step()
	}
	f.want("/new")
}

func TestOverflowOfTheQueueMakesTheWalkThorough(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*"}}, v2, "cgroup/old", "cgroup/0 <- a file")
	var capacity int
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	if _, err := fmt.Sscan(string(text), &capacity); err != nil {
		t.Fatal(err)
	}
	for i := range capacity/2 + 1 { // each makes two events
		if err := os.Rename(fmt.Sprint(f.root, "/cgroup/", i%2), fmt.Sprint(f.root, "/cgroup/", 1-i%2)); err != nil {
			t.Fatal(err)
		}
	}
	f.remove("cgroup/old")
	f.make("cgroup/new")            // which leaves the link count as it was
	for range 1 + capacity/20_000 { // a walk takes only so many events
		f.step()
	}
	f.want("/new")
	f.wantGaps(1)
}

func TestWatchThatTheKernelEndsIsMadeAgain(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*"}}, v2)
	f.tree.watches.inotify.remove(f.tree.watches.byDirectory[directory{f.tree.root, 0}].id) // as an unmount does
	if f.step(); f.kernelWatches() != 1 {
		t.Errorf("the kernel has %d watches, want 1", f.kernelWatches())
	}
}

func FuzzParseEvents(f *testing.F) {
	header := func(mask, size uint32) []byte {
		return binary.NativeEndian.AppendUint32(append(binary.NativeEndian.AppendUint32(make([]byte, 4), mask), 0, 0, 0, 0), size)
	}
	if !parseEvents(header(unix.IN_Q_OVERFLOW, 0), nil) {
		f.Error("an overflow goes unnoticed")
	}
	f.Add(append(header(unix.IN_CREATE|unix.IN_ISDIR, 4), "ab\x00\x00"...))
	f.Add(header(unix.IN_ISDIR, 1<<31))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseEvents(data, func(e event) {
			if (e.name == "") != e.ended || strings.Contains(e.name, "\x00") {
				t.Errorf("an event names %q", e.name)
			}
		})
	})
}

// realNode has n containers in real cgroups, two to a pod.
func realNode(b *testing.B, n int) (*fixture, *nodetest.Cgroups) {
	cgroups := nodetest.NewCgroups(b)
	for i := range n {
		cgroups.Create(fmt.Sprintf("/kubepods/burstable/pod%036d/%064x", i/2, i))
	}
	named := decoratorFunc(func(inventory *monitor.Inventory) {
		for i := range inventory.Targets {
			inventory.Targets[i].Name = "named"
		}
	})
	f := newFixture(b, Options{CgroupRoot: cgroups.Root, Matchers: Matchers(Runtimes()), Decorators: []Decorator{named}})
	if got := len(f.latest().Targets); got != n {
		b.Fatalf("found %d containers of %d", got, n)
	}
	return f, cgroups
}

func cpuTime() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &ts) // this clock always exists
	return time.Duration(ts.Nano())
}

// BenchmarkNode measures the periodic walk of an unchanged node, and the new
// inventory that a change costs.
func BenchmarkNode(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			f, _ := realNode(b, n)
			b.Run("walk", func(b *testing.B) {
				began := cpuTime()
				for b.Loop() {
					f.step()
				}
				b.ReportMetric((cpuTime()-began).Seconds()*1000/float64(b.N)/walkEvery.Seconds(), "cpu-ms/s")
			})
			b.Run("inventory", func(b *testing.B) {
				b.ReportAllocs()
				began := cpuTime()
				for b.Loop() {
					f.assemble()
				}
				b.ReportMetric((cpuTime()-began).Seconds()*1000/float64(b.N), "cpu-ms/op")
			})
		})
	}
}

// BenchmarkPromptness measures the time from a mkdir to the inventory that has it.
func BenchmarkPromptness(b *testing.B) {
	f, cgroups := realNode(b, 1_000)
	cgroups.Create("/docker")
	born := make(chan struct{}, 1)
	f.changes.publish = func(inventory monitor.Inventory) {
		for i := range inventory.Targets {
			if inventory.Targets[i].Fresh {
				born <- struct{}{}
			}
		}
	}
	f.run()
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		time.Sleep(20 * time.Millisecond)
		b.StartTimer()
		if err := os.Mkdir(cgroups.Dir("cpuacct", fmt.Sprintf("/docker/f%063x", i)), 0o755); err != nil {
			b.Fatal(err)
		}
		<-born
	}
}

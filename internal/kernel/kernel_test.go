package kernel_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func openRoot(t *testing.T, files nodetest.Files) (*kernel.Root, *nodetest.Tree) {
	t.Helper()
	tree := nodetest.NewTree(t, files)
	root, err := kernel.OpenRoot(tree.Root)
	if err != nil {
		t.Fatal(err)
	}
	return &root, tree
}

func TestErrorsBecomeReasons(t *testing.T) {
	for errno, want := range map[syscall.Errno]metric.Reason{
		syscall.ESRCH: metric.Gone, syscall.ENOENT: metric.Unsupported, syscall.ENODEV: metric.Unsupported,
		syscall.EACCES: metric.Denied, syscall.EMFILE: metric.Stale, syscall.EIO: metric.Malformed,
	} {
		if got := kernel.Reason(fmt.Errorf("read: %w", errno)); got != want {
			t.Errorf("%v gives %v, want %v", errno, got, want)
		}
	}
}

func TestFaultIsReportedOnceUntilTheFileRecovers(t *testing.T) {
	root, tree := openRoot(t, nil)
	faults := 0
	root.Fault = func(metric.Reason, *fs.PathError) { faults++ }
	var f kernel.File
	var buf kernel.Buffer
	got := []metric.Value{root.ReadCount(&f, root.Path, "n", &buf).Value()}
	for _, content := range []string{"x", "-1", "7\n", ""} {
		tree.Write("", nodetest.Files{"n": content})
		got = append(got, root.ReadCount(&f, root.Path, "n", &buf).Value())
	}
	if fmt.Sprint(got) != "[unsupported malformed malformed 7 malformed]" || faults != 2 {
		t.Errorf("got %v with %d faults", got, faults)
	}
}

func TestLargeFileIsReadWholeAndAHugeOneRefused(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		root, _ := openRoot(t, nodetest.Files{"large": strings.Repeat("x", 1<<20), "huge": ""})
		if err := os.Truncate(root.Path+"/huge", 64<<30); err != nil {
			t.Fatal(err)
		}
		var buf kernel.Buffer
		if err := root.ReadOnce(root.Path, "large", &buf, func(data []byte) bool { return len(data) == 1<<20 }); err != nil {
			t.Error(err)
		}
		if err := root.ReadOnce(root.Path, "huge", &buf, func([]byte) bool { return true }); !errors.Is(err, syscall.EFBIG) {
			t.Errorf("got %v", err)
		}
	})
}

func TestKeysFailOneByOne(t *testing.T) {
	for content, want := range map[string]string{
		"a 1\nnovel 0.5 x\njunk\nb    2 kB\n": "1 2",
		"a 1\n":                               "1 unsupported",
		"a -1\nb 2":                           "malformed 2",
		"a 18446744073709551616\nb 2":         "malformed 2",
		"no table at all":                     "malformed malformed",
	} {
		var v [2]metric.Count
		kernel.ParseKeys([]byte(content), []string{"a", "b"}, v[:])
		if got := fmt.Sprint(v[0].Value(), v[1].Value()); got != want {
			t.Errorf("%q gives %s, want %s", content, got, want)
		}
	}
}

func FuzzUintAgreesWithStrconv(f *testing.F) {
	for _, seed := range []string{"", "0", "-1", "18446744073709551615", "18446744073709551616", "99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		want, err := strconv.ParseUint(word, 10, 64)
		if got, ok := kernel.Uint([]byte(word)); ok != (err == nil) || ok && got != want {
			t.Errorf("Uint(%q) = %d, %v", word, got, ok)
		}
	})
}

type item struct {
	kernel.Gate
	hang  chan struct{}
	reads atomic.Int32
}

func readItem(it *item, _ *struct{}) {
	if it.reads.Add(1); it.hang != nil {
		<-it.hang
	}
}

func TestSweepLeavesAHangingReadBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &kernel.Sweeper[struct{}]{Timeout: time.Second}
		first, stuck, last := &item{}, &item{hang: make(chan struct{})}, &item{}
		start := time.Now()
		for range 3 {
			kernel.Sweep(s, []*item{first, stuck, last}, readItem)
			if !first.Fresh() || stuck.Fresh() || !last.Fresh() || s.Stuck() != 1 {
				t.Fatalf("fresh: %v %v %v, stuck: %d", first.Fresh(), stuck.Fresh(), last.Fresh(), s.Stuck())
			}
		}
		if waited := time.Since(start); waited != 2*time.Second || stuck.reads.Load() != 1 {
			t.Errorf("waited %v for %d reads of the item that hangs", waited, stuck.reads.Load())
		}

		var released atomic.Bool
		if s.Retire(stuck, func() { released.Store(true) }); released.Load() {
			t.Error("released while it was being read")
		}
		close(stuck.hang)
		synctest.Wait()
		if !released.Load() || s.Stuck() != 0 {
			t.Errorf("released: %v, stuck: %d", released.Load(), s.Stuck())
		}
	})
}

func TestStuckThreadsAreBounded(t *testing.T) { nodetest.Capped(t, 32, sweepWhileEveryReadHangs) }

func sweepWhileEveryReadHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &kernel.Sweeper[struct{}]{Timeout: time.Second}
		hang := make(chan struct{})
		items := make([]*item, 100_000)
		for i := range items {
			items[i] = &item{hang: hang}
		}
		start := time.Now()
		kernel.Sweep(s, items, readItem)
		kernel.Sweep(s, items, readItem)
		if s.Stuck() != kernel.MaxStuck || time.Since(start) > 4*s.Timeout {
			t.Errorf("%d reads hang, after %v", s.Stuck(), time.Since(start))
		}
		close(hang)
		synctest.Wait()
		if kernel.Sweep(s, items, readItem); !items[len(items)-1].Fresh() {
			t.Error("the sweeper did not recover")
		}
	})
}

func TestInterruptedReadIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for interruptions, want := range map[int]int{0: 1, 1: 2, 100: 3} {
			reads := 0
			at := kernel.Timed(func() {
				if reads++; reads <= interruptions {
					time.Sleep(time.Second)
				}
			})
			if reads != want || !at.Equal(time.Now()) {
				t.Errorf("%d interruptions: %d reads, the last %v ago", interruptions, reads, time.Since(at))
			}
		}
	})
}

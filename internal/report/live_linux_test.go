package report

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/ledger"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && (os.Args[1] == "memfd" || os.Args[1] == "huge") {
		if err := holdWithoutFaults(os.Args[1]); err != nil {
			log.Fatal(err)
		}
		return
	}
	nodetest.Main(m)
}

// holdWithoutFaults takes 200 MiB in a way that causes few page faults.
func holdWithoutFaults(how string) error {
	const size = 200 * mib
	if how == "memfd" {
		fd, err := unix.MemfdCreate("spike", 0)
		return errors.Join(err, unix.Fallocate(fd, 0, 0, size))
	}
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // without huge pages, faults show the spike
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return err
}

// measure runs a script in a real cgroup, and returns its record. It is sampled
// only where it pauses, and after its end.
func measure(t *testing.T, live *nodetest.Cgroups, script string, limit func(path string)) metric.Record {
	t.Helper()
	const path = "/pod/job"
	m, err := monitor.New(monitor.Options{ProcRoot: "/proc", CgroupRoot: live.Root, Interval: time.Minute, NoExitAccounting: true})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	var j ledger.Ring
	if err := m.SetStore(&j); err != nil {
		t.Fatal(err)
	}
	m.Sample()
	time.Sleep(20 * time.Millisecond) // a cgroup's time of birth is that coarse
	job := live.Shell(path, "set -e; "+script+"; echo survived")
	defer live.Remove(filepath.Dir(path))
	limit(path)
	m.SetInventory(monitor.Inventory{Targets: []monitor.Target{{Identity: metric.Identity{ID: path, Runtime: metric.Cgroup}, CgroupPath: path, Fresh: true}}})
	job.Resume()
	line := job.Line()
	for ; line == "paused"; line = job.Line() {
		m.Sample()
		job.Resume()
	}
	if job.Wait(); line != "survived" {
		t.Fatalf("the job failed: %s", script)
	}
	var records []metric.Record
	nodetest.WaitFor(t, "the record", func() bool {
		m.Sample()
		records, _ = j.After(0, 1)
		return len(records) > 0
	})
	return records[0]
}

// A sizingCase is a script with these commands, and the bounds of its suggestion.
//
//	spike       holds 300 MiB for a moment
//	tmpfs       holds 200 MiB in tmpfs for a moment
//	work memfd  the same in a memfd
//	work huge   the same in huge pages
//	stream N    reads file N, of 500 MiB, twice, and holds 30 MiB
//	save N      writes file N, of 250 MiB
type sizingCase struct {
	script             string
	limit, least, most int // MiB
}

// byFaults reports whether cache hides the case's spike from the kernel's mark.
func (c sizingCase) byFaults() bool {
	return strings.Contains(c.script, "spike; stream") || strings.Contains(c.script, "rm 1; pause; spike")
}

// limitOwn limits the memory of the job's cgroup, and limitParent that of its parent.
func limitOwn(path string) string    { return path }
func limitParent(path string) string { return filepath.Dir(path) }

func testSizing(t *testing.T, limited func(path string) string, cases map[string]sizingCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if huge, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); bytes.Contains(huge, []byte("[always]")) && c.byFaults() {
				t.Skip("huge pages hide a spike from the count of faults")
			}
			live := nodetest.NewCgroups(t)
			if !live.Has("memory") {
				t.Skip("needs the memory controller")
			}
			run := func(limit int) metric.Record {
				shared := filepath.Join("/dev/shm", filepath.Base(live.Dir("memory", "/")))
				defer os.Remove(shared)
				// A file's holes fill the page cache without a disk.
				prelude := fmt.Sprintf(`cd %q; shared=%q
spike() { dd if=/dev/zero of=/dev/null bs=300M count=1 status=none; }
tmpfs() { dd if=/dev/zero of=$shared bs=1M count=200 status=none; rm $shared; }
save() { dd if=/dev/zero of=$1 bs=1M count=250 conv=fsync status=none; }
stream() { truncate -s 500M $1; dd if=$1 of=/dev/null bs=30M status=none; cat $1 >/dev/null; }
`, t.TempDir(), shared)
				return measure(t, live, prelude+c.script, func(path string) {
					if limit > 0 {
						live.LimitMemory(limited(path), limit*mib)
					}
				})
			}
			rec := run(c.limit)
			if mark, _ := rec.Metrics.MemoryPeakBytes.Float(); mark < 200*mib {
				t.Skipf("the kernel's mark is %.0f: it keeps none, or the files are not on a disk", mark)
			}
			g := groupsOf(t, reportOf(t, Options{By: ByContainer}, rec))[0]
			suggested, _ := g.value(suggestedMemory).Float()
			t.Logf("mark %s, need %s, at most %s: %s", formatBytes(rec.Metrics.MemoryPeakBytes), formatBytes(g.value(peakMemory)), formatBytes(g.value(maxMemory)), g.suggestion())
			if size := int(suggested) / mib; size < c.least || size > c.most {
				t.Fatalf("want %d to %d MiB", c.least, c.most)
			}
			run(int(suggested) / mib)
		})
	}
}

func TestARealJobSurvivesUnderItsSuggestedMemory(t *testing.T) {
	testSizing(t, limitOwn, map[string]sizingCase{
		"a spike between samples":     {"pause; spike; pause", 0, 320, 384},
		"no sample at all":            {"spike", 0, 320, 384},
		"streaming":                   {"pause; stream 1; pause; stream 2; pause", 0, 64, 64},
		"streaming, and no sample":    {"stream 1", 0, 64, 64},
		"cache that fills the limit":  {"pause; stream 1; pause", 256, 64, 64},
		"a file grows and is deleted": {"pause; stream 1; pause; truncate -s 900M 1; cat 1 >/dev/null; rm 1; pause", 0, 64, 64},
		"tmpfs":                       {"pause; dd if=/dev/zero of=$shared bs=1M count=60 status=none; stream 1; pause", 0, 128, 128},
		"a spike, then more cache":    {"pause; spike; stream 1; pause", 0, 320, 512},
		"the same, and no sample":     {"spike; stream 1", 0, 320, 512},
		"a spike below an old mark":   {"pause; stream 1; pause; rm 1; pause; spike; pause", 0, 320, 448},
		"a spike in a full limit":     {"pause; stream 1; pause; spike; stream 2; pause", 480, 320, 512},
		"a spike on top of cache":     {"pause; stream 1; pause; spike; pause", 0, 320, 448},
	})
}

func TestAPeakThatEvictsCacheCountsThoughItTakesNoFaults(t *testing.T) {
	testSizing(t, limitOwn, map[string]sizingCase{
		"tmpfs":                    {"pause; save 1; pause; tmpfs; pause", 256, 256, 320},
		"a memfd":                  {"pause; stream 1; pause; work memfd; pause", 256, 256, 320},
		"huge pages":               {"pause; stream 1; pause; work huge; pause", 256, 256, 320},
		"the job ends at once":     {"pause; stream 1; pause; work memfd", 256, 256, 320},
		"cache comes back later":   {"pause; stream 1; pause; tmpfs; pause; stream 2; pause", 256, 256, 320},
		"no peak":                  {"pause; save 1; pause; save 2; pause", 256, 64, 64},
		"no peak, a file is freed": {"pause; stream 1; pause; rm 1; pause", 256, 64, 64},
	})
	testSizing(t, limitParent, map[string]sizingCase{
		"the parent's limit":          {"pause; stream 1; pause; work memfd; pause", 256, 256, 320},
		"the parent's limit, no peak": {"pause; stream 1; pause; rm 1; pause", 256, 64, 64},
	})
}

func TestAPeakInTmpfsBelowTheMarkCountsOnV1(t *testing.T) {
	if nodetest.NewCgroups(t).Layout == "v2" {
		t.Skip("v2 does not count freed pages")
	}
	testSizing(t, limitOwn, map[string]sizingCase{
		"below an old mark": {"pause; stream 1; pause; rm 1; pause; tmpfs; pause", 0, 256, 320},
		"then more cache":   {"pause; tmpfs; stream 1; pause", 0, 256, 320},
	})
}

func TestARealJobThatIsThrottledGetsNoSizeOfCPU(t *testing.T) {
	live := nodetest.NewCgroups(t)
	if !live.Has("cpu") {
		t.Skip("needs the cpu controller")
	}
	rec := measure(t, live, "pause; work spin 100ms", func(path string) {
		if live.Layout == "v2" {
			live.Set(path, "cpu.max", "10000 100000")
		} else {
			live.Set(path, "cpu.cfs_quota_us", "10000")
		}
	})
	if g := groupsOf(t, reportOf(t, Options{By: ByContainer}, rec))[0]; g.value(suggestedCPU).Available() || !slices.Contains(g.cpuDoubts.Keys(), "throttled") {
		t.Errorf("got %s from %+v", g.suggestion(), rec.Metrics)
	}
}

package bpf

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"jiffymon/internal/discover"
	"jiffymon/internal/lifecycle"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// An agent records the cgroups below /jobs. It is paused until it is started.
type agent struct {
	monitor    *monitor.Monitor
	discoverer *discover.Discoverer

	mu      sync.Mutex
	records []metric.Record
}

func (*agent) Recover(func(*metric.Record)) ([]byte, error) { return nil, nil }
func (*agent) Checkpoint(func() ([]byte, error))            {}
func (*agent) Dir() string                                  { return "" }

func (a *agent) Finished(r metric.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records = append(a.records, r)
}

func pausedAgent(t *testing.T, live *nodetest.Cgroups, glob string) *agent {
	t.Helper()
	live.Create("/jobs")
	programs := load(t, live.Root)
	a := &agent{monitor: must(monitor.New(monitor.Options{CgroupRoot: live.Root, Interval: 100 * time.Millisecond}))}
	t.Cleanup(func() { a.monitor.Close() })
	a.discoverer = must(discover.New(discover.Options{ProcRoot: "/proc", CgroupRoot: live.Root, Globs: []string{glob}}, a.monitor.SetInventory))
	t.Cleanup(func() { a.discoverer.Close() })
	programs.Unlisted = a.discoverer.ExpectRemovals(100 * time.Millisecond)
	a.monitor.Observe(programs.Observers)
	if err := a.monitor.SetStore(a); err != nil {
		t.Fatal(err)
	}
	a.discoverer.FirstPass(t.Context())
	a.monitor.Sample()
	return a
}

func (a *agent) start(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { a.discoverer.Run(ctx) })
	running.Go(func() { _ = a.monitor.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
}

func (a *agent) await(t *testing.T, count int) (records []metric.Record) {
	t.Helper()
	nodetest.WaitFor(t, fmt.Sprint(count, " records"), func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		records = slices.Clone(a.records)
		return len(records) >= count
	})
	return records
}

// run runs a script in a cgroup, which it then removes at once.
func run(live *nodetest.Cgroups, path, script string) {
	w := live.Shell(path, script)
	w.Resume()
	w.Wait()
	live.Remove(path)
}

func seconds(r metric.Record) float64 {
	cpu, _ := r.Metrics.CPUSeconds.Or(metric.Of(0)).Float()
	return cpu
}

func TestAContainerThatCameAndWentUnseenGetsItsExactTotals(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := pausedAgent(t, live, "/jobs/*")
		began := time.Now()
		// As under crun, the processes are in a child, which is removed first.
		w := live.Shell("/jobs/a/container", "work spin 80ms; (work spin 20ms &) | cat; work hold 40; exit 3")
		w.Resume()
		w.Line()
		peak := metric.Absent(metric.Gone)
		w.Resume()
		w.Wait()
		if live.Has("memory") {
			name := map[bool]string{true: "memory.peak", false: "memory.max_usage_in_bytes"}[live.Layout == "v2"]
			var bytes int
			must(fmt.Sscan(string(must(os.ReadFile(filepath.Join(live.Dir("memory", "/jobs/a"), name)))), &bytes))
			peak = metric.Of(bytes)
		}
		live.Remove("/jobs/a")
		ended := time.Now()

		a.start(t)
		rec := a.await(t, 1)[0]
		f, kernel := rec.Metrics, live.CPU("/jobs")
		t.Logf("%+.4f%% of the kernel's %.3f s", 100*(seconds(rec)/kernel-1), kernel)
		if !rec.Complete || f.CPUComplete != metric.Flag(true) || math.Abs(seconds(rec)/kernel-1) > 0.002 || f.ExitCode != metric.Of(3) ||
			live.Has("memory") && (f.MemoryPeakBytes != peak || f.OOMKills != metric.Of(0)) {
			t.Errorf("got %+v, want %v s and a peak of %v", rec, kernel, peak)
		}
		if rec.Start.Before(began) || rec.End.After(ended) || rec.End.Sub(rec.Start) < 80*time.Millisecond {
			t.Errorf("it ran from %v to %v, within %v and %v", rec.Start, rec.End, began, ended)
		}
	})
}

func TestACgroupThatWasReadHalfMadeGetsOneCompleteRecord(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := pausedAgent(t, live, "/jobs/*")
		if err := os.Mkdir(live.Dir("blkio", "/jobs/c"), 0o755); err != nil {
			t.Fatal(err)
		}
		a.monitor.SetInventory(monitor.Inventory{Targets: []monitor.Target{{Identity: metric.Identity{ID: "c"}, CgroupPath: "/jobs/c", Fresh: true}}})
		a.monitor.Sample()
		run(live, "/jobs/c", "work spin 5ms; exit 7")
		nodetest.WaitFor(t, "a record", func() bool { a.monitor.Sample(); return len(a.records) > 0 })
		if rec := a.records[0]; len(a.records) != 1 || !rec.Complete || rec.Metrics.ExitCode != metric.Of(7) {
			t.Errorf("got %+v", a.records)
		}
	})
}

func TestEachOfManyContainersGetsOneCompleteRecord(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := pausedAgent(t, live, "/jobs/*/*")
		const count = 30
		for i := range count {
			switch i {
			case count / 2:
				a.start(t)
			case 3: // whose parent is gone before it can be watched
				run(live, "/jobs/unwatched/c", fmt.Sprint("exit ", i))
				live.Remove("/jobs/unwatched")
				continue
			}
			// Every other one restarts at one path.
			run(live, fmt.Sprint("/jobs/pod/", i%2*i), fmt.Sprint("work spin 5ms; exit ", i))
		}
		codes, sum := map[metric.Value]bool{}, 0.0
		records := a.await(t, count)
		for _, rec := range records {
			if codes[rec.Metrics.ExitCode], sum = true, sum+seconds(rec); !rec.Complete || !rec.Metrics.ExitCode.Available() {
				t.Errorf("got %+v", rec)
			}
		}
		if kernel := live.CPU("/jobs"); len(records) != count || len(codes) != count || math.Abs(sum/kernel-1) > 0.002 {
			t.Errorf("%d records have %d exit codes, and %v s of the kernel's %v s", len(records), len(codes), sum, kernel)
		}
	})
}

func TestTheExitCodeIsThatOfTheMainProcess(t *testing.T) {
	live := nodetest.NewCgroups(t)
	a := pausedAgent(t, live, "/jobs/*")
	start := func(path, script string) *nodetest.Workload {
		w := live.Shell(path, script)
		w.Resume()
		return w
	}
	finish := func(w *nodetest.Workload) {
		w.Line()
		w.Resume()
		w.Wait()
	}
	const unknown = -1
	want := map[string]int{}
	for name, c := range map[string]struct {
		code int
		live func(path string)
	}{
		"a child that fails": {0, func(path string) { start(path, "(exit 9); true").Wait() }},
		"a signal":           {128 + 11, func(path string) { start(path, "ulimit -c 0; kill -SEGV $$").Wait() }},
		"a command run beside it": {4, func(path string) {
			main := start(path, "pause; exit 4")
			start(path, "exit 1").Wait()
			finish(main)
		}},
		"a command that outlives its failure": {4, func(path string) {
			main, beside := start(path, "pause; exit 4"), start(path, "pause")
			finish(main)
			finish(beside)
		}},
		"an orphan that ends first": {5, func(path string) { start(path, "( (sleep 0.1; exit 1) & ) | cat; exit 5").Wait() }},
		"a leftover that is stopped": {0, func(path string) {
			start(path, `sh -c 'while kill -0 $0 2>/dev/null; do sleep 0.01; done; kill $$' $$ & exit 0`).Wait()
		}},
		"a clean-up after a failure": {unknown, func(path string) {
			start(path, "exit 7").Wait()
			time.Sleep(2 * lifecycle.EmptyGrace) // which makes it another run
			start(path, "true").Wait()
		}},
		"a daemon": {6, func(path string) {
			start(path, `sh -c 'while kill -0 $0 2>/dev/null; do sleep 0.01; done; exit 6' $$ & exit 0`).Wait()
		}},
	} {
		path := "/jobs/" + strings.ReplaceAll(name, " ", "-")
		c.live(path)
		live.Remove(path)
		want[path] = c.code
	}
	a.start(t)
	for _, rec := range a.await(t, len(want)) {
		if rec.Metrics.ExitCode.Or(metric.Of(unknown)) != metric.Of(want[rec.ID]) {
			t.Errorf("%s: exit code %v, want %d", rec.ID, rec.Metrics.ExitCode, want[rec.ID])
		}
	}
}

func TestAnOOMKillOutlivesItsCgroup(t *testing.T) {
	live := nodetest.NewCgroups(t)
	if !live.Has("memory") {
		nodetest.Skip(t, "needs the memory controller")
	}
	a := pausedAgent(t, live, "/jobs/*")
	live.Create("/jobs/a/step")
	live.LimitMemory("/jobs/a", 32<<20)
	run(live, "/jobs/a/step", "work hold 128")
	// A dying process may pass the limit by a page, so the peak to expect is the kernel's own.
	file := "/memory.max_usage_in_bytes"
	if live.Layout == "v2" {
		file = "/memory.peak"
	}
	text, err := os.ReadFile(live.Dir("memory", "/jobs/a") + file)
	peak, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || peak < 32<<20 {
		t.Fatalf("the kernel's peak is %q: %v", text, err)
	}
	live.Remove("/jobs/a")
	a.start(t)
	if f := a.await(t, 1)[0].Metrics; f.OOMKills != metric.Of(1) || f.ExitCode != metric.Of(137) || f.MemoryPeakBytes != metric.Of(peak) {
		t.Errorf("got %+v, and the kernel's peak is %d", f, peak)
	}
	nodetest.WaitFor(t, "the node to count the kill", func() bool { return a.monitor.Latest().Node.Metrics.ContainersOOMKills == metric.Of(1) })
}

func TestACgroupThatIsKeptHasTheEndAndExitCodeOfEachRun(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := pausedAgent(t, live, "/jobs/*")
		for i, code := range []int{7, 0} {
			w := live.Shell("/jobs/a", fmt.Sprint("work spin 50ms; exit ", code))
			w.Resume()
			w.Wait()
			ended := time.Now()
			if i == 0 {
				a.start(t)
			}
			if rec := a.await(t, i+1)[i]; !rec.Complete || rec.Metrics.ExitCode != metric.Of(code) || rec.End.After(ended) {
				t.Errorf("run %d, over by %v: got %+v", i, ended, rec)
			}
		}
		live.Remove("/jobs/a")
		run(live, "/jobs/b", "true")
		if records := a.await(t, 3); records[2].ID != "/jobs/b" {
			t.Errorf("the removal made a record: %+v", records[2])
		}
	})
}

func TestACgroupOfV1WithoutCPUAccountingHasTheSumOfItsTasks(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		if live.Layout != "v1" {
			return // there every cgroup counts CPU time
		}
		a := pausedAgent(t, live, "/jobs/*")
		a.start(t)
		for i, kept := range []bool{false, true} {
			path := fmt.Sprint("/jobs/", i)
			w := nodetest.Shell(t, "for n in $(seq 50); do (:); done; work spin 300ms; exit 2")
			for _, dir := range slices.Compact([]string{live.Dir("memory", path), live.Dir("pids", path)}) {
				if err := os.Mkdir(dir, 0o755); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, w.PID), 0); err != nil {
					t.Fatal(err)
				}
			}
			w.Resume()
			kernel := w.Wait().Seconds()
			if !kept {
				live.Remove(path)
			}
			// wait4 lacks the last time slice of each thread but a process's first.
			if rec := a.await(t, i+1)[i]; !rec.Complete || seconds(rec) < kernel || seconds(rec) > kernel*1.05 || rec.Metrics.ExitCode != metric.Of(2) {
				t.Errorf("got %+v, want %v s", rec, kernel)
			}
		}
	})
}

func TestRemovalsThatFindNoRoomAreCounted(t *testing.T) {
	live := nodetest.NewCgroups(t)
	source := load(t, live.Root).Lives.(*lives)
	source.stream.mu.Lock() // as if the agent were not being scheduled
	const count = 3000      // of 450 bytes each
	for range count {
		dir := filepath.Join(live.Dir("unified", "/"), strings.Repeat("x", 250))
		if err := os.Mkdir(dir, 0o755); err != nil || os.Remove(dir) != nil {
			t.Fatal(err)
		}
	}
	source.stream.mu.Unlock()
	reported := 0
	nodetest.WaitFor(t, "every removal to be reported or counted", func() bool {
		reported += len(source.Removed())
		return reported+int(source.Lost()) == count
	})
	if reported == 0 || source.Lost() == 0 {
		t.Errorf("%d are reported, and %d lost", reported, source.Lost())
	}
}

// Linux 7.3 removes a cgroup whose last process has ended, but has yet to leave its CPU.
func TestACgroupThatIsRemovedBeforeItEmptiesIsRecordedAndForgotten(t *testing.T) {
	live := nodetest.NewCgroups(t)
	a := pausedAgent(t, live, "/jobs/*")
	table := load(t, live.Root).Lives.(*lives).table
	own := map[lifeKey]bool{} // the table has the cgroups of other tests too

	const count = 50
	for i := range count {
		path := fmt.Sprint("/jobs/", i)
		w := live.Shell(path, "exit 3")
		for h, controller := range map[hierarchy]string{cpuacct: "cpuacct", unified: "unified", memory: "memory", pids: "pids"} {
			if info, err := os.Stat(live.Dir(controller, path)); err == nil {
				own[lifeKey{info.Sys().(*syscall.Stat_t).Ino, 1 << h}] = true
			}
		}
		w.Resume()
		// The moment lasts microseconds, so there is no pause between the tries.
		for busy := true; busy; {
			busy = errors.Is(syscall.Rmdir(live.Dir("cpuacct", path)), syscall.EBUSY)
		}
		w.Wait()
		live.Remove(path)
	}

	a.start(t)
	for _, rec := range a.await(t, count) {
		if !rec.Complete || rec.End.Before(rec.Start) {
			t.Errorf("got %+v", rec)
		}
	}
	var key lifeKey
	for entries := table.Iterate(); entries.Next(bytesAt(&key), bytesAt(new(life))); {
		if first := key.Hierarchies & -key.Hierarchies; own[lifeKey{key.Inode, first}] {
			t.Errorf("the kernel keeps the life of %+v", key)
		}
	}
}

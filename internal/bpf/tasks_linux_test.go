package bpf

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// follow runs a script to its end. It returns its usage, and the seconds that a
// cgroup around it counted. Both leave out the shell's start.
func follow(t *testing.T, source monitor.TaskSource, script string) (_ procfs.Usage, counted, kernel float64) {
	t.Helper()
	live := nodetest.NewCgroups(t)
	w := live.Shell("/c", "pause; "+script)
	w.Resume()
	w.Line()
	tracker := must(procfs.Open("/proc")).NewTracker(time.Minute)
	defer tracker.Close()
	if tracker.UseRows(source); tracker.FollowExits(source) != nil {
		t.Fatal("cannot follow exits")
	}
	tree := tracker.NewTree()
	tree.Add(w.PID)
	var last float64
	update := func() bool {
		tracker.Update()
		now, known := tree.Usage().CPU.Value().Float()
		if !known || now/1e9 < last {
			t.Errorf("CPU time went from %v to %v", last, tree.Usage().CPU.Value())
		}
		last = now / 1e9
		return tree.Usage().Ended
	}
	nodetest.WaitFor(t, "the shell to sleep", func() bool {
		before := kernel
		update()
		kernel = live.CPU("/c")
		return kernel == before
	})
	counted = last
	w.Resume()
	w.Until(100*time.Millisecond, func() { update() })
	w.Wait()
	// Like the monitor's next tick, the last update leaves time for the last report.
	deadline := time.Now().Add(2 * time.Second)
	nodetest.WaitFor(t, "the tree to end", func() bool {
		return update() && (tree.Usage().Complete || source.Lost() > 0 || time.Now().After(deadline))
	})
	if d := tracker.RowsGivenUp(); d != nil {
		t.Error(d)
	}
	return tree.Usage(), last - counted, live.CPU("/c") - kernel
}

func TestEveryTaskCountsOnceAtAnyLifetime(t *testing.T) {
	source := load(t, "").Tasks
	const spin = `i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done`
	for name, script := range map[string]string{
		"waited for":               `for n in $(seq 100); do (` + spin + `); done`,
		"double-forked":            `for n in $(seq 100); do ( (` + spin + `) & ) | cat; done`,
		"double-forked, no work":   `for n in $(seq 500); do (: &); done`,
		"orphans that reap":        `for n in $(seq 100); do ( ( (:); (` + spin + `); : ) & ) | cat; done`,
		"SIGCHLD ignored, no work": `perl -e '$SIG{CHLD} = "IGNORE"; for (1..500) { fork or kill 9, $$; wait }'`,
		"threads":                  `for n in $(seq 10); do (work spin 5ms &) | cat; done`,
		"longer than an update":    `(work spin 350ms &) | cat; work spin 250ms`,
	} {
		t.Run(name, func(t *testing.T) {
			// Some hardened kernels report nothing that happens while init is on the CPU.
			// A run that has met with that must say so, and is repeated.
			for range 10 {
				u, counted, kernel := follow(t, source, script)
				off := counted/kernel - 1
				t.Logf("%+.3f%% of the kernel's %.3f s, complete: %v", 100*off, kernel, u.Complete)
				if off > 0.002 || u.Complete && off < -0.002 || u.ExitStatus != metric.Of(0) {
					t.Fatalf("got %+v", u)
				}
				if u.Complete {
					return
				}
			}
			t.Error("no run is complete")
		})
	}
}

// A lossy source has no room for every third batch of events.
type lossy struct {
	monitor.TaskSource
	takes atomic.Uint64
}

func (l *lossy) Take(spare []kernel.Event) ([]kernel.Event, bool) {
	events, whole := l.TaskSource.Take(spare)
	if l.takes.Add(1)%3 == 0 {
		return nil, false
	}
	return events, whole
}

func (l *lossy) Lost() uint64 { return l.takes.Load() / 3 }

func TestLostEventsTurnTheFlagAndMoveNoCounter(t *testing.T) {
	// The shell stays for a few updates, so that its own counters are read after the last child.
	u, counted, kernel := follow(t, &lossy{TaskSource: load(t, "").Tasks}, `for n in $(seq 100); do work spin 10ms; done; sleep 1`)
	if u.Complete || counted > kernel*1.002 || counted < kernel*0.96 {
		t.Errorf("got %v s of %v s: %+v", counted, kernel, u)
	}
}

func TestAFullRingIsCounted(t *testing.T) {
	source := load(t, "").Tasks.(*tasks)
	if err := source.Start(); err != nil {
		t.Fatal(err)
	}
	w := nodetest.Shell(t, `perl -e 'for (1..7000) { fork or kill 9, $$; wait }'`)
	source.stream.mu.Lock() // as if the agent were not being scheduled
	w.Resume()
	w.Wait()
	source.stream.drain() // the kernel frees the last processes later, and losing those would spoil a second batch
	source.stream.mu.Unlock()
	if events, whole := source.Take(nil); whole || len(events) > 0 || source.Lost() == 0 {
		t.Errorf("got %d events, whole: %v, lost: %d", len(events), whole, source.Lost())
	}
	if _, whole := source.Take(nil); !whole {
		t.Error("the next batch is not whole")
	}
}

func TestRowsOfProcessesAgreeWithTheirFiles(t *testing.T) {
	source := load(t, "").Tasks
	w := nodetest.Shell(t, `work spin 50ms; dd if=/dev/zero of=`+t.TempDir()+`/f bs=1M count=2 conv=fsync 2>/dev/null; work hold 32`)
	w.Resume()
	w.Line()
	fs := must(procfs.Open("/proc"))
	pids := must(fs.PIDs())
	if figures, lasting, err := fs.Compare(source, pids); err != nil || len(lasting) > 0 || figures < 3*14 {
		t.Errorf("of %d figures, these disagree: %v, %v", figures, lasting, err)
	}
}

// A miscount is a kernel on which a row's CPU time means something else.
type miscount struct{ monitor.TaskSource }

func (m miscount) Processes(spare []kernel.ProcessRow, limit int) ([]kernel.ProcessRow, time.Time, error) {
	rows, boot, err := m.TaskSource.Processes(spare, limit)
	for i := range rows {
		rows[i].Running += uint64(time.Hour)
	}
	return rows, boot, err
}

func TestFilesWinWhereRowsOfProcessesDisagree(t *testing.T) {
	tracker := must(procfs.Open("/proc")).NewTracker(time.Minute)
	defer tracker.Close()
	tracker.UseRows(miscount{load(t, "").Tasks})
	tree := tracker.NewTree()
	tree.Add(os.Getpid())
	tracker.Update()
	got, known := tree.Usage().CPU.Uint()
	if d := tracker.RowsGivenUp(); d == nil || d.Figure != "CPU time" || !known || got >= uint64(time.Hour) {
		t.Errorf("got %v ns, and the disagreement %v", got, d)
	}
}

func TestInitIsMeasuredWhetherOrNotItHasARow(t *testing.T) {
	tracker := must(procfs.Open("/proc")).NewTracker(time.Minute)
	defer tracker.Close()
	tracker.UseRows(load(t, "").Tasks)
	tree := tracker.NewTree()
	tree.Add(1)
	for range 2 {
		if tracker.Update(); tree.RootEnded() || !tree.Usage().CPU.Value().Available() {
			t.Errorf("got %+v", tree.Usage())
		}
	}
}

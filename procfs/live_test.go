package procfs

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/kernel/exits"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func follow(t testing.TB, pid int) (*Tracker, *Tree) {
	tracker := open(t, "/proc").NewTracker(time.Minute)
	t.Cleanup(tracker.Close)
	tree := tracker.NewTree()
	tree.Add(pid)
	tracker.Update()
	return tracker, tree
}

// The shell has four counters, each cut to 10 ms, so 1% takes five seconds.
func TestRealTreesAgreeWithTheKernel(t *testing.T) {
	for name, script := range map[string]string{
		"spinner":                    `work spin 5s`,
		"50 ms children":             `for i in $(seq 100); do work spin 50ms; done`,
		"a long child, then another": `work spin 4s; work spin 1s`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := nodetest.Shell(t, script)
			tracker, tree := follow(t, w.PID)
			var last uint64
			update := func() {
				tracker.Update()
				now, ok := tree.Usage().CPU.Uint()
				if !ok || now < last {
					t.Fatalf("CPU went from %d to %v", last, tree.Usage().CPU.Value())
				}
				last = now
			}
			w.Resume()
			w.Until(70*time.Millisecond, update)
			nodetest.WaitFor(t, "the shell to end", func() bool { update(); return tree.Usage().Ended })

			kernel := w.Wait()
			off := 100 * (float64(last)/float64(kernel) - 1)
			t.Logf("counted %v of the kernel's %v: %+.2f%%", time.Duration(last), kernel, off)
			if math.Abs(off) > 1 || !tree.Usage().Exact {
				t.Errorf("off by %.2f%%, exact: %v", off, tree.Usage().Exact)
			}
		})
	}
}

func TestRealZombieLeaderKeepsItsMemory(t *testing.T) {
	w := nodetest.Shell(t, `work behead 64`)
	tracker, tree := follow(t, w.PID)
	w.Resume()
	w.Line()
	nodetest.WaitFor(t, "the first thread to exit", func() bool {
		tracker.Update()
		return tree.members[len(tree.members)-1].stat.State == 'Z'
	})
	if rss, _ := tree.Usage().RSSBytes.Float(); !(rss >= 64<<20) || tree.Usage().Ended {
		t.Errorf("got %+v with RSS %v", tree.Usage(), rss)
	}
}

func TestRealDaemonOutlivesItsRoot(t *testing.T) {
	w := nodetest.Shell(t, `exec 3<&0; (read -r _ <&3; work spin 200ms; pause <&3) & echo forked`)
	tracker, tree := follow(t, w.PID)
	w.Resume()
	w.Line()
	nodetest.WaitFor(t, "the root to end", func() bool { tracker.Update(); return tree.RootEnded() })
	w.Resume()
	w.Line()
	tracker.Update()
	if u := tree.Usage(); orZero(u.CPU) < uint64(180*time.Millisecond) || u.Processes != metric.Of(1) {
		t.Errorf("CPU = %v in %v processes", u.CPU.Value(), u.Processes)
	}
}

func TestRealTreeKnowsWhetherItMayHaveLostAProcess(t *testing.T) {
	for script, want := range map[string]bool{
		`sleep 300 & pause`: false,
		`(: &); pause`:      true,
		`exec perl -e '$| = 1; $SIG{CHLD} = "IGNORE"; print "paused\n"; <STDIN>'`: true,
	} {
		w := nodetest.Shell(t, script)
		w.Resume()
		w.Line()
		if _, tree := follow(t, w.PID); tree.MayHaveLost() != want {
			t.Errorf("%s: want %v", script, want)
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	w := nodetest.Shell(b, `for i in $(seq 500); do sleep 300 & done; pause`)
	w.Resume()
	w.Line()
	tracker, _ := follow(b, os.Getpid())
	b.ReportAllocs()
	for b.Loop() {
		tracker.Update()
	}
}

func TestRealOrphansCountWithExitAccounting(t *testing.T) {
	// A shell never asks for its own CPU time, so the kernel's count at its exit
	// is as far behind as it can be. The loss is the same for a child of any
	// length, so each must take 50 ms however the machine's speed drifts: it runs
	// until a scheduler tick has charged it 44 ms, which is 46 on average. Child n
	// of 60 then runs n/60 of 8 ms more, to spread the exits between the ticks.
	nodetest.NeedRoot(t)
	const loop, trial = `i=0; while [ $i -lt %s ]; do i=$((i+1)); done`, 200_000
	calibration := nodetest.Shell(t, fmt.Sprintf(loop, strconv.Itoa(trial)))
	calibration.Resume()
	child := fmt.Sprintf(`while read -r ns _ </proc/self/schedstat && [ $ns -lt 44000000 ]; do :; done; last=$(($0 * %d / 60)); `+loop,
		int(trial*8*time.Millisecond/calibration.Wait()), "$last")
	for name, c := range map[string]struct {
		script  string
		percent float64
		exact   bool
	}{
		"waited for":    {`for n in $(seq 60) $(seq 60); do sh -c '` + child + `' $n; done`, 1, true},
		"double-forked": {`for n in $(seq 60); do (setsid sh -c '` + child + `' $n &) | cat; done`, 5, false},
		"SIGCHLD ignored": {`perl -e '$SIG{CHLD} = "IGNORE"; for (1..60) { fork or exec "sh", "-c", $ARGV[0], $_; wait }' '` +
			child + `'`, 5, false},
	} {
		t.Run(name, func(t *testing.T) {
			// What a process uses after its exit event is lost too, and a busy host
			// lengthens that. So orphans that read too low are run twice more.
			for range 3 {
				u, blind, kernel := followExits(t, c.script)
				off := func(u Usage) float64 { return 100 * (float64(orZero(u.CPU))/1e9/kernel - 1) }
				t.Logf("of the kernel's %.2f s: %+.2f%%, and %+.2f%% without exit accounting", kernel, off(u), off(blind))
				if off(u) > 1 || u.Complete != c.exact || u.Exact != c.exact || u.ExitStatus != metric.Of(0) {
					t.Fatalf("got %+v", u)
				}
				if off(u) >= -c.percent {
					return
				}
				if c.exact {
					break
				}
			}
			t.Errorf("more than %v%% low", c.percent)
		})
	}
}

// Most of these children end before a scheduler tick has charged them anything.
func TestRealBriefChildrenAreExactOnlyIfReaped(t *testing.T) {
	for script, exact := range map[string]bool{
		`for n in $(seq 500); do (:); done`:                   true,
		`for n in $(seq 500); do (: &); done`:                 false,
		`(: &); sleep 0.1`:                                    false,
		`perl -e '$SIG{CHLD} = "IGNORE"; fork or exit; wait'`: false,
	} {
		t.Run(script, func(t *testing.T) {
			u, _, kernel := followExits(t, script)
			const rounding = 0.04 // of the shell's four counters
			if got := float64(orZero(u.CPU)) / 1e9; u.Complete != exact || exact && math.Abs(got-kernel) > rounding+kernel/100 {
				t.Errorf("got %v s of the kernel's %v s, complete: %v", got, kernel, u.Complete)
			}
		})
	}
}

// followExits runs a script to its end. It returns its usage with and without
// exit accounting, and the seconds of CPU time that a cgroup around it counted.
func followExits(t *testing.T, script string) (with, without Usage, kernel float64) {
	live := nodetest.NewCgroups(t)
	w := live.Shell("/c", script)
	tracker := open(t, "/proc").NewTracker(time.Minute)
	defer tracker.Close()
	cpus, _ := os.ReadFile("/sys/devices/system/cpu/possible")
	if err := tracker.FollowExits(exits.New(strings.TrimSpace(string(cpus)))); err != nil {
		nodetest.Skip(t, err.Error())
	}
	blind, blindTree := follow(t, w.PID)
	tree := tracker.NewTree()
	tree.Add(w.PID)
	tracker.Update()
	w.Resume()
	w.Until(time.Second, func() { tracker.Update(); blind.Update() })
	nodetest.WaitFor(t, "the tree to end", func() bool { tracker.Update(); return tree.Usage().Ended })
	blind.Update()
	w.Wait()

	return tree.Usage(), blindTree.Usage(), live.CPU("/c")
}

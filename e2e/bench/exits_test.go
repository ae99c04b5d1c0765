package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
)

// catchUp is long enough for a monitor to sample what has happened.
const catchUp = 3 * time.Second

// A parent is a process tree that makes short-lived children on request.
type parent struct {
	*node
	*rig.Process
	id string
}

func startParent(t *testing.T, a *arena.Arena, mode string, children int) *parent {
	t.Helper()
	p := &parent{node: &node{Arena: a, shape: shape{trees: true, mode: mode}}, id: arena.ContainerID(0)}
	t.Cleanup(func() { must(t, a.Remove(sharedCgroup)) })
	p.Process = rig.Start(t, p.load(t, p.id, children))
	p.roots = map[string]int{p.id: p.PID()}
	p.await(t, "ready")
	return p
}

func (p *parent) await(t *testing.T, word string) {
	t.Helper()
	for !strings.Contains(p.Output(), word) {
		if p.Exited() { // which it does by itself, in the end
			t.Fatalf("the load ended before it was %s: %v", word, p.Wait())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// work makes the children, and returns the kernel's count of what that took.
func (p *parent) work(t *testing.T) time.Duration {
	t.Helper()
	before := p.CPU(t, sharedCgroup)
	p.Signal(syscall.SIGUSR1)
	p.await(t, "done")
	return p.CPU(t, sharedCgroup) - before
}

const exact, lowerBound = "complete", "lower bound"

// complete returns whether jiffymon calls a container's CPU time complete.
func complete(p page, id string) string {
	switch value, ok := p.values("jiffymon_container_cpu_complete", "id")[id]; {
	case !ok:
		return "-"
	case value == 1:
		return exact
	}
	return lowerBound
}

// waysToFollowExits are eBPF, taskstats and none.
func waysToFollowExits() []contender {
	return []contender{jiffymon("jiffymon"), withFiles(), jiffymon("jiffymon-no-exits", "--ebpf=false", "--exit-accounting=false")}
}

// TestAccuracy holds the CPU time reported for a process tree against that of
// a cgroup around it, which no contender is told of.
func TestAccuracy(t *testing.T) {
	const withEBPF = 0.2 // percent
	a := arena.Open(t, arena.Host)
	out := table{{"Children", "Contender", "Kernel, s", "Reported, s", "Error", "Says", "Target"}}
	for _, c := range []struct {
		mode      string
		each      time.Duration // from one child to the next
		tolerance float64       // percent, with taskstats; 0 for none
		says      string        // with taskstats
	}{
		{"waited", 100 * time.Millisecond, 1, exact},
		{"orphaned", 100 * time.Millisecond, 5, lowerBound},
		{"ignored", 100 * time.Millisecond, 5, lowerBound},
		{"brief", 2 * time.Millisecond, 0, lowerBound},
	} {
		scenario(t, "accuracy-"+c.mode, func(t *testing.T) {
			p := startParent(t, a, c.mode, int(*duration/c.each))
			entrants := enter(t, p.node, append(waysToFollowExits(), processExporter("process-exporter"))...)
			before := map[*entrant]float64{}
			for _, e := range entrants {
				before[e] = e.scrape(t).values(e.cpu, e.idLabel)[p.id]
				if e.ticks == "" {
					scrapeEverySecond(t, e)
				}
			}
			start := p.CPU(t, sharedCgroup)
			p.work(t)
			time.Sleep(catchUp)
			kernel := (p.CPU(t, sharedCgroup) - start).Seconds()
			for _, e := range entrants {
				after := e.scrape(t)
				reported := after.values(e.cpu, e.idLabel)[p.id] - before[e]
				percent, says, target := 100*(reported-kernel)/kernel, complete(after, p.id), "-"
				tolerance, want := 0.0, lowerBound
				switch e.name {
				case "jiffymon":
					if tolerance = withEBPF; after.values("jiffymon_node_ebpf_lost_events_total", "")[""] == 0 {
						want = exact
					}
				case "jiffymon-files":
					tolerance, want = c.tolerance, c.says
				}
				met := tolerance == 0 || math.Abs(percent) <= tolerance
				if tolerance > 0 {
					target = fmt.Sprintf("%g%%: %s", tolerance, verdict(met))
				}
				if !met || (says == exact) != (want == exact) {
					t.Errorf("%s is %+.2f%% off and says %q, want %g%% and %q", e.name, percent, says, tolerance, want)
				}
				out.add(c.mode, e.name, fmt.Sprintf("%.2f", kernel), fmt.Sprintf("%.2f", reported), fmt.Sprintf("%+.2f%%", percent), says, target)
			}
		})
	}
	out.print("Accuracy without a cgroup")
}

// scrapeEverySecond lets an entrant that samples on demand do so as often as
// the others, until the test ends.
func scrapeEverySecond(t *testing.T, e *entrant) {
	stopped := make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-t.Context().Done():
				return
			case <-ticks:
				if _, err := e.get(); err != nil {
					t.Error(err)
				}
			}
		}
	}()
}

// TestStorm measures the agent while processes fork and exit, in the tree that
// it watches or elsewhere. The agents take turns, because the kernel makes the
// forking process pay for each listener. What a fork adds is the rise in the time
// of the agent and of its eBPF programs, over a stretch without forks.
func TestStorm(t *testing.T) {
	a := arena.Open(t, arena.Host)
	out := table{{"Storm", "Contender", "Forks/s", "Agent, ms/s", "Added, µs a fork", "Of that, in eBPF", "Storm, µs a fork", "RSS, MiB", "Says", "Target"}}
	timing, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	must(t, err)
	defer timing.Close()
	forks, calmWindow := int(duration.Seconds()*5000*2/3), *duration/3
	for _, where := range []string{"outside", "inside"} {
		for _, c := range waysToFollowExits() {
			if !contenders(c.name) {
				continue
			}
			scenario(t, "storm-"+where, func(t *testing.T) {
				storm := startParent(t, a, "storm", forks)
				watched := storm.node
				if where == "outside" {
					watched = startNode(t, a, shape{trees: true, containers: 1, processes: 1, mode: "idle"})
				}
				e := enter(t, watched, c)[0]
				counted := e.scrape(t).values(e.cpu, e.idLabel)[storm.id]
				time.Sleep(scrapeGap)
				calm := e.used(t) + programTime(t, e.PID())
				time.Sleep(calmWindow)
				start, before, programs := time.Now(), e.used(t), programTime(t, e.PID())
				calm = before + programs - calm
				forking := storm.work(t)
				elapsed, agent := time.Since(start).Seconds(), e.used(t)-before
				programs = programTime(t, e.PID()) - programs
				added := agent + programs - time.Duration(float64(calm)*elapsed/calmWindow.Seconds())
				time.Sleep(catchUp)
				after := e.scrape(t)
				says := complete(after, storm.id)
				counted = after.values(e.cpu, e.idLabel)[storm.id] - counted
				lost := after.values("jiffymon_node_ebpf_lost_events_total", "")[""] > 0
				if (says == exact) != (c.name != "jiffymon-no-exits" && !lost) {
					t.Errorf("%s says %q of children that are all waited for", c.name, says)
				}
				const rounding = 0.04 // of the parent's four counters
				if want := forking.Seconds(); where == "inside" && math.Abs(counted-want) > want/100+rounding {
					t.Errorf("%s counts %.2f s of the kernel's %.2f s", c.name, counted, want)
				}
				perFork := func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1e6/float64(forks)) }
				target := "-"
				if where == "outside" && c.name == "jiffymon" {
					target = "3 µs: " + verdict(added/time.Duration(forks) < 3*time.Microsecond)
				}
				out.add(where, e.name, fmt.Sprintf("%.0f", float64(forks)/elapsed), fmt.Sprintf("%.1f", milliseconds(agent)/elapsed),
					perFork(added), perFork(programs), perFork(forking), fmt.Sprintf("%.1f", float64(arena.RSS(t, e.PID()))/mib), says, target)
			})
		}
	}
	out.print("A fork storm")
}

// programTime returns the time that a process's eBPF programs have run, for the most
// part in other processes. The kernel's timing of them is included.
func programTime(t *testing.T, pid int) (total time.Duration) {
	t.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	must(t, err)
	for _, file := range files {
		info, _ := os.ReadFile(file) // it may have been closed
		if _, rest, found := strings.Cut(string(info), "run_time_ns:"); found {
			var nanos time.Duration
			_, err := fmt.Sscan(rest, &nanos)
			must(t, err)
			total += nanos
		}
	}
	return total
}

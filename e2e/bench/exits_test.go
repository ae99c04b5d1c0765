package bench

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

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

func withAndWithoutExits() []contender {
	return []contender{jiffymon("jiffymon"), jiffymon("jiffymon-no-exits", "--exit-accounting=false")}
}

// TestAccuracy holds the CPU time reported for a process tree against that of
// a cgroup around it, which no contender is told of.
func TestAccuracy(t *testing.T) {
	a := arena.Open(t, arena.Host)
	out := table{{"Children", "Contender", "Kernel, s", "Reported, s", "Error", "Says", "Target"}}
	for _, c := range []struct {
		mode      string
		tolerance float64 // percent
		says      string
	}{{"waited", 1, exact}, {"orphaned", 5, lowerBound}, {"ignored", 5, lowerBound}} {
		scenario(t, "accuracy-"+c.mode, func(t *testing.T) {
			p := startParent(t, a, c.mode, int(*duration/(100*time.Millisecond)))
			entrants := enter(t, p.node, append(withAndWithoutExits(), processExporter("process-exporter"))...)
			before := map[*entrant]float64{}
			for _, e := range entrants {
				before[e] = e.scrape(t).values(e.cpu, e.idLabel)[p.id]
				if e.ticks == "" {
					scrapeEverySecond(t, e)
				}
			}
			kernel := p.work(t).Seconds()
			time.Sleep(catchUp)
			for _, e := range entrants {
				after := e.scrape(t)
				reported := after.values(e.cpu, e.idLabel)[p.id] - before[e]
				percent, target := 100*(reported-kernel)/kernel, "-"
				says := complete(after, p.id)
				if e.name == "jiffymon" {
					met := math.Abs(percent) <= c.tolerance
					if target = fmt.Sprintf("%g%%: %s", c.tolerance, verdict(met)); !met || says != c.says {
						t.Errorf("%s is %+.1f%% off and says %q, want %g%% and %q", e.name, percent, says, c.tolerance, c.says)
					}
				} else if says == exact {
					t.Errorf("%s follows no exits, and says %q", e.name, says)
				}
				out.add(c.mode, e.name, fmt.Sprintf("%.2f", kernel), fmt.Sprintf("%.2f", reported),
					fmt.Sprintf("%+.1f%%", percent), says, target)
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
// forking process pay for each listener.
func TestStorm(t *testing.T) {
	a := arena.Open(t, arena.Host)
	out := table{{"Storm", "Contender", "Forks/s", "Agent, ms/s", "Agent, µs a fork", "Storm, µs a fork", "RSS, MiB", "Says"}}
	forks := int(duration.Seconds() * 5000 / 3)
	for _, where := range []string{"outside", "inside"} {
		for _, c := range withAndWithoutExits() {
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
				start, before := time.Now(), e.used(t)
				forking := storm.work(t)
				elapsed, agent := time.Since(start).Seconds(), e.used(t)-before
				time.Sleep(catchUp)
				after := e.scrape(t)
				says := complete(after, storm.id)
				counted = after.values(e.cpu, e.idLabel)[storm.id] - counted
				if (says == exact) != (c.name == "jiffymon") {
					t.Errorf("%s says %q of children that are all waited for", c.name, says)
				}
				const rounding = 0.04 // of the parent's four counters
				if want := forking.Seconds(); where == "inside" && math.Abs(counted-want) > want/100+rounding {
					t.Errorf("%s counts %.2f s of the kernel's %.2f s", c.name, counted, want)
				}
				perFork := func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1e6/float64(forks)) }
				out.add(where, e.name, fmt.Sprintf("%.0f", float64(forks)/elapsed), fmt.Sprintf("%.1f", milliseconds(agent)/elapsed),
					perFork(agent), perFork(forking), fmt.Sprintf("%.1f", float64(arena.RSS(t, e.PID()))/mib), says)
			})
		}
	}
	out.print("A fork storm")
}

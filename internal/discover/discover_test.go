//go:build linux

package discover

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func TestGlobsNameCgroups(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"batch/*", "/batch/a/", "/batch/?/[!y]", `/unit\x2dname`}},
		v2, "cgroup/batch/a/x/deep", "cgroup/batch/a/y", "cgroup/batch/b\xff", "cgroup/batch/cpu.stat <- 0", "cgroup/other/a", `cgroup/unit\x2dname`)
	f.want("/batch/a", "/batch/a/x in /batch/a", metric.Clean("/batch/b\xff"), `/unit\x2dname`)
	if got := f.latest().Targets[2]; got.CgroupPath != "/batch/b\xff" || got.Runtime != metric.Cgroup || got.Fresh {
		t.Errorf("got %+v", got)
	}
}

func TestGlobMayStartWithTheMountPoint(t *testing.T) {
	root := newFixture(t, Options{}, "cgroup/memory/a").root + "/cgroup"
	newFixture(t, Options{CgroupRoot: root, Globs: []string{root + "/memory/a", "/"}}).want("/", "/a in /")
}

func TestGlobThatMatchesNothingWarns(t *testing.T) {
	if log := newFixture(t, Options{Globs: []string{"/absent"}}, v2).logged(); !strings.Contains(log, "no cgroup matches") {
		t.Errorf("the log is %q", log)
	}
}

func TestCgroupLivesWhileAnyHierarchyHasIt(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*"}}, "cgroup/cpu,cpuacct/both", "cgroup/memory/both", "cgroup/memory/one", "cgroup/pids")
	f.want("/both", "/one")
	f.remove("cgroup/cpu,cpuacct/both")
	f.step()
	if n := len(f.history()); n != 1 {
		t.Errorf("an unchanged inventory was sent %d times", n)
	}
	f.remove("cgroup/memory/both")
	f.make("cgroup/memory/new") // which leaves the link count as it was
	f.step()
	f.want("/new", "/one")
	if got := f.latest().Targets; !got[0].Fresh || got[1].Fresh {
		t.Errorf("only the new one should be fresh: %+v", got)
	}
	if len(f.tree.root.children) != 2 {
		t.Errorf("the tree holds %d nodes, want 2", len(f.tree.root.children))
	}
}

func TestLinksAreNotFollowed(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*", "/*/*"}}, v2, "elsewhere/secret")
	if err := os.Symlink(f.root+"/elsewhere", f.root+"/cgroup/link"); err != nil {
		t.Fatal(err)
	}
	f.step()
	f.want()
}

func TestLastSetStandsWhenTheRootIsLost(t *testing.T) {
	f := newFixture(t, Options{Globs: []string{"/*"}}, v2, "cgroup/a")
	if err := os.Rename(f.root+"/cgroup", f.root+"/away"); err != nil {
		t.Fatal(err)
	}
	f.step()
	f.step()
	f.want("/a")
	if n := strings.Count(f.logged(), "cannot read"); n != 1 {
		t.Errorf("logged %d times, want once", n)
	}
}

// jobs takes job_* for a container, and host_* for one that hosts others.
func jobs(p string) (Match, bool) {
	name := path.Base(p)
	identity := metric.Identity{ID: name, Runtime: metric.YARN}
	if strings.HasPrefix(name, "host_") {
		return Match{Identity: identity, Kind: Service}, true
	}
	return Match{Identity: identity}, strings.HasPrefix(name, "job_")
}

func TestMatchersStopAtContainersAndWalkThroughHosts(t *testing.T) {
	f := newFixture(t, Options{Matchers: []Matcher{jobs}, Globs: []string{"/job_4", "/x/job_1/step"}},
		v2, "cgroup/x/job_1/job_2", "cgroup/x/job_1/step", "cgroup/host_a/y/job_3", "cgroup/job_4")
	f.want("job_1", "/x/job_1/step in job_1", "host_a", "job_3 in host_a", "/job_4")
}

type decoratorFunc func(*monitor.Inventory)

func (f decoratorFunc) Decorate(inventory *monitor.Inventory) { f(inventory) }

func TestHungPollHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	var name atomic.Value
	name.Store("")
	f := newFixture(t, Options{
		PIDs: []Process{{"a", 1}},
		Polls: []Task{func(context.Context, func()) {
			calls.Add(1)
			<-t.Context().Done()
		}},
		Decorators: []Decorator{decoratorFunc(func(inventory *monitor.Inventory) { inventory.Targets[0].App = name.Load().(string) })},
		Background: []Task{func(_ context.Context, changed func()) {
			name.Store("late")
			changed()
		}},
	})
	f.startPolls(t.Context())
	f.run()
	nodetest.WaitFor(t, "the name arrives", func() bool { return f.latest().Targets[0].App == "late" })
	if n := calls.Load(); n != 1 {
		t.Errorf("the hung poll was called %d times", n)
	}
}

// process returns the /proc/PID/stat of a process.
func process(pid, parent int, name string, flags int) string {
	return fmt.Sprintf("proc/%d/stat <- %[1]d (%s) S %d 1 1 0 -1 %d 0 0 0 0 1 1 0 0 20 0 1 0 100 4096 1%s", pid, name, parent, flags, strings.Repeat(" 0", 28))
}

func TestTopLevelTreesStandInOnlyForNothing(t *testing.T) {
	const kernelThread = 0x200000
	machine := []string{
		v2, "cgroup/job_1/cgroup.events <- populated 0",
		process(1, 0, "init", 0), process(2, 0, "kthreadd", kernelThread), process(3, 2, "kworker", kernelThread),
		process(10, 1, "sshd", 0), process(11, 10, "bash", 0), process(20, 0, "entered", 0), process(30, 29, "hidden parent", 0),
	}
	opts := Options{TopLevel: true, Matchers: []Matcher{jobs}}
	f := newFixture(t, opts, machine...)
	f.want("job_1", "sshd[10]", "entered[20]", "hidden parent[30]")
	if !f.ShowsTopLevel() {
		t.Error("the fallback is not reported")
	}
	newFixture(t, opts, process(1, 0, "alone", 0)).want("alone[1]")
	newFixture(t, opts, append(machine, "cgroup/job_1/cgroup.events <- populated 1")...).want("job_1")
	opts.Exclude = []Pattern{{glob: "job_*"}}
	newFixture(t, opts, append(machine, "cgroup/job_1/cgroup.events <- populated 1")...).want()
	newFixture(t, Options{TopLevel: true, Globs: []string{"/absent"}}, machine...).want()
}

func FuzzGlob(f *testing.F) {
	for _, seed := range []string{"/a/*", `a\x2d[!b]`, "../a", "[", "a//./b/"} {
		f.Add(seed, "a")
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		g, err := parseGlob(pattern)
		if err != nil || len(g) == 0 {
			return
		}
		if deeper, named := advance([]glob{g}, name); named && (len(g) != 1 || deeper != nil) {
			t.Errorf("%q ends at %q", pattern, name)
		}
		if _, named := advance([]glob{g}, pattern); !named && !strings.ContainsAny(pattern, "/*?[") {
			t.Errorf("%q does not match itself", pattern)
		}
	})
}

//go:build linux

package discover

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestUnknownCgroupsAreListedOnceTheyHoldProcesses(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, cgroups *nodetest.Cgroups) {
		t.Parallel()
		opts := everything()
		opts.CgroupRoot = cgroups.Root
		cgroups.Create("/hadoop-yarn")
		cgroups.Shell("/acme/vm1/vcpu0", "")
		f := newFixture(t, opts)
		f.wantCgroups("/acme/vm1")
		f.run()

		cgroups.Create("/acme/idle2")
		for _, path := range []string{"/acme/vm3/a", "/acme/vm3/b", "/system.slice/run-u9.scope", "/custom/parent/<ID>"} {
			cgroups.Shell(expand(path), "")
		}
		nodetest.WaitFor(t, "the new ones are listed", func() bool { return len(f.ids()) >= 4 && f.latest().UnmatchedCgroups == metric.Of(2) })
		f.wantCgroups("/acme/vm1", "/acme/vm3", "/system.slice/run-u9.scope", "docker <ID> at /custom/parent/<ID>")

		cgroups.Shell("/batch/"+expand("<ID2>"), "")
		if cgroups.Layout != "v2" || !cgroups.Has("memory") { // v2's controllers forbid it
			cgroups.Shell("/batch", "")
			nodetest.WaitFor(t, "a parent with processes of its own is listed", func() bool { return slices.Contains(f.ids(), "/batch") })
		}
	})
}

func TestUnknownCgroupsAreOnlyCountedUnlessChosen(t *testing.T) {
	f := newFixture(t, Options{Matchers: Matchers([]metric.Runtime{metric.Docker})}, running("/acme/vm1/a", "/acme/vm1/b", "/other", "/init.scope")...)
	if f.want(); f.latest().UnmatchedCgroups != metric.Of(2) {
		t.Errorf("%v cgroups are unmatched, want 2", f.latest().UnmatchedCgroups)
	}
}

func TestHelperIsListedOnlyIfItIsBusy(t *testing.T) {
	const idle, logging = "/machine.slice/libpod-conmon-<ID>.scope", "/system.slice/crio-conmon-<ID2>.scope"
	files := append(running(idle, logging), expand("cgroup"+idle+"/cpu.stat <- usage_usec 20000"), expand("cgroup"+logging+"/cpu.stat <- usage_usec 60000000"))
	newFixture(t, everything(), files...).wantCgroups(logging)
}

func TestUnknownCgroupsPastTheLimitsCountInAnAncestor(t *testing.T) {
	for name, c := range map[string]struct {
		format      string
		count, rows int
		root        bool
	}{
		"siblings":  {"/acme/vm%d", 300, maxUncoveredSiblings + 1, false},
		"top level": {"/vm%d", 300, maxUncoveredSiblings + 1, true},
		"cousins":   {"/t%d/job", 400, maxUncovered + maxAncestors + 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for i := range c.count {
				paths = append(paths, fmt.Sprintf(c.format, i))
			}
			f := newFixture(t, everything(), running(paths...)...)
			f.age(f.tree.root)
			f.step()
			listed := map[string]bool{}
			for _, target := range f.latest().Targets {
				listed[target.CgroupPath] = true
			}
			if len(listed) != c.rows || listed["/"] != c.root || !c.root && !listed["/acme"] || len(f.history()) != 1 {
				t.Errorf("%d rows in %d inventories, want %d in one: %v", len(listed), len(f.history()), c.rows, listed)
			}
			if f.latest().UnmatchedCgroups != metric.Of(c.count) || !strings.Contains(f.logged(), "an ancestor is listed") {
				t.Errorf("%v are unmatched, and the log is %q", f.latest().UnmatchedCgroups, f.logged())
			}
		})
	}
}

func TestEmptyCgroupsMakeRoomForBusyOnes(t *testing.T) {
	var paths []string
	for i := range maxUncoveredSiblings {
		paths = append(paths, fmt.Sprint("/acme/vm", i))
	}
	f := newFixture(t, everything(), running(paths...)...)
	f.make("cgroup/acme/vm0/cgroup.events <- populated 0", "cgroup/acme/new1/cgroup.events <- populated 1")
	for range 2 {
		f.age(f.tree.root)
		f.step()
	}
	f.age(f.tree.root)
	f.step()
	f.wantCgroups(append(paths[1:], "/acme/new1")...)
}

func TestParentStandsInForShortLivedChildren(t *testing.T) {
	f := newFixture(t, everything(), v2, "cgroup/acme", "cgroup/docker", "cgroup/ci")
	for i := range 2 * churnCount {
		dirs := []string{fmt.Sprint("cgroup/acme/job", i), fmt.Sprintf("cgroup/docker/%064x", i), fmt.Sprint("cgroup/ci/build", i)}
		f.make(dirs[0]+"/cgroup.events <- populated 1", dirs[1], fmt.Sprintf("%s/1%063x", dirs[2], i))
		f.step()
		for _, dir := range dirs {
			f.remove(dir)
		}
	}
	f.step()
	f.step()
	f.wantCgroups("/acme")
}

func TestV1CgroupIsListedOnlyIfItAddsSomething(t *testing.T) {
	machine := []string{
		// The CPU's hierarchy pools the services in their slice.
		"cgroup/cpuacct/system.slice/cgroup.procs <- 10\n11", "cgroup/systemd/system.slice/a.service", "cgroup/memory/system.slice/a.service",
		"cgroup/cpuset/shield/cgroup.procs <- 10", "proc/10/cgroup <- 3:cpuset:/shield\n1:name=systemd:/system.slice/a.service",
		// Its memory has left the service's cgroup.
		"cgroup/memory/capped/cgroup.procs <- 11", "proc/11/cgroup <- 2:memory:/capped\n1:name=systemd:/system.slice/a.service",
	}
	newFixture(t, everything(), machine...).wantCgroups("systemd a.service at /system.slice/a.service", "/capped")
}

func TestTopLevelTreesYieldOnlyToCgroupsWithCPUTime(t *testing.T) {
	opts := everything()
	opts.TopLevel = true
	machine := []string{process(1, 0, "init", 0), "cgroup/cpuacct", "cgroup/memory/capped/cgroup.procs <- 1"}
	newFixture(t, opts, machine...).want("init[1]")
	newFixture(t, opts, append(machine, "cgroup/cpuacct/busy/cgroup.procs <- 2")...).want("/busy", "/capped")
}

func TestContainerThatGainsContainersIsFollowed(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	outer := expand("/lxc.payload.web/system.slice/docker-<ID>.scope")
	cgroups.Create(outer)
	f := newFixture(t, Options{CgroupRoot: cgroups.Root, Matchers: Matchers(Runtimes())})
	cgroups.Create(outer + "/docker")
	f.catchUp()
	cgroups.Create(outer + expand("/docker/<ID2>"))
	cgroups.Remove(outer + expand("/docker/<ID2>"))
	f.step()
	if got := f.births(); got[expand("<ID2>")] != 1 {
		t.Errorf("born %v", got)
	}
}

// On v1 Nomad keeps its executors in the directory above its tasks.
func TestNomadsExecutorsAreListedAndKnown(t *testing.T) {
	f := newFixture(t, everything(), "cgroup/cpuacct/nomad/cgroup.procs <- 10", "cgroup/cpuset/nomad/share/cgroup.procs <- 11",
		expand("cgroup/cpuacct/nomad/<uid>.web/cgroup.procs <- 11"))
	if got := abbreviate(strings.Join(f.described(), "; ")); got != "cgroup /nomad name=nomad; nomad <uid>.web name=web app=<uid> in=/nomad" {
		t.Errorf("got %s", got)
	}
	if got := f.latest().UnmatchedCgroups; got != metric.Of(0) {
		t.Errorf("%v cgroups are unmatched", got)
	}
}

//go:build linux

package discover

import (
	"slices"
	"strings"
	"testing"

	"jiffymon/metric"
)

func everything() Options { return Options{Matchers: Matchers(Runtimes()), ListUncovered: true} }

// running returns the files of a v2 tree in which each of paths is populated.
func running(paths ...string) []string {
	files := []string{v2}
	for _, path := range paths {
		files = append(files, busy(expand(path))...)
	}
	return files
}

// wantCgroups checks the latest targets, each as "RUNTIME ID at PATH", or as
// its path alone if that is its id.
func (f *fixture) wantCgroups(want ...string) {
	f.t.Helper()
	var got []string
	for _, t := range f.latest().Targets {
		if t.Runtime == metric.Cgroup && t.ID == t.CgroupPath {
			got = append(got, t.ID)
		} else {
			got = append(got, string(t.Runtime)+" "+t.ID+" at "+t.CgroupPath)
		}
	}
	for i := range want {
		want[i] = expand(want[i])
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		f.t.Errorf("got\n%s\nwant\n%s", abbreviate(strings.Join(got, "\n")), abbreviate(strings.Join(want, "\n")))
	}
}

// age makes every cgroup as old as those of the first walk, and due for a check.
func (f *fixture) age(n *node) {
	n.born = n.born.AddDate(-1, 0, 0)
	if n.uncovered != nil {
		n.uncovered.next = n.uncovered.next.AddDate(-1, 0, 0)
	}
	for _, child := range n.children {
		f.age(child)
	}
}

func TestEveryCgroupOfOneIDIsListed(t *testing.T) {
	const inPod = "/kubepods.slice/kubepods-pod<u_id>.slice/cri-containerd-<ID>.scope"
	for name, c := range map[string]struct{ files, want []string }{
		"Kata's overhead": {running(inPod, "/kata_overhead/<ID>"), []string{"kubernetes <ID> at " + inPod, "/kata_overhead/<ID>"}},
		"a bare hash":     {running(inPod, "/<ID>"), []string{"kubernetes <ID> at " + inPod, "/<ID>"}},
		"two units": {
			running("/a.slice/web.service", "/system.slice/web.service"),
			[]string{"systemd web.service at /a.slice/web.service", "/system.slice/web.service"},
		},
		"a leaked cgroup": {
			append(running("/lxc.payload.web"), "cgroup/lxc/web/cgroup.events <- populated 0"),
			[]string{"lxc web at /lxc.payload.web", "/lxc/web"},
		},
		"a guest's guest": {
			running("/lxc/a/lxc/b", "/lxc.payload.b"),
			[]string{"lxc a at /lxc/a", "/lxc/a/lxc/b", "lxc b at /lxc.payload.b"},
		},
	} {
		t.Run(name, func(t *testing.T) { newFixture(t, everything(), c.files...).wantCgroups(c.want...) })
	}
}

func TestOneContainerWithAPathPerHierarchyIsListedOnce(t *testing.T) {
	f := newFixture(t, everything(), expand("cgroup/cpuacct/docker/<ID>"), expand("cgroup/memory/docker/<ID>"),
		expand("cgroup/systemd/system.slice/docker-<ID>.scope/cgroup.procs <- 7"))
	f.wantCgroups("docker <ID> at /docker/<ID>")
}

func TestIDStaysWhileItsCgroupRuns(t *testing.T) {
	f := newFixture(t, everything(), running("/long/path/<ID>")...)
	f.make(running("/docker/<ID>")...)
	f.step()
	f.wantCgroups("docker <ID> at /long/path/<ID>", "/docker/<ID>")
	f.remove("cgroup/long")
	f.step()
	f.wantCgroups("/docker/<ID>")
}

func TestGuessYieldsToARuleWhileBothStart(t *testing.T) {
	f := newFixture(t, everything(), v2)
	for _, path := range []string{"/shims/<ID>", "/machine.slice/libpod-<ID>.scope"} {
		f.make(running(path)...)
		f.step()
	}
	f.wantCgroups("podman <ID> at /machine.slice/libpod-<ID>.scope", "/shims/<ID>")
}

func TestNewCgroupTakesTheIDOfALeakedOneAndGivesItBack(t *testing.T) {
	f := newFixture(t, everything(), v2, "cgroup/lxc/web/cgroup.events <- populated 0")
	f.make("cgroup/lxc.payload.web/cgroup.events <- populated 0")
	f.step()
	f.wantCgroups("lxc web at /lxc.payload.web", "/lxc/web")
	f.remove("cgroup/lxc.payload.web")
	f.step()
	f.wantCgroups("lxc web at /lxc/web")
}

func TestDelegatedCgroupCannotTakeAContainersID(t *testing.T) {
	impostors := []string{"<USER>/lxc.payload.<ID>", "<USER>/libpod-<ID>.scope", "<USER>/docker-<ID>.scope"}
	f := newFixture(t, everything(), running(impostors...)...)
	f.make(running("/custom/<ID>")...)
	f.step()
	f.wantCgroups(append(impostors, "docker <ID> at /custom/<ID>",
		"systemd user-1000.slice at /user.slice/user-1000.slice", "systemd user@1000.service at <USER>")...)
	if !strings.Contains(f.logged(), "have one id") {
		t.Errorf("the log is %q", f.logged())
	}
}

func TestCgroupYieldsItsIDToAProcess(t *testing.T) {
	opts := everything()
	opts.PIDs = []Process{{"web", 1}, {"/odd", 2}, {"web", 1}}
	newFixture(t, opts, running("/lxc/web", "/odd")...).wantCgroups(
		"process web at ", "/lxc/web", "process /odd at ", "cgroup cgroup:/odd at /odd")
}

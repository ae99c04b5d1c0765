//go:build linux

package discover

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/monitor"
)

func container() string { return expand("cgroup<FPOD>/<ID>") }

// runs returns the files of a container whose one process has that name.
func runs(dir, name string) []string {
	return []string{dir + "/cgroup.events <- populated 1", dir + "/cgroup.procs <- 7", process(7, 1, name, 0)}
}

// later is a step after which every held container has had another check.
func (f *fixture) later() {
	for _, m := range f.sandboxes.open {
		m.next = time.Time{}
	}
	f.step()
}

func TestNewContainerIsHeldUntilItsProgramRuns(t *testing.T) {
	for program, reported := range map[string]bool{"pause": false, "nginx": true} {
		f := newFixture(t, Options{Matchers: Matchers(Runtimes())}, v2)
		f.make(container()+"/cgroup.events <- populated 0", container()+"/cgroup.procs <- ")
		f.later()
		f.make(runs(container(), "runc:[2:INIT]")...)
		f.later()
		f.want()
		f.make(runs(container(), program)...)
		f.later()
		f.remove(container())
		f.later()
		f.later()
		if got := f.births(); reported && got[expand("<ID>")] != 1 || !reported && len(got) > 0 {
			t.Errorf("%s: born %v", program, got)
		}
		f.want()
	}
}

func TestRealPauseProcessIsNeverHandedOn(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, cgroups *nodetest.Cgroups) {
		f := newFixture(t, Options{ProcRoot: "/proc", CgroupRoot: cgroups.Root, Matchers: Matchers(Runtimes())})
		f.run()
		for id, program := range map[string]string{"<ID>": "pause", "<ID2>": "nginx"} {
			// As runc does: make the cgroup, move a stage of itself in, then run the program.
			w := nodetest.Shell(t, "printf 'runc:[2:INIT]' >/proc/$$/comm; pause; printf "+program+" >/proc/$$/comm; pause")
			w.Resume()
			w.Line()
			path := expand("<FPOD>/" + id)
			cgroups.Create(path)
			cgroups.Join(path, w.PID)
			w.Resume()
			w.Line()
		}
		nodetest.WaitFor(t, "the workload is handed on", func() bool { return f.births()[expand("<ID2>")] > 0 })
		if got := f.births(); len(got) != 1 {
			t.Errorf("born %v", got)
		}
	})
}

func TestContainerThatEndsWhileHeldIsStillHandedOn(t *testing.T) {
	f := newFixture(t, Options{Matchers: Matchers(Runtimes())}, v2)
	f.make(runs(container(), "runc:[2:INIT]")...)
	f.later()
	f.want()
	f.remove(container())
	f.later()
	if got := f.births(); got[expand("<ID>")] != 1 {
		t.Errorf("born %v", got)
	}
	f.later()
	f.want()
}

func TestSandboxNeedsProof(t *testing.T) {
	opts, id := Options{Matchers: Matchers(Runtimes())}, expand("<ID>")
	pause := append(runs(container(), "pause"), v2)
	newFixture(t, opts, pause...).want()
	newFixture(t, opts, append(pause, container()+"/cgroup.procs <- 7\n8", process(8, 7, "sh", 0))...).want(id)
	newFixture(t, opts, append(pause, container()+"/cgroup.procs <- 0")...).want(id) // outside our pid namespace
	newFixture(t, opts, append(pause, container()+"/cgroup.procs <- 9")...).want(id) // hidepid
	newFixture(t, opts, append(runs(expand("cgroup/docker/<ID>"), "pause"), v2)...).want(id)
	newFixture(t, opts, append(runs(expand("cgroup/machine-libpod_pod_<ID2>.slice/libpod-<ID>.scope"), "catatonit"), v2)...).want()

	opts.Decorators = []Decorator{decoratorFunc(func(inventory *monitor.Inventory) { inventory.Targets[0].Name = "placeholder" })}
	newFixture(t, opts, pause...).want(id)
}

func TestHungReadCostsOnlyItsAnswer(t *testing.T) {
	t.Parallel()
	tree := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu"})
	path := strings.TrimPrefix(container(), "cgroup/")
	tree.Write(path, nodetest.Files{"cgroup.procs": "7\n", "cgroup.events": "populated 1\n"})
	// Opening a FIFO hangs until somebody opens its other end.
	fifo := tree.Root + "/" + path + "/cgroup.procs"
	tree.Remove(path + "/cgroup.procs")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if fd, err := syscall.Open(fifo, syscall.O_RDWR, 0); err == nil {
			syscall.Close(fd)
		}
	})
	f := newFixture(t, Options{CgroupRoot: tree.Root, Matchers: Matchers(Runtimes())})
	f.want(expand("<ID>"))
	f.reader.pids("/" + path)
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	if n := len(f.reader.pending); n != 1 {
		t.Errorf("%d reads hang, want 1", n)
	}
}

func TestNewContainerIsNotJudgedByReadsThatGotNoAnswer(t *testing.T) {
	f := newFixture(t, Options{Matchers: Matchers(Runtimes())}, append(runs(container(), "pause"), v2)...)
	path, now := strings.TrimPrefix(container(), "cgroup"), time.Now()
	for _, c := range []struct {
		answersAfter time.Duration
		want         role
	}{{time.Second, sandbox}, {2 * slowReadsTimeout, notSandbox}} {
		m := &podMember{target: monitor.Target{CgroupPath: path, Fresh: true}, since: now}
		for age := time.Duration(0); !m.final; age += time.Second {
			f.reader.pending[path] = age < c.answersAfter
			f.sandboxes.check(m, now.Add(age))
		}
		if m.role != c.want {
			t.Errorf("with answers after %v it has role %d, want %d", c.answersAfter, m.role, c.want)
		}
	}
}

func TestProcessThatHasJoinedOnlySomeHierarchiesIsNoWorkloadYet(t *testing.T) {
	f := newFixture(t, Options{Matchers: Matchers(Runtimes())}, append(runs(container(), "pause"), v2, container()+"/cgroup.procs <- 0")...)
	now := time.Now()
	m := &podMember{target: monitor.Target{CgroupPath: strings.TrimPrefix(container(), "cgroup"), Fresh: true}, since: now}
	if f.sandboxes.check(m, now); m.role != starting {
		t.Errorf("at first it has role %d", m.role)
	}
	if f.sandboxes.check(m, now.Add(joinTimeout)); m.role != notSandbox {
		t.Errorf("hidden for good, it has role %d", m.role)
	}
}

package yarn

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// A localNode is a /proc, up for 1000 s, and two local directories.
type localNode struct {
	*testing.T
	proc, disks *nodetest.Tree
	source      *pidFiles
	node        *Node
	changes     int // how often a poll has told discovery
}

func newLocalNode(t *testing.T) *localNode {
	n := &localNode{T: t, proc: nodetest.NewProc(t, 2), disks: nodetest.NewTree(t, nodetest.Files{"a/nmPrivate/x": "", "b/nmPrivate/x": ""})}
	proc, err := procfs.Open(n.proc.Root)
	n.must(err)
	n.source = newPIDFiles([]string{n.path("failed"), n.path("a"), n.path("b")}, roots{proc, n.proc.Root}, slog.New(slog.DiscardHandler))
	n.source.began = n.source.began.Add(-time.Second) // files are dated by a coarser clock
	n.node = &Node{configured: true, settings: &settings{}, pidFiles: n.source}
	return n
}

func (n *localNode) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *localNode) path(name string) string { return filepath.Join(n.disks.Root, name) }

func privateDir(disk string, seq int) string {
	return filepath.Join(disk, privateName, testApp, testID(seq))
}

func (n *localNode) file(disk string, seq int, suffix string) string {
	return n.path(filepath.Join(privateDir(disk, seq), testID(seq)+suffix))
}

// launch starts a root process a second ago, and writes its pid file.
func (n *localNode) launch(disk string, seq, pid int) {
	n.proc.Set(nodetest.Process{PID: pid, PPID: 1, Session: pid, Start: 999 * 100})
	n.disks.Write(privateDir(disk, seq), nodetest.Files{testID(seq) + pidSuffix: fmt.Sprintln(pid), testID(seq) + ".tokens": "77\n"})
}

// inventory returns the targets of the next inventory, in which discovery has found some.
func (n *localNode) inventory(found ...monitor.Target) []monitor.Target {
	inventory := monitor.Inventory{Targets: found}
	n.node.Decorate(&inventory)
	slices.SortFunc(inventory.Targets, func(a, b monitor.Target) int { return strings.Compare(a.ID, b.ID) })
	return inventory.Targets
}

// listed returns SEQUENCE=PID[:EXIT] for each target of the next inventory.
func (n *localNode) listed() string {
	var got []string
	for _, t := range n.inventory() {
		text := fmt.Sprintf("%s=%d", t.ID[len(t.ID)-1:], t.PID)
		if t.ExitCode.Available() {
			text += ":" + t.ExitCode.String()
		}
		got = append(got, text)
	}
	return strings.Join(got, " ")
}

func (n *localNode) poll() { n.source.poll(n.Context(), func() { n.changes++ }) }

// expect scans, and compares what is listed.
func (n *localNode) expect(want, wantProblem string) {
	n.Helper()
	n.poll()
	got := n.listed()
	problem := n.source.health.latest()
	if got != want || (problem == nil) != (wantProblem == "") || problem != nil && !strings.Contains(problem.Error(), wantProblem) {
		n.Errorf("got [%s] and the problem %v, want [%s] and %q", got, problem, want, wantProblem)
	}
}

func TestAContainerLastsAsLongAsItsRootProcess(t *testing.T) {
	n := newLocalNode(t)
	n.launch("a", 1, 100)
	n.launch("b", 2, 200)
	n.disks.Write(privateDir("a", 3), nodetest.Files{testID(3) + ".pid.tmp": "100"})
	n.expect("1=100 2=200", "")

	n.disks.Remove(privateDir("a", 1)) // as at SIGTERM
	n.proc.Reap(200)
	n.expect("1=100 2=200", "")
	n.must(os.WriteFile(n.file("b", 2, exitSuffix), []byte("143\n"), 0o600))
	n.expect("1=100 2=200:143", "")
	n.expect("1=100", "")
	n.expect("1=100", "")
}

func TestARelaunchHasANewPIDAndNotTheOldExitCode(t *testing.T) {
	n := newLocalNode(t)
	n.launch("a", 1, 100)
	n.expect("1=100", "")
	n.must(os.WriteFile(n.file("a", 1, exitSuffix), []byte("1\n"), 0o600))
	n.proc.Reap(100)
	n.launch("a", 1, 101)
	n.expect("1=100:1", "")
	n.expect("1=101", "")
	n.proc.Reap(101)
	n.expect("1=101", "")
}

// date sets when a pid file was written, from now.
func (n *localNode) date(seq int, from time.Duration) {
	n.must(os.Chtimes(n.file("a", seq, pidSuffix), time.Time{}, time.Now().Add(from)))
}

func TestAStalePIDFileLeadsNowhere(t *testing.T) {
	n := newLocalNode(t)
	for seq := 1; seq <= 4; seq++ {
		n.launch("a", seq, seq*100)
		n.date(seq, -time.Hour)
	}
	// The pids of 1 and 4 have been reused, and the clock has been set back since 4 ran.
	n.proc.Reap(200)
	n.proc.Set(nodetest.Process{PID: 300, State: 'Z'})
	n.date(4, time.Hour)
	n.proc.Set(nodetest.Process{PID: 1, Name: "bash"})
	n.proc.Write("1", nodetest.Files{"cmdline": "bash\x00/local/" + testID(9) + "/default_container_executor.sh\x00"})
	n.expect("", "")
}

func TestAReusedPIDIsNotMeasured(t *testing.T) {
	n := newLocalNode(t)
	n.source.began = time.Now().Add(-time.Hour)
	n.launch("a", 1, 100)
	n.date(1, -time.Minute)
	n.expect("1=0", "")
}

func TestAStepOfTheClockHidesNoContainer(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		n := newLocalNode(t)
		for seq, launcher := range []string{
			"bash\x00/local/%s/default_container_executor.sh\x00",
			"container-executor\x00nobody\x00ana\x001\x00/local/%s/launch_container.sh\x00",
			"containerd-shim\x00%.0s",
		} {
			n.launch("a", seq, 100+seq)
			n.date(seq, -step)
			n.proc.Set(nodetest.Process{PID: 100 + seq, PPID: 50 + seq, Start: 999 * 100})
			name, _, _ := strings.Cut(launcher, "\x00")
			n.proc.Set(nodetest.Process{PID: 50 + seq, Name: fmt.Sprintf("%.15s", name)})
			n.proc.Write(strconv.Itoa(50+seq), nodetest.Files{"cmdline": fmt.Sprintf(launcher, testID(seq))})
		}
		n.proc.Write("102", nodetest.Files{"cgroup": "0::/hadoop-yarn/" + testID(2) + "/docker\n"})
		n.expect("0=100 1=101 2=102", "")

		n.exit(0, 100, 7)
		n.expect("0=100:7 1=101 2=102", "")
	}
}

func TestAContainerThatHasEndedIsListedOnce(t *testing.T) {
	n := newLocalNode(t)
	n.expect("", "")
	n.launch("a", 1, 100)
	n.exit(1, 100, 7)
	for _, want := range []string{"1=100:7", "1=100:7", "1=100:7", "", ""} {
		n.expect(want, "")
	}
	n.disks.Remove(privateDir("a", 1))
	if n.expect("", ""); len(n.source.files) != 0 {
		t.Errorf("still known: %v", n.source.files)
	}
}

func TestOnlyAContainersOwnCgroupStandsInForItsProcesses(t *testing.T) {
	for _, c := range []struct {
		rootIsIn, found string
		owned           bool
	}{
		{"/nodemanager.service", "/hadoop-yarn", true}, // it is about to join
		{"/hadoop-yarn/ID", "/delegated.service/hadoop-yarn", false},
		{"/nodemanager.service", "/elsewhere", false},
		{"/bound.slice/yarn/ID", "/bound.slice/yarn", true},
		{"/bound.slice/yarn/ID/docker", "/yarn", true},            // our root is that slice
		{"/../../bound.slice/yarn/ID", "/bound.slice/yarn", true}, // we have a cgroup namespace
		{"/bound.slice/yarn/ID0", "/bound.slice/yarn", false},
	} {
		n := newLocalNode(t)
		n.launch("a", 1, 100)
		n.expect("1=100", "")
		n.proc.Write("100", nodetest.Files{"cgroup": "4:memory:/x\n3:cpu,cpuacct:" + strings.Replace(c.rootIsIn, "ID", testID(1), 1) + "\n"})
		n.expect("1=100", "")
		n.expect("1=100", "")
		cgroup := c.found + "/" + testID(1)
		var got []string
		for _, target := range n.inventory(monitor.Target{Identity: metric.Identity{ID: testID(1), Runtime: metric.YARN}, CgroupPath: cgroup}) {
			got = append(got, fmt.Sprint(target.Runtime, " ", target.PID, " ", target.CgroupPath))
		}
		want := []string{"yarn 100 " + cgroup}
		if !c.owned {
			want = []string{"cgroup 0 " + cgroup, "yarn 100 "}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNothingButAPlainPIDFileIsRead(t *testing.T) {
	// Each of these would lead to process 77 if it were followed.
	swap := func(path string, create func(path string) error) error {
		return errors.Join(os.RemoveAll(path), create(path))
	}
	for name, c := range map[string]struct {
		spoil func(pidFile, tokens string) error
		want  string
	}{
		"a link":      {func(p, tokens string) error { return swap(p, func(p string) error { return os.Symlink(tokens, p) }) }, "not followed"},
		"a hard link": {func(p, tokens string) error { return swap(p, func(p string) error { return os.Link(tokens, p) }) }, "not read"},
		"a FIFO":      {func(p, _ string) error { return swap(p, func(p string) error { return syscall.Mkfifo(p, 0o600) }) }, "not read"},
		"a linked directory": {func(p, tokens string) error {
			dir := filepath.Dir(p)
			return errors.Join(os.Rename(tokens, p), os.Rename(dir, dir+"x"), os.Symlink(dir+"x", dir))
		}, "not followed"},
		"init": {func(p, _ string) error { return os.WriteFile(p, []byte("1\n"), 0o600) }, "holds no container's pid"},
		"too long": {func(p, _ string) error {
			return os.WriteFile(p, []byte(strings.Repeat("\n", maxNumberFile)+"77\n"), 0o600)
		}, "holds no container's pid"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newLocalNode(t)
			n.launch("a", 1, 77)
			n.launch("a", 2, 200)
			n.must(c.spoil(n.file("a", 1, pidSuffix), n.file("a", 1, ".tokens")))
			n.expect("2=200", c.want)
		})
	}
}

func TestCrowdedDirectoryCostsOnlyItsOwnDisk(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		n := newLocalNode(t)
		n.launch("b", 2, 200)
		// The fixture's uptime stands still, so with time its processes seem younger than their files.
		n.proc.Set(nodetest.Process{PID: 200, PPID: 1})
		var file string
		for i := range maxEntries * 5 / 4 {
			name := n.path(fmt.Sprint("a/nmPrivate/", i))
			if i%500 == 0 { // links are much quicker to make than files
				file = name
				n.must(os.WriteFile(file, nil, 0o600))
			} else {
				n.must(os.Link(file, name))
			}
		}
		n.expect("2=200", "more than 100000 entries")
	})
}

func TestWithoutAnyPrivateDirectoryTheFixIsNamed(t *testing.T) {
	n := newLocalNode(t)
	for i, problem := range []string{"", "--yarn-local-dir"} {
		n.disks.Remove([]string{"a", "b"}[i])
		n.expect("", problem)
		var inventory monitor.Inventory
		if n.node.Decorate(&inventory); inventory.YARN.NoPIDFiles != (problem != "") || n.changes != i+1 {
			t.Fatalf("with %d disks gone: got %+v, and %d changes", i+1, inventory.YARN, n.changes)
		}
	}
}

func TestARefusalReachesTheInventoryThoughNoTargetChanges(t *testing.T) {
	n := newLocalNode(t)
	// Root is refused nothing, so this thread reads files as nobody. It ends with the test.
	runtime.LockOSThread()
	n.disks.Write(privateDir("a", 1), nodetest.Files{testID(1) + pidSuffix: "junk"}) // a lesser problem comes first
	n.must(filepath.WalkDir(filepath.Dir(n.disks.Root), func(path string, _ os.DirEntry, _ error) error { return os.Chmod(path, 0o755) }))
	for _, mode := range []os.FileMode{0, 0o755} {
		n.must(os.Chmod(n.path("b/nmPrivate"), mode))
		n.must(syscall.Setfsuid(65534))
		n.changes = 0
		n.poll()
		n.must(syscall.Setfsuid(os.Geteuid()))
		if n.changes == 0 {
			t.Errorf("mode %v: discovery is not told", mode)
		}
		var inventory monitor.Inventory
		if n.node.Decorate(&inventory); inventory.YARN.PIDFilesDenied != (mode == 0) {
			t.Errorf("mode %v: got %+v after %v", mode, inventory.YARN, n.source.health.latest())
		}
	}
}

// exit ends a root process as an executor does.
func (n *localNode) exit(seq, pid, code int) {
	n.proc.Reap(pid)
	n.put(n.file("a", seq, exitSuffix), code)
}

// put renames a file into place. No two get the same time, as no two launches do.
func (n *localNode) put(file string, number int) {
	n.must(errors.Join(
		os.WriteFile(file+".tmp", fmt.Appendln(nil, number), 0o600),
		os.Chtimes(file+".tmp", time.Time{}, time.Now()),
		os.Rename(file+".tmp", file),
	))
}

func TestAnExitCodeLastsAsLongAsItsCgroup(t *testing.T) {
	var codes exitCodes
	expect := func(target monitor.Target, want string) {
		t.Helper()
		targets := []monitor.Target{target}
		if codes.apply(targets); targets[0].ExitCode.String() != want {
			t.Errorf("pid %d in cgroup %q: got the exit code %v, want %s", target.PID, target.CgroupPath, targets[0].ExitCode, want)
		}
	}
	own := defaultHierarchy + "/" + testID(1)
	for _, next := range []monitor.Target{
		{CgroupPath: own, Identity: metric.Identity{PID: 101}},
		{CgroupPath: own, Fresh: true},
		{CgroupPath: "/elsewhere/" + testID(1)},
	} {
		expect(monitor.Target{CgroupPath: own, Identity: metric.Identity{PID: 100}, ExitCode: metric.Of(143)}, "143")
		expect(monitor.Target{CgroupPath: own}, "143")
		expect(monitor.Target{CgroupPath: own}, "143")
		expect(next, "unsupported")
		expect(monitor.Target{CgroupPath: own}, "unsupported")
	}
}

func FuzzPIDFile(f *testing.F) {
	for _, seed := range []string{"123\n", "junk\n-4\n 56 \r\n", "99999999999", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pid, found := firstNumber(text, 2); found && (pid < 2 || !strings.Contains(text, strconv.Itoa(pid))) {
			t.Fatalf("got %d", pid)
		}
	})
}

func TestABadDiskDoesNotKeepTheFilesOfTheOthersInMemory(t *testing.T) {
	n := newLocalNode(t)
	n.launch("a", 1, 100)
	n.launch("b", 2, 200)
	n.expect("1=100 2=200", "")
	n.disks.Remove(privateDir("a", 1))
	n.must(os.Rename(n.path("b/nmPrivate"), n.path("b/aside")))
	n.disks.Write("b", nodetest.Files{privateName: ""})
	n.proc.Reap(100)
	n.proc.Reap(200)
	for range lingerScans {
		n.expect("1=100 2=200", privateName)
	}
	n.expect("", privateName)
	if len(n.source.files) != 1 {
		t.Errorf("%d pid files are remembered, want the bad disk's", len(n.source.files))
	}

	n.must(os.Remove(n.path("b/nmPrivate")))
	n.must(os.Rename(n.path("b/aside"), n.path("b/nmPrivate")))
	n.expect("", "") // its old file is no new launch
}

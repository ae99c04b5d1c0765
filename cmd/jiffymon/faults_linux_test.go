package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/internal/server"
	"jiffymon/metric"
)

// These tests do to a real jiffymon process what a node does on a bad day.

func startSpinner(t *testing.T) (pid int) {
	t.Helper()
	return background(t, exec.Command("sh", "-c", `while kill -0 $PPID; do :; done`)).Process.Pid
}

// A sampleStream is `jiffymon sample` in a process of its own, which shows
// every snapshot.
type sampleStream struct {
	*os.Process
	decoder *json.Decoder
}

func startSampling(t *testing.T, args ...string) *sampleStream {
	t.Helper()
	cmd := exec.Command("/proc/self/exe", append([]string{"sample", "--discover=none", "--format=json", "--interval=100ms", "--count=3000"}, args...)...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	return &sampleStream{background(t, cmd).Process, json.NewDecoder(out)}
}

// until returns the next snapshot whose one container satisfies done.
func (s *sampleStream) until(t *testing.T, done func(*metric.ContainerMetrics) bool) (metric.Snapshot, *metric.ContainerMetrics) {
	t.Helper()
	for {
		var snap metric.Snapshot
		if err := s.decoder.Decode(&snap); err != nil || len(snap.Containers) != 1 {
			t.Fatalf("%v, with %d containers", err, len(snap.Containers))
		}
		if f := &snap.Containers[0].Metrics; done(f) {
			return snap, f
		}
	}
}

// acrossGap returns the first rate over at least gap, and checks that the rates
// up to it add up to the rise of the counter since before.
func (s *sampleStream) acrossGap(t *testing.T, before *metric.ContainerMetrics, gap time.Duration) metric.Snapshot {
	t.Helper()
	last := *before
	snap, _ := s.until(t, func(f *metric.ContainerMetrics) bool {
		window, known := f.CPUWindowSeconds.Float()
		// A tick that comes too soon after another repeats its rate.
		if !known || f.CPUWindowSeconds == last.CPUWindowSeconds {
			return false
		}
		percent, _ := f.CPUPerCorePercent.Float()
		rise, _ := f.CPUSeconds.Sub(last.CPUSeconds).Float()
		if !(math.Abs(percent/100*window-rise) < 1e-6) {
			t.Errorf("%v%% over %v s, while the counter rose by %v s", percent, window, rise)
		}
		last = *f
		return window >= gap.Seconds()
	})
	return snap
}

func hasRate(f *metric.ContainerMetrics) bool { return f.CPUPerCorePercent.Available() }

func TestPausedAgentGivesOneLongWindowAndNoSpike(t *testing.T) {
	s := startSampling(t, fmt.Sprint("--pid=spinner=", startSpinner(t)))
	_, before := s.until(t, hasRate)
	const pause = 2 * time.Second
	if err := s.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	var status unix.WaitStatus
	if _, err := unix.Wait4(s.Pid, &status, unix.WUNTRACED, nil); err != nil || !status.Stopped() {
		t.Fatal(status, err)
	}
	time.Sleep(pause)
	if err := s.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	snap := s.acrossGap(t, before, pause)
	if percent, _ := snap.Containers[0].Metrics.CPUPerCorePercent.Float(); !(percent > 0 && percent < 102) {
		t.Errorf("one thread used %v%%", percent)
	}
	for snap.Sampler.MissedTicks < 10 {
		snap, _ = s.until(t, hasRate)
	}
}

func TestExhaustedDescriptorsMakeFiguresStaleAndLoseNoTime(t *testing.T) {
	s := startSampling(t, fmt.Sprint("--pid=spinner=", startSpinner(t)))
	_, before := s.until(t, hasRate)
	var limit unix.Rlimit
	if err := unix.Prlimit(s.Pid, unix.RLIMIT_NOFILE, nil, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Prlimit(s.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}, nil); err != nil {
		t.Fatal(err)
	}
	const ticks = 10
	for range ticks {
		snap, f := s.until(t, func(f *metric.ContainerMetrics) bool {
			if hasRate(f) && f.CPUWindowSeconds != before.CPUWindowSeconds {
				before = f
			}
			return !hasRate(f)
		})
		if stale := metric.Absent(metric.Stale); f.CPUSeconds != stale || f.MemoryRSSBytes != stale || !snap.Node.Metrics.CPUSeconds.Available() {
			t.Fatalf("container: %v s, %v bytes; node, from a held descriptor: %v s", f.CPUSeconds, f.MemoryRSSBytes, snap.Node.Metrics.CPUSeconds)
		}
	}
	if err := unix.Prlimit(s.Pid, unix.RLIMIT_NOFILE, &limit, nil); err != nil {
		t.Fatal(err)
	}
	s.acrossGap(t, before, (ticks-1)*100*time.Millisecond)
}

// sampleAsNobody samples without privileges, after a script that root runs as
// the first process of new mount and pid namespaces.
func sampleAsNobody(t *testing.T, live *nodetest.Cgroups, script string) (process, cgroup *metric.ContainerMetrics) {
	t.Helper()
	live.Shell("/c", ``)
	if live.Layout != "v2" {
		for _, dir := range []string{live.Root, filepath.Dir(live.Root)} {
			if err := os.Chmod(dir, 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	all := snapshotAsNobody(t, script, "--discover=none", "--pid=init=1", "--cgroup=/c", "--cgroup-root", live.Root).Containers
	if len(all) != 2 {
		t.Fatalf("got %+v", all)
	}
	return &all[1].Metrics, &all[0].Metrics
}

// snapshotAsNobody runs sample as nobody, after a script, in new mount and pid namespaces.
func snapshotAsNobody(t *testing.T, script string, flags ...string) metric.Snapshot {
	t.Helper()
	self, err := os.Open("/proc/self/exe") // its directory is closed to others
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	cmd := exec.Command("unshare", "--mount-proc", "--pid", "--kill-child", "sh", "-ec", script+`
		setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 "$@"; exit`, "sh",
		"sample", "--format=json", "--interval=100ms")
	cmd.Args = append(cmd.Args, flags...)
	var stderr strings.Builder
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), asCommand+"=1"), []*os.File{self}, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err, stderr.String())
	}
	return snapshots(t, string(out))[0]
}

func TestWithoutPrivilegesOnlyPrivateFiguresAreDenied(t *testing.T) {
	process, cgroup := sampleAsNobody(t, nodetest.NewCgroups(t), ``)
	if !hasRate(process) || !process.MemoryRSSBytes.Available() || process.IOReadBytes != metric.Absent(metric.Denied) || process.CPUComplete != metric.Of(0) {
		t.Errorf("root's process: %+v", process)
	}
	if !hasRate(cgroup) || cgroup.CPUComplete != metric.Of(1) {
		t.Errorf("the cgroup: %+v", cgroup)
	}
}

func TestHiddenProcessIsDeniedNotGoneAndCgroupsGoOn(t *testing.T) {
	for _, mode := range []string{"1", "2"} {
		t.Run("hidepid="+mode, func(t *testing.T) {
			process, cgroup := sampleAsNobody(t, nodetest.NewCgroups(t), `mount -o remount,hidepid=`+mode+` /proc`)
			figures := []metric.Value{process.CPUSeconds, process.CPUPerCorePercent, process.MemoryRSSBytes, process.Processes}
			if slices.ContainsFunc(figures, func(v metric.Value) bool { return v != metric.Absent(metric.Denied) }) {
				t.Errorf("the hidden process has %v", figures)
			}
			if !hasRate(cgroup) {
				t.Errorf("the cgroup: %+v", cgroup)
			}
		})
	}
}

func TestYARNContainerThatIsHiddenMakesTheSumsDenied(t *testing.T) {
	nodetest.NeedRoot(t)
	const id = "container_1410901177871_0001_01_000001"
	node := snapshotAsNobody(t, `mount -o remount,hidepid=2 /proc; mount -t tmpfs tmpfs /mnt; umask 022
		dir=/mnt/nmPrivate/application_1410901177871_0001/`+id+`; mkdir -p $dir
		sleep 600 >/dev/null 2>&1 & echo $! >$dir/`+id+`.pid`,
		"--discover=yarn", "--yarn-conf=none", "--yarn-local-dir=/mnt", "--yarn-cgroup=/jiffymon-absent").Node
	if got := node.Metrics.YARNContainersVCores; got != metric.Absent(metric.Denied) {
		t.Errorf("yarn_containers_vcores = %v", got)
	}
}

func TestIdleConnectionsCannotTakeTheDescriptorsOfSampling(t *testing.T) {
	agent := startServer(t, "agent", "--discover=none", "--interval=100ms")
	descriptors := func() int {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", agent.cmd.Process.Pid))
		if err != nil {
			t.Fatal(err)
		}
		return len(open)
	}
	before := descriptors()
	var idle []net.Conn
	for range 2 * server.MaxConnections {
		conn, err := net.Dial("tcp", strings.TrimPrefix(agent.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		idle = append(idle, conn)
	}
	eventually(t, "it has accepted its fill", func() bool { return descriptors() >= server.MaxConnections })
	// The connection from before still works, and gives it time to accept more.
	for range 20 {
		if status, _ := agent.get(t, "/healthz"); status != http.StatusOK {
			t.Fatalf("/healthz: %d", status)
		}
	}
	if now := descriptors(); now > before+server.MaxConnections+10 {
		t.Errorf("%d descriptors, from %d", now, before)
	}
	for _, conn := range idle {
		conn.Close()
	}
	eventually(t, "it has let go", func() bool { return descriptors() < before+10 })
}

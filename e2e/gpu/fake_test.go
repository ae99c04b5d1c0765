package gpu_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// Two of NVML's return codes.
const (
	gpuIsLost       = 15
	versionMismatch = 18
)

// A fake is a node with the library of testdata/nvml.c.
type fake struct {
	t        testing.TB
	dir, sys string
}

func newFake(t testing.TB) *fake {
	f := &fake{t, t.TempDir(), nodetest.NewTree(t, nodetest.Files{"module/nvidia/version": "1.2.3\n"}).Root}
	f.install()
	return f
}

// replace writes a file as a package manager does.
func (f *fake) replace(name string, data []byte) {
	path := filepath.Join(f.dir, name)
	must(f.t, os.WriteFile(path+".new", data, 0o644))
	must(f.t, os.Rename(path+".new", path))
}

func (f *fake) install() {
	library, err := os.ReadFile(built(f.t, "libnvidia-ml.so.1"))
	must(f.t, err)
	f.replace("libnvidia-ml.so.1", library)
}

func (f *fake) set(format string, args ...any) { f.replace("state", fmt.Appendf(nil, format, args...)) }

func (f *fake) command(args ...string) *exec.Cmd {
	cmd := rig.Command(f.t, append(args, "--sys-root", f.sys)...)
	cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+f.dir)
	return cmd
}

func sleeper(t testing.TB) int { return rig.Start(t, exec.Command("sleep", "600")).PID() }

// A fakeNode has the containers a and b on one GPU with a process of no container, c
// on another, and d on none.
type fakeNode struct {
	*fake
	agent
	flags        []string
	first, other string // the state of each GPU's processes
}

const working = "a=30/1024 b=0/2048 c=90/512 d=0/0"

func newFakeNode(t *testing.T) *fakeNode {
	t.Parallel()
	n, pids := &fakeNode{fake: newFake(t), flags: []string{"--discover", "none", "--yarn-conf", "none", "--gpus", "nvidia"}}, map[string]int{}
	for _, name := range []string{"a", "b", "c", "d"} {
		pids[name] = sleeper(t)
		n.flags = append(n.flags, "--pid", fmt.Sprintf("%s=%d", name, pids[name]))
	}
	n.first = fmt.Sprintf("process %d 1024 30\nprocess %d 2048 0\nprocess %d 100 20\n", pids["a"], pids["b"], sleeper(t))
	n.other = fmt.Sprintf("process %d 512 90\n", pids["c"])
	n.setAlso("", 0)
	return n
}

func (n *fakeNode) setAlso(line string, otherStatus int) {
	n.set("%s\ngpu 0 50\n%sgpu %d 90\n%s", line, n.first, otherStatus, n.other)
}

func (n *fakeNode) start() *metric.Snapshot {
	n.agent = agent{rig.Serve(n.t, n.command(append([]string{"agent", "--gpu-interval", "1s", "--interval", "200ms"}, n.flags...)...))}
	return n.expect(working)
}

// expect waits for each container's percentage and MiB. CPU figures must go on meanwhile.
func (n *fakeNode) expect(want string) *metric.Snapshot {
	n.t.Helper()
	return n.await(n.t, want, func(s *metric.Snapshot) error {
		var got []string
		for _, c := range s.Containers {
			if got = append(got, fmt.Sprintf("%s=%v/%v", c.ID, c.Metrics.GPUPercent, c.Metrics.GPUMemoryBytes.Div(metric.Of(1<<20)))); !c.Metrics.CPUSeconds.Available() {
				n.t.Errorf("cpu_seconds of %s is %v", c.ID, c.Metrics.CPUSeconds)
			}
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func all(reason string) string {
	return fmt.Sprintf("a=%[1]s/%[1]s b=%[1]s/%[1]s c=%[1]s/%[1]s d=%[1]s/%[1]s", reason)
}

func wantParts(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestFakeUseReachesPrometheus(t *testing.T) {
	n := newFakeNode(t)
	n.flags = append(n.flags, "--dcgm-names")
	n.start()
	scrape, err := rig.Get(n.URL + "/metrics")
	must(t, err)
	wantParts(t, string(scrape),
		`jiffymon_container_gpu_percent{id="a",runtime="process"} 30`,
		`jiffymon_node_gpu_percent 140`,
		`jiffymon_gpu_outside_percent{gpu="GPU-0"} 20`,
		`jiffymon_gpu_outside_memory_bytes{gpu="GPU-0"} 1.048576e+08`,
		`jiffymon_gpu_power_watts{gpu="GPU-1"} 100`,
		`jiffymon_gpu_slowed_by_power{gpu="GPU-1"} 1`,
		`DCGM_FI_DEV_GPU_TEMP{gpu="1",UUID="GPU-1"`)
}

func TestFakeHelperThatFailsIsReplaced(t *testing.T) {
	t.Parallel()
	for fault, logged := range map[string]string{"hang": "has not answered", "crash": "SIGABRT"} {
		t.Run(fault, func(t *testing.T) {
			n := newFakeNode(t)
			before := figures(n.start(), "a").GPUSeconds
			n.setAlso(fault, 0)
			n.expect(all("stale"))
			n.setAlso("", 0)
			if after := figures(n.expect(working), "a").GPUSeconds; !(number(after) > number(before)) {
				t.Errorf("gpu_seconds went from %v to %v", before, after)
			}
			wantParts(t, n.Output(), logged, "can be read again")
			if helpers := children(t, n.PID()); len(helpers) != 1 {
				t.Errorf("the helpers are %v", helpers)
			}
		})
	}
}

func TestFakeLostGPUCostsOnlyItsOwnContainers(t *testing.T) {
	n := newFakeNode(t)
	n.start()
	n.setAlso("", gpuIsLost)
	if s := n.expect("a=30/1024 b=0/2048 c=gone/gone d=0/0"); s.GPUs[1].ID != "GPU-1" || s.Node.Metrics.GPUsMissing != metric.Of(1) {
		t.Errorf("got %+v, with %v missing", s.GPUs[1], s.Node.Metrics.GPUsMissing)
	}
	n.setAlso("", 0)
	n.expect(working)
}

func TestFakeUpgradeLetsGoOfTheDriverAndComesBack(t *testing.T) {
	n := newFakeNode(t)
	n.start()
	n.setAlso(fmt.Sprint("init ", versionMismatch), 0)
	n.install()
	if s := n.expect(all("reset")); s.Sampler.FailingCollectors["gpu"] != metric.Reset {
		t.Errorf("the failing collectors are %v", s.Sampler.FailingCollectors)
	}
	rig.WaitFor(t, "the helper's end", func() error {
		if helpers := children(t, n.PID()); helpers != nil {
			return fmt.Errorf("%v runs", helpers)
		}
		return nil
	})
	n.setAlso("", 0)
	n.expect(working)
}

func TestFakeHungHelperEndsWithAnAgentThatIsKilled(t *testing.T) {
	n := newFakeNode(t)
	n.start()
	n.setAlso("hang", 0)
	n.expect(all("stale"))
	helper := children(t, n.PID())[0]
	agent, err := os.FindProcess(n.PID())
	must(t, err)
	must(t, agent.Kill())
	rig.WaitFor(t, "the helper's end", func() error {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", helper)); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("it is %s", stat)
		}
		return nil
	})
}

func TestFakeOneShotCommandsHaveFigures(t *testing.T) {
	n := newFakeNode(t)
	output := func(command string) string {
		out, err := n.command(append([]string{command}, n.flags...)...).Output()
		must(t, err)
		return strings.Join(strings.Fields(string(out)), " ")
	}
	wantParts(t, output("sample"), "GPU% GPUMEM", "90.0 512Mi")
	wantParts(t, output("check"), "nvidia0 is Fake GPU")
	n.setAlso(fmt.Sprint("init ", versionMismatch), 0)
	report, err := n.command(append([]string{"check"}, n.flags...)...).Output()
	if wantParts(t, string(report), "FAIL", "differ"); err == nil {
		t.Error("check passed without the GPUs that --gpus asks for")
	}
}

func TestFakeRunCountsTheGPUAndNotTheHelper(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.set("gpu 0 0\n")
	// The command gives itself a GPU, and ends once the helper has had three readings of that.
	const script = `cd "$0"; printf 'gpu 0 50\nprocess %d 64 50\n' $$ >new && mv new state
		for _ in 1 2 3; do rm -f read; until [ -e read ]; do sleep 0.1; done; done`
	rec := runRecord(t, f.command("run"), "sh", "-c", script, f.dir)
	m := &rec.Metrics
	if used := number(m.GPUSeconds); !(used > 0 && used <= number(m.DurationSeconds)/2) || m.GPUMemoryPeakBytes != metric.Of(64<<20) || !rec.Complete {
		t.Errorf("got %v GPU seconds in %v, and %v bytes; complete is %v", m.GPUSeconds, m.DurationSeconds, m.GPUMemoryPeakBytes, rec.Complete)
	}
}

// BenchmarkFake has 8 GPUs and 64 processes, each a container. It lacks the driver's
// own cost, which BenchmarkHardware has.
func BenchmarkFake(b *testing.B) {
	f, state, flags := newFake(b), "", []string{"agent", "--discover", "none", "--yarn-conf", "none"}
	for i := range 64 {
		if i%8 == 0 {
			state += "gpu 0 80\n"
		}
		pid := sleeper(b)
		state, flags = state+fmt.Sprintf("process %d 1024 10\n", pid), append(flags, "--pid", fmt.Sprintf("job%d=%d", i, pid))
	}
	f.set("%s", state)
	reportCost(b, agent{rig.Serve(b, f.command(flags...))}, agent{rig.Serve(b, f.command(append(flags, "--gpus", "none")...))})
}

// Package gpu_test runs the agent and its helper against NVIDIA's library: the real
// one in the tests named Hardware, and a stand-in in those named Fake. run.sh builds
// what they need.
package gpu_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

// built returns the path of a file that run.sh has compiled.
func built(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("JIFFYMON_GPU_BUILT")
	if dir == "" {
		t.Fatal("start this test with e2e/gpu/run.sh")
	}
	return filepath.Join(dir, name)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// number returns NaN for a figure that is unavailable.
func number(v metric.Value) float64 {
	f, _ := v.Float()
	return f
}

func near(t testing.TB, what string, got, want, margin float64) {
	t.Helper()
	if t.Logf("%s: %.1f, against %.1f", what, got, want); !(math.Abs(got-want) <= margin) {
		t.Errorf("%s is off by more than %.1f", what, margin)
	}
}

type agent struct{ *rig.Server }

// await returns the first snapshot that check accepts.
func (a agent) await(t testing.TB, what string, check func(*metric.Snapshot) error) (s *metric.Snapshot) {
	t.Helper()
	rig.WaitFor(t, what, func() error {
		s = new(metric.Snapshot)
		if err := rig.GetJSON(a.URL+"/api/v1/snapshot", s); err != nil {
			return err
		}
		return check(s)
	})
	return s
}

// figures returns those of a container, which are all unavailable if there is none.
func figures(s *metric.Snapshot, name string) *metric.ContainerMetrics {
	for i := range s.Containers {
		if strings.TrimPrefix(s.Containers[i].ID, "/") == name {
			return &s.Containers[i].Metrics
		}
	}
	return &metric.ContainerMetrics{}
}

// children returns the pids of a process's children.
func children(t testing.TB, parent int) (pids []int) {
	t.Helper()
	out, err := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output()
	if _, none := errors.AsType[*exec.ExitError](err); !none {
		must(t, err)
	}
	for word := range strings.FieldsSeq(string(out)) {
		pid, err := strconv.Atoi(word)
		must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

// cpuTime returns the scheduler's count for the threads of a process.
func cpuTime(t testing.TB, pid int) (total time.Duration) {
	t.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if err != nil || files == nil {
		t.Fatalf("process %d has no schedstat", pid)
	}
	for _, file := range files {
		var ran time.Duration
		data, err := os.ReadFile(file)
		must(t, err)
		_, err = fmt.Sscan(string(data), &ran)
		must(t, err)
		total += ran
	}
	return total
}

// reportCost reports the CPU that an agent and its helper use, each iteration
// being five seconds.
func reportCost(b *testing.B, with, without agent) {
	s := with.await(b, "a reading", func(s *metric.Snapshot) error {
		if !s.Node.Metrics.GPUPercent.Available() {
			return fmt.Errorf("gpu_percent is %v", s.Node.Metrics.GPUPercent)
		}
		return nil
	})
	pids := map[string]int{"helper": children(b, with.PID())[0], "agent": with.PID(), "agent-without-GPUs": without.PID()}
	before, start := map[string]time.Duration{}, time.Now()
	for name, pid := range pids {
		before[name] = cpuTime(b, pid)
	}
	for b.Loop() {
		time.Sleep(5 * time.Second)
	}
	for name, pid := range pids {
		b.ReportMetric(100*float64(cpuTime(b, pid)-before[name])/float64(time.Since(start)), "%core/"+name)
	}
	b.ReportMetric(float64(len(s.GPUs)), "GPUs")
	b.ReportMetric(0, "ns/op")
}

// runRecord runs a command under `jiffymon run`, and returns its record.
func runRecord(t testing.TB, run *exec.Cmd, command ...string) (rec metric.Record) {
	t.Helper()
	output := filepath.Join(t.TempDir(), "record.json")
	run.Args = append(append(run.Args, "--format", "json", "--output", output, "--"), command...)
	must(t, rig.Start(t, run).Wait())
	data, err := os.ReadFile(output)
	must(t, err)
	must(t, json.Unmarshal(data, &rec))
	return rec
}

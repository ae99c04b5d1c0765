package gpu_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const (
	points      = 10   // how far a utilisation may be off
	memoryShare = 0.02 // and memory
	readings    = 4    // in each measurement
)

// A job is a container whose shell starts the load when it is told to. So the
// process on the GPU is newer than the container, as most are.
type job struct {
	name         string
	percent, mib int
	shell        *rig.Process
	orders       io.Writer
	replies      *bufio.Reader
	pid          int // of the load, while that runs
}

func newJob(t testing.TB, name string, percent, mib int) *job {
	t.Helper()
	cmd := exec.Command("sh", "-c", `while read -r _; do "$@"; echo ended; done`, "sh", built(t, "load"), strconv.Itoa(percent), strconv.Itoa(mib), "300")
	cmd.Env = append(os.Environ(), "CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=0")
	orders, err := cmd.StdinPipe()
	must(t, err)
	replies, err := cmd.StdoutPipe()
	must(t, err)
	return &job{name: name, percent: percent, mib: mib, shell: rig.Start(t, cmd), orders: orders, replies: bufio.NewReader(replies)}
}

func (j *job) expect(t testing.TB, want string) {
	t.Helper()
	if got, err := j.replies.ReadString('\n'); got != want+"\n" {
		t.Fatalf("%s said %q, not %s: %v", j.name, got, want, err)
	}
}

func (j *job) start(t testing.TB) {
	t.Helper()
	fmt.Fprintln(j.orders)
	j.expect(t, "ready")
	j.pid = children(t, j.shell.PID())[0]
}

func (j *job) stop(t testing.TB) {
	t.Helper()
	must(t, syscall.Kill(j.pid, syscall.SIGTERM))
	j.expect(t, "ended")
	j.pid = 0
}

// contain returns a function that makes a job a container, and returns the agent's
// flags for it. As root the containers are cgroups, and otherwise process trees.
func contain(t testing.TB) func(*job) []string {
	if os.Geteuid() != 0 {
		return func(j *job) []string { return []string{"--pid", fmt.Sprintf("%s=%d", j.name, j.shell.PID())} }
	}
	cgroups := nodetest.NewCgroups(t)
	return func(j *job) []string {
		cgroups.Create("/" + j.name)
		cgroups.Join("/"+j.name, j.shell.PID())
		return []string{"--cgroup-root", cgroups.Root, "--cgroup", "/" + j.name}
	}
}

func serve(t testing.TB, flags ...string) agent {
	return agent{rig.Serve(t, rig.Command(t, append([]string{"agent", "--discover", "none", "--yarn-conf", "none"}, flags...)...))}
}

// smi asks nvidia-smi about the first GPU, and returns a row of numbers for each line.
func smi(t testing.TB, query string) (rows [][]float64) {
	t.Helper()
	out, err := exec.Command("nvidia-smi", "--id=0", "--format=csv,noheader,nounits", query).Output()
	must(t, err)
	for line := range strings.Lines(string(out)) {
		var row []float64
		for cell := range strings.SplitSeq(line, ",") {
			n, err := strconv.ParseFloat(strings.TrimSpace(cell), 64)
			must(t, err)
			row = append(row, n)
		}
		rows = append(rows, row)
	}
	return rows
}

// nextReading returns the first snapshot that has a later reading of the GPU than last.
func (a agent) nextReading(t testing.TB, last *metric.Snapshot) *metric.Snapshot {
	t.Helper()
	return a.await(t, "the next reading", func(s *metric.Snapshot) error {
		switch {
		case len(s.GPUs) == 0:
			return fmt.Errorf("gpus is %v", s.Node.Metrics.GPUs)
		case !s.GPUs[0].Metrics.WindowSeconds.Available(), last != nil && s.GPUs[0].Metrics.WindowSeconds == last.GPUs[0].Metrics.WindowSeconds:
			return errors.New("it has not come")
		}
		return nil
	})
}

// measure compares the agent's figures for a steady load with the jobs' duty cycles,
// with each other and with nvidia-smi's.
func (a agent) measure(t *testing.T, jobs []*job) {
	first := a.nextReading(t, a.nextReading(t, nil)) // its window began before the load was steady
	last := first
	var seconds, busy, watts float64
	for range readings {
		last = a.nextReading(t, last)
		m := &last.GPUs[0].Metrics
		seconds += number(m.WindowSeconds)
		busy += number(m.UtilizationPercent.Mul(m.WindowSeconds))
		watts += smi(t, "--query-gpu=power.draw")[0][0] / readings
		t.Logf("reading: GPU at %v%%, containers %v", m.UtilizationPercent, last.GPUs[0].Containers)
	}

	driverMiB := map[int]float64{}
	for _, row := range smi(t, "--query-compute-apps=pid,used_memory") {
		driverMiB[int(row[0])] = row[1]
	}
	var percents, joules float64
	for _, j := range jobs {
		before, after := figures(first, j.name), figures(last, j.name)
		percent, duty := 100*number(after.GPUSeconds.Sub(before.GPUSeconds))/seconds, 0.0
		if j.pid != 0 {
			duty = float64(j.percent)
		}
		near(t, j.name+"'s utilisation", percent, duty, min(points, duty))
		near(t, j.name+"'s MiB", number(after.GPUMemoryBytes)/(1<<20), driverMiB[j.pid], memoryShare*driverMiB[j.pid])
		if j.pid != 0 && driverMiB[j.pid] < float64(j.mib) {
			t.Errorf("nvidia-smi has %.0f MiB for %s, which allocated %d", driverMiB[j.pid], j.name, j.mib)
		}
		percents, joules = percents+percent, joules+number(after.GPUEnergyJoules.Sub(before.GPUEnergyJoules))
	}
	near(t, "the containers' utilisation, against the GPU's", percents, busy/seconds, points)

	before, after := &first.GPUs[0].Metrics, &last.GPUs[0].Metrics
	used := smi(t, "--query-gpu=memory.used")[0][0]
	near(t, "the GPU's MiB", number(after.MemoryUsedBytes)/(1<<20), used, memoryShare*used)
	energy := number(after.EnergyJoules.Sub(before.EnergyJoules))
	near(t, "the GPU's mean watts", energy/seconds, watts, 0.1*watts)
	near(t, "the joules of containers and outside them", joules+number(after.OutsideEnergyJoules.Sub(before.OutsideEnergyJoules)), energy, 0.001*energy)
}

func TestHardwareUseIsDividedAmongContainers(t *testing.T) {
	if others := smi(t, "--query-compute-apps=pid"); others != nil {
		t.Fatalf("the GPU is in use by %v", others)
	}
	flagsFor := contain(t)
	light, heavy, idle := newJob(t, "light", 25, 1024), newJob(t, "heavy", 55, 2048), newJob(t, "idle", 0, 4096)
	jobs := []*job{light, heavy, idle}
	var flags []string
	for _, j := range jobs {
		flags = append(flags, flagsFor(j)...)
	}
	a := serve(t, flags...)
	g := a.nextReading(t, nil).GPUs[0]
	t.Logf("%s, driver %s", g.Model, g.Driver)

	idle.start(t)
	light.start(t)
	t.Run("light alone", func(t *testing.T) { a.measure(t, jobs) })
	light.stop(t)
	heavy.start(t)
	t.Run("heavy alone", func(t *testing.T) { a.measure(t, jobs) })
	light.start(t)
	t.Run("sharing", func(t *testing.T) { a.measure(t, jobs) })
}

func TestHardwareRunReportsItsCommandsUse(t *testing.T) {
	const percent, mib, seconds = 60, 1024, 10
	run := rig.Command(t, "run")
	rec := runRecord(t, run, built(t, "load"), strconv.Itoa(percent), strconv.Itoa(mib), strconv.Itoa(seconds))
	// The load counts whole seconds, and the time after the last reading is lost.
	near(t, "GPU seconds", number(rec.Metrics.GPUSeconds), seconds*percent/100, seconds*points/100+2*percent/100.0)
	if peak := number(rec.Metrics.GPUMemoryPeakBytes) / (1 << 20); !(peak >= mib) || !rec.Complete {
		t.Errorf("the peak is %.0f MiB, and complete is %v", peak, rec.Complete)
	}
}

// BenchmarkHardware has eight processes on the first GPU.
func BenchmarkHardware(b *testing.B) {
	flagsFor := contain(b)
	var flags []string
	for i := range 8 {
		j := newJob(b, fmt.Sprint("job", i), 10, 64)
		flags = append(flags, flagsFor(j)...)
		j.start(b)
	}
	reportCost(b, serve(b, flags...), serve(b, append(flags, "--gpus", "none")...))
}

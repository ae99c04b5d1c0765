package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

const mib = 1 << 20

var epoch = time.Date(2026, 1, 31, 3, 10, 0, 0, time.Local)

// An actor is a container, with what it does in the current second.
type actor struct {
	metric.Container
	cores, cpuWait, throttled, memoryWait, ioWait, io, memory, gpus float64
}

// A scene is a node whose snapshots are made up, for what a real one cannot be made to do
// in a test's time. e2e/incidents has the real ones.
type scene struct {
	second int
	node   metric.NodeMetrics
	actors []*actor
	limits []metric.Limit
	kills  []metric.OOMKill
	take   func(*metric.Snapshot)
}

func newScene(take func(*metric.Snapshot)) *scene {
	s := &scene{take: take}
	s.node = metric.NodeMetrics{
		CPULogicalCores: metric.Of(4), CPUTotalCoresPercent: metric.Of(50), CPUPressure: metric.Pressure{Some: metric.Of(0)},
		MemoryTotalBytes: metric.Of(8192 * mib), MemoryAvailableBytes: metric.Of(4096 * mib),
	}
	return s
}

func (s *scene) now() time.Time { return epoch.Add(time.Duration(s.second) * time.Second) }

func (s *scene) add(id, cpus string) *actor {
	a := &actor{memory: 10 * mib}
	a.ID, a.Runtime, a.Cgroup, a.CPUs = id, metric.Docker, "/pod/"+id, cpus
	zero := metric.Of(0)
	stall := metric.Pressure{Some: zero, Full: zero}
	a.Metrics = metric.ContainerMetrics{
		StartTimeSeconds: metric.Of(s.now().Unix()), CPUSeconds: zero, CPUPeriods: zero, CPUThrottledPeriods: zero, CPUThrottledSeconds: zero,
		CPUPressure: stall, MemoryPressure: stall, IOPressure: stall, IOReadBytes: zero, IOWriteBytes: zero, GPUSeconds: zero, ThreadsRefused: zero,
	}
	s.actors = append(s.actors, a)
	return a
}

func (s *scene) run(seconds int, each ...func()) {
	for range seconds {
		for _, do := range each {
			do()
		}
		s.second++
		snapshot := &metric.Snapshot{Seq: uint64(s.second), Time: s.now(), IntervalSeconds: 1, Node: metric.Node{Name: "n", Metrics: s.node}, Limits: s.limits, OOMKills: s.kills}
		for _, a := range s.actors {
			m := &a.Metrics
			for counter, rate := range map[*metric.Value]float64{
				&m.CPUSeconds: a.cores, &m.CPUPressure.Full: a.cpuWait + a.throttled, &m.CPUThrottledSeconds: a.throttled, &m.CPUPeriods: 10,
				&m.CPUThrottledPeriods: min(10, 20*a.throttled), &m.MemoryPressure.Some: a.memoryWait, &m.IOPressure.Some: a.ioWait, &m.IOWriteBytes: a.io, &m.GPUSeconds: a.gpus,
			} {
				*counter = counter.Add(metric.Of(rate))
			}
			m.CPUPerCorePercent, m.MemoryRSSBytes, m.MemoryFootprintBytes = metric.Of(100*a.cores), metric.Of(a.memory), metric.Of(a.memory)
			snapshot.Containers = append(snapshot.Containers, a.Container)
		}
		s.take(snapshot)
	}
}

// ask plays a scene, and returns the report about some containers.
func ask(about string, plot func(*scene)) *Report {
	inquiry := NewInquiry(time.Time{}, about)
	plot(newScene(inquiry.Add))
	return inquiry.Report()
}

// expect compares findings, each as "KIND VICTIM CULPRITS", and looks for phrases in their texts.
func expect(t *testing.T, findings []metric.Finding, want string, phrases ...string) {
	t.Helper()
	var got, texts []string
	for _, f := range findings {
		got, texts = append(got, strings.Join(slices.Concat([]string{string(f.Kind), f.Container}, f.Culprits), " ")), append(texts, f.Text)
	}
	slices.Sort(got)
	text := strings.Join(texts, "\n")
	if strings.Join(got, ", ") != want || strings.Contains(text, "NaN") || strings.Contains(text, "%!") {
		t.Errorf("got %q, want %q\n%s", got, want, text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in\n%s", phrase, text)
		}
	}
}

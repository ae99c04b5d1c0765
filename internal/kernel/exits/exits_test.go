package exits

import (
	"encoding/binary"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

func openStream(t testing.TB) *Stream {
	nodetest.NeedRoot(t)
	cpus, err := os.ReadFile("/sys/devices/system/cpu/possible")
	if err != nil {
		t.Fatal(err)
	}
	s := New(strings.TrimSpace(string(cpus)))
	if err := s.Start(); err != nil {
		nodetest.Skip(t, err.Error())
	}
	t.Cleanup(s.Stop)
	return s
}

func TestRealForksAndExits(t *testing.T) {
	s := openStream(t)
	for script, want := range map[string]kernel.Event{
		`i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; exit 7`: {Kind: kernel.ThreadExit, Status: 7},
		`export JIFFYMON_TEST_WORKLOAD=1; exec "$0" spin 200ms`:     {Kind: kernel.GroupExit},
		`kill -9 $$`: {Kind: kernel.ThreadExit, Status: 137},
	} {
		w := nodetest.Shell(t, script)
		w.Resume()
		total := w.Wait()
		events, whole := s.Take(nil)
		events = slices.DeleteFunc(events, func(e kernel.Event) bool { return int(e.PID) != w.PID })
		if !whole || len(events) < 2 || events[0].Kind != kernel.Fork || int(events[0].Parent) != os.Getpid() {
			t.Fatalf("%s: whole %v, events %+v", script, whole, events)
		}
		exit := events[len(events)-1]
		cpu := time.Duration(exit.Nanos)
		if exit.Kind != want.Kind || exit.Status != want.Status || int(exit.Parent) != os.Getpid() || exit.Faults == 0 ||
			cpu > total+time.Millisecond || cpu < total/2-50*time.Millisecond {
			t.Errorf("%s: got %+v, and the kernel's total is %v", script, exit, total)
		}
	}
}

func TestRealStreamRestartsAndDrainsWithoutAllocating(t *testing.T) {
	s := openStream(t)
	s.Stop()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	s.timer.Stop()
	s.queue, s.exits = make([]kernel.Event, 0, maxRate), make([]kernel.Event, 0, maxRate)
	w := nodetest.Shell(t, `for n in $(seq 500); do (:); done`)
	w.Resume()
	w.Wait()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	events, whole := s.Take(nil)
	runtime.ReadMemStats(&after)
	// The count includes the runtime's own few.
	if n := after.Mallocs - before.Mallocs; !whole || len(events) < 1000 || n > 50 {
		t.Errorf("%d allocations for %d events, whole %v", n, len(events), whole)
	}
}

// A storm has so many exits waiting.
type storm struct{ waiting, read int }

func start(src source) *Stream {
	s := &Stream{open: func() (source, error) { return src, nil }}
	_ = s.Start() // open does not fail
	return s
}

func (*storm) close() {}

func (*storm) readForks(events []kernel.Event, _ int) ([]kernel.Event, int, bool) {
	return events, 0, true
}

func (s *storm) readExits(events []kernel.Event, limit int) ([]kernel.Event, int, bool) {
	n := min(s.waiting, limit)
	s.waiting -= n
	s.read += n
	return append(events, make([]kernel.Event, n)...), n, s.waiting == 0
}

func TestStormIsBoundedAndReportedAsALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := &storm{waiting: 10 * maxRate}
		s := start(src)
		defer s.Stop()
		take := func(after time.Duration) (int, bool) {
			time.Sleep(after)
			synctest.Wait()
			events, whole := s.Take(nil)
			return len(events), whole
		}
		n, whole := take(2 * time.Second)
		s.mu.Lock()
		if n != 0 || whole || src.read > 3*maxRate {
			t.Errorf("%d events, whole %v, after reading %d", n, whole, src.read)
		}
		s.mu.Unlock()
		if n, whole := take(time.Minute); n != 0 || whole {
			t.Errorf("the backlog gave %d events, whole %v", n, whole)
		}
		s.mu.Lock()
		src.waiting = 5
		s.mu.Unlock()
		if n, whole := take(time.Second); n != 5 || !whole {
			t.Errorf("after the storm: %d events, whole %v", n, whole)
		}
	})
}

func TestEventsThatNobodyTakesAreBounded(t *testing.T) {
	nodetest.Capped(t, 48, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			src := new(storm)
			s := start(src)
			defer s.Stop()
			for range 600 {
				s.mu.Lock()
				src.waiting = maxRate / 2
				s.mu.Unlock()
				time.Sleep(time.Second)
			}
			if events, whole := s.Take(nil); len(events) != 0 || whole || src.read != 300*maxRate {
				t.Errorf("%d events, whole %v, after reading %d", len(events), whole, src.read)
			}
		})
	})
}

func attribute(kind uint16, value []byte) []byte {
	head := binary.NativeEndian.AppendUint16(nil, uint16(4+len(value)))
	return append(binary.NativeEndian.AppendUint16(head, kind), value...)
}

// Linux 3.10 and 4.14 both have version 8, and may pad ahead of the figures.
func TestExitOfTaskstatsVersion8(t *testing.T) {
	const size, padding = 328, 6
	order, stats := binary.NativeEndian, make([]byte, size)
	order.PutUint16(stats, 8)
	order.PutUint32(stats[4:], 3<<8) // ac_exitcode
	order.PutUint64(stats[72:], 5e6) // cpu_run_virtual_total
	order.PutUint32(stats[132:], 41) // ac_ppid
	order.PutUint64(stats[168:], 90) // ac_minflt
	thread := slices.Concat(attribute(typePID, order.AppendUint32(nil, 42)), attribute(padding, nil), attribute(typeStats, stats))
	got, ok := parseExit(slices.Concat(make([]byte, genericHeader), attribute(padding, nil), attribute(typeThread, thread)))
	if want := (kernel.Event{Kind: kernel.ThreadExit, Status: 3, PID: 42, Parent: 41, Faults: 90, Nanos: 5e6}); !ok || got != want {
		t.Errorf("got %+v, %v", got, ok)
	}
}

func FuzzParsersSurviveAnyMessage(f *testing.F) {
	thread := attribute(typeThread, append(attribute(typePID, make([]byte, 4)), attribute(typeStats, make([]byte, 200))...))
	f.Add(append(make([]byte, genericHeader), thread...))
	f.Fuzz(func(t *testing.T, msg []byte) {
		if e, ok := parseExit(msg); ok && e.Kind == kernel.Fork {
			t.Errorf("an exit parsed as %+v", e)
		}
		if e, ok := parseFork(msg, 0); ok && e.Kind != kernel.Fork {
			t.Errorf("a fork parsed as %+v", e)
		}
	})
}

// BenchmarkForkStorm reports what draining costs beside the forks themselves.
func BenchmarkForkStorm(b *testing.B) {
	s := openStream(b)
	s.timer.Stop()
	var draining, forking time.Duration
	var events []kernel.Event
	total := 0
	for b.Loop() {
		cmd := exec.Command("sh", "-c", `i=0; while [ $i -lt 1000 ]; do (:); i=$((i+1)); done`)
		if err := cmd.Run(); err != nil {
			b.Fatal(err)
		}
		forking += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		start := time.Now()
		events, _ = s.Take(events)
		draining += time.Since(start)
		total += len(events)
	}
	b.ReportMetric(float64(draining)/float64(total), "ns/event")
	b.ReportMetric(100*float64(draining)/float64(forking), "%-of-forking")
}

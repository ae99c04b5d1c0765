package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// written returns what write writes, with single spaces between words.
func written(write func(io.Writer) error) string {
	var raw strings.Builder
	must(0, write(&raw))
	return singleSpaced(raw.String())
}

func singleSpaced(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintln(&out, strings.Join(strings.Fields(line), " "))
	}
	return out.String()
}

func wantAll(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestThreadsBetweenTwoReadings(t *testing.T) {
	nodetest.NeedLinux(t)
	proc := nodetest.NewProc(t, 2)
	set := func(tid int, name string, start, user, system, waitMilliseconds uint64) {
		proc.Write(fmt.Sprint("255/task/", tid), nodetest.Files{
			"stat":      nodetest.Process{PID: tid, Name: name, Start: start, User: user, System: system}.String(),
			"schedstat": fmt.Sprintln((user+system)*1e7, waitMilliseconds*1e6, 1),
		})
	}
	proc.Set(nodetest.Process{PID: 255})
	set(255, "=cmd\x1b", 1, 1, 0, 0)
	set(256, "worker-1", 1, 100, 100, 0)
	set(257, "worker-12", 1, 0, 0, 0)
	set(258, "reused", 1, 0, 0, 0)

	var report *Report
	synctest.Test(t, func(*testing.T) {
		subject := must(must(Open(proc.Root, t.TempDir())).Process(255))
		defer subject.Close()
		must(subject.Threads())
		time.Sleep(2 * time.Second)
		set(256, "worker-1", 1, 220, 120, 500)
		set(257, "worker-12", 1, 20, 0, 100)
		set(258, "reused", 2, 50, 0, 0)
		report = must(subject.Threads())
	})

	wantAll(t, written(report.WriteTable), "threads: 4 CPU: at least 80.0% of one core over 2.00s", `
255 256 0x100 S 70.0 60.0 10.0 25.0 3.40s worker-1
255 257 0x101 S 10.0 10.0 0.0 5.0 0.20s worker-12
255 255 0xff S 0.0 0.0 0.0 0.0 0.01s =cmd`+"\ufffd"+`1b
255 258 0x102 S - - - - 0.50s reused
`, "warming_up", "not counted: 1")
	wantAll(t, written(report.WriteJSON), `{"pid":255,"tid":256,"inner_tid":256,"nid":"0x100","name":"worker-1"`, `"cpu_per_core_percent":"warming_up"`)
	wantAll(t, written(func(w io.Writer) error { return report.WriteCSV(w, true) }), "time,pid,tid,", ",'=cmd", ",reused,S,1,,,,,0.5,")

	report.Pool()
	wantAll(t, written(report.WriteTable), "\n255 2 80.0 70.0 10.0 30.0 3.60s worker-*\n")
}

func TestARealTreeShowsEachMembersOwnTime(t *testing.T) {
	w := nodetest.Shell(t, `pause; (work spin 300ms; pause); pause`)
	subject := must(Open("/proc", "/sys/fs/cgroup")).Container(&metric.Identity{PID: w.PID})
	defer subject.Close()
	w.Resume()
	w.Line()
	if processes := must(subject.Processes()); len(processes) != 1 || processes[0].PID != w.PID || processes[0].CPUPercent.Available() {
		t.Errorf("at first: %+v", processes)
	}
	must(subject.Threads())

	w.Resume()
	w.Line()
	if processes := must(subject.Processes()); len(processes) != 2 || !processes[0].CPUPercent.Available() {
		t.Errorf("with a subshell: %+v", processes)
	}
	var report struct {
		Threads []struct{ Metrics map[string]metric.Value }
	}
	must(0, json.Unmarshal([]byte(written(must(subject.Threads()).WriteJSON)), &report))
	for _, thread := range report.Threads {
		// The subshell is new and so counts from zero, and its child's time is not its own.
		if seconds, _ := thread.Metrics["cpu_seconds"].Float(); !thread.Metrics["cpu_per_core_percent"].Available() || math.IsNaN(seconds) || seconds > 0.2 {
			t.Errorf("a shell has %v", thread.Metrics)
		}
	}
	if len(report.Threads) != 2 {
		t.Errorf("%d threads", len(report.Threads))
	}
}

func TestAReusedPIDIsNotTheProcess(t *testing.T) {
	nodetest.NeedLinux(t)
	proc := nodetest.NewProc(t, 2)
	proc.Set(nodetest.Process{PID: 9, Start: 1})
	proc.Write("9/task/9", nodetest.Files{"stat": nodetest.Process{PID: 9, Start: 1}.String()})
	subject := must(must(Open(proc.Root, t.TempDir())).Process(9))
	proc.Set(nodetest.Process{PID: 9, Start: 2})
	if _, err := subject.Threads(); !errors.Is(err, errNoProcesses) {
		t.Errorf("got %v", err)
	}
}

func TestProcessesOfACgroupWhoseNameIsNotText(t *testing.T) {
	const path = "/a\xff\x1b"
	live := nodetest.NewCgroups(t)
	w := live.Shell(path, "pause")
	subject := must(Open("/proc", live.Root)).Container(&metric.Identity{Cgroup: metric.Clean(path)})
	defer subject.Close()
	if processes := must(subject.Processes()); len(processes) != 1 || processes[0].PID != w.PID {
		t.Errorf("got %+v", processes)
	}
}

func FuzzRawPath(f *testing.F) {
	for _, seed := range []string{"/a", "/\xff\ufffd1b", "\ufffd", "\ufffdzz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		RawPath(path)
		if got := RawPath(metric.Clean(path)); len(path) < 200 && got != path {
			t.Errorf("got %q", got)
		}
	})
}

func TestFind(t *testing.T) {
	s := &metric.Snapshot{}
	for _, id := range []metric.Identity{{ID: "3f", Name: "web"}, {ID: "3f2a", Name: "3f"}, {ID: "3f2b", Name: "twin"}, {ID: "77", Name: "twin"}} {
		id.Runtime = metric.Docker
		s.Containers = append(s.Containers, metric.Container{Identity: id})
	}
	for text, want := range map[string]string{
		"3f":   "3f",
		"web":  "3f",
		"7":    "77",
		"3f2":  "\"3f2\" matches 2 containers: give the id or the name of one\nID RUNTIME NAME\n3f2a docker -\n3f2b docker twin\n",
		"twin": "\"twin\" matches 2 containers: give the id or the name of one\nID RUNTIME NAME\n3f2b docker twin\n77 docker twin\n",
		"2b":   "no process or container matches \"2b\"\nID RUNTIME NAME\n3f2b docker twin\n",
		"\x1b": "no process or container matches \"\\x1b\"\nID RUNTIME NAME\n3f docker web\n3f2a docker -\n3f2b docker twin\n77 docker twin\n",
	} {
		var got string
		if c, err := Find(s, text); err == nil {
			got = c.ID
		} else if notFound, ok := errors.AsType[*NotFoundError](err); ok {
			got = err.Error() + "\n" + singleSpaced(notFound.Candidates)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestAPodsNameIsEnoughUnlessItIsAmbiguous(t *testing.T) {
	s := &metric.Snapshot{}
	for _, c := range [][4]string{
		{"1", "shop", "db-0", "main"}, {"2", "shop", "db-0", "backup"}, {"3", "test", "db-0", "main"}, {"4", "shop", "web-7d9c", "app"},
		{"5", "shop", "redis", "proxy"}, {"6", "shop", "redis", "redis"},
	} {
		s.Containers = append(s.Containers, metric.Container{Identity: metric.Identity{ID: c[0], Runtime: metric.Kubernetes, Queue: c[1], App: c[2], Name: c[3]}})
	}
	const heading = "ID RUNTIME NAME\n"
	for text, want := range map[string]string{
		"web-7d9c": "4", "web-": "4", "test/db-0": "3", "db-0/backup": "2", "shop/db-0/main": "1", "redis": "6",
		"shop/db-0": heading + "1 kubernetes shop/db-0/main\n2 kubernetes shop/db-0/backup\n",
		"db-0/main": heading + "1 kubernetes shop/db-0/main\n3 kubernetes test/db-0/main\n",
	} {
		var got string
		if c, err := Find(s, text); err == nil {
			got = c.ID
		} else if notFound, ok := errors.AsType[*NotFoundError](err); ok {
			got = singleSpaced(notFound.Candidates)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

package gpu

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const (
	hello   = `echo '{"version":1}';`
	reading = `printf '%s\n' '{"version":1,"devices":[{"gpu":{"id":"GPU-a","model":"\u001b"},"listed":"1","processes":[{"pid":7,"percent":"denied","memory_bytes":"8"}]}]}';`
	healthy = hello + `while read -r _; do ` + reading + ` done`
)

// A supervised is a supervisor whose helper runs the shell script in a file.
type supervised struct {
	*supervisor
	t   *testing.T
	sys *nodetest.Tree
	log bytes.Buffer
}

func supervise(t *testing.T, script string) *supervised {
	s := &supervised{t: t, sys: nodetest.NewTree(t, nodetest.Files{"module/nvidia/version": "1"})}
	opts := &Options{ProcRoot: s.sys.Root, SysRoot: s.sys.Root, Helper: filepath.Join(t.TempDir(), "helper"), Logger: slog.New(slog.NewTextHandler(&s.log, nil))}
	if err := os.WriteFile(opts.Helper, []byte("#!/bin/sh\ncd "+s.sys.Root+" && . ./script\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	s.supervisor = newSupervisor(t.Context(), opts)
	s.patience = patience{start: time.Hour, answer: time.Hour, minPause: time.Millisecond, maxPause: time.Hour}
	s.become(script)
	return s
}

func (s *supervised) become(script string) { s.sys.Write("", nodetest.Files{"script": script}) }

// until reads until there is a fault with a reason and a text, or for "" until there is none.
func (s *supervised) until(want string) (devices []Device) {
	s.t.Helper()
	nodetest.WaitFor(s.t, "the fault "+want, func() bool {
		var fault *Fault
		if devices, fault = s.read(); fault == nil {
			return want == ""
		}
		return want != "" && strings.Contains(fmt.Sprint(fault.Reason, ": ", fault.Text), want)
	})
	return devices
}

func TestANodeWithoutTheDriverStartsNothingUntilItIsLoaded(t *testing.T) {
	s := supervise(t, healthy)
	s.sys.Remove("module/nvidia")
	if devices, fault := s.read(); devices != nil || fault != nil || s.helper != nil {
		t.Fatalf("got %v, %v and the helper %v", devices, fault, s.helper)
	}
	s.sys.Write("driver/nvidia", nodetest.Files{"version": "1"})
	d := s.until("")[0]
	if want := (Process{7, metric.Absent(metric.Denied), metric.Of(8)}); d.Processes[0] != want || !d.Listed.Available() || !metric.Printable(d.GPU.Model) {
		t.Errorf("got %+v", d)
	}
	if s.log.Len() > 0 {
		t.Errorf("it logged %s", &s.log)
	}
}

func TestEachFaultSaysWhyKeepsTheDevicesAndPasses(t *testing.T) {
	for name, c := range map[string]struct{ second, want string }{
		"crash":           {`echo boom >&2; echo more >&2; exit 3`, "stale: the helper has ended (exit status 3): boom"},
		"hang":            {`exec sleep 600`, "stale: the driver has not answered"},
		"garbage":         {`echo garbage; exec sleep 600`, `malformed: the helper wrote "garbage"`},
		"endless line":    {`exec cat /dev/zero`, "malformed: the helper's output has ended"},
		"another release": {`echo '{"version":2,"devices":7}'`, "unsupported: the helper is from another release"},
		"its own":         {`echo '{"version":1,"fault":{"reason":"reset","text":"upgraded"}}'`, "reset: upgraded"},
	} {
		t.Run(name, func(t *testing.T) {
			s := supervise(t, hello+"read -r _;"+reading+"read -r _;"+c.second)
			s.until("")
			first := s.helper
			if s.become(healthy); name == "hang" {
				s.patience.answer = time.Millisecond
			}
			d := s.until(c.want)[0]
			if reason, absent := d.Listed.Reason(); d.GPU.ID != "GPU-a" || !absent || !strings.HasPrefix(c.want, reason.String()) || d.GPU.Metrics.PowerWatts != d.Listed {
				t.Errorf("got %+v", d)
			}
			s.patience.answer = time.Hour
			if s.until(""); !first.hasExited() || strings.Count(s.log.String(), "\n") != 2 {
				t.Errorf("the first helper has exited: %v; the log is\n%s", first.hasExited(), &s.log)
			}
		})
	}
}

func TestAHelperThatNeverStartsIsGivenUp(t *testing.T) {
	s := supervise(t, "exec sleep 600")
	if _, fault := s.read(); fault == nil || fault.Reason != metric.WarmingUp {
		t.Fatalf("got %v", fault)
	}
	s.deadline = time.Now()
	s.until("stale: the driver has not started")
}

func TestAMissingHelperIsLoggedOnceAndTriedLessAndLess(t *testing.T) {
	s := supervise(t, healthy)
	s.opts.Helper += "-absent"
	for range 5 {
		s.deadline = time.Time{}
		s.until("unsupported: cannot start the helper")
	}
	if s.pause != 16*s.patience.minPause || strings.Count(s.log.String(), "\n") != 1 {
		t.Errorf("the pause is %v, and the log\n%s", s.pause, &s.log)
	}
}

func TestAHelperThatIsTerminatedStaysAwayForAReset(t *testing.T) {
	s := supervise(t, hello+"read -r _;"+reading+"kill $$")
	s.until("")
	if s.until("told to stop"); time.Until(s.deadline) < s.patience.maxPause/2 {
		t.Errorf("the next starts at %v", s.deadline)
	}
}

func TestALostGPUKeepsItsNameUnderANewHelper(t *testing.T) {
	s := supervise(t, hello+"read -r _;"+reading)
	s.until("")
	s.become(hello + `while read -r _; do echo '{"version":1,"devices":[{"gpu":{},"listed":"gone"}]}'; done`)
	s.until("has ended")
	if d := s.until("")[0]; d.GPU.ID != "GPU-a" || d.Listed != metric.Absent(metric.Gone) {
		t.Errorf("got %+v", d)
	}
}

func TestTheHelperGetsNoCredentialAndNoCapability(t *testing.T) {
	nodetest.NeedRoot(t)
	if os.Getenv("GPU_TEST_SECRET") == "" { // run again with an ambient capability, as under a drop-in
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "GPU_TEST_SECRET=hunter2")
		again.SysProcAttr = &syscall.SysProcAttr{AmbientCaps: []uintptr{unix.CAP_DAC_READ_SEARCH}}
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	s := supervise(t, "{ env; grep CapAmb /proc/$$/status; } >seen;"+healthy)
	s.until("")
	own, _ := os.ReadFile("/proc/thread-self/status")
	seen, _ := os.ReadFile(filepath.Join(s.sys.Root, "seen"))
	if !bytes.Contains(own, []byte("CapAmb:\t0000000000000004")) || !bytes.Contains(seen, []byte("CapAmb:\t0000000000000000")) || bytes.Contains(seen, []byte("hunter2")) {
		t.Errorf("we have\n%s\nand the helper\n%s", own, seen)
	}
}

func TestPIDsOfAnotherNamespaceAreNotPassedOn(t *testing.T) {
	proc := nodetest.NewTree(t, nodetest.Files{"7/stat": ""})
	check := pidCheck{procRoot: proc.Root}
	listed := func(pid, bytes int) string {
		devices := []Device{{Listed: metric.Flag(true), Processes: []Process{{pid, metric.Of(5), metric.Of(bytes)}}}}
		check.apply(devices)
		return fmt.Sprint(devices[0].Listed, len(devices[0].Processes))
	}
	ours := listed(7, 1)
	proc.Remove("7")
	if got := []string{ours, listed(7, 1), listed(8, 0), listed(4001, 1)}; strings.Join(got, ", ") != "1 1, 1 1, 1 1, denied 0" {
		t.Errorf("a process of ours, one that just ended, a brief one and a foreign one give %q", got)
	}
}

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// A runScript is a shell script, in a session and a directory of its own, that
// has jiffymon as $J. Run reaps every child, so it needs a process to itself.
type runScript struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr lockedBuffer
}

// spin is a script that uses CPU until its own count, in ticks, reaches $1.
const spin = `while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/self/stat; [ $((u+s)) -lt $1 ]; do :; done`

func startScript(t *testing.T, script string, adjust ...func(*exec.Cmd)) *runScript {
	t.Helper()
	if signal.Ignored(unix.SIGINT) { // as in a background job; the script would inherit that
		signal.Notify(make(chan os.Signal, 1), unix.SIGINT)
	}
	s := &runScript{Cmd: exec.Command("sh", "-c", script), t: t}
	s.Dir, s.Stderr, s.SysProcAttr = t.TempDir(), &s.stderr, &syscall.SysProcAttr{Setsid: true}
	s.Env = append(os.Environ(), asCommand+"=1", "J="+testBinary(t), "SPIN="+spin, "JIFFYMON_FORMAT=json", "JIFFYMON_OUTPUT=record")
	s.WaitDelay = time.Second // what it leaves behind may hold stderr
	stdin, err := s.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := s.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	s.stdin, s.stdout = stdin, bufio.NewReader(stdout)
	for _, f := range adjust {
		f(s.Cmd)
	}
	background(t, s.Cmd)
	overdue := time.AfterFunc(2*time.Minute, func() { _ = s.Process.Kill() })
	t.Cleanup(func() { overdue.Stop() })
	return s
}

func (s *runScript) expectLine(want string) {
	s.t.Helper()
	if got, err := s.stdout.ReadString('\n'); got != want+"\n" {
		s.t.Fatalf("got the line %q (%v), want %q; stderr: %s", got, err, want, &s.stderr)
	}
}

func (s *runScript) signal(which os.Signal) {
	s.t.Helper()
	if err := s.Process.Signal(which); err != nil {
		s.t.Fatal(err)
	}
}

func (s *runScript) expectStatus(want int) {
	s.t.Helper()
	if _ = s.Wait(); s.ProcessState.ExitCode() != want {
		s.t.Fatalf("got %v, want status %d; stderr: %s", s.ProcessState, want, &s.stderr)
	}
}

func (s *runScript) record() (rec metric.Record) {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.Dir, "record"))
	if err != nil || json.Unmarshal(data, &rec) != nil {
		s.t.Fatalf("the record is %q (%v)", data, err)
	}
	return rec
}

func numberOf(v metric.Value) float64 {
	f, _ := v.Float()
	return f
}

func TestRunPassesOnInputOutputArgumentsFilesAndStatus(t *testing.T) {
	s := startScript(t, `exec $J run sh -c 'read -r line; echo "$line $1" >&3; echo err >&2; exit 7' name --format 3>&1`)
	fmt.Fprintln(s.stdin, "in")
	s.expectLine("in --format")
	s.expectStatus(7)
	if rec := s.record(); s.stderr.String() != "err\n" || rec.ID != "sh" || !rec.Complete || rec.Metrics.ExitCode != metric.Of(7) {
		t.Errorf("got %q and %v", &s.stderr, rec)
	}
}

func TestRunTakesAScriptWithoutAnInterpreterLine(t *testing.T) {
	s := startScript(t, `echo 'echo "$1"; exit 4' >job; chmod +x job; exec $J run -- ./job 'one word'`)
	s.expectLine("one word")
	s.expectStatus(4)
}

func TestRunReportsOnStderrInEveryFormat(t *testing.T) {
	for format, want := range map[string]string{"table": "true: exit status 0 after", "csv": "node,name,start,end,complete,duration_seconds,", "json": `{"seq":1,`} {
		s := startScript(t, "exec $J run --output= --format "+format+" -- true")
		if out, _ := io.ReadAll(s.stdout); len(out) > 0 {
			t.Errorf("stdout has %s", out)
		}
		if s.expectStatus(0); !strings.HasPrefix(s.stderr.String(), want) {
			t.Errorf("got %s, want %s", &s.stderr, want)
		}
	}
}

func TestRunSaysWhyItFailed(t *testing.T) {
	for _, c := range []struct {
		script, want string
		status       int
	}{
		{"$J run", "no command to run", exitUsage},
		{"$J run --output absent/file -- echo started", `--output: invalid value "absent/file": no such file`, exitUsage},
		{"$J run -- no-such-command", `cannot run "no-such-command"`, exitNotFound},
		{"$J run -- ./absent", "no such file", exitNotFound},
		{": >plain; $J run -- ./plain", "permission denied", exitNotExecutable},
		{"$J run --output /dev/full -- true", "no space left on device\n{", exitFailed},
		{"$J run --output /dev/full -- sh -c 'exit 3'", "write the report", 3},
	} {
		s := startScript(t, c.script)
		out, _ := io.ReadAll(s.stdout)
		if s.expectStatus(c.status); len(out) > 0 || !strings.Contains(s.stderr.String(), c.want) {
			t.Errorf("%s: got %q and %q, want %q", c.script, out, &s.stderr, c.want)
		}
	}
}

func TestRunCountsDaemonsAsTheKernelDoes(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	cgroups.Create("/job")
	s := startScript(t, `exec $J run -- sh -c 'echo $$; read -r _
		for i in 1 2; do (setsid sh -c "$SPIN" spin 50 </dev/null >/dev/null 2>&1 &); done'`)
	var pid int
	if _, err := fmt.Fscan(s.stdout, &pid); err != nil {
		t.Fatal(err)
	}
	var outside time.Duration // what the shell used before it joined
	schedstat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid))
	if _, err := fmt.Sscanf(string(schedstat), "%d", &outside); err != nil {
		t.Fatal(err)
	}
	cgroups.Join("/job", pid)
	fmt.Fprintln(s.stdin)
	s.expectStatus(0)
	rec := s.record()
	if got, want := numberOf(rec.Metrics.CPUSeconds), cgroups.CPU("/job")+outside.Seconds(); !rec.Complete || !(math.Abs(got-want) < want*0.02) || want < 1 {
		t.Errorf("got %v s, and the cgroup has %v s: %v", got, want, rec)
	}
}

func TestRunCallsCPUTimeCompleteOnlyIfEveryProcessWasReaped(t *testing.T) {
	nodetest.NeedRoot(t)
	m, err := monitor.New(monitor.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	if m.ExitAccounting() != nil {
		nodetest.Skip(t, m.ExitAccounting().Error())
	}
	for command, want := range map[string]bool{
		`-- sh -c 'for n in $(seq 300); do (: &); done'`:         true, // run adopts them
		`-- perl -e '$SIG{CHLD} = "IGNORE"; fork or exit; wait'`: false,
		`--max-wait 0 -- sh -c 'exec 3<&0; cat <&3 2>&- &'`:      false,
	} {
		s := startScript(t, "exec $J run "+command)
		s.expectStatus(0)
		if got := s.record().Metrics.CPUComplete; got != metric.Flag(want) {
			t.Errorf("%s: cpu_complete = %v", command, got)
		}
	}
}

func TestRunLeavesOutChildrenThatItInherited(t *testing.T) {
	// The cat ends only after run has, as the tee of a process substitution does.
	s := startScript(t, `sh -c "$SPIN" spin 60; mkfifo pipe; cat pipe & exec $J run -- sh -c "$SPIN; exit 4" spin 20 >pipe`)
	s.expectStatus(4)
	if rec := s.record(); !rec.Complete || !(math.Abs(numberOf(rec.Metrics.CPUSeconds)-0.3) <= 0.1) {
		t.Errorf("got %v", rec)
	}
}

func TestRunKnowsMemoryOnlyWhereItSawSome(t *testing.T) {
	s := startScript(t, "exec $J run --interval 1h -- true")
	s.expectStatus(0)
	if f := s.record().Metrics; f.MemoryPeakBytes.Available() || f.MemoryMeanBytes.Available() || !f.CPUSeconds.Available() {
		t.Errorf("with no sample: %v", f)
	}

	// The launcher is larger than the job.
	s = startScript(t, `exec perl -e '$x .= "x" x 65536 for 1..5000; exec @ARGV' $J run --interval 1h -- dd if=/dev/zero of=/dev/null bs=256M count=1`)
	s.expectStatus(0)
	if f := s.record().Metrics; !(math.Abs(numberOf(f.MemoryPeakBytes)-264<<20) <= 8<<20) || f.MemoryMeanBytes.Available() {
		t.Errorf("with a spike between samples: %v", f)
	}
}

func TestRunCountsSharedPagesOnce(t *testing.T) {
	s := startScript(t, `exec $J run --interval 20ms -- perl -e '$x .= "x" x 65536 for 1..1600;
		for (1..7) { fork or sleep(1), exit } 1 while wait > 0'`)
	s.expectStatus(0)
	f := s.record().Metrics
	for _, peak := range []metric.Value{f.MemoryPeakBytes, f.MemoryPeakFootprintBytes} {
		if !(math.Abs(numberOf(peak)-110<<20) <= 10<<20) {
			t.Errorf("eight processes that share 100 MiB peak at %v", peak)
		}
	}
}

// listenForSignals names each signal that it gets, for a minute or until TERM.
const listenForSignals = `for s in INT USR1; do trap "echo $s" $s; done; trap "echo TERM; exit 9" TERM
	set -- $(seq 1200); echo ready; for i; do sleep 0.05; done`

func TestRunPassesSignalsOn(t *testing.T) {
	for _, before := range []string{"", "/bin/true;"} { // the second gives it a history
		s := startScript(t, before+`exec $J run -- sh -c '`+listenForSignals+`'`)
		s.expectLine("ready")
		for _, name := range []string{"USR1", "INT", "TERM"} {
			s.signal(unix.SignalNum("SIG" + name))
			s.expectLine(name)
		}
		s.expectStatus(9)
	}
}

func TestRunKeepsHangupsIgnored(t *testing.T) {
	s := startScript(t, `trap '' HUP; exec $J run -- sh -c 'kill -HUP $$; echo alive'`)
	s.expectLine("alive")
	s.expectStatus(0)
}

func TestRunStopsWaitingForWhatIsLeftBehind(t *testing.T) {
	// The cat stays until the test closes its input.
	const leave = ` -- sh -c 'exec 3<&0; cat <&3 2>&- & echo ready; %s'`
	for name, c := range map[string]struct {
		flags, then string
		act         func(*runScript)
		status      int
	}{
		"at the limit":               {"--max-wait 0", "exit 5", func(*runScript) {}, 5},
		"when the command is killed": {"", "wait", func(s *runScript) { s.signal(unix.SIGTERM) }, 143},
		"at a signal": {"", "exit 5", func(s *runScript) {
			eventually(s.t, "it says that it waits", func() bool { return strings.Contains(s.stderr.String(), "--max-wait") })
			s.signal(unix.SIGTERM)
		}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startScript(t, "exec $J run "+c.flags+fmt.Sprintf(leave, c.then))
			s.expectLine("ready")
			c.act(s)
			s.expectStatus(c.status)
			if rec := s.record(); rec.Complete || rec.Metrics.ExitCode != metric.Of(c.status) {
				t.Errorf("got %v", rec)
			}
		})
	}
}

// startInTerminal starts a script in the foreground of a new terminal.
func startInTerminal(t *testing.T, script string) (_ *runScript, keys io.Writer) {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		nodetest.Skip(t, "needs a pseudo-terminal")
	}
	t.Cleanup(func() { master.Close() })
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Fatal("cannot unlock the terminal", err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	return startScript(t, script, func(cmd *exec.Cmd) {
		cmd.ExtraFiles, cmd.SysProcAttr.Setctty, cmd.SysProcAttr.Ctty = []*os.File{terminal}, true, 3
	}), master
}

func TestRunDoesNotRepeatAnInterruptFromTheTerminal(t *testing.T) {
	s, keys := startInTerminal(t, `exec $J run -- sh -c '`+listenForSignals+`'`)
	s.expectLine("ready")
	fmt.Fprint(keys, "\x03")
	s.expectLine("INT")
	// The two merge if they come together, so run gets one more by itself.
	s.signal(unix.SIGINT)
	s.signal(unix.SIGTERM)
	s.expectLine("TERM")
	s.expectStatus(9)
}

func TestRunDiesOfTheInterruptThatEndedItsCommand(t *testing.T) {
	s, keys := startInTerminal(t, `exec $J run -- cat`)
	fmt.Fprintln(s.stdin, "ready")
	s.expectLine("ready")
	fmt.Fprint(keys, "\x03")
	s.expectStatus(-1)
	if status := s.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != unix.SIGINT || s.record().Metrics.ExitCode != metric.Of(130) {
		t.Errorf("got %v and %v", s.ProcessState, s.record())
	}
}

func TestRunTakesTheFlagsOfSampling(t *testing.T) {
	s := startScript(t, `$J run --node-name worker-7 --proc-root /proc --discover none --yarn-vcores 8 true && cat record`)
	if line, _ := s.stdout.ReadString('\n'); !strings.Contains(line, `"node":"worker-7"`) {
		t.Errorf("got %q, and on stderr %q", line, s.stderr.String())
	}
}

func TestRunSaysWhenItsCommandWasOOMKilled(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	if !cgroups.Has("memory") {
		nodetest.Skip(t, "needs the memory controller")
	}
	cgroups.Create("/job")
	cgroups.LimitMemory("/job", 128<<20)
	s := startScript(t, `read -r _; $J run -- tail /dev/zero; $J run --format table --output= -- tail /dev/zero`)
	cgroups.Join("/job", s.Process.Pid)
	fmt.Fprintln(s.stdin)
	s.expectStatus(137)
	for _, want := range []string{"jiffymon: tail: OOM-killed", "exit status 137", "\n  OOM-killed: "} {
		if !strings.Contains(s.stderr.String(), want) {
			t.Errorf("want %q in\n%s", want, &s.stderr)
		}
	}
	if kills := s.record().Metrics.OOMKills; kills != metric.Of(1) {
		t.Errorf("got %v kills", kills)
	}
}

func TestAnOrdinaryRunHasNoCaveat(t *testing.T) {
	s := startScript(t, `exec $J run --format table --output= --interval 10ms -- sh -c 'sh -c "$SPIN" spin 10; true'`)
	if s.expectStatus(0); strings.Count(s.stderr.String(), "\n") != 5 {
		t.Errorf("got\n%s", &s.stderr)
	}
}

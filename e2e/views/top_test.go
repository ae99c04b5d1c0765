package views

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/nodetest"
)

var colourCode = regexp.MustCompile(`\x1b\[(\d+;)*([349][0-7]|[34]8)[;:m]`)

func TestTopWith1000Containers(t *testing.T) {
	t.Parallel()
	term := newTerminal(t, 80, 24, nil, append([]string{"top"}, crowd(t)...)...)
	term.await(`^worker-7  1000 containers`, `CPU%▼ TREND +THRT% +MEM +LIMIT( +MEM%)?\n(.*\n)*.*/app +\d+\.\d +[▁-█]{3}`, `1-17 of 1000$`)
	term.keep("80x24")
	term.press("End")
	term.await(`984-1000 of 1000$`)

	term.press("/", "odd/", "Enter", "m")
	term.await(`MEM▼`, `\x{fffd}1b`, `long .* - +512Mi.*\n\n`, `1-9 of 9$`)
	term.press("r")
	term.await(`MEM▲`, `long .* - +512Mi.*\n\n`)
	term.keep("80x24-hostile")
	term.press("End", "Enter")
	term.await(`^runtime cgroup`)
	term.press("End")
	term.await(`^malformed: `)
	term.keep("80x24-reasons")

	term.resize(200, 60)
	term.await(`memory_usage_bytes +malformed`, `^runtime cgroup`)
	term.press("BSpace")
	term.await(regexp.QuoteMeta(markup), `\x{fffd}1b\[2J\x{fffd}1b\]2;pwned`, `日本語のコンテナの名前`, `accent`)
	term.keep("200x60-hostile")
	term.press("BSpace", "c")
	term.await(`CPU%▼.*NODE% +YARN%.*THREADS$`, `1-53 of 1000$`)
	term.keep("200x60")

	term.resize(80, 24)
	term.press("g")
	term.await(`\(3\) `, `1-17 of 340$`)
	term.keep("80x24-grouped")
	term.press("Enter")
	term.await(`application: shop/checkout-`, `1-3 of 3$`)
	term.press("g", "/", "sleeper", "Enter", "Enter")
	term.await(`PID S +CPU%`, `^ *\d+ S +0\.0 .* \x{fffd}1b\[2J`)
	term.keep("80x24-processes")
	term.press("?")
	term.await(`^COLUMNS`)
	term.keep("80x24-help")

	if strings.Contains(term.tmux("capture-pane", "-p"), "level=") {
		t.Error("a log line is on the screen")
	}
	term.press("q")
	term.await(`cannot read a kernel file`, `^exit status 0`)
	if out := term.written(); strings.Contains(out, "\x1b]2;pwned") || strings.Contains(out, "\u202e") || !colourCode.MatchString(out) {
		t.Error("a name has reached the terminal as it was, or there is no colour")
	}
}

func TestTopFromAnAgentThatHangsAndDies(t *testing.T) {
	t.Parallel()
	agent := rig.Serve(t, rig.Command(t, append([]string{"agent"}, crowd(t)...)...))
	term := newTerminal(t, 80, 24, []string{"NO_COLOR=1"}, "top", "--from", agent.URL)
	const live, withheld = `/app +\d+\.\d `, `/app +- `
	term.await(`1000 containers`, live)

	piped := string(must(rig.Command(t, "top", "--from", agent.URL).Output()))
	if lines := strings.Count(piped, "\n"); lines != 1005 || strings.ContainsAny(piped, "\x1b\a\u202e") {
		t.Errorf("piped, it has %d lines:\n%.2000q", lines, piped)
	}

	agent.Signal(syscall.SIGSTOP)
	if screen := term.await(`^NOT LIVE`, withheld, `last figures at`); regexp.MustCompile(`\d\.\d+%|\dMi`).MatchString(screen) {
		t.Errorf("old figures are shown:\n%s", screen)
	}
	agent.Signal(syscall.SIGCONT)
	term.await(live)
	agent.Kill()
	term.await(`^NOT LIVE: .*connect`, withheld)
	term.keep("80x24-unreachable")
	term.press("C-c")
	if code := colourCode.FindString(term.written()); code != "" {
		t.Errorf("in spite of NO_COLOR it wrote %q", code)
	}
}

func TestTopFromAHubThatWantsAToken(t *testing.T) {
	t.Parallel()
	file := rig.WriteFile(t, "token", token)
	hub := cluster(t, "--token-file", file)
	if out, err := rig.Command(t, "top", "--from", hub.URL).CombinedOutput(); err == nil || !strings.Contains(string(out), "wants credentials") {
		t.Errorf("without the token: %v, %s", err, out)
	}
	term := newTerminal(t, 80, 24, nil, "top", "--from", hub.URL, "--from-token-file", file)
	term.await(`1000 nodes`, `by the 1000 containers`, `^NODE.*\nworker-000 +live +99\.0`, `\x{fffd}1b`)
	term.keep("80x24-nodes")
	term.press("m")
	term.await(`^NODE.*\nworker-999`) // which it had to ask the hub for
	term.press("g", "c", "/", "-77", "Enter")
	term.await(`^APPLICATION.*\njob-770 .*230\.0`, `1-10 of 10$`)
	term.keep("80x24-applications")
	term.press("BSpace", "g")
	term.await(`^QUEUE +.*APPS.*\n.* 1000 `)
	term.keep("80x24-queues")
	term.press("Enter")
	term.await(`^queue: `, `^APPLICATION`, `of 1000$`)
}

func TestTopOpensANodeOfAHub(t *testing.T) {
	t.Parallel()
	hub := rig.Serve(t, rig.Command(t, "hub"))
	rig.Serve(t, rig.Command(t, "agent", "--discover=none", fmt.Sprint("--pid=tests=", os.Getpid()),
		"--node-name=worker-7", "--heartbeat-url", hub.URL, "--heartbeat-interval=1s"))
	term := newTerminal(t, 140, 40, nil, "top", "--from", strings.TrimPrefix(hub.URL, "http://"))
	term.await(`^worker-7 +live`)
	term.press("Enter")
	term.await(`^worker-7  1 container`, `READ/s +WRITE/s`, `^tests +process +<?\d.*B\b`)
	term.keep("140x40-node-of-hub")
	term.press("BSpace")
	term.await(`^worker-7 +live`)
}

func TestTopOnRealCgroups(t *testing.T) {
	t.Parallel()
	cgroups, links := nodetest.NewCgroups(t), t.TempDir()
	pod := func(i int, name string) string {
		must(0, os.Symlink("nowhere", filepath.Join(links, name+"-"+hash(i)+".log")))
		return "/kubepods/burstable/pod" + hash(i)[:32] + "/" + hash(i)
	}
	bursts := func(spin, rest string) string {
		return fmt.Sprintf(`for i in $(seq 100); do work spin %s; sleep %s; done`, spin, rest)
	}
	for _, c := range []struct {
		path, load       string
		quota, use, most int // percent of a core, and MiB
	}{
		{pod(1, "etl-0_batch_spark"), bursts("2s", "0"), 30, 220, 256},
		{pod(2, "checkout-7d9c_shop_web"), bursts("700ms", "2"), 0, 70, 256},
		{pod(3, "search-0_shop_indexer"), bursts("100ms", "0.6"), 0, 150, 512},
		{pod(4, "kafka-0_streams_broker"), bursts("40ms", "0.7"), 0, 110, 1024},
		{"/docker/" + hash(5), "true", 0, 40, 128},
		{"/system.slice/backup.service", bursts("400ms", "4"), 0, 12, 0},
		{"/system.slice/cron.service", "true", 0, 1, 0},
	} {
		w := cgroups.Shell(c.path, fmt.Sprintf("(%s) & work hold %d", c.load, c.use))
		if c.quota > 0 && cgroups.Layout == "v2" {
			cgroups.Set(c.path, "cpu.max", strconv.Itoa(c.quota*1000))
		} else if c.quota > 0 {
			cgroups.Set(c.path, "cpu.cfs_quota_us", strconv.Itoa(c.quota*1000))
		}
		if c.most > 0 {
			cgroups.LimitMemory(c.path, c.most<<20)
		}
		w.Resume()
	}
	term := newTerminal(t, 104, 14, nil, "top", "--node-name=worker-7", "--cgroup-root", cgroups.Root, "--kubernetes-log-dir", links)
	term.await(`7 containers`, `^etl-0/spark .*[▁-█]{8} .* 0\.30 +[1-9][\d.]+ .* 2[23]\dMi +256Mi`)
	term.keep("top")
	term.resize(104, 24)
	term.press("/", "etl", "Enter", "Enter")
	term.await(`^source +CPU from cgroup`, `^ *\d+ S .* 2[23]\dMi `)
}

// The terminal library is linked into the agent too.
func TestOtherCommandsLeaveTheTerminalAlone(t *testing.T) {
	t.Parallel()
	term := newTerminal(t, 200, 60, []string{"GODEBUG=inittrace=1"}, "sample", "--interval=50ms", "--discover=none", fmt.Sprint("--pid=test=", os.Getpid()))
	out, bytes := term.written(), 0
	for _, init := range regexp.MustCompile(`init \S*(?:gdamore|colorful|x/term)\S* .* (\d+) bytes`).FindAllStringSubmatch(out, -1) {
		bytes += must(strconv.Atoi(init[1]))
	}
	if t.Logf("the library allocates %d bytes at start", bytes); bytes == 0 || bytes > 160<<10 || strings.Contains(out, "\x1b") || !strings.Contains(out, "exit status 0") {
		t.Errorf("want at most 160 KiB, and no escape sequence, in %q", out)
	}
}

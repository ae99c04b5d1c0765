package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// asCommand, when set, makes the test binary behave as jiffymon.
const asCommand = "TEST_AS_JIFFYMON"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	for _, pair := range os.Environ() {
		// A developer's own settings, such as a collector to push to, are not for the agents of tests.
		name, _, _ := strings.Cut(pair, "=")
		ours := strings.HasPrefix(name, "JIFFYMON_") && !strings.HasPrefix(name, "JIFFYMON_TEST_")
		if ours || strings.HasPrefix(name, "OTEL_") || name == "NOTIFY_SOCKET" || name == "HADOOP_CONF_DIR" {
			os.Unsetenv(name)
		}
	}
	if choice := os.Getenv("JIFFYMON_TEST_EBPF"); choice != "" {
		os.Setenv("JIFFYMON_EBPF", choice)
	}
	os.Exit(m.Run())
}

type result struct {
	status         int
	stdout, stderr string
}

// jiffymon runs a command line in this process.
func jiffymon(t *testing.T, args ...string) result {
	t.Helper()
	var stdout, stderr lockedBuffer
	status := execute(t.Context(), args, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("sampling needs Linux")
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWrongUsageExitsTwoWithOneLine(t *testing.T) {
	needLinux(t)
	for _, c := range []struct{ args, file, variable, want string }{
		{args: "smaple", want: `unknown command "smaple" for "jiffymon"; Did you mean this? sample`},
		{args: "sample now", want: `unexpected argument "now"`},
		{args: "sample --listen :1", want: `unknown flag "--listen"`},
		{args: "sample --interval 3000", want: `--interval: invalid value "3000": want a duration with a unit`},
		{args: "sample --interval 0s", want: `--interval: invalid value "0s"`},
		{args: "sample --count 0", want: `--count: invalid value "0": want a whole number from 1`},
		{args: "sample --format xml", want: `--format: invalid value "xml": want one of table, json, csv, prometheus`},
		{args: "sample --proc-root /absent", want: `--proc-root: invalid value "/absent": no such file or directory; want a directory`},
		{args: "sample --cgroup-root /absent", want: `--cgroup-root: invalid value "/absent"`},
		{args: "sample --cgroup /a/[b", want: `--cgroup: invalid value "/a/[b": a bracket`},
		{args: "sample --cgroup ../etc", want: `--cgroup: invalid value "../etc": ".." leaves the cgroup root`},
		{args: "sample --pid web", want: `--pid: invalid value "web": want NAME=PID`},
		{args: "sample --pid a=1 --pid a=2", want: `--pid: invalid value "a=1,a=2": the name "a" is given to both 1 and 2`},
		{args: "sample --discover dokcer", want: `--discover: invalid value "dokcer": want one of`},
		{args: "agent --metrics tpu_*", want: `--metrics: invalid value "tpu_*"`},
		{args: "agent --listen 14712", want: `--listen: invalid value "14712": want HOST:PORT`},
		{args: "agent", variable: "JIFFYMON_LOG_LEVEL=loud", want: `JIFFYMON_LOG_LEVEL: invalid value "loud"`},
		{args: "agent", file: "interval: 3000\n", want: `c.yaml:1: interval: invalid value "3000"`},
		{args: "agent", file: "count: 2\nlisen:\n", want: `c.yaml:2: unknown key "lisen": did you mean "listen"?`},
	} {
		t.Run(c.args, func(t *testing.T) {
			args := strings.Fields(c.args)
			if c.file != "" {
				args = append(args, "--config", writeFile(t, "c.yaml", c.file))
			}
			if name, value, ok := strings.Cut(c.variable, "="); ok {
				t.Setenv(name, value)
			}
			if len(args) > 1 {
				args = append(args, "--log-level=error") // the pids need not exist
			}
			got := jiffymon(t, args...)
			if got.status != exitUsage || got.stdout != "" || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, c.want) {
				t.Errorf("got %+v, want status 2 and one line with %s", got, c.want)
			}
		})
	}
}

func TestCommandsThatNeedNoSettingsIgnoreBrokenOnes(t *testing.T) {
	t.Setenv("JIFFYMON_CONFIG", "/absent")
	for args, want := range map[string]string{
		"":                            "Available Commands",
		"version":                     "jiffymon " + buildVersion() + " " + runtime.Version(),
		"--version":                   "jiffymon " + buildVersion() + " " + runtime.Version(),
		"help sample":                 "Examples:",
		"agent --help":                `--interval duration`,
		"completion bash":             "__start_jiffymon",
		"__complete sample --form":    "--format",
		"__complete sample --format=": "json\ncsv",
	} {
		if got := jiffymon(t, strings.Fields(args)...); got.status != exitDone || !strings.Contains(got.stdout, want) {
			t.Errorf("%q: got %+v, want %q", args, got, want)
		}
	}
}

func TestMessagesCarryNoControlCharacters(t *testing.T) {
	if got, want := oneLine("open a\x1b[2J\r\nb: é\n"), `open a\x1b[2J\r; b: é`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

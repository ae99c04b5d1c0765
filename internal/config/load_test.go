package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"jiffymon/internal/nodetest"
)

type values struct {
	File, Name, URL string
	Interval        time.Duration
	Count           int
	Verbose         bool
	Colours         []string
	PIDs            []NamedPID
}

func defaults() values {
	return values{Interval: time.Second, Count: 1, Colours: []string{"red"}}
}

// load runs "prog agent args...", with file as c.yaml if it is not empty.
func load(t *testing.T, file string, args ...string) (values, *Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if file != "" {
		if err := os.WriteFile("c.yaml", []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "--config", "c.yaml")
	}
	var (
		v        values
		settings *Settings
		stale    time.Duration
	)
	root := &cobra.Command{Use: "prog"}
	agent := &cobra.Command{Use: "agent", RunE: func(cmd *cobra.Command, _ []string) (err error) {
		settings, err = Load(cmd)
		return err
	}}
	hub := &cobra.Command{Use: "hub"}
	root.AddCommand(agent, hub)
	Var(root.PersistentFlags(), &v.File, FileFlag, "", File().OrEmpty(), "")
	Var(hub.Flags(), &stale, "stale-after", time.Minute, Duration(0, time.Hour), "")
	flags := agent.Flags()
	Var(flags, &v.Name, "node-name", "", Text().OrEmpty(), "")
	Var(flags, &v.URL, "url", "", URL(), "")
	Var(flags, &v.Interval, "interval", time.Second, Duration(time.Millisecond, time.Hour), "")
	Var(flags, &v.Count, "count", 1, Int(1, 100), "")
	Var(flags, &v.Verbose, "verbose", false, Bool(), "")
	ListVar(flags, &v.Colours, "colour", []string{"red"}, Enum("red", "green", "blue"), "")
	ListVar(flags, &v.PIDs, "pid", nil, PID(), "")
	Prepare(root)
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{"agent"}, args...))
	err := root.Execute()

	got := v
	got.File = ""
	return got, settings, err
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("JIFFYMON_INTERVAL", "2s")
	t.Setenv("JIFFYMON_COUNT", "2")
	t.Setenv("JIFFYMON_COLOUR", "green, blue")
	got, settings, err := load(t, "interval: 3s\ncount: 3\nnode-name: file\ncolour: [red]\nstale-after: 9s\n", "--interval=1m")
	if err != nil {
		t.Fatal(err)
	}
	want := values{Interval: time.Minute, Count: 2, Name: "file", Colours: []string{"green", "blue"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantAll := []Setting{
		{"colour", "green,blue", "JIFFYMON_COLOUR"},
		{"config", "c.yaml", "--config"},
		{"count", "2", "JIFFYMON_COUNT"},
		{"interval", "1m", "--interval"},
		{"node-name", "file", "c.yaml:3: node-name"},
		{"pid", "", ""},
		{"url", "", ""},
		{"verbose", "", ""},
	}
	if all := settings.All(); !reflect.DeepEqual(all, wantAll) {
		t.Errorf("settings are %q, want %q", all, wantAll)
	}
	if !settings.Given("count") || settings.Given("pid") {
		t.Error("Given should hold for count and not for pid")
	}
	if got, want := settings.Invalid("count", "want an odd number").Error(), `JIFFYMON_COUNT: invalid value "2": want an odd number`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEmptyVariableClearsTheFile(t *testing.T) {
	t.Setenv("JIFFYMON_NODE_NAME", "")
	t.Setenv("JIFFYMON_COLOUR", "")
	got, _, err := load(t, "node-name: file\ncolour: blue\n")
	if err != nil || got.Name != "" || got.Colours != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestVariableNamesTheFile(t *testing.T) {
	path := t.TempDir() + "/other.yaml"
	if err := os.WriteFile(path, []byte("count: 9"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JIFFYMON_CONFIG", path)
	if got, _, err := load(t, ""); err != nil || got.Count != 9 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAcceptedForms(t *testing.T) {
	for _, c := range []struct {
		file string
		args []string
		edit func(*values)
	}{
		{"# nothing\n", nil, func(*values) {}},
		{"---\n...\n---\ncount: 2\n---\n", nil, func(v *values) { v.Count = 2 }},
		{"node-name: 007\ncount: 010", nil, func(v *values) { v.Name, v.Count = "007", 10 }},
		{"node-name: 1.10", nil, func(v *values) { v.Name = "1.10" }},
		{"node-name: no\nverbose: Yes", nil, func(v *values) { v.Name, v.Verbose = "no", true }},
		{"colour:\n#  - blue\nnode-name:", nil, func(*values) {}},
		{"colour: []", nil, func(v *values) { v.Colours = nil }},
		{"colour: Green,blue", nil, func(v *values) { v.Colours = []string{"green", "blue"} }},
		{"node-name: &n blue\ncolour: [*n]", nil, func(v *values) { v.Name, v.Colours = "blue", []string{"blue"} }},
		{"pid:\n  Web.1: 7\n  db: 8", nil, func(v *values) { v.PIDs = []NamedPID{{"Web.1", 7}, {"db", 8}} }},
		{`{"count": 4}`, nil, func(v *values) { v.Count = 4 }},
		{"verbose: true", []string{"--verbose=false"}, func(*values) {}},
		{"", []string{"--verbose", "--colour=blue", "--colour=green"}, func(v *values) { v.Verbose, v.Colours = true, []string{"blue", "green"} }},
		{"pid: [x=9]", []string{"--pid=a=1,b=2", "--pid==c,d=3"}, func(v *values) { v.PIDs = []NamedPID{{"a", 1}, {"b", 2}, {"=c,d", 3}} }},
	} {
		want := defaults()
		c.edit(&want)
		if got, _, err := load(t, c.file, c.args...); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q %q: got %+v, %v; want %+v", c.file, c.args, got, err, want)
		}
	}
}

func TestEncodingsAndLineEnds(t *testing.T) {
	const clean = "# café\nnode-name: zoë\ncolour:\n  - blue\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder, s string) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune(s)) {
			b = order.AppendUint16(b, unit)
		}
		return string(b)
	}
	want := defaults()
	want.Name, want.Colours = "zoë", []string{"blue"}
	for name, file := range map[string]string{
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n"),
		"UTF-8 mark":      "\ufeff" + crlf,
		"UTF-16LE":        wide(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":        wide(binary.BigEndian, "\ufeff"+crlf),
	} {
		if got, _, err := load(t, file); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	const duration = "want a duration with a unit (ms, s, m, h, d) from 1ms to 1h"
	for _, c := range []struct{ file, arg, variable, want string }{
		{arg: "--interval=3000", want: `--interval: invalid value "3000": ` + duration},
		{arg: "--interval", want: `--interval needs a value: ` + duration},
		{arg: "--intervl=1s", want: `unknown flag "--intervl": did you mean --interval?`},
		{arg: "-interval=1s", want: `unknown flag "-interval": did you mean --interval?`},
		{arg: "--zzz", want: `unknown flag "--zzz": see prog agent --help`},
		{arg: "--colour=red,pink", want: `--colour: invalid value "pink": want one of red, green, blue`},
		{arg: "--node-name=a\x1b[2J\nb", want: `--node-name: invalid value "a\x1b[2J\nb": want printable text`},
		{arg: "--config=absent.yaml", want: `--config: invalid value "absent.yaml": `},
		{arg: "--url=http://me:hunter2@host/", want: `--url: invalid value "http://xxxxx@host/": credentials do not belong in a URL`},
		{variable: "JIFFYMON_COUNT=0", want: `JIFFYMON_COUNT: invalid value "0": want a whole number from 1 to 100`},
		{variable: "JIFFYMON_INTERVAL=", want: `JIFFYMON_INTERVAL: invalid value "": ` + duration},
		{file: "\ninterval: 3000", want: `c.yaml:2: interval: invalid value "3000": ` + duration},
		{file: "interval:", want: `c.yaml:1: interval: invalid value "": ` + duration},
		{file: "interval: [1s]", want: `c.yaml:1: interval: found a list or mapping: ` + duration},
		{file: "verbose: 7", want: `c.yaml:1: verbose: invalid value "7": want true or false`},
		{file: "pid:\n- a=1\n- b", want: `c.yaml:3: pid: invalid value "b": want NAME=PID`},
		{file: "intreval:", want: `c.yaml:1: unknown key "intreval": did you mean "interval"?`},
		{file: "Node_Name: {}", want: `c.yaml:1: unknown key "Node_Name": did you mean "node-name"?`},
		{file: "help: true", want: `c.yaml:1: unknown key "help": want the name of a flag`},
		{file: "config: c.yaml", want: `c.yaml:1: key "config": one configuration file cannot name another`},
		{file: "count: 1\ncount: 2", want: `c.yaml:2: key "count" is already set on line 1`},
		{file: "count: 1\n---\ncount: 2", want: `c.yaml:2: a second YAML document`},
		{file: "count=1", want: `c.yaml:1: want lines of the form "key: value"`},
		{file: "colour:\n\t- red", want: `c.yaml:2: a tab indents this line`},
		{file: "count:\u00a01\nverbose: true", want: `c.yaml:1: this line has a no-break space`},
		{file: "count: 1\nnode-name: a: b", want: `c.yaml:2: not valid YAML: mapping values`},
		{file: "colour: *.service", want: `c.yaml: not valid YAML: did not find expected alphabetic or numeric character (quote a value`},
		{file: "\n# caf\xe9\n", want: `c.yaml:2: this line is not UTF-8: save the file as UTF-8`},
		{file: "c\x00:\x00 \x001\x00", want: `c.yaml:1: this line is not UTF-8: save the file as UTF-8`}, // UTF-16 with no mark
		{file: "colour: [[red]]", want: `c.yaml:1: key "colour" is nested too deeply`},
	} {
		t.Run(c.want, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.variable, "="); ok {
				t.Setenv(name, value)
			}
			var args []string
			if c.arg != "" {
				args = append(args, c.arg)
			}
			_, _, err := load(t, c.file, args...)
			if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLimitsRefuseInBoundedMemory(t *testing.T) {
	nodetest.Capped(t, 128, func(t *testing.T) {
		laughs := []byte("a0: &a0 [x, x]\n")
		wide := []byte("a0: &a0 [" + strings.Repeat("x,", maxListItems) + "]\n")
		for i := 1; i < 5000; i++ {
			laughs = fmt.Appendf(laughs, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
			wide = fmt.Appendf(wide, "a%d: *a0\n", i)
		}
		long := "url: &v " + strings.Repeat("x", maxValueBytes-2) + "\n"
		for _, c := range []struct{ file, want string }{
			{"colour: " + strings.Repeat("[", 500_000), "exceeded max depth"},
			{"colour: &loop [*loop]", "nested too deeply"},
			{string(laughs), "unknown key"},
			{"url: &a [x, x]\npid: [*a, *a]", "nested too deeply"},
			{string(wide), "unknown key"},
			{long + "pid: {" + strings.Repeat("*v : 1 ,", maxListItems) + "}", "and 4 MiB"},
			{"colour: [" + strings.Repeat("red,", 250_000) + "]", "at most 20000 items"},
			{"colour: " + strings.Repeat("red,", 250_000), "at most 20000 items"},
			{"node-name: " + strings.Repeat("x", 1_000_000), "at most 4096 bytes"},
			{"pid: [" + strings.Repeat("x", 1_000_000) + "]", "at most 4096 bytes"},
		} {
			if _, _, err := load(t, c.file); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 400 {
				t.Errorf("%.30q: got %.500v, want a short line with %q", c.file, err, c.want)
			}
		}
		if _, _, err := load(t, "", "--config=/dev/zero"); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
			t.Errorf("a file with no end: got %v", err)
		}
	})
}

func TestUnknownVariablesOnlyWarn(t *testing.T) {
	t.Setenv("JIFFYMON_INTERVALL", "secret")
	t.Setenv("JIFFYMON_STALE_AFTER", "another command's")
	t.Setenv("JIFFYMON_PORT", "tcp://10.0.0.1:14712")
	t.Setenv("JIFFYMON_HUB_SERVICE_HOST", "10.0.0.1")
	t.Setenv("JIFFYMON_HUB_SERVICE_PORT_HTTP", "14713")
	t.Setenv("JIFFYMON_HUB_PORT_14713_TCP_ADDR", "10.0.0.1")
	for _, name := range []string{"BIN", "CACHE", "ISOLATED", "TEST_NO_SKIP"} {
		t.Setenv("JIFFYMON_"+name, "of the project's scripts")
	}
	_, settings, err := load(t, "")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(settings.UnknownVariables)
	if settings.UnknownVariables["JIFFYMON_INTERVALL"] != "JIFFYMON_INTERVAL" {
		t.Errorf("no warning about the slip in %q", got)
	}
	for _, unwanted := range []string{"secret", "STALE", "PORT", "HUB", "BIN", "CACHE", "ISOLATED", "TEST"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("%q mentions %s", got, unwanted)
		}
	}
}

func FuzzParseFile(f *testing.F) {
	for _, seed := range []string{"a: 1", "a: &x [1, *x]", "a: {b: c}\nd: ~", "\xff\xfea\x00:\x00", "? [a]\n: b", "a: |\n x\n---\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries := map[string]any{}
		file := &yamlFile{path: "c.yaml", keys: []string{"a", "d"}}
		errs := []error{file.Decode(data, entries)}
		for key, e := range entries {
			if key != "a" && key != "d" {
				t.Errorf("the unknown key %q is accepted", key)
			}
			errs = append(errs, file.setList(&list[string]{p: new([]string), typ: Text()}, key, e.(entry).value))
		}
		for _, err := range errs {
			if err != nil && strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Errorf("the error is not one plain line: %q", err)
			}
		}
	})
}

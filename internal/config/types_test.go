package config

import (
	"strings"
	"testing"
	"time"
)

func check[T comparable](t *testing.T, typ Type[T], good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := typ.parse(text); err != nil || got != want {
			t.Errorf("%s %q: got %v, %v; want %v", typ.Name, text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := typ.parse(text); err == nil {
			t.Errorf("%s %q: got %v, want an error", typ.Name, text, got)
		}
	}
}

func TestTypes(t *testing.T) {
	check(t, Bool(), map[string]bool{"TRUE": true, "off": false}, "", "7")
	check(t, Int(1, 100), map[string]int{"1": 1, "100": 100, "010": 10}, "", "0", "101", "1.0", "0x10", "1_0")
	check(t, Float(0.5, 100), map[string]float64{"0.5": 0.5, "1e2": 100}, "", "0", "NaN", "Inf", "1,5", "80%")
	check(t, Duration(0, 30*day), map[string]time.Duration{"0": 0, "1m30s": 90 * time.Second, "1.5d": 36 * time.Hour, "30d": 30 * day},
		"", "3000", "-1s", "31d", "d", "1h1d", "2000000d")
	check(t, Size(1024, 1<<40), map[string]int64{"1024B": 1024, "64MiB": 64 << 20, "2 Gi": 2 << 30},
		"", "4096", "64MB", "1B", "2TiB", "-1KiB", "9007199254740993KiB")
	check(t, Text(), map[string]string{" a b ": "a b"}, "", "a\tb", "\xff", strings.Repeat("x", 1025))
	check(t, Path(), map[string]string{"absent": "absent"}, "", "a\r")
	check(t, Dir(), map[string]string{".": "."}, "", "absent", "types.go")
	check(t, File().OrEmpty(), map[string]string{"types.go": "types.go", "": ""}, "absent", ".")
	check(t, URL(), map[string]string{"https://[::1]:8/a?b": "https://[::1]:8/a?b"},
		"", "hub:14713", "ftp://hub", "http://", "http://hub:70000", "http://u@hub", "http://a,htp://b")
	check(t, Listen(), map[string]string{":0": ":0", "[::1]:80": "[::1]:80", "localhost:1": "localhost:1"},
		"", "14712", "host", ":70000", ":http", "::1:80", "a b:1")
	check(t, PID(), map[string]NamedPID{"a=b=7": {"a=b", 7}}, "", "7", "=7", "a=", "a=0", "a=-1", "a=4194305")
}

func TestURLsAreShownWithoutSecrets(t *testing.T) {
	for _, text := range []string{
		"http://u:secret@h", "u:secret@h", "http://secret@h/%zz", "http://u:sec@secret@h", "http://u:secret?x@h",
		"http://h/?token=secret", "http://h/?mail=a@b&token=secret", "http://u:secret,secret@h",
	} {
		l := list[string]{p: new([]string), typ: URL()}
		shown := ""
		if err := l.Set(text); err != nil {
			shown = err.Error()
		}
		if shown += l.String(); strings.Contains(shown, "secret") {
			t.Errorf("%s is shown as %s", text, shown)
		}
	}
}

func roundTrip[T comparable](t *testing.T, typ Type[T], text string) {
	t.Helper()
	v, err := typ.parse(text)
	if err != nil {
		return
	}
	if again, err := typ.parse(typ.format(v)); err != nil || again != v {
		t.Errorf("%s %q is %v, but its own form %q is %v, %v", typ.Name, text, v, typ.format(v), again, err)
	}
}

func FuzzTypes(f *testing.F) {
	for _, seed := range []string{"1.5d", "90m", "64Mi", "a=1", "1e1", "[::]:1", "http://a@b?c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip(t, Duration(0, 1000*day), text)
		roundTrip(t, Size(0, 1<<50), text)
		roundTrip(t, Float(1, 100), text)
		roundTrip(t, Listen(), text)
		roundTrip(t, PID(), text)
		if _, query, ok := strings.Cut(redactURL(text), "?"); ok && !strings.HasSuffix(query, "xxxxx") {
			t.Errorf("the query of %q is shown", text)
		}
	})
}

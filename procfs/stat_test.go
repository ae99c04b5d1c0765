package procfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	gopsutil "github.com/shirou/gopsutil/v3/process"

	"jiffymon/internal/nodetest"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(mapVariable); path != "" {
		mapAndWait(path)
	}
	nodetest.Main(m)
}

func open(t testing.TB, root string) *FS {
	t.Helper()
	nodetest.NeedLinux(t)
	f, err := Open(root)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

var sample = nodetest.Process{
	PID: 7, PPID: 6, Session: 5, State: 'R', Threads: 4, Start: 1 << 40,
	User: 11, System: 12, ChildUser: 13, ChildSystem: 14, VirtualBytes: 1 << 46, RSSPages: 99,
}

var sampleStat = Stat{
	PID: 7, PPID: 6, Session: 5, State: 'R', Threads: 4, Start: 1 << 40,
	User: 11, System: 12, ChildUser: 13, ChildSystem: 14, VirtualBytes: 1 << 46, RSSPages: 99,
}

func FuzzNoNameShiftsTheFields(f *testing.F) {
	for _, name := range []string{"(sd-pam)", "a) R 1\n(", "two words", ")", "\xe8\xa1"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		p := sample
		p.Name = name
		if got := (Stat{}); !got.parse([]byte(p.String())) || got != sampleStat {
			t.Errorf("name %q gives %+v", name, got)
		}
	})
}

func FuzzFailedParseChangesNothing(f *testing.F) {
	f.Add([]byte(sample.String()))
	f.Add([]byte(")("))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := sampleStat; !got.parse(data) && got != sampleStat {
			t.Errorf("%q left %+v", data, got)
		}
	})
}

func TestOnlyTheNeededFieldsMustMakeSense(t *testing.T) {
	line := sample.String()
	for content, want := range map[string]bool{
		strings.TrimSpace(line) + " 0 0 5f1c-77ab 9c0e-11d2\n":            true,
		strings.Replace(line, " 20 0 ", " -100 99999999999999999999 ", 1): true,
		"7 (job) R 6 5 5":                       false,
		strings.Replace(line, " 11 ", " x ", 1): false,
		"":                                      false,
	} {
		if got := new(Stat).parse([]byte(content)); got != want {
			t.Errorf("parse(%q) = %v", content, got)
		}
	}
}

func TestStatAgreesWithGopsutil(t *testing.T) {
	w := nodetest.Shell(t, `i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; printf 'a) R 1 (' >/proc/$$/comm; pause`)
	w.Resume()
	w.Line()
	f := open(t, "/proc")
	var got Stat
	nodetest.WaitFor(t, "the shell to sleep", func() bool {
		got, _ = f.Stat(w.PID)
		return got.State == 'S'
	})
	oracle := &gopsutil.Process{Pid: int32(w.PID)}
	times, err1 := oracle.Times()
	memory, err2 := oracle.MemoryInfo()
	name, err3 := f.Name(w.PID)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	user := (time.Duration(got.User) * f.Tick()).Seconds()
	if name != "a) R 1 (" || got.PPID != os.Getpid() || got.Session != w.PID || got.VirtualBytes != memory.VMS ||
		got.User+got.System == 0 || fmt.Sprintf("%.2f", user) != fmt.Sprintf("%.2f", times.User) {
		t.Errorf("%q: got %+v, gopsutil has %v and %v", name, got, times, memory)
	}
}

func TestMissingProcessDoesNotExist(t *testing.T) {
	if _, err := open(t, nodetest.NewProc(t, 1).Root).Stat(5); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkParseStat(b *testing.B) {
	data := []byte(sample.String())
	var s Stat
	for b.Loop() {
		s.parse(data)
	}
}

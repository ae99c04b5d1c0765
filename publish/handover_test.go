//go:build unix

package publish

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func handoverSnapshot() *metric.Snapshot {
	yarn := func(n string, pid int) metric.Identity {
		return metric.Identity{ID: "container_e17_1410901177871_0001_01_00000" + n, Runtime: metric.YARN, PID: pid}
	}
	return &metric.Snapshot{Time: time.UnixMilli(1767323045678), IntervalSeconds: 1, Containers: []metric.Container{
		{Identity: yarn("5", 4242), Source: metric.Source{CPU: metric.FromProcfs}, Metrics: metric.ContainerMetrics{
			CPUSeconds: metric.Of(12.5), CPUPerCorePercent: metric.Of(300),
			MemoryRSSBytes: metric.Of(100 << 20), MemoryFootprintBytes: metric.Of(30 << 20),
			MemoryVirtualBytes:  metric.Of(2048.0 * (1 << 20)),
			YARNSettledRSSBytes: metric.Of(90 << 20), YARNSettledVirtualBytes: metric.Of(1 << 30),
		}},
		{Identity: yarn("6", 4300), Source: metric.Source{CPU: metric.FromCgroup}, Metrics: metric.ContainerMetrics{
			CPUSeconds: metric.Of(1e-6), CPUPerCorePercent: metric.Of(0),
			MemoryRSSBytes: metric.Of(4096), MemoryVirtualBytes: metric.Of(8192),
			YARNSettledRSSBytes: metric.Of(8192), YARNSettledVirtualBytes: metric.Of(0),
		}},
		{Identity: yarn("7", 4400)},
		{Identity: yarn("8", 0)},
		{Identity: metric.Identity{ID: "not\nYARN's", Runtime: metric.Process, PID: 7}},
	}}
}

// The plug-in's tests read the same file.
func TestHandoverFormat(t *testing.T) {
	s := handoverSnapshot()
	h := &Handover{run: "RUN", began: s.Time.Add(-time.Minute)}
	want, err := os.ReadFile("testdata/yarn-handover")
	if got := h.encode(nil, s); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got\n%swant\n%s%v", got, want, err)
	}
}

func TestHandoverIsReadableUnderAnyUmaskAndGoesWithTheAgent(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		dir := filepath.Join(t.TempDir(), "run")
		path := filepath.Join(dir, "handover")
		h, err := NewHandover(path, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		snapshots := make(chan *metric.Snapshot)
		go h.Run(t.Context(), snapshots)
		tick := func() { snapshots <- handoverSnapshot(); synctest.Wait() }

		tick()
		for name, want := range map[string]fs.FileMode{dir: 0o755, path: 0o644} {
			if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
				t.Errorf("%s: got %v, %v, want mode %v", name, info, err, want)
			}
		}

		_ = os.RemoveAll(dir)
		tick()
		tick()
		_ = os.Mkdir(dir, 0o755)
		bystander := filepath.Join(dir, "bystander")
		if err := os.Symlink(bystander, path+".tmp"); err != nil {
			t.Fatal(err)
		}
		tick()
		if text, _ := os.ReadFile(path); !strings.Contains(string(text), "\n4242 ") {
			t.Errorf("after the directory is back: got %q", text)
		}
		if got := log.String(); strings.Count(got, "cannot write") != 1 || strings.Count(got, "written again") != 1 {
			t.Errorf("want one line for each change of state, got\n%s", got)
		}
		close(snapshots)
		synctest.Wait()
		if left, _ := os.ReadDir(dir); len(left) != 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestHandoverReplacesOnlyItsOwnFileInItsOwnDirectory(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(path string) error
		want    string
	}{
		"an earlier one": {func(p string) error { return os.WriteFile(p, []byte("jiffymon-handover 2\n"), 0o644) }, ""},
		"an empty file":  {func(p string) error { return os.WriteFile(p, nil, 0o644) }, ""},
		"another file":   {func(p string) error { return os.WriteFile(p, []byte("<configuration/>"), 0o644) }, "not a hand-over file"},
		"a link":         {func(p string) error { return os.Symlink("elsewhere", p) }, "not a hand-over file"},
		"a shared place": {func(p string) error { return os.Chmod(filepath.Dir(p), 0o775) }, "others can write"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "handover")
		if err := errors.Join(os.Chmod(dir, 0o755), c.prepare(path)); err != nil {
			t.Fatal(err)
		}
		if _, err := NewHandover(path, nil); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestHandoverRefusesAnotherUsersDirectory(t *testing.T) {
	nodetest.NeedRoot(t)
	dir := t.TempDir()
	if err := errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, 65534, 65534)); err != nil {
		t.Fatal(err)
	}
	if _, err := NewHandover(filepath.Join(dir, "handover"), nil); err == nil || !strings.Contains(err.Error(), "belongs to uid 65534") {
		t.Errorf("got %v", err)
	}
}

func TestOneAgentAtATimeWritesAHandoverFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "run", "handover")
		start := func() (*Handover, chan *metric.Snapshot) {
			t.Helper()
			h, err := NewHandover(path, nil)
			if err != nil {
				t.Fatal(err)
			}
			snapshots := make(chan *metric.Snapshot)
			go h.Run(t.Context(), snapshots)
			return h, snapshots
		}
		expectWriter := func(when string, h *Handover) {
			t.Helper()
			synctest.Wait()
			if text, err := os.ReadFile(path); !strings.Contains(string(text), h.run) {
				t.Errorf("%s: got %q, %v, want the run %s", when, text, err, h.run)
			}
			if _, err := NewHandover(path, nil); !errors.Is(err, errHandoverTaken) {
				t.Errorf("%s: one more agent got %v", when, err)
			}
		}
		first, toFirst := start()
		toFirst <- handoverSnapshot()
		expectWriter("at the start", first)

		// The lock goes with the directory, so a second agent can come in between.
		_ = os.RemoveAll(filepath.Dir(path))
		second, toSecond := start()
		toSecond <- handoverSnapshot()
		synctest.Wait()
		toFirst <- handoverSnapshot()
		expectWriter("while both run", second)
		close(toFirst)
		expectWriter("after the first has stopped", second)

		close(toSecond)
		synctest.Wait()
		third, toThird := start()
		toThird <- handoverSnapshot()
		expectWriter("after both have stopped", third)
	})
}

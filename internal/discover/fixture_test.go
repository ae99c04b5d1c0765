//go:build linux

package discover

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/monitor"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

// A fixture is a Discoverer over directories that stand for /proc and the
// cgroup root, and all that it has published.
type fixture struct {
	*Discoverer
	t    testing.TB
	root string // holds proc and cgroup

	mu   sync.Mutex
	sent []monitor.Inventory
	logs bytes.Buffer
}

// newFixture makes the given files, as [fixture.make] does, and takes the first pass.
func newFixture(t testing.TB, opts Options, files ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, root: t.TempDir()}
	f.make(append(files, "proc", "cgroup")...)
	opts.ProcRoot = cmp.Or(opts.ProcRoot, f.root+"/proc")
	opts.CgroupRoot = cmp.Or(opts.CgroupRoot, f.root+"/cgroup")
	opts.Logger = slog.New(slog.NewTextHandler(f, nil))
	var err error
	f.Discoverer, err = New(opts, func(inventory monitor.Inventory) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.sent = append(f.sent, inventory)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	f.FirstPass(t.Context())
	return f
}

// v2 makes a fixture's cgroup root a unified hierarchy.
const v2 = "cgroup/cgroup.controllers <- cpu memory"

// make creates "DIR" or "FILE <- CONTENT" below the root.
func (f *fixture) make(files ...string) {
	f.t.Helper()
	for _, file := range files {
		name, content, isFile := strings.Cut(file, " <- ")
		path := filepath.Join(f.root, name)
		dir := path
		if isFile {
			dir = filepath.Dir(path)
		}
		err := os.MkdirAll(dir, 0o755)
		if err == nil && isFile {
			err = os.WriteFile(path, []byte(content+"\n"), 0o644)
		}
		if err != nil {
			f.t.Fatal(err)
		}
	}
}

func (f *fixture) remove(name string) {
	f.t.Helper()
	if err := os.RemoveAll(filepath.Join(f.root, name)); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logs.Write(p)
}

func (f *fixture) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logs.String()
}

// step does at once what Run does every few seconds.
func (f *fixture) step() {
	f.startPolls(f.t.Context())
	f.awaitPolls(f.t.Context())
	f.walk(false)
	f.changes.tick()
	f.changes.notBefore = time.Time{}
	f.flush(time.Now())
}

// run runs the Discoverer until the test ends.
func (f *fixture) run() {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	f.t.Cleanup(func() { cancel(); running.Wait() })
}

func (f *fixture) history() []monitor.Inventory {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.sent)
}

func (f *fixture) latest() monitor.Inventory {
	sent := f.history()
	return sent[len(sent)-1]
}

// ids lists the latest targets as "ID" or "ID in PARENT".
func (f *fixture) ids() []string {
	var ids []string
	for _, t := range f.latest().Targets {
		if t.Parent != "" {
			t.ID += " in " + t.Parent
		}
		ids = append(ids, t.ID)
	}
	return ids
}

func (f *fixture) want(ids ...string) {
	f.t.Helper()
	slices.Sort(ids)
	if got := f.ids(); !slices.Equal(got, ids) {
		f.t.Errorf("targets are\n%q, want\n%q", got, ids)
	}
}

// Package views tests what people look at, in a real terminal and a real browser.
package views

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/metrictest"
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

func unless(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

// scratchDir is t.TempDir for a program that needs a short path, for its socket,
// or whose helpers go on writing for a moment after it has ended.
func scratchDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "views")) //nolint:usetesting // see above
	t.Cleanup(func() { rig.WaitFor(t, dir+" to go", func() error { return os.RemoveAll(dir) }) })
	return dir
}

func hash(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i))) }

const (
	markup = `<img src=x onerror="window.pwned=1">`
	escape = "\x1b[2J\x1b]2;pwned\a"
)

// hostileNames can each be the name of a directory.
func hostileNames() []string {
	return []string{markup, escape, "\u202eright-to-left", "two\nlines", "\xe8\xa1", "\u0301accent", "日本語のコンテナの名前", "=cmd|' calc'!A0", strings.Repeat("long", 60)}
}

// crowd returns the flags of a node with 1,000 containers. One is a real process
// with a hostile name. The others are a fixture of cgroup v2: those with hostile
// names, and pods of three containers, of which the first twelve are busy.
func crowd(t testing.TB) []string {
	root, links := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu memory\n"}), t.TempDir()
	var paths []string
	for i := range 999 - len(hostileNames()) {
		paths = append(paths, fmt.Sprintf("kubepods/burstable/pod%s/%s", hash(i / 3)[:32], hash(i)))
		name := fmt.Sprintf("%s-%s_%s_%s-%s.log", []string{"checkout", "search", "flink-taskmanager"}[i/3%3], hash(i / 3)[:5],
			[]string{"shop", "streams"}[i/3%2], []string{"app", "proxy", "logs"}[i%3], hash(i))
		must(0, os.Symlink("nowhere", filepath.Join(links, name)))
	}
	for _, name := range hostileNames() {
		paths = append(paths, "odd/"+name)
	}
	for i, path := range paths {
		files := nodetest.Files{
			"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 0\nnr_periods 0\nnr_throttled 0\n",
			"memory.current": fmt.Sprintln((i*37%500 + 5) << 20), "memory.stat": "inactive_file 0\n", "memory.max": fmt.Sprintln(512 << 20),
		}
		if i == len(paths)-1 {
			files["memory.current"] = "junk\n"
		}
		root.Write(path, files)
	}

	var ticker sync.WaitGroup
	t.Cleanup(ticker.Wait)
	ticker.Go(func() {
		for start := time.Now(); t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for i, path := range paths[:12] {
				periods := time.Since(start).Milliseconds() / 100
				stat := fmt.Sprintf("usage_usec %d\nnr_periods %d\nnr_throttled %d\n", time.Since(start).Microseconds()/int64(i*i+2), periods, periods/int64(i*i+2))
				file := filepath.Join(root.Root, path, "cpu.stat")
				must(0, errors.Join(os.WriteFile(file+".new", []byte(stat), 0o644), os.Rename(file+".new", file)))
			}
		}
	})

	sleeper := filepath.Join(t.TempDir(), escape)
	must(0, os.Symlink(must(exec.LookPath("sleep")), sleeper))
	process := exec.Command(sleeper, "600")
	process.Args[0] = "sleep"
	return []string{
		"--node-name=worker-7", "--discover=kubernetes", "--cgroup-root=" + root.Root, "--kubernetes-log-dir=" + links, "--cgroup=/odd/*",
		"--yarn-cpu-limit=80", "--yarn-vcores=8", fmt.Sprint("--pid=sleeper=", rig.Start(t, process).PID()),
	}
}

// cluster starts a hub that has heard from 1,000 nodes, each with one application.
// A node's CPU falls with its number, and its memory rises.
func cluster(t *testing.T, flags ...string) *rig.Server {
	hub := rig.Serve(t, rig.Command(t, append([]string{"hub", "--stale-after=5m"}, flags...)...))
	h := metrictest.Busy(1).Heartbeat()
	h.Seq, h.IntervalSeconds = 1, 60
	for i := range 1000 {
		name := fmt.Sprintf("worker-%03d", i)
		h.Apps[0].ID = fmt.Sprintf("job-%03d", i)
		if i%2 == 1 && i/2 < len(hostileNames()) {
			name = metric.Clean(hostileNames()[i/2])
			h.Apps[0].ID = name
		}
		h.AgentID, h.Node.Name = hash(i), name
		m := &h.Node.Metrics
		m.CPUTotalCoresPercent, m.MemoryUsedPercent = metric.Of(99/(1+float64(i)/10)), metric.Of(float64(i)/10)
		m.MemoryTotalBytes, m.MemoryUsedBytes, m.VCores = metric.Of(250<<30), metric.Of(i<<28), metric.Of(64)
		h.Apps[0].Metrics.CPUPerCorePercent = metric.Of(1000 - i)
		request := must(http.NewRequest(http.MethodPost, hub.URL+"/api/v1/heartbeat", bytes.NewReader(must(json.Marshal(h)))))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode/100 != 2 {
			t.Fatalf("heartbeat of %q: %s", name, response.Status)
		}
	}
	return hub
}

const token = "0123456789abcdef0123456789abcdef"

//go:build unix

package ledger

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func record(n int) metric.Record {
	start := time.Date(2026, 1, 2, 3, 4, n, 0, time.UTC)
	return metric.Record{
		Instance: fmt.Sprint("boot/cgroup/", n), Node: "worker-7",
		Identity: metric.Identity{
			ID: fmt.Sprint("c", n), Runtime: metric.YARN, App: "application_1_0001", Queue: "root.etl", User: "etl",
			Name: `"naïve" <job>`, Labels: map[string]string{"team": "data"},
		},
		Source: metric.Source{CPU: metric.FromCgroup, Memory: metric.FromProcfs},
		Start:  start, End: start.Add(90 * time.Second), Complete: n%2 == 1,
		Metrics: metric.LifetimeMetrics{
			DurationSeconds: metric.Of(90), CPUSeconds: metric.Of(float64(n) + 0.25), OOMKills: metric.Of(0),
			MemoryLimitBytes: metric.Absent(metric.Unlimited), IOReadBytes: metric.Absent(metric.Denied),
		},
	}
}

// A rig is a ledger that the test flushes by itself.
type rig struct {
	*Ledger
	t     *testing.T
	state string
	log   bytes.Buffer
}

func open(t *testing.T, opts Options) *rig {
	t.Helper()
	r := &rig{t: t}
	opts.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	l, err := Open(opts)
	must(t, err)
	r.Ledger, r.state = l, string(l.recovered)
	t.Cleanup(func() {
		if s := l.log.Load(); s != nil {
			s.Close()
		}
	})
	return r
}

func (r *rig) reopen() *rig {
	r.t.Helper()
	must(r.t, r.Close())
	return open(r.t, r.opts)
}

// add stores the records from first to last.
func (r *rig) add(first, last int) {
	r.t.Helper()
	for n := first; n <= last; n++ {
		r.Finished(record(n))
	}
	must(r.t, r.flush())
}

func (r *rig) save(state string) {
	r.Checkpoint(func() ([]byte, error) { return []byte(state), nil })
}

func (r *rig) all() []metric.Record {
	r.t.Helper()
	records, err := r.After(0, math.MaxInt)
	must(r.t, err)
	return records
}

// expect checks what is served, given as "seq:id ...".
func (r *rig) expect(want string) {
	r.t.Helper()
	if got := brief(r.all()); got != want {
		r.t.Errorf("served %q, want %q", got, want)
	}
}

func (r *rig) expectWarnings(n int) {
	r.t.Helper()
	if got := strings.Count(r.log.String(), "level=WARN"); got != n {
		r.t.Errorf("want %d warnings, got\n%s", n, &r.log)
	}
}

func brief(records []metric.Record) string {
	var parts []string
	for _, rec := range records {
		parts = append(parts, fmt.Sprint(rec.Seq, ":", rec.ID))
	}
	return strings.Join(parts, " ")
}

func read(dir string) (records []metric.Record, err error) {
	err = Read(dir, slog.New(slog.DiscardHandler), func(rec *metric.Record) error {
		records = append(records, *rec)
		return nil
	})
	return records, err
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func replacing(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
}

func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	all := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		all[entry.Name()] = string(data)
	}
	return all
}

const firstSegment = "finished-0000000000000001.jsonl"

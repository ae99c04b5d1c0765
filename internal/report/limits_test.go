package report

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// manyJobs gives each of so many applications some records, far apart. Those of
// application n last n seconds, so the last leaves the most unused.
func manyJobs(apps, runs int, padding string) Source {
	return func(visit func(*metric.Record) error) error {
		random := rand.New(rand.NewPCG(1, 2))
		for i := range runs * apps {
			n := 1 + i*7919%apps // every number once, out of order
			name := strconv.Itoa(n) + padding
			rec := job(name, name, float64(n)/3600, func(r *metric.Record) {
				r.User, r.Queue = name, name
				// Real figures do not compress.
				m, noise := &r.Metrics, func() metric.Value { return metric.Of(random.Float64()) }
				m.CPUP95Percent, m.CPUPeakPercent, m.MemoryByteSeconds, m.MemoryNeedBytes, m.MemoryNeedMaxBytes = noise(), noise(), noise(), noise(), noise()
			})
			if err := visit(&rec); err != nil {
				return err
			}
		}
		return nil
	}
}

// eachLine calls visit with what write writes, and keeps none of it.
func eachLine(t *testing.T, write func(io.Writer) error, visit func(string)) {
	t.Helper()
	in, out := io.Pipe()
	go func() { out.CloseWithError(write(out)) }()
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		visit(lines.Text())
	}
	if err := lines.Err(); err != nil {
		t.Fatal(err)
	}
}

func TestMemoryIsBoundedHoweverManyGroups(t *testing.T) {
	nodetest.Capped(t, MemoryBytes>>20, func(t *testing.T) {
		const apps = 200_000
		r := New(Options{By: ByApp}) // with no disk
		defer r.Close()
		if err := r.Add(manyJobs(apps, 1, ""), nil); err != nil {
			t.Fatal(err)
		}
		next := apps + 1 // the header
		eachLine(t, r.WriteCSV, func(line string) {
			if next <= apps && !strings.HasPrefix(line, fmt.Sprintf("%d,yarn,%[1]d,,1,0,0,", next)) {
				t.Fatalf("got %s, want application %d", line, next)
			}
			next--
		})
		hours, _ := r.total.values[usedCPU].Float()
		if want := float64(apps) * float64(apps+1) / 2 / 3600; next != 0 || math.Abs(hours/want-1) > 1e-9 {
			t.Errorf("%d rows are missing, and the total is %v of %v", next, hours, want)
		}
	})
}

// cramped returns a report that has memory for only a few groups.
func cramped(t *testing.T, opts Options) *Report {
	r := New(opts)
	t.Cleanup(r.Close)
	r.spool.room, r.sums.room = 2000, 3000
	return r
}

func TestATemporaryFileChangesNoOutput(t *testing.T) {
	const apps = 300 // which makes batches of two levels, and three pages
	for _, by := range []Grouping{ByContainer, ByApp, ByUser, ByQueue} {
		dir := t.TempDir()
		roomy, r := New(Options{By: by}), cramped(t, Options{By: by, ScratchDirs: []string{filepath.Join(dir, "absent"), dir}})
		for _, source := range []Source{manyJobs(apps, 2, "-界"), sourceOf(known()...)} {
			if err := errors.Join(roomy.Add(source, nil), r.Add(source, nil)); err != nil {
				t.Fatal(err)
			}
		}
		table := tableOf(t, r)
		if table != tableOf(t, roomy) || written(t, r.WriteCSV) != written(t, roomy.WriteCSV) || written(t, r.WriteJSON) != written(t, roomy.WriteJSON) {
			t.Errorf("by %s: got\n%s", by, table)
		}
		lines := strings.Split(table, "\n")
		for _, line := range lines[:len(groupsOf(t, r))+1] {
			if uniseg.StringWidth(line) != len(lines[0]) {
				t.Fatalf("not in line:\n%s\n%s", lines[0], line)
			}
		}
		if r.spool.file == nil || r.sums.batches[0].level == 0 || len(groupsOf(t, r)) <= apps {
			t.Errorf("by %s: the file is %v, and the batches %v", by, r.spool.file, r.sums.batches)
		}
		r.Close()
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestWithNowhereToWriteThereIsAnErrorAndNoPartialReport(t *testing.T) {
	r := cramped(t, Options{By: ByApp, ScratchDirs: []string{filepath.Join(t.TempDir(), "absent")}})
	if err := r.Add(manyJobs(300, 1, ""), nil); !errors.Is(err, ErrNoScratch) || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestLongNamesFitTheSameMemory(t *testing.T) {
	nodetest.Capped(t, MemoryBytes>>20, func(t *testing.T) {
		const apps = 4000 // whose names take 120 MB
		r := New(Options{By: ByApp})
		defer r.Close()
		if err := r.Add(manyJobs(apps, 1, strings.Repeat("x", 30_000)), nil); err != nil {
			t.Fatal(err)
		}
		lines := 0
		if eachLine(t, r.WriteCSV, func(string) { lines++ }); lines != apps+1 {
			t.Errorf("got %d lines", lines)
		}
	})
}

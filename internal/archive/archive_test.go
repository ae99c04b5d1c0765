package archive

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

func open(t *testing.T, opts Options) *Archive {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	a, err := Open(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close() })
	return a
}

// batch has one ended container of each workload, so many days ago.
func batch(run string, seq uint64, daysAgo int, workloads ...string) usage.Batch {
	b := usage.Batch{Position: usage.Position{Seq: seq, Run: run}, Time: time.Now()}
	for _, name := range workloads {
		e := usage.Entry{Key: usage.Key{Workload: name}, Day: usage.DayOf(time.Now()) - daysAgo, Summary: usage.Of(&metric.Record{End: time.Now()})}
		b.Entries = e.Append(b.Entries)
	}
	return b
}

func upload(node string, batches ...usage.Batch) *usage.Upload {
	return &usage.Upload{Version: usage.Version, Node: node, Batches: batches}
}

func commit(t *testing.T, a *Archive, uploads ...*usage.Upload) {
	t.Helper()
	for _, u := range uploads {
		if err := a.Add(u); err != nil {
			t.Fatal(err)
		}
	}
	if err := a.Commit(); err != nil {
		t.Fatal(err)
	}
}

// content returns "workload@days ago=containers" for each entry.
func content(t *testing.T, a *Archive, q usage.Query) string {
	t.Helper()
	var all []string
	if _, err := a.Read(q, func(e *usage.Entry) error {
		all = append(all, fmt.Sprint(e.Workload, "@", usage.DayOf(time.Now())-e.Day, "=", e.Count(usage.Ended)))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return strings.Join(all, " ")
}

func TestEachBatchCountsOnceHoweverItComesAgain(t *testing.T) {
	dir := t.TempDir()
	a := open(t, Options{Dir: dir})
	first, second := batch("r1", 1, 1, "a", "b"), batch("r1", 2, 0, "a")
	commit(t, a, upload("n1", first), upload("n1", first, second), upload("n2", batch("r2", 1, 0, "a")))
	// This is lost in a crash, and so is the position that says that it came.
	if err := errors.Join(a.Add(upload("n1", batch("r1", 3, 0, "b"))), a.Close()); err != nil {
		t.Fatal(err)
	}
	a = open(t, Options{Dir: dir})
	if at, _ := a.Position("n1"); at != second.Position {
		t.Errorf("n1 is at %v", at)
	}
	commit(t, a, upload("renamed", first, second, batch("r1", 3, 0, "b")), upload("clone", first, batch("r3", 2, 0, "c")))
	if got := content(t, a, usage.Query{}); got != "a@1=1 a@0=2 b@1=1 b@0=1 c@0=1" {
		t.Errorf("got %s", got)
	}
	if before, after := content(t, a, usage.Query{Until: time.Now()}), content(t, a, usage.Query{Since: time.Now()}); before != "a@1=1 b@1=1" || after != "a@0=2 b@0=1 c@0=1" {
		t.Errorf("got %s, and then %s", before, after)
	}
}

func TestTheOldestDaysGoWhenItIsFullAndDoNotComeBackInPart(t *testing.T) {
	a := open(t, Options{MaxBytes: 1 << 20})
	var names []string
	for i := range 3000 {
		names = append(names, fmt.Sprint("w", i))
	}
	for ago := 9; ago >= 0; ago-- {
		commit(t, a, upload("n", batch("r", uint64(10-ago), ago, names...)))
	}
	commit(t, a, upload("late", batch("late", 1, 9, "w0"), batch("late", 2, 1000, "w0"), batch("late", 3, -5, "ahead")))
	got := content(t, a, usage.Query{})
	if strings.Contains(got, "@9") || !strings.HasPrefix(got, "ahead@0=1 ") || strings.Count(got, "@0=1") != 3001 || strings.Count(got, "=")%3000 != 1 {
		t.Errorf("got %.300s", got)
	}
}

func TestWhatCannotBeTakenIsRefusedWhole(t *testing.T) {
	a, good := open(t, Options{}), batch("r", 1, 0, "a")
	cut := batch("r", 2, 0, "a")
	cut.Entries = cut.Entries[:20]
	for want, u := range map[string]*usage.Upload{
		"malformed": upload("n", good, cut), "printable": upload("\x1b", good), "needs a seq": upload("n", usage.Batch{}), "version is 2": {Version: 2},
	} {
		if err := a.Add(u); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if commit(t, a); content(t, a, usage.Query{}) != "" {
		t.Error("it took a part")
	}
	var err error
	for i := 0; err == nil && i < 1e5; i++ {
		err = a.Add(upload("n", good))
	}
	if _, hasRoom := a.Position("n"); !errors.Is(err, ErrBusy) || hasRoom {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatIsInUseOrDamagedIsNamed(t *testing.T) {
	dir := t.TempDir()
	a := open(t, Options{Dir: dir})
	commit(t, a, upload("n", batch("r", 1, 0, "a")))
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "another hub") {
		t.Errorf("got %v", err)
	}
	data, _ := os.ReadFile(filepath.Join(dir, fileName))
	for _, intact := range []int{0, 2 * os.Getpagesize()} {
		other := t.TempDir()
		if err := os.WriteFile(filepath.Join(other, fileName), append(data[:intact:intact], bytes.Repeat([]byte{7}, 1<<16)...), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(Options{Dir: other}); err == nil || !strings.Contains(err.Error(), "move it away") {
			t.Errorf("with %d bytes intact, got %v", intact, err)
		}
	}
}

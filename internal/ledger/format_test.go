//go:build unix

package ledger

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"jiffymon/internal/store"
)

func TestDamageCostsOnlyItsOwnLineAndFreesNoSeq(t *testing.T) {
	for name, c := range map[string]struct {
		change func([]byte) []byte
		want   string
	}{
		"torn":              {func(b []byte) []byte { return b[:len(b)-100] }, "1:c1 2:c2 4:c4"},
		"torn at its end":   {func(b []byte) []byte { return b[:len(b)-1] }, "1:c1 2:c2 4:c4"},
		"zeros after crash": {func(b []byte) []byte { return append(b, make([]byte, 2*maxLineBytes)...) }, "1:c1 2:c2 3:c3 5:c4"},
		"changed figure":    {replacing("2.25", "7.25"), "1:c1 3:c3 4:c4"},
		"changed last":      {replacing("3.25", "7.25"), "1:c1 2:c2 4:c4"},
		"endless line":      {replacing("2.25", strings.Repeat("2", 2*maxLineBytes)), "1:c1 3:c3 4:c4"},
		"header":            {replacing("format", "\x00"), "1:c1 2:c2 3:c3 4:c4"},
	} {
		t.Run(name, func(t *testing.T) {
			r := open(t, Options{Dir: t.TempDir()})
			r.add(1, 3)
			edit(t, filepath.Join(r.opts.Dir, firstSegment), c.change)
			r = r.reopen()
			must(t, r.flush())
			r.all()
			r.expectWarnings(1)
			r = r.reopen()
			r.add(4, 4)
			r.expect(c.want)
			if got, err := read(r.opts.Dir); err != nil || brief(got) != c.want {
				t.Errorf("Read: %s, %v", brief(got), err)
			}
		})
	}
}

func TestNewerVersionIsRefusedAndLeftUntouched(t *testing.T) {
	for _, name := range []string{firstSegment, checkpointName} {
		r := open(t, Options{Dir: t.TempDir(), segmentBytes: 2000})
		r.save("state")
		r.add(1, 5)
		must(t, r.Close())
		edit(t, filepath.Join(r.opts.Dir, name), replacing(`"version":1,"created":`, `"version":2,"created":7,"was":`))
		before := files(t, r.opts.Dir)
		if _, err := Open(r.opts); !errors.Is(err, store.ErrNewer) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
		if got, err := read(r.opts.Dir); name == firstSegment && (len(got) > 0 || !errors.Is(err, store.ErrNewer)) {
			t.Errorf("Read: %s, %v", brief(got), err)
		}
		if !maps.Equal(before, files(t, r.opts.Dir)) {
			t.Errorf("%s: the directory changed", name)
		}
	}
}

func TestDamagedCheckpointIsLeftOutWithAWarning(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir()})
	r.save("state")
	r.add(1, 1)
	edit(t, filepath.Join(r.opts.Dir, checkpointName), replacing("state", "stale"))
	if r = r.reopen(); r.state != "" {
		t.Errorf("got %q", r.state)
	}
	r.expect("1:c1")
	r.expectWarnings(1)
}

var keep = flag.Bool("keep", false, "write this format version's ledger to testdata")

// The directories in testdata are never rewritten: users have such ledgers.
func TestLedgerOfEveryVersionOpens(t *testing.T) {
	if *keep {
		r := open(t, Options{Dir: fmt.Sprint("testdata/v", version), segmentBytes: 4000})
		r.save("state")
		r.add(1, 5)
	}
	for v := 1; v <= version; v++ {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/v", v))))
		r := open(t, Options{Dir: dir})
		r.add(6, 6)
		r.expect("1:c1 2:c2 3:c3 4:c4 5:c5 6:c6")
		r.expectWarnings(0)
		for i, got := range r.all() {
			want := record(i + 1)
			if want.Seq = got.Seq; !reflect.DeepEqual(got, want) {
				t.Errorf("version %d:\n got %v\nwant %v", v, got, want)
			}
		}
		if r.state != "state" {
			t.Errorf("version %d: the checkpoint is %q", v, r.state)
		}
	}
}

func seed(f *testing.F, name string) {
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	must(f, err)
	f.Add(data)
	f.Add(data[:len(data)-2])
	f.Add(replacing(`"version":1`, `"version":2`)(data))
}

func FuzzCheckpoint(f *testing.F) {
	seed(f, checkpointName)
	f.Fuzz(func(t *testing.T, data []byte) {
		h, state, err := parseCheckpoint(data)
		if h.Next > store.MaxSeq || err != nil && state != nil || err == nil && h.CRC != store.Checksum(state) {
			t.Fatalf("got %+v, %q, %v", h, state, err)
		}
	})
}

//go:build unix

package ledger

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/store"
	"jiffymon/metric"
)

func TestCursorWalksEveryRecordOnceAcrossSegmentsAndRestarts(t *testing.T) {
	r := open(t, Options{Dir: filepath.Join(t.TempDir(), "new", "state"), segmentBytes: 5000})
	var want []metric.Record
	for i, name := range slices.Repeat(metrictest.HostileNames(), 2) {
		rec := record(i)
		rec.Name = metric.Clean(name)
		r.Finished(rec)
		rec.Seq = uint64(i + 1)
		want = append(want, rec)
		if i%7 == 0 {
			must(t, r.flush())
			r = r.reopen()
		}
	}
	must(t, r.flush())
	if n := len(files(t, r.opts.Dir)); n < 3 {
		t.Fatalf("only %d segments", n)
	}
	for after := range len(want) + 1 {
		got, err := r.After(uint64(after), 3)
		must(t, err)
		if page := want[after:min(after+3, len(want))]; brief(got) != brief(page) {
			t.Errorf("after %d: got %s, want %s", after, brief(got), brief(page))
		}
	}
	if got, err := r.After(math.MaxUint64, 3); len(got) > 0 || err != nil {
		t.Errorf("past the end: %v, %v", got, err)
	}
	if got, err := read(r.opts.Dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Read beside the open ledger: %v\n got %v\nwant %v", err, got, want)
	}
	r.expectWarnings(0)
}

func TestCloseStoresWhatWaits(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir()})
	r.Finished(record(1))
	r.expect("") // not durable yet
	r.Start()
	r.Finished(record(2))
	r.save("old")
	r.save("new\n\x00")
	r = r.reopen()
	r.expect("1:c1 2:c2")
	if r.state != "new\n\x00" {
		t.Errorf("the checkpoint is %q", r.state)
	}
}

func TestSecondLedgerOnADirectoryIsRefused(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir()})
	if _, err := Open(r.opts); !errors.Is(err, store.ErrLocked) {
		t.Errorf("got %v", err)
	}
	r.reopen()
}

func TestRecoverGivesTheRecordsThatACheckpointMayNotKnowOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, Options{Dir: t.TempDir(), segmentBytes: 2000})
		r.add(1, 1)
		for range 3 {
			time.Sleep(recentAge)
			r.save("c2 c3 c4 c5")
			must(t, r.flush())
		}
		r.add(2, 4)
		for range 2 { // a new checkpoint may still describe them
			time.Sleep(time.Hour)
			r = r.reopen()
			r.save("c2 c3 c4 c5")
			must(t, r.flush())
		}
		var recent []metric.Record
		state, err := r.Recover(func(rec *metric.Record) { recent = append(recent, *rec) })
		must(t, err)
		if got := brief(recent); got != "2:c2 3:c3 4:c4" || string(state) != "c2 c3 c4 c5" {
			t.Errorf("the recent records are %s, and the state %q", got, state)
		}
	})
}

func TestSegmentsMayBeRemovedByHand(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir()})
	r.add(1, 2)
	must(t, os.Remove(filepath.Join(r.opts.Dir, firstSegment)))
	r.Finished(record(3))
	r.save("state")
	must(t, r.flush())
	r.expect("3:c3")

	must(t, os.Remove(filepath.Join(r.opts.Dir, "finished-0000000000000003.jsonl")))
	r = r.reopen()
	r.add(4, 4)
	r.expect("4:c4")
}

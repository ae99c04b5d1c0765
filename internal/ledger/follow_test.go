//go:build unix

package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/store"
)

// otherLedger makes a state directory with the records from 101 to last.
func otherLedger(t *testing.T, dir string, last int) {
	other := open(t, Options{Dir: dir})
	other.add(101, last)
	must(t, other.Close())
}

// disturbances are things done to a directory with two records, and what is
// served once a third has come.
var disturbances = map[string]struct {
	do   func(t *testing.T, dir string)
	want string
}{
	"removed": {func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Dir(dir))) }, "3:c3"},
	"removed and made again": {func(t *testing.T, dir string) {
		must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	}, "3:c3"},
	"renamed": {func(t *testing.T, dir string) { must(t, os.Rename(dir, dir+".old")) }, "3:c3"},
	"made a link": {func(t *testing.T, dir string) {
		must(t, errors.Join(os.Rename(dir, dir+".old"), os.Symlink(dir+".old", dir)))
	}, "1:c1 2:c2 3:c3"},
	"replaced by a shorter ledger": {func(t *testing.T, dir string) {
		must(t, os.RemoveAll(dir))
		otherLedger(t, dir, 101)
	}, "1:c101 3:c3"},
	"replaced by a longer ledger": {func(t *testing.T, dir string) {
		must(t, os.RemoveAll(dir))
		otherLedger(t, dir, 103)
	}, "1:c101 2:c102 3:c103 4:c3"},
	"its segment deleted": {func(t *testing.T, dir string) { must(t, os.Remove(filepath.Join(dir, firstSegment))) }, "3:c3"},
}

func eachDisturbance(t *testing.T, test func(t *testing.T, r *rig, disturb func(), want string)) {
	for name, c := range disturbances {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := open(t, Options{Dir: filepath.Join(t.TempDir(), "lib", "state")})
				r.add(1, 2)
				r.Start()
				synctest.Wait()
				test(t, r, func() { c.do(t, r.opts.Dir) }, c.want)
			})
		})
	}
}

func TestARecordThatComesRightAfterADisturbanceIsStored(t *testing.T) {
	eachDisturbance(t, func(_ *testing.T, r *rig, disturb func(), want string) {
		disturb()
		r.Finished(record(3))
		r.reopen().expect(want)
	})
}

func TestAnIdleLedgerTakesItsDirectoryBack(t *testing.T) {
	eachDisturbance(t, func(t *testing.T, r *rig, disturb func(), want string) {
		disturb()
		time.Sleep(flushEvery)
		synctest.Wait()
		if _, err := Open(r.opts); !errors.Is(err, store.ErrLocked) {
			t.Errorf("a second ledger got %v", err)
		}
		// A copy has what an agent that is killed now would leave.
		killed := t.TempDir()
		must(t, os.CopyFS(killed, os.DirFS(r.opts.Dir)))
		next := open(t, Options{Dir: killed})
		next.add(3, 3)
		next.expect(want)
		must(t, r.Close())
	})
}

func TestRecordsWaitWhileAnotherAgentHasTheNewDirectory(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir()})
	r.add(1, 2)
	must(t, os.RemoveAll(r.opts.Dir))
	other := open(t, r.opts)
	r.Finished(record(3))
	if err := r.flush(); !errors.Is(err, store.ErrLocked) || len(files(t, r.opts.Dir)) > 0 {
		t.Errorf("got %v and the files %v", err, files(t, r.opts.Dir))
	}
	must(t, other.Close())
	must(t, r.flush())
	r.expect("3:c3")
}

func TestDeletedSegmentsDoNotCountTowardsTheSize(t *testing.T) {
	r := open(t, Options{Dir: t.TempDir(), segmentBytes: 1})
	r.add(1, 2)
	must(t, os.Remove(filepath.Join(r.opts.Dir, firstSegment)))
	must(t, os.Chtimes(r.opts.Dir, time.Time{}, time.Now().Add(time.Second))) // which may lag
	must(t, r.flush())
	if left := files(t, r.opts.Dir)["finished-0000000000000002.jsonl"]; r.Stats().Bytes != int64(len(left)) {
		t.Errorf("got %+v for %d bytes", r.Stats(), len(left))
	}
}

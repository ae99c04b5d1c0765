//go:build unix

package ledger

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestSizeIsBounded(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		const limit, records = 100 << 10, 2000 // some thirty times as much
		r := open(t, Options{Dir: t.TempDir(), MaxBytes: limit, segmentBytes: 16 << 10})
		r.add(1, records)
		size := 0
		for _, content := range files(t, r.opts.Dir) {
			size += len(content)
		}
		if size > limit || size < limit*8/10 || r.Stats().Bytes != int64(size) {
			t.Errorf("%d bytes on disk, and %+v", size, r.Stats())
		}
		if got := r.all(); got[0].Seq != uint64(records+1-len(got)) || got[len(got)-1].ID != record(records).ID {
			t.Errorf("want the newest, got %s", brief(got))
		}
	})
}

func TestOldRecordsGoAndTheirSeqsStayTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, Options{Dir: t.TempDir(), MaxAge: time.Hour})
		r.Start()
		r.Finished(record(1))
		time.Sleep(30 * time.Minute)
		r.Finished(record(2))
		time.Sleep(29 * time.Minute)
		r.expect("1:c1 2:c2")
		time.Sleep(10 * time.Minute)
		r.expect("2:c2")
		time.Sleep(30 * time.Minute)
		r.expect("")
		r = r.reopen()
		r.add(3, 3)
		r.expect("3:c3")
	})
}

func TestRecordsPastALimitAreDroppedAndCounted(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		r := open(t, Options{Dir: t.TempDir()})
		huge, ordinary := record(1), record(3)
		huge.Name = strings.Repeat("x", 16*maxLineBytes)
		r.Finished(huge)
		r.add(2, 2)
		r.expect("1:c2")
		r.expectWarnings(1)
		for range 100 * maxPending {
			r.Finished(ordinary)
		}
		if got := r.Stats(); got.Stored != 1 || got.Dropped != 1+99*maxPending || got.Pending != maxPending {
			t.Errorf("got %+v", got)
		}
		if r.Close() == nil {
			t.Error("Close did not say that records were lost")
		}
	})
}

func TestHugeFilesAreNotHeldInMemory(t *testing.T) {
	nodetest.Capped(t, 16, func(t *testing.T) {
		r := open(t, Options{Dir: t.TempDir(), MaxBytes: 1 << 30})
		r.save("state")
		r.add(1, 1)
		// The holes take no room on the disk, and read as one line of zeros.
		must(t, os.Truncate(filepath.Join(r.opts.Dir, firstSegment), 1000*maxLineBytes))
		must(t, os.Truncate(filepath.Join(r.opts.Dir, checkpointName), 16*DefaultMaxCheckpointBytes))
		r = r.reopen()
		r.expect("1:c1")
		if log := r.log.String(); r.state != "" || !strings.Contains(log, "at most 268435456 bytes") || !strings.Contains(log, "torn") {
			t.Errorf("the checkpoint has %d bytes, and the log is\n%s", len(r.state), log)
		}
	})
}

func TestACheckpointTooLargeToReadIsNotWritten(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		r := open(t, Options{Dir: t.TempDir()})
		r.save("state")
		r.add(1, 1)
		r.Finished(record(2))
		zeros, err := unix.Mmap(-1, 0, 2*DefaultMaxCheckpointBytes, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE) // which take no memory
		must(t, err)
		r.Checkpoint(func() ([]byte, error) { return zeros, nil })
		if err := r.flush(); err == nil || !strings.Contains(err.Error(), "the limit is 268435456") {
			t.Errorf("got %v", err)
		}
		r = r.reopen()
		if r.expect("1:c1 2:c2"); r.state != "state" {
			t.Errorf("the checkpoint has %d bytes", len(r.state))
		}
	})
}

func TestAWriterThatHangsDelaysTheExitOnlySoLong(t *testing.T) {
	nodetest.Capped(t, 16, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r, hung := open(t, Options{Dir: t.TempDir()}), make(chan struct{})
			r.Checkpoint(func() ([]byte, error) {
				<-hung
				return nil, nil
			})
			r.Start()
			synctest.Wait()
			r.Finished(record(1))
			start := time.Now()
			if err := r.Close(); err == nil || !strings.Contains(err.Error(), "1 records to write") || time.Since(start) != 20*time.Second {
				t.Errorf("after %v: %v", time.Since(start), err)
			}
			close(hung)
			<-r.done
		})
	})
}

func TestRingKeepsTheNewest(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		const last = 200*RingSize + 1
		var r Ring
		rec := record(0)
		for n := 1; n <= last; n++ {
			rec.ID = fmt.Sprint("c", n)
			r.Finished(rec)
		}
		for after, want := range map[uint64]string{
			0: "398002:c398002 398003:c398003", last - 2: "400000:c400000 400001:c400001", last - 1: "400001:c400001", last: "", math.MaxUint64: "",
		} {
			if got, _ := r.After(after, 2); brief(got) != want {
				t.Errorf("after %d: got %q, want %q", after, brief(got), want)
			}
		}
	})
}

// largeRecord is nearly as large as a record can be, and shares no text with another.
// They are made faster than a busy machine collects those that were dropped, so it waits for that.
func largeRecord(n int) metric.Record {
	if n%32 == 0 {
		runtime.GC()
	}
	rec := record(n)
	rec.Name = strings.Repeat("x", maxLineBytes-4096)
	return rec
}

func TestLargeRecordsFitInMemory(t *testing.T) {
	nodetest.Capped(t, 96, func(t *testing.T) {
		const records = 1000 // 250 MiB
		r := open(t, Options{Dir: t.TempDir()})
		for n := range records {
			r.Finished(largeRecord(n))
		}
		waiting := r.Stats()
		if waiting.Pending < 100 || waiting.Pending+int(waiting.Dropped) != records {
			t.Errorf("got %+v", waiting)
		}
		must(t, r.flush())
		r.Finished(largeRecord(records)) // there is room again
		must(t, r.flush())

		var seq uint64
		for page := r.all(); len(page) > 0; page, _ = r.After(seq, math.MaxInt) {
			if seq = page[len(page)-1].Seq; len(page) >= waiting.Pending {
				t.Errorf("a page of %d records", len(page))
			}
		}
		if seq != uint64(waiting.Pending)+1 {
			t.Errorf("%d records are served, of %+v", seq, r.Stats())
		}
	})
}

func TestARingOfLargeRecordsFitsInMemory(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		var r Ring
		for n := 1; n <= RingSize; n++ {
			r.Finished(largeRecord(n))
		}
		if got, _ := r.After(0, RingSize); len(got) < 100 || brief(got[len(got)-1:]) != "2000:c2000" {
			t.Errorf("got %s", brief(got))
		}
	})
}

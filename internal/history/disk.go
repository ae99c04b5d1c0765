package history

import (
	"cmp"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	diskinfo "github.com/shirou/gopsutil/v3/disk"

	"jiffymon/internal/store"
)

// This file writes parts, and keeps the history from filling its cap or the disk.

const (
	// yieldFor is how long nothing is written after the ledger has asked for room.
	yieldFor = time.Minute
	// maxYield is what the history gives up to the ledger at a time: twice what may wait for the disk.
	maxYield = 64 << 20
	// The history does not grow while less than a twentieth of the disk, or maxReserve, is free.
	reserveShare = 20
	maxReserve   = 1 << 30
	// lineOverhead is more than a line and a segment's header add to a part's data.
	lineOverhead = 512
)

var (
	errYielding = errors.New("the ledger needs the room")
	errRemoved  = errors.New("its files were removed")
	errNoRoom   = errors.New("there is no room for it under the cap or on the disk")
)

// A tierLog is the log of one tier.
type tierLog struct {
	opts    store.Options
	log     *store.Log[part] // nil until it could be opened
	last    part             // that was written, without its data
	ceiling int64            // its size when the disk became nearly full, or 0
	latest  int64            // the time of the log's last frame, or 0
}

func (t *tierLog) open() error {
	if t.log != nil && !t.log.Moved() {
		t.log.ForgetDeleted()
		return nil
	}
	t.close()
	log, err := store.Open(partFormat(), t.opts)
	if err != nil {
		return err
	}
	log.DiscountGaps()
	t.log, t.last, t.latest = log, part{}, 0
	const searched = 64 // lines from the end, of which some may be damaged
	return log.After(max(log.Next(), searched)-searched, func(p part) bool {
		t.latest = p.to
		return true
	})
}

func (t *tierLog) close() {
	if t.log != nil {
		t.log.Close()
	}
	t.log = nil
}

func (t *tierLog) bytes() int64 {
	if t.log == nil {
		return 0
	}
	return t.log.Size()
}

// allowance returns how large the log may be. On a disk that is nearly full, new
// history takes the place of old.
func (t *tierLog) allowance(spare int64) int64 {
	if spare > 0 {
		t.ceiling = 0
		return min(t.opts.MaxBytes, t.bytes()+spare)
	}
	t.ceiling = cmp.Or(t.ceiling, t.bytes())
	return t.ceiling
}

// append writes a part, if it fits within maxBytes once older segments are removed.
// Only a chunk's first part starts a segment.
func (t *tierLog) append(p part, maxBytes int64) error {
	write := t.log.Continue
	if p.index == 0 {
		if p.before, write = t.latest, t.log.Append; p.from < t.latest || t.latest == 0 {
			t.log.Cut() // so that times never fall within a segment
		}
		if err := t.log.Prune(); err != nil {
			return err
		}
	}
	room := maxBytes - int64(len(p.data)) - lineOverhead
	if err := t.log.Trim(room); err != nil {
		return err
	}
	if t.log.Size() > room && p.index == 0 && room > 0 {
		if err := t.log.RemoveOldest(); err != nil { // the only one left
			return err
		}
	}
	if t.log.Size() > room {
		return errNoRoom
	}
	_, refused, err := write([]part{p})
	if err = cmp.Or(err, refused[0]); err == nil {
		p.data = nil
		t.last, t.latest = p, p.to
	}
	return err
}

// disk is the state of the goroutine that writes. Any goroutine may read its counters.
type disk struct {
	dir    string
	logger *slog.Logger
	tracks []*track // in the order in which they give up their segments

	yieldUntil    time.Time
	yielded       int64 // bytes, since the disk became full
	failing       bool
	size, dropped atomic.Int64
}

func (d *disk) close() {
	for _, t := range d.tracks {
		t.close()
	}
}

func (d *disk) drop(t *track) {
	d.dropped.Add(1)
	t.broken.Store(true)
}

func (d *disk) write(t *track, p part) {
	defer d.measure()
	err := errYielding
	if time.Now().After(d.yieldUntil) {
		err = t.open()
	}
	if err == nil && p.index > 0 && t.log.Size() == 0 {
		err = errRemoved
	}
	if err == nil && p.index > 0 && !p.follows(&t.last) {
		d.dropped.Add(1) // the loss of the earlier part has asked for a new chunk
		return
	}
	if err == nil {
		err = t.append(p, t.allowance(d.spare()))
	}
	switch {
	case err != nil && !d.failing:
		d.logger.Error("cannot write the history, which will have a gap", "dir", d.dir, "error", err)
	case err == nil && d.failing:
		d.logger.Info("writing the history again", "dir", d.dir)
	}
	if d.failing = err != nil; d.failing {
		d.drop(t)
	}
}

// spare returns the bytes by which the history may grow before the disk is nearly full.
func (d *disk) spare() int64 {
	usage, err := diskinfo.Usage(d.dir)
	if err != nil || usage.Total == 0 {
		return maxReserve // the write will tell
	}
	return max(0, int64(usage.Free)-int64(min(usage.Total/reserveShare, maxReserve)))
}

// makeRoom removes one segment. The ledger asks again each second while it cannot write.
// If another program takes all that is freed, that must not cost the whole history.
func (d *disk) makeRoom() {
	defer d.measure()
	if time.Since(d.yieldUntil) > time.Hour {
		d.yielded = 0
	}
	d.yieldUntil = time.Now().Add(yieldFor)
	// The newest segment of each tier goes last, since it may hold what filled the disk.
	for _, kept := range []int{1, 0} {
		for _, t := range d.tracks {
			if before := t.bytes(); d.yielded < maxYield && before > 0 && t.log.Segments() > kept && t.log.RemoveOldest() == nil {
				t.ceiling, d.yielded = 0, d.yielded+before-t.bytes()
				d.logger.Warn("the disk is full: the oldest history was removed to make room for records", "dir", d.dir)
				return
			}
		}
	}
}

func (d *disk) measure() {
	var size int64
	for _, t := range d.tracks {
		size += t.bytes()
	}
	d.size.Store(size)
}

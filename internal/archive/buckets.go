package archive

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/bbolt"

	"jiffymon/internal/usage"
)

// The buckets of the database. Numbers are big-endian, and have 8 bytes.
var (
	metaBucket  = []byte("meta")  // has the version
	nodesBucket = []byte("nodes") // name → a Node in JSON
	runsBucket  = []byte("runs")  // an agent's run → its last seq and day
	keysBucket  = []byte("keys")  // a usage.Key → its id, first day and last day
	daysBucket  = []byte("days")  // has a bucket for each day: a key's id → its summary
)

// keysAtOnce is how many a transaction reads. A slow client then holds none open.
const keysAtOnce = 128

func pack(numbers ...uint64) (data []byte) {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return data
}

// nth returns one of the numbers that were packed, or 0 if there are fewer.
func nth(data []byte, n int) uint64 {
	if len(data) < 8*(n+1) {
		return 0
	}
	return binary.BigEndian.Uint64(data[8*n:])
}

func prepare(tx *bbolt.Tx) error {
	for _, name := range [][]byte{metaBucket, nodesBucket, runsBucket, keysBucket, daysBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	meta, key := tx.Bucket(metaBucket), []byte("version")
	if version, _ := strconv.Atoi(string(meta.Get(key))); version > usage.Version {
		return fmt.Errorf("written by a newer jiffymon (format version %d; this release reads up to %d)", version, usage.Version)
	}
	return meta.Put(key, []byte(strconv.Itoa(usage.Version)))
}

func firstKeptDay() uint64 { return uint64(usage.DayOf(time.Now().Add(-usage.MaxAge))) }

func write(tx *bbolt.Tx, uploads []*usage.Upload, gone []string) error {
	nodes, runs, today := tx.Bucket(nodesBucket), tx.Bucket(runsBucket), uint64(usage.DayOf(time.Now()))
	first := max(firstKeptDay(), nth(tx.Bucket(metaBucket).Get(firstDayKey), 0))
	add := func(e *usage.Entry) error {
		if uint64(e.Day) < first {
			return nil
		}
		e.Last = min(e.Last, time.Now().Unix()) // the node's clock may be ahead
		return merge(tx, e, min(uint64(e.Day), today))
	}
	for _, u := range uploads {
		for _, b := range u.Batches {
			if b.Seq <= nth(runs.Get([]byte(b.Run)), 0) {
				continue
			}
			if err := cmp.Or(usage.ParseEntries(b.Entries, add), runs.Put([]byte(b.Run), pack(b.Seq, today))); err != nil {
				return err
			}
		}
		last := u.Batches[len(u.Batches)-1]
		node, err := json.Marshal(Node{last.Position, last.Time})
		if err = cmp.Or(err, nodes.Put([]byte(u.Node), node)); err != nil {
			return err
		}
	}
	for _, name := range gone {
		if err := nodes.Delete([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

func merge(tx *bbolt.Tx, e *usage.Entry, day uint64) (err error) {
	keys, key := tx.Bucket(keysBucket), e.Bytes()
	known := keys.Get(key)
	id, first, last := nth(known, 0), cmp.Or(nth(known, 1), day), nth(known, 2)
	if id == 0 {
		id, err = keys.NextSequence()
	}
	if err == nil && (day < first || day > last) {
		err = keys.Put(key, pack(id, min(first, day), max(last, day)))
	}
	summaries, bucketErr := tx.Bucket(daysBucket).CreateBucketIfNotExists(pack(day))
	if err = cmp.Or(err, bucketErr); err != nil {
		return err
	}
	var sum usage.Summary
	if stored := summaries.Get(pack(id)); stored != nil {
		if sum, err = usage.ParseSummary(stored); err != nil {
			return err
		}
	}
	sum.Add(&e.Summary)
	summaries.FillPercent = 0.75 // ids mostly rise, and summaries grow through the day
	return summaries.Put(pack(id), sum.Append(make([]byte, 0, 256)))
}

// firstDayKey has the day after the last that was removed. A day is whole or absent.
var firstDayKey = []byte("first day")

// prune removes the oldest day if it is past its age or the archive is too large, but never today.
func (a *Archive) prune() error {
	var oldest uint64
	due, free := false, int64(a.db.Stats().FreeAlloc)
	err := a.db.View(func(tx *bbolt.Tx) error {
		day, _ := tx.Bucket(daysBucket).Cursor().First()
		oldest = nth(day, 0)
		due = day != nil && (oldest < firstKeptDay() || tx.Size()-free > a.opts.MaxBytes && oldest < uint64(usage.DayOf(time.Now())))
		return nil
	})
	if err != nil || !due {
		return err
	}
	return a.db.Update(func(tx *bbolt.Tx) error {
		return cmp.Or(tx.Bucket(daysBucket).DeleteBucket(pack(oldest)), tx.Bucket(metaBucket).Put(firstDayKey, pack(oldest+1)),
			deleteUpTo(tx.Bucket(keysBucket), 2, oldest), deleteUpTo(tx.Bucket(runsBucket), 1, oldest))
	})
}

// deleteUpTo removes the values whose nth number is a day no later than last.
func deleteUpTo(bucket *bbolt.Bucket, n int, last uint64) error {
	cursor := bucket.Cursor()
	for key, value := cursor.First(); key != nil; {
		if nth(value, n) > last {
			key, value = cursor.Next()
			continue
		}
		key = bytes.Clone(key)
		if err := cursor.Delete(); err != nil {
			return err
		}
		key, value = cursor.Seek(key) // Next may skip one after a deletion
	}
	return nil
}

// Read implements [usage.Source]. It moves the bounds of q back to midnight in UTC.
func (a *Archive) Read(q usage.Query, visit func(*usage.Entry) error) (usage.Coverage, error) {
	coverage, first, end := usage.Coverage{Hub: true}, uint64(usage.DayOf(q.Since)), uint64(usage.DayOf(time.Now())+1)
	if !q.Until.IsZero() {
		end = uint64(usage.DayOf(q.Until))
		coverage.Until = usage.StartOf(int(end))
	}
	for next := []byte{0}; next != nil; {
		var entries []*usage.Entry
		err := guarded(func() error {
			return a.db.View(func(tx *bbolt.Tx) (err error) {
				oldest, _ := tx.Bucket(daysBucket).Cursor().First()
				first = max(first, nth(oldest, 0))
				entries, next, err = read(tx, next, first, end)
				return err
			})
		})
		for _, e := range entries {
			if err == nil {
				err = visit(e)
			}
		}
		if err != nil {
			return coverage, err
		}
	}
	if first > 0 {
		coverage.Since = usage.StartOf(int(first))
	}
	return coverage, nil
}

// read returns the entries of some keys from one on, and the key that follows them.
func read(tx *bbolt.Tx, from []byte, first, end uint64) (entries []*usage.Entry, next []byte, _ error) {
	cursor, days := tx.Bucket(keysBucket).Cursor(), map[uint64]*bbolt.Bucket{}
	next, known := cursor.Seek(from)
	for n := 0; next != nil && n < keysAtOnce; n++ {
		key, err := usage.ParseKey(next)
		for day := max(first, nth(known, 1)); day < min(end, nth(known, 2)+1) && err == nil; day++ {
			if days[day] == nil {
				days[day] = tx.Bucket(daysBucket).Bucket(pack(day))
			}
			if days[day] == nil {
				continue
			}
			if stored := days[day].Get(known[:8]); stored != nil {
				e := &usage.Entry{Key: key, Day: int(day)}
				e.Summary, err = usage.ParseSummary(stored)
				entries = append(entries, e)
			}
		}
		if err != nil {
			return nil, nil, err
		}
		next, known = cursor.Next()
	}
	return entries, bytes.Clone(next), nil
}

package usage

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"jiffymon/internal/store"
	"jiffymon/metric"
)

const (
	// Version is that of an agent's log, of what it sends to hubs, and of a hub's archive.
	Version = 1
	// MaxAge is how long agents and hubs keep summaries: two whole months.
	MaxAge = 65 * 24 * time.Hour

	dirName     = "usage"
	maxLogBytes = 128 << 20
	// batchBytes is the size of entries at which a batch is full.
	batchBytes   = 128 << 10
	maxLineBytes = 256 << 10
)

// A Position tells a batch from every other, even if a state directory is copied or set back.
type Position struct {
	Seq uint64 `json:"seq"`
	Run string `json:"run"` // new at each start of an agent
}

// A Batch holds the entries that an agent made at one time. No other batch covers the
// same moments of the same containers.
type Batch struct {
	Position
	From    time.Time `json:"from"` // when the last batch was made, or the agent started
	Time    time.Time `json:"time"`
	Entries []byte    `json:"entries"` // for [ParseEntries]
}

func batchFormat() *store.Format[Batch] {
	return &store.Format[Batch]{
		Name: "jiffymon-usage", Version: Version, FilePrefix: "usage", MaxLineBytes: maxLineBytes,
		Encode: func(b Batch, seq uint64) ([]byte, error) {
			b.Seq = seq
			return json.Marshal(b)
		},
		Decode: func(line []byte, seq uint64) (b Batch, ok bool) {
			return b, json.Unmarshal(line, &b) == nil && b.Seq == seq
		},
	}
}

// Batches calls visit with each of an agent's, oldest first, until that returns false.
type Batches func(visit func(Batch) bool) error

// NoBatches is for a node that has only records.
func NoBatches(func(Batch) bool) error { return nil }

// Records calls visit with each record of a ledger, oldest first, until that returns an error.
type Records = func(visit func(*metric.Record) error) error

// InDir returns the batches of a state directory. It changes nothing and takes no lock.
func InDir(stateDir string, log *slog.Logger) Batches {
	return func(visit func(Batch) bool) error {
		view, err := store.OpenView(filepath.Join(stateDir, dirName), batchFormat(), log)
		if errors.Is(err, store.ErrNoLog) || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer view.Close()
		return view.Read(0, view.Len(), visit)
	}
}

// OfNode returns the source of one node. Its records stand in for the time before its batches.
func OfNode(batches Batches, records Records) Source {
	return func(q Query, visit func(*Entry) error) (Coverage, error) {
		var book Book
		var first time.Time
		var failure error
		err := batches(func(b Batch) bool {
			if first.IsZero() {
				first = b.From
			}
			if q.Includes(b.Time) {
				failure = ParseEntries(b.Entries, book.Add)
			}
			return failure == nil
		})
		if err = errors.Join(err, failure); err == nil && (first.IsZero() || first.After(q.Since)) {
			err = book.addRecords(records, q, first)
		}
		if err == nil {
			err = book.Each(visit)
		}
		return Coverage{Nodes: 1}, err
	}
}

var errEnough = errors.New("enough")

func (b *Book) addRecords(records Records, q Query, before time.Time) error {
	t := newTally(time.Time{})
	var failure error
	err := records(func(rec *metric.Record) error {
		switch {
		case !before.IsZero() && rec.End.After(before.Add(longestPart)): // records are about in the order of their ends
			return errEnough
		case q.Includes(rec.End) && (before.IsZero() || rec.End.Before(before)):
			t.finish(rec, func(e *Entry) { failure = b.Add(e) })
		}
		return failure
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

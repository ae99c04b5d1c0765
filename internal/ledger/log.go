package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"jiffymon/internal/store"
	"jiffymon/metric"
)

const (
	version      = 1 // of the segments and the checkpoint; see doc.go
	maxLineBytes = 256 << 10
)

type recordLog = store.Log[metric.Record]

func recordFormat() *store.Format[metric.Record] {
	return &store.Format[metric.Record]{
		Name: "jiffymon-ledger", Version: version, FilePrefix: "finished", MaxLineBytes: maxLineBytes,
		Encode: func(rec metric.Record, seq uint64) ([]byte, error) {
			rec.Seq = seq
			return rec.MarshalJSON()
		},
		Decode: func(line []byte, seq uint64) (rec metric.Record, ok bool) {
			ok = rec.UnmarshalJSON(line) == nil && rec.Seq == seq
			return rec, ok
		},
	}
}

// Read calls visit with each record in a state directory, oldest first, until
// visit returns an error. It changes nothing and takes no lock, so an agent may
// be running there. Damaged records are skipped with a warning.
func Read(dir string, log *slog.Logger, visit func(*metric.Record) error) error {
	view, err := store.OpenView(dir, recordFormat(), log)
	if errors.Is(err, store.ErrNoLog) {
		return errors.New("it holds no ledger")
	} else if err != nil {
		return err
	}
	defer view.Close()
	var visitErr error
	err = view.Read(0, view.Len(), func(rec metric.Record) bool {
		visitErr = visit(&rec)
		return visitErr == nil
	})
	return cmp.Or(err, visitErr)
}

// openLog opens the directory that is now at the ledger's path, in place of any
// that was open. It returns the state in the checkpoint, if that is intact.
func (l *Ledger) openLog() (state []byte, err error) {
	o := &l.opts
	log, err := store.Open(recordFormat(), store.Options{
		Dir: o.Dir, MaxBytes: o.MaxBytes, MaxAge: o.MaxAge, SegmentBytes: o.segmentBytes, Logger: o.Logger,
	})
	if err != nil {
		return nil, err
	}
	var header checkpointHeader
	file, err := log.ReadFile(checkpointName, o.MaxCheckpointBytes)
	if err == nil {
		header, state, err = parseCheckpoint(file)
	}
	if errors.Is(err, store.ErrNewer) {
		log.Close()
		return nil, fmt.Errorf("%s: %w", checkpointName, err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		o.Logger.Warn("starting without the checkpoint", "file", filepath.Join(o.Dir, checkpointName), "error", err)
	}
	log.SkipTo(header.Next) // segments may have been removed by hand

	if old := l.log.Load(); old != nil {
		o.Logger.Warn("the state directory was removed or replaced; going on in the new one", "dir", o.Dir)
		log.SkipTo(old.Next())
		defer old.Close()
	} else if state != nil {
		l.recent = recent{header.Since, header.Since, time.Now()}
	} else {
		l.recent = recent{log.Next(), log.Next(), time.Now()}
	}
	l.log.Store(log)
	return state, nil
}

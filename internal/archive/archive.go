// Package archive is a hub's store of what each workload used on each day. It merges
// the batches of all nodes, and takes each batch once however often it is sent. It
// touches one file, a bbolt database.
//
// Uploads wait in memory and are written together. The position of each node is written
// with them, so after a crash the nodes send again exactly what was lost.
package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"jiffymon/internal/task"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

const (
	fileName = "usage.db"
	// DefaultMaxBytes holds two months of 50,000 workloads.
	DefaultMaxBytes = 2 << 30
	// maxTemporaryBytes is for a hub with no directory, whose file may be in memory.
	maxTemporaryBytes = 64 << 20
	// maxQueuedBytes of entries make a transaction of some 25 MiB at most.
	maxQueuedBytes = 1 << 20
	// maxNodes counts those that have gone too. The one that went first is forgotten.
	maxNodes = 1 << 15
)

// ErrBusy is the error for an upload that comes while too many wait.
var ErrBusy = errors.New("too many summaries wait to be written")

// Options configure [Open].
type Options struct {
	// Dir is created if need be. Without one, the archive is a temporary file with no name.
	Dir      string
	MaxBytes int64 // above which the oldest days go
	Logger   *slog.Logger
}

// An Archive is safe for concurrent use.
type Archive struct {
	opts Options
	db   *bbolt.DB
	wake chan struct{}

	mu          sync.Mutex
	nodes       map[string]Node
	queue       []*usage.Upload
	queuedBytes int
}

// A Node is how far one has got.
type Node struct {
	usage.Position
	Time time.Time `json:"time"` // of that batch
}

// Open locks the archive, and reads which nodes it knows.
func Open(opts Options) (_ *Archive, err error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	path := filepath.Join(opts.Dir, fileName)
	if opts.Dir != "" {
		err = os.MkdirAll(opts.Dir, 0o750)
	} else {
		var dir string
		dir, err = os.MkdirTemp("", "jiffymon-hub-")
		defer os.RemoveAll(dir) // the open file outlasts its name
		path, opts.MaxBytes = filepath.Join(dir, fileName), min(opts.MaxBytes, maxTemporaryBytes)
	}
	if err != nil {
		return nil, err
	}
	a := &Archive{opts: opts, wake: make(chan struct{}, 1), nodes: map[string]Node{}}
	err = guarded(func() (err error) {
		if a.db, err = bbolt.Open(path, 0o640, &bbolt.Options{Timeout: time.Second, NoSync: opts.Dir == "", FreelistType: bbolt.FreelistMapType}); err != nil {
			return err
		}
		return a.db.Update(a.load)
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s: another hub is using it", path)
	case errors.Is(err, errDamaged), errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, fmt.Errorf("%s: %w; move it away, and the agents will send again what they have", path, err)
	case err != nil:
		if a.db != nil {
			a.db.Close()
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

var errDamaged = errors.New("the file is damaged")

// guarded turns into an error the panic with which bbolt meets a damaged page.
func guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w (%v)", errDamaged, cause)
		}
	}()
	return work()
}

func (a *Archive) load(tx *bbolt.Tx) error {
	if err := prepare(tx); err != nil {
		return err
	}
	return tx.Bucket(nodesBucket).ForEach(func(name, value []byte) error {
		var n Node
		err := json.Unmarshal(value, &n)
		a.nodes[string(name)] = n
		return err
	})
}

// Close unlocks the archive. Run must have returned.
func (a *Archive) Close() error { return a.db.Close() }

// Position returns the last batch that was taken from a node, and whether there is room for more.
func (a *Archive) Position(node string) (_ usage.Position, hasRoom bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.nodes[node].Position, a.queuedBytes < maxQueuedBytes
}

// Nodes returns every node that has sent a batch.
func (a *Archive) Nodes() map[string]Node {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.nodes)
}

// Add checks an upload and queues it. With an error it takes none of it.
func (a *Archive) Add(u *usage.Upload) error {
	if u.Version != usage.Version {
		return fmt.Errorf("version is %d: want %d", u.Version, usage.Version)
	} else if u.Node == "" || !metric.Printable(u.Node) || len(u.Batches) == 0 {
		return errors.New("a printable node and some batches are required")
	}
	bytes := 0
	for _, b := range u.Batches {
		if b.Seq == 0 || b.Run == "" || len(b.Run) > 64 || !metric.Printable(b.Run) {
			return errors.New("each batch needs a seq, and a run of at most 64 printable bytes")
		} else if err := usage.ParseEntries(b.Entries, func(*usage.Entry) error { return nil }); err != nil {
			return fmt.Errorf("batch %d: %w", b.Seq, err)
		}
		bytes += len(b.Entries) + 256
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queuedBytes >= maxQueuedBytes {
		return ErrBusy
	}
	last := u.Batches[len(u.Batches)-1]
	a.nodes[u.Node] = Node{last.Position, last.Time}
	if a.queue, a.queuedBytes = append(a.queue, u), a.queuedBytes+bytes; a.queuedBytes >= maxQueuedBytes {
		task.Wake(a.wake)
	}
	return nil
}

// Run writes what is queued until ctx ends, and then once more.
func (a *Archive) Run(ctx context.Context) {
	for failing := false; ; {
		stopping, began := ctx.Err() != nil, time.Now()
		err := a.Commit()
		if err != nil && !failing {
			a.opts.Logger.Error("cannot write the summaries of workloads; the agents keep them meanwhile", "error", err)
		} else if err == nil && failing {
			a.opts.Logger.Info("writing the summaries of workloads again")
		}
		if failing = err != nil; stopping {
			return
		}
		// A full queue gets a third of the time. Otherwise few writes spare the disk.
		took := time.Since(began)
		task.Sleep(ctx, 2*took)
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-time.After(min(max(30*took, time.Second/2), 10*time.Second)):
		}
	}
}

// Commit writes what is queued. It is for one goroutine at a time.
func (a *Archive) Commit() error {
	a.mu.Lock()
	uploads, bytes, gone := a.queue, a.queuedBytes, a.forgetNodes()
	a.mu.Unlock()
	if len(uploads)+len(gone) == 0 {
		return nil
	}
	err := guarded(func() error {
		// Making room comes first and stands by itself, since the disk may be full.
		if err := a.prune(); err != nil {
			return err
		}
		return a.db.Update(func(tx *bbolt.Tx) error { return write(tx, uploads, gone) })
	})
	if err == nil {
		a.mu.Lock()
		a.queue, a.queuedBytes = append([]*usage.Upload(nil), a.queue[len(uploads):]...), a.queuedBytes-bytes
		a.mu.Unlock()
	}
	return err
}

// forgetNodes makes room among the nodes, and returns those that had to go.
func (a *Archive) forgetNodes() (gone []string) {
	for age := usage.MaxAge; len(a.nodes) > maxNodes; age /= 2 {
		maps.DeleteFunc(a.nodes, func(name string, n Node) bool {
			old := age == 0 || time.Since(n.Time).Abs() > age
			if old {
				gone = append(gone, name)
			}
			return old
		})
	}
	return gone
}

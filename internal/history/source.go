package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net/url"
	"os"
	"time"

	"jiffymon/internal/store"
)

// ErrNone is the error for a state directory or an agent that has no history.
var ErrNone = errors.New("it holds no history")

// A Resolution says which of the stored figures to read.
type Resolution string

// The resolutions.
const (
	Finest Resolution = "finest" // every sample, and before the oldest of those, each minute's means
	Means  Resolution = "mean"   // each minute's means
	Peaks  Resolution = "max"    // each minute's maxima
)

// Resolutions lists them.
func Resolutions() []Resolution { return []Resolution{Finest, Means, Peaks} }

// A Query asks for the snapshots from Since to Until, both included. A zero time is no bound.
type Query struct {
	Since, Until time.Time
	Resolution   Resolution // the default is Finest
}

func (q Query) bounds() (since, until int64) {
	nanos := func(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) } // unlike UnixNano, it saturates
	if q.Until.IsZero() {
		return nanos(q.Since), math.MaxInt64
	}
	return nanos(q.Since), nanos(q.Until)
}

func (q Query) byMinute() bool { return q.Resolution == Means || q.Resolution == Peaks }

// A Source is a place that has history: a [Dir], a [File] or a [Remote].
type Source interface {
	// parts calls visit with those that q needs, in the order in which they were recorded.
	// It may give others too.
	parts(ctx context.Context, q Query, visit func(part) error) error
}

// selectParts calls visit with the parts that are in a query's range, and with
// the earlier ones of their chunks. It leaves out what damage has made unreadable.
func selectParts(ctx context.Context, source Source, q Query, visit func(part) error) error {
	const maxHeldBytes = 128 << 20 // more than a chunk has
	since, until := q.bounds()
	var last part // the newest that can be read
	var held []part
	heldBytes := 0
	return source.parts(ctx, q, func(p part) error {
		if p.index == 0 {
			held, heldBytes = nil, 0
		} else if !p.follows(&last) || heldBytes > maxHeldBytes {
			return ctx.Err()
		}
		if last = p; p.from > until {
			return ctx.Err()
		}
		if p.to < since {
			p.data = bytes.Clone(p.data)
			held, heldBytes = append(held, p), heldBytes+len(p.data)+128
			return ctx.Err()
		}
		for _, wanted := range append(held, p) {
			if err := cmp.Or(ctx.Err(), visit(wanted)); err != nil {
				return err
			}
		}
		held = nil
		return nil
	})
}

// Dir is the history in a state directory. An agent may be running there.
type Dir struct {
	Path   string
	Logger *slog.Logger
}

func (d Dir) parts(_ context.Context, q Query, visit func(part) error) error {
	samples, err := d.open(sampleTier)
	if err != nil {
		return err
	}
	defer samples.close()
	minutes, err := d.open(minuteTier)
	if err != nil {
		return err
	}
	defer minutes.close()
	if samples.view == nil && minutes.view == nil {
		return ErrNone
	}
	since, until := q.bounds()
	if q.byMinute() {
		return minutes.read(since, until, visit)
	}
	oldest := int64(math.MaxInt64)
	for i := range samples.len() {
		if first := samples.first(i); first != nil {
			oldest = first.from
			break
		}
	}
	if since < oldest {
		err = minutes.read(since, min(until, oldest-1), func(p part) error {
			if p.to >= oldest || samples.covers(p.to) {
				return nil
			}
			return visit(p)
		})
	}
	if err != nil {
		return err
	}
	return samples.read(since, until, visit)
}

// A tierView is the segments of one tier. Within a segment, times never fall.
type tierView struct {
	view   *store.View[part] // nil if there are none
	firsts map[int]*part
	logger *slog.Logger
}

func (d Dir) open(t tier) (*tierView, error) {
	view, err := store.OpenView(t.dir(d.Path), partFormat(), d.Logger)
	if err != nil && !errors.Is(err, store.ErrNoLog) && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &tierView{view, map[int]*part{}, d.Logger}, nil
}

func (t *tierView) close() {
	if t.view != nil {
		t.view.Close()
	}
}

func (t *tierView) len() int {
	if t.view == nil {
		return 0
	}
	return t.view.Len()
}

// first returns a segment's first part without its data, or nil if it has none that can be read.
func (t *tierView) first(segment int) *part {
	first, known := t.firsts[segment]
	if !known && segment < t.len() {
		_ = t.view.Read(segment, segment+1, func(p part) bool { // an error comes again when the segment is read
			p.data, first = nil, &p
			return false
		})
		t.firsts[segment] = first
	}
	return first
}

// covers reports whether a time is within a segment that is known to have ended, or in the
// last. It is for times before the first segment's, which a clock that was set back gives.
func (t *tierView) covers(at int64) bool {
	for i := range t.len() {
		if first, next := t.first(i), t.first(i+1); first != nil && first.from <= at && (i == t.len()-1 || next != nil && at <= next.before) {
			return true
		}
	}
	return false
}

// read calls visit with the parts of the segments that may have times in a range.
func (t *tierView) read(since, until int64, visit func(part) error) error {
	for i := range t.len() {
		if next := t.first(i + 1); next != nil && next.before != 0 && next.before < since {
			continue
		}
		var visitErr error
		err := t.view.Read(i, i+1, func(p part) bool {
			if p.from <= until {
				visitErr = visit(p)
			}
			return p.from <= until && visitErr == nil
		})
		if visitErr != nil {
			return visitErr
		} else if err != nil {
			t.logger.Warn("skipping the rest of a file of the history", "error", err)
		}
	}
	return nil
}

// File is a history that [Pack] wrote to a file.
type File struct {
	Path   string
	Logger *slog.Logger
}

func (f File) parts(_ context.Context, _ Query, visit func(part) error) error {
	file, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	damaged, err := readPack(file, visit)
	if damaged > 0 {
		f.Logger.Warn("skipping damaged records", "file", f.Path, "lines", damaged)
	}
	if errors.Is(err, errCutShort) {
		f.Logger.Warn("the file was cut short, and its end is missing", "file", f.Path)
		return nil
	}
	return err
}

// Remote is the history of a running agent. The function returns the body of
// an answer of the agent's JSON API.
type Remote func(ctx context.Context, route string, parameters url.Values) (io.ReadCloser, error)

// parts resumes an answer that breaks off. The agent drops a client that stops reading,
// as one does whose output goes to a pager.
func (open Remote) parts(ctx context.Context, q Query, visit func(part) error) error {
	var last part
	for {
		var visitErr error
		resumed := last
		skipping := resumed.tier != ""
		err := open.fetch(ctx, q, func(p part) error {
			if skipping {
				skipping = p.tier != resumed.tier || p.chunk != resumed.chunk || p.index != resumed.index
				return nil
			}
			last, visitErr = p, visit(p)
			return visitErr
		})
		if err == nil && skipping {
			return errCutShort
		} else if err == nil || errors.Is(err, errDamaged) || visitErr != nil || last.chunk == resumed.chunk && last.index == resumed.index {
			return err
		}
		q.Since = time.Unix(0, last.to)
	}
}

func (open Remote) fetch(ctx context.Context, q Query, visit func(part) error) error {
	since, until := q.bounds()
	body, err := open(ctx, "history/pack", url.Values{
		"resolution": {string(cmp.Or(q.Resolution, Finest))},
		"since":      {time.Unix(0, since).UTC().Format(time.RFC3339Nano)},
		"until":      {time.Unix(0, until).UTC().Format(time.RFC3339Nano)},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	damaged, err := readPack(body, visit)
	if err == nil && damaged > 0 {
		return errDamaged
	}
	return err
}

var (
	errCutShort = errors.New("the history was cut short")
	errDamaged  = errors.New("the answer was damaged on its way")
)

func readPack(in io.Reader, visit func(part) error) (damaged int, err error) {
	stopped := errCutShort
	damaged, err = partFormat().ReadStream(in, func(p part) bool {
		if p.tier == endOfPack {
			stopped = nil
			return false
		}
		if err := visit(p); err != nil {
			stopped = err
			return false
		}
		return true
	})
	if errors.Is(err, store.ErrOtherFormat) {
		err = errors.New("it is not what `jiffymon history --pack` writes; if it is compressed or an archive, unpack it first")
	}
	return damaged, cmp.Or(err, stopped)
}

// Pack writes the chunks that a query needs, as they are stored. It returns the
// times of the first and the last snapshot in them, which are zero if there is none.
func Pack(ctx context.Context, w io.Writer, source Source, q Query) (first, last time.Time, err error) {
	out := partFormat().NewStreamWriter(w)
	err = selectParts(ctx, source, q, func(p part) error {
		if last = time.Unix(0, p.to); first.IsZero() {
			first = time.Unix(0, p.from)
		}
		return out.Write(p)
	})
	if err != nil {
		return first, last, err
	}
	return first, last, out.Write(part{tier: endOfPack})
}

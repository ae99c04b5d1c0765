package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"
)

// ErrNoLog is the error of [OpenView] for a directory with no segments.
var ErrNoLog = errors.New("no segments")

// A segment is one file of records.
type segment struct {
	name    string
	base    uint64 // its records have this seq or a higher one
	size    int64  // the bytes that readers may see
	written time.Time
}

func (f *Format[T]) fileName(base uint64) string {
	return fmt.Sprintf("%s-%016d.jsonl", f.FilePrefix, base)
}

// A reader reads the segments in a directory. It is safe for concurrent use.
type reader[T any] struct {
	format *Format[T]
	dir    *os.Root // no symbolic link leads out of it
	logger *slog.Logger
	warned sync.Map // the bases of the segments whose damage has been logged
}

// A View is the segments that a directory had at one moment. It changes nothing and
// takes no lock, so a [Log] may be open there. Damaged records are skipped with a warning.
type View[T any] struct {
	reader[T]
	segments []segment
}

// OpenView lists the segments in a directory.
func OpenView[T any](dir string, format *Format[T], logger *slog.Logger) (*View[T], error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	v := &View[T]{reader: reader[T]{format: format, dir: root, logger: logger}}
	if v.segments, err = v.list(); len(v.segments) == 0 {
		v.Close()
		return nil, cmp.Or(err, ErrNoLog)
	}
	return v, nil
}

// Close closes the directory.
func (v *View[T]) Close() { v.dir.Close() }

// Len returns the number of segments.
func (v *View[T]) Len() int { return len(v.segments) }

// Read calls visit with each record of the segments from first to before end, until
// visit returns false.
func (v *View[T]) Read(first, end int, visit func(T) bool) error {
	return v.records(v.segments[first:end], 0, visit)
}

// list returns the segments, oldest first. It fails if any has a newer format.
func (r *reader[T]) list() ([]segment, error) {
	entries, err := fs.ReadDir(r.dir.FS(), ".")
	if err != nil {
		return nil, err
	}
	var all []segment
	for _, entry := range entries {
		s := segment{name: entry.Name()}
		s.base, err = strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(s.name, r.format.FilePrefix+"-"), ".jsonl"), 10, 53)
		if err != nil || s.name != r.format.fileName(s.base) || !entry.Type().IsRegular() {
			continue
		}
		switch err := r.inspect(&s); {
		case err == nil:
			all = append(all, s)
		case !errors.Is(err, fs.ErrNotExist): // the writer may just have removed it
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return all, nil
}

// inspect fills in a segment's size and time, and checks its version.
func (r *reader[T]) inspect(s *segment) error {
	file, err := r.dir.Open(s.name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	s.size, s.written = info.Size(), info.ModTime()
	start, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil {
		return err
	}
	line, _, _ := bytes.Cut(start, []byte("\n"))
	_, err = ParseHeader(line, r.format.Name, r.format.Version, &Header{})
	return err
}

// records calls visit with each record whose seq is above after, until visit returns false.
func (r *reader[T]) records(segments []segment, after uint64, visit func(T) bool) error {
	later := sort.Search(len(segments), func(i int) bool { return segments[i].base > after+1 })
	for _, s := range segments[max(0, later-1):] {
		more := true
		err := r.scan(s, func(_ *os.File, lines *scanner[T]) { more = lines.decode(after, visit) })
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// scan calls read with a segment's file and a scanner over it, unless the segment
// has been removed. It logs a segment's damage once.
func (r *reader[T]) scan(s segment, read func(*os.File, *scanner[T])) error {
	file, err := r.dir.Open(s.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	lines := r.format.newScanner(io.LimitReader(file, s.size))
	if read(file, lines); lines.err != nil || lines.damaged == 0 && !lines.torn {
		return lines.err
	}
	_, warned := r.warned.LoadOrStore(s.base, true)
	path := filepath.Join(r.dir.Name(), s.name)
	if !warned && lines.damaged > 0 {
		r.logger.Warn("skipping damaged records", "file", path, "lines", lines.damaged)
	}
	if !warned && lines.torn {
		r.logger.Warn("skipping a torn last record", "file", path)
	}
	return nil
}

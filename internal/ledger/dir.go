package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"jiffymon/metric"
)

const (
	checkpointName = "checkpoint"
	scratchName    = "scratch.tmp"

	dirMode  = 0o750
	fileMode = 0o640
)

// A segment is one file of records.
type segment struct {
	base    uint64 // its records have this seq or a higher one
	size    int64  // the part that may be served
	written time.Time
}

func (s segment) name() string { return fmt.Sprintf("finished-%016d.jsonl", s.base) }

// A directory is a state directory. No link leads out of it.
type directory struct{ *os.Root }

func openDirectory(path string) (directory, error) {
	root, err := os.OpenRoot(path)
	return directory{root}, err
}

func (d directory) path(name string) string { return filepath.Join(d.Name(), name) }

// segments lists the segments, oldest first. It fails if any is too new.
func (d directory) segments() ([]segment, error) {
	entries, err := fs.ReadDir(d.FS(), ".")
	if err != nil {
		return nil, err
	}
	var all []segment
	for _, entry := range entries {
		var s segment
		s.base, err = strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), "finished-"), ".jsonl"), 10, 53)
		if err != nil || s.name() != entry.Name() || !entry.Type().IsRegular() {
			continue
		}
		switch err := d.inspect(&s); {
		case err == nil:
			all = append(all, s)
		case !errors.Is(err, fs.ErrNotExist): // an agent may just have removed it
			return nil, fmt.Errorf("%s: %w", s.name(), err)
		}
	}
	return all, nil
}

func (d directory) inspect(s *segment) error {
	file, err := d.Open(s.name())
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
	_, _, err = parseHeader(line, segmentFormat)
	return err
}

// scan hands read a scanner over a segment, and returns what it found wrong.
// A segment that has been removed is empty.
func (d directory) scan(s segment, read func(*scanner)) (damage, error) {
	file, err := d.Open(s.name())
	if errors.Is(err, fs.ErrNotExist) {
		return damage{}, nil
	} else if err != nil {
		return damage{}, err
	}
	defer file.Close()
	lines := newScanner(io.LimitReader(file, s.size))
	read(lines)
	return damage{d.path(s.name()), lines.damaged, lines.torn}, lines.err
}

// damage is what was skipped in a segment.
type damage struct {
	path  string
	lines int
	torn  bool
}

func (d damage) warn(log *slog.Logger) {
	if d.lines > 0 {
		log.Warn("skipping damaged records", "file", d.path, "lines", d.lines)
	}
	if d.torn {
		log.Warn("skipping a torn last record", "file", d.path)
	}
}

func (d directory) readCheckpoint(limit int64) (header, []byte, error) {
	info, err := d.Lstat(checkpointName)
	if err != nil {
		return header{}, nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return header{}, nil, fmt.Errorf("it is not a regular file of at most %d bytes", limit)
	}
	file, err := d.ReadFile(checkpointName)
	if err != nil {
		return header{}, nil, err
	}
	return parseCheckpoint(file)
}

// replace gives a file new content, in parts. After a crash it has all of it, or none.
func (d directory) replace(name string, content ...[]byte) error {
	_ = d.Remove(scratchName) // left by a crash; if it stays, the next line says so
	file, err := d.OpenFile(scratchName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	for _, part := range content {
		if err == nil {
			_, err = file.Write(part)
		}
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = d.Rename(scratchName, name)
	}
	if err != nil {
		_ = d.Remove(scratchName) // only to give the space back
		return err
	}
	return d.sync(".")
}

func (d directory) sync(name string) error {
	file, err := d.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// extend makes lines all that follows the served part of a segment, durably.
func (d directory) extend(s segment, lines []byte) error {
	file, err := d.OpenFile(s.name(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Size() < s.size:
		return fmt.Errorf("%s was cut short: %w", s.name(), fs.ErrNotExist)
	case info.Size() > s.size:
		err = file.Truncate(s.size)
	}
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(lines, s.size); err == nil {
		err = file.Sync()
	}
	if err != nil {
		// After a failed fsync the kernel may take the pages for written, so
		// they must be written anew. If this fails, the next attempt repeats it.
		_ = file.Truncate(s.size)
	}
	return err
}

// Read calls visit with each record in a state directory, oldest first, until
// that returns an error. It changes nothing and takes no lock, so an agent may
// be at work there. Records that are not intact are skipped with a warning.
func Read(dir string, log *slog.Logger, visit func(*metric.Record) error) error {
	d, err := openDirectory(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	segments, err := d.segments()
	if err != nil {
		return err
	}
	if len(segments) == 0 {
		return errors.New("it holds no ledger")
	}
	for _, s := range segments {
		var refusal error
		found, err := d.scan(s, func(lines *scanner) {
			for refusal == nil {
				rec, ok := lines.decode(0)
				if !ok {
					return
				}
				refusal = visit(&rec)
			}
		})
		if err = errors.Join(err, refusal); err != nil {
			return err
		}
		found.warn(log)
	}
	return nil
}

package report

import (
	"bufio"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// A spool stores batches of groups, compressed. It starts in memory, so a report
// on a ledger of the default size needs no disk, and moves to a temporary file
// when it outgrows its room.
type spool struct {
	room int64    // for bytes in memory
	dirs []string // to try for the file

	chunks [][]byte // all but the last are full
	file   *os.File
	size   int64
}

const chunkBytes = 64 << 10

// Write implements [io.Writer].
func (s *spool) Write(p []byte) (int, error) {
	if s.file == nil && s.size+int64(len(p)) > s.room {
		if err := s.moveToFile(); err != nil {
			return 0, err
		}
	}
	s.size += int64(len(p))
	if s.file != nil {
		return s.file.Write(p)
	}
	for rest := p; len(rest) > 0; {
		if len(s.chunks) == 0 || len(s.chunks[len(s.chunks)-1]) == chunkBytes {
			s.chunks = append(s.chunks, make([]byte, 0, chunkBytes))
		}
		last := &s.chunks[len(s.chunks)-1]
		n := min(len(rest), chunkBytes-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (s *spool) moveToFile() (err error) {
	s.file, err = createTemporary(s.dirs)
	for _, chunk := range s.chunks {
		if err == nil {
			_, err = s.file.Write(chunk)
		}
	}
	s.chunks = nil
	return err
}

// ReadAt implements [io.ReaderAt], for bytes that have been written.
func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	for n < len(p) {
		at := offset + int64(n)
		n += copy(p[n:], s.chunks[at/chunkBytes][at%chunkBytes:])
	}
	return n, nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // see createTemporary
	}
}

// createTemporary makes a file in the first directory that allows it. It unlinks
// the file at once, so that not even a kill leaves it behind.
func createTemporary(dirs []string) (*os.File, error) {
	var refusals []error
	for _, dir := range dirs {
		file, err := os.CreateTemp(dir, "jiffymon-report-*.tmp")
		if err == nil {
			_ = os.Remove(file.Name()) // Windows refuses, so close tries again
			return file, nil
		}
		refusals = append(refusals, err)
	}
	return nil, errors.Join(append([]error{ErrNoScratch}, refusals...)...)
}

// ErrNoScratch is the error for rows that fit neither in memory nor in a file.
var ErrNoScratch = errors.New("this many rows need a temporary file: set TMPDIR to a writable directory, or ask for fewer with --by or --since")

// write stores the groups that fill puts, as one batch.
func (s *spool) write(fill func(put func(*group) error) error) (batch, error) {
	start, out := s.size, bufio.NewWriter(s)
	packer, _ := flate.NewWriter(out, flate.BestSpeed) // the level is valid
	var encoded []byte
	err := fill(func(g *group) error {
		encoded = g.encode(encoded[:0])
		_, err := packer.Write(encoded)
		return err
	})
	err = cmp.Or(err, packer.Close(), out.Flush())
	return batch{offset: start, length: s.size - start}, err
}

// read returns a function that gives each group of a batch, and then nil.
func (s *spool) read(b batch) func() (*group, error) {
	in := bufio.NewReader(flate.NewReader(io.NewSectionReader(s, b.offset, b.length)))
	return func() (*group, error) {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return nil, nil
		}
		g := new(group)
		if err := g.decode(in); err != nil {
			return nil, fmt.Errorf("read the temporary file: %w", err)
		}
		return g, nil
	}
}

func (g *group) texts() [6]*string {
	return [...]*string{&g.name, &g.runtime, &g.namespace, &g.node, &g.queue, &g.title}
}

// encode appends the form of g in a spool: varints, and texts after their lengths.
func (g *group) encode(b []byte) []byte {
	for _, text := range g.texts() {
		b = append(binary.AppendUvarint(b, uint64(len(*text))), *text...)
	}
	for _, n := range [...]int{g.records, g.running, g.incomplete, g.unallocated, int(g.cpuDoubts), int(g.memoryDoubts)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for f, v := range g.values {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(g.known[f])), uint64(g.missing[f]))
		if reason, absent := v.Reason(); absent {
			b = binary.AppendUvarint(b, uint64(reason)+1)
		} else {
			number, _ := v.Float()
			b = binary.AppendUvarint(append(b, 0), math.Float64bits(number))
		}
	}
	return b
}

func (g *group) decode(in *bufio.Reader) (err error) {
	next := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(in)
		}
		return n
	}
	for _, text := range g.texts() {
		if b := make([]byte, next()); err == nil {
			_, err = io.ReadFull(in, b)
			*text = string(b)
		}
	}
	g.records, g.running, g.incomplete, g.unallocated = int(next()), int(next()), int(next()), int(next())
	g.cpuDoubts, g.memoryDoubts = usage.Doubts(next()), usage.Doubts(next())
	for f := range g.values {
		g.known[f], g.missing[f] = int(next()), int(next())
		if reason := next(); reason > 0 {
			g.values[f] = metric.Absent(metric.Reason(reason - 1))
		} else {
			g.values[f] = metric.Of(math.Float64frombits(next()))
		}
	}
	return err
}

package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"time"
)

// MaxSeq is the greatest seq, and the greatest integer that every JSON reader keeps exactly.
const MaxSeq = 1<<53 - 1

// ErrNewer is the error for a file whose format version is too high.
var ErrNewer = errors.New("written by a newer jiffymon")

// A Format describes one kind of log, whose records are values of type T.
type Format[T any] struct {
	Name         string // in each segment's header
	Version      int    // the one written, and the highest read
	FilePrefix   string // of the segments' names
	MaxLineBytes int    // a longer record is neither written nor read

	// Encode returns a record as a JSON object on one line. The first member
	// must be "seq", and another must follow.
	Encode func(record T, seq uint64) ([]byte, error)
	// Decode is the inverse. It must ignore the member "crc", and not keep line.
	Decode func(line []byte, seq uint64) (record T, ok bool)
}

// A Header is the first line of a file, as JSON. Embed it to add members.
type Header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Created time.Time `json:"created"`
}

// ParseHeader decodes line into header, and reports whether it is a header of
// the named format. Its only error is [ErrNewer].
func ParseHeader(line []byte, format string, maxVersion int, header any) (bool, error) {
	// A later version may give every other member another type.
	var stable struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	if json.Unmarshal(line, &stable) == nil && stable.Format == format && stable.Version > maxVersion {
		return false, fmt.Errorf("%w (format version %d; this release reads up to %d)", ErrNewer, stable.Version, maxVersion)
	}
	return stable.Format == format && json.Unmarshal(line, header) == nil, nil
}

// Checksum returns the CRC-32 of data as eight hex digits.
func Checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// A record's line is its JSON with one more member in front, so that it stays
// JSON and can be checked and numbered without being decoded:
//
//	{"crc":"01234567","seq":1,...}
const (
	crcOpen   = `{"crc":"`
	crcClose  = `",`
	bodyStart = len(crcOpen) + 8 + len(crcClose)
	seqOpen   = `"seq":`
)

// appendLine appends a record's line, or nothing if it returns an error.
func (f *Format[T]) appendLine(lines []byte, record T, seq uint64) ([]byte, error) {
	object, err := f.Encode(record, seq)
	if err != nil {
		return lines, err
	}
	body := object[1:]
	if size := bodyStart + len(body) + 1; size > f.MaxLineBytes {
		return lines, fmt.Errorf("the record takes %d bytes, and the limit is %d", size, f.MaxLineBytes)
	}
	return fmt.Appendf(lines, "%s%s%s%s\n", crcOpen, Checksum(body), crcClose, body), nil
}

// checkLine verifies a line, given without its newline, and returns its seq.
func checkLine(line []byte) (seq uint64, ok bool) {
	if len(line) < bodyStart || string(line[:bodyStart]) != crcOpen+Checksum(line[bodyStart:])+crcClose {
		return 0, false
	}
	rest, ok := bytes.CutPrefix(line[bodyStart:], []byte(seqOpen))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	return seq, ok && err == nil && seq <= MaxSeq
}

// A scanner reads the lines of a segment, and skips any that is not an intact record.
type scanner[T any] struct {
	format *Format[T]
	in     *bufio.Reader

	header Header
	line   []byte // the current record, valid until the next call of next
	seq    uint64 // of the current record

	size     int64 // up to the end of the last whole line
	damaged  int   // whole lines that were skipped
	trailing int   // lines, whole or not, that were skipped since the last record
	torn     bool  // the last line has no newline
	err      error
}

func (f *Format[T]) newScanner(r io.Reader) *scanner[T] {
	return &scanner[T]{format: f, in: bufio.NewReaderSize(r, f.MaxLineBytes)}
}

// next advances to the next record.
func (s *scanner[T]) next() bool {
	for {
		first := s.size == 0
		line, ok := s.readLine()
		if !ok {
			return false
		}
		if first {
			if ok, s.err = ParseHeader(line, s.format.Name, s.format.Version, &s.header); s.err != nil {
				return false
			} else if ok {
				continue
			}
		}
		if seq, ok := checkLine(line); ok && seq > s.seq {
			s.line, s.seq, s.trailing = line, seq, 0
			return true
		}
		s.damaged++
		s.trailing++
	}
}

// decode calls visit with each record whose seq is above after. It stops, and
// returns false, when visit returns false.
func (s *scanner[T]) decode(after uint64, visit func(T) bool) bool {
	for s.next() {
		if s.seq <= after {
			continue
		}
		if record, ok := s.format.Decode(s.line, s.seq); !ok {
			s.damaged++
		} else if !visit(record) {
			return false
		}
	}
	return true
}

// readLine returns the next whole line. A line that is too long is returned empty.
func (s *scanner[T]) readLine() (line []byte, ok bool) {
	for length := 0; ; {
		part, err := s.in.ReadSlice('\n')
		length += len(part)
		switch {
		case err == nil:
			s.size += int64(length)
			if length > len(part) {
				return nil, true
			}
			return bytes.TrimSuffix(part[:length-1], []byte("\r")), true // a copy may have been through Windows
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case !errors.Is(err, io.EOF):
			s.err = err
		case length > 0:
			s.torn = true
			s.trailing++
		}
		return nil, false
	}
}

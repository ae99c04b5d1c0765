package ledger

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

	"jiffymon/metric"
)

// This file holds the stored format, which docs/ledger.md describes.

const (
	version = 1

	segmentFormat    = "jiffymon-ledger"
	checkpointFormat = "jiffymon-checkpoint"

	maxLineBytes = 256 << 10
	// maxSeq is the greatest integer that every JSON reader keeps exactly.
	maxSeq = 1<<53 - 1
)

// errNewer is the error for files in a format that this release does not know.
var errNewer = errors.New("written by a newer jiffymon")

// A header is the first line of every file.
type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Created time.Time `json:"created"`

	// Only in a checkpoint:
	Since uint64 `json:"since,omitempty"` // no container in it has a record before this seq
	Next  uint64 `json:"next,omitempty"`  // every seq below this is taken
	CRC   string `json:"crc,omitempty"`   // of the rest of the file
}

func (h header) line() ([]byte, error) {
	h.Version, h.Created = version, h.Created.UTC()
	line, err := json.Marshal(h)
	return append(line, '\n'), err
}

// parseHeader reports whether line is a header of the format. Its only error
// is errNewer.
func parseHeader(line []byte, format string) (h header, ok bool, err error) {
	// A later version may give every other member another type.
	var stable struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	if json.Unmarshal(line, &stable) == nil && stable.Format == format && stable.Version > version {
		return h, false, fmt.Errorf("%w (format version %d; this release reads up to %d)", errNewer, stable.Version, version)
	}
	return h, stable.Format == format && json.Unmarshal(line, &h) == nil, nil
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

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

// appendRecord appends the line of rec, or nothing if it returns an error.
func appendRecord(lines []byte, rec *metric.Record) ([]byte, error) {
	object, err := rec.MarshalJSON()
	if err != nil {
		return lines, err
	}
	body := object[1:]
	if size := bodyStart + len(body) + 1; size > maxLineBytes {
		return lines, fmt.Errorf("it takes %d bytes, and the limit is %d", size, maxLineBytes)
	}
	return fmt.Appendf(lines, "%s%s%s%s\n", crcOpen, checksum(body), crcClose, body), nil
}

// checkRecord returns the seq of a line, without its newline, that is intact.
func checkRecord(line []byte) (seq uint64, ok bool) {
	if len(line) < bodyStart || string(line[:bodyStart]) != crcOpen+checksum(line[bodyStart:])+crcClose {
		return 0, false
	}
	rest, ok := bytes.CutPrefix(line[bodyStart:], []byte(seqOpen))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	return seq, ok && err == nil && seq <= maxSeq
}

// A scanner reads the lines of a segment, and steps over those that are not
// intact records.
type scanner struct {
	in *bufio.Reader

	header header
	line   []byte // the current record, valid until the next call of next
	seq    uint64 // of that record

	size     int64 // up to the end of the last whole line
	damaged  int   // whole lines that were skipped
	trailing int   // lines, whole or not, that were skipped since the last record
	torn     bool  // the last line has no end
	err      error
}

func newScanner(r io.Reader) *scanner { return &scanner{in: bufio.NewReaderSize(r, maxLineBytes)} }

// next advances to the next record.
func (s *scanner) next() bool {
	for {
		first := s.size == 0
		line, ok := s.readLine()
		if !ok {
			return false
		}
		if first {
			if s.header, ok, s.err = parseHeader(line, segmentFormat); s.err != nil {
				return false
			} else if ok {
				continue
			}
		}
		if seq, ok := checkRecord(line); ok && seq > s.seq {
			s.line, s.seq, s.trailing = line, seq, 0
			return true
		}
		s.damaged++
		s.trailing++
	}
}

// decode advances to the next record above a seq, and decodes it.
func (s *scanner) decode(after uint64) (metric.Record, bool) {
	for s.next() {
		var rec metric.Record
		if s.seq <= after {
			continue
		}
		if rec.UnmarshalJSON(s.line) == nil && rec.Seq == s.seq {
			return rec, true
		}
		s.damaged++
	}
	return metric.Record{}, false
}

// readLine returns the next whole line. One that is too long comes back empty.
func (s *scanner) readLine() (line []byte, ok bool) {
	for length := 0; ; {
		part, err := s.in.ReadSlice('\n')
		length += len(part)
		switch {
		case err == nil:
			s.size += int64(length)
			if length > len(part) {
				return nil, true
			}
			return part[:length-1], true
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

var errDamagedCheckpoint = errors.New("it is damaged")

// parseCheckpoint splits a checkpoint file. The header may be of use even when
// the rest is damaged.
func parseCheckpoint(file []byte) (h header, state []byte, err error) {
	line, state, _ := bytes.Cut(file, []byte("\n"))
	h, ok, err := parseHeader(line, checkpointFormat)
	switch {
	case err != nil:
		return header{}, nil, err
	case !ok || h.Next > maxSeq:
		return header{}, nil, errDamagedCheckpoint
	case h.CRC != checksum(state):
		return h, nil, errDamagedCheckpoint
	}
	return h, state, nil
}

package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"
)

// ErrOtherFormat is the error of [Format.ReadStream] for input that lacks the format's header.
var ErrOtherFormat = errors.New("not in this format")

// A StreamWriter writes records in the form of one segment, to a file or a connection.
type StreamWriter[T any] struct {
	format *Format[T]
	out    io.Writer
	seq    uint64
	line   []byte
}

// NewStreamWriter returns a writer that sends the header with its first record.
func (f *Format[T]) NewStreamWriter(out io.Writer) *StreamWriter[T] {
	return &StreamWriter[T]{format: f, out: out, line: f.headerLine(time.Now())}
}

// Write writes one record.
func (w *StreamWriter[T]) Write(record T) error {
	w.seq++
	line, err := w.format.appendLine(w.line, record, w.seq)
	if err == nil {
		_, err = w.out.Write(line)
	}
	w.line = line[:0]
	return err
}

// ReadStream calls visit with each record that a [StreamWriter] wrote, until visit
// returns false. It skips and counts the lines that are damaged.
func (f *Format[T]) ReadStream(in io.Reader, visit func(T) bool) (damaged int, err error) {
	// A file that has been pasted or edited can have gained blank lines and a BOM, and lost its last newline.
	lines := f.newScanner(io.MultiReader(in, strings.NewReader("\n")))
	line, more := lines.readLine()
	for more && len(line) == 0 && lines.size < 64 {
		line, more = lines.readLine()
	}
	if ok, err := ParseHeader(bytes.TrimPrefix(line, []byte("\ufeff")), f.Name, f.Version, &lines.header); !ok {
		return 0, cmp.Or(err, lines.err, ErrOtherFormat)
	}
	lines.decode(0, visit)
	return lines.damaged, lines.err
}

func (f *Format[T]) headerLine(created time.Time) []byte {
	line, _ := json.Marshal(Header{f.Name, f.Version, created.UTC()}) // cannot fail
	return append(line, '\n')
}

package usage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strings"

	"jiffymon/metric"
)

// This file is the form in which entries are stored and sent: varints, and texts after
// their lengths. A hub keeps a million of them, and in JSON they take four times the room.

const (
	// maxText bounds a key's labels and a summary's setup, and maxKey a whole key.
	maxText = 2 << 10
	maxKey  = 8 << 10
	// maxFigure is far above any byte-seconds, and keeps every sum finite.
	maxFigure = 1e30
	lastDay   = 1 << 20
)

var errMalformed = errors.New("a summary is malformed")

// Bytes returns the form of a key, which sorts as a [Source] does.
func (k *Key) Bytes() []byte {
	return []byte(strings.Join([]string{k.Workload, string(k.Runtime), k.Queue, k.User, k.Labels}, "\x00"))
}

// ParseKey is the inverse of [Key.Bytes].
func ParseKey(data []byte) (Key, error) {
	parts := strings.SplitN(string(data), "\x00", 5)
	if len(parts) != 5 || len(data) > maxKey || len(parts[4]) > maxText {
		return Key{}, errMalformed
	}
	for _, name := range parts[:4] {
		if !metric.Printable(name) {
			return Key{}, errMalformed
		}
	}
	return Key{parts[0], metric.Runtime(parts[1]), parts[2], parts[3], parts[4]}, nil
}

// An encoder appends to itself.
type encoder []byte

func (e *encoder) number(n uint64) { *e = binary.AppendUvarint(*e, n) }

func (e *encoder) text(text []byte) {
	e.number(uint64(len(text)))
	*e = append(*e, text...)
}

// value puts a float's exponent last, which makes a round number short.
func (e *encoder) value(v metric.Value) {
	if reason, absent := v.Reason(); absent {
		e.number(uint64(reason) + 1)
		return
	}
	f, _ := v.Float()
	e.number(0)
	e.number(bits.ReverseBytes64(math.Float64bits(min(max(f, -maxFigure), maxFigure))))
}

// Append appends the form of s.
func (s *Summary) Append(data []byte) []byte {
	e := encoder(data)
	e.number(uint64(figureCount)) // so that a later release can add some
	for _, v := range s.Figures {
		e.value(v)
	}
	e.number(uint64(s.lacking))
	e.number(uint64(s.Doubts))
	e.number(uint64(max(0, s.Last)))
	e.text([]byte(s.Setup[:min(len(s.Setup), maxText)]))
	e.number(uint64(len(s.Samples)))
	var previous uint32
	for _, b := range s.Samples {
		e.number(uint64(b.index - previous))
		e.number(uint64(b.count))
		previous = b.index
	}
	e.number(uint64(len(s.Runs)))
	for _, r := range s.Runs {
		e.number(uint64(r.ID))
		e.number(uint64(max(0, r.Last)))
		e.value(r.Memory)
		e.value(r.Request)
		e.value(metric.Flag(r.Killed))
	}
	return e
}

// Append appends the form of e.
func (e *Entry) Append(data []byte) []byte {
	out := encoder(data)
	out.text(e.Bytes())
	out.number(uint64(e.Day))
	return e.Summary.Append(out)
}

// A decoder gives zeros after its first error.
type decoder struct {
	data []byte
	err  error
}

func (d *decoder) number(most uint64) uint64 {
	n, length := binary.Uvarint(d.data)
	if length <= 0 || n > most {
		d.data, d.err = nil, errMalformed
		return 0
	}
	d.data = d.data[length:]
	return n
}

func (d *decoder) text(most int) (text []byte) {
	length := int(d.number(uint64(most)))
	if length > len(d.data) {
		d.data, d.err = nil, errMalformed
		return nil
	}
	text, d.data = d.data[:length], d.data[length:]
	return text
}

func (d *decoder) value() metric.Value {
	if reason := d.number(math.MaxUint8); reason > 0 {
		return metric.Absent(metric.Reason(reason - 1))
	}
	f := math.Float64frombits(bits.ReverseBytes64(d.number(math.MaxUint64)))
	if !(math.Abs(f) <= maxFigure) {
		d.data, d.err = nil, errMalformed
	}
	return metric.Of(f)
}

func (d *decoder) summary(s *Summary) {
	for f := range d.number(math.MaxUint8) {
		if v := d.value(); f < uint64(figureCount) {
			s.Figures[f] = v
		}
	}
	const lastSecond = lastDay * DaySeconds
	s.lacking, s.Doubts, s.Last = uint32(d.number(math.MaxUint32)), Doubts(d.number(math.MaxUint16)), int64(d.number(lastSecond))
	s.Setup = string(d.text(maxText))
	var index uint64
	for n := d.number(lastBucket + 1); n > 0 && d.err == nil; n-- {
		index += d.number(lastBucket - index)
		s.Samples.add(bucket{uint32(index), uint32(d.number(math.MaxUint32))})
	}
	for range d.number(maxRuns) {
		s.Runs = append(s.Runs, Run{uint32(d.number(math.MaxUint32)), int64(d.number(lastSecond)), d.value(), d.value(), d.value() == metric.Flag(true)})
	}
}

// ParseSummary is the inverse of [Summary.Append].
func ParseSummary(data []byte) (s Summary, err error) {
	d := decoder{data: data}
	d.summary(&s)
	return s, d.err
}

// ParseEntries calls visit with each of the entries that were appended to data.
func ParseEntries(data []byte, visit func(*Entry) error) error {
	var key Key
	var keyBytes []byte
	for d := (decoder{data: data}); len(d.data) > 0; {
		var err error
		if next := d.text(maxKey); len(next) == 0 || !bytes.Equal(next, keyBytes) {
			if key, err = ParseKey(next); err != nil {
				return err
			}
			keyBytes = next
		}
		e := &Entry{Key: key, Day: int(d.number(lastDay))}
		if d.summary(&e.Summary); d.err != nil {
			return d.err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

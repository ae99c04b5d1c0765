package kernel

import (
	"bytes"
	"errors"
	"math"

	"jiffymon/metric"
)

// Line splits off the first line.
func Line(data []byte) (line, rest []byte) {
	line, rest, _ = bytes.Cut(data, []byte("\n"))
	return line, rest
}

// Word splits off the first word. It is empty at the end of data.
func Word(data []byte) (word, rest []byte) {
	start := 0
	for start < len(data) && data[start] <= ' ' {
		start++
	}
	end := start
	for end < len(data) && data[end] > ' ' {
		end++
	}
	return data[start:end], data[end:]
}

// Uint parses an unsigned decimal number.
func Uint(word []byte) (n uint64, ok bool) {
	const safeDigits = 19 // so many cannot overflow
	for i, c := range word {
		digit := uint64(c - '0')
		if digit > 9 || i >= safeDigits && n > (math.MaxUint64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(word) > 0
}

// Uints fills numbers from the first words of data.
func Uints(data []byte, numbers []uint64) (ok bool) {
	for i := range numbers {
		var word []byte
		word, data = Word(data)
		if numbers[i], ok = Uint(word); !ok {
			return false
		}
	}
	return true
}

// Int parses a number that the kernel keeps in a non-negative C int.
func Int(word []byte) (n int, ok bool) {
	u, ok := Uint(word)
	if !ok || u > math.MaxInt32 {
		return 0, false
	}
	return int(u), true
}

// Count parses a counter.
func Count(word []byte) metric.Count {
	if n, ok := Uint(word); ok {
		return metric.CountOf(n)
	}
	return metric.NoCount(metric.Malformed)
}

// Decimal parses a number with two decimal places, the kernel's only kind of
// fraction.
func Decimal(word []byte) metric.Value {
	whole, fraction, _ := bytes.Cut(word, []byte("."))
	if len(fraction) != 2 {
		return metric.Absent(metric.Malformed)
	}
	hundred := metric.Of(100)
	return Count(whole).Value().Mul(hundred).Add(Count(fraction).Value()).Div(hundred)
}

// ReadCount reads a file that holds one number.
func (r *Root) ReadCount(f *File, dir, name string, buf *Buffer) (c metric.Count) {
	err := r.Read(f, dir, name, buf, func(data []byte) bool {
		c = Count(bytes.TrimSpace(data))
		return c.Value().Available()
	})
	if err != nil {
		return metric.NoCount(Reason(err))
	}
	return c
}

// ReadKeys reads a file of "key number" lines and sets values[i] for keys[i].
// A key that is missing is unsupported and one with a bad number is malformed;
// neither affects the rest.
func (r *Root) ReadKeys(f *File, dir, name string, buf *Buffer, keys []string, values []metric.Count) {
	err := r.Read(f, dir, name, buf, func(data []byte) bool { return ParseKeys(data, keys, values) })
	if err != nil && !errors.Is(err, ErrMalformed) {
		fill(values, metric.NoCount(Reason(err)))
	}
}

// ParseKeys is the parser of [Root.ReadKeys].
func ParseKeys(data []byte, keys []string, values []metric.Count) (ok bool) {
	clear(values)
	ok = true
	tabular := false
	for line := range bytes.Lines(data) {
		space := bytes.IndexByte(line, ' ')
		if space < 0 {
			continue
		}
		if !tabular {
			number, _ := Word(line[space:])
			_, tabular = Uint(number)
		}
		for i, key := range keys {
			if string(line[:space]) == key {
				number, _ := Word(line[space:])
				values[i] = Count(number)
				ok = ok && values[i].Value().Available()
			}
		}
	}
	if !tabular {
		fill(values, metric.NoCount(metric.Malformed))
	}
	return ok && tabular
}

func fill(values []metric.Count, c metric.Count) {
	for i := range values {
		values[i] = c
	}
}

// ReadPressure reads a pressure stall file.
func (r *Root) ReadPressure(f *File, dir, name string, buf *Buffer) (p metric.Pressure) {
	err := r.Read(f, dir, name, buf, func(data []byte) bool {
		p = parsePressure(data)
		return p.Some.Available() && p.Recent.Available() && p.Full != metric.Absent(metric.Malformed)
	})
	if err != nil {
		absent := metric.Absent(Reason(err))
		return metric.Pressure{Some: absent, Full: absent, Recent: absent}
	}
	return p
}

// parsePressure parses lines such as
//
//	some avg10=0.12 avg60=0.03 avg300=0.00 total=9342877
//
// Before Linux 5.13, cpu.pressure has no "full" line.
func parsePressure(data []byte) (p metric.Pressure) {
	var kind []byte
	for word, rest := Word(data); len(word) > 0; word, rest = Word(rest) {
		key, number, isPair := bytes.Cut(word, []byte("="))
		switch {
		case !isPair:
			kind = word
		case string(kind) == "some" && string(key) == "avg10":
			p.Recent = Decimal(number)
		case string(kind) == "some" && string(key) == "total":
			p.Some = Count(number).Value().Div(metric.Of(1e6))
		case string(kind) == "full" && string(key) == "total":
			p.Full = Count(number).Value().Div(metric.Of(1e6))
		}
	}
	return p
}

package history

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"jiffymon/metric"
)

// This file stores the figures of one row. Each is a whole number of steps, and only
// those that differ from what a reader would predict are written.

// A column is how one figure is stored. Every chunk lists its columns, so a reader
// needs to know neither the figures nor the steps of the release that wrote it.
type column struct {
	Key string `json:"key"`
	// Scale is the number of steps in one unit. Changes are often multiples of Stride steps.
	Scale  float64 `json:"scale"`
	Stride int64   `json:"stride,omitempty"`
	// A figure is predicted to stay as it was, or else to keep its ratio to an earlier
	// column, or its offset from one.
	RatioTo    string `json:"ratio_to,omitempty"`
	OffsetFrom string `json:"offset_from,omitempty"`

	slot   int // among the row's values; negative for a key that this release lacks
	leader int // the column that the prediction follows, or -1
	merge  merge
}

func newColumn(key string, kind metric.Kind, unit metric.Unit, slot int) column {
	c := column{Key: key, Scale: 1000, slot: slot, merge: mergeOf(key, kind, unit)}
	switch unit {
	case metric.Bytes:
		c.Scale, c.Stride = 1, 4096
	case metric.Cores, metric.VCores:
		c.Scale = 1e5
	case metric.Number, metric.Boolean, metric.Mebibytes:
		c.Stride = 1000
	case metric.Seconds:
		if kind == metric.Gauge && !strings.HasSuffix(key, "window_seconds") { // a window jitters
			c.Scale = 1e6
		}
	}
	return c
}

// A layout is the columns of a table. Those that follow another come last.
type layout struct {
	columns []column
	leaders int // the number of columns that follow none
}

// link resolves the predictions, and reports whether they are in order.
func (l *layout) link() bool {
	l.leaders = 0
	for i := range l.columns {
		c := &l.columns[i]
		c.leader = slices.IndexFunc(l.columns[:l.leaders], func(b column) bool { return b.Key == c.RatioTo+c.OffsetFrom })
		if c.RatioTo+c.OffsetFrom == "" && l.leaders == i {
			l.leaders++
		} else if c.leader < 0 {
			return false
		}
		if !(c.Scale >= 1) {
			return false
		}
	}
	return true
}

// cells are what the writer and the reader both know of a row's figures.
type cells struct {
	steps   []int64 // the last number of each column
	numeric []bool  // that number is the figure
	anchors []anchor
}

// An anchor is the steps of a column and of its leader, when the column was last written.
type anchor struct{ own, leader int64 }

func (l *layout) newCells() cells {
	n := len(l.columns)
	return cells{make([]int64, n), make([]bool, n), make([]anchor, n-l.leaders)}
}

// maxSteps is where a float64 stops holding every integer.
const maxSteps = 1 << 53

func (l *layout) predict(c *cells, i int) int64 {
	if i < l.leaders {
		return c.steps[i]
	}
	column, a := &l.columns[i], c.anchors[i-l.leaders]
	switch leader := c.steps[column.leader]; {
	case leader == a.leader:
		return a.own
	case column.OffsetFrom != "":
		return a.own + leader - a.leader
	case a.leader == 0:
		return a.own
	default:
		// No sum here can be fused with the product, so every processor gives the same result.
		return int64(min(max(math.Round(float64(leader)*float64(a.own)/float64(a.leader)), -maxSteps), maxSteps))
	}
}

func (l *layout) set(c *cells, i int, steps int64) {
	c.steps[i], c.numeric[i] = steps, true
	if i >= l.leaders {
		c.anchors[i-l.leaders] = anchor{steps, c.steps[l.columns[i].leader]}
	}
}

// The two low bits of a token say what the rest of it is.
const (
	tagSteps   = iota // the error of the prediction
	tagStrides        // the same, in strides
	tagReason         // an index into the chunk's reasons
	tagFloat          // nothing; eight bytes of a number that is too large for steps follow
	tagBits    = 2
)

// encode writes, for each figure that needs it, the distance from the last such
// column and a token. Last holds the values of the row's previous frame.
func (l *layout) encode(w *streams, c *cells, values, last []metric.Value) {
	written, moved := -1, false
	for i := range l.columns {
		column := &l.columns[i]
		v := values[column.slot]
		if v == last[column.slot] && (i < l.leaders || !moved || !c.numeric[i]) {
			continue
		}
		last[column.slot] = v
		if l.encodeValue(w, c, i, v) {
			w.shape = binary.AppendUvarint(w.shape, uint64(i-written))
			written, moved = i, true
		}
	}
	w.shape = append(w.shape, 0)
}

// encodeValue writes a token, unless the prediction will do.
func (l *layout) encodeValue(w *streams, c *cells, i int, v metric.Value) (written bool) {
	column := &l.columns[i]
	f, ok := v.Float()
	if !ok {
		reason, _ := v.Reason()
		c.numeric[i], w.tokens = false, binary.AppendUvarint(w.tokens, uint64(reason)<<tagBits|tagReason)
		return true
	}
	if math.Abs(f*column.Scale) >= maxSteps {
		c.numeric[i], w.tokens = false, binary.LittleEndian.AppendUint64(append(w.tokens, tagFloat), math.Float64bits(f))
		return true
	}
	steps, predicted := int64(math.Round(f*column.Scale)), l.predict(c, i)
	miss := steps - predicted
	// Two rounded numbers keep their ratio only to within a step.
	if c.numeric[i] && (miss == 0 || column.RatioTo != "" && miss >= -1 && miss <= 1 && min(steps, predicted) > 0) {
		return false
	}
	l.set(c, i, steps)
	tag := uint64(tagSteps)
	if column.Stride > 1 && miss%column.Stride == 0 {
		miss, tag = miss/column.Stride, tagStrides
	}
	w.tokens = binary.AppendUvarint(w.tokens, uint64(miss<<1^miss>>63)<<tagBits|tag)
	return true
}

// decode brings a row's values up to date.
func (l *layout) decode(r *reading, c *cells, values []metric.Value) {
	next := r.index(len(l.columns)+1) - 1
	if next < 0 {
		return
	}
	advance := func() {
		if distance := r.index(len(l.columns) - next); distance > 0 {
			next += distance
		} else {
			next = len(l.columns)
		}
	}
	store := func(i int, v metric.Value) {
		if slot := l.columns[i].slot; slot >= 0 {
			values[slot] = v
		}
	}
	for ; next < l.leaders; advance() {
		store(next, l.decodeValue(r, c, next))
	}
	for i := l.leaders; i < len(l.columns); i++ {
		if i == next {
			store(i, l.decodeValue(r, c, i))
			advance()
		} else if c.numeric[i] {
			store(i, metric.Of(float64(l.predict(c, i))/l.columns[i].Scale))
		}
	}
}

func (l *layout) decodeValue(r *reading, c *cells, i int) metric.Value {
	token := r.uvarint(&r.tokens)
	rest := token >> tagBits
	miss := int64(rest>>1) ^ -int64(rest&1)
	switch token & (1<<tagBits - 1) {
	case tagReason:
		c.numeric[i] = false
		if rest >= uint64(len(r.reasons)) {
			return metric.Absent(metric.Malformed)
		}
		return metric.Absent(r.reasons[rest])
	case tagFloat:
		c.numeric[i] = false
		var bits [8]byte
		copy(bits[:], r.take(&r.tokens, 8))
		return metric.Of(math.Float64frombits(binary.LittleEndian.Uint64(bits[:])))
	case tagStrides:
		miss *= l.columns[i].Stride
	}
	l.set(c, i, l.predict(c, i)+miss)
	return metric.Of(float64(c.steps[i]) / l.columns[i].Scale)
}

package history

import (
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
	"slices"

	"jiffymon/metric"
)

// This file stores one list of a snapshot, such as its containers, as rows that come and go.

// A table says how to get rows of type T out of a snapshot, and how to put them back.
type table[T any] struct {
	name string
	layout
	// list returns the rows, for which it may use spare. install is its inverse.
	list    func(s *metric.Snapshot, spare *[]T) []T
	install func(s *metric.Snapshot, rows []T)

	key    func(*T) rowKey
	values func(*T) []metric.Value // the row's own figures, not a copy
	// facts returns all that is not a figure, for encoding/json to read or to fill.
	facts     func(*T) any
	sameFacts func(a, b *T) bool
}

// A rowKey tells a row from the others of its table.
type rowKey struct {
	name, part string
	number     int
}

// An anyTable is a table of any type.
type anyTable interface {
	describe() tableSchema
	newEncoder() func(*streams, *metric.Snapshot)
	// newDecoder takes the decoders of the chunk before, which are not used again.
	newDecoder(stored layout, earlier []frameDecoder) frameDecoder
	newSummary() tableSummary
}

// A frameDecoder reads one table's part of each frame of a chunk.
type frameDecoder interface {
	decodeFrame(*reading, *metric.Snapshot)
}

type tableSchema struct {
	Name    string   `json:"name"`
	Columns []column `json:"columns"`
}

func (t *table[T]) describe() tableSchema { return tableSchema{t.name, t.columns} }

// A frame gives each table's number of rows plus one, and then what each row is. If
// the rows and their facts are those of the last frame, it gives only sameRows.
const sameRows = 0

// What a row is. A new row, and one with new facts, has a document in the text.
const (
	nextRow  = iota // the one after the last that was kept
	newRow          // its figures are all unsupported so far
	otherRow        // its index in the last frame follows
	newFacts        // the same
	rowKinds
)

type encodedRow[T any] struct {
	item T // with the last figures
	cells
}

type tableEncoder[T any] struct {
	*table[T]
	rows  []*encodedRow[T]
	spare []T
}

func (t *table[T]) newEncoder() func(*streams, *metric.Snapshot) {
	return (&tableEncoder[T]{table: t}).encodeFrame
}

func (e *tableEncoder[T]) encodeFrame(w *streams, s *metric.Snapshot) {
	items := e.list(s, &e.spare)
	same := len(items) == len(e.rows)
	for i := 0; same && i < len(items); i++ {
		same = e.sameFacts(&items[i], &e.rows[i].item)
	}
	if same {
		w.shape = append(w.shape, sameRows)
	} else {
		e.encodeRows(w, items)
	}
	for i, row := range e.rows {
		e.encode(w, &row.cells, e.values(&items[i]), e.values(&row.item))
	}
}

func (e *tableEncoder[T]) encodeRows(w *streams, items []T) {
	w.shape = binary.AppendUvarint(w.shape, uint64(len(items)+1))
	rows, next := make([]*encodedRow[T], len(items)), 0
	var indexes map[rowKey]int
	for i := range items {
		item, at := &items[i], next
		if key := e.key(item); at >= len(e.rows) || e.rows[at] == nil || e.key(&e.rows[at].item) != key {
			if indexes == nil {
				indexes = e.indexRows()
			}
			at = indexes[key] - 1
		}
		switch {
		case at < 0 || e.rows[at] == nil:
			w.shape, rows[i] = append(w.shape, newRow), &encodedRow[T]{cells: e.newCells()}
			e.encodeFacts(w, rows[i], item)
			continue
		case !e.sameFacts(item, &e.rows[at].item):
			w.shape = binary.AppendUvarint(append(w.shape, newFacts), uint64(at))
			e.encodeFacts(w, e.rows[at], item)
		case at != next:
			w.shape = binary.AppendUvarint(append(w.shape, otherRow), uint64(at))
		default:
			w.shape = append(w.shape, nextRow)
		}
		rows[i], e.rows[at], next = e.rows[at], nil, at+1
	}
	e.rows = rows
}

// indexRows gives each row's index plus one.
func (e *tableEncoder[T]) indexRows() map[rowKey]int {
	indexes := make(map[rowKey]int, len(e.rows))
	for i, row := range e.rows {
		if row != nil {
			indexes[e.key(&row.item)] = i + 1
		}
	}
	return indexes
}

func (e *tableEncoder[T]) encodeFacts(w *streams, row *encodedRow[T], item *T) {
	last := slices.Clone(e.values(&row.item))
	row.item = *item
	copy(e.values(&row.item), last)
	document, err := json.Marshal(e.facts(item))
	if err != nil || len(document) > maxDocumentBytes { // a time past the year 9999, or thousands of labels
		document, _ = json.Marshal(map[string]string{"id": e.key(item).name})
	}
	w.addText(document)
}

const (
	// maxCells bounds the memory of a reader. It has room for 50,000 containers and their disks.
	maxCells = 8 << 20
	// rowCells is what a row counts for beside its columns.
	rowCells = 16
)

type tableDecoder[T any] struct {
	*table[T]
	stored       layout // that of the chunk, which may not be this release's
	items, spare []T
	rows         []decodedRow
	// known has the last rows of the chunk before, until the first frame has been read. Each
	// chunk repeats the names of its rows, and parsing them would be a third of a long read.
	known map[documentHash]*T
}

type decodedRow struct {
	cells
	facts documentHash
}

type documentHash uint64

var documentSeed = maphash.MakeSeed()

func (t *table[T]) newDecoder(stored layout, earlier []frameDecoder) frameDecoder {
	for i := range stored.columns {
		c := &stored.columns[i]
		if c.slot = slices.IndexFunc(t.columns, func(own column) bool { return own.Key == c.Key }); c.slot >= 0 {
			c.slot = t.columns[c.slot].slot
		}
	}
	d := &tableDecoder[T]{table: t, stored: stored}
	for _, other := range earlier {
		if before, ok := other.(*tableDecoder[T]); ok && before.table == t {
			d.known = make(map[documentHash]*T, len(before.rows))
			for i, row := range before.rows {
				d.known[row.facts] = &before.items[i]
			}
		}
	}
	return d
}

func (d *tableDecoder[T]) decodeFrame(r *reading, s *metric.Snapshot) {
	// Each row takes at least a byte.
	if count := r.index(len(r.shape) + 1); count != sameRows {
		d.decodeRows(r, count-1)
	}
	d.known = nil
	for i := range d.items {
		d.stored.decode(r, &d.rows[i].cells, d.values(&d.items[i]))
	}
	d.install(s, d.items)
}

func (d *tableDecoder[T]) decodeRows(r *reading, count int) {
	if r.cells += (count - len(d.items)) * (max(len(d.stored.columns), len(d.columns)) + rowCells); r.cells > maxCells {
		r.fail()
		return
	}
	items, all := slices.Grow(d.spare[:0], count)[:count], make([]decodedRow, count)
	clear(items)
	for i, next := 0, 0; i < count; i++ {
		kind, at := r.index(rowKinds), next
		if kind == otherRow || kind == newFacts {
			at = r.index(len(d.items))
		}
		if r.err != nil || kind != newRow && at >= len(d.items) {
			r.fail()
			return
		}
		if kind == nextRow || kind == otherRow {
			items[i], all[i], next = d.items[at], d.rows[at], at+1
			continue
		}
		if all[i].facts = d.decodeFacts(r, &items[i]); kind == newRow {
			all[i].cells = d.stored.newCells()
		} else {
			copy(d.values(&items[i]), d.values(&d.items[at]))
			all[i].cells, next = d.rows[at].cells, at+1
		}
	}
	d.items, d.spare, d.rows = items, d.items, all
}

// decodeFacts fills an empty row with all but its figures.
func (d *tableDecoder[T]) decodeFacts(r *reading, item *T) documentHash {
	document := r.document()
	hash := documentHash(maphash.Bytes(documentSeed, document))
	if known := d.known[hash]; known != nil {
		*item = *known
		clear(d.values(item))
	} else if json.Unmarshal(document, d.facts(item)) != nil {
		r.fail()
	}
	return hash
}

package history

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"jiffymon/metric"
)

// This file stores a chunk: a run of frames that needs nothing outside itself. It starts
// with its schema, and each frame holds what differs from the frame before.

// A frameKind says what a frame's figures are.
type frameKind int

const (
	sampleFrame frameKind = iota // one snapshot
	meanFrame                    // the means of a minute
	peakFrame                    // the maxima of the same minute
	frameKinds
)

type schema struct {
	Reasons []metric.Reason `json:"reasons"`
	Tables  []tableSchema   `json:"tables"`
}

// A frameHead is what a frame has beside its tables.
type frameHead struct {
	nanos int64
	seq   uint64
}

type chunkEncoder struct {
	streams
	tables []func(*streams, *metric.Snapshot)
	last   frameHead
}

func newChunkEncoder(tables []anyTable) *chunkEncoder {
	e, description := &chunkEncoder{}, schema{Reasons: metric.Reasons()}
	for _, t := range tables {
		description.Tables, e.tables = append(description.Tables, t.describe()), append(e.tables, t.newEncoder())
	}
	document, _ := json.Marshal(description) // cannot fail
	e.addText(document)
	return e
}

func (e *chunkEncoder) add(kind frameKind, s *metric.Snapshot) {
	head := frameHead{s.Time.UnixNano(), s.Seq}
	e.shape = binary.AppendUvarint(e.shape, uint64(kind))
	e.tokens = binary.AppendUvarint(binary.AppendUvarint(e.tokens, uint64(head.nanos-e.last.nanos)), head.seq-e.last.seq)
	e.last = head
	for _, encode := range e.tables {
		encode(&e.streams, s)
	}
}

const maxTables, maxColumns = 64, 1024

type chunkDecoder struct {
	reading
	tables   []frameDecoder
	earlier  []frameDecoder // those of the chunk before, until the schema has been read
	last     frameHead
	snapshot metric.Snapshot
}

// decode calls visit with each frame of the chunk's next part. The snapshot is
// overwritten by the next frame.
func (d *chunkDecoder) decode(data []byte, visit func(frameKind, *metric.Snapshot) error) error {
	if d.decompress(data); d.tables == nil {
		d.decodeSchema()
	}
	for s := &d.snapshot; len(d.shape) > 0; {
		kind := frameKind(d.index(int(frameKinds)))
		d.last.nanos += int64(d.uvarint(&d.tokens))
		d.last.seq += d.uvarint(&d.tokens)
		s.Version, s.Time, s.Seq = metric.Version, time.Unix(0, d.last.nanos), d.last.seq
		for _, table := range d.tables {
			table.decodeFrame(&d.reading, s)
		}
		if d.err != nil {
			break
		}
		if err := visit(kind, s); err != nil {
			return err
		}
	}
	return d.err
}

func (d *chunkDecoder) decodeSchema() {
	var description schema
	if json.Unmarshal(d.document(), &description) != nil || len(description.Tables) > maxTables {
		d.fail()
		return
	}
	d.reasons = description.Reasons
	for _, stored := range description.Tables {
		l, t := layout{columns: stored.Columns}, unknown()
		if len(l.columns) > maxColumns || !l.link() {
			d.fail()
			return
		}
		if at := slices.IndexFunc(tables(), func(own anyTable) bool { return own.describe().Name == stored.Name }); at >= 0 {
			t = tables()[at]
		}
		d.tables = append(d.tables, t.newDecoder(l, d.earlier))
	}
	d.earlier = nil
}

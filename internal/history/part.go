package history

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/internal/store"
	"jiffymon/metric"
)

const version = 1

// A tier is one of the two logs of a history.
type tier string

const (
	sampleTier tier = "samples"
	minuteTier tier = "minutes"
	// endOfPack is the tier of a pack's last line, so that one which was cut short is noticed.
	endOfPack tier = "end"
)

func (t tier) dir(stateDir string) string { return filepath.Join(stateDir, "history", string(t)) }

// A part is one line of a log: the frames that a chunk has gained since its last part.
// Times are Unix nanoseconds.
type part struct {
	tier     tier
	chunk    int64 // the time of the chunk's first frame
	index    int   // among the chunk's parts
	from, to int64 // the times of its first and last frames
	// before is, in a chunk's first part, the latest time in the log's last segment, or 0.
	before int64
	more   bool   // its data goes on in the next part
	data   []byte // in base64, which is decoded only if it is wanted
}

const (
	maxPartBytes = 192 << 10 // of data, before base64
	maxLineBytes = maxPartBytes/3*4 + 1024
)

func partFormat() *store.Format[part] {
	return &store.Format[part]{
		Name: "jiffymon-history", Version: version, FilePrefix: "history", MaxLineBytes: maxLineBytes,
		Encode: encodePart, Decode: decodePart,
	}
}

func encodePart(p part, seq uint64) ([]byte, error) {
	line := fmt.Appendf(nil, `{"seq":%d,"tier":%q,"chunk":%d,"index":%d,"from":%d,"to":%d`, seq, p.tier, p.chunk, p.index, p.from, p.to)
	if p.before != 0 {
		line = fmt.Appendf(line, `,"before":%d`, p.before)
	}
	if p.more {
		line = append(line, `,"more":true`...)
	}
	return append(append(append(line, dataOpen...), p.data...), dataClose...), nil
}

// The data is the last member, so that a search by time need not parse it.
const dataOpen, dataClose = `,"data":"`, `"}`

// decodePart returns a part whose data is valid only until the next line is read.
func decodePart(line []byte, _ uint64) (p part, ok bool) {
	head, data, _ := bytes.Cut(line, []byte(dataOpen))
	if p.data, ok = bytes.CutSuffix(data, []byte(dataClose)); !ok {
		return p, false
	}
	err := jx.DecodeBytes(append(head[:len(head):len(head)], '}')).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "tier":
			var name string
			name, err = d.Str()
			p.tier = tier(name)
		case "chunk":
			p.chunk, err = d.Int64()
		case "index":
			p.index, err = d.Int()
		case "from":
			p.from, err = d.Int64()
		case "to":
			p.to, err = d.Int64()
		case "before":
			p.before, err = d.Int64()
		case "more":
			p.more, err = d.Bool()
		default:
			err = d.Skip()
		}
		return err
	})
	return p, err == nil
}

// follows reports whether p is the part after last in their chunk.
func (p *part) follows(last *part) bool {
	return p.tier == last.tier && p.chunk == last.chunk && p.index == last.index+1
}

// A chunker encodes frames, and cuts them into chunks and parts.
type chunker struct {
	tier               tier
	maxFrames, maxSize int
	maxSpan            time.Duration

	encoder *chunkEncoder // nil between chunks
	next    part          // without its data
	pending int           // frames that are in no part yet
	frames  int           // of the chunk
	size    int           // of the chunk's parts, and a sixteenth of their text, which can compress to nothing
	ready   []part
}

func (c *chunker) add(kind frameKind, s *metric.Snapshot) {
	at := s.Time.UnixNano()
	// Times never fall within a chunk, and a minute's two frames stay together.
	if c.encoder != nil && kind != peakFrame &&
		(c.frames >= c.maxFrames || c.size >= c.maxSize || at < c.next.to || at-c.next.chunk >= int64(c.maxSpan)) {
		c.endChunk()
	}
	if c.encoder == nil {
		c.encoder, c.next, c.frames, c.size = newChunkEncoder(tables()), part{tier: c.tier, chunk: at}, 0, 0
	}
	if c.pending == 0 {
		c.next.from = at
	}
	c.encoder.add(kind, s)
	c.next.to, c.pending, c.frames = at, c.pending+1, c.frames+1
	if kind != meanFrame && c.encoder.size() >= maxPartBytes {
		c.flush()
	}
}

// flush makes parts of the frames that are in none.
func (c *chunker) flush() {
	if c.pending == 0 {
		return
	}
	c.size += len(c.encoder.text) / 16
	for data := c.encoder.compress(); len(data) > 0; c.next.index++ {
		p, size := c.next, min(len(data), maxPartBytes)
		p.data, data = base64.StdEncoding.AppendEncode(nil, data[:size]), data[size:]
		p.more = len(data) > 0
		c.ready, c.size = append(c.ready, p), c.size+len(p.data)
	}
	c.pending = 0
}

func (c *chunker) endChunk() {
	c.flush()
	c.encoder = nil
}

// take returns the parts that are ready.
func (c *chunker) take() (parts []part) {
	parts, c.ready = c.ready, nil
	return parts
}

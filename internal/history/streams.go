package history

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"jiffymon/metric"
)

// streams hold encoded frames. Like bytes compress best together, so there are three.
type streams struct {
	shape  []byte // which rows there are, and which of their figures are written
	tokens []byte // those figures
	text   []byte // JSON, each document after its length
}

// maxStreamBytes bounds one stream of a part. The names of 50,000 containers fit.
const maxStreamBytes, maxDocumentBytes = 64 << 20, 1 << 20

var (
	errMalformed = errors.New("malformed data")

	// These cannot fail, since their options are valid.
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxStreamBytes))
		return d
	})
)

func (s *streams) all() [3]*[]byte { return [...]*[]byte{&s.shape, &s.tokens, &s.text} }

func (s *streams) size() int { return len(s.shape) + len(s.tokens) + len(s.text) }

func (s *streams) addText(document []byte) {
	s.text = append(binary.AppendUvarint(s.text, uint64(len(document))), document...)
}

// compress empties the streams, and returns each as a zstd frame after its length.
func (s *streams) compress() (data []byte) {
	var frame []byte
	for _, stream := range s.all() {
		if frame = frame[:0]; len(*stream) > 0 {
			frame = compressor().EncodeAll(*stream, frame)
		}
		data = append(binary.AppendUvarint(data, uint64(len(frame))), frame...)
	}
	s.shape, s.tokens, s.text = s.shape[:0], s.tokens[:0], nil // there is much text only at a chunk's start
	return data
}

// A reading takes the streams of a part apart. After an error, every read gives zero.
type reading struct {
	streams
	buffers   streams
	reasons   []metric.Reason
	cells     int // that the chunk's rows have now
	textBytes int // of the chunk so far
	err       error
}

func (r *reading) decompress(data []byte) {
	buffers := r.buffers.all()
	for i, stream := range r.all() {
		frame := r.take(&data, r.uvarint(&data))
		if r.err == nil {
			*buffers[i], r.err = decompressor().DecodeAll(frame, (*buffers[i])[:0])
			*stream = *buffers[i]
		}
	}
	if r.err != nil {
		r.fail()
	}
}

func (r *reading) fail() { r.streams, r.err = streams{}, errMalformed }

func (r *reading) uvarint(stream *[]byte) uint64 {
	if s := *stream; len(s) > 0 && s[0] < 0x80 { // as most are
		*stream = s[1:]
		return uint64(s[0])
	}
	n, size := binary.Uvarint(*stream)
	if size <= 0 {
		r.fail()
		return 0
	}
	*stream = (*stream)[size:]
	return n
}

// index reads a number below limit from the shape.
func (r *reading) index(limit int) int {
	n := r.uvarint(&r.shape)
	if n >= uint64(limit) {
		r.fail()
		return 0
	}
	return int(n)
}

func (r *reading) take(stream *[]byte, size uint64) (taken []byte) {
	if size > uint64(len(*stream)) {
		r.fail()
		return nil
	}
	taken, *stream = (*stream)[:size], (*stream)[size:]
	return taken
}

func (r *reading) document() []byte {
	document := r.take(&r.text, r.uvarint(&r.text))
	if r.textBytes += len(document); len(document) > maxDocumentBytes || r.textBytes > 2*maxStreamBytes {
		r.fail()
		return nil
	}
	return document
}

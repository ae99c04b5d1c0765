package ledger

import (
	"sync"

	"jiffymon/metric"
)

// RingSize is the number of records that a [Ring] keeps, unless they are large.
const RingSize = 2000

// A Ring replaces a [Ledger] where there is no state directory. The zero
// Ring is empty, and it is safe for concurrent use.
type Ring struct {
	mu      sync.Mutex
	records []*metric.Record // oldest first; they never change
	bytes   int
	last    uint64
}

// Finished numbers a record and keeps it, in place of the oldest if need be.
func (r *Ring) Finished(rec metric.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	rec.Seq = r.last
	r.records, r.bytes = append(r.records, &rec), r.bytes+sizeOf(&rec)
	for len(r.records) > RingSize || r.bytes > maxHeldBytes {
		r.bytes -= sizeOf(r.records[0])
		r.records[0], r.records = nil, r.records[1:]
	}
}

// Dir returns "".
func (*Ring) Dir() string { return "" }

// Recover finds nothing.
func (*Ring) Recover(func(*metric.Record)) ([]byte, error) { return nil, nil }

// After returns at most limit records whose Seq is above seq, oldest first.
func (r *Ring) After(seq uint64, limit int) (records []metric.Record, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	dropped := r.last - uint64(len(r.records))
	for seq = max(seq, dropped); seq < r.last && len(records) < limit; seq++ {
		records = append(records, *r.records[seq-dropped])
	}
	return records, nil
}

// Last returns the Seq of the newest record.
func (r *Ring) Last() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

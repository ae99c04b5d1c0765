package hub

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// bodyTimeout is how long a request may hold a slot while its body arrives.
	bodyTimeout = 10 * time.Second
	// smallBody is the size of the buffers that are reused. It holds the heartbeat
	// of a node with some 100 pods.
	smallBody = 48 << 10
)

// A bodyReader reads the bodies of requests within one budget of memory. A body
// counts against the budget as it arrives, so a Content-Length alone reserves nothing.
type bodyReader struct {
	limit, budget int64 // bytes, for one body and for all
	used          atomic.Int64
	small         sync.Pool // of *[smallBody]byte
}

// read calls use with the request's body, which is valid until use returns.
func (b *bodyReader) read(w http.ResponseWriter, r *http.Request, use func(body []byte) *refusal) *refusal {
	most := b.limit
	if r.ContentLength >= 0 {
		most = r.ContentLength
	}
	if most > b.limit {
		return b.oversized()
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only without a connection
	first, ok := b.small.Get().(*[smallBody]byte)
	if !ok {
		first = new([smallBody]byte)
	}
	defer b.small.Put(first)
	var charged int64
	defer func() { b.used.Add(-charged) }()

	for body := first[:0]; ; {
		n, err := r.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case int64(len(body)) > most:
			return b.oversized()
		case err == io.EOF:
			return use(body)
		case err != nil:
			return refuse(malformed, "the body did not arrive whole: %v", err)
		case len(body) == cap(body):
			size := min(2*int64(cap(body)), most+1) // a byte more, to see the end
			used := b.used.Add(size - charged)
			if charged = size; used > b.budget {
				return refuse(busy, "too many large requests in flight: the limit is %d MiB", b.budget>>20)
			}
			body = append(make([]byte, 0, size), body...)
		}
	}
}

func (b *bodyReader) oversized() *refusal {
	return refuse(oversized, "the body is larger than the limit of %d MiB", b.limit>>20)
}

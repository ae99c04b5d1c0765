package advise

import (
	"strconv"
	"strings"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file allows for a JVM, whose memory follows the heap that it may have and not what it needs.

const (
	leastSparkHeap, leastSparkOverhead = 512 * mib, 384 * mib
	// leastNonHeap is room for classes, compiled code, threads and buffers.
	leastNonHeap = 256 * mib
	// usualNonHeapVirtual is for a JVM that samples saw only as it started. It sets aside 1 GiB for classes alone.
	usualNonHeapVirtual = 2048.0 * mib
	// A collector with generations keeps what lives long in two thirds of the heap.
	heapPerLiveByte = 1.5
)

// heap returns how large a JVM's heap may grow.
func (r *request) heap() (_ metric.Value, known bool) {
	heap := r.number(metric.LabelJVMHeap).Or(r.heapShare().Mul(r.memory.limit))
	if r.setup.Get(metric.LabelJVMHeap) == metric.UnseenHeap { // it may be as large as the container
		heap = r.memory.limit.Min(r.memory.Reserved).Or(r.memory.Reserved).Or(r.memory.limit)
	}
	return heap, heap.Available()
}

func (r *request) heapShare() metric.Value {
	text, isShare := strings.CutSuffix(r.setup.Get(metric.LabelJVMHeap), "%")
	if percent, err := strconv.ParseFloat(text, 64); isShare && err == nil && percent > 0 {
		return metric.Of(percent / 100)
	}
	return metric.Value{}
}

// enoughHeap returns a heap that is known to do. What is live in a heap cannot be seen from
// outside, but it is never more than the process's memory.
func (r *request) enoughHeap(heap metric.Value) metric.Value {
	m := r.memory
	enough := roundUp(m.Advised.Max(m.Peak.Mul(metric.Of(heapPerLiveByte))).Or(m.Advised), 16*mib)
	if !usage.Exceeds(heap, enough) {
		m.Doubts |= usage.JVMHeap
	}
	return enough.Min(heap).Or(enough)
}

// withHeap returns the size of a JVM that may fill a heap, which is no more than it has now unless its use asks for that.
func (r *request) withHeap(heap metric.Value) metric.Value {
	m := r.memory
	full := roundUp(heap.Add(heap.Div(metric.Of(4)).Max(metric.Of(leastNonHeap))), mib)
	return m.Advised.Max(full.Min(m.limit.Min(m.Reserved).Or(m.Reserved).Or(m.limit)).Or(full))
}

// lowerHeap is for settings that have the heap too. It returns that.
func (r *request) lowerHeap(heap metric.Value) metric.Value {
	heap = r.enoughHeap(heap)
	r.memory.Advised = r.withHeap(heap)
	return heap
}

// keepHeap is for settings that cannot change the heap. It leaves room for a JVM to fill that.
func (r *request) keepHeap() {
	if !r.setup.Has(metric.LabelJVMHeap) {
		return
	}
	m, share := r.memory, r.heapShare()
	heap, _ := r.heap()
	enough := r.enoughHeap(heap)
	smaller := r.withHeap(enough)
	if share.Available() { // a lower limit lowers the heap with it
		size := roundUp(enough.Div(share), mib)
		m.Advised = smaller.Max(size.Min(m.Reserved).Or(size))
	} else {
		m.Advised = r.withHeap(heap).Or(m.Advised)
	}
	if m.Doubts |= usage.JVMHeap; usage.Exceeds(m.Advised, smaller) {
		r.add("# With -Xmx%dm, %d MiB would do.", mebibytes(enough), mebibytes(smaller))
	}
}

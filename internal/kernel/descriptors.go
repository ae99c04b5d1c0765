package kernel

import "sync/atomic"

// descriptors divides the open-file limit. The kernel hands out the lowest free
// number, so keeping only low descriptors leaves the rest of the limit free for
// sockets and one-time reads. No count has to be shared between roots.
type descriptors struct {
	holdBelow, watchBelow int
	reserved              atomic.Int64 // of those below holdBelow, for watches
}

func newDescriptors(limit int) *descriptors {
	spare := min(limit/2, 1024)
	return &descriptors{holdBelow: limit - spare, watchBelow: limit - spare/2}
}

// Reserve keeps room for n watched descriptors. Holding a file only saves CPU, while
// a missing watch loses a container's last figures. Held files that no longer fit
// are closed after their next read.
func (r *Root) Reserve(n int) { r.descriptors.reserved.Store(int64(n)) }

// mayHold reports whether a file's descriptor is low enough to be kept open.
func (r *Root) mayHold(fd int) bool {
	return fd < r.descriptors.holdBelow-int(r.descriptors.reserved.Load())
}

// MayWatch reports whether a descriptor is low enough to be kept for its events.
func (r *Root) MayWatch(fd int) bool { return fd < r.descriptors.watchBelow }

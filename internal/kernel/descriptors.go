package kernel

import "sync/atomic"

// descriptors divides the open-file limit. The kernel hands out the lowest free
// number. So if only low ones are kept, the rest of the limit stays free for
// sockets and passing reads, and no count has to be shared between the users of
// this package.
type descriptors struct {
	holdBelow, watchBelow int
	reserved              atomic.Int64 // of those below holdBelow, for watches
}

func newDescriptors(limit int) *descriptors {
	spare := min(limit/2, 1024)
	return &descriptors{holdBelow: limit - spare, watchBelow: limit - spare/2}
}

// Reserve keeps room for n descriptors that events are awaited on. Holding a
// file only saves CPU, while a missing watch loses a container's last figures.
// Files that are in the way are closed after their next read.
func (r *Root) Reserve(n int) { r.descriptors.reserved.Store(int64(n)) }

// mayHold reports whether a file's descriptor is low enough to be kept open.
func (r *Root) mayHold(fd int) bool {
	return fd < r.descriptors.holdBelow-int(r.descriptors.reserved.Load())
}

// MayWatch is mayHold for a descriptor that events are awaited on.
func (r *Root) MayWatch(fd int) bool { return fd < r.descriptors.watchBelow }

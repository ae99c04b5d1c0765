package budget

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// containerBytes of the limit are reserved for each container. A container's
	// state and snapshots take about a quarter of that.
	containerBytes = 64 << 10
	// fileBytes is the kernel memory that an open file pins. It counts against the
	// limit, and cannot be reclaimed.
	fileBytes = 5500
	// minFiles leaves room for sockets under the smallest of limits.
	minFiles = 1024
	// maxCheckpoint is the largest size that the checkpoint's format allows.
	maxCheckpoint = 256 << 20
)

// A Budget is what fits under a memory limit.
type Budget struct {
	Limit      int64 // bytes
	Heap       int64 // bytes, past which Go collects garbage more often
	Checkpoint int64 // bytes on disk; reading one takes about four times that
	Files      int
	Containers int
}

// Own divides the memory limit of this process: half for the Go heap, three tenths
// for open files, and the rest for the program's own pages and for a command that
// an operator runs beside it. It returns false if there is no readable limit.
func Own() (Budget, bool) {
	bytes, err := memlimit.FromCgroup()
	limit := int64(min(bytes, math.MaxInt64))
	return Budget{
		Limit: limit, Heap: limit / 2, Checkpoint: min(limit/8, maxCheckpoint),
		Files: int(max(minFiles, limit/10*3/fileBytes)), Containers: int(max(1, limit/containerBytes)),
	}, err == nil
}

// Apply lowers the process's limits to the budget. It never raises one.
func (b Budget) Apply() error {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), b.Heap))
	return limitFiles(b.Files)
}

// FavourMemory lets the heap grow by a quarter between collections, where Go would let it
// double, unless GOGC says otherwise. A tick makes little garbage, so that costs little.
func FavourMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
}

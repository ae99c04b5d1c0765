// Package budget divides the agent's memory limit, so that a node with too many
// containers costs it CPU, and then figures, but never its life.
//
// It reads the limit of our own cgroup, and changes only our own process.
package budget

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// containerBytes is the part of the limit that allows one container. Its state
	// and snapshots take about a quarter of that.
	containerBytes = 64 << 10
	// fileBytes is the kernel memory that a held file pins. It counts against the
	// limit, and cannot be reclaimed.
	fileBytes = 5500
	// leastFiles leaves room for sockets under the smallest of limits.
	leastFiles = 1024
	// maxCheckpoint is the limit of the format.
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

// Of divides a limit: half for Go, three tenths for open files, and the rest for
// the program's own pages and for a command that an operator runs beside it.
func Of(limit int64) Budget {
	return Budget{
		Limit: limit, Heap: limit / 2, Checkpoint: min(limit/8, maxCheckpoint),
		Files: int(max(leastFiles, limit/10*3/fileBytes)), Containers: int(max(1, limit/containerBytes)),
	}
}

// Own returns the budget of this process, if it has a memory limit that it can read.
func Own() (Budget, bool) {
	limit, err := memlimit.FromCgroup()
	return Of(int64(min(limit, math.MaxInt64))), err == nil
}

// Apply lowers the process's limits to the budget. One that is lower stays.
func (b Budget) Apply() error {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), b.Heap))
	return limitFiles(b.Files)
}

package discover

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"

	"jiffymon/procfs"
)

// topLevel lists the machine's top-level process trees: the children of init,
// and processes whose parent we cannot see.
type topLevel struct {
	proc  *procfs.FS
	roots atomic.Pointer[[]Process]
}

// poll is a [Task]. If /proc cannot be listed, the last list stands.
func (s *topLevel) poll(_ context.Context, changed func()) {
	pids, err := s.proc.PIDs()
	if err != nil {
		return
	}
	slices.Sort(pids)
	var tops []int
	for _, pid := range pids {
		stat, err := s.proc.Stat(pid)
		if err != nil || stat.Kernel || pid == 1 {
			continue
		}
		if _, visible := slices.BinarySearch(pids, stat.PPID); stat.PPID == 1 || !visible {
			tops = append(tops, pid)
		}
	}
	if len(tops) == 0 {
		tops = []int{1} // init is all there is
	}
	var roots []Process
	for _, pid := range tops {
		if name, err := s.proc.Name(pid); err == nil {
			roots = append(roots, Process{name + "[" + strconv.Itoa(pid) + "]", pid})
		}
	}
	s.roots.Store(&roots)
	changed()
}

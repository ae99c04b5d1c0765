package gpu

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// A process is searched again after as long as it has been known, up to maxSearchGap.
	maxSearchGap = time.Minute
	// searchBudget bounds the descriptors that one reading looks at, about 10 ms' worth.
	searchBudget = 4000
)

// descriptors finds the processes that have a GPU open. The kernel keeps no list
// of them that is open to us, so it takes a look at every descriptor of every process.
type descriptors struct {
	procRoot  string
	processes map[int]*openFiles
}

// openFiles is the result of the last search of one process.
type openFiles struct {
	drm []string // descriptors of /dev/dri/*
	// kfd says that it has /dev/kfd open. ROCm submits work through that, past the
	// scheduler that counts engine time.
	kfd    bool
	denied bool

	found, due time.Time
}

// update searches the processes that are due, those that have waited longest first.
func (d *descriptors) update(now time.Time) {
	next := make(map[int]*openFiles, len(d.processes))
	var due []int
	names, _ := list(d.procRoot) // without a list there are no clients
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if next[pid] = d.processes[pid]; next[pid] == nil {
			next[pid] = &openFiles{found: now}
		}
		if !next[pid].due.After(now) {
			due = append(due, pid)
		}
	}
	d.processes = next
	slices.SortFunc(due, func(a, b int) int { return cmp.Or(next[a].due.Compare(next[b].due), b-a) })
	for budget := searchBudget; budget > 0 && len(due) > 0; due = due[1:] {
		p := next[due[0]]
		budget -= p.search(filepath.Join(d.procRoot, strconv.Itoa(due[0]), "fd"))
		p.due = now.Add(min(now.Sub(p.found), maxSearchGap))
	}
}

// search returns how many system calls it took.
func (p *openFiles) search(dir string) (cost int) {
	names, err := list(dir)
	p.drm, p.kfd, p.denied = nil, false, errors.Is(err, fs.ErrPermission)
	for _, name := range names {
		switch target, err := os.Readlink(dir + "/" + name); {
		case errors.Is(err, fs.ErrPermission):
			p.denied = true
			return cost + 3
		case strings.HasPrefix(target, "/dev/dri/"):
			p.drm = append(p.drm, name)
		case target == "/dev/kfd":
			p.kfd = true
		}
		cost++
	}
	return cost + 3
}

// pids returns the processes in ascending order.
func (d *descriptors) pids() []int { return slices.Sorted(maps.Keys(d.processes)) }

func list(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

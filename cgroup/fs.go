package cgroup

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A Layout is the arrangement of hierarchies under a cgroup root.
type Layout string

// The layouts.
const (
	None   Layout = "none"   // no hierarchy that we can read
	V1     Layout = "v1"     // a hierarchy per controller
	V2     Layout = "v2"     // one unified hierarchy
	Hybrid Layout = "hybrid" // v1 hierarchies beside a unified one
)

// A hierarchy is a v1 controller or the unified tree. The order is that of
// preference for telling instances of a cgroup apart and listing its processes.
type hierarchy uint8

const (
	cpuacct hierarchy = iota
	unified
	memory
	pids
	cpu
	systemd
	blkio
	cpuset
	hierarchyCount
)

var hierarchyNames = [hierarchyCount]string{
	cpuacct: "cpuacct", unified: "unified", memory: "memory", pids: "pids",
	cpu: "cpu", systemd: "systemd", blkio: "blkio", cpuset: "cpuset",
}

// An FS is a cgroup root such as /sys/fs/cgroup. It is safe for concurrent use.
type FS struct {
	root     kernel.Root
	mounts   [hierarchyCount]string // empty where there is none
	disks    *disks                 // nil unless stacked devices are to be resolved
	pageSize uint64
}

// Open finds the hierarchies under root.
func Open(root string) (*FS, error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, fmt.Errorf("open cgroup root: %w", err)
	}
	found := findHierarchies(root, entries)
	f := &FS{pageSize: uint64(os.Getpagesize())}
	if f.root, err = kernel.OpenRoot(root, found[:]...); err != nil {
		return nil, err
	}
	for h, name := range found {
		if name != "" {
			f.mounts[h] = filepath.Join(f.root.Path, name)
		}
	}
	return f, nil
}

// findHierarchies returns each hierarchy's directory relative to root.
func findHierarchies(root string, entries []fs.DirEntry) (found [hierarchyCount]string) {
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "cgroup.controllers" }) {
		found[unified] = "."
		return found
	}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(root, entry.Name())); err != nil || !info.IsDir() {
			continue
		}
		// Joint mounts are named "cpu,cpuacct" or "cpuacct,cpu", and have a
		// link for each controller. The directory itself is the better name.
		for name := range strings.SplitSeq(entry.Name(), ",") {
			if h := slices.Index(hierarchyNames[:], name); h >= 0 && (found[h] == "" || entry.IsDir()) {
				found[h] = entry.Name()
			}
		}
	}
	if found == [hierarchyCount]string{} && len(entries) > 0 {
		found[unified] = "." // a partial copy of a v2 tree
	}
	return found
}

// WithFaults returns an FS whose groups call report, from any goroutine, when
// a file that exists turns unreadable or malformed.
func (f *FS) WithFaults(report func(metric.Reason, *fs.PathError)) *FS {
	clone := *f
	clone.root.Fault = report
	return &clone
}

// ReserveWatches keeps enough of the open-file limit free to watch n groups.
func (f *FS) ReserveWatches(n int) { f.root.Reserve(n) }

// Live reports whether the root is the kernel's, not a copy. The pids in its cgroups
// mean something only under a proc root that gives the same answer.
func (f *FS) Live() bool { return f.root.Live }

// Layout returns the arrangement of the hierarchies.
func (f *FS) Layout() Layout {
	switch n, hasUnified := len(f.Hierarchies()), f.mounts[unified] != ""; {
	case n == 0:
		return None
	case !hasUnified:
		return V1
	case n == 1:
		return V2
	}
	return Hybrid
}

// Hierarchies returns the directories of the hierarchies that are read,
// starting with the one that accounts for CPU time.
func (f *FS) Hierarchies() []string {
	var dirs []string
	for _, dir := range f.mounts {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Mount returns the directory of a v1 controller's hierarchy, or of "unified". It is
// empty if there is none.
func (f *FS) Mount(name string) string {
	if h := slices.Index(hierarchyNames[:], name); h >= 0 {
		return f.mounts[h]
	}
	return ""
}

// PIDs lists the processes of a cgroup and its descendants that our pid
// namespace can see.
func (f *FS) PIDs(path string) ([]int, error) {
	var r Reader
	g, err := f.Group(path, &r)
	if err != nil {
		return nil, err
	}
	if err := g.listProcesses(&r); err != nil {
		return nil, fmt.Errorf("list processes of cgroup %q: %w", path, err)
	}
	return g.stats.PIDs, nil
}

// AllowedCPUs returns the CPUs of a cgroup's cpuset, such as "0-3,8", or "" if that is unknown.
func (f *FS) AllowedCPUs(name string) string {
	var buf kernel.Buffer
	if mount := f.mounts[cpuset]; mount != "" {
		return string(bytes.TrimSpace(f.root.Content(mount+name, "cpuset.effective_cpus", &buf)))
	}
	// On v2, a cgroup that lacks the controller has its nearest ancestor's.
	for mount := f.mounts[unified]; mount != ""; name = filepath.Dir(name) {
		if list := f.root.Content(mount+name, "cpuset.cpus.effective", &buf); len(list) > 0 || len(name) <= 1 {
			return string(bytes.TrimSpace(list))
		}
	}
	return ""
}

// Populated reports whether a cgroup or a descendant holds a process, and
// whether that could be told. A cgroup that does not exist holds none.
func (f *FS) Populated(path string) (populated, known bool) {
	var r Reader
	g, err := f.Group(path, &r)
	if err != nil {
		return false, kernel.Absent(err)
	}
	defer g.Close()
	return g.populated(&r, true)
}

package nodetest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Files maps file names to their content.
type Files map[string]string

// A Tree is a directory that stands in for /proc or a cgroup root.
type Tree struct {
	Root string

	t      testing.TB
	starts map[int]uint64 // by pid
}

// NewTree returns a tree with the given files.
func NewTree(t testing.TB, files Files) *Tree {
	t.Helper()
	NeedLinux(t)
	tree := &Tree{Root: t.TempDir(), t: t, starts: map[int]uint64{}}
	tree.Write("", files)
	return tree
}

// NewProc returns a /proc with no processes, an idle node of so many CPUs and
// 16 GiB of memory, half of it available.
func NewProc(t testing.TB, cpus int) *Tree {
	t.Helper()
	return NewTree(t, Files{
		"stat":    NodeStat(cpus, "0 0 0 0 0 0 0 0 0 0"),
		"meminfo": "MemTotal: 16777216 kB\nMemFree: 4194304 kB\nMemAvailable: 8388608 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n",
		"uptime":  "1000.00 0.00\n",

		"sys/kernel/random/boot_id": "boot-1\n",
	})
}

// NodeStat returns a /proc/stat whose first line has the given columns.
func NodeStat(cpus int, columns string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "cpu  %s\n", columns)
	for i := range cpus {
		fmt.Fprintf(&b, "cpu%d 0 0 0 0 0 0 0 0 0 0\n", i)
	}
	return b.String() + "intr 0\nbtime 1700000000\n"
}

// Write writes files into a directory of the tree, which it creates. Readers skip
// files that the kernel could not have changed, so a test must move counters
// together: a cgroup that gains or loses a process has also used CPU time.
func (tree *Tree) Write(dir string, files Files) {
	tree.t.Helper()
	must(tree.t, os.MkdirAll(filepath.Join(tree.Root, dir), 0o750))
	for name, content := range files {
		path := filepath.Join(tree.Root, dir, name)
		must(tree.t, os.MkdirAll(filepath.Dir(path), 0o750))
		must(tree.t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// Remove removes a file or directory.
func (tree *Tree) Remove(name string) {
	tree.t.Helper()
	must(tree.t, os.RemoveAll(filepath.Join(tree.Root, name)))
}

// A Process is the content of a stat file. Times are in ticks.
type Process struct {
	PID, PPID, Session int
	Name               string // "job"
	State              byte   // S
	Threads            int    // 1

	Start, User, System, ChildUser, ChildSystem uint64
	Faults, ChildFaults, VirtualBytes, RSSPages uint64
}

// String renders the process as the kernel would.
func (p Process) String() string {
	return fmt.Sprintf("%d (%s) %c %d %d %d 0 -1 4194304 %d %d 0 0 %d %d %d %d 20 0 %d 0 %d %d %d "+
		"18446744073709551615 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n",
		p.PID, cmp.Or(p.Name, "job"), cmp.Or(p.State, 'S'), p.PPID, p.Session, p.Session,
		p.Faults, p.ChildFaults, p.User, p.System, p.ChildUser, p.ChildSystem, cmp.Or(p.Threads, 1), p.Start, p.VirtualBytes, p.RSSPages)
}

// Set adds or rewrites processes. As in the kernel, a pid that now has another
// start time gets a new directory.
func (tree *Tree) Set(processes ...Process) {
	tree.t.Helper()
	for _, p := range processes {
		if old, exists := tree.starts[p.PID]; exists && old != p.Start {
			tree.Reap(p.PID)
		}
		tree.starts[p.PID] = p.Start
		tree.Write(strconv.Itoa(p.PID), Files{"stat": p.String()})
	}
}

// Reap removes processes. Their directories are moved aside, so that no later
// process gets the same inode.
func (tree *Tree) Reap(pids ...int) {
	tree.t.Helper()
	for _, pid := range pids {
		delete(tree.starts, pid)
		err := os.Rename(filepath.Join(tree.Root, strconv.Itoa(pid)), filepath.Join(tree.t.TempDir(), "reaped"))
		if !os.IsNotExist(err) {
			must(tree.t, err)
		}
	}
}

// Hang makes every read of a file hang until the returned function is called
// or the test ends. The file then has its old content again.
func (tree *Tree) Hang(name string) (release func()) {
	tree.t.Helper()
	path := filepath.Join(tree.Root, name)
	must(tree.t, os.Rename(path, path+".kept"))
	must(tree.t, makeFIFO(path))
	release = sync.OnceFunc(func() {
		// Opening a FIFO lets go of everyone who waits to open it.
		fifo, err := os.OpenFile(path, os.O_RDWR, 0)
		must(tree.t, errors.Join(err, os.Rename(path+".kept", path), fifo.Close()))
	})
	tree.t.Cleanup(release)
	return release
}

// Package arena makes real containers for the benchmark and the soak test. It
// works only under in_arena, of arena.sh, where /sys/fs/cgroup is a subtree
// that holds nothing else.
package arena

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Root is where the cgroups are.
const Root = "/sys/fs/cgroup"

// A Kind says which pid and network namespaces an arena has.
type Kind string

// The kinds of arena.
const (
	Private Kind = "private"
	Host    Kind = "host" // the kernel reports forks and exits only there
)

// An Arena is the cgroup hierarchies under [Root].
type Arena struct {
	// V2 is set if there is only the unified hierarchy.
	V2          bool
	hierarchies []string
}

// Open skips the test unless it runs in that kind of arena.
func Open(t testing.TB, kind Kind) *Arena {
	t.Helper()
	if os.Getenv("JIFFYMON_TEST_ARENA") != string(kind) {
		t.Skipf("needs a %s arena, which run.sh makes", kind)
	}
	if controllers, err := os.ReadFile(Root + "/cgroup.controllers"); err == nil {
		if !slices.Contains(strings.Fields(string(controllers)), "memory") {
			t.Fatal("no memory controller is handed down to here; start from the root cgroup")
		}
		return &Arena{V2: true, hierarchies: []string{Root}}
	}
	entries, err := os.ReadDir(Root)
	if err != nil {
		t.Fatal(err)
	}
	a := &Arena{}
	for _, entry := range entries {
		if entry.IsDir() { // a link is another name of a joint mount
			a.hierarchies = append(a.hierarchies, filepath.Join(Root, entry.Name()))
		}
	}
	return a
}

// ContainerID returns the nth of a series of ids that look like Docker's.
func ContainerID(n int) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strconv.Itoa(n))))
}

// Dirs returns a cgroup's directory in each hierarchy.
func (a *Arena) Dirs(path string) (dirs []string) {
	for _, hierarchy := range a.hierarchies {
		dirs = append(dirs, filepath.Join(hierarchy, path))
	}
	return dirs
}

// Create makes a cgroup, and its ancestors, in every hierarchy.
func (a *Arena) Create(path string) error {
	for _, hierarchy := range a.hierarchies {
		if err := os.MkdirAll(filepath.Join(hierarchy, path), 0o755); err != nil {
			return err
		}
	}
	if a.V2 {
		return handDown(filepath.Dir(path))
	}
	return nil
}

// handDown gives the children of a v2 cgroup every controller.
func handDown(path string) error {
	if path != "/" {
		if err := handDown(filepath.Dir(path)); err != nil {
			return err
		}
	}
	controllers, err := os.ReadFile(filepath.Join(Root, path, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
	return os.WriteFile(filepath.Join(Root, path, "cgroup.subtree_control"), []byte(enable), 0)
}

// Confine makes cmd enter a cgroup before its program starts.
func (a *Arena) Confine(cmd *exec.Cmd, path string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do echo 0 >"$1"; shift; done; shift; exec "$@"`
	args := []string{"sh", "-ec", script, "sh"}
	for _, hierarchy := range a.hierarchies {
		args = append(args, filepath.Join(hierarchy, path, "cgroup.procs"))
	}
	cmd.Path, cmd.Args = "/bin/sh", slices.Concat(args, []string{"--", cmd.Path}, cmd.Args[1:])
	return cmd
}

// File returns the path of a cgroup's file, such as "memory.stat".
func (a *Arena) File(path, name string) string {
	if a.V2 {
		return filepath.Join(Root, path, name)
	}
	hierarchy, rest, _ := strings.Cut(name, ".")
	switch {
	case rest == "pressure":
		hierarchy = "unified"
	case hierarchy == "cgroup":
		hierarchy = "cpuacct"
	}
	return filepath.Join(Root, hierarchy, path, name)
}

// PIDs lists the processes of a cgroup, without those of its descendants.
func (a *Arena) PIDs(path string) ([]int, error) {
	list, err := os.ReadFile(a.File(path, "cgroup.procs"))
	if err != nil {
		return nil, err
	}
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			return nil, err
		}
		if pid > 0 { // 0 stands for a process outside the pid namespace
			pids = append(pids, pid)
		}
	}
	return pids, nil
}

// Remove kills the processes of a cgroup that has no children, and removes it.
func (a *Arena) Remove(path string) error {
	deadline := time.Now().Add(time.Minute)
	for _, hierarchy := range a.hierarchies {
		for {
			err := os.Remove(filepath.Join(hierarchy, path))
			if err == nil || errors.Is(err, fs.ErrNotExist) {
				break
			}
			if time.Now().After(deadline) {
				return err
			}
			a.Kill(path)
			time.Sleep(5 * time.Millisecond)
		}
	}
	return nil
}

// Kill kills the processes that a cgroup holds now.
func (a *Arena) Kill(path string) {
	pids, _ := a.PIDs(path) // none, if the cgroup is gone
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
}

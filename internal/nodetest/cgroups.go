package nodetest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const systemCgroups = "/sys/fs/cgroup"

// Cgroups is a subtree of real cgroups beneath those that the test runs in. It
// is removed when the test ends.
type Cgroups struct {
	// Root shows the subtree as a cgroup root. A process's cgroup can have
	// another path in each v1 hierarchy, so there it is a directory of links.
	Root string
	// Layout is "v1", "v2" or "hybrid".
	Layout string

	t    testing.TB
	dirs map[string]string // by controller, or "unified"
}

// EachLayout runs a subtest for each layout that this machine can present. A
// hybrid machine presents all three, though its v2 has no controllers.
func EachLayout(t *testing.T, test func(*testing.T, *Cgroups)) {
	t.Helper()
	NeedRoot(t)
	layouts := []string{hostLayout()}
	if layouts[0] == "hybrid" {
		layouts = []string{"v1", "v2", "hybrid"}
	}
	for _, layout := range layouts {
		t.Run(layout, func(t *testing.T) { test(t, newCgroups(t, layout)) })
	}
}

// NewCgroups returns a subtree in the machine's own layout.
func NewCgroups(t testing.TB) *Cgroups {
	t.Helper()
	NeedRoot(t)
	return newCgroups(t, hostLayout())
}

func newCgroups(t testing.TB, layout string) *Cgroups {
	t.Helper()
	own, ownUnified, err := ownCgroups()
	must(t, err)
	homes := map[string]string{}
	for _, name := range []string{"cpu", "cpuacct", "memory", "pids", "blkio"} {
		if path, ok := own[name]; ok && layout != "v2" {
			homes[name] = filepath.Join(systemCgroups, name, path)
		}
	}
	if hostLayout() == "v2" {
		homes["unified"] = filepath.Join(systemCgroups, ownUnified)
	} else if layout != "v1" {
		homes["unified"] = filepath.Join(systemCgroups, "unified", ownUnified)
	}

	c := &Cgroups{Root: t.TempDir(), Layout: layout, t: t, dirs: map[string]string{}}
	made := map[string]string{} // controllers can share a hierarchy
	for name, home := range homes {
		home, err := filepath.EvalSymlinks(home)
		if err == nil && made[home] == "" {
			made[home], err = os.MkdirTemp(home, "jiffymon-test-") //nolint:usetesting // it makes a cgroup
		}
		if err != nil {
			Skip(t, "needs to create cgroups: "+err.Error())
		}
		c.dirs[name] = made[home]
		t.Cleanup(func() { removeCgroup(t, made[home]) })
		must(t, os.Chmod(made[home], 0o755))
		must(t, os.Symlink(made[home], filepath.Join(c.Root, name)))
	}
	if layout == "v2" {
		c.Root = c.dirs["unified"]
	}
	return c
}

// Has reports whether the subtree has a controller.
func (c *Cgroups) Has(controller string) bool {
	return c.dirs[controller] != "" || c.Layout == "v2" && slices.Contains(controllersOf(c.Root), controller)
}

func controllersOf(dir string) []string {
	list, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	return strings.Fields(string(list))
}

// Dir returns the directory of a cgroup in the hierarchy that has a controller.
func (c *Cgroups) Dir(controller, path string) string {
	return filepath.Join(cmp.Or(c.dirs[controller], c.dirs["unified"]), path)
}

// Create makes a cgroup and its ancestors in every hierarchy.
func (c *Cgroups) Create(path string) {
	c.t.Helper()
	if parent := filepath.Dir(path); parent != "/" {
		c.Create(parent)
	}
	if c.Layout == "v2" {
		// This fails where the parent holds processes, and then the child
		// shares the parent's controllers.
		for _, name := range controllersOf(c.Dir("", filepath.Dir(path))) {
			_ = os.WriteFile(c.Dir("", filepath.Dir(path))+"/cgroup.subtree_control", []byte("+"+name), 0)
		}
	}
	for _, dir := range c.dirs {
		if err := os.Mkdir(filepath.Join(dir, path), 0o755); !errors.Is(err, fs.ErrExist) {
			must(c.t, err)
		}
	}
}

// Shell is [Shell] inside a cgroup, which it creates.
func (c *Cgroups) Shell(path, script string) *Workload {
	c.t.Helper()
	w := Shell(c.t, script)
	c.Create(path)
	c.Join(path, w.PID)
	return w
}

// Join moves a process that the test started into a cgroup.
func (c *Cgroups) Join(path string, pid int) {
	c.t.Helper()
	for _, dir := range c.dirs {
		must(c.t, os.WriteFile(filepath.Join(dir, path, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
	}
}

// Set writes a controller's file.
func (c *Cgroups) Set(path, file, value string) {
	c.t.Helper()
	controller, _, _ := strings.Cut(file, ".")
	must(c.t, os.WriteFile(filepath.Join(c.Dir(controller, path), file), []byte(value), 0))
}

// LimitMemory sets a cgroup's memory limit, and keeps it from swapping.
func (c *Cgroups) LimitMemory(path string, bytes int) {
	c.t.Helper()
	if c.Layout == "v2" {
		c.Set(path, "memory.max", strconv.Itoa(bytes))
		_ = os.WriteFile(c.Dir("", path)+"/memory.swap.max", []byte("0"), 0) // absent without swap
		return
	}
	c.Set(path, "memory.limit_in_bytes", strconv.Itoa(bytes))
	c.Set(path, "memory.swappiness", "0")
}

// CPU returns the kernel's count of a cgroup's CPU time, in seconds.
func (c *Cgroups) CPU(path string) float64 {
	c.t.Helper()
	file, field, unit := c.Dir("cpuacct", path)+"/cpuacct.usage", 0, 1e9
	if c.Layout == "v2" {
		file, field, unit = c.Dir("", path)+"/cpu.stat", 1, 1e6
	}
	data, err := os.ReadFile(file)
	must(c.t, err)
	n, err := strconv.ParseFloat(strings.Fields(string(data))[field], 64)
	must(c.t, err)
	return n / unit
}

// Remove removes a cgroup and its descendants, once they are empty.
func (c *Cgroups) Remove(path string) {
	c.t.Helper()
	for _, dir := range c.dirs {
		removeCgroup(c.t, filepath.Join(dir, path))
	}
}

func removeCgroup(t testing.TB, dir string) {
	t.Helper()
	entries, _ := os.ReadDir(dir) // none, if it is gone already
	for _, entry := range entries {
		if entry.IsDir() {
			removeCgroup(t, filepath.Join(dir, entry.Name()))
		}
	}
	WaitFor(t, "the removal of "+dir, func() bool {
		err := os.Remove(dir)
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
}

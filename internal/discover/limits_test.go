//go:build linux

package discover

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/monitor"
)

func TestDepthIsLimited(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		f := newFixture(t, Options{Matchers: []Matcher{jobs}}, v2,
			"cgroup"+strings.Repeat("/d", maxDepth-1)+"/job_deepest",
			"cgroup"+strings.Repeat("/e", maxDepth)+"/job_too_deep",
			"cgroup"+strings.Repeat("/f", 500)+"/job_far_too_deep")
		if f.want("job_deepest"); !strings.Contains(f.logged(), "left_out=2") {
			t.Errorf("the log is %q", f.logged())
		}
	})
}

// fill gives a directory children until one is refused, and returns how many it
// has. They go straight into the tree: so many directories would take minutes to make.
func fill(tree *tree, parent *node, format string) int {
	for i := range maxCgroups + 1 {
		if tree.add(0, parent, fmt.Sprintf(format, i)) == nil {
			break
		}
	}
	return len(parent.children)
}

func TestNumberOfCgroupsIsLimited(t *testing.T) {
	nodetest.Capped(t, 96, func(t *testing.T) {
		tree := newTree([]string{"unread"}, nil, []Matcher{jobs}, &changes{})
		for _, c := range []struct {
			parent string
			want   int
		}{{"host_a", maxHosted}, {"host_b", maxHosted}, {"host_c", maxAllHosted - 2*maxHosted}, {"leaks", maxUnknown}} {
			if n := fill(tree, tree.add(0, tree.root, c.parent), "x%d"); n != c.want {
				t.Errorf("%s got %d cgroups, want %d", c.parent, n, c.want)
			}
		}
		// A container counts twice, and so do the three hosts.
		room := maxCgroups - maxAllHosted - maxUnknown - 3*2 - 1
		if n := fill(tree, tree.add(0, tree.root, "batch"), "job_%d"); n != room/2 || tree.leftOut == 0 {
			t.Errorf("there was room for %d containers, want %d", n, room/2)
		}
	})
}

func TestFullTreeAndItsInventoryFitTheirMemory(t *testing.T) {
	const limit = 72 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	named := decoratorFunc(func(inventory *monitor.Inventory) {
		for i := range inventory.Targets {
			inventory.Targets[i].Name = "named"
		}
	})
	for name, format := range map[string]string{
		"unknown":    "%0240d.slice",
		"long paths": "%04000d",
		"Docker":     "docker-%064x.scope",
		"Kubernetes": "kubepods-burstable-pod%036[1]d.slice:cri-containerd:%064[1]x",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{Matchers: Matchers(Runtimes()), Decorators: []Decorator{named}}, v2)
			f.tree.walked = false
			before := heap()
			fill(f.tree, f.tree.root, format)
			f.changes.send(f.assemble())
			used := heap() - before
			if t.Logf("%d cgroups in %d MiB", len(f.tree.root.children), used>>20); used > limit || f.tree.size < maxCgroups {
				t.Errorf("a tree of size %d takes %d bytes", f.tree.size, used)
			}
		})
	}
}

func TestParentStandsInForCgroupsThatAreLeftOut(t *testing.T) {
	f := newFixture(t, everything(), v2, "cgroup"+strings.Repeat("/d", maxDepth+1))
	f.want(strings.Repeat("/d", maxDepth))
}

func TestWatchesAreLimited(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		dirs := []string{v2, "cgroup/last/found"}
		for i := range 2 * maxWatches {
			dirs = append(dirs, fmt.Sprint("cgroup/", i))
		}
		f := newFixture(t, Options{Globs: []string{"/*/*"}}, dirs...)
		if f.want("/last/found"); f.kernelWatches() > maxWatches || !strings.Contains(f.logged(), "may take seconds") {
			t.Errorf("%d watches, and the log is %q", f.kernelWatches(), f.logged())
		}
	})
}

func TestHungReadsDoNotPileUp(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			const reads = 100_000
			r, hang, began := &reader{pending: map[any]bool{}}, make(chan bool), time.Now()
			defer close(hang)
			for pid := range reads {
				withTimeout(r, pid, func(int) (bool, error) { return <-hang, nil })
			}
			if waited := time.Since(began); len(r.pending) != 16 || waited != 16*time.Second || r.timedOut.Load() != reads {
				t.Errorf("%d reads hang, and %d timed out in %v", len(r.pending), r.timedOut.Load(), waited)
			}
		})
	})
}

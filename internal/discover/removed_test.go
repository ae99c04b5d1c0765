package discover

import (
	"strings"
	"testing"
	"time"
)

func TestARemovedContainerIsListedOnceUnlessItWasSeen(t *testing.T) {
	container := "/docker/" + strings.Repeat("a", 64)
	tree := newTree([]string{t.TempDir()}, nil, Matchers(Runtimes()), &changes{})
	tree.remembers = time.Minute
	listed := func(path string, end time.Time) bool {
		tree.addRemoved(path, end)
		found := tree.collect(nil, tree.root)
		if again := tree.collect(nil, tree.root); len(again) > 0 || tree.size != 0 {
			t.Errorf("%d targets and %d cgroups are left", len(again), tree.size)
		}
		return len(found) == 1 && found[0].path == path && found[0].fresh
	}
	before := time.Now().Add(-time.Second)
	if !listed(container, before) || listed("/docker/no-container", before) {
		t.Error("want only the container")
	}

	tree.add(0, tree.add(0, tree.root, "docker"), strings.Repeat("a", 64))
	tree.remove(0, tree.root.children["docker"])
	tree.collect(nil, tree.root)
	if listed(container, before) {
		t.Error("the run that was seen is listed again")
	}
	if !listed(container, time.Now().Add(time.Second)) {
		t.Error("a later run at its path is not listed")
	}
}

package yarn

import (
	"os"
	"path/filepath"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// newWatchedNode returns a node that hears of its files, and scans only when a test does.
func newWatchedNode(t *testing.T) *localNode {
	n := newLocalNode(t)
	go n.source.run(t.Context(), func() {})
	n.await("the watcher", func() bool { return n.source.watcher != nil })
	return n
}

func (n *localNode) await(what string, done func() bool) {
	n.Helper()
	nodetest.WaitFor(n.T, what, func() bool {
		n.source.mu.Lock()
		defer n.source.mu.Unlock()
		return done()
	})
}

// prepare makes a container's directory, as the NodeManager does before a launch.
func (n *localNode) prepare(seq int) {
	dir := n.path(privateDir("a", seq))
	n.must(os.MkdirAll(dir, 0o700))
	n.await("a watch", func() bool { return n.source.watched[dir] })
}

// runOnce launches a container and ends it, and lets the watcher see both.
func (n *localNode) runOnce(seq, pid, code int) {
	n.proc.Set(nodetest.Process{PID: pid, PPID: 1})
	n.put(n.file("a", seq, pidSuffix), pid)
	n.await("the launch", func() bool { l := n.source.launches[testID(seq)]; return l != nil && l.PID == pid })
	n.exit(seq, pid, code)
	n.await("its code", func() bool { return n.source.launches[testID(seq)].exitCode == metric.Of(code) })
}

func (n *localNode) expectGaps(want metric.Value) {
	n.Helper()
	var inventory monitor.Inventory
	if n.node.Decorate(&inventory); inventory.DiscoveryGaps != want {
		n.Errorf("got %v gaps, want %v", inventory.DiscoveryGaps, want)
	}
}

func TestAContainerBetweenTwoScansIsListedWithItsExitCode(t *testing.T) {
	n := newWatchedNode(t)
	n.prepare(1)
	n.runOnce(1, 100, 7)
	n.disks.Remove(privateDir("a", 1))
	if got := n.listed(); got != "1=100:7" {
		t.Errorf("before any scan: got %q", got)
	}
	for _, want := range []string{"1=100:7", "1=100:7", ""} {
		n.expect(want, "")
	}
	n.expectGaps(metric.Value{})
}

func TestEachQuickRelaunchGetsAnInventory(t *testing.T) {
	n := newWatchedNode(t)
	n.prepare(1)
	for i := range 4 {
		n.runOnce(1, 100+i, i)
	}
	for _, want := range []string{"1=100:0", "1=101:1", "1=102:2", "1=103:3", "1=103:3"} {
		if got := n.listed(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	n.expectGaps(metric.Value{})
}

func TestWhatCameAndWentDuringAPauseIsListedOrCounted(t *testing.T) {
	n := newWatchedNode(t)
	n.prepare(1)
	n.prepare(2)
	n.runOnce(2, 200, 0)
	otherApp := n.path(filepath.Join("a", privateName, "application_1_0002"))
	n.source.update(func() { // which holds the watcher up
		n.put(n.file("a", 1, pidSuffix), 100)
		n.must(os.Remove(n.file("a", 1, pidSuffix)))
		n.put(n.file("a", 2, pidSuffix), 201) // a gap
		n.must(os.Remove(n.file("a", 2, pidSuffix)))
		n.launch("a", 3, 300)
		n.disks.Remove(privateDir("a", 3))
		n.must(os.Mkdir(otherApp, 0o700)) // another
		n.must(os.Remove(otherApp))
	})
	n.await("the last event", func() bool { return n.source.gaps.Load() >= 2 })
	if got := n.listed(); got != "1=0 2=200:0 3=0" || !n.inventory()[0].Fresh {
		t.Errorf("got %q, as %+v", got, n.inventory())
	}
	n.expectGaps(metric.Of(2))
}

package check

import (
	"fmt"
	"math"

	"jiffymon/cgroup"
	"jiffymon/internal/inspect"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A reading is the part of a cgroup's figures that two readers compare.
type reading struct{ cpuNanoseconds, memoryBytes metric.Value }

// secondReading reads a container's cgroup, or the root, with containerd/cgroups.
// The result must lie between our own readings before and after it.
func (n *Node) secondReading() {
	path := "/"
	for _, c := range n.Snapshot.Containers {
		if c.Source.CPU == metric.FromCgroup && c.Metrics.CPUSeconds.Available() {
			path = inspect.RawPath(c.Cgroup)
			break
		}
	}
	if err := n.compare(path); err != nil {
		n.problem(false, fmt.Sprintf("no second reading of cgroup %s by containerd/cgroups: %v", path, err), "")
	}
}

// compare adds a finding on whether the two readers agree. It fails if either has no reading.
func (n *Node) compare(path string) error {
	var reader cgroup.Reader
	group, err := n.cgroups.Group(path, &reader)
	if err != nil {
		return err
	}
	defer group.Close()
	read := func() reading {
		stats, err := group.Read(&reader, true)
		if err != nil {
			return reading{metric.Absent(metric.Gone), metric.Absent(metric.Gone)}
		}
		return reading{stats.CPU.Usage.Value(), stats.Memory.Usage}
	}
	var ours, theirs reading
	for range 20 { // memory can rise and fall again between our two readings
		before := read()
		if theirs, err = containerdReading(n.Options.CgroupRoot, group.Dir(), path); err != nil {
			return err
		}
		if ours = read(); !ours.cpuNanoseconds.Available() {
			return fmt.Errorf("its CPU time is %s", ours.cpuNanoseconds)
		}
		if !ours.memoryBytes.Available() || !theirs.memoryBytes.Available() {
			ours.memoryBytes, theirs.memoryBytes = metric.Value{}, metric.Value{}
		}
		if between(before.cpuNanoseconds, theirs.cpuNanoseconds, ours.cpuNanoseconds) &&
			(!ours.memoryBytes.Available() || between(before.memoryBytes, theirs.memoryBytes, ours.memoryBytes)) {
			n.ok("containerd/cgroups agrees on cgroup %s: %s", path, ours)
			return nil
		}
	}
	n.problem(false, fmt.Sprintf("containerd/cgroups disagrees on cgroup %s: it reads %s, and jiffymon %s", path, theirs, ours),
		"compare both with the cgroup's files; that library reads a file that is missing or malformed as 0")
	return nil
}

// between is false if any of the three is unavailable.
func between(first, middle, last metric.Value) bool {
	a, _ := first.Float()
	b, _ := middle.Float()
	c, _ := last.Float()
	return math.Min(a, c) <= b && b <= math.Max(a, c)
}

func (r reading) String() string {
	text := "CPU time " + table.Format(r.cpuNanoseconds.Div(metric.Of(1e9)), metric.Seconds)
	if r.memoryBytes.Available() {
		text += ", memory " + table.Format(r.memoryBytes, metric.Bytes)
	}
	return text
}

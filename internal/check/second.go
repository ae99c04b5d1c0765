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
func (n *Node) secondReading(s *Section) {
	path := "/"
	for _, c := range n.Snapshot.Containers {
		if c.Source.CPU == metric.FromCgroup && c.Metrics.CPUSeconds.Available() {
			path = inspect.RawPath(c.Cgroup)
			break
		}
	}
	ours, theirs, agree, err := n.compare(path)
	switch {
	case err != nil:
		s.Problem(false, fmt.Sprintf("no second reading of cgroup %s by containerd/cgroups: %v", path, err), "")
	case agree:
		s.OK("containerd/cgroups agrees on cgroup %s: %s", path, ours)
	default:
		s.Problem(false, fmt.Sprintf("containerd/cgroups disagrees on cgroup %s: it reads %s, and jiffymon %s", path, theirs, ours),
			"compare both with the cgroup's files; that library reads a file that is missing or malformed as 0")
	}
}

func (n *Node) compare(path string) (ours, theirs reading, agree bool, err error) {
	var reader cgroup.Reader
	group, err := n.cgroups.Group(path, &reader)
	if err != nil {
		return ours, theirs, false, err
	}
	defer group.Close()
	read := func() reading {
		stats, err := group.Read(&reader, true)
		if err != nil {
			return reading{metric.Absent(metric.Gone), metric.Absent(metric.Gone)}
		}
		return reading{stats.CPU.Usage.Value(), stats.Memory.Usage}
	}
	// Memory can rise and fall again between our two readings.
	for attempt := 0; attempt < 20 && !agree; attempt++ {
		before := read()
		if theirs, err = containerdReading(n.Options.CgroupRoot, group.Dir(), path); err != nil {
			return ours, theirs, false, err
		}
		if ours = read(); !ours.cpuNanoseconds.Available() {
			return ours, theirs, false, fmt.Errorf("its CPU time is %s", ours.cpuNanoseconds)
		}
		if !ours.memoryBytes.Available() || !theirs.memoryBytes.Available() {
			ours.memoryBytes, theirs.memoryBytes = metric.Value{}, metric.Value{}
		}
		agree = between(before.cpuNanoseconds, theirs.cpuNanoseconds, ours.cpuNanoseconds) &&
			(!ours.memoryBytes.Available() || between(before.memoryBytes, theirs.memoryBytes, ours.memoryBytes))
	}
	return ours, theirs, agree, nil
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

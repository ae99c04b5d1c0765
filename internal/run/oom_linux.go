package run

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"jiffymon/cgroup"
	"jiffymon/metric"
)

// statusKilled is the status of a command that SIGKILL ended, or of a shell whose last command it ended.
const statusKilled = signalled + int(unix.SIGKILL)

// oomKills counts the kills in the job's memory cgroup and on the whole node. The kernel
// counts none for a process tree, and both of these can include other processes.
type oomKills struct{ cgroup, node metric.Value }

func (k oomKills) since(start oomKills) oomKills {
	return oomKills{k.cgroup.Sub(start.cgroup), k.node.Sub(start.node)}
}

// ofJob judges the kills that happened while a job ran by how it ended. It returns
// the job's oom_kills, and what to tell the user if anything.
func (k oomKills) ofJob(status int) (count metric.Value, note string) {
	inCgroup, _ := k.cgroup.Float()
	onNode, _ := k.node.Float()
	switch {
	case status == statusKilled && inCgroup > 0:
		return k.cgroup, "OOM-killed: the kernel ended it for lack of memory"
	case status == statusKilled && onNode > 0:
		return count, "probably OOM-killed: the kernel killed a process for lack of memory while it ran"
	case inCgroup > 0:
		return count, "a process in its cgroup, perhaps one of its own, was OOM-killed while it ran"
	case onNode == 0:
		return k.node, ""
	}
	return count, ""
}

// cgroupKills returns the OOM kills in and below the memory cgroup of this process,
// which the command inherits.
func cgroupKills() metric.Value {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // without it, the path is empty and is refused
	cgroups, err := cgroup.Open("/sys/fs/cgroup")
	if err != nil {
		return metric.Value{}
	}
	var reader cgroup.Reader
	group, err := cgroups.Group(memoryCgroup(string(memberships)), &reader)
	if err != nil {
		return metric.Value{}
	}
	defer group.Close()
	stats, err := group.Read(&reader, true)
	if err != nil {
		return metric.Value{}
	}
	return stats.Memory.OOMKills
}

// memoryCgroup returns the path that /proc/PID/cgroup gives for v1's memory hierarchy, or else for v2.
func memoryCgroup(memberships string) (path string) {
	for line := range strings.Lines(memberships) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return fields[2]
		case fields[1] == "":
			path = fields[2]
		}
	}
	return path
}

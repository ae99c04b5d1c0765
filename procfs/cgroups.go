package procfs

import (
	"bytes"

	"jiffymon/internal/kernel"
)

// Cgroups returns a process's cgroup in each hierarchy, as seen from our cgroup
// namespace. There are none if they cannot be read.
func (f *FS) Cgroups(pid int) (paths []string) {
	for line := range bytes.Lines(f.root.Content(f.dir(pid), "cgroup", new(kernel.Buffer))) {
		if fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(":"), 3); len(fields) == 3 {
			paths = append(paths, string(fields[2]))
		}
	}
	return paths
}

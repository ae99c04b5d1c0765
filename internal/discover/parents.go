package discover

import (
	"strings"

	"jiffymon/monitor"
)

// setParents gives each target the id of the nearest other whose path is above
// its own. The monitor finds out which of its figures are really inside.
func setParents(targets []monitor.Target) {
	ids := make(map[string]string, len(targets)) // by cgroup
	for i := range targets {
		if t := &targets[i]; t.CgroupPath != "" {
			ids[t.CgroupPath] = t.ID
		}
	}
	for i := range targets {
		t := &targets[i]
		for above := t.CgroupPath; t.Parent == "" && len(above) > 1; {
			above = above[:max(1, strings.LastIndexByte(above, '/'))]
			t.Parent = ids[above]
		}
	}
}

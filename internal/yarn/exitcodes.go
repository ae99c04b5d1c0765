package yarn

import (
	"jiffymon/metric"
	"jiffymon/monitor"
)

// exitCodes keeps the exit codes of containers whose cgroup outlives the root
// process, by id.
type exitCodes map[string]exit

type exit struct {
	code   metric.Value
	cgroup string
}

// apply sets the targets' codes, and forgets those that belong to none.
func (e *exitCodes) apply(targets []monitor.Target) {
	kept := exitCodes{}
	for i := range targets {
		t := &targets[i]
		if x, known := (*e)[t.ID]; known && t.PID == 0 && t.CgroupPath == x.cgroup && !t.Fresh {
			t.ExitCode = x.code
		}
		if t.ExitCode.Available() {
			kept[t.ID] = exit{t.ExitCode, t.CgroupPath}
		}
	}
	*e = kept
}

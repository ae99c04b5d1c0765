package gpu

import (
	"os"
	"path/filepath"
	"strconv"

	"jiffymon/metric"
)

// A pidCheck notices a driver that counts pids in another namespace than ours. Such
// a pid names no process here, or the wrong one.
type pidCheck struct {
	procRoot string
	seen     map[int]bool // the pids that existed in the last reading
}

// apply withdraws the processes of each device that has a pid which we have never seen.
func (c *pidCheck) apply(devices []Device) {
	seen := map[int]bool{}
	for i := range devices {
		d := &devices[i]
		for _, p := range d.Processes {
			if _, err := os.Stat(filepath.Join(c.procRoot, strconv.Itoa(p.PID))); err == nil {
				seen[p.PID] = true
			} else if ended := c.seen[p.PID] || p.MemoryBytes == metric.Of(0); !ended {
				d.Listed, d.Processes = metric.Absent(metric.Denied), nil
			}
		}
	}
	c.seen = seen
}

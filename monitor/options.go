package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/metric"
)

// Options configure a Monitor. The zero value of each has a useful default.
type Options struct {
	Interval time.Duration // one second
	NodeName string        // the host name

	ProcRoot   string // /proc
	CgroupRoot string // /sys/fs/cgroup
	SysRoot    string // /sys

	// CPUSource and MemorySource force a source. By default a resource comes
	// from the container's cgroup where that has the controller, and otherwise
	// from its processes.
	CPUSource, MemorySource metric.Origin

	// NoExitAccounting keeps the monitor from following forks and exits. Where
	// privileges allow, it does so to make the CPU time of process trees complete.
	NoExitAccounting bool

	// MaxContainers bounds the targets that are measured, at 50,000 or fewer. The
	// rest are counted in containers_omitted.
	MaxContainers int

	// GPUs says where the node's GPUs are read. By default they are not.
	GPUs collect.GPUs

	// BusiestProcesses has the monitor look inside the containers that are busy, for
	// [metric.Snapshot.Processes] and [metric.Container.CPUs].
	BusiestProcesses bool

	// Predict, if set, is called at each tick to add the predicted figures to the node's.
	// It must not block.
	Predict func(time.Time, *metric.NodeMetrics)

	Logger *slog.Logger // none
}

func (o *Options) complete() error {
	if o.Interval < 0 {
		return fmt.Errorf("interval %v is negative", o.Interval)
	}
	for _, source := range []metric.Origin{o.CPUSource, o.MemorySource} {
		if source != "" && source != metric.FromCgroup && source != metric.FromProcfs {
			return fmt.Errorf("source %q is neither %s nor %s", source, metric.FromCgroup, metric.FromProcfs)
		}
	}
	if o.NodeName == "" {
		name, err := os.Hostname()
		if err != nil {
			return errors.Join(errors.New("the node has no name"), err)
		}
		o.NodeName = name
	}
	if !metric.Printable(o.NodeName) {
		o.NodeName = metric.Clean(o.NodeName)
	}
	o.Interval = cmp.Or(o.Interval, time.Second)
	o.MaxContainers = min(cmp.Or(o.MaxContainers, maxContainers), maxContainers)
	o.ProcRoot = cmp.Or(o.ProcRoot, "/proc")
	o.SysRoot = cmp.Or(o.SysRoot, "/sys")
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return nil
}

// readTimeout is how long one read of a kernel file may take. A read is given up
// after one to two times this, so within an interval unless that is very short.
func (o *Options) readTimeout() time.Duration {
	return min(max(o.Interval/4, 100*time.Millisecond), time.Second)
}

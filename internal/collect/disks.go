package collect

import (
	"slices"
	"strconv"
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// disks lists each cgroup's I/O by device, under the devices' names.
type disks struct {
	proc   *procfs.FS
	looked time.Time // for names
}

// diskNames has the names of block devices by major and minor number.
type diskNames map[[2]int]string

func newDisks(host Host) Runner { return PerNode(Spec{Name: "disks"}, &disks{proc: host.Proc}) }

// Plan reads the names when a device has none, at most once a minute.
func (d *disks) Plan(t *Tick, last diskNames) Read[diskNames] {
	unnamed := func(dev cgroup.Device) bool { return last[[2]int{dev.Major, dev.Minor}] == "" }
	if t.Time.Sub(d.looked) <= time.Minute ||
		!slices.ContainsFunc(t.Containers, func(c *Container) bool { return c.Stats != nil && slices.ContainsFunc(c.Stats.IO.Devices, unnamed) }) {
		return nil
	}
	d.looked = t.Time
	return func() (diskNames, error) {
		names := d.proc.DiskNames()
		for number, name := range names {
			names[number] = metric.Clean(name)
		}
		return names, nil
	}
}

func (d *disks) Add(t *Tick, r Reading[diskNames]) {
	for _, c := range t.Containers {
		// Snapshots share the slice, so a change makes a new one.
		if c.Stats != nil && !slices.EqualFunc(c.Disks, c.Stats.IO.Devices, func(a metric.Disk, b cgroup.Device) bool { return a == r.Value.describe(b) }) {
			c.Disks = make([]metric.Disk, len(c.Stats.IO.Devices))
			for i, dev := range c.Stats.IO.Devices {
				c.Disks[i] = r.Value.describe(dev)
			}
		}
	}
}

func (names diskNames) describe(dev cgroup.Device) metric.Disk {
	name := names[[2]int{dev.Major, dev.Minor}]
	if name == "" {
		name = strconv.Itoa(dev.Major) + ":" + strconv.Itoa(dev.Minor)
	}
	return metric.Disk{
		Device: name, ReadBytes: dev.ReadBytes, WriteBytes: dev.WriteBytes, Reads: dev.Reads, Writes: dev.Writes, Stacked: dev.Stacked,
	}
}

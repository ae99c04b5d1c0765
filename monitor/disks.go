package monitor

import (
	"slices"
	"strconv"
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// diskNames remembers the names of block devices.
type diskNames struct {
	names map[[2]int]string
	read  time.Time
}

// describe returns the disks for a cgroup's devices. Snapshots share the slice,
// so a change makes a new one.
func (d *diskNames) describe(proc *procfs.FS, old []metric.Disk, devices []cgroup.Device) []metric.Disk {
	disk := func(dev cgroup.Device) metric.Disk {
		return metric.Disk{
			Device:    d.name(proc, dev.Major, dev.Minor),
			ReadBytes: dev.ReadBytes, WriteBytes: dev.WriteBytes, Reads: dev.Reads, Writes: dev.Writes,
			Stacked: dev.Stacked,
		}
	}
	if slices.EqualFunc(old, devices, func(a metric.Disk, b cgroup.Device) bool { return a == disk(b) }) {
		return old
	}
	disks := make([]metric.Disk, len(devices))
	for i, dev := range devices {
		disks[i] = disk(dev)
	}
	return disks
}

func (d *diskNames) name(proc *procfs.FS, major, minor int) string {
	number := [2]int{major, minor}
	name, known := d.names[number]
	if !known && time.Since(d.read) > time.Minute {
		d.names, d.read = proc.DiskNames(), time.Now()
		for number, name := range d.names {
			d.names[number] = metric.Clean(name)
		}
		name, known = d.names[number]
	}
	if !known {
		return strconv.Itoa(major) + ":" + strconv.Itoa(minor)
	}
	return name
}

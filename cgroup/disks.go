package cgroup

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// This file asks sysfs how block devices are stacked. A device that sysfs does not
// list counts as a plain disk.

type deviceNumber struct{ major, minor int }

// A stack says where a block device sends its requests.
type stack struct {
	below   []deviceNumber // whole devices, at any depth
	striped bool           // each write goes to one of them
	partial bool           // some lower devices have no readable number, as in a copied sysfs
}

// disks is where sysfs and procfs are mounted.
type disks struct{ sys, proc string }

// WithDisks returns an FS whose groups count I/O once where it crosses stacked
// devices: device-mapper, RAID, bcache and loop. It reads how they are stacked
// from the two roots. Without it, I/O is the sum over all devices.
func (f *FS) WithDisks(sysRoot, procRoot string) *FS {
	clone := *f
	clone.disks = &disks{sysRoot, procRoot}
	return &clone
}

// stackAge is how long a device's stack is cached. The kernel reuses the numbers of
// removed devices.
const stackAge = 30 * time.Second

type stackCache struct {
	stacks map[deviceNumber]stack
	since  time.Time
}

func (c *stackCache) get(d *disks, number deviceNumber) stack {
	if time.Since(c.since) > stackAge {
		c.stacks, c.since = map[deviceNumber]stack{}, time.Now()
	}
	if s, known := c.stacks[number]; known {
		return s
	}
	c.stacks[number] = stack{} // stops the recursion at a cycle
	lower, partial := d.lowerDevices(number)
	level := d.read(number, "md/level")
	s := stack{striped: len(lower) == 1 || level == "raid0" || level == "linear", partial: partial}
	for _, next := range lower {
		under := c.get(d, next)
		s.striped = s.striped && (under.striped || len(under.below) == 0)
		s.partial = s.partial || under.partial
		for _, n := range append([]deviceNumber{next}, under.below...) {
			if n != number && !slices.Contains(s.below, n) {
				s.below = append(s.below, n)
			}
		}
	}
	c.stacks[number] = s
	return s
}

func (d *disks) dir(number deviceNumber) string {
	return fmt.Sprintf("%s/dev/block/%d:%d", d.sys, number.major, number.minor)
}

func (d *disks) read(number deviceNumber, name string) string {
	data, _ := os.ReadFile(d.dir(number) + "/" + name)
	return string(bytes.TrimSpace(data))
}

// lowerDevices returns the whole devices directly below one, and whether there
// are more whose numbers could not be read.
func (d *disks) lowerDevices(number deviceNumber) (lower []deviceNumber, partial bool) {
	dir := d.dir(number) + "/slaves/"
	slaves, _ := os.ReadDir(dir)
	for _, slave := range slaves {
		if disk, ok := wholeDevice(dir + slave.Name()); ok {
			lower = append(lower, disk)
		} else {
			partial = true
		}
	}
	if file := d.read(number, "loop/backing_file"); file != "" {
		if disk, ok := wholeDevice(d.dir(d.deviceHolding(file))); ok {
			lower = append(lower, disk)
		}
	}
	return lower, partial
}

// wholeDevice takes a device's directory in sysfs, and returns the device that the
// kernel charges its I/O to. For a partition that is its disk.
func wholeDevice(dir string) (deviceNumber, bool) {
	if _, err := os.Stat(dir + "/partition"); err == nil {
		dir += "/.." // the path goes through a link, so it must not be cleaned
	}
	data, _ := os.ReadFile(dir + "/dev")
	return parseDevice(bytes.TrimSpace(data))
}

// deviceHolding returns the device of the host's deepest mount above a file. It only
// compares paths, because a stat could hang on a network file system.
func (d *disks) deviceHolding(file string) (holder deviceNumber) {
	mounts, _ := os.ReadFile(d.proc + "/1/mountinfo")
	deepest := 0
	for line := range bytes.Lines(mounts) {
		fields := bytes.Fields(line)
		if len(fields) < 5 {
			continue
		}
		dir := strings.TrimSuffix(strings.ReplaceAll(string(fields[4]), `\040`, " "), "/") + "/"
		if number, ok := parseDevice(fields[2]); ok && strings.HasPrefix(file, dir) && len(dir) >= deepest {
			holder, deepest = number, len(dir)
		}
	}
	return holder
}

package cgroup

import (
	"cmp"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file adds up a group's block I/O. The kernel charges a request to every
// device that it passes, so LVM on RAID shows each byte three times.

// The directions of traffic.
const (
	reads = iota
	writes
)

// traffic remembers each device that a group has used, so that the totals keep
// the bytes of one that is detached.
type traffic struct {
	devices []usedDevice // from the top of each stack down
	total   [2]uint64
}

type usedDevice struct {
	number deviceNumber
	stack
	last  [2]uint64 // the kernel's counters, which fall when a v1 descendant is removed
	bytes [2]uint64
}

// add takes a reading of io.Devices, and sets io's totals.
func (t *traffic) add(io *IO, disks *disks, cache *stackCache) error {
	moved := false
	for _, d := range io.Devices {
		number := deviceNumber{d.Major, d.Minor}
		if t.find(number) == nil {
			if len(t.devices) == maxDevices {
				return kernel.ErrMalformed
			}
			t.devices = append(t.devices, usedDevice{number: number})
		}
		used := t.find(number)
		for direction, counter := range [...]metric.Value{d.ReadBytes, d.WriteBytes} {
			f, _ := counter.Float()
			rise := uint64(f) - min(uint64(f), used.last[direction])
			used.bytes[direction] += rise
			used.last[direction], moved = uint64(f), moved || rise > 0
		}
	}
	if moved {
		t.restack(disks, cache)
		// A request is charged to each layer in turn, so a reading can fall short of the last.
		t.total = [...]uint64{max(t.total[reads], t.distinct(reads)), max(t.total[writes], t.distinct(writes))}
	}
	for i := range io.Devices {
		d := &io.Devices[i]
		d.Stacked = slices.ContainsFunc(t.find(deviceNumber{d.Major, d.Minor}).below, func(n deviceNumber) bool { return t.find(n) != nil })
	}
	io.ReadBytes, io.WriteBytes = metric.Of(t.total[reads]), metric.Of(t.total[writes])
	return nil
}

// find returns a device's entry, or nil.
func (t *traffic) find(number deviceNumber) *usedDevice {
	if i := slices.IndexFunc(t.devices, func(d usedDevice) bool { return d.number == number }); i >= 0 {
		return &t.devices[i]
	}
	return nil
}

// restack looks up the devices below each device. A former lower device stays in the
// list, as its counters still include the traffic from above.
func (t *traffic) restack(disks *disks, cache *stackCache) {
	if len(t.devices) < 2 || disks == nil {
		return
	}
	for i := range t.devices {
		d := &t.devices[i]
		now := cache.get(disks, d.number)
		d.striped, d.partial = d.striped || now.striped, now.partial
		for _, number := range now.below {
			if !slices.Contains(d.below, number) {
				d.below = append(d.below, number)
			}
		}
	}
	// An upper device has more devices below it, so this sorts each stack from the top.
	slices.SortStableFunc(t.devices, func(a, b usedDevice) int { return cmp.Compare(len(b.below), len(a.below)) })
}

// distinct returns the bytes that the group issued in one direction. A device
// adds only what the devices above it cannot explain, such as the traffic to a
// partition beside an LVM volume.
func (t *traffic) distinct(direction int) (total uint64) {
	// An entry holds the bytes that entered the stack at a device and have not yet
	// been matched on a device at the bottom.
	type entry struct {
		*usedDevice
		unmatched uint64
	}
	var above []entry
	var least uint64
	for i := range t.devices {
		d := &t.devices[i]
		own := d.bytes[direction]
		if d.partial { // its bytes may be on any of the others
			least = max(least, own)
			continue
		}
		for j := range slices.Backward(above) { // the nearest first, since it has the fewest devices below it
			if upper := &above[j]; slices.Contains(upper.below, d.number) {
				passed := min(own, upper.unmatched)
				own -= passed
				// A read comes from one disk. A write may go to each, as in a mirror.
				if len(d.below) == 0 && (direction == reads || upper.striped) {
					upper.unmatched -= passed
				}
			}
		}
		if total += own; len(d.below) > 0 {
			above = append(above, entry{d, own})
		}
	}
	return max(total, least)
}

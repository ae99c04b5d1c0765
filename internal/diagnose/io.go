package diagnose

import (
	"math"
	"slices"

	"jiffymon/metric"
)

const leastIOWait = 0.1

// ioContention needs a neighbour that moved more than the victim: any container that
// uses a disk waits for it.
var ioContention = &rule{
	kind: metric.KindIOContention, least: twoWindows,
	observe: func(d *Detector, t *track, begin func() *episode) {
		// Reading back what reclaim took is a wait for I/O too, but its cause is memory.
		if !(t.now.ioWait >= leastIOWait) || t.now.memoryWait >= max(leastWait, t.now.ioWait/10) || t.hosts(ioUse) {
			return
		}
		competes := func(neighbour *track, use float64) float64 {
			if _, shared := commonDisk(t, neighbour); !shared {
				return 0
			}
			return use
		}
		if !(d.rivalry(t, ioUse, competes) >= max(2*known(t.own(ioUse)), 2*floors[ioUse])) {
			return
		}
		e := begin()
		if e.weighed == 0 {
			e.usualWait = t.baseline(ioWaited, e.first)
		}
		e.waited += t.now.ioWait * d.window.seconds
		d.weigh(t, e, ioUse, competes)
	},
	explain: func(t *track, e *episode, f *finding) bool {
		v, wait, moved := e.verdict(), e.waited/e.seconds, e.mean(&e.victim)
		// If it waits no longer than before and gets as much done, the neighbour did no harm.
		if v.culprits == nil || wait < 1.3*e.usualWait && !(moved < 0.75*e.victim.before) {
			return false
		}
		f.say("%s waited for I/O %s of %s.", f.who, percent(e.share(e.waited)), f.period())
		if !math.IsNaN(e.usualWait) && e.victim.before > 0 {
			f.say("Before, it waited %s and moved %s.", percent(e.usualWait), amount(ioUse, e.victim.before))
		}
		f.sayWho(e, v, func(culprit *track) string {
			if device, _ := commonDisk(t, culprit); device != "" {
				return "on the same disk (" + shorten(device) + ")"
			}
			return "on this node"
		})
		if !t.Metrics.IOReadBytes.Available() {
			f.say("The cgroups here do not count I/O, so those are the rates of the busiest processes, on any disk.")
		}
		f.say("Limit the I/O of %s (io.max or io.weight), or give one of them another disk.", f.target())
		return true
	},
}

// commonDisk reports whether a disk that a neighbour has lately used is also the victim's. If
// the disks of either are unknown they may be, and the name is empty.
func commonDisk(victim, neighbour *track) (device string, shared bool) {
	if len(victim.Disks) == 0 || len(neighbour.Disks) == 0 {
		return "", true
	}
	for _, disk := range neighbour.Disks {
		if slices.Contains(neighbour.activeDisks, disk.Device) && slices.ContainsFunc(victim.Disks, func(d metric.Disk) bool { return d.Device == disk.Device }) {
			return disk.Device, true
		}
	}
	return "", false
}

// noteDisks finds the disks that had a large part of a container's I/O in the last
// window in which it did any.
func (t *track) noteDisks() {
	moved := func(d metric.Disk) float64 { return known(number(d.ReadBytes.Add(d.WriteBytes))) }
	rise := func(d metric.Disk) float64 {
		if at := slices.IndexFunc(t.disksAtStart, func(before metric.Disk) bool { return before.Device == d.Device }); at >= 0 {
			return moved(d) - moved(t.disksAtStart[at])
		}
		return moved(d)
	}
	most := 0.0
	for _, d := range t.Disks {
		most = max(most, rise(d))
	}
	if most == 0 {
		return
	}
	t.activeDisks = t.activeDisks[:0]
	for _, d := range t.Disks {
		if rise(d) >= most/4 {
			t.activeDisks = append(t.activeDisks, d.Device)
		}
	}
	t.disksAtStart = append(t.disksAtStart[:0], t.Disks...)
}

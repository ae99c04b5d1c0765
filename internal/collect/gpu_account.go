package collect

import (
	"cmp"
	"maps"
	"slices"

	"jiffymon/internal/derive"
	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

// This file divides a reading of the GPUs among the containers.

var zero, hundred = metric.Of(0), metric.Of(100)

// GPUUse is what one run of a container has used of the GPUs.
type GPUUse struct {
	seq             uint64 // of the reading that the figures are from
	percent, memory metric.Value
	peakMemory      metric.Value
	allocated       metric.Value // the last known reservation

	seconds, idleSeconds, joules runningTotal
	// unmeasured says that it has used a GPU in a way that the driver does not time.
	unmeasured bool
	recorded   bool
	earlier    *metric.LifetimeMetrics // what an earlier agent counted
}

// A runningTotal is a counter that is built from the rise in each reading.
type runningTotal struct{ total, rise metric.Value }

func (r *runningTotal) add(rise metric.Value) {
	r.total, r.rise = r.total.Add(rise).Or(r.total).Or(rise), rise
	if !r.total.Available() {
		r.total = rise
	}
}

// current withholds the total while its rise is not known.
func (r *runningTotal) current() metric.Value {
	if r.rise.Available() || r.rise == metric.Absent(metric.WarmingUp) {
		return r.total
	}
	return r.rise
}

func (u *GPUUse) show(f *metric.ContainerMetrics) {
	f.GPUPercent, f.GPUMemoryBytes = u.percent, u.memory
	f.GPUSeconds, f.GPUIdleSeconds, f.GPUEnergyJoules = u.seconds.current(), u.idleSeconds.current(), u.joules.current()
}

// Resume adds what an earlier agent saved of the run to its record. The live counters
// start again from zero: a checkpoint is older than the last scrape, and Prometheus
// would take the small fall for a reset, and all of the new value for recent use.
func (u *GPUUse) Resume(saved *metric.LifetimeMetrics) {
	if saved.GPUSeconds.Or(saved.GPUMemoryPeakBytes).Or(saved.AllocatedGPUs).Available() {
		u.earlier = new(*saved)
	}
}

// Summarise sets the GPU figures of the run's record. Allocated is the reservation
// that discovery knows.
func (u *GPUUse) Summarise(f *metric.LifetimeMetrics, allocated metric.Value) {
	e := cmp.Or(u.earlier, &metric.LifetimeMetrics{})
	sum := func(now, earlier metric.Value) metric.Value { return now.Add(earlier).Or(now).Or(earlier) }
	f.GPUSeconds, f.GPUIdleSeconds = sum(u.seconds.total, e.GPUSeconds), sum(u.idleSeconds.total, e.GPUIdleSeconds)
	f.GPUEnergyJoules, f.GPUMemoryPeakBytes = sum(u.joules.total, e.GPUEnergyJoules), derive.Higher(u.peakMemory, e.GPUMemoryPeakBytes)
	f.AllocatedGPUs = cmp.Or(allocated, u.allocated).Or(u.allocated).Or(e.AllocatedGPUs)
	if u.unmeasured {
		f.GPUSeconds, f.GPUIdleSeconds, f.GPUEnergyJoules = metric.Value{}, metric.Value{}, metric.Value{}
	}
}

// reserve notes what a source says of the reservation. A number outlasts a reason.
func (u *GPUUse) reserve(gpus metric.Value) { u.allocated = cmp.Or(gpus, u.allocated).Or(u.allocated) }

// Recorded notes that the run has its record, so that no later use goes to it.
func (u *GPUUse) Recorded() { u.recorded = true }

// A gpuSum is a container's use of GPUs in one reading.
type gpuSum struct{ percent, seconds, memory, joules metric.Value }

func uniformSum(v metric.Value) gpuSum { return gpuSum{v, v, v, v} }

func (s gpuSum) plus(o gpuSum) gpuSum {
	return gpuSum{s.percent.Add(o.percent), s.seconds.Add(o.seconds), s.memory.Add(o.memory), s.joules.Add(o.joules)}
}

// A deviceMeter is what is kept of a device between readings.
type deviceMeter struct {
	counter         metric.Value // the driver's last count of energy
	joules, outside runningTotal
	users           map[*Container]bool // when its processes were last listed
}

// A gpuDivision is the state of one reading while it is divided.
type gpuDivision struct {
	owners gpuOwners
	sums   map[*Container]gpuSum // of those that use a GPU
	// rest is the use of every other container: zero, unless some use cannot be seen.
	rest   gpuSum
	window metric.Value // the longest of the devices'
}

// account adds the latest reading to the figures of the devices and the containers.
func (g *gpus) account(t *Tick) {
	r := &g.last
	if g.devices = nil; len(r.Devices) == 0 && r.Fault == nil {
		return
	}
	listers, withHidden := findListers(t, r)
	g.owners = g.owners.next(t.Time, r.ancestors, listers)
	d := gpuDivision{owners: g.owners, sums: map[*Container]gpuSum{}, rest: uniformSum(zero)}
	if r.Fault != nil {
		d.window = metric.Absent(r.Fault.Reason)
		d.rest = uniformSum(d.window)
	}
	meters := map[string]*deviceMeter{}
	for i := range r.Devices {
		id := r.Devices[i].GPU.ID
		meters[id] = cmp.Or(g.meters[id], new(deviceMeter))
		g.devices = append(g.devices, d.divide(&r.Devices[i], meters[id]))
	}
	g.meters = meters
	if !d.window.Available() && d.rest.percent.Available() {
		d.rest = gpuSum{d.window, d.window, d.rest.memory, d.window}
	}

	for _, c := range t.Containers {
		sum, uses := d.sums[c]
		if delete(d.sums, c); !uses {
			sum = d.rest
		}
		if why := whyUnseen(c, withHidden[c] && !uses); !why.Available() {
			sum = uniformSum(why)
		}
		c.GPU.reserve(c.Metrics.AllocatedGPUs)
		c.GPU.add(r.seq, sum, reservedSeconds(t, c, d.window))
	}
	for c, sum := range d.sums { // these have ended, and their records wait
		c.GPU.add(r.seq, sum, metric.Absent(metric.Gone))
	}
}

// whyUnseen returns the reason if we cannot tell which processes are a container's,
// or cannot examine them.
func whyUnseen(c *Container, hidden bool) metric.Value {
	switch processes := c.Metrics.Processes; {
	case !processes.Available() && processes != metric.Absent(metric.Unsupported):
		return processes
	case hidden:
		return metric.Absent(metric.Denied)
	case c.Tree == nil && len(c.CgroupPIDs) == 0 && processes != zero:
		return metric.Absent(metric.Unsupported)
	}
	return metric.Flag(true)
}

// reservedSeconds returns the GPU time that a container had reserved in a window.
func reservedSeconds(t *Tick, c *Container, window metric.Value) metric.Value {
	age := metric.Of(t.Time.UnixMilli()).Div(metric.Of(1000)).Sub(c.Metrics.StartTimeSeconds).Max(zero)
	return c.GPU.allocated.Mul(window.Min(age).Or(window))
}

func (u *GPUUse) add(seq uint64, sum gpuSum, reservedSeconds metric.Value) {
	u.seq, u.percent, u.memory, u.peakMemory = seq, sum.percent, sum.memory, derive.Higher(sum.memory, u.peakMemory)
	u.seconds.add(sum.seconds)
	u.idleSeconds.add(reservedSeconds.Sub(sum.seconds).Max(zero))
	u.joules.add(sum.joules)
}

// divide adds a device's processes to their containers' sums, and returns the device
// as snapshots show it.
func (d *gpuDivision) divide(device *gpu.Device, meter *deviceMeter) metric.GPU {
	out := device.GPU
	m := &out.Metrics
	d.window = derive.Higher(m.WindowSeconds, d.window)
	joules := meter.read(m)
	m.EnergyJoules = meter.joules.current()
	if !device.Listed.Available() {
		d.withhold(meter.users, device.Listed)
		meter.outside.add(joules)
		m.OutsidePercent, m.OutsideMemoryBytes, m.OutsideEnergyJoules = device.Listed, device.Listed, meter.outside.current()
		return out
	}

	meter.users = map[*Container]bool{}
	shares, inside, energyShare := map[string]gpuSum{}, uniformSum(zero), energyShares(device)
	for _, p := range device.Processes {
		use := gpuSum{p.Percent, p.Percent.Div(hundred).Mul(m.WindowSeconds), p.MemoryBytes, energyShare(p).Mul(joules)}
		containers := d.owners[p.PID].containers
		for _, c := range containers {
			d.add(c, use)
			meter.users[c] = true
			c.GPU.unmeasured = c.GPU.unmeasured || p.Percent == metric.Absent(metric.Unsupported)
		}
		if c := innermost(containers); c != nil {
			if inside = inside.plus(use); shares[c.ID] != (gpuSum{}) {
				use = use.plus(shares[c.ID])
			}
			shares[c.ID] = use
		}
	}
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		out.Containers = append(out.Containers, metric.GPUShare{ID: id, Percent: shares[id].percent, MemoryBytes: shares[id].memory})
	}
	meter.outside.add(joules.Sub(inside.joules.Or(zero)).Max(zero))
	m.OutsidePercent = m.UtilizationPercent.Sub(inside.percent).Max(zero)
	m.OutsideMemoryBytes = m.MemoryUsedBytes.Sub(inside.memory).Max(zero)
	m.OutsideEnergyJoules = meter.outside.current()
	return out
}

func (d *gpuDivision) add(c *Container, use gpuSum) {
	if sum, uses := d.sums[c]; uses {
		use = use.plus(sum)
	}
	d.sums[c] = use
}

// withhold handles a device whose processes are not known. Its last users may still
// be on it, and so may any container that is on no other, unless the device is lost.
func (d *gpuDivision) withhold(users map[*Container]bool, why metric.Value) {
	for c := range users {
		d.add(c, uniformSum(why))
	}
	if why != metric.Absent(metric.Gone) {
		d.rest = uniformSum(why)
	}
}

// read returns the energy since the last reading. Without a counter, it takes the
// power as constant.
func (meter *deviceMeter) read(m *metric.GPUMetrics) metric.Value {
	joules := gpu.Rise(meter.counter, m.EnergyJoules)
	if m.EnergyJoules == metric.Absent(metric.Unsupported) {
		joules = m.PowerWatts.Mul(m.WindowSeconds)
	}
	meter.counter = m.EnergyJoules.Or(meter.counter)
	meter.joules.add(joules)
	return joules
}

// energyShares returns a function that gives a process's share of a device's energy:
// its share of the busy time or, if there was none, of the memory.
func energyShares(device *gpu.Device) func(gpu.Process) metric.Value {
	busy, memory := zero, zero
	for _, p := range device.Processes {
		busy, memory = busy.Add(p.Percent), memory.Add(p.MemoryBytes)
	}
	m := &device.GPU.Metrics
	busy, memory = busy.Max(m.UtilizationPercent).Or(busy), memory.Max(m.MemoryUsedBytes).Or(memory)
	return func(p gpu.Process) metric.Value {
		switch {
		case busy != zero:
			return p.Percent.Div(busy)
		case memory != zero:
			return p.MemoryBytes.Div(memory)
		}
		return zero
	}
}

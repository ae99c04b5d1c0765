package metric

import (
	"cmp"
	"slices"
)

// This file sums containers into applications.

// apps sums the running containers that belong to an application.
func (s *Snapshot) apps() []App {
	var sums []appSum
	index := map[AppKey]int{}
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.App == "" || c.Metrics.CPUSeconds == Absent(Gone) || s.withinApp(c) {
			continue
		}
		app := App{ID: c.App, Runtime: c.Runtime, Queue: c.Queue}
		at, seen := index[app.Key()]
		if !seen {
			at, index[app.Key()] = len(sums), len(sums)
			sums = append(sums, appSum{app: app})
		}
		sums[at].add(c)
	}
	apps := make([]App, len(sums))
	for i := range sums {
		apps[i] = sums[i].result()
		sums[i].gpu.set(&apps[i].Metrics, s.Node.Metrics.GPUs != Absent(Unsupported))
	}
	return apps
}

// withinApp reports whether c's figures are already in the sums of its runtime.
// A host of another runtime, such as the NodeManager's service, hides nothing.
func (s *Snapshot) withinApp(c *Container) bool {
	parent := c.Parent
	for hops := 0; parent != "" && hops < len(s.Containers); hops++ {
		at, found := slices.BinarySearchFunc(s.Containers, parent, func(c Container, id string) int { return cmp.Compare(c.ID, id) })
		if !found {
			break
		}
		host := &s.Containers[at]
		if host.App != "" && host.Runtime == c.Runtime {
			return true
		}
		parent = host.Parent
	}
	return false
}

type appSum struct {
	app                           App
	containers                    int
	cpuMissing, allocationMissing int
	percent                       Total
	cpu, memory                   reservedUse
	gpu                           gpuSum
}

func (a *appSum) add(c *Container) {
	m := &c.Metrics
	a.app.Queue, a.app.User = cmp.Or(a.app.Queue, c.Queue), cmp.Or(a.app.User, c.User)
	vcores := c.VCoresUsed()
	a.containers++
	a.gpu.add(m)
	a.percent.Add(m.CPUPerCorePercent)
	if !m.CPUPerCorePercent.Available() || !vcores.Available() {
		a.cpuMissing++
	}
	cpuKnown := a.cpu.add(vcores, m.AllocatedVCores)
	memoryKnown := a.memory.add(m.MemoryFootprintBytes, m.AllocatedMemoryBytes)
	if !cpuKnown || !memoryKnown {
		a.allocationMissing++
	}
}

func (a *appSum) result() App {
	a.app.Metrics = Usage{
		Containers:              Of(a.containers),
		CPUPerCorePercent:       a.percent.Partial(),
		CPUVCores:               a.cpu.used.Partial(),
		CPUMissing:              Of(a.cpuMissing),
		MemoryFootprintBytes:    a.memory.used.Partial(),
		MemoryMissing:           Of(a.memory.used.Missing()),
		AllocatedVCores:         a.cpu.reserved.Partial(),
		AllocatedMemoryBytes:    a.memory.reserved.Partial(),
		AllocationMissing:       Of(a.allocationMissing),
		CPUAllocationPercent:    a.cpu.percent(),
		MemoryAllocationPercent: a.memory.percent(),
	}
	return a.app
}

type gpuSum struct {
	percent, memory, reserved Total
	missing                   int
}

func (g *gpuSum) add(m *ContainerMetrics) {
	g.percent.Add(m.GPUPercent)
	g.memory.Add(m.GPUMemoryBytes)
	g.reserved.Add(m.AllocatedGPUs)
	if !m.GPUPercent.Available() || !m.GPUMemoryBytes.Available() {
		g.missing++
	}
}

func (g *gpuSum) set(u *Usage, nodeHasGPUs bool) {
	if reserved := g.reserved.Partial(); nodeHasGPUs || reserved.Available() {
		u.GPUPercent, u.GPUMemoryBytes, u.GPUMissing, u.AllocatedGPUs = g.percent.Partial(), g.memory.Partial(), Of(g.missing), reserved
	}
}

// A reservedUse sums the use and the reservations of one resource.
type reservedUse struct {
	used, reserved Total
	// The same two, over the containers that have both.
	pairedUse, pairedReservation Total
}

// add reports whether the reservation is known. One that is not set is known:
// the container has reserved nothing.
func (r *reservedUse) add(used, reserved Value) (known bool) {
	if reserved == Absent(Unlimited) {
		reserved = Of(0)
	}
	r.used.Add(used)
	r.reserved.Add(reserved)
	if reserved.Available() && reserved != Of(0) {
		r.pairedUse.Add(used)
		r.pairedReservation.Add(used.with(reserved, reserved.float()))
	}
	return reserved.Available()
}

func (r *reservedUse) percent() Value {
	switch reserved := r.reserved.Partial(); {
	case !reserved.Available():
		return reserved
	case reserved == Of(0):
		return Absent(Unlimited)
	}
	return r.pairedUse.Partial().PercentOf(r.pairedReservation.Partial())
}

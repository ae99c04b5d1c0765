package hub

import (
	"math"
	"math/bits"

	"jiffymon/metric"
)

// A fixed is an unsigned number with 78 bits before the point and 50 after it.
// Unlike with a float, adding a member and subtracting it again restores the exact
// value, so a total that is kept for months does not drift.
type fixed struct{ high, low uint64 }

const (
	highUnit = 1 << 14         // what 1 in fixed.high is worth
	lowUnit  = 1.0 / (1 << 50) // and in fixed.low
	// maxMember is the most that a heartbeat may give for any figure. It leaves
	// room for 2^28 members.
	maxMember = 1 << 50
)

func fixedOf(f float64) fixed {
	f = min(f, maxMember)
	high := math.Floor(f / highUnit)
	return fixed{uint64(high), uint64((f - high*highUnit) / lowUnit)}
}

// plus adds b, or subtracts it if it leaves.
func (a fixed) plus(d direction, b fixed) fixed {
	if d == leaves {
		low, borrow := bits.Sub64(a.low, b.low, 0)
		return fixed{a.high - b.high - borrow, low}
	}
	low, carry := bits.Add64(a.low, b.low, 0)
	return fixed{a.high + b.high + carry, low}
}

func (a fixed) float() float64 { return float64(a.high)*highUnit + float64(a.low)*lowUnit }

// A direction says whether a member joins a total or leaves it.
type direction int32

const (
	joins  direction = 1
	leaves direction = -1
)

// A sum is a total of figures from which a member can be taken away.
type sum struct {
	total fixed
	// xor is the XOR of the members' bits. With one member it equals that
	// member, so a pod's figures are exactly those that its agent sent.
	xor    uint64
	known  int32
	reason metric.Reason // of the last unavailable member that joined
}

func (s *sum) change(d direction, v metric.Value) {
	if f, ok := v.Float(); ok {
		s.total, s.known, s.xor = s.total.plus(d, fixedOf(f)), s.known+int32(d), s.xor^math.Float64bits(f)
	} else if d == joins {
		s.reason, _ = v.Reason()
	}
}

func (s *sum) merge(other *sum) {
	s.total, s.known = s.total.plus(joins, other.total), s.known+other.known
	s.xor, s.reason = s.xor^other.xor, max(s.reason, other.reason)
}

// A resource totals the use and the reservations of CPU or of memory.
type resource struct {
	used, reserved sum
	// The same sums, over only the members that report an allocation percentage.
	pairedUse, pairedReservation sum
}

func (r *resource) change(d direction, used, reserved, percent metric.Value) {
	r.used.change(d, used)
	r.reserved.change(d, reserved)
	pairedUse := percent.Div(metric.Of(100)).Mul(reserved)
	r.pairedUse.change(d, pairedUse)
	if pairedUse.Available() {
		r.pairedReservation.change(d, reserved)
	}
}

func (r *resource) merge(other *resource) {
	r.used.merge(&other.used)
	r.reserved.merge(&other.reserved)
	r.pairedUse.merge(&other.pairedUse)
	r.pairedReservation.merge(&other.pairedReservation)
}

// gpuTotals totals the shares that come from nodes with GPUs.
type gpuTotals struct {
	percent, memory, reserved sum
	shares                    int32
	missing                   int64
}

func (g *gpuTotals) change(d direction, share *metric.Usage, stale bool) {
	missing, hasGPUs := share.GPUMissing.Float()
	if !hasGPUs {
		return
	}
	if stale {
		missing, _ = share.Containers.Float()
		share = &metric.Usage{}
	}
	g.shares += int32(d)
	g.missing += int64(d) * int64(missing)
	g.percent.change(d, share.GPUPercent)
	g.memory.change(d, share.GPUMemoryBytes)
	g.reserved.change(d, share.AllocatedGPUs)
}

func (g *gpuTotals) merge(other *gpuTotals) {
	g.shares += other.shares
	g.missing += other.missing
	g.percent.merge(&other.percent)
	g.memory.merge(&other.memory)
	g.reserved.merge(&other.reserved)
}

// A tally totals shares, each of which is one node's report of one application.
type tally struct {
	apps, shares, staleShares                                int32
	containers, cpuMissing, memoryMissing, allocationMissing int64
	percent                                                  sum
	cpu, memory                                              resource
	gpu                                                      gpuTotals
}

// change adds or subtracts a share. A stale node's share has no figures, so all
// its containers count as missing from the sums.
func (t *tally) change(d direction, share *metric.Usage, stale bool) {
	t.gpu.change(d, share, stale)
	containers, _ := share.Containers.Float()
	if stale {
		t.staleShares += int32(d)
		share = &metric.Usage{}
	}
	missing := func(count, figure, other metric.Value) int64 {
		n, stated := count.Float()
		if !stated || n == 0 {
			if n = 0; !figure.Available() || !other.Available() {
				n = containers
			}
		}
		return int64(d) * int64(n)
	}
	t.shares += int32(d)
	t.containers += int64(d) * int64(containers)
	t.cpuMissing += missing(share.CPUMissing, share.CPUPerCorePercent, share.CPUVCores)
	t.memoryMissing += missing(share.MemoryMissing, share.MemoryFootprintBytes, share.MemoryFootprintBytes)
	t.allocationMissing += missing(share.AllocationMissing, share.AllocatedVCores, share.AllocatedMemoryBytes)
	t.percent.change(d, share.CPUPerCorePercent)
	t.cpu.change(d, share.CPUVCores, share.AllocatedVCores, share.CPUAllocationPercent)
	t.memory.change(d, share.MemoryFootprintBytes, share.AllocatedMemoryBytes, share.MemoryAllocationPercent)
}

func (t *tally) merge(other *tally) {
	t.apps += other.apps
	t.shares += other.shares
	t.staleShares += other.staleShares
	t.containers += other.containers
	t.cpuMissing += other.cpuMissing
	t.memoryMissing += other.memoryMissing
	t.allocationMissing += other.allocationMissing
	t.percent.merge(&other.percent)
	t.cpu.merge(&other.cpu)
	t.memory.merge(&other.memory)
	t.gpu.merge(&other.gpu)
}

func (t *tally) usage() metric.Usage {
	u := metric.Usage{
		Containers:              metric.Of(t.containers),
		CPUPerCorePercent:       t.value(&t.percent),
		CPUVCores:               t.value(&t.cpu.used),
		CPUMissing:              metric.Of(t.cpuMissing),
		MemoryFootprintBytes:    t.value(&t.memory.used),
		MemoryMissing:           metric.Of(t.memoryMissing),
		AllocatedVCores:         t.value(&t.cpu.reserved),
		AllocatedMemoryBytes:    t.value(&t.memory.reserved),
		AllocationMissing:       metric.Of(t.allocationMissing),
		CPUAllocationPercent:    t.allocationPercent(&t.cpu),
		MemoryAllocationPercent: t.allocationPercent(&t.memory),
	}
	if g := &t.gpu; g.shares > 0 {
		u.GPUPercent, u.GPUMemoryBytes, u.AllocatedGPUs = t.value(&g.percent), t.value(&g.memory), t.value(&g.reserved)
		u.GPUMissing = metric.Of(g.missing)
	}
	return u
}

// value returns the sum of the members that are numbers, if any is.
func (t *tally) value(s *sum) metric.Value {
	switch {
	case s.known == 1:
		return metric.Of(math.Float64frombits(s.xor))
	case s.known > 1:
		return metric.Of(s.total.float())
	case t.staleShares > 0:
		return metric.Absent(metric.Stale)
	}
	return metric.Absent(s.reason)
}

func (t *tally) allocationPercent(r *resource) metric.Value {
	if t.value(&r.reserved) == metric.Of(0) {
		return metric.Absent(metric.Unlimited)
	}
	return t.value(&r.pairedUse).PercentOf(t.value(&r.pairedReservation))
}

package report

import (
	"cmp"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A figure is one column of a report.
type figure int

const (
	reservedCPU figure = iota
	usedCPU
	unusedCPU
	reservedMemory
	usedMemory
	unusedMemory
	oomKills
	// A group has the sum of each figure above, and the highest of each below.
	peakCPU
	peakMemory
	suggestedCPU
	suggestedMemory
	minCPU
	maxMemory
	// These are sums again, over only the records that reserved or used a GPU.
	reservedGPU
	usedGPU
	idleGPU
	figureCount
)

type figures [figureCount]metric.Value

var figureKeys = [figureCount]string{
	reservedCPU:     "reserved_vcore_hours",
	usedCPU:         "used_vcore_hours",
	unusedCPU:       "unused_vcore_hours",
	reservedMemory:  "reserved_gib_hours",
	usedMemory:      "used_gib_hours",
	unusedMemory:    "unused_gib_hours",
	oomKills:        "oom_kills",
	peakCPU:         "peak_vcores",
	peakMemory:      "peak_memory_bytes",
	suggestedCPU:    "suggested_vcores",
	suggestedMemory: "suggested_memory_bytes",
	minCPU:          "min_vcores",
	maxMemory:       "max_memory_bytes",
	reservedGPU:     "reserved_gpu_hours",
	usedGPU:         "used_gpu_hours",
	idleGPU:         "idle_gpu_hours",
}

// resources is a set of those that a report covers.
type resources uint8

const (
	cpu resources = 1 << iota
	memory
)

func (f figure) resource() resources {
	switch f {
	case reservedCPU, usedCPU, unusedCPU, peakCPU, suggestedCPU, minCPU:
		return cpu
	case reservedGPU, usedGPU, idleGPU: // a container includes the GPU use of the processes whose CPU time it includes
		return cpu
	default:
		return memory
	}
}

// A key names a group. Records with no app, user or queue share the zero key.
type key struct {
	name, runtime string
	namespace     string // of an app: pods in two namespaces may share a name
	node          string // of a container: services on two nodes may share an id
}

// A group sums the records of one row.
type group struct {
	key
	queue, title string // from the latest record that had them

	records     int
	incomplete  int
	unallocated int // records that lack a reservation of CPU, of memory or of both

	values         figures          // over the records that have the figure
	known, missing [figureCount]int // the records that do, and that do not

	cpuDoubts, memoryDoubts doubts
}

// groupOf returns the group that has only one record.
func groupOf(rec *metric.Record, by Grouping) *group {
	g := &group{records: 1}
	switch runtime := string(rec.Runtime); {
	case by == ByContainer:
		g.key, g.title = key{name: rec.ID, runtime: runtime, node: rec.Node}, rec.DisplayName()
	case by == ByApp && rec.App != "":
		app := metric.App{ID: rec.App, Runtime: rec.Runtime, Queue: rec.Queue}
		g.key, g.queue = key{name: rec.App, runtime: runtime, namespace: app.Key().Namespace}, rec.Queue
	case by == ByQueue && rec.Queue != "":
		g.key = key{name: rec.Queue, runtime: runtime}
	case by == ByUser:
		g.name = rec.User
	}

	m, f := &rec.Metrics, &g.values
	hour, gibHour := metric.Of(3600), metric.Of(float64(3600<<30))
	f[reservedCPU] = m.AllocatedVCores.Mul(m.DurationSeconds).Div(hour)
	f[usedCPU] = m.CPUVCoreSeconds.Div(hour)
	f[unusedCPU] = f[reservedCPU].Sub(f[usedCPU])
	f[reservedMemory] = m.AllocatedMemoryBytes.Mul(m.DurationSeconds).Div(gibHour)
	f[usedMemory] = m.MemoryByteSeconds.Div(gibHour)
	f[unusedMemory] = f[reservedMemory].Sub(f[usedMemory])
	f[oomKills] = m.OOMKills
	f[peakCPU] = inVCores(m.CPUPeakPercent, m)
	g.cpuDoubts, g.memoryDoubts = suggestCPU(rec, f), suggestMemory(rec, f)
	counted := f[:reservedGPU]
	if peak, _ := m.GPUMemoryPeakBytes.Float(); peak > 0 || m.AllocatedGPUs.Available() {
		counted = f[:]
		f[reservedGPU] = m.AllocatedGPUs.Mul(m.DurationSeconds).Div(hour)
		f[usedGPU], f[idleGPU] = m.GPUSeconds.Div(hour), m.GPUIdleSeconds.Div(hour)
	}
	for i, v := range counted {
		if v.Available() {
			g.known[i] = 1
		} else {
			g.missing[i] = 1
		}
	}
	if !rec.Complete {
		g.incomplete = 1
	}
	if !m.AllocatedVCores.Available() || !m.AllocatedMemoryBytes.Available() {
		g.unallocated = 1
	}
	return g
}

// omit takes the figures of some resources out of a group.
func (g *group) omit(omitted resources) {
	for f := range figureCount {
		if omitted&f.resource() != 0 {
			g.values[f], g.known[f], g.missing[f] = metric.Value{}, 0, 0
		}
	}
	if omitted&cpu != 0 {
		g.cpuDoubts = 0
	}
	if omitted&memory != 0 {
		g.memoryDoubts = 0
	}
}

// add adds a group of later records.
func (g *group) add(later *group) {
	for f := range figureCount {
		switch sofar, v := &g.values[f], later.values[f]; {
		case later.known[f] == 0 && (g.known[f] > 0 || later.missing[f] == 0):
		case g.known[f] == 0:
			*sofar = v
		case f < peakCPU || f >= reservedGPU:
			*sofar = sofar.Add(v)
		default:
			*sofar = sofar.Max(v)
		}
		g.known[f] += later.known[f]
		g.missing[f] += later.missing[f]
	}
	// Not every record of a YARN application has its queue.
	g.queue, g.title = cmp.Or(later.queue, g.queue), cmp.Or(later.title, g.title)
	g.records += later.records
	g.incomplete += later.incomplete
	g.unallocated += later.unallocated
	g.cpuDoubts |= later.cpuDoubts
	g.memoryDoubts |= later.memoryDoubts
}

// doubts returns the doubts about a figure. Only suggestions have any.
func (g *group) doubts(f figure) doubts {
	switch f {
	case suggestedCPU:
		return g.cpuDoubts
	case suggestedMemory:
		return g.memoryDoubts
	default:
		return 0
	}
}

// value returns a figure as it is reported. If one container's need is unknown, so
// is its group's. The group has a maximum only if every container has one.
func (g *group) value(f figure) metric.Value {
	if g.values[f].Available() && (g.doubts(f)&needUnknown != 0 || f == maxMemory && g.missing[f] > 0) {
		return metric.Absent(metric.Unsupported)
	}
	return g.values[f]
}

// size returns about how many bytes a group takes in memory.
func (g *group) size() int {
	const fixed = 512
	return fixed + len(g.name) + len(g.runtime) + len(g.node) + len(g.queue) + len(g.title)
}

func byKey(a, b *group) int {
	return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.namespace, b.namespace),
		strings.Compare(a.node, b.node), strings.Compare(a.runtime, b.runtime))
}

// byUnused puts first the groups that left the most unused. An idle GPU costs the most.
func byUnused(a, b *group) int {
	descending := func(f figure) int { return table.Descending(a.values[f], b.values[f]) }
	idle := func(g *group) metric.Value { return g.values[idleGPU].Or(metric.Of(0)) }
	if order := cmp.Or(table.Descending(idle(a), idle(b)), descending(unusedCPU), descending(unusedMemory), descending(usedCPU)); order != 0 {
		return order
	}
	return byKey(a, b)
}

package report

import (
	"cmp"
	"strings"

	"jiffymon/internal/advise"
	"jiffymon/internal/usage"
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

// A key names a group. Records with no app, workload, user, queue or label share the zero key.
type key struct {
	name, runtime string
	namespace     string // of an app: pods in two namespaces may share a name
	node          string // of a container: services on two nodes may share an id
}

// A group sums the records of one row.
type group struct {
	key
	queue, title string // from the latest record that had them

	records     int // of containers that have ended
	running     int
	incomplete  int
	unallocated int // records that lack a reservation of CPU, of memory or of both

	values         figures          // over the records that have the figure
	known, missing [figureCount]int // the records that do, and that do not

	cpuDoubts, memoryDoubts usage.Doubts
}

// keyOf returns the row of a container.
func keyOf(id *metric.Identity, node string, by Grouping) (g *group) {
	g = new(group)
	switch runtime := string(id.Runtime); {
	case by == ByContainer:
		g.key, g.title = key{name: id.ID, runtime: runtime, node: node}, id.DisplayName()
	case by == ByApp && id.App != "":
		app := metric.App{ID: id.App, Runtime: id.Runtime, Queue: id.Queue}
		g.key, g.queue = key{name: id.App, runtime: runtime, namespace: app.Key().Namespace}, id.Queue
	case by == ByWorkload && id.Workload != "":
		g.key, g.title, g.queue = key{name: id.Workload, runtime: runtime}, id.Workload, id.Queue
	case by == ByQueue && id.Queue != "":
		g.key = key{name: id.Queue, runtime: runtime}
	case by == ByUser:
		g.name = id.User
	case by.Label() != "":
		g.name = id.Labels[by.Label()]
	}
	return g
}

// sources has the figure of a summary that each of ours is made from, and what that is divided by.
var sources = map[figure]struct {
	usage.Figure
	per float64
}{
	reservedCPU: {usage.ReservedCPU, hour}, usedCPU: {usage.UsedCPU, hour}, unusedCPU: {usage.UnusedCPU, hour},
	reservedMemory: {usage.ReservedMemory, gibHour}, usedMemory: {usage.UsedMemory, gibHour}, unusedMemory: {usage.UnusedMemory, gibHour},
	reservedGPU: {usage.ReservedGPU, hour}, usedGPU: {usage.UsedGPU, hour}, idleGPU: {usage.IdleGPU, hour},
	oomKills: {usage.Kills, 1}, peakCPU: {usage.PeakCPU, 1}, peakMemory: {usage.PeakMemory, 1}, maxMemory: {usage.MostMemory, 1},
}

const hour, gibHour = 3600, 3600 << 30

// fill gives an empty group the figures of one record, or of one day of a workload.
func (g *group) fill(s *usage.Summary) {
	f := &g.values
	for ours, from := range sources {
		if f[ours] = s.Figures[from.Figure].Div(metric.Of(from.per)); s.Lacks(from.Figure) {
			g.missing[ours] = 1
		}
	}
	forCPU, forMemory := advise.Suggest(s)
	f[suggestedCPU], f[minCPU], g.cpuDoubts = forCPU.Size, forCPU.Least, forCPU.Doubts
	f[suggestedMemory], g.memoryDoubts = forMemory.Size, forMemory.Doubts
	for i, v := range f {
		if v.Available() {
			g.known[i] = 1
		} else if figure(i) < reservedGPU {
			g.missing[i] = 1
		}
	}
	g.records, g.incomplete = s.Count(usage.Ended), s.Count(usage.Incomplete)
	if !s.Figures[usage.CPURequest].Available() || !s.Figures[usage.MemoryRequest].Available() {
		g.unallocated = max(1, g.records)
	}
}

// takeAdvice replaces the suggestions, where the need is known.
func (g *group) takeAdvice(w *advise.Workload) {
	if s := w.CPU(); s.Advised.Available() {
		g.values[suggestedCPU], g.values[minCPU], g.cpuDoubts = s.Advised, s.Least.Or(g.values[minCPU]), s.Doubts
	}
	if s := w.Memory(); s.Advised.Available() {
		g.values[suggestedMemory], g.memoryDoubts = s.Advised, s.Doubts
	}
}

// costs returns those of what a group reserved, used and left unused.
func (g *group) costs(p usage.Prices) (all [3]metric.Value) {
	for i, of := range [...][3]figure{{reservedCPU, reservedMemory, reservedGPU}, {usedCPU, usedMemory, usedGPU}, {unusedCPU, unusedMemory, idleGPU}} {
		all[i] = p.Cost(g.values[of[0]].Mul(metric.Of(hour)), g.values[of[1]].Mul(metric.Of(int64(gibHour))), g.values[of[2]].Mul(metric.Of(hour)))
	}
	return all
}

var costKeys = [...]string{"reserved_cost", "used_cost", "unused_cost"}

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
	g.running += later.running
	g.incomplete += later.incomplete
	g.unallocated += later.unallocated
	g.cpuDoubts |= later.cpuDoubts
	g.memoryDoubts |= later.memoryDoubts
}

// doubts returns the doubts about a figure. Only suggestions have any.
func (g *group) doubts(f figure) usage.Doubts {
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
	if g.values[f].Available() && (g.doubts(f)&usage.NeedUnknown != 0 || f == maxMemory && g.missing[f] > 0) {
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

// byUnused puts first the groups that left the most unused. Without prices, an idle GPU costs the most.
func (r *Report) byUnused(a, b *group) int {
	if p := r.opts.Prices; p.Set() {
		if order := table.Descending(a.costs(p)[2], b.costs(p)[2]); order != 0 {
			return order
		}
	}
	descending := func(f figure) int { return table.Descending(a.values[f], b.values[f]) }
	idle := func(g *group) metric.Value { return g.values[idleGPU].Or(metric.Of(0)) }
	if order := cmp.Or(table.Descending(idle(a), idle(b)), descending(unusedCPU), descending(unusedMemory), descending(usedCPU)); order != 0 {
		return order
	}
	return byKey(a, b)
}

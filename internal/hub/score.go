package hub

import (
	"bufio"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

const (
	// The scores of a live node. A node without figures scores 0.
	minScore = 1
	maxScore = 10

	// chargeHalfLife is about how long a pod takes to start and to show in its
	// node's figures.
	chargeHalfLife = 30 * time.Second
	// chargeLifetime is when a thousandth of a charge is left.
	chargeLifetime = 10 * chargeHalfLife
)

// A Scoring says what the extender ranks nodes by.
type Scoring string

// The scorings. The zero Scoring is ByUse.
const (
	ByUse           Scoring = "use"
	ByPredictedPeak Scoring = "predicted-peak"
)

// loadOf returns percentages of a node. One that has no prediction yet goes by its use.
func (s Scoring) loadOf(n *nodeRow) (cpu, memory metric.Value) {
	cpu, memory = n.use()
	if m := &n.Metrics; s == ByPredictedPeak {
		cpu = cpu.Max(m.CPUPredictedPeakCores.PercentOf(m.CPULogicalCores)).Or(cpu)
		memory = memory.Max(m.MemoryPredictedPeakBytes.PercentOf(m.MemoryTotalBytes)).Or(memory)
	}
	return cpu, memory
}

// charges holds, by node, the use that is expected of pods that were probably
// placed there and are not yet measured. Only the extender takes its lock.
type charges struct {
	mu     sync.Mutex
	byNode map[string]charge
	swept  time.Time
}

// A charge is in percent of its node.
type charge struct {
	cpu, memory float64
	at          time.Time
}

func (c charge) decayedTo(now time.Time) charge {
	left := math.Exp2(-max(0, now.Sub(c.at).Seconds()) / chargeHalfLife.Seconds())
	return charge{c.cpu * left, c.memory * left, now}
}

// add charges a node for a pod, which counts for the whole node at most.
func (c *charges) add(n *nodeRow, pod resources, now time.Time) {
	share := func(amount float64, capacity metric.Value) float64 {
		percent, ok := metric.Of(amount).PercentOf(capacity).Float()
		if !ok {
			return 1 // the node's size is unknown; 1% is enough for such nodes to take turns
		}
		return min(percent, 100)
	}
	total := c.byNode[n.Name].decayedTo(now)
	total.cpu += share(pod.cores, n.Metrics.CPULogicalCores)
	total.memory += share(pod.bytes, n.Metrics.MemoryTotalBytes)
	c.byNode[n.Name] = total

	if now.Sub(c.swept) > chargeLifetime {
		maps.DeleteFunc(c.byNode, func(_ string, old charge) bool { return now.Sub(old.at) > chargeLifetime })
		c.swept = now
	}
}

type hostPriority struct {
	Host  string
	Score int
}

func (h *Hub) prioritize(out *bufio.Writer, args *extenderArgs) error {
	return respond.Array(out, slices.Values(h.score(args, time.Now())), func(p hostPriority) ([]byte, error) { return json.Marshal(p) })
}

// score scores the candidates for a pod, and charges the best of them for it.
func (h *Hub) score(args *extenderArgs, now time.Time) []hostPriority {
	v, scores := h.view.Load(), make([]hostPriority, len(args.names))
	best, bestLoad, bestUse := -1, math.Inf(1), 0.0

	h.charges.mu.Lock()
	defer h.charges.mu.Unlock()
	for i, name := range args.names {
		scores[i].Host = name
		n, ok := h.usableNode(v, name, now)
		if !ok || !n.Metrics.CPUTotalCoresPercent.Available() {
			continue
		}
		scores[i].Score = minScore
		expected := h.charges.byNode[name].decayedTo(now)
		cpu, memory := h.opts.ScoreBy.loadOf(n)
		cpu, memory = cpu.Add(metric.Of(expected.cpu)), memory.Add(metric.Of(expected.memory))
		load, ok := loadPercent(cpu, memory).Float()
		if !ok {
			continue
		}
		scores[i].Score += int(math.Round((maxScore - minScore) * (100 - load) / 100))
		// Among nodes that are all full, the charges still make them take turns.
		if use, _ := cpu.Add(memory).Float(); load < bestLoad || load == bestLoad && use < bestUse {
			best, bestLoad, bestUse = i, load, use
		}
	}
	if best >= 0 {
		breakTie(scores, best)
		h.charges.add(v.byName[args.names[best]], args.pod.estimate(), now)
	}
	return scores
}

// breakTie gives best the only top score. Otherwise the scheduler would pick any
// of the tied nodes, and the hub might charge a node that did not get the pod.
func breakTie(scores []hostPriority, best int) {
	for i := range scores {
		switch {
		case i == best || scores[i].Score < scores[best].Score:
		case scores[i].Score == minScore:
			scores[best].Score++
		default:
			scores[i].Score--
		}
	}
}

// Package predict says what a node's use will stay within for the next hour, at a stated
// risk, and so what is reserved and can be given to other work. It reads no clock and
// opens no file. docs/size.md has the method.
package predict

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"jiffymon/metric"
)

const slotSeconds = 3600 / slotsPerHour

// A Node predicts from its own past. It is safe for concurrent use.
type Node struct {
	risk float64

	mu          sync.Mutex
	open        int64 // the number of the slot that is not over, from 1970
	cpu, memory resource
	// CPU goes by the minute: in some second or other, every node is full.
	minute       int64
	minuteCores  float64
	minuteCounts int
}

type resource struct {
	series
	use, reserved, capacity float64      // in the open slot
	exceeded                metric.Value // as of its start
}

// NewNode returns one with no past. Risk is the share of its predictions that may be exceeded.
func NewNode(risk float64) *Node {
	fresh := resource{use: math.NaN(), reserved: math.NaN(), exceeded: metric.Absent(metric.WarmingUp)}
	return &Node{risk: risk, cpu: fresh, memory: fresh}
}

// Add takes in the figures of a tick, and adds the predicted ones to them.
func (n *Node) Add(now time.Time, m *metric.NodeMetrics) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if minute := now.Unix() / 60; minute != n.minute {
		n.cpu.addUse(metric.Of(n.minuteCores / float64(n.minuteCounts)))
		n.minute, n.minuteCores, n.minuteCounts = minute, 0, 0
	}
	n.moveTo(now.Unix() / slotSeconds)
	if percent, ok := m.CPUPerCorePercent.Float(); ok {
		n.minuteCores, n.minuteCounts = n.minuteCores+percent/100, n.minuteCounts+1
	}
	n.memory.addUse(m.MemoryUsedBytes)

	m.PredictionRiskPercent = metric.Of(100 * n.risk)
	m.CPUPredictedPeakCores, m.CPUReclaimableCores = n.cpu.figures(m.CPULogicalCores, m.CPUReservedCores)
	m.MemoryPredictedPeakBytes, m.MemoryReclaimableBytes = n.memory.figures(m.MemoryTotalBytes, m.MemoryReservedBytes)
	m.CPUPredictionExceededPercent, m.MemoryPredictionExceededPercent = n.cpu.exceeded, n.memory.exceeded
}

// moveTo ends the open slot, and any that were missed.
func (n *Node) moveTo(number int64) {
	if number == n.open {
		return
	}
	for _, r := range [...]*resource{&n.cpu, &n.memory} {
		switch passed := number - n.open; {
		case passed > keptSlots:
			r.series = series{}
		case passed > 0: // if the clock was set back, the past just goes on from here
			r.add(r.use, r.reserved)
			for range passed - 1 {
				r.add(math.NaN(), math.NaN())
			}
			r.ago(0).predicted = min(r.predict(n.risk), r.capacity)
		}
		r.use, r.reserved, r.exceeded = math.NaN(), math.NaN(), r.exceededPercent()
	}
	n.open = number
}

func (r *resource) addUse(v metric.Value) {
	if use, ok := v.Float(); ok && !(use <= r.use) {
		r.use = use
	}
	if r.use > r.capacity && r.capacity > 0 { // counters advance in steps
		r.use = r.capacity
	}
}

func (r *resource) figures(capacity, reserved metric.Value) (peak, reclaimable metric.Value) {
	r.capacity, _ = capacity.Float()
	if now, ok := reserved.Float(); ok && !(now >= r.reserved) {
		r.reserved = now
	}
	peak = metric.Of(r.ago(0).predicted)
	if !peak.Available() {
		return metric.Absent(metric.WarmingUp), metric.Absent(metric.WarmingUp)
	}
	peak = peak.Max(metric.Of(r.use)).Or(peak)
	steady := reserved.Min(metric.Of(r.steadyReservation()).Or(metric.Absent(metric.WarmingUp)))
	return peak, steady.Min(capacity).Sub(peak).Max(metric.Of(0))
}

const (
	format  = "jiffymon-peaks"
	version = 1
)

// ErrNewer is the error for what a later release has saved.
var ErrNewer = errors.New("written by a newer jiffymon")

type saved struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Open    int64  `json:"open"`
	// The slots before that one, of CPU and of memory: use, reservation and prediction.
	Slots [2][][3]metric.Value `json:"slots"`
}

// Save returns the node's past, in a form that [Node.Load] takes.
func (n *Node) Save() ([]byte, error) {
	n.mu.Lock()
	s := saved{Format: format, Version: version, Open: n.open}
	for i, r := range [...]*resource{&n.cpu, &n.memory} {
		for _, past := range r.slots {
			s.Slots[i] = append(s.Slots[i], [...]metric.Value{metric.Of(past.use), metric.Of(past.reserved), metric.Of(past.predicted)})
		}
	}
	n.mu.Unlock()
	return json.Marshal(s)
}

// Load gives a new node a past.
func (n *Node) Load(data []byte) error {
	var s saved
	switch err := json.Unmarshal(data, &s); {
	case s.Version > version:
		return fmt.Errorf("%w (format version %d; this release reads up to %d)", ErrNewer, s.Version, version)
	case err != nil || s.Format != format || s.Open < 0:
		return errors.New("it is damaged")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open = s.Open
	for i, r := range [...]*resource{&n.cpu, &n.memory} {
		for _, past := range s.Slots[i][max(0, len(s.Slots[i])-keptSlots-1):] {
			use, _ := past[0].Float()
			reserved, _ := past[1].Float()
			r.add(use, reserved)
			r.ago(0).predicted, _ = past[2].Float()
		}
		r.exceeded = r.exceededPercent()
	}
	return nil
}

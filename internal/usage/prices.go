package usage

import "jiffymon/metric"

// Prices turn hours into money. A price of 0 leaves its resource out.
type Prices struct {
	CoreHour, GiBHour, GPUHour float64
	Currency                   string
}

// Set reports whether there is any price.
func (p Prices) Set() bool { return p.CoreHour+p.GiBHour+p.GPUHour > 0 }

// Cost returns that of some core-seconds, byte-seconds and GPU-seconds. It is over those
// that are known and have a price, and unavailable if none is.
func (p Prices) Cost(cpu, memory, gpu metric.Value) metric.Value {
	var cost metric.Value
	for i, seconds := range [...]metric.Value{cpu, memory.Div(metric.Of(1 << 30)), gpu} {
		if price := [...]float64{p.CoreHour, p.GiBHour, p.GPUHour}[i]; price > 0 && seconds.Available() {
			cost = cost.Or(metric.Of(0)).Add(seconds.Mul(metric.Of(price)).Div(metric.Of(3600)))
		}
	}
	return cost
}

package monitor

import (
	"cmp"

	"jiffymon/metric"
)

// A scale converts a per-core percentage into the node's other CPU units.
type scale struct {
	cpus         metric.Value // N: online logical CPUs
	limitPercent metric.Value // L: the share of them that YARN may use
	vcores       metric.Value // V: what YARN calls that share
}

// update follows a tick's reading of the node. If that is stale, containers go on
// with the last count of CPUs.
func (s *scale) update(node *nodeReading, yarn *YARN) {
	if s.cpus = cmp.Or(s.cpus, metric.Absent(metric.Stale)); node != nil {
		s.cpus = node.cpus()
	}
	yarn = cmp.Or(yarn, &YARN{})
	s.limitPercent, s.vcores = cmp.Or(yarn.CPULimitPercent, metric.Of(100)), cmp.Or(yarn.VCores, s.cpus)
}

func (s *scale) convert(perCore metric.Value) (totalCores, yarnCapped, vcores metric.Value) {
	totalCores = perCore.Div(s.cpus)
	yarnCapped = totalCores.PercentOf(s.limitPercent)
	return totalCores, yarnCapped, yarnCapped.Mul(s.vcores).Div(metric.Of(100))
}

// vcoresPerCore converts cores into the unit in which a runtime allocates them.
func (s *scale) vcoresPerCore(runtime metric.Runtime) metric.Value {
	if runtime != metric.YARN {
		return metric.Of(1)
	}
	_, _, vcores := s.convert(metric.Of(100))
	return vcores
}

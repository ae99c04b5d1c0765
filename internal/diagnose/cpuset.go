package diagnose

import (
	"math/bits"
	"strconv"
	"strings"
)

// A cpuSet has a bit for each CPU. It is nil if they are unknown.
type cpuSet []uint64

// parseCPUs reads a list such as "0-3,8".
func parseCPUs(list string) (set cpuSet) {
	const maxCPUs = 8192 // the kernel's
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || last >= maxCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			for len(set) <= cpu/64 {
				set = append(set, 0)
			}
			set[cpu/64] |= 1 << (cpu % 64)
		}
	}
	return set
}

// common counts the CPUs that are in both sets.
func (s cpuSet) common(other cpuSet) (n float64) {
	for i := range min(len(s), len(other)) {
		n += float64(bits.OnesCount64(s[i] & other[i]))
	}
	return n
}

// size counts the CPUs. A set that is unknown stands for all of the node's.
func (s cpuSet) size(all float64) float64 {
	if n := s.common(s); s != nil && !(n > all) {
		return n
	}
	return all
}

// loadOn estimates how many of a container's busy cores were on the CPUs of another.
// The scheduler moves work to CPUs that are free, so it is little if there is room elsewhere.
func (s cpuSet) loadOn(other cpuSet, cores, all float64) float64 {
	shared := min(s.size(all), other.size(all))
	if s != nil && other != nil {
		shared = s.common(other)
	}
	if own := s.size(all); shared < own {
		return max(cores-(own-shared), cores*shared/own/4)
	}
	return cores
}

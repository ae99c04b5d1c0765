package usage

import "iter"

// Doubts is a set of reasons not to trust a size.
type Doubts uint16

// The doubts. Their order is part of the stored format.
const (
	Throttled Doubts = 1 << iota
	NearCPULimit
	CPUIncomplete
	OOMKilled
	UnseenPeak
	MayIncludeCache
	CacheUnknown
	LastMoments
	NoFigures
	Uncalibrated
	AtReservation
	JVMHeap
	OnlyFailures

	// NeedUnknown has those with which the figures give only a lower bound.
	NeedUnknown = Throttled | CacheUnknown
)

var doubtTexts = []struct{ key, text string }{
	{"throttled", "CPU: a quota held a container back, so it needs more than it got"},
	{"cpu_limit", "CPU: a container reached its limit at times, and may need more"},
	{"cpu_incomplete", "CPU: short processes may have been missed"},
	{"oom_killed", "memory: a process was killed before it had all that it needs"},
	{"unseen_peak", "memory: a higher peak between samples cannot be ruled out"},
	{"may_include_cache", "memory: the peak may include page cache, and be too high"},
	{"cache_unknown", "memory: a record does not tell its peak from page cache"},
	{"incomplete", "the last moments of a container may be missing"},
	{"no_figures", "a record lacks the figures"},
	{"uncalibrated", "too little data for that risk, so the size is only cautious"},
	{"at_reservation", "use stopped at the reservation: if that is a limit, the need is higher"},
	{"jvm_heap", "memory: a JVM grows into the heap that it is given, and may need less"},
	{"only_failures", "every run failed, perhaps before it reached its peak"},
}

// All yields the key and the meaning of each doubt in the set.
func (d Doubts) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i, known := range doubtTexts {
			if d&(1<<i) != 0 && !yield(known.key, known.text) {
				return
			}
		}
	}
}

// Keys returns the names that JSON and CSV have for them.
func (d Doubts) Keys() (keys []string) {
	for key := range d.All() {
		keys = append(keys, key)
	}
	return keys
}

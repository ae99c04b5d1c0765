package metric

import "time"

// LimitCgroups gives the path of the cgroup that holds each of a container's
// binding limits. It is the container's own or an ancestor, and empty for none.
//
// The binding limit is the one that the container would reach first if it grew.
// That need not be the lowest, since neighbours fill an ancestor's limit too.
type LimitCgroups struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
	PIDs   string `json:"pids,omitempty"`
}

// A Limit is a cgroup above some containers, such as a pod or a slice, whose
// limits they share.
type Limit struct {
	Cgroup  string       `json:"cgroup"`
	Metrics LimitMetrics `json:"-"`
}

// LimitMetrics holds the figures of a [Limit]. [LimitCatalogue] says what each means.
type LimitMetrics struct {
	CPULimitCores       Value
	CPULimitPercent     Value
	CPUPeriods          Value
	CPUThrottledPeriods Value
	CPUThrottledSeconds Value
	CPUThrottledPercent Value

	MemoryLimitBytes   Value
	MemoryLimitPercent Value
	MemoryLimitHits    Value

	ThreadsLimit        Value
	ThreadsLimitPercent Value
	ThreadsRefused      Value
}

// LimitCatalogue defines the figures of a [Limit]. Each key is also a container's.
func LimitCatalogue() Catalogue[LimitMetrics] { return Catalogue[LimitMetrics]{limitDefs} }

var limitDefs = []Def[LimitMetrics]{
	{"cpu_limit_cores", Gauge, Cores, "The cgroup's CPU quota.",
		func(m *LimitMetrics) *Value { return &m.CPULimitCores }},
	{"cpu_limit_percent", Gauge, Percent, "CPU use of the containers below as a share of the quota.",
		func(m *LimitMetrics) *Value { return &m.CPULimitPercent }},
	{"cpu_periods", Counter, Number, "Quota periods in which the cgroup had work.",
		func(m *LimitMetrics) *Value { return &m.CPUPeriods }},
	{"cpu_throttled_periods", Counter, Number, "Quota periods in which the cgroup ran out of quota.",
		func(m *LimitMetrics) *Value { return &m.CPUThrottledPeriods }},
	{"cpu_throttled_seconds", Counter, Seconds, "Time that the quota throttled, summed over CPUs.",
		func(m *LimitMetrics) *Value { return &m.CPUThrottledSeconds }},
	{"cpu_throttled_percent", Gauge, Percent, "Share of the last interval's quota periods in which the cgroup was throttled.",
		func(m *LimitMetrics) *Value { return &m.CPUThrottledPercent }},
	{"memory_limit_bytes", Gauge, Bytes, "The cgroup's memory limit.",
		func(m *LimitMetrics) *Value { return &m.MemoryLimitBytes }},
	{"memory_limit_percent", Gauge, Percent, "The cgroup's working set as a share of that limit.",
		func(m *LimitMetrics) *Value { return &m.MemoryLimitPercent }},
	{"memory_limit_hits", Counter, Number, "Times that memory usage ran into that limit.",
		func(m *LimitMetrics) *Value { return &m.MemoryLimitHits }},
	{"threads_limit", Gauge, Number, "The cgroup's pids limit.",
		func(m *LimitMetrics) *Value { return &m.ThreadsLimit }},
	{"threads_limit_percent", Gauge, Percent, "The cgroup's threads as a share of that limit.",
		func(m *LimitMetrics) *Value { return &m.ThreadsLimitPercent }},
	{"threads_refused", Counter, Number, "Forks that the limit refused, on cgroup v2 from Linux 6.11. Elsewhere they count in the container that forked.",
		func(m *LimitMetrics) *Value { return &m.ThreadsRefused }},
}

// An OOMKill says that a container lately lost processes for lack of memory. It
// outlasts the container.
type OOMKill struct {
	ID      string  `json:"id"`
	Runtime Runtime `json:"runtime"`
	Name    string  `json:"name"`
	App     string  `json:"app"`
	Queue   string  `json:"queue"`
	// Time is when the latest kill was noticed.
	Time   time.Time `json:"time"`
	Cgroup string    `json:"cgroup,omitempty"`
	// These are as of that time. Kills counts those of the container's current run.
	Kills            int   `json:"kills,omitempty"`
	MemoryLimitBytes Value `json:"memory_limit_bytes,omitzero"`
	MemoryPeakBytes  Value `json:"memory_peak_bytes,omitzero"`
}

type plainLimit Limit

// MarshalJSON implements [json.Marshaler].
func (l Limit) MarshalJSON() ([]byte, error) {
	return LimitCatalogue().Marshal((*plainLimit)(&l), &l.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *Limit) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainLimit
		figures
	}{plainLimit: (*plainLimit)(l)}
	return LimitCatalogue().unmarshal(data, &owner, &owner.figures, &l.Metrics)
}

package metric

import (
	"errors"
	"slices"
	"time"
)

// A Finding is something that went wrong for a container or a node, with its cause.
// Its Kind, Container and Start tell it from the node's others.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Node is set by a hub.
	Node string `json:"node,omitempty"`
	// Container is the ID of the one that suffered. It is empty if the whole node did.
	Container string    `json:"container"`
	Runtime   Runtime   `json:"runtime,omitempty"`
	Name      string    `json:"name,omitempty"` // see [Identity.DisplayName]
	App       string    `json:"app,omitempty"`
	Queue     string    `json:"queue,omitempty"`
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	// Ongoing says that it had not stopped by the last sample, so End may still move.
	Ongoing bool `json:"ongoing"`
	// Text gives the evidence and what to change, in plain sentences.
	Text string `json:"text"`
	// Culprits are the IDs of the other containers that caused it, the likeliest first.
	Culprits     []string `json:"culprits,omitempty"`
	CulpritNames []string `json:"culprit_names,omitempty"`
	// LimitCgroup is the path of the cgroup whose limit was reached.
	LimitCgroup string `json:"limit_cgroup,omitempty"`
}

// A FindingKind is a sort of trouble.
type FindingKind string

// The kinds of finding.
const (
	KindCPUThrottled     FindingKind = "cpu_throttled"
	KindCPUContention    FindingKind = "cpu_contention"
	KindCPUSteal         FindingKind = "cpu_steal"
	KindMemoryContention FindingKind = "memory_contention"
	KindIOContention     FindingKind = "io_contention"
	KindOOMKill          FindingKind = "oom_kill"
	KindPIDsLimit        FindingKind = "pids_limit"
	KindMemoryGrowth     FindingKind = "memory_growth"
	KindGPUIdle          FindingKind = "gpu_idle"
)

// FindingKinds lists the kinds of this release.
func FindingKinds() []FindingKind {
	return []FindingKind{
		KindCPUThrottled, KindCPUContention, KindCPUSteal, KindMemoryContention, KindIOContention,
		KindOOMKill, KindPIDsLimit, KindMemoryGrowth, KindGPUIdle,
	}
}

const (
	// MaxCulprits is the most that a finding names.
	MaxCulprits = 3
	// MaxFindingText is the length of the longest text, in bytes.
	MaxFindingText = 4 * maxText
)

func (f *Finding) check() error {
	switch {
	case f.Kind == "" || f.Start.IsZero() || f.End.Before(f.Start):
		return errors.New("kind and start are required, and end cannot be before start")
	case len(f.Text) > MaxFindingText || !graphic(f.Text) || len(f.Culprits) > MaxCulprits || len(f.CulpritNames) > MaxCulprits,
		!allPrintable(slices.Concat(f.Culprits, f.CulpritNames, []string{string(f.Kind), f.Container, string(f.Runtime), f.Name, f.App, f.Queue, f.LimitCgroup})...):
		return errors.New("its text and names must be printable, and not too long or too many")
	}
	return nil
}

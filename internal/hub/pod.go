package hub

import (
	"slices"
	"strings"

	"jiffymon/internal/quantity"
)

// The least that a pod is expected to use. Many pods request nothing.
const (
	minPodCores = 0.25
	minPodBytes = 256 << 20
)

// A pod is as much of Kubernetes' Pod as the extender needs.
type pod struct {
	Metadata struct{ OwnerReferences []owner }
	Spec     struct {
		Resources  requirements // of the pod as a whole
		Containers []struct{ Resources requirements }
	}
}

type owner struct{ Kind string }

type requirements struct {
	Requests struct{ CPU, Memory amount }
}

type resources struct{ cores, bytes float64 }

func (p *pod) ofDaemonSet() bool {
	return slices.Contains(p.Metadata.OwnerReferences, owner{Kind: "DaemonSet"})
}

// estimate returns what the pod is expected to use.
func (p *pod) estimate() resources {
	var cpu, memory amount
	for _, c := range p.Spec.Containers {
		cpu += c.Resources.Requests.CPU
		memory += c.Resources.Requests.Memory
	}
	whole := p.Spec.Resources.Requests
	return resources{float64(max(cpu, whole.CPU, minPodCores)), float64(max(memory, whole.Memory, minPodBytes))}
}

// An amount is a quantity in JSON, such as "250m" or "1Gi".
type amount float64

// UnmarshalJSON reads a malformed quantity as zero. It only feeds an estimate,
// and is no reason to leave a pod without scores.
func (a *amount) UnmarshalJSON(data []byte) error {
	f, ok := quantity.Parse(strings.Trim(string(data), `"`)).Float()
	if *a = 0; ok && f < 1<<63 {
		*a = amount(f)
	}
	return nil
}

package publish

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

// This file labels cAdvisor's series. Dashboards sum the series that have a name,
// image or container label, and treat the rest as parent cgroups.

type cadvisorContainer struct {
	*metric.Container
	labels []*dto.LabelPair
}

func (c cadvisorContainer) labelsWith(extra []*dto.LabelPair) []*dto.LabelPair {
	return append(slices.Clip(c.labels), extra...)
}

// cadvisorContainers lists the containers that have a cgroup. cAdvisor uses the
// cgroup's path as the id.
func cadvisorContainers(s *metric.Snapshot) []cadvisorContainer {
	var containers []cadvisorContainer
	taken, unnamed := map[string]bool{"": true}, overlapping(s.Containers)
	for i := range s.Containers {
		c := &s.Containers[i]
		if taken[c.Cgroup] {
			continue
		}
		taken[c.Cgroup] = true
		labels := []string{"id", c.Cgroup, "node", s.Node.Name}
		switch {
		case unnamed[c]:
		case c.Runtime == metric.Kubernetes:
			// Kubernetes dashboards tell a container from a pod's total by
			// image!="", and the image is known only to the API server.
			labels = append(labels, "name", c.ID, "image", cmp.Or(c.Labels[metric.LabelImage], "unknown"),
				"namespace", c.Queue, "pod", c.App, "container", c.Name)
		default:
			labels = append(labels, "name", c.Name, "image", c.Labels[metric.LabelImage])
		}
		containers = append(containers, cadvisorContainer{c, labelPairs(labels...)})
	}
	return containers
}

// overlapping returns the containers that a sum must leave out: one of each pair
// whose figures overlap.
func overlapping(containers []metric.Container) map[*metric.Container]bool {
	const maxDepth = 32 // in case parents form a cycle
	byID := make(map[string]*metric.Container, len(containers))
	for i := range containers {
		byID[containers[i].ID] = &containers[i]
	}
	parent := func(c *metric.Container) *metric.Container {
		return byID[cmp.Or(c.Parent, c.Parents.CPU, c.Parents.Memory)]
	}
	left := map[*metric.Container]bool{}
	for _, inner := range byID {
		for outer, depth := parent(inner), 0; outer != nil && depth < maxDepth; outer, depth = parent(outer), depth+1 {
			switch {
			case outer.Cgroup == "": // it has no series
			case keepsInnerName(outer.Runtime, inner.Runtime):
				left[outer] = true
			default:
				left[inner] = true
			}
		}
	}
	return left
}

// keepsInnerName reports whether the inner of two nested containers keeps its name
// labels. It does for a pod on a kind node and for a container of a service. It
// does not for a Docker container that a pod has started.
func keepsInnerName(outer, inner metric.Runtime) bool {
	switch outer {
	case metric.Kubernetes:
		return false
	case metric.Docker, metric.Podman:
		return inner == metric.Kubernetes
	default:
		return true
	}
}

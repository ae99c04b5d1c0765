package publish

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

// This file labels cAdvisor's series. Dashboards sum those that have a name, an
// image or a container, and take the rest for cgroups that hold others.

type cadvisorContainer struct {
	*metric.Container
	labels []*dto.LabelPair
}

func (c cadvisorContainer) labelsWith(extra []*dto.LabelPair) []*dto.LabelPair {
	return append(slices.Clip(c.labels), extra...)
}

// cadvisorContainers lists the containers that cAdvisor could name: those with
// a cgroup, whose path is its id.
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

// overlapping returns the containers that a sum must leave out: one of each two
// whose figures overlap.
func overlapping(containers []metric.Container) map[*metric.Container]bool {
	const maxDepth = 32 // in case parents make a circle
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
			case showsInside(outer.Runtime, inner.Runtime):
				left[outer] = true
			default:
				left[inner] = true
			}
		}
	}
	return left
}

// showsInside reports whether dashboards are about the inner of two containers.
// They are about the pods on a kind node and the containers of a service, but
// about the pod that runs Docker and not what that starts.
func showsInside(outer, inner metric.Runtime) bool {
	switch outer {
	case metric.Kubernetes:
		return false
	case metric.Docker, metric.Podman:
		return inner == metric.Kubernetes
	default:
		return true
	}
}

package names

import (
	"slices"

	"jiffymon/internal/quantity"
	"jiffymon/metric"
)

// This file works out what a pod has reserved for each of its containers.

type resources struct{ Requests, Limits resourceList }

// A resource is CPU or memory.
type resource struct {
	in func(resourceList) string
	// steps is how many of the scheduler's units, millicores or bytes, make one of ours.
	steps metric.Value
}

var (
	cpu    = resource{func(l resourceList) string { return l.CPU }, metric.Of(1000)}
	memory = resource{func(l resourceList) string { return l.Memory }, metric.Of(1)}
)

var noRequest = metric.Absent(metric.Unlimited)

// reservations returns, by container name, how much of r is reserved now and how
// much the spec asks for. They differ while a resize of either level is pending.
func (p *pod) reservations(r resource, current, desired map[string]resources) (now, asked map[string]metric.Value) {
	now, asked = r.requests(current), r.requests(desired)
	for name, request := range asked {
		// A resize cannot remove a request. If only the status has one, the kubelet
		// derived it from the cgroup's weight.
		if request == noRequest {
			now[name] = noRequest
		}
	}
	total := parseRequest(r.in(p.Spec.Resources.Requests))
	if total == noRequest && !slices.ContainsFunc(slices.Concat(p.Spec.Containers, p.Spec.InitContainers),
		func(c containerSpec) bool { return asked[c.Name] != noRequest }) {
		total = parseRequest(r.in(p.Spec.Resources.Limits)) // as Kubernetes defaults it
	}
	if total == noRequest {
		return now, asked
	}
	// The kubelet works status.resources out from the cgroup's weight, which loses
	// digits. allocatedResources is exact, but includes the sandbox's overhead.
	admitted := parseRequest(r.in(p.Status.AllocatedResources)).Sub(orZero(parseRequest(r.in(p.Spec.Overhead))))
	p.divide(r, total, asked)
	if inForce := admitted.Or(parseRequest(r.in(p.Status.Resources.Requests))); inForce.Available() {
		total = inForce
	}
	p.divide(r, total, now)
	return now, asked
}

func (r resource) requests(containers map[string]resources) map[string]metric.Value {
	requests := make(map[string]metric.Value, len(containers))
	for name, c := range containers {
		requests[name] = parseRequest(r.in(c.Requests))
	}
	return requests
}

// divide raises the containers' requests so that those which run together add up
// to the pod's total. An init container runs with only the sidecars before it. The
// part that no sidecar or main container requests is split equally among the main
// containers that have no request, or among all of them if each has one.
//
// It ignores which containers are running, so a share holds for a whole record.
func (p *pod) divide(r resource, total metric.Value, requests map[string]metric.Value) {
	spare := r.toSteps(total)
	own := func(c containerSpec) metric.Value { return r.toSteps(orZero(requests[c.Name])) }
	for _, c := range p.Spec.InitContainers {
		if c.RestartPolicy == "Always" {
			spare = spare.Sub(own(c))
		} else {
			requests[c.Name] = spare.Max(own(c)).Div(r.steps)
		}
	}
	var takers []containerSpec
	for _, c := range p.Spec.Containers {
		if spare = spare.Sub(own(c)); requests[c.Name] == noRequest {
			takers = append(takers, c)
		}
	}
	if len(takers) == 0 {
		takers = p.Spec.Containers
	}
	spare = spare.Max(metric.Of(0)) // in a resize, one level changes before the other
	for i, c := range takers {
		part := spare.Div(metric.Of(len(takers) - i)).Floor()
		requests[c.Name], spare = own(c).Add(part).Div(r.steps), spare.Sub(part)
	}
}

// toSteps rounds to the nearest step.
func (r resource) toSteps(v metric.Value) metric.Value {
	return v.Mul(r.steps).Add(metric.Of(0.5)).Floor()
}

func orZero(request metric.Value) metric.Value {
	if request == noRequest {
		return metric.Of(0)
	}
	return request
}

// parseRequest reads a quantity that may be unset.
func parseRequest(text string) metric.Value {
	if text == "" {
		return noRequest
	}
	return quantity.Parse(text)
}

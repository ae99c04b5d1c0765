// Package workload names what recurs or is replicated: a Deployment's container, a
// YARN job's role, a Slurm job, a service. A name depends on nothing but a container's
// identity, so every agent gives the same one, and so does a reader of old records.
package workload

import (
	"cmp"
	"regexp"
	"strings"

	"jiffymon/metric"
)

// Of returns the workload of a container or a record, or "" if it has none.
func Of(id *metric.Identity) string {
	if id.Workload != "" {
		return id.Workload
	}
	return PartsOf(id).Name()
}

// Parts are what a name is made of. They are cheap to get and to compare, and the name is not.
type Parts struct {
	runtime metric.Runtime
	scope   [2]string // whose it is, such as a namespace, or a user and an account
	given   string    // by a label, in place of what
	what    string    // with its dates and ids
	pod     string    // to guess from, if there is no what
	role    string
}

// PartsOf picks what matters from an identity.
func PartsOf(id *metric.Identity) Parts {
	p := Parts{runtime: id.Runtime, given: id.Labels[metric.LabelWorkload]}
	switch id.Runtime {
	case metric.Kubernetes:
		p.scope[0], p.what, p.pod, p.role = id.Queue, id.Labels[metric.LabelPodOwner], id.App, id.Name
	case metric.YARN:
		p.scope[0], p.what, p.role = id.User, id.Labels[metric.LabelAppName], id.Labels[metric.LabelRole]
	case metric.Slurm:
		p.scope, p.what = [2]string{id.User, id.Labels[metric.LabelAccount]}, id.Labels[metric.LabelAppName]
	case metric.Docker, metric.Podman:
		p.scope[0], p.what = id.Labels[metric.LabelComposeProject], cmp.Or(id.Labels[metric.LabelComposeService], id.Name)
	case metric.Systemd, metric.LXC:
		p.what = id.Name
	case metric.Process, metric.Cgroup:
		p.what = id.ID
	}
	return p
}

// Name returns "" while a part is unknown. A name without that part would mix
// workloads that have nothing to do with each other.
func (p Parts) Name() string {
	what := p.given
	if what == "" {
		what = p.recurring()
	}
	if what == "" || p.role == "" && (p.runtime == metric.Kubernetes || p.runtime == metric.YARN) {
		return ""
	}
	var parts []string
	for _, part := range [...]string{p.scope[0], p.scope[1], what, p.role} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return metric.Clean(strings.Join(parts, "/"))
}

func (p Parts) recurring() string {
	switch p.runtime {
	case metric.Kubernetes:
		kind, name, _ := strings.Cut(cmp.Or(p.what, guessOwner(p.pod)), "/")
		if name == "" {
			return ""
		} else if kind != "deployment" && kind != "statefulset" && kind != "daemonset" && kind != "cronjob" {
			name = ofJob(strings.TrimSuffix(name, randomSuffix.FindString(name)))
		}
		return kind + "/" + name
	case metric.YARN, metric.Slurm:
		return ofJob(p.what)
	case metric.Systemd:
		return ofUnit(p.what)
	case metric.Process:
		return p.what
	}
	return withoutIDs(p.what, longNumber)
}

// generated is the alphabet of the hashes and suffixes that Kubernetes adds to names.
const generated = `[bcdfghjklmnpqrstvwxz2456789]`

var (
	randomSuffix = regexp.MustCompile(`-` + generated + `{5}$`)
	// A CronJob numbers its Jobs by the minute since 1970. From 2022 to 2046 that
	// has these first digits, which a date such as 20260131 has not.
	cronSuffix = regexp.MustCompile(`-(2[7-9]|3\d)\d{6}$`)
	hashSuffix = regexp.MustCompile(`-` + generated + `{6,10}$`)
	ordinal    = regexp.MustCompile(`-\d{1,4}$`)
)

// PodOwner returns the value of [metric.LabelPodOwner] for a pod whose controller has
// a kind and a name. The controller's own owner is told from that name, since an agent
// may read only pods. Hash is the pod's label pod-template-hash.
func PodOwner(kind, name, hash string) string {
	kind = strings.ToLower(kind)
	if deployment, ok := strings.CutSuffix(name, "-"+hash); ok && kind == "replicaset" {
		return "deployment/" + deployment
	}
	if minute := cronSuffix.FindString(name); minute != "" && kind == "job" {
		return "cronjob/" + strings.TrimSuffix(name, minute)
	}
	return kind + "/" + name
}

// guessOwner goes by the way in which controllers name their pods. A DaemonSet's
// cannot be told from a Job's.
func guessOwner(pod string) string {
	owner := strings.TrimSuffix(pod, randomSuffix.FindString(pod))
	switch {
	case owner == pod && ordinal.MatchString(pod):
		return "statefulset/" + ordinal.ReplaceAllString(pod, "")
	case owner != pod && cronSuffix.MatchString(owner):
		return PodOwner("job", owner, "")
	case owner != pod && hashSuffix.MatchString(owner):
		return "deployment/" + hashSuffix.ReplaceAllString(owner, "")
	}
	return "pod/" + pod
}

var transientUnit = regexp.MustCompile(`^run-(u\d+|r[0-9a-f]{32}|p\d+-i\d+)\.service$`)

// ofUnit keeps instances such as ceph-osd@3 apart, but not those that are made for one connection.
func ofUnit(unit string) string {
	stem, isService := strings.CutSuffix(unit, ".service")
	template, instance, isInstance := strings.Cut(stem, "@")
	switch {
	case strings.HasSuffix(unit, ".slice") || transientUnit.MatchString(unit):
		return ""
	case !isService:
		return withoutIDs(unit, longNumber)
	case !isInstance:
		return withoutIDs(stem, longNumber) + ".service"
	case withoutIDs(instance, longNumber) != instance:
		return template + "@.service"
	}
	return unit
}

package discover

import (
	"regexp"
	"strings"
)

// A layout describes the cgroups of a system that is not among [Runtimes]. They
// have the runtime "cgroup" and their path as id.
type layout struct {
	marker  string         // in every path that pattern matches, and quicker to search for
	pattern *regexp.Regexp // its group is the name
	match   Match          // without its Identity
}

var layouts = []layout{
	// libvirt without systemd
	{".libvirt-", regexp.MustCompile(`/(?:(?:qemu|lxc)-\d+-)?([^/]+)\.libvirt-(?:qemu|lxc)$`), Match{Hosts: true}},
	// Firecracker's jailer
	{"/firecracker/", regexp.MustCompile(`/firecracker/([^/]+)$`), Match{}},
	// The shim and the I/O threads of a Kata sandbox. Its cgroups can leak by the thousand.
	{"/kata_overhead/", regexp.MustCompile(`/kata_overhead/([^/]+)$`), Match{Kind: Guest}},
	{"/mesos/", regexp.MustCompile(`/mesos/([0-9a-f]{8}-[0-9a-f-]{27})$`), Match{Hosts: true}},
	{"/htcondor/", regexp.MustCompile(`/htcondor/[^/]*_(slot\d[^/]*)$`), Match{}},
	{"/pbs_jobs.service/", regexp.MustCompile(`/pbs_jobs\.service/(?:jobid|jobs)/([^/]+)$`), Match{}},
	{"/lsf/", regexp.MustCompile(`/lsf/[^/]+/job\.(\d[^/.]*)\.[^/]+$`), Match{}},
	{"/apptainer", regexp.MustCompile(`/(apptainer[/-]\d+)(?:\.scope)?$`), Match{}},
	// An ECS task, with the cgroupfs driver. Its containers are Docker's.
	{"/ecs/", regexp.MustCompile(`/ecs/(?:[^/]+/)?([0-9a-f]{32}|[0-9a-f-]{36})$`), Match{Kind: Group}},
}

func otherSystems(p string) (Match, bool) {
	for _, l := range layouts {
		if !strings.Contains(p, l.marker) {
			continue
		}
		if found := l.pattern.FindStringSubmatch(p); found != nil {
			l.match.Identity = byPath(p, found[1])
			return l.match, true
		}
	}
	return Match{}, false
}

package discover

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"jiffymon/metric"
)

// Runtimes lists the runtimes that [Matchers] knows.
func Runtimes() []metric.Runtime {
	return []metric.Runtime{metric.Kubernetes, metric.Docker, metric.Podman, metric.Systemd, metric.Slurm, metric.Nomad, metric.LXC, metric.Cgroup}
}

// Matchers returns the matchers that find the containers of the chosen runtimes.
// Other runtimes' containers are still recognised, so that they are neither
// mistaken for a chosen runtime's nor counted as unmatched.
func Matchers(chosen []metric.Runtime) []Matcher {
	if len(chosen) == 0 {
		return nil
	}
	// Specific matchers come first, since docker takes any bare id and systemd any service.
	table := []Matcher{kubernetes, podman, slurm, nomad, lxc, otherSystems, docker, systemd}
	for i, matcher := range table {
		table[i] = func(p string) (Match, bool) {
			match, known := matcher(p)
			if !slices.Contains(chosen, match.Runtime) {
				match.Identity = metric.Identity{}
			}
			return match, known
		}
	}
	return table
}

// split returns the last component of a path and the one before it.
func split(p string) (parent, name string) { return path.Base(path.Dir(p)), path.Base(p) }

// hexID returns the 64 hex digits of name, if that is prefix, an id, and
// perhaps ".scope".
func hexID(name, prefix string) (string, bool) {
	id, ok := strings.CutPrefix(strings.TrimSuffix(name, ".scope"), prefix)
	return id, ok && len(id) == 64 && strings.Trim(id, "0123456789abcdef") == ""
}

// A pod's cgroup is named by the kubelet's cgroupfs or systemd driver. Its UID
// can be a static pod's hash, or whatever a static pod's manifest says.
var (
	podDirectory = regexp.MustCompile(`/kubepods(?:/(burstable|besteffort))?/pod([\w-]+)$`)
	podSlice     = regexp.MustCompile(`[/-]kubepods(?:-(burstable|besteffort))?-pod(\w+)\.slice$`)
)

// podOf returns the labels of the pod whose cgroup is p, or nil.
func podOf(p string) map[string]string {
	found := podDirectory.FindStringSubmatch(p)
	if found == nil {
		if found = podSlice.FindStringSubmatch(p); found == nil {
			return nil
		}
		found[2] = strings.ReplaceAll(found[2], "_", "-")
	}
	return map[string]string{metric.LabelPodUID: found[2], metric.LabelQoS: cmp.Or(found[1], "guaranteed")}
}

func kubernetes(p string) (Match, bool) {
	pod, name := path.Dir(p), path.Base(p)
	if strings.HasPrefix(name, "crio-conmon-") { // in the pod or in a slice of the system
		return Match{Kind: Helper}, true
	}
	if !strings.Contains(p, "kubepods") {
		return Match{}, false
	}
	// A runtime that does not share the kubelet's systemd driver takes
	// "slice:prefix:id" literally.
	if parts := strings.Split(name, ":"); len(parts) == 3 {
		pod, name = "/"+parts[0], parts[1]+"-"+parts[2]+".scope"
	}
	labels := podOf(pod)
	if labels == nil {
		return Match{Kind: Group}, podOf(p) != nil
	}
	if strings.HasSuffix(pod, ".slice") && strings.HasPrefix(name, "crio-") && !strings.HasSuffix(name, ".scope") {
		return Match{Kind: Helper}, true // CRI-O's sandbox
	}
	for _, prefix := range []string{"cri-containerd-", "crio-", "docker-", "kata_", ""} {
		if id, ok := hexID(name, prefix); ok {
			return Match{Identity: metric.Identity{ID: id, Runtime: metric.Kubernetes, Labels: labels}, Hosts: true}, true
		}
	}
	return Match{}, false
}

var userSlice = regexp.MustCompile(`/user\.slice/user-(\d+)\.slice/`)

// owner returns the uid whose slice holds a rootless container, or "".
func owner(p string) string {
	if found := userSlice.FindStringSubmatch(p); found != nil {
		return found[1]
	}
	return ""
}

// docker also takes nerdctl's containers, and any cgroup that is named by a hash.
func docker(p string) (Match, bool) {
	parent, name := split(p)
	for _, prefix := range []string{"docker-", "nerdctl-", ""} {
		if id, ok := hexID(name, prefix); ok {
			identity := metric.Identity{ID: id, Runtime: metric.Docker, User: owner(p)}
			if found := ecsTask.FindStringSubmatch(parent); found != nil && strings.Contains(p, "/ecs") {
				identity.App = found[1]
			}
			return Match{Identity: identity, Hosts: true, Guess: prefix == "" && parent != "docker"}, true
		}
	}
	return Match{}, false
}

var ecsTask = regexp.MustCompile(`^(?:ecstasks-)?([0-9a-f]{32}|[0-9a-f-]{36})(?:\.slice)?$`)

var podmanPod = regexp.MustCompile(`(?:libpod_pod_([0-9a-f]{64})\.slice|/libpod_parent/([0-9a-f]{64}))/[^/]+$`)

func podman(p string) (Match, bool) {
	if !strings.Contains(p, "libpod") {
		return Match{}, false
	}
	parent, name := split(p)
	id, ok := hexID(name, "libpod-")
	if !ok {
		id, ok = hexID(name, "libpod-payload-")
	}
	_, isID := hexID(name, "")
	switch {
	case ok:
		identity := metric.Identity{ID: id, Runtime: metric.Podman, User: owner(p)}
		if found := podmanPod.FindStringSubmatch(p); found != nil {
			identity.App = found[1] + found[2]
		}
		return Match{Identity: identity, Hosts: true}, true
	case name == "container" && strings.HasPrefix(parent, "libpod-"): // where crun puts the processes
		return Match{Kind: Guest}, true
	case isID && parent == "libpod_parent": // a pod
		return Match{Kind: Group}, true
	}
	return Match{Kind: Helper}, name == "conmon" || strings.HasPrefix(name, "libpod-conmon-")
}

var (
	slurmV1 = regexp.MustCompile(`/slurm(?:_[^/]+)?/(?:uid_(\d+)/(job_\d+)|system)$`)
	// Slurm 26.05 names a job's cgroup by its SLUID, "s" and 13 digits of base 32.
	slurmV2    = regexp.MustCompile(`[/_]slurmstepd\.scope/(?:()(job_\d+|s[0-9A-Z]{13})|system)$`)
	slurmGroup = regexp.MustCompile(`(?:/slurm(?:_[^/]+)?(?:/uid_\d+)?|[/_]slurmstepd\.scope)$`)
)

func slurm(p string) (Match, bool) {
	if !strings.Contains(p, "slurm") {
		return Match{}, false
	}
	found := slurmV1.FindStringSubmatch(p)
	if found == nil {
		if found = slurmV2.FindStringSubmatch(p); found == nil {
			return Match{Kind: Group}, slurmGroup.MatchString(p)
		}
	}
	uid, job := found[1], found[2]
	if job == "" {
		return Match{Kind: Guest}, true // Slurm's daemons
	}
	return Match{Identity: metric.Identity{ID: job, Runtime: metric.Slurm, Name: job, App: job, User: uid}}, true
}

var nomadTask = regexp.MustCompile(`/nomad(?:/|\.slice/(?:share\.slice/|reserve\.slice/)?)([0-9a-f-]{36})\.([^/]+?)(?:\.scope)?$`)

func nomad(p string) (Match, bool) {
	if !strings.Contains(p, "/nomad") {
		return Match{}, false
	}
	if p == "/nomad" { // on v1 it holds the tasks' executors
		return Match{Kind: Group}, true
	}
	found := nomadTask.FindStringSubmatch(p)
	if found == nil {
		// On v1 these are in the cpuset hierarchy only, and repeat the tasks.
		return Match{}, strings.HasSuffix(p, "/nomad/share") || strings.HasSuffix(p, "/nomad/reserve")
	}
	allocation, task := found[1], found[2]
	return Match{Identity: metric.Identity{
		ID: metric.Clean(allocation + "." + task), Runtime: metric.Nomad, Name: metric.Clean(task), App: allocation,
	}, Hosts: true}, true
}

func lxc(p string) (Match, bool) {
	parent, name := split(p)
	container, ok := strings.CutPrefix(name, "lxc.payload.")
	if ok && container != "" || parent == "lxc" || parent == "lxc.payload" {
		container = metric.Clean(container)
		return Match{Identity: metric.Identity{ID: container, Runtime: metric.LXC, Name: container}, Hosts: true}, true
	}
	return Match{Kind: Helper}, strings.HasPrefix(name, "lxc.monitor.") || parent == "lxc.monitor" || name == "lxc.pivot"
}

func systemd(p string) (Match, bool) {
	parent, unit := split(p)
	unit = strings.TrimPrefix(unit, "_") // how systemd keeps a unit from clashing with a cgroup's files
	kind := path.Ext(unit)
	stem := strings.TrimSuffix(unit, kind)
	if parent != "/" && !strings.HasSuffix(parent, ".slice") && kind != ".slice" || stem == "" {
		return Match{}, false
	}
	listed := func(as Kind, name, user string) (Match, bool) {
		identity := metric.Identity{ID: metric.Clean(unit), Runtime: metric.Systemd, Name: metric.Clean(unescapeUnit(name)), User: user}
		return Match{Identity: identity, Kind: as, Hosts: as == Container}, true
	}
	switch {
	case kind == ".slice" && parent == "user.slice" && loginUser.MatchString(stem):
		return listed(Service, unit, strings.TrimPrefix(stem, "user-"))
	case kind == ".slice":
		return Match{Kind: Group}, true
	case kind == ".scope" && strings.HasPrefix(stem, "machine-"):
		return listed(Container, libvirtNumber.ReplaceAllString(strings.TrimPrefix(stem, "machine-"), ""), "")
	case kind == ".scope" && parent == "qemu.slice": // Proxmox
		return listed(Container, stem, "")
	case kind == ".service" && strings.HasPrefix(stem, "systemd-nspawn@"):
		return listed(Container, strings.TrimPrefix(stem, "systemd-nspawn@"), "")
	case kind == ".service":
		return listed(Service, unit, "")
	case kind == ".scope":
		// The kubelet makes a run-*.scope for each mount, so these are not containers.
		return Match{Kind: Guest}, stem == "init" || strings.HasPrefix(stem, "run-") || strings.HasPrefix(stem, "session-")
	}
	return Match{Kind: Guest}, slices.Contains([]string{".mount", ".socket", ".swap"}, kind)
}

var (
	loginUser     = regexp.MustCompile(`^user-\d+$`)
	libvirtNumber = regexp.MustCompile(`^(qemu|lxc)\\x2d\d+\\x2d`)
	unitEscape    = regexp.MustCompile(`\\x[0-9a-f]{2}`)
)

// unescapeUnit decodes the \x2d of systemd's unit names.
func unescapeUnit(name string) string {
	return unitEscape.ReplaceAllStringFunc(name, func(escape string) string {
		b, _ := strconv.ParseUint(escape[2:], 16, 8) // two hex digits always parse
		return string([]byte{byte(b)})
	})
}

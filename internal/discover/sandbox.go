package discover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

const (
	// sandboxConfirmAge is how long a new container must look like a sandbox before
	// that is final. An init that has not forked yet looks like one for a moment.
	sandboxConfirmAge = 2 * time.Second
	// joinTimeout is how long a process may take to join a cgroup in every
	// hierarchy. Until it has, the cgroup can seem to hide its processes.
	joinTimeout = 500 * time.Millisecond
	// slowReadsTimeout is how long a new container is held back while its reads
	// time out, as all do on a node that is short of CPU.
	slowReadsTimeout = 15 * time.Second
	// startTimeout is how long a container may take to start its program.
	startTimeout = time.Minute
)

// sandboxes keeps pause containers out of the inventory. Their cgroups look like
// any other in a pod, and only the name of their one process identifies them. So
// a new container in a pod is held back until its program has started. That
// loses nothing: the kernel's counters begin with the cgroup.
type sandboxes struct {
	reader  *reader
	members map[string]*podMember // by id
	open    []*podMember          // those whose role may yet change
}

type role uint8

const (
	starting role = iota
	sandbox
	notSandbox
)

type podMember struct {
	target      monitor.Target // Fresh until it has been in an inventory
	role        role
	since, next time.Time // when it was first seen, and when its next check is due
	hidden      time.Time // since when its processes could not be seen
	final       bool
}

func inPod(t *monitor.Target) bool {
	return t.Runtime == metric.Kubernetes || t.Runtime == metric.Podman && t.App != ""
}

// filter removes the targets that are sandboxes, or may yet turn out to be.
func (s *sandboxes) filter(targets []monitor.Target, now time.Time) []monitor.Target {
	before := s.members
	s.members, s.open = make(map[string]*podMember, len(before)), s.open[:0]
	kept := targets[:0]
	for i := range targets {
		if t := &targets[i]; !inPod(t) || s.admit(t, before[t.ID], now) {
			kept = append(kept, *t)
		}
	}
	for id, m := range before {
		if s.members[id] == nil && m.role != sandbox && m.target.Fresh {
			kept = append(kept, m.target) // it came and went while it was held back
		}
	}
	return kept
}

// admit records that t exists, and reports whether it is known to be no sandbox.
func (s *sandboxes) admit(t *monitor.Target, m *podMember, now time.Time) bool {
	if m == nil {
		m = &podMember{target: *t, since: now}
	}
	// The kubelet names every container but the sandbox, even one that runs "pause".
	if t.Runtime == metric.Kubernetes && t.Name != "" {
		m.role, m.final = notSandbox, true
	}
	if s.members[t.ID] = m; !m.final && !now.Before(m.next) {
		s.check(m, now)
	}
	if !m.final {
		s.open = append(s.open, m)
	}
	if m.role != notSandbox {
		return false
	}
	t.Fresh, m.target.Fresh = t.Fresh || m.target.Fresh, false
	return true
}

// review makes the checks that are due, and reports whether any found a container that is no sandbox.
func (s *sandboxes) review(now time.Time) (found bool) {
	s.open = slices.DeleteFunc(s.open, func(m *podMember) bool {
		if !now.Before(m.next) {
			s.check(m, now)
		}
		found = found || m.role == notSandbox
		return m.final
	})
	return found
}

// due returns when review next has work, or the zero time.
func (s *sandboxes) due() (at time.Time) {
	for _, m := range s.open {
		at = earliest(at, m.next)
	}
	return at
}

func (s *sandboxes) check(m *podMember, now time.Time) {
	age := now.Sub(m.since)
	m.next = now.Add(min(5*time.Millisecond+age/4, time.Second))
	timedOut := s.reader.timedOut.Load()
	role, known := s.roleOf(m.target.CgroupPath)
	if !known && s.reader.timedOut.Load() != timedOut && m.target.Fresh && age < slowReadsTimeout {
		return
	}
	if known || role != notSandbox {
		m.hidden = time.Time{}
	} else if m.hidden = cmp.Or(m.hidden, now); m.target.Fresh && now.Sub(m.hidden) < joinTimeout {
		return
	}
	if known || m.role != sandbox {
		m.role = role
	}
	switch {
	case m.role == sandbox:
		m.final = !m.target.Fresh || age >= sandboxConfirmAge
	case m.role == notSandbox:
		m.final = true
	case age >= startTimeout: // CRI-O's sandbox stays empty, and should get no record
		m.role, m.final, m.target.Fresh = notSandbox, true, false
	}
}

// roleOf judges a cgroup by its processes. If they are hidden, it guesses that it is no sandbox,
// so that the container is listed.
func (s *sandboxes) roleOf(path string) (_ role, known bool) {
	const runtimeStages = 3 // runc forks twice on its way into a container
	pids := s.reader.pids(path)
	switch {
	case len(pids) > runtimeStages:
		return notSandbox, true
	case len(pids) == 0 && s.reader.occupancy(path) == empty:
		return starting, false
	case len(pids) == 0 && len(s.reader.pids(path)) == 0: // hidden; the second read rules out a process that has just started
		return notSandbox, false
	}
	for _, pid := range pids {
		switch name := s.reader.name(pid); {
		case name == "" && slices.Contains(s.reader.pids(path), pid): // hidden, not ended
			return notSandbox, false
		case name == "" || isRuntime(name):
		case len(pids) == 1 && (name == "pause" || name == "catatonit"):
			return sandbox, true
		default:
			return notSandbox, true
		}
	}
	return starting, false
}

// isRuntime reports whether a process is a container runtime that has yet to
// start the container's program. A runtime that re-executes itself from a memfd
// has the descriptor's number as its name.
func isRuntime(name string) bool {
	return strings.HasPrefix(name, "runc:[") || strings.HasPrefix(name, "memfd:") || strings.Trim(name, "0123456789") == "" ||
		slices.Contains([]string{"runc", "crun", "youki", "exe"}, name)
}

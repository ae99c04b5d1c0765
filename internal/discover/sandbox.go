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
	// sandboxSettles is how long a new container must have looked like a
	// sandbox. An init that has not forked yet looks like one for a moment.
	sandboxSettles = 2 * time.Second
	// joinPatience is how long a process may take to join a cgroup in every
	// hierarchy. Until it has, the cgroup can look as if it hid its processes.
	joinPatience = 500 * time.Millisecond
	// answerPatience is how long a new container is held back for reads that
	// time out, as all do on a node that is short of CPU.
	answerPatience = 15 * time.Second
	// startPatience is how long a container may take to start its program.
	startPatience = time.Minute
)

// sandboxes keeps pause containers out of the inventory. Their cgroups look
// like any other in a pod; only their one process gives them away. So a new
// container in a pod is held back until its program has started, which loses
// nothing: the kernel's counters begin with the cgroup.
type sandboxes struct {
	reader  *reader
	members map[string]*podMember // by id
	open    []*podMember          // those whose role may yet change
}

type role uint8

const (
	starting role = iota
	sandbox
	workload
)

type podMember struct {
	target      monitor.Target // Fresh until it is handed on
	role        role
	since, next time.Time // first seen, and due for another look
	hidden      time.Time // since when its processes could not be seen
	final       bool
}

func inPod(t *monitor.Target) bool {
	return t.Runtime == metric.Kubernetes || t.Runtime == metric.Podman && t.App != ""
}

// filter returns the targets that are not, or may not turn out to be, sandboxes.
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

// admit records that t exists, and reports whether it is known to be a workload.
func (s *sandboxes) admit(t *monitor.Target, m *podMember, now time.Time) bool {
	if m == nil {
		m = &podMember{target: *t, since: now}
	}
	// The kubelet names every container but the sandbox, even one that runs "pause".
	if t.Runtime == metric.Kubernetes && t.Name != "" {
		m.role, m.final = workload, true
	}
	if s.members[t.ID] = m; !m.final && !now.Before(m.next) {
		s.look(m, now)
	}
	if !m.final {
		s.open = append(s.open, m)
	}
	if m.role != workload {
		return false
	}
	t.Fresh, m.target.Fresh = t.Fresh || m.target.Fresh, false
	return true
}

// review takes the looks that are due, and reports whether one showed a workload.
func (s *sandboxes) review(now time.Time) (found bool) {
	s.open = slices.DeleteFunc(s.open, func(m *podMember) bool {
		if !now.Before(m.next) {
			s.look(m, now)
		}
		found = found || m.role == workload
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

func (s *sandboxes) look(m *podMember, now time.Time) {
	age := now.Sub(m.since)
	m.next = now.Add(min(5*time.Millisecond+age/4, time.Second))
	unanswered := s.reader.unanswered.Load()
	role, told := s.roleOf(m.target.CgroupPath)
	if !told && s.reader.unanswered.Load() != unanswered && m.target.Fresh && age < answerPatience {
		return
	}
	if told || role != workload {
		m.hidden = time.Time{}
	} else if m.hidden = cmp.Or(m.hidden, now); m.target.Fresh && now.Sub(m.hidden) < joinPatience {
		return
	}
	if told || m.role != sandbox {
		m.role = role
	}
	switch {
	case m.role == sandbox:
		m.final = !m.target.Fresh || age >= sandboxSettles
	case m.role == workload:
		m.final = true
	case age >= startPatience: // such as the empty sandbox of CRI-O, which deserves no record
		m.role, m.final, m.target.Fresh = workload, true, false
	}
}

// roleOf judges a cgroup by its processes. What cannot be told is reported.
func (s *sandboxes) roleOf(path string) (_ role, told bool) {
	const runtimeStages = 3 // runc forks twice on its way into a container
	pids := s.reader.pids(path)
	switch {
	case len(pids) > runtimeStages:
		return workload, true
	case len(pids) == 0 && s.reader.occupancy(path) == empty:
		return starting, false
	case len(pids) == 0 && len(s.reader.pids(path)) == 0: // hidden from us, unless one came just now
		return workload, false
	}
	for _, pid := range pids {
		switch name := s.reader.name(pid); {
		case name == "" && slices.Contains(s.reader.pids(path), pid): // hidden, not ended
			return workload, false
		case name == "" || isRuntime(name):
		case len(pids) == 1 && (name == "pause" || name == "catatonit"):
			return sandbox, true
		default:
			return workload, true
		}
	}
	return starting, false
}

// isRuntime reports whether a process is a container runtime that has yet to
// start the container's program. One that runs a sealed copy of itself is
// named after the descriptor.
func isRuntime(name string) bool {
	return strings.HasPrefix(name, "runc:[") || strings.HasPrefix(name, "memfd:") || strings.Trim(name, "0123456789") == "" ||
		slices.Contains([]string{"runc", "crun", "youki", "exe"}, name)
}

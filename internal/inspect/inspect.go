package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/view/top"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// readTimeout is how long the read of one process may hang.
const readTimeout = time.Second

// A Node gives access to the containers and processes of one machine.
type Node struct {
	proc    *procfs.FS
	cgroups *cgroup.FS
}

// Open returns the Node with these roots.
func Open(procRoot, cgroupRoot string) (*Node, error) {
	proc, err := procfs.Open(procRoot)
	if err != nil {
		return nil, err
	}
	cgroups, err := cgroup.Open(cgroupRoot)
	if err != nil {
		return nil, err
	}
	return &Node{proc, cgroups}, nil
}

// A Subject is a container or a process, and the last reading of it. It is for
// one goroutine, and must be closed.
type Subject struct {
	proc    *procfs.FS
	members func() ([]int, error)
	tracker *procfs.Tracker // has no tree unless the members are one

	began     time.Time // of the last reading
	processes map[identity]processReading
	threads   map[identity]procfs.Thread
}

// An identity tells a process or thread from a later one with the same id.
type identity struct {
	id    int
	start uint64
}

type processReading struct {
	at    time.Time
	ticks metric.Count
}

// Container returns the members of a container's cgroup or, if it has none, of
// its process tree.
func (n *Node) Container(id *metric.Identity) *Subject {
	s := &Subject{proc: n.proc, tracker: n.proc.NewTracker(readTimeout)}
	if id.Cgroup != "" {
		path := RawPath(id.Cgroup)
		s.members = func() ([]int, error) {
			if n.cgroups.Live() != n.proc.Live() {
				return nil, errors.New("one of the proc and cgroup roots is a copy, so their pids do not match")
			}
			return n.cgroups.PIDs(path)
		}
		return s
	}
	tree := s.tracker.NewTree()
	tree.Add(id.PID)
	s.members = func() ([]int, error) {
		s.tracker.Update()
		return tree.PIDs(), nil
	}
	return s
}

// Process returns one process, given its id or that of a thread of it. If there
// is none, the error matches [fs.ErrNotExist].
func (n *Node) Process(id int) (*Subject, error) {
	threads, err := n.proc.Threads(id)
	if len(threads) == 0 {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	first, err := n.proc.Stat(threads[0].PID)
	if err != nil {
		return nil, err
	}
	return &Subject{proc: n.proc, tracker: n.proc.NewTracker(readTimeout), members: func() ([]int, error) {
		now, err := n.proc.Stat(first.PID)
		if err != nil || now.Start != first.Start || now.Ended() {
			return nil, err
		}
		return []int{first.PID}, nil
	}}, nil
}

// Close closes the subject's descriptors.
func (s *Subject) Close() { s.tracker.Close() }

var errNoProcesses = errors.New("no process is left, or none is visible from here (jiffymon check says why)")

func (s *Subject) pids() ([]int, error) {
	pids, err := s.members()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	return pids, nil
}

// Processes reads the subject's processes. Their CPU rates cover the time since
// the last call.
func (s *Subject) Processes() ([]top.Process, error) {
	pids, err := s.pids()
	if err != nil {
		return nil, err
	}
	tick := metric.Of(s.proc.Tick().Seconds())
	readings := make(map[identity]processReading, len(pids))
	var processes []top.Process
	for _, pid := range pids {
		name, _ := s.proc.Name(pid) // if this fails, so does Stat
		stat, err := s.proc.Stat(pid)
		if err != nil {
			continue // it has ended or is hidden, and the view says how many it lacks
		}
		key, now := identity{pid, stat.Start}, processReading{time.Now(), metric.CountOf(stat.User + stat.System)}
		before := s.processes[key]
		readings[key] = now
		processes = append(processes, top.Process{
			PID: pid, Name: metric.Clean(name), State: string(rune(stat.State)), Threads: stat.Threads,
			CPUPercent: now.ticks.Since(before.ticks).Mul(tick).PercentOf(metric.Of(now.at.Sub(before.at).Seconds())),
			CPUSeconds: now.ticks.Value().Mul(tick),
			RSSBytes:   metric.CountOf(stat.RSSPages).Times(uint64(os.Getpagesize())).Value(),
		})
	}
	if s.processes = readings; len(processes) == 0 {
		return nil, errNoProcesses
	}
	return processes, nil
}

// RawPath undoes [metric.Clean] on a cgroup path. It cannot restore a path that
// Clean shortened.
func RawPath(cleaned string) string {
	// Clean escapes a byte as a URL does, with U+FFFD in place of the percent sign.
	raw, err := url.PathUnescape(strings.NewReplacer("%", "%25", "\ufffd", "%").Replace(cleaned))
	if err != nil {
		return cleaned
	}
	return raw
}

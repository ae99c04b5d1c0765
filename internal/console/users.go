package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jiffymon/metric"
)

// This file says who used the node in each step.

const (
	topUsers = 6
	// maxUsers bounds those that have ended and are still told apart. Each user takes 6 KiB.
	maxUsers = 1000
)

// A User is a workload, or a container that has none. What runs inside it is left out of its values.
type User struct {
	Name string `json:"name"`
	// Container is the id of its one container, or empty if it had several.
	Container string         `json:"container"`
	Values    []metric.Value `json:"values"`
}

type user struct {
	name, container string
	steps           [][2]float64 // core-seconds and byte-seconds
	total           [2]float64
}

// A member is a container of the last snapshot.
type member struct {
	id, workload string
	user         *user
	cpuSeconds   metric.Value
}

type nodeChart struct {
	users    map[string]*user
	members  []member // by id
	spare    []member
	previous time.Time
	seconds  []float64 // that the snapshots of each step cover
}

func newNodeChart() *nodeChart { return &nodeChart{users: map[string]*user{}} }

func (n *nodeChart) add(c *chart, step int, s *metric.Snapshot) {
	m := &s.Node.Metrics
	for key, v := range map[string]metric.Value{
		"cpu": m.CPUPerCorePercent.Div(hundred), "cpu_limit": m.CPULogicalCores, "memory": m.MemoryUsedBytes, "memory_limit": m.MemoryTotalBytes,
		"cpu_wait": m.CPUPressure.Recent, "memory_wait": m.MemoryPressure.Recent, "io_wait": m.IOPressure.Recent, "gpu": m.GPUPercent,
	} {
		c.mean(key, step, v, s)
	}
	from := n.previous
	isFirst := s.Time.Sub(from) > s.MaxAge() || !s.Time.After(from)
	if isFirst {
		from = s.Time.Add(-time.Duration(s.IntervalSeconds * float64(time.Second)))
	}
	if n.seconds == nil {
		n.seconds = make([]float64, len(c.snapshots))
	}
	n.previous, n.seconds[step] = s.Time, n.seconds[step]+s.Time.Sub(from).Seconds()
	n.follow(s, len(c.snapshots))
	ends := map[string]time.Time{}
	for _, e := range s.Ended {
		ends[e.ID] = e.End
	}
	for i := range s.Containers {
		container, member := &s.Containers[i], &n.members[i]
		m := &container.Metrics
		// A minute's mean is over only the samples that a container was in.
		seconds := s.Time.Sub(from).Seconds()
		if start, _ := m.StartTimeSeconds.Float(); start > float64(from.Unix()) {
			seconds = min(seconds, float64(s.Time.UnixMilli())/1000-start)
		}
		if end, ended := ends[container.ID]; ended && end.After(from) && end.Before(s.Time) {
			seconds -= s.Time.Sub(end).Seconds()
		}
		seconds = max(0, seconds)
		cpu, _ := m.CPUSeconds.Sub(member.cpuSeconds).Float()
		if isFirst || !(cpu >= 0) {
			cpu, _ = m.CPUPerCorePercent.Div(hundred).Mul(metric.Of(seconds)).Float()
		}
		memory, _ := m.MemoryFootprintBytes.Mul(metric.Of(seconds)).Float()
		member.cpuSeconds = m.CPUSeconds
		n.count(member, container.Parents.CPU, step, 0, cpu)
		n.count(member, container.Parents.Memory, step, 1, memory)
	}
}

// follow makes the members those of a snapshot. Both are in the order of their ids.
func (n *nodeChart) follow(s *metric.Snapshot, steps int) {
	if len(n.users) >= maxUsers+len(n.members) {
		n.dropSmallest()
	}
	old := n.members
	n.members, n.spare = n.spare[:0], old
	for i := range s.Containers {
		c := &s.Containers[i]
		for len(old) > 0 && old[0].id != c.ID && old[0].id < c.ID {
			old = old[1:]
		}
		if len(old) > 0 && old[0].id == c.ID && old[0].workload == c.Workload {
			n.members = append(n.members, old[0])
			continue
		}
		name := cmp.Or(c.Workload, c.DisplayName())
		u := n.users[name]
		if u == nil {
			u = &user{name: name, container: c.ID, steps: make([][2]float64, steps)}
			n.users[name] = u
		} else if u.container != c.ID {
			u.container = ""
		}
		m := member{id: c.ID, workload: c.Workload, user: u}
		if len(old) > 0 && old[0].id == c.ID {
			m.cpuSeconds = old[0].cpuSeconds
			if unnamed := old[0].user; old[0].workload == "" && unnamed != u && unnamed.container == c.ID {
				u.absorb(unnamed) // its workload came a moment after it did
				delete(n.users, unnamed.name)
			}
		}
		n.members = append(n.members, m)
	}
}

func (u *user) absorb(other *user) {
	for resource := range u.total {
		u.total[resource] += other.total[resource]
		for step := range u.steps {
			u.steps[step][resource] += other.steps[step][resource]
		}
	}
}

// dropSmallest makes room, by forgetting the users that have ended and are not among the largest.
func (n *nodeChart) dropSmallest() {
	keep := map[*user]bool{}
	for _, m := range n.members {
		keep[m.user] = true
	}
	for resource := range 2 {
		for _, u := range n.ranked(resource)[:maxUsers/8] {
			keep[u] = true
		}
	}
	maps.DeleteFunc(n.users, func(_ string, u *user) bool { return !keep[u] })
}

func (n *nodeChart) ranked(resource int) []*user {
	return slices.SortedFunc(maps.Values(n.users), func(a, b *user) int {
		return cmp.Or(cmp.Compare(b.total[resource], a.total[resource]), cmp.Compare(a.name, b.name))
	})
}

// count moves an amount to a member from the container whose figures include it.
func (n *nodeChart) count(m *member, parent string, step, resource int, amount float64) {
	if !(amount > 0) {
		return
	}
	m.user.steps[step][resource] += amount
	m.user.total[resource] += amount
	if parent == "" {
		return
	}
	if at, found := slices.BinarySearchFunc(n.members, parent, func(m member, id string) int { return cmp.Compare(m.id, id) }); found {
		n.members[at].user.steps[step][resource] -= amount
		n.members[at].user.total[resource] -= amount
	}
}

func (n *nodeChart) finish(c *chart) {
	for resource, list := range [...]*[]User{&c.CPUUsers, &c.MemoryUsers} {
		ranked := n.ranked(resource)
		for _, u := range ranked[:min(len(ranked), topUsers)] {
			out := User{Name: u.name, Container: u.container}
			for step, amounts := range u.steps {
				out.Values = append(out.Values, rounded(max(0, amounts[resource])/n.seconds[step]))
			}
			if u.total[resource] > 0 {
				*list = append(*list, out)
			}
		}
	}
}

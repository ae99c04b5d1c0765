package monitor

import (
	"slices"
	"sync"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A networkProbe reads the network namespace of one process of a container.
type networkProbe struct {
	kernel.Gate
	pid int
	// skip is a namespace whose counters another container reports.
	skip metric.Count
	// sum is what is remembered of the namespace that the container owns.
	owns metric.Count
	sum  procfs.NetworkSum

	namespace metric.Count
	counters  metric.Network
}

// network is a container's standing in the accounting of namespaces.
type network struct {
	probe    networkProbe
	read     bool
	counters metric.Network
	owns     metric.Count // the namespace that it reports, if any
	follows  metric.Count // the one that it leaves to another
}

// sampleNetworks reports each network namespace on one of its containers, and
// the host's on none. The first container to be seen in one keeps it.
func (m *Monitor) sampleNetworks() {
	var due []*container
	var probes []*networkProbe
	hosted := sync.OnceValue(m.hostedPIDs)
	for _, c := range m.containers {
		n := &c.network
		if !c.shown() || !c.running() {
			m.disown(c)
		} else if (c.slowTurn || !n.read) && m.aimNetworkProbe(c, hosted) {
			due, probes = append(due, c), append(probes, &n.probe)
		}
	}
	kernel.Sweep(&m.sweeper, probes, m.readNetwork)
	for _, c := range due {
		m.assignNetwork(c)
	}
	for _, c := range m.containers {
		if f := &c.current.Metrics; c.running() && f.Network == (metric.Network{}) {
			f.Network = c.network.counters
		}
	}
}

// hostedPIDs returns, by a container's ID, the processes of the cgroups inside
// it that are containers too.
func (m *Monitor) hostedPIDs() map[string][][]int {
	hosted := map[string][][]int{}
	for _, c := range m.containers {
		if stats, _ := c.probe.reading(); stats != nil && c.target.Parent != "" {
			hosted[c.target.Parent] = append(hosted[c.target.Parent], stats.PIDs)
		}
	}
	return hosted
}

// firstOwn returns the first of pids that none of the sorted lists has, or 0.
func firstOwn(pids []int, others [][]int) int {
	for _, pid := range pids {
		if !slices.ContainsFunc(others, func(list []int) bool { return contains(list, pid) }) {
			return pid
		}
	}
	return 0
}

// aimNetworkProbe picks a process to look through, if there is one. Those of a
// container inside this one may have a namespace of their own.
func (m *Monitor) aimNetworkProbe(c *container, hosted func() map[string][][]int) bool {
	n := &c.network
	pid := 0
	if stats, _ := c.probe.reading(); stats != nil && len(stats.PIDs) > 0 && m.pidsAgree() {
		pid = firstOwn(stats.PIDs, hosted()[c.target.ID])
	} else if c.tree != nil {
		if pids := c.tree.PIDs(); len(pids) > 0 {
			pid = pids[0]
		}
	}
	if pid == 0 {
		reason, _ := c.current.Metrics.Processes.Reason()
		n.counters = metric.NoNetwork(reason)
		return false
	}
	if !n.probe.Busy() {
		n.probe.pid, n.probe.owns, n.probe.skip = pid, n.owns, metric.Count{}
		if m.networkOwners[n.follows] != nil {
			n.probe.skip = n.follows
		}
	}
	return true
}

func (m *Monitor) readNetwork(p *networkProbe, s *scratch) {
	if s.network == nil {
		s.network = m.proc.NewNetworkReader()
	}
	if !s.hostNetwork.Value().Available() {
		s.hostNetwork = s.network.Namespace(1)
	}
	p.namespace, p.counters = s.hostNetwork, metric.Network{}
	if s.hostNetwork.Value().Available() {
		p.namespace = s.network.Namespace(p.pid)
	}
	if reason, absent := p.namespace.Value().Reason(); absent {
		p.counters = metric.NoNetwork(reason)
	} else if p.namespace == s.hostNetwork {
		p.namespace = metric.Count{}
	} else if p.namespace != p.skip {
		if p.namespace != p.owns {
			p.sum = procfs.NetworkSum{}
		}
		p.counters = s.network.Counters(p.pid, &p.sum)
	}
}

func (m *Monitor) assignNetwork(c *container) {
	n := &c.network
	if !n.probe.Fresh() {
		n.counters = metric.NoNetwork(metric.Stale)
		return
	}
	namespace := n.probe.namespace
	// If the process ended under the probe, try another at the next tick.
	n.read = n.probe.counters != metric.NoNetwork(metric.Gone)
	n.counters = n.probe.counters
	if namespace == (metric.Count{}) { // the host's
		m.disown(c)
	}
	if !namespace.Value().Available() || namespace == n.owns {
		return
	}
	m.disown(c)
	if m.networkOwners[namespace] == nil {
		m.networkOwners[namespace], n.owns = c, namespace
	} else {
		n.follows, n.counters = namespace, metric.Network{}
	}
}

func (m *Monitor) disown(c *container) {
	if n := &c.network; n.owns != (metric.Count{}) {
		delete(m.networkOwners, n.owns)
		n.owns = metric.Count{}
	}
}

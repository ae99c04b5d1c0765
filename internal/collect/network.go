package collect

import (
	"maps"
	"slices"
	"sync"
	"syscall"

	"jiffymon/metric"
	"jiffymon/procfs"
)

// network reports the traffic of each network namespace on one of its containers,
// and the host's on none. The first container to be seen in a namespace owns it.
type network struct {
	readers sync.Pool // of *namespaceReader
	owners  map[metric.Count]owner

	seq    uint64             // of the tick that the next field is for
	hosted map[string][][]int // by a container's ID, the pids of the containers inside it
}

type owner struct {
	container *Container
	seq       uint64 // of the last tick at which it was in the namespace
}

type networkReading struct {
	namespace metric.Count // unavailable for the host's
	counters  metric.Network
	sum       procfs.NetworkSum
}

type namespaceReader struct {
	*procfs.NetworkReader
	host metric.Count
}

func newNetwork(host Host) Runner {
	n := &network{owners: map[metric.Count]owner{}}
	n.readers.New = func() any { return &namespaceReader{NetworkReader: host.Proc.NewNetworkReader()} }
	return PerContainer(Spec{Name: "network", Every: SlowPace}, n)
}

// startTick forgets the owners that have ended or left their namespace. The
// kernel may give a new namespace the number of an old one.
func (n *network) startTick(t *Tick) {
	if n.seq != t.Seq {
		n.seq, n.hosted = t.Seq, nil
		maps.DeleteFunc(n.owners, func(_ metric.Count, o owner) bool { return o.container.seq != t.Seq || o.seq+1 < t.Seq })
	}
}

func (n *network) Plan(t *Tick, c *Container, last networkReading) Read[networkReading] {
	n.startTick(t)
	pid := n.ownProcess(t, c)
	if pid == 0 {
		return nil
	}
	owner := n.owners[last.namespace].container
	if owner != c {
		last.sum = procfs.NetworkSum{}
	}
	return func() (networkReading, error) {
		r := n.readers.Get().(*namespaceReader)
		defer n.readers.Put(r)
		next := r.read(pid, last, owner != nil && owner != c)
		if next.counters == metric.NoNetwork(metric.Gone) {
			return next, syscall.ESRCH
		}
		return next, nil
	}
}

// ownProcess returns a process of c that is in no container inside c, since such
// a container may have a namespace of its own. It returns 0 if there is none.
func (n *network) ownProcess(t *Tick, c *Container) int {
	if n.hosted == nil {
		n.hosted = map[string][][]int{}
		for _, inner := range t.Containers {
			if inner.Parent != "" {
				n.hosted[inner.Parent] = append(n.hosted[inner.Parent], inner.CgroupPIDs)
			}
		}
	}
	for _, pid := range c.PIDs() {
		if !slices.ContainsFunc(n.hosted[c.ID], func(sorted []int) bool {
			_, found := slices.BinarySearch(sorted, pid)
			return found
		}) {
			return pid
		}
	}
	return 0
}

// read skips the counters if the process is still in a namespace that another
// container owns.
func (r *namespaceReader) read(pid int, last networkReading, ownedByOther bool) networkReading {
	if !r.host.Value().Available() {
		r.host = r.Namespace(1)
	}
	namespace := r.host
	if r.host.Value().Available() {
		namespace = r.Namespace(pid)
	}
	switch reason, missing := namespace.Value().Reason(); {
	case missing:
		last.counters = metric.NoNetwork(reason)
		return last
	case namespace == r.host:
		return networkReading{}
	case namespace != last.namespace:
		last = networkReading{namespace: namespace}
	case ownedByOther:
		return networkReading{namespace: namespace}
	}
	last.counters = r.Counters(pid, &last.sum)
	return last
}

func (n *network) Add(t *Tick, c *Container, r Reading[networkReading]) {
	n.startTick(t)
	counters := r.Value.counters
	if namespace := r.Value.namespace; namespace.Value().Available() {
		if o, owned := n.owners[namespace]; owned && o.container != c {
			counters = metric.Network{}
		} else {
			n.owners[namespace] = owner{c, t.Seq}
		}
	}
	if reason, missing := r.Missing(); missing {
		if reason == metric.Unsupported { // there is no process to look through
			reason, _ = c.Metrics.Processes.Reason()
		}
		counters = metric.NoNetwork(reason)
	}
	if c.Metrics.Network == (metric.Network{}) { // else the whole container is unreadable
		c.Metrics.Network = counters
	}
}

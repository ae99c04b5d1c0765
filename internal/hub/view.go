package hub

import (
	"time"

	"jiffymon/metric"
)

// A view is the cluster at one moment. Nothing in it changes once it is made.
type view struct {
	time      time.Time
	coverage  coverage
	conflicts int

	nodes  *table[*nodeRow]
	apps   *table[*appRow]
	queues *table[*queueRow]
	byName map[string]*nodeRow
}

// coverage says what the sums of a view may lack.
type coverage struct {
	Nodes       int `json:"nodes"`
	StaleNodes  int `json:"stale_nodes"`
	AppsOmitted int `json:"apps_omitted"`
}

// totals has sums over the nodes that are not stale, and how many of those each lacks.
type totals struct {
	Metrics map[string]metric.Value `json:"metrics"`
	Missing map[string]int          `json:"missing"`
}

var totalKeys = []string{
	"containers", "cpu_logical_cores", "cpu_per_core_percent", "cpu_reserved_cores", "cpu_reclaimable_cores",
	"memory_total_bytes", "memory_used_bytes", "memory_reserved_bytes", "memory_reclaimable_bytes",
}

func totalsOf(nodes []nodeRow) *totals {
	t := &totals{map[string]metric.Value{}, map[string]int{}}
	for _, key := range totalKeys {
		sum, def, live := metric.Total{}, nodeFigures[key], false
		for i := range nodes {
			if !nodes[i].stale {
				sum.Add(def.Get(&nodes[i].Metrics))
				live = true
			}
		}
		if t.Metrics[key], t.Missing[key] = sum.Partial(), sum.Missing(); !live {
			t.Metrics[key] = metric.Value{}
		}
	}
	return t
}

type nodeRow struct {
	*report
	stale, conflict bool
	load            metric.Value
}

type appRow struct {
	*identity
	Metrics           metric.Usage
	nodes, staleNodes int32
}

// appsPerRefresh is how many applications may be summed and sorted at each refresh.
// A longer list is renewed less often, so that refreshing never takes a whole core.
const appsPerRefresh = 1 << 15

// view holds the lock while it copies, and not while it sorts. It keeps the
// applications and queues of the last view, if there is one, until they are due.
func (s *store) view(now time.Time, yarn yarnApps, last *view) *view {
	nodes := s.nodeRows(now)
	v := &view{time: now, coverage: coverage{Nodes: len(nodes)}, byName: make(map[string]*nodeRow, len(nodes))}
	for i := range nodes {
		n := &nodes[i]
		v.byName[n.Name] = n
		n.load = loadPercent(n.use())
		v.coverage.AppsOmitted += n.appsOmitted
		if n.stale {
			v.coverage.StaleNodes++
		}
		if n.conflict {
			v.conflicts++
		}
	}
	v.nodes = newTable(v, nodeSchema, pointers(nodes))
	v.nodes.totals = totalsOf(nodes)
	if last != nil && now.Sub(last.apps.time) < time.Duration(len(last.apps.rows)/appsPerRefresh)*refreshInterval {
		v.apps, v.queues = last.apps, last.queues
		return v
	}
	apps, queues := s.appRows(yarn)
	v.apps, v.queues = newTable(v, appSchema, pointers(apps)), newTable(v, queueSchema, queues.rows())
	return v
}

func (s *store) nodeRows(now time.Time) []nodeRow {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire(now)
	nodes := make([]nodeRow, 0, len(s.nodes))
	for _, n := range s.nodes {
		nodes = append(nodes, nodeRow{report: n.report, stale: n.stale, conflict: now.Before(n.conflictUntil)})
	}
	return nodes
}

func (s *store) appRows(yarn yarnApps) ([]appRow, queueSums) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apps, queues := make([]appRow, 0, len(s.apps)), queueSums{}
	for _, a := range s.apps {
		id, total := yarn.withNames(a.identity), a.total()
		apps = append(apps, appRow{id, total.usage(), total.shares, total.staleShares})
		total.apps = 1
		queues.add(id.queue(), &total)
	}
	return apps, queues
}

func pointers[T any](rows []T) []*T {
	out := make([]*T, len(rows))
	for i := range rows {
		out[i] = &rows[i]
	}
	return out
}

// use returns the percentages by which a node is ranked. CPU is the higher of
// the latest and the recent, so that neither a short idle spell nor a new load misleads.
// The figures of a node that two agents claim may be another machine's.
func (n *nodeRow) use() (cpu, memory metric.Value) {
	if n.conflict {
		return metric.Absent(metric.Malformed), metric.Absent(metric.Malformed)
	}
	return n.Metrics.CPUTotalCoresPercent.Max(n.recentCPU()), n.Metrics.MemoryUsedPercent
}

// recentCPU returns the mean of the shortest window, or else the latest rate.
func (n *nodeRow) recentCPU() metric.Value {
	if len(n.Windows) == 0 {
		return n.Metrics.CPUTotalCoresPercent
	}
	return n.Windows[0].CPU.Mean.Or(n.Metrics.CPUTotalCoresPercent)
}

// loadPercent is 100 less the product of the free shares of CPU and memory: it
// rises with each, and is 100 when either is used up.
func loadPercent(cpu, memory metric.Value) metric.Value {
	all := metric.Of(100)
	free := func(used metric.Value) metric.Value { return all.Sub(used.Min(all)) }
	return all.Sub(free(cpu).Mul(free(memory)).Div(all))
}

// usableNode returns the named node, and whether its figures are fit for scheduling.
func (h *Hub) usableNode(v *view, name string, now time.Time) (*nodeRow, bool) {
	n := v.byName[name]
	// The view is older than it should be just after the hub was suspended.
	return n, n != nil && !n.stale && !n.conflict && now.Sub(n.received) <= h.opts.StaleAfter+refreshInterval
}

package top

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// How many rows top asks a hub for. The hub sorts and filters first.
const (
	liveHubRows = 500
	maxHubRows  = 10000
)

// A cluster holds a hub's answers.
type cluster struct {
	nodes struct {
		Nodes    []hubNode
		Total    int
		Time     time.Time
		Coverage struct {
			Nodes       int
			StaleNodes  int `json:"stale_nodes"`
			AppsOmitted int `json:"apps_omitted"`
		}
	}
	apps struct {
		Apps  []hubApp
		Total int
	}
	queues struct {
		Queues []hubQueue
		Total  int
	}
}

type hubQueue struct {
	app    metric.App // a queue's figures read like an application's
	Parent string
}

func (q *hubQueue) UnmarshalJSON(data []byte) error {
	type additions hubQueue
	return errors.Join(json.Unmarshal(data, &q.app), json.Unmarshal(data, (*additions)(q)))
}

type hubNode struct {
	node            metric.Node
	Stale, Conflict bool
	AgeSeconds      metric.Value `json:"age_seconds"`
}

func (n *hubNode) UnmarshalJSON(data []byte) error {
	type additions hubNode
	return errors.Join(json.Unmarshal(data, &n.node), json.Unmarshal(data, (*additions)(n)))
}

type hubApp struct {
	app        metric.App
	Name       string
	Nodes      int
	StaleNodes int `json:"stale_nodes"`
}

func (a *hubApp) UnmarshalJSON(data []byte) error {
	type additions hubApp
	return errors.Join(json.Unmarshal(data, &a.app), json.Unmarshal(data, (*additions)(a)))
}

func (r *Remote) hubFrame(ctx context.Context, q query) (*frame, error) {
	var c cluster
	if err := r.Get(ctx, "nodes", hubParameters(q, nodeFields()), &c.nodes); err != nil {
		return nil, err
	}
	if c.nodes.Time.IsZero() {
		return nil, errors.New("the answer is not that of an agent or a hub")
	}
	if err := r.Get(ctx, "apps", hubParameters(q, appFields()), &c.apps); err != nil {
		return nil, err
	}
	if err := r.Get(ctx, "queues", url.Values{"limit": {strconv.Itoa(maxHubRows)}}, &c.queues); err != nil {
		return nil, err
	}
	return c.frame(r.URL.Host), nil
}

func hubParameters(q query, fields []field) url.Values {
	s := sheet{fields: fields}
	o := s.usable(q.order)
	f := &fields[s.index(o.name)]
	key, limit := cmp.Or(f.key, "name"), liveHubRows
	if o.descends(f) {
		key = "-" + key
	}
	if q.once {
		limit = maxHubRows
	}
	parameters := url.Values{"sort": {key}, "limit": {strconv.Itoa(limit)}}
	if q.filter != "" {
		parameters.Set("q", q.filter)
	}
	return parameters
}

func (c *cluster) frame(host string) *frame {
	coverage := c.nodes.Coverage
	f := &frame{
		title: host, subtitle: plural(coverage.Nodes, "node"), time: c.nodes.Time, cluster: true,
		summary: c.summary, rows: c.nodeSheet(), apps: c.appSheet(),
	}
	var lacking []string
	if coverage.StaleNodes > 0 {
		lacking = append(lacking, plural(coverage.StaleNodes, "stale node"))
	}
	if coverage.AppsOmitted > 0 {
		lacking = append(lacking, plural(coverage.AppsOmitted, "application")+" for which there was no room")
	}
	if lacking != nil {
		f.note = "The sums lack " + strings.Join(lacking, " and ") + "."
	}
	f.expired = func() *frame { return c.expired().frame(host) }
	return f
}

func (c *cluster) expired() *cluster {
	old, usage := *c, metric.UsageCatalogue().Absent(metric.Stale)
	old.nodes.Nodes, old.apps.Apps = slices.Clone(c.nodes.Nodes), slices.Clone(c.apps.Apps)
	for i, n := range old.nodes.Nodes {
		n.node.Metrics = metric.NodeCatalogue().Absent(metric.Stale)
		old.nodes.Nodes[i] = hubNode{node: n.node, Stale: true}
	}
	for i := range old.apps.Apps {
		old.apps.Apps[i].app.Metrics = usage
	}
	old.queues.Queues = []hubQueue{{app: metric.App{Metrics: usage}}}
	return &old
}

// summary adds up the topmost queues, which include the others.
func (c *cluster) summary(int) []line {
	sum := func(key, missingKey string) string {
		figure, _ := metric.UsageCatalogue().Lookup(key)
		missing, counted := metric.UsageCatalogue().Lookup(missingKey)
		var total metric.Total
		partial := c.queues.Total > len(c.queues.Queues)
		for i := range c.queues.Queues {
			if c.queues.Queues[i].Parent != "" {
				continue
			}
			usage := &c.queues.Queues[i].app.Metrics
			total.Add(figure.Get(usage))
			partial = partial || counted && positive(missing.Get(usage))
		}
		return cell{value: total.Partial(), partial: partial || total.Missing() > 0}.figure(figure.Unit)
	}
	return []line{
		{{"Used     ", strong}, {fmt.Sprintf("%s vcores and %s, by the %s containers of applications",
			sum("cpu_vcores", "cpu_missing"), sum("memory_footprint_bytes", "memory_missing"), sum("containers", "")), plain}},
		{{"Reserved ", strong}, {fmt.Sprintf("%s vcores and %s",
			sum("allocated_vcores", "allocation_missing"), sum("allocated_memory_bytes", "allocation_missing")), plain}},
	}
}

func nodeFields() []field {
	figure := figureFields(metric.NodeCatalogue())
	return []field{
		{name: "name", title: "NODE", help: "The node's name."},
		textField("state", "Stale: its heartbeats have stopped. Conflict: two agents use its name.", 8, 1).unsortable(),
		figure("cpu", "NODE%", "cpu_total_cores_percent", 0).coloured(70, 90),
		sparklineField(),
		figure("vcores", "VC-TOTAL", "vcores", 3),
		figure("steal", "STEAL%", "cpu_steal_percent", 6).coloured(5, 25),
		figure("pressure", "WAIT%", "cpu_pressure_percent", 2).coloured(20, 50),
		figure("memory", "MEM", "memory_used_bytes", 0),
		figure("limit", "TOTAL", "memory_total_bytes", 4),
		figure("memory-percent", "MEM%", "memory_used_percent", 1).coloured(70, 90),
		figure("memory-pressure", "MWAIT%", "memory_pressure_percent", 5).coloured(1, 10),
		figure("io-pressure", "IOWAIT%", "io_pressure_percent", 5).coloured(20, 50),
		figure("containers", "CONTAINERS", "containers", 3),
	}
}

func (c *cluster) nodeSheet() *sheet {
	s := &sheet{noun: "nodes", fields: nodeFields(), total: max(c.nodes.Total, len(c.nodes.Nodes))}
	for i := range c.nodes.Nodes {
		n, state := &c.nodes.Nodes[i], "live"
		if n.Stale {
			state = "stale"
		} else if n.Conflict {
			state = "conflict"
		}
		s.rows = append(s.rows, row{
			id: "node " + n.node.Name, search: n.node.Name,
			cells: cellsOf(s.fields, metric.NodeCatalogue(), &n.node.Metrics, n.node.Name, state),
			details: func() details {
				return details{
					title: n.node.Name, figures: figuresOf(metric.NodeCatalogue(), &n.node.Metrics),
					facts: [][2]string{{"state", state}, {"age", table.Format(n.AgeSeconds, metric.Seconds)}, {"kernel", n.node.Kernel}},
				}
			},
		})
	}
	return s
}

func appFields() []field {
	figure := figureFields(metric.UsageCatalogue())
	return []field{
		{name: "name", title: "APPLICATION", help: "The YARN application, pod or Slurm job."},
		textField("queue", "Its YARN queue or Kubernetes namespace.", 12, 3).unsortable(),
		textField("user", "Who runs it.", 10, 5).unsortable(),
		figure("cpu", "CPU%", "cpu_per_core_percent", 0),
		sparklineField(),
		figure("vcores", "VCORES", "cpu_vcores", 1),
		figure("reserved-vcores", "VC-RESVD", "allocated_vcores", 2),
		figure("memory", "MEM", "memory_footprint_bytes", 0),
		figure("reserved", "MEM-RESVD", "allocated_memory_bytes", 2),
		figure("containers", "CONTAINERS", "containers", 4),
	}
}

func (c *cluster) appSheet() *sheet {
	s := &sheet{noun: "applications", fields: appFields(), total: max(c.apps.Total, len(c.apps.Apps))}
	for i := range c.apps.Apps {
		entry := &c.apps.Apps[i]
		a := &entry.app
		r := row{
			id:     fmt.Sprintf("app %q", a.Key()),
			search: strings.Join([]string{a.ID, entry.Name, a.Queue, a.User, string(a.Runtime)}, "\n"),
			cells:  cellsOf(s.fields, metric.UsageCatalogue(), &a.Metrics, a.ID, a.Queue, a.User),
			details: func() details {
				return details{title: a.ID, figures: figuresOf(metric.UsageCatalogue(), &a.Metrics), facts: [][2]string{
					{"name", entry.Name}, {"runtime", string(a.Runtime)}, {"queue", a.Queue}, {"user", a.User},
					{"nodes", fmt.Sprintf("%d, and %d stale", entry.Nodes, entry.StaleNodes)},
				}}
			},
		}
		missing := map[string]metric.Value{
			"cpu": a.Metrics.CPUMissing, "vcores": a.Metrics.CPUMissing, "memory": a.Metrics.MemoryMissing,
			"reserved": a.Metrics.AllocationMissing, "reserved-vcores": a.Metrics.AllocationMissing,
		}
		for j, f := range s.fields {
			r.cells[j].partial = entry.StaleNodes > 0 || positive(missing[f.name])
		}
		s.rows = append(s.rows, r)
	}
	return s
}

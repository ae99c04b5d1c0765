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
type cluster struct{ nodes, apps, queues hubPage }

// A hubPage is the answer of one route, which fills one of the lists.
type hubPage struct {
	Nodes        []hubItem[metric.Node]
	Apps, Queues []hubItem[metric.App] // a queue's figures read like an application's
	Total        int
	Time         time.Time
	Coverage     struct {
		Nodes       int
		StaleNodes  int `json:"stale_nodes"`
		AppsOmitted int `json:"apps_omitted"`
	}
}

// A hubItem is a value of package metric, with the members that a hub adds to its JSON.
type hubItem[T any] struct {
	value T
	added struct {
		Stale, Conflict bool         // of a node
		AgeSeconds      metric.Value `json:"age_seconds"`
		Name            string       // of an application
		Nodes           int
		StaleNodes      int    `json:"stale_nodes"`
		Parent          string // of a queue
	}
}

func (i *hubItem[T]) UnmarshalJSON(data []byte) error {
	return errors.Join(json.Unmarshal(data, &i.value), json.Unmarshal(data, &i.added))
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
		expired: func() *frame { return c.expired().frame(host) },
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
	return f
}

func (c *cluster) expired() *cluster {
	old, usage := *c, metric.UsageCatalogue().Absent(metric.Stale)
	old.nodes.Nodes, old.apps.Apps = slices.Clone(c.nodes.Nodes), slices.Clone(c.apps.Apps)
	for i := range old.nodes.Nodes {
		n := &old.nodes.Nodes[i]
		n.value.Metrics, n.added.Stale, n.added.AgeSeconds = metric.NodeCatalogue().Absent(metric.Stale), true, metric.Value{}
	}
	for i := range old.apps.Apps {
		old.apps.Apps[i].value.Metrics = usage
	}
	old.queues.Queues = []hubItem[metric.App]{{value: metric.App{Metrics: usage}}}
	return &old
}

// summary adds up the topmost queues, which include the others.
func (c *cluster) summary(int) []line {
	sum := func(key string) string {
		figure, _ := metric.UsageCatalogue().Lookup(key)
		var total metric.Total
		partial := c.queues.Total > len(c.queues.Queues)
		for _, queue := range c.queues.Queues {
			if usage := &queue.value.Metrics; queue.added.Parent == "" {
				total.Add(figure.Get(usage))
				partial = partial || lacksContainers(usage, key)
			}
		}
		return cell{value: total.Partial(), partial: partial || total.Missing() > 0}.format(&field{key: key, unit: figure.Unit})
	}
	return []line{
		{{"Used     ", strong}, {fmt.Sprintf("%s vcores and %s, by the %s containers of applications",
			sum("cpu_vcores"), sum("memory_footprint_bytes"), sum("containers")), plain}},
		{{"Reserved ", strong}, {sum("allocated_vcores") + " vcores and " + sum("allocated_memory_bytes"), plain}},
	}
}

// lacksContainers reports whether a figure of u leaves out some of its containers.
func lacksContainers(u *metric.Usage, key string) bool {
	family, _, _ := strings.Cut(key, "_")
	if key == "allocated_gpus" {
		return false // most containers have none
	}
	return positive(map[string]metric.Value{"cpu": u.CPUMissing, "memory": u.MemoryMissing, "gpu": u.GPUMissing, "allocated": u.AllocationMissing}[family])
}

// shown leaves out the columns of GPUs unless a node has some.
func (c *cluster) shown(fields []field) []field {
	if slices.ContainsFunc(c.nodes.Nodes, func(n hubItem[metric.Node]) bool { return n.value.Metrics.GPUs.Available() }) {
		return fields
	}
	return withoutGPUs(fields)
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
		figure("gpu", "GPU%", "gpu_percent", 2),
		figure("gpus", "GPUS", "gpus", 3),
	}
}

func (c *cluster) nodeSheet() *sheet {
	s := &sheet{noun: "nodes", fields: c.shown(nodeFields()), unsent: max(0, c.nodes.Total-len(c.nodes.Nodes))}
	for i := range c.nodes.Nodes {
		n, added, state := &c.nodes.Nodes[i].value, &c.nodes.Nodes[i].added, "live"
		if added.Stale {
			state = "stale"
		} else if added.Conflict {
			state = "conflict"
		}
		s.rows = append(s.rows, row{
			id: "node " + n.Name, search: n.Name,
			cells: cellsOf(s.fields, metric.NodeCatalogue(), &n.Metrics, n.Name, state),
			details: func(width int) details {
				return details{
					title: n.Name, figures: figureLines(metric.NodeCatalogue(), &n.Metrics, width),
					facts: [][2]string{{"state", state}, {"age", table.Format(added.AgeSeconds, metric.Seconds)}, {"kernel", n.Kernel}},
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
		figure("gpu", "GPU%", "gpu_percent", 1),
		figure("gpu-memory", "GPUMEM", "gpu_memory_bytes", 4),
		figure("gpus", "GPU-RESVD", "allocated_gpus", 2),
	}
}

func (c *cluster) appSheet() *sheet {
	s := &sheet{noun: "applications", fields: c.shown(appFields()), unsent: max(0, c.apps.Total-len(c.apps.Apps))}
	for i := range c.apps.Apps {
		a, added := &c.apps.Apps[i].value, &c.apps.Apps[i].added
		r := row{
			id:     fmt.Sprintf("app %q", a.Key()),
			search: strings.Join([]string{a.ID, added.Name, a.Queue, a.User, string(a.Runtime)}, "\n"),
			cells:  cellsOf(s.fields, metric.UsageCatalogue(), &a.Metrics, a.ID, a.Queue, a.User),
			details: func(width int) details {
				return details{title: a.ID, figures: figureLines(metric.UsageCatalogue(), &a.Metrics, width), facts: [][2]string{
					{"name", added.Name}, {"runtime", string(a.Runtime)}, {"queue", a.Queue}, {"user", a.User},
					{"nodes", fmt.Sprintf("%d, and %d stale", added.Nodes, added.StaleNodes)},
				}}
			},
		}
		for j, f := range s.fields {
			r.cells[j].partial = added.StaleNodes > 0 || lacksContainers(&a.Metrics, f.key)
		}
		s.rows = append(s.rows, r)
	}
	return s
}

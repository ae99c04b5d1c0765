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
	nodes, apps, queues hubPage
	stale               bool // the answers are too old, or have not come yet
}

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
		Name            string       // of an application or a queue
		Nodes           int
		StaleNodes      int    `json:"stale_nodes"`
		Parent          string // of a queue
		Apps            int
		LacksStaleNodes bool `json:"lacks_stale_nodes"`
	}
}

func (i *hubItem[T]) UnmarshalJSON(data []byte) error {
	return errors.Join(json.Unmarshal(data, &i.value), json.Unmarshal(data, &i.added))
}

func (r *Remote) hubFrame(ctx context.Context, q query) (*frame, error) {
	var c cluster
	if err := r.Get(ctx, "nodes", hubParameters(q, nodeFields(), ungrouped), &c.nodes); err != nil {
		return nil, err
	}
	if c.nodes.Time.IsZero() {
		return nil, errors.New("the answer is not that of an agent or a hub")
	}
	if err := r.Get(ctx, "apps", q.queue.narrow(hubParameters(q, appFields(), byApp)), &c.apps); err != nil {
		return nil, err
	}
	if err := r.Get(ctx, "queues", url.Values{"limit": {strconv.Itoa(maxHubRows)}}, &c.queues); err != nil {
		return nil, err
	}
	return c.frame(r.URL.Host), nil
}

// hubParameters asks for one of the lists. If it is in view and the hub cannot sort it,
// they ask for as many rows as the hub will give.
func hubParameters(q query, fields []field, list grouping) url.Values {
	s := sheet{fields: fields}
	o := s.usable(q.order)
	f := &fields[s.index(o.name)]
	limit := liveHubRows
	if q.once || f.local && q.grouping == list {
		limit = maxHubRows
	}
	if f.local {
		o = order{name: "cpu"}
	}
	if f.local || f.name == trendField {
		f = &fields[s.index("cpu")]
	}
	key := cmp.Or(f.key, "name")
	if o.descends(f) {
		key = "-" + key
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
		summary: c.summary, rows: c.nodeSheet(), apps: c.appSheet(), queues: c.queueSheet(),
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
		n.value.Metrics, n.added.AgeSeconds = metric.NodeCatalogue().Absent(metric.Stale), metric.Value{}
	}
	for i := range old.apps.Apps {
		old.apps.Apps[i].value.Metrics = usage
	}
	old.queues.Queues, old.stale = slices.Clone(c.queues.Queues), true
	for i := range old.queues.Queues {
		old.queues.Queues[i].value.Metrics = usage
	}
	return &old
}

// summary adds up the topmost queues, which include the others.
func (c *cluster) summary(int) []line {
	sum := func(key string) string {
		figure, _ := metric.UsageCatalogue().Lookup(key)
		var total metric.Total
		if c.stale {
			return table.Dash
		}
		partial := c.queues.Total > len(c.queues.Queues)
		for _, queue := range c.queues.Queues {
			if usage := &queue.value.Metrics; queue.added.Parent == "" {
				total.Add(figure.Get(usage))
				partial = partial || queue.added.LacksStaleNodes || lacksContainers(usage, key)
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

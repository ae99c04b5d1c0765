package top

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// shown leaves out the columns of GPUs unless the cluster has some. A filter may
// leave out every node, but never a queue.
func (c *cluster) shown(fields []field) []field {
	if slices.ContainsFunc(c.nodes.Nodes, func(n hubItem[metric.Node]) bool { return n.value.Metrics.GPUs.Available() }) ||
		slices.ContainsFunc(c.queues.Queues, func(q hubItem[metric.App]) bool {
			return q.value.Metrics.GPUPercent.Available() || positive(q.value.Metrics.AllocatedGPUs)
		}) {
		return fields
	}
	return withoutGPUs(fields)
}

func (f field) sortedLocally() field {
	f.local = true
	return f
}

// countField is for a number that a hub gives beside the figures.
func countField(name, title, help string, rank int) field {
	return field{name: name, title: title, help: help, key: name, unit: metric.Number, width: len(title) + 1, rank: rank, local: true}
}

func nodeFields() []field {
	figure := figureFields(metric.NodeCatalogue())
	return []field{
		{name: "name", title: "NODE", help: "The node's name."},
		textField("state", "Stale: its heartbeats have stopped. Conflict: two agents use its name.", 8, 0).sortedByValue().sortedLocally(),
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
		figure("oom", "OOM", "oom_kills", 6),
		figure("containers", "CONTAINERS", "containers", 3),
		figure("gpu", "GPU%", "gpu_percent", 2),
		figure("gpus", "GPUS", "gpus", 3),
	}
}

func (c *cluster) nodeSheet() *sheet {
	s := &sheet{noun: "nodes", fields: c.shown(nodeFields()), unsent: max(0, c.nodes.Total-len(c.nodes.Nodes))}
	for i := range c.nodes.Nodes {
		n, added := &c.nodes.Nodes[i].value, &c.nodes.Nodes[i].added
		state, trouble := "live", 0
		switch {
		case c.stale:
			state = "" // only the hub knows
		case added.Stale:
			state, trouble = "stale", 2
		case added.Conflict:
			state, trouble = "conflict", 1
		}
		s.rows = append(s.rows, row{
			id: nodeRowID(n.Name), node: n.Name, matches: named(n.Name),
			cells: cellsOf(s.fields, metric.NodeCatalogue(), &n.Metrics, n.Name, state),
			details: func(width int) details {
				return details{
					title: n.Name, figures: figureLines(metric.NodeCatalogue(), &n.Metrics, width),
					facts: [][2]string{{"state", state}, {"age", table.Format(added.AgeSeconds, metric.Seconds)}, {"kernel", n.Kernel}},
				}
			},
		})
		s.rows[i].cells[s.index("state")].value = metric.Of(trouble)
	}
	return s
}

func nodeRowID(name string) string { return "node " + name }

func appFields() []field {
	return append([]field{
		{name: "name", title: "APPLICATION", help: "The YARN application, pod or Slurm job."},
		textField(appNameField, "The name that its user gave it. The hub asks the ResourceManager.", 18, 1).sortedLocally(),
		textField("queue", "Its YARN queue or Kubernetes namespace.", 16, 2).sortedLocally(),
		textField("user", "Who runs it.", 12, 5).sortedLocally(),
	}, usageFields()...)
}

// usageFields are those that applications and queues share.
func usageFields() []field {
	figure := figureFields(metric.UsageCatalogue())
	return []field{
		figure("cpu", "CPU%", "cpu_per_core_percent", 0),
		sparklineField().ranked(3),
		figure("vcores", "VCORES", "cpu_vcores", 2),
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
			id:      fmt.Sprintf("app %q", a.Key()),
			matches: named(a.ID, added.Name, a.Queue, a.User, string(a.Runtime)),
			cells:   cellsOf(s.fields, metric.UsageCatalogue(), &a.Metrics, a.ID, added.Name, a.Queue, a.User),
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

// A queueName identifies a queue. That of applications with no queue has only a runtime.
type queueName struct {
	runtime metric.Runtime
	name    string
}

func (q queueName) String() string { return cmp.Or(table.Printable(q.name), "(none)") }

func (q queueName) rowID() string { return fmt.Sprintf("queue %q %q", q.runtime, q.name) }

// narrow has a hub list only the applications in and below the queue, unless that is zero.
func (q queueName) narrow(parameters url.Values) url.Values {
	if q != (queueName{}) {
		parameters.Set("runtime", string(q.runtime))
		parameters.Set("queue", q.name)
	}
	return parameters
}

func queueFields() []field {
	return append([]field{
		{name: "name", title: "QUEUE", help: "The YARN queue, Kubernetes namespace or Slurm partition. A YARN queue includes those below it."},
		textField("runtime", "Whose queue it is.", 10, 4),
		countField("apps", "APPS", "Applications in it.", 1),
	}, usageFields()...)
}

func (c *cluster) queueSheet() *sheet {
	s := &sheet{noun: "queues", fields: c.shown(queueFields()), unsent: max(0, c.queues.Total-len(c.queues.Queues))}
	for i := range c.queues.Queues {
		usage, added := &c.queues.Queues[i].value.Metrics, &c.queues.Queues[i].added
		q := queueName{c.queues.Queues[i].value.Runtime, added.Name}
		r := row{
			id: q.rowID(), queue: q, matches: named(q.String(), string(q.runtime)),
			cells: cellsOf(s.fields, metric.UsageCatalogue(), usage, q.String(), string(q.runtime)),
			details: func(width int) details {
				return details{
					title: q.String(), figures: figureLines(metric.UsageCatalogue(), usage, width),
					facts: [][2]string{{"runtime", string(q.runtime)}, {"inside", added.Parent}},
				}
			},
		}
		if !c.stale {
			r.cells[s.index("apps")].value = metric.Of(added.Apps)
		}
		for j, f := range s.fields {
			r.cells[j].partial = added.LacksStaleNodes || lacksContainers(usage, f.key)
		}
		s.rows = append(s.rows, r)
	}
	return s
}

package hub

import (
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

// The values of result labels, besides the names of causes.
const (
	resultAccepted = "accepted"
	resultFailed   = "failed"
)

// maxQueueSeries bounds the queues that have series. A scrape is put together in
// memory, and there can be a queue for every application.
const maxQueueSeries = 5000

// clusterKeys are the figures of nodes that are summed over the cluster.
var clusterKeys = []string{
	"cpu_logical_cores", "cpu_per_core_percent", "memory_total_bytes", "memory_used_bytes", "vcores", "containers",
	"containers_cpu_per_core_percent", "containers_cpu_vcores", "containers_cpu_missing", "containers_memory_bytes", "containers_memory_missing",
}

func newCounters(withYARN bool) (heartbeats, yarnPolls *prometheus.CounterVec) {
	heartbeats = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "jiffymon_hub_heartbeats_total", Help: "Heartbeats received: accepted, or the cause of their refusal.",
	}, []string{"result"})
	for _, c := range []cause{malformed, invalid, unauthenticated, wrongNode, replayed, outOfOrder, conflict, oversized, full, busy} {
		heartbeats.WithLabelValues(c.name)
	}
	yarnPolls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "jiffymon_hub_yarn_polls_total", Help: "Times that the hub asked for YARN's applications, by result.",
	}, []string{"result"})
	if withYARN {
		yarnPolls.WithLabelValues(resultAccepted)
		yarnPolls.WithLabelValues(resultFailed)
	}
	return heartbeats, yarnPolls
}

func (h *Hub) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(h.heartbeats, h.yarnPolls, clusterCollector{h},
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := registry.Gather()
		return append(families, queueFamilies(h.view.Load().queues.rows)...), err
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// A clusterCollector exports sums only. Prometheus gets the series of nodes and
// applications from the agents.
type clusterCollector struct{ hub *Hub }

// Describe describes nothing, which leaves the collector free to omit series.
func (clusterCollector) Describe(chan<- *prometheus.Desc) {}

func (c clusterCollector) Collect(out chan<- prometheus.Metric) {
	// gauge returns a function that adds a series to the family, if its value is available.
	gauge := func(name, help string, labels ...string) func(metric.Value, ...string) {
		desc := prometheus.NewDesc("jiffymon_"+name, help, labels, nil)
		return func(v metric.Value, values ...string) {
			if f, ok := v.Float(); ok {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, f, values...) // a heartbeat's texts are valid UTF-8
			}
		}
	}
	v := c.hub.view.Load()
	gauge("hub_build_info", "The hub's version. Always 1.", "version", "goversion")(metric.Of(1), c.hub.opts.Version, runtime.Version())
	nodes := gauge("hub_nodes", "Nodes that the hub knows.", "state")
	nodes(metric.Of(v.coverage.Nodes-v.coverage.StaleNodes), "live")
	nodes(metric.Of(v.coverage.StaleNodes), "stale")
	gauge("hub_node_conflicts", "Names of nodes that two agents claim.")(metric.Of(v.conflicts))
	gauge("hub_apps", "Applications that the hub knows.")(metric.Of(len(v.apps.rows)))
	gauge("hub_apps_omitted", "Applications of nodes for which a heartbeat or the hub had no room.")(metric.Of(v.coverage.AppsOmitted))

	missing := gauge("cluster_nodes_missing", "Nodes that a cluster's sum lacks.", "metric")
	for _, key := range clusterKeys {
		var total metric.Total
		for _, n := range v.nodes.rows {
			total.Add(nodeFigures[key].Get(&n.Metrics))
		}
		if len(v.nodes.rows) > 0 { // a hub that has just started does not know the cluster to be empty
			gauge("cluster_"+key, "Summed over nodes: "+nodeFigures[key].Help)(total.Partial())
		}
		missing(metric.Of(total.Missing()), key)
	}
	gauge("hub_queues_omitted", "Queues that have no series, because there are too many.")(metric.Of(max(0, len(v.queues.rows)-maxQueueSeries)))
}

// queueFamilies gives the series of the busiest queues. The families share label
// pairs to save memory, which a prometheus.Collector cannot do.
func queueFamilies(queues []*queueRow) (families []*dto.MetricFamily) {
	queues = queues[:min(len(queues), maxQueueSeries)]
	labels := make([][]*dto.LabelPair, len(queues))
	for i, q := range queues {
		labels[i] = []*dto.LabelPair{{Name: new("queue"), Value: new(q.name)}, {Name: new("runtime"), Value: new(string(q.runtime))}}
	}
	add := func(name, help string, figure func(*queueRow) metric.Value) {
		family := &dto.MetricFamily{Name: &name, Help: &help, Type: dto.MetricType_GAUGE.Enum()}
		for i, q := range queues {
			if f, ok := figure(q).Float(); ok {
				family.Metric = append(family.Metric, &dto.Metric{Label: labels[i], Gauge: &dto.Gauge{Value: &f}})
			}
		}
		if family.Metric != nil {
			families = append(families, family)
		}
	}
	// Parents have names of their own, so that a sum over jiffymon_queue_* counts
	// each application once.
	for d := range metric.UsageCatalogue().All() {
		add("jiffymon_queue_"+d.Key, d.Help, func(q *queueRow) metric.Value { return d.Get(&q.ownUsage) })
		add("jiffymon_parent_queue_"+d.Key, "Over a queue and all below it: "+d.Help, func(q *queueRow) metric.Value {
			if q.apps == q.ownApps {
				return metric.Absent(metric.Unsupported)
			}
			return d.Get(&q.usage)
		})
	}
	return families
}

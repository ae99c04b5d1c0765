package hub

import (
	"net/http"
	"runtime"
	"strings"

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
	"cpu_reserved_cores", "memory_reserved_bytes", "cpu_reclaimable_cores", "memory_reclaimable_bytes",
	"gpus", "gpu_percent", "gpu_memory_used_bytes", "gpu_memory_total_bytes", "gpus_missing",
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
	registry.MustRegister(h.heartbeats, h.yarnPolls,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := registry.Gather()
		v, all := h.view.Load(), gauges(families)
		all.addCluster(v, h.opts.Version)
		all.addQueues(v.queues.rows[:min(len(v.queues.rows), maxQueueSeries)])
		return all, err
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// gauges builds the metric families of a view. It exports sums only: Prometheus gets the
// series of nodes and applications from the agents. Families can share label pairs
// to save memory, which those of a prometheus.Collector cannot.
type gauges []*dto.MetricFamily

// add adds a series, if its value is available. A family's series must be added in a row.
func (g *gauges) add(name, help string, v metric.Value, labels ...*dto.LabelPair) {
	f, ok := v.Float()
	if !ok {
		return
	}
	if len(*g) == 0 || (*g)[len(*g)-1].GetName() != name {
		*g = append(*g, &dto.MetricFamily{Name: new(name), Help: new(help), Type: dto.MetricType_GAUGE.Enum()})
	}
	family := (*g)[len(*g)-1]
	family.Metric = append(family.Metric, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: new(f)}})
}

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func (g *gauges) addCluster(v *view, version string) {
	const hub, nodesHelp = "jiffymon_hub_", "Nodes that the hub knows."
	g.add(hub+"build_info", "The hub's version. Always 1.", metric.Of(1), label("goversion", runtime.Version()), label("version", version))
	g.add(hub+"nodes", nodesHelp, metric.Of(v.coverage.Nodes-v.coverage.StaleNodes), label("state", "live"))
	g.add(hub+"nodes", nodesHelp, metric.Of(v.coverage.StaleNodes), label("state", "stale"))
	g.add(hub+"node_conflicts", "Names of nodes that two agents claim.", metric.Of(v.conflicts))
	g.add(hub+"apps", "Applications that the hub knows.", metric.Of(len(v.apps.rows)))
	g.add(hub+"apps_omitted", "Applications of nodes for which a heartbeat or the hub had no room.", metric.Of(v.coverage.AppsOmitted))
	g.add(hub+"queues_omitted", "Queues that have no series, because there are too many.", metric.Of(max(0, len(v.queues.rows)-maxQueueSeries)))

	var missing gauges
	for _, key := range clusterKeys {
		var total metric.Total
		summed := 0
		for _, n := range v.nodes.rows {
			// A sum of GPUs does not lack a node that has none.
			if !strings.HasPrefix(key, "gpu") || n.Metrics.GPUs != metric.Absent(metric.Unsupported) {
				total.Add(nodeFigures[key].Get(&n.Metrics))
				summed++
			}
		}
		if summed > 0 { // a hub that has just started does not know the cluster to be empty
			g.add("jiffymon_cluster_"+key, "Summed over nodes: "+nodeFigures[key].Help, total.Partial())
		}
		missing.add("jiffymon_cluster_nodes_missing", "Nodes that a cluster's sum lacks.", metric.Of(total.Missing()), label("metric", key))
	}
	*g = append(*g, missing...)
}

func (g *gauges) addQueues(queues []*queueRow) {
	labels := make([][]*dto.LabelPair, len(queues))
	for i, q := range queues {
		labels[i] = []*dto.LabelPair{label("queue", q.name), label("runtime", string(q.runtime))}
	}
	for d := range metric.UsageCatalogue().All() {
		name := "jiffymon_queue_" + d.Key
		for i, q := range queues {
			g.add(name, d.Help, d.Get(&q.ownUsage), labels[i]...)
		}
		// Parents have names of their own, so that a sum over jiffymon_queue_* counts
		// each application once.
		name, help := "jiffymon_parent_queue_"+d.Key, "Over a queue and all below it: "+d.Help
		for i, q := range queues {
			if q.apps > q.ownApps {
				g.add(name, help, d.Get(&q.usage), labels[i]...)
			}
		}
	}
}

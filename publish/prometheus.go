package publish

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"jiffymon/metric"
)

// PrometheusOptions says what a scrape holds. The zero value is every figure
// under jiffymon's own names.
type PrometheusOptions struct {
	// Metrics selects figures of nodes and containers by globs over their
	// keys, such as "cpu_*". A glob that starts with "!" removes figures, and
	// the last glob that matches a key decides. A list that is empty or starts
	// with a removal starts from every figure. A glob that matches no key is
	// an error. A figure of a GPU goes by "gpu_" and its key.
	Metrics []string
	// CAdvisorNames adds the selected figures that cAdvisor also has a second
	// time, under its names and with the kubelet's labels.
	CAdvisorNames bool
	// DCGMNames does the same for NVIDIA's GPUs, under dcgm-exporter's names.
	DCGMNames bool
}

// WritePrometheus writes s in Prometheus's text format.
func WritePrometheus(w io.Writer, s *metric.Snapshot, opts PrometheusOptions) error {
	figures, err := selectFigures(opts.Metrics)
	if err != nil {
		return err
	}
	return writeFamilies(w, expfmt.NewFormat(expfmt.TypeTextPlain), func(w *familyWriter) { writeSnapshot(w, s, figures, opts) })
}

func writeSnapshot(w *familyWriter, s *metric.Snapshot, figures selection, opts PrometheusOptions) {
	s = s.WithoutBacklog()
	writeNode(w, &s.Node, figures)
	writeContainers(w, s.Containers, figures)
	writeLimits(w, s, figures)
	writeGPUs(w, s.GPUs, figures)
	writeOOMKills(w, s.OOMKills)
	w.begin("jiffymon_unavailable_figures", unavailableHelp, metric.Gauge)
	figures.countUnavailable(s, func(scope, key string, r metric.Reason, n int) {
		w.add(metric.Of(n), labelPairs("figure", key, "reason", r.String(), "scope", scope))
	})
	writeSampler(w, s)
	if opts.DCGMNames {
		writeDCGM(w, s, figures)
	}
	if opts.CAdvisorNames {
		writeCAdvisor(w, s, figures)
	}
}

func seriesName[M any](scope string, d *metric.Def[M]) string {
	name := "jiffymon_" + scope + "_" + d.Key
	if d.Kind == metric.Counter {
		name += "_total"
	}
	return name
}

func writeNode(w *familyWriter, n *metric.Node, figures selection) {
	w.single("jiffymon_node_info", "Names of the node. Always 1.", metric.Gauge, metric.Of(1),
		"kernel", n.Kernel, "name", n.Name)
	for i := range figures.node {
		d := &figures.node[i]
		w.single(seriesName("node", d), d.Help, d.Kind, d.Get(&n.Metrics))
		switch d.Key {
		case "cpu_total_cores_percent":
			writeWindows(w, d.Key, n.Windows, func(w metric.Window) metric.Summary { return w.CPU })
		case "memory_used_percent":
			writeWindows(w, d.Key, n.Windows, func(w metric.Window) metric.Summary { return w.Memory })
		}
	}
}

func writeWindows(w *familyWriter, key string, windows []metric.Window, of func(metric.Window) metric.Summary) {
	const prefix = "jiffymon_node_window_"
	w.begin(prefix+key, "Statistics of "+key+" over the last window_seconds.", metric.Gauge)
	for _, window := range windows {
		add := func(stat string, v metric.Value) {
			w.add(v, labelPairs("stat", stat, "window_seconds", strconv.Itoa(window.Seconds)))
		}
		s := of(window)
		add("mean", s.Mean)
		add("stddev", s.StdDev)
		add("p50", s.P50)
		add("p95", s.P95)
		add("p99", s.P99)
		add("max", s.Max)
	}

	resource, _, _ := strings.Cut(key, "_")
	w.begin(prefix+resource+"_coverage_ratio", "Share of the window for which there are samples of "+key+".", metric.Gauge)
	for _, window := range windows {
		w.add(metric.Of(of(window).Coverage), labelPairs("window_seconds", strconv.Itoa(window.Seconds)))
	}
}

func writeContainers(w *familyWriter, containers []metric.Container, figures selection) {
	labels := make([][]*dto.LabelPair, len(containers))
	w.begin("jiffymon_container_info", "Names and labels of a container, to join on id. Always 1.", metric.Gauge)
	for i := range containers {
		c := &containers[i]
		labels[i] = labelPairs("id", c.ID, "runtime", string(c.Runtime))
		w.add(metric.Of(1), infoLabels(c))
	}

	for i := range figures.container {
		d := &figures.container[i]
		w.begin(seriesName("container", d), d.Help, d.Kind)
		for j := range containers {
			w.add(d.Get(&containers[j].Metrics), labels[j])
		}
	}
}

func infoLabels(c *metric.Container) []*dto.LabelPair {
	list := append(make([]string, 0, 30+2*len(c.Labels)),
		"id", c.ID, "runtime", string(c.Runtime), "name", c.Name, "app", c.App, "queue", c.Queue, "user", c.User, "workload", c.Workload,
		"parent", c.Parent, "cpu_parent", c.Parents.CPU, "memory_parent", c.Parents.Memory,
		"io_parent", c.Parents.IO, "pids_parent", c.Parents.PIDs, "cgroup", c.Cgroup,
		"cpu_source", string(c.Source.CPU), "memory_source", string(c.Source.Memory))
	// Keys such as "a.b" and "a/b" give one name, and a repeated name would
	// fail the whole scrape. The first in order wins.
	taken := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		if name := labelName(key); !taken[name] {
			taken[name] = true
			list = append(list, name, c.Labels[key])
		}
	}
	return labelPairs(list...)
}

// labelName gives the Prometheus name for a key of [metric.Identity.Labels].
func labelName(key string) string {
	switch key {
	case metric.LabelImage, metric.LabelPodUID, metric.LabelQoS:
		return key
	}
	return "label_" + strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, key)
}

func writeSampler(w *familyWriter, s *metric.Snapshot) {
	const prefix = "jiffymon_sampler_"
	w.single(prefix+"interval_seconds", "Time between ticks.", metric.Gauge, metric.Of(s.IntervalSeconds))
	w.single(prefix+"tick_seconds", "How long the latest tick took.", metric.Gauge, metric.Of(s.Sampler.TickSeconds))
	w.single(prefix+"ticks_total", "Snapshots taken.", metric.Counter, metric.Of(s.Seq))
	w.single(prefix+"missed_ticks_total", "Ticks skipped because the loop ran late.",
		metric.Counter, metric.Of(s.Sampler.MissedTicks))
	w.single(prefix+"stuck_reads", "Reads that hang in the kernel.", metric.Gauge, metric.Of(s.Sampler.StuckReads))

	// Every reason has a series from the start, so that increase() sees the first error.
	w.begin(prefix+"read_errors_total", "Times that a kernel file turned unreadable.", metric.Counter)
	for _, r := range metric.Reasons() {
		w.add(metric.Of(s.Sampler.ReadErrors[r]), labelPairs("reason", r.String()))
	}

	w.begin(prefix+"collector_failing", "A collector whose reads fail or hang, and why.", metric.Gauge)
	for _, name := range slices.Sorted(maps.Keys(s.Sampler.FailingCollectors)) {
		w.add(metric.Of(1), labelPairs("collector", name, "reason", s.Sampler.FailingCollectors[name].String()))
	}
}

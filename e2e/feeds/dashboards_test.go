package feeds

import (
	"encoding/json"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/metrictest"
	"jiffymon/metric"
	"jiffymon/publish"
)

// A fullNode has two containers with every figure, whose counters rise by one
// a second, and a third that may not be read. No live node has all of that:
// Kubernetes, YARN's figures, quotas, pressure and disks at once.
type fullNode struct{ start time.Time }

func (n fullNode) Latest() *metric.Snapshot {
	s := metrictest.Busy(3)
	count := metric.Of(time.Since(n.start).Seconds())
	fill(metric.NodeCatalogue(), &s.Node.Metrics, count)
	for i := range 2 {
		fill(metric.ContainerCatalogue(), &s.Containers[i].Metrics, count)
		s.Containers[i].Disks = []metric.Disk{{Device: "nvme0n1", ReadBytes: count, WriteBytes: count, Reads: count, Writes: count}}
	}
	s.Containers[0].LimitCgroups = metric.LimitCgroups{CPU: "/pod", Memory: "/pod", PIDs: "/pod"}
	s.GPUs = []metric.GPU{{ID: "GPU-0", Vendor: metric.NVIDIA, Device: "nvidia0"}}
	fill(metric.GPUCatalogue(), &s.GPUs[0].Metrics, count)
	s.OOMKills = []metric.OOMKill{{ID: s.Containers[0].ID, Time: n.start}}
	s.Containers[2].Metrics = metric.ContainerCatalogue().Absent(metric.Denied)
	return s
}

func (n fullNode) Findings() []metric.Finding {
	return []metric.Finding{{Kind: metric.KindCPUContention, Container: "api", Culprits: []string{"etl"}, Start: n.start, End: time.Now(), Ongoing: true}}
}

func (fullNode) Counts() map[metric.FindingKind]uint64 {
	return map[metric.FindingKind]uint64{metric.KindCPUContention: 1}
}

func fill[M any](catalogue metric.Catalogue[M], m *M, count metric.Value) {
	for d := range catalogue.All() {
		d.Set(m, metric.Of(50))
		if d.Kind == metric.Counter {
			d.Set(m, count)
		}
	}
}

func serveFullNode(t *testing.T) *rig.Server {
	node := fullNode{time.Now()}
	handler, err := publish.NewHandler(node,
		publish.HandlerOptions{Findings: node, Prometheus: publish.PrometheusOptions{CAdvisorNames: true}})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &rig.Server{Addr: server.Listener.Addr().String(), URL: server.URL}
}

func readDeployed(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(rig.Root(t), "deploy", path))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestQueriesAgainstPrometheus(t *testing.T) {
	t.Parallel()
	node := serveFullNode(t)
	// The nodes have containers with the same ids, as nodes with systemd do.
	prometheus := rig.StartPrometheus(t, scrapeConfig(node, serveFullNode(t)))
	waitUntilTrue(t, prometheus, `count(count_over_time(jiffymon_node_info[1m]) >= 3) == 2`)
	wantData := func(t *testing.T, expr string) []rig.Sample {
		t.Helper()
		samples, err := prometheus.Query(expr)
		if err != nil || len(samples) == 0 || slices.ContainsFunc(samples, func(s rig.Sample) bool { return math.IsNaN(s.Value) }) {
			t.Fatalf("%s\ngave %v, error %v", expr, samples, err)
		}
		return samples
	}

	t.Run("every query of the dashboard has data", func(t *testing.T) {
		var dashboard struct {
			Templating struct {
				List []struct{ Name, Type, Query string }
			}
			Panels []struct {
				Title, Type string
				Targets     []struct{ Expr, LegendFormat string }
			}
		}
		if err := json.Unmarshal(readDeployed(t, "grafana/jiffymon.json"), &dashboard); err != nil {
			t.Fatal(err)
		}
		// Each variable takes its first value, as when the dashboard is opened.
		variables := []string{"$__rate_interval", "1m", "$__range", "1h"}
		expand := func(expr string) string { return strings.NewReplacer(variables...).Replace(expr) }
		for _, v := range dashboard.Templating.List {
			if v.Type == "query" {
				parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query)
				var values []string
				for _, s := range wantData(t, expand(parts[1])) {
					values = append(values, s.Labels[parts[2]])
				}
				variables = append(variables, "$"+v.Name, slices.Min(values))
			}
		}
		queries := 0
		for _, panel := range dashboard.Panels {
			if (len(panel.Targets) == 0) != (panel.Type == "row") {
				t.Errorf("the %s %q has %d queries", panel.Type, panel.Title, len(panel.Targets))
			}
			for _, target := range panel.Targets {
				queries++
				labels := wantData(t, expand(target.Expr))[0].Labels
				for _, match := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
					if labels[match[1]] == "" {
						t.Errorf("%s: the legend needs %s, which is not among %v", panel.Title, match[1], labels)
					}
				}
			}
		}
		t.Logf("%d queries", queries)
	})

	t.Run("every series that an alert names exists", func(t *testing.T) {
		for _, name := range regexp.MustCompile(`jiffymon_\w+`).FindAllString(string(readDeployed(t, "prometheus/alerts.yml")), -1) {
			wantData(t, name)
		}
	})

	// These have the selectors and grouping of kubernetes-mixin's queries.
	t.Run("Kubernetes dashboards find cAdvisor's names", func(t *testing.T) {
		const device = `device=~"(/dev/)?(nvme.+|sd.+|vd.+)"`
		expressions := []string{
			`rate(container_cpu_usage_seconds_total{image!=""}[5m])`,
			`increase(container_cpu_cfs_throttled_periods_total{container!=""}[5m]) / increase(container_cpu_cfs_periods_total[5m])`,
		}
		for _, name := range []string{"working_set_bytes", "rss", "cache", "swap"} {
			expressions = append(expressions, `container_memory_`+name+`{image!="", container!="", container!="POD", node!=""}`)
		}
		for _, name := range []string{"bytes", "packets", "packets_dropped"} {
			expressions = append(expressions, `rate(container_network_receive_`+name+`_total[5m])`, `rate(container_network_transmit_`+name+`_total[5m])`)
		}
		for _, name := range []string{"reads", "writes", "reads_bytes", "writes_bytes"} {
			expressions = append(expressions, `rate(container_fs_`+name+`_total{container!="", `+device+`}[5m])`)
		}
		for _, expr := range expressions {
			samples := wantData(t, "sum by (namespace, pod, container) ("+expr+")")
			if len(samples) != 2 || len(samples[0].Labels) != 3 {
				t.Errorf("%s\ngave %v, want the two pods that can be read", expr, samples)
			}
		}
	})
}

func TestPromtoolAcceptsTheConfigurationAndTheAlerts(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "alerts_test.yml"}} {
		cmd := exec.Command("promtool", args...)
		cmd.Dir = filepath.Join(rig.Root(t), "deploy", "prometheus")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

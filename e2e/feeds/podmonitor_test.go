package feeds

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"jiffymon/e2e/internal/rig"
)

// podMonitorConfig turns the chart's PodMonitor into Prometheus's configuration
// for one agent, with the labels that the Prometheus Operator gives a pod's target.
func podMonitorConfig(t *testing.T, agent *rig.Server, values string) string {
	t.Helper()
	rendered, err := exec.Command("helm", "template", "jiffymon", filepath.Join(rig.Root(t), "deploy/kubernetes/chart"),
		"--namespace=monitoring", "--show-only=templates/podmonitor.yaml", "--set", values).Output()
	if err != nil {
		t.Fatal(err)
	}
	var monitor struct {
		Metadata struct{ Name, Namespace string }
		Spec     struct {
			Endpoints []map[string]any `yaml:"podMetricsEndpoints"`
		}
	}
	if err := yaml.NewDecoder(bytes.NewReader(rendered)).Decode(&monitor); err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{
		"job": monitor.Metadata.Namespace + "/" + monitor.Metadata.Name, "__meta_kubernetes_pod_node_name": "worker-7",
		"namespace": monitor.Metadata.Namespace, "pod": "jiffymon-x7k2p", "container": "agent",
	}
	var jobs []map[string]any
	for i, endpoint := range monitor.Spec.Endpoints {
		jobs = append(jobs, map[string]any{
			"job_name": strings.Repeat("endpoint", i+1), "scrape_interval": "1s", "honor_labels": endpoint["honorLabels"],
			"static_configs":  []any{map[string]any{"targets": []string{agent.Addr}, "labels": labels}},
			"relabel_configs": endpoint["relabelings"], "metric_relabel_configs": endpoint["metricRelabelings"],
		})
	}
	config, err := json.Marshal(map[string]any{"scrape_configs": jobs})
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(string(config))
}

func TestTheChartFeedsKubePrometheusAndOurOwnAlerts(t *testing.T) {
	t.Parallel()
	prometheus := rig.StartPrometheus(t, podMonitorConfig(t, serveFullNode(t),
		"podMonitor.enabled=true,podMonitor.cadvisor.enabled=true,podMonitor.relabelings[0].targetLabel=cluster,podMonitor.relabelings[0].replacement=east"))
	waitUntilTrue(t, prometheus, `count(sum_over_time(up[1m]) >= 3) == 2`)
	const kubelet = `job="kubelet", metrics_path="/metrics/cadvisor", cluster="east"`
	for expr, want := range map[string]int{
		`up{` + kubelet + `}`: 1,
		`sum by (namespace, pod, container) (rate(container_cpu_usage_seconds_total{` + kubelet + `, image!=""}[5m]))`: 2,
		`container_memory_rss{` + kubelet + `, container!="", node="worker-7"}`:                                        2,
		`machine_cpu_cores{` + kubelet + `}`:                                                                           1,
		// prometheus-adapter selects no job, so nothing may come twice.
		`container_memory_working_set_bytes{container!="", pod!=""}`: 2,
		`{job="kubelet", pod="jiffymon-x7k2p"}`:                      0,

		`up{job=~".*jiffymon.*"}`:                                   1,
		`jiffymon_container_cpu_seconds_total{job=~".*jiffymon.*"}`: 2,
		`{__name__=~"(jiffymon|process|go)_.*", job="kubelet"}`:     0,
	} {
		if samples, err := prometheus.Query(expr); err != nil || len(samples) != want {
			t.Errorf("%s\ngave %v, error %v, want %d series", expr, samples, err, want)
		}
	}
}

package publish

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func cadvisorLines(t *testing.T, s *metric.Snapshot, opts PrometheusOptions) (lines string) {
	t.Helper()
	var out strings.Builder
	if err := WritePrometheus(&out, s, opts); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "container_") || strings.HasPrefix(line, "machine_") {
			lines += line
		}
	}
	return lines
}

func TestCAdvisorNames(t *testing.T) {
	s := example()
	s.Time = time.Unix(1000, 5e8)
	pod := &s.Containers[0].Metrics
	pod.CPUQuotaSeconds, pod.CPUPeriodSeconds, pod.CPUWeight = metric.Of(0.02), metric.Of(0.1), metric.Of(2)
	pod.MemoryLimitBytes, pod.MemoryOwnLimitBytes, pod.MemoryLimitHits = metric.Of(1<<20), metric.Of(128<<20), metric.Of(3)
	s.Containers[0].Disks = append(s.Containers[0].Disks, metric.Disk{Device: "dm-0", ReadBytes: metric.Of(4096), Stacked: true})
	cpu := metric.ContainerMetrics{CPUSeconds: metric.Of(1)}
	s.Containers = append(s.Containers,
		metric.Container{Identity: metric.Identity{ID: "d1", Runtime: metric.Docker, Name: "db", Cgroup: "/docker/d1"}, Metrics: cpu},
		metric.Container{Identity: metric.Identity{ID: "same-cgroup", Runtime: metric.Cgroup, Cgroup: "/docker/d1"}, Metrics: cpu},
		metric.Container{Identity: metric.Identity{ID: "unnamed", Runtime: metric.Kubernetes, Cgroup: "/kubepods/pod3/u"}, Metrics: cpu})

	wantGolden(t, "testdata/cadvisor.txt", []byte(cadvisorLines(t, s, PrometheusOptions{CAdvisorNames: true})))
	if got := cadvisorLines(t, s, PrometheusOptions{}); got != "" {
		t.Errorf("served without being asked for:\n%s", got)
	}
	got := cadvisorLines(t, s, PrometheusOptions{CAdvisorNames: true, Metrics: []string{"memory_working_set_bytes"}})
	if strings.Count(got, "\n") != 1 || !strings.HasPrefix(got, "container_memory_working_set_bytes{") {
		t.Errorf("with one figure selected:\n%s", got)
	}
}

func TestCAdvisorSeriesHaveExactlyTheNumbersOfTheSnapshot(t *testing.T) {
	src := sourceOf(nil)
	h := newHandler(t, src, HandlerOptions{Prometheus: PrometheusOptions{CAdvisorNames: true}})
	rapid.Check(t, func(t *rapid.T) {
		s := metrictest.Snapshot().Draw(t, "snapshot")
		src.Store(s)
		families := parseScrape(t, get(h, "/metrics"))
		for _, row := range cadvisorNames {
			d, ok := metric.ContainerCatalogue().Lookup(row.key)
			if !ok || (strings.HasSuffix(row.name, "_total") || row.name == "container_memory_failcnt") != (d.Kind == metric.Counter) {
				t.Fatalf("%s does not go with the figure %s", row.name, row.key)
			}
			for _, c := range s.Containers {
				wantSeries(t, row.name, find(families[row.name], "id", c.Cgroup), d.Get(&c.Metrics))
			}
		}
	})
}

func TestCAdvisorSumsOfNamedSeriesCountNothingTwice(t *testing.T) {
	for chain, want := range map[string]string{ // runtimes from the outermost, and which keep their names
		"systemd yarn":                 "yarn",
		"cgroup systemd podman":        "podman",
		"docker systemd kubernetes":    "kubernetes",
		"docker systemd":               "docker",
		"kubernetes docker":            "kubernetes",
		"kubernetes docker kubernetes": "kubernetes",
		"lxc docker podman":            "docker",
	} {
		s, path, parent := &metric.Snapshot{}, "", ""
		for runtime := range strings.FieldsSeq(chain) {
			path += "/" + runtime
			s.Containers = append(s.Containers, metric.Container{
				Identity: metric.Identity{ID: path, Name: runtime, Runtime: metric.Runtime(runtime), Cgroup: path, Parent: parent},
				Metrics:  metric.ContainerMetrics{CPUSeconds: metric.Of(1)},
			})
			parent = path
		}
		got := cadvisorLines(t, s, PrometheusOptions{CAdvisorNames: true, Metrics: []string{"cpu_seconds"}})
		if strings.Count(got, "\n") != len(s.Containers) || strings.Count(got, "name=") != 1 || !strings.Contains(got, want+`",name=`) {
			t.Errorf("%s: want a series for each, and a name on %s:\n%s", chain, want, got)
		}
	}
}

func TestCAdvisorDoesNotSeeAContainerThatIsGone(t *testing.T) {
	gone := metric.Container{Identity: metric.Identity{ID: "c", Cgroup: "/c"}, Metrics: metric.ContainerCatalogue().Absent(metric.Gone)}
	if got := cadvisorLines(t, &metric.Snapshot{Containers: []metric.Container{gone}}, PrometheusOptions{CAdvisorNames: true}); got != "" {
		t.Errorf("got %s", got)
	}
}

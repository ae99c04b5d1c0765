package publish

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

// withGPUs has a GPU that a pod has to itself, one that it shares, and a lost one of AMD.
func withGPUs() *metric.Snapshot {
	s := example()
	s.Time = time.Unix(1000, 0)
	pod, other := &s.Containers[0], &s.Containers[1]
	pod.Metrics.StartTimeSeconds, pod.Metrics.GPUPercent, pod.Metrics.GPUSeconds = metric.Of(400), metric.Of(110), metric.Of(12)
	s.GPUs = []metric.GPU{{
		ID: "GPU-a", Vendor: metric.NVIDIA, Device: "nvidia0", Model: `H"100`, Driver: "580.1",
		Containers: []metric.GPUShare{{ID: pod.ID, Percent: metric.Of(80), MemoryBytes: metric.Of(1 << 20)}},
		Metrics: metric.GPUMetrics{
			UtilizationPercent: metric.Of(80), MemoryUsedBytes: metric.Of(3 << 20), MemoryTotalBytes: metric.Of(10 << 20), PowerWatts: metric.Of(250),
			EnergyJoules: metric.Of(9), TemperatureCelsius: metric.Of(55), ClockHertz: metric.Of(1.98e9), OutsideEnergyJoules: metric.Of(2),
		},
	}, {
		ID: "GPU-b", Vendor: metric.NVIDIA, Index: 1, Metrics: metric.GPUMetrics{UtilizationPercent: metric.Of(50)},
		Containers: []metric.GPUShare{{ID: pod.ID, Percent: metric.Of(30)}, {ID: other.ID, Percent: metric.Of(20)}},
	}, {ID: "0000:03:00.0", Vendor: metric.AMD, Metrics: metric.GPUMetrics{UtilizationPercent: metric.Absent(metric.Gone), PowerWatts: metric.Of(7)}}}
	return s
}

func TestGoldenGPUs(t *testing.T) {
	var scrape, out strings.Builder
	if err := WritePrometheus(&scrape, withGPUs(), PrometheusOptions{Metrics: []string{"gpu_*"}, DCGMNames: true}); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(scrape.String()) {
		if strings.Contains(strings.ToLower(line), "gpu") && line[0] != '#' && !strings.Contains(line, "unsupported") {
			out.WriteString(line)
		}
	}
	for _, r := range encode(t, encoderOf(t, "gpu_*"), withGPUs()) {
		for _, m := range r.ScopeMetrics[0].Metrics {
			for _, p := range pointsOf(m) {
				if m.Name != "jiffymon.unavailable_figures" {
					fmt.Fprintf(&out, "%s%s: %v %s, from %d\n", m.Name, describe(p.Attributes), p.GetAsDouble(), m.Unit, p.StartTimeUnixNano/1e9)
				}
			}
		}
	}
	wantGolden(t, "testdata/gpus.txt", []byte(out.String()))
}

func TestEveryNameOfAGPUsFigureHasItsKey(t *testing.T) {
	var keys []string
	for _, row := range dcgmNames {
		keys = append(keys, row.key)
	}
	for key := range gpuConventions {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if _, ok := metric.GPUCatalogue().Lookup(key); !ok {
			t.Errorf("there is no figure %s", key)
		}
	}
}

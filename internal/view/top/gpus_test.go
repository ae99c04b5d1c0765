package top

import (
	"strings"
	"testing"

	"jiffymon/metric"
)

func TestGPUsAreShownOnlyWhereThereAreSome(t *testing.T) {
	screen := func(s *metric.Snapshot) (text string) {
		for _, l := range topOf(s).render(120, 24) {
			text += strings.Join(strings.Fields(l.String()), " ") + "\n"
		}
		return text
	}
	s := smallNode()
	if got := screen(s); strings.Contains(got, "GPU") {
		t.Errorf("got\n%s", got)
	}
	s.GPUs = []metric.GPU{{Metrics: metric.GPUMetrics{UtilizationPercent: metric.Of(90), OutsidePercent: metric.Of(15), SlowedByHeat: metric.Of(1)}}, {MIG: true}}
	s.Node.Metrics.GPUPercent = metric.Of(90)
	s.Containers[1].Metrics.GPUPercent, s.Containers[1].Metrics.GPUMemoryBytes = metric.Of(75), metric.Of(3<<30)
	for _, want := range []string{"90.0% of 1 GPU, 15.0% in no container", "1 not measured", "1 slowed", "GPU% GPUMEM", "75.0 3.0Gi"} {
		if got := screen(s); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

package feeds

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/cumulativetodeltaprocessor"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/processor/processortest"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
	"jiffymon/publish"
)

type scriptedSource struct {
	atomic.Pointer[metric.Snapshot]
}

func (s *scriptedSource) Latest() *metric.Snapshot { return s.Load() }

func TestTheCollectorsDeltasRepeatNothingWhenAPodsContainerRestarts(t *testing.T) {
	t.Parallel()
	factory, deltas := cumulativetodeltaprocessor.NewFactory(), new(consumertest.MetricsSink)
	processor, err := factory.CreateMetrics(t.Context(), processortest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig(), deltas)
	if err != nil {
		t.Fatal(err)
	}
	if err := processor.Start(t.Context(), componenttest.NewNopHost()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = processor.Shutdown(t.Context()) })

	addr, source := rig.FreeAddr(t), new(scriptedSource)
	received := startCollector(t, addr)
	exporter, err := publish.NewOTLPExporter(source, publish.OTLPOptions{Endpoint: "http://" + addr, Interval: 100 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { exporter.Run(t.Context()) })
	t.Cleanup(running.Wait)

	started := map[string]metric.Value{}
	for i, step := range []struct {
		id, name   string
		cpu, bytes int
	}{
		{"first", "", 1, 0},
		{"first", "web", 3, 5000}, // its name comes late
		{"first", "web", 4, 6000},
		{"second", "web", 2, 6007},
		{"second", "web", 5, 6010},
	} {
		// The processor keeps a first value only if its start is after its own.
		started[step.id] = started[step.id].Or(metric.Of(time.Now().UnixMilli() + 1).Div(metric.Of(1000)))
		time.Sleep(5 * time.Millisecond)
		c := metric.Container{Identity: metric.Identity{
			ID: step.id, Name: step.name, Runtime: metric.Kubernetes, Labels: map[string]string{metric.LabelPodUID: "pod"},
		}}
		c.Metrics.StartTimeSeconds, c.Metrics.CPUSeconds, c.Metrics.Network.ReceiveBytes = started[step.id], metric.Of(step.cpu), metric.Of(step.bytes)
		source.Store(&metric.Snapshot{Seq: uint64(i + 2), Time: time.Now(), IntervalSeconds: 3600, Containers: []metric.Container{c}})
		rig.WaitFor(t, "an export", func() error {
			if n := len(received.AllMetrics()); n <= i {
				return fmt.Errorf("%d have arrived", n)
			}
			return nil
		})
		if err := processor.ConsumeMetrics(t.Context(), received.AllMetrics()[i]); err != nil {
			t.Fatal(err)
		}
	}

	total := map[string]float64{}
	for _, request := range deltas.AllMetrics() {
		for _, resource := range request.ResourceMetrics().All() {
			for _, m := range resource.ScopeMetrics().At(0).Metrics().All() {
				for _, p := range otlpPoints(m).All() {
					total[m.Name()] += p.DoubleValue()
				}
			}
		}
	}
	if cpu, bytes := total["container.cpu.time"], total["container.network.io"]; cpu != 4+5 || bytes != 6010 {
		t.Errorf("the deltas add up to %v s and %v bytes, want 9 and 6010", cpu, bytes)
	}
}

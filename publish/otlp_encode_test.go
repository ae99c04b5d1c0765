package publish

import (
	"fmt"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func encoderOf(t tb, globs ...string) *otlpEncoder {
	t.Helper()
	figures, err := selectFigures(globs)
	if err != nil {
		t.Fatalf("%v", err)
	}
	e := newOTLPEncoder(figures, map[string]string{"cluster": "east"}, time.Unix(100, 0))
	e.started = time.Unix(900, 0)
	e.sums.KnownSince = 0
	return e
}

func encode(t tb, e *otlpEncoder, s *metric.Snapshot) (resources []*metricspb.ResourceMetrics) {
	t.Helper()
	for body, err := range e.requests(s) {
		var request collectorpb.ExportMetricsServiceRequest
		if err != nil || proto.Unmarshal(body, &request) != nil {
			t.Fatalf("a bad request of %d bytes, error %v", len(body), err)
		}
		resources = append(resources, request.ResourceMetrics...)
	}
	return resources
}

func pointsOf(m *metricspb.Metric) []*metricspb.NumberDataPoint {
	return append(m.GetGauge().GetDataPoints(), m.GetSum().GetDataPoints()...)
}

func describe(attributes []*commonpb.KeyValue) (text string) {
	for _, a := range attributes {
		text += " " + a.Key + "=" + a.Value.GetStringValue()
		for _, item := range a.Value.GetArrayValue().GetValues() {
			text += "[" + item.GetStringValue() + "]"
		}
	}
	return text
}

func TestGoldenOTLP(t *testing.T) {
	s := example()
	s.Time = time.Unix(1000, 0)
	pod := &s.Containers[0].Metrics
	pod.StartTimeSeconds, pod.AllocatedVCores, pod.MemoryLimitBytes = metric.Of(400), metric.Of(0.25), metric.Of(8<<20)
	pod.AllocatedMemoryBytes = metric.Of(6 << 20)
	// Its own limit leaves it 3 MiB, and its pod's 2.
	s.Containers[0].LimitCgroups.Memory = "/kubepods/pod12"
	s.Limits = []metric.Limit{{Cgroup: "/kubepods/pod12", Metrics: metric.LimitMetrics{MemoryLimitBytes: metric.Of(20 << 20), MemoryLimitPercent: metric.Of(90)}}}
	s.Containers[0].Labels[metric.LabelDesiredCPU] = "0.5"
	pod.IOReadBytes, pod.IOWriteBytes = metric.Of(4096), metric.Of(0)
	s.Containers[1].Metrics.AllocatedVCores = metric.Of(2)

	var out strings.Builder
	for _, r := range encode(t, encoderOf(t), s) {
		fmt.Fprintf(&out, "resource%s\n", describe(r.Resource.Attributes))
		for _, m := range r.ScopeMetrics[0].Metrics {
			kind := "gauge"
			if sum := m.GetSum(); sum != nil {
				kind = map[bool]string{true: "counter", false: "up-down"}[sum.IsMonotonic]
			}
			for _, p := range pointsOf(m) {
				if m.Name != "jiffymon.unavailable_figures" || strings.Contains(describe(p.Attributes), "warming_up") {
					fmt.Fprintf(&out, "  %s%s: %s %v %s, from %d to %d\n", m.Name, describe(p.Attributes), kind,
						p.GetAsDouble(), m.Unit, p.StartTimeUnixNano/1e9, p.TimeUnixNano/1e9)
				}
			}
		}
	}
	wantGolden(t, "testdata/otlp.txt", []byte(out.String()))
}

func TestOTLPHasAPointExactlyWhereAFigureIsANumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := encoderOf(t)
		s := metrictest.Snapshot().Draw(t, "snapshot")
		got := map[string]metric.Value{} // by container, name and attribute
		for _, r := range encode(t, e, s) {
			id := ""
			for _, a := range r.Resource.Attributes {
				if a.Key == "container.id" {
					id = a.Value.GetStringValue()
				}
			}
			for _, m := range r.ScopeMetrics[0].Metrics {
				for _, p := range pointsOf(m) {
					got[id+" "+m.Name+describe(p.Attributes)] = metric.Of(p.GetAsDouble())
				}
			}
		}
		for _, c := range s.Containers {
			for d := range metric.ContainerCatalogue().All() {
				name := "jiffymon.container." + d.Key
				for _, convention := range containerConventions {
					if convention.key == d.Key && convention.derive == nil {
						name = strings.TrimSpace(convention.name + " " + convention.attribute)
					}
				}
				if v, point := d.Get(&c.Metrics), got[c.ID+" "+name]; point != v && (v.Available() || point.Available()) {
					t.Fatalf("%s is %v and %s is %v", d.Key, v, name, point)
				}
			}
			if got[c.ID+" container.cpu.usage"].Available() != c.Metrics.CPUPerCorePercent.Available() ||
				got[c.ID+" container.memory.available"].Available() != c.Metrics.MemoryLimitBytes.Add(c.Metrics.MemoryWorkingSetBytes).Available() ||
				got[c.ID+" container.cpu.time"].Available() && got[c.ID+" container.cpu.time cpu.mode=user"].Available() {
				t.Fatalf("a derived point is wrong: %v", got)
			}
		}
	})
}

func TestConventionsNameRealFigures(t *testing.T) {
	for _, c := range containerConventions {
		if _, ok := metric.ContainerCatalogue().Lookup(c.key); !ok {
			t.Errorf("%s: no figure %s", c.name, c.key)
		}
	}
	for _, c := range nodeConventions {
		if _, ok := metric.NodeCatalogue().Lookup(c.key); !ok {
			t.Errorf("%s: no figure %s", c.name, c.key)
		}
	}
}

func TestALargeNodeIsSentWholeInBoundedRequests(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		resources := 0
		for body, err := range encoderOf(t).requests(metrictest.Busy(5000)) { // 40 MB in all
			var request collectorpb.ExportMetricsServiceRequest
			if err != nil || proto.Unmarshal(body, &request) != nil || len(body) > otlpBatchBytes+100<<10 {
				t.Fatalf("a bad request of %d bytes, error %v", len(body), err)
			}
			resources += len(request.ResourceMetrics)
		}
		if resources != 5001 {
			t.Errorf("%d resources, want the node and 5000 containers", resources)
		}
	})
}

func TestSplitImage(t *testing.T) {
	for reference, want := range map[string][2]string{
		"shop": {"shop"}, "shop:1.2": {"shop", "1.2"}, "host:5000/shop": {"host:5000/shop"},
		"host:5000/shop:1@sha256:0f": {"host:5000/shop", "1"}, "sha256:0f": {"sha256:0f"},
	} {
		if name, tag := splitImage(reference); [2]string{name, tag} != want {
			t.Errorf("%s: got %q and %q", reference, name, tag)
		}
	}
}

func BenchmarkOTLP1000Containers(b *testing.B) {
	e, s := encoderOf(b), metrictest.Busy(1000)
	b.ReportAllocs()
	size := 0
	for b.Loop() {
		size = 0
		for body, err := range e.requests(s) {
			if err != nil {
				b.Fatal(err)
			}
			size += len(body)
		}
	}
	b.ReportMetric(float64(size), "sent-B/op")
}

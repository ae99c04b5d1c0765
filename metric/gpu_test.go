package metric_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"jiffymon/metric"
)

func TestGPUFiguresComeLastInEachCatalogue(t *testing.T) {
	checkSplit(t, metric.ContainerCatalogue())
	checkSplit(t, metric.NodeCatalogue())
	checkSplit(t, metric.LifetimeCatalogue())
	checkSplit(t, metric.UsageCatalogue())
}

func checkSplit[M any](t *testing.T, catalogue metric.Catalogue[M]) {
	others, _ := catalogue.SplitGPU()
	for def := range others.All() {
		if strings.Contains(def.Key, "gpu") {
			t.Errorf("%s comes before a figure that is not of GPUs", def.Key)
		}
	}
}

func TestAGPUSurvivesJSON(t *testing.T) {
	roundTrip(t, metric.GPUCatalogue(), func(g *metric.GPU) *metric.GPUMetrics { return &g.Metrics })
}

func TestRecordsAndApplicationsWithoutAGPUDoNotMentionIt(t *testing.T) {
	none := metric.Absent(metric.Unlimited)
	s := metric.Snapshot{Containers: []metric.Container{{Identity: metric.Identity{App: "a"}, Metrics: metric.ContainerMetrics{AllocatedGPUs: none}}}}
	for _, v := range []any{metric.Record{Metrics: metric.LifetimeMetrics{AllocatedGPUs: none}}, s.Heartbeat().Apps[0]} {
		if data, err := json.Marshal(v); err != nil || strings.Contains(string(data), "gpu") {
			t.Errorf("got %s, %v", data, err)
		}
	}
}

func TestAnApplicationSumsItsGPUUseAndSaysWhatItLacks(t *testing.T) {
	container := func(id string, percent, reserved metric.Value) metric.Container {
		return metric.Container{
			Identity: metric.Identity{ID: id, App: "train"},
			Metrics:  metric.ContainerMetrics{GPUPercent: percent, GPUMemoryBytes: metric.Of(10), AllocatedGPUs: reserved},
		}
	}
	s := metric.Snapshot{Node: metric.Node{Metrics: metric.NodeMetrics{GPUs: metric.Of(8)}}, Containers: []metric.Container{
		container("a", metric.Of(150), metric.Of(2)), container("b", metric.Absent(metric.Gone), metric.Of(1)), container("c", metric.Of(0), metric.Absent(metric.Unlimited)),
	}}
	u := s.Heartbeat().Apps[0].Metrics
	if got := fmt.Sprint(u.GPUPercent, u.GPUMemoryBytes, u.GPUMissing, u.AllocatedGPUs); got != "150 30 1 3" {
		t.Errorf("got %s", got)
	}
}

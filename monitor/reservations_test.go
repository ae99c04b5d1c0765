package monitor

import (
	"testing"

	"jiffymon/internal/collect"
	"jiffymon/metric"
)

func TestWhatAPodHandsOutIsReservedOnce(t *testing.T) {
	var running []*collect.Container
	for _, id := range []metric.Identity{
		{ID: "slurmd", Runtime: metric.Kubernetes}, {ID: "in the pod", Runtime: metric.Slurm, Parent: "slurmd"},
		{ID: "unit", Runtime: metric.Systemd}, {ID: "in the unit", Runtime: metric.Slurm, Parent: "unit"},
	} {
		running = append(running, &collect.Container{Container: &metric.Container{Identity: id, Metrics: metric.ContainerMetrics{AllocatedVCores: metric.Of(2)}}})
	}
	var node metric.NodeMetrics
	if sumReservations(&node, running, &scale{}); node.CPUReservedCores != metric.Of(4) {
		t.Errorf("got %v", node.CPUReservedCores)
	}
}

package hub

import (
	"testing"
	"time"

	"jiffymon/metric"
)

func TestSumsOfGPUsLackOnlyNodesThatHaveSome(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		withGPUs := func(name string, percent int) *metric.Heartbeat {
			h := beat(name, 10, 10, running("train", "q", 1))
			h.Node.Metrics.GPUs, h.Node.Metrics.GPUPercent = metric.Of(8), metric.Of(percent)
			u := &h.Apps[0].Metrics
			u.GPUPercent, u.GPUMemoryBytes, u.GPUMissing, u.AllocatedGPUs = metric.Of(percent), metric.Of(1), metric.Of(0), metric.Of(4)
			return h
		}
		queue := func(key string) string { return "jiffymon_queue_" + key + `{queue="q",runtime="yarn"} ` }
		r.send(beat("plain", 10, 10, running("train", "q", 1)))
		r.wantMetrics("!jiffymon_cluster_gpu", "!jiffymon_queue_gpu")

		a := withGPUs("a", 300)
		r.send(a, withGPUs("b", 50))
		r.wantMetrics("jiffymon_cluster_gpus 16", `jiffymon_cluster_nodes_missing{metric="gpus"} 0`,
			queue("gpu_percent")+"350", queue("allocated_gpus")+"8", queue("gpu_missing")+"0")
		for range staleAfter / time.Second {
			r.send(a)
		}
		r.wantMetrics("jiffymon_cluster_gpus 8", `jiffymon_cluster_nodes_missing{metric="gpus"} 1`, queue("gpu_percent")+"300", queue("gpu_missing")+"1")
	})
}

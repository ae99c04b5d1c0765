package publish

import (
	"strconv"

	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

// writeGPUs writes each device's figures, and its containers' shares of it.
func writeGPUs(w *familyWriter, gpus []metric.GPU, figures selection) {
	labels := make([][]*dto.LabelPair, len(gpus))
	w.begin("jiffymon_gpu_info", "Names of a GPU, to join on gpu. Always 1.", metric.Gauge)
	for i := range gpus {
		g := &gpus[i]
		labels[i] = labelPairs("gpu", g.ID)
		w.add(metric.Of(1), labelPairs("gpu", g.ID, "vendor", string(g.Vendor), "index", strconv.Itoa(g.Index), "device", g.Device,
			"pci", g.PCI, "model", g.Model, "driver", g.Driver, "mig", strconv.FormatBool(g.MIG)))
	}
	for i := range figures.gpu {
		d := &figures.gpu[i]
		w.begin(seriesName("gpu", d), d.Help, d.Kind)
		for j := range gpus {
			w.add(d.Get(&gpus[j].Metrics), labels[j])
		}
	}

	shares := func(key, name, help string, value func(metric.GPUShare) metric.Value) {
		if !selected(key, figures.globs) {
			return
		}
		w.begin(name, help, metric.Gauge)
		for i := range gpus {
			for _, share := range gpus[i].Containers {
				w.add(value(share), labelPairs("gpu", gpus[i].ID, "id", share.ID))
			}
		}
	}
	shares("gpu_percent", "jiffymon_gpu_container_percent", "The part of a GPU's utilisation that is one container's.",
		func(s metric.GPUShare) metric.Value { return s.Percent })
	shares("gpu_memory_bytes", "jiffymon_gpu_container_memory_bytes", "The memory that one container holds on a GPU.",
		func(s metric.GPUShare) metric.Value { return s.MemoryBytes })
}

package diagnose

import (
	"time"

	"jiffymon/metric"
)

// idleGPU waits ten minutes, since a job may load its data before it uses its GPU.
var idleGPU = &rule{
	kind: metric.KindGPUIdle, least: 10 * time.Minute,
	observe: func(d *Detector, t *track, begin func() *episode) {
		if reserved := number(t.Metrics.AllocatedGPUs); reserved > 0 && t.now.gpus < reserved/100 && !d.inGPUReservation(t) {
			e := begin()
			e.total += reserved * d.window.seconds
			e.count = number(t.Metrics.GPUMemoryBytes)
		}
	},
	explain: func(_ *track, e *episode, f *finding) bool {
		f.say("%s had %s reserved in %s, and used under 1%% of that: %s went unused.",
			f.who, counted(e.total/e.seconds, "GPU"), f.period(), counted(e.total/3600, "GPU-hour"))
		if e.count > 0 {
			f.say("It held %s of GPU memory.", size(e.count))
		} else if e.count == 0 {
			f.say("It held no GPU memory.")
		}
		f.say("Release the reservation, or find what keeps its work off the GPU.")
		return true
	},
}

// inGPUReservation reports whether a container's GPUs are part of its host's.
func (d *Detector) inGPUReservation(t *track) bool {
	host := d.tracks[t.Parent]
	return host != nil && number(host.Metrics.AllocatedGPUs) > 0
}

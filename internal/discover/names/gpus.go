package names

import (
	"strings"

	"github.com/go-faster/jx"

	"jiffymon/metric"
)

// A resourceList is what we read of a list of requests or limits.
type resourceList struct {
	CPU, Memory string
	GPUs        metric.Value
	hasGPUs     bool
}

// UnmarshalJSON decodes one resource at a time, since nothing limits how many there are.
func (l *resourceList) UnmarshalJSON(data []byte) error {
	d := jx.DecodeBytes(data)
	if d.Next() == jx.Null {
		return nil
	}
	return d.Obj(func(d *jx.Decoder, name string) error {
		text, err := d.Str()
		switch {
		case name == "cpu":
			l.CPU = text
		case name == "memory":
			l.Memory = text
		case name == "nvidia.com/gpu" || name == "amd.com/gpu" || name == "gpu.intel.com/i915" || name == "gpu.intel.com/xe":
			l.addGPUs(parseRequest(text))
		case strings.HasPrefix(name, "nvidia.com/mig-") || name == "nvidia.com/gpu.shared":
			if parseRequest(text) != metric.Of(0) {
				l.addGPUs(metric.Absent(metric.Unsupported)) // a part of a GPU, of a size that the name does not give
			}
		}
		return err
	})
}

func (l *resourceList) addGPUs(n metric.Value) {
	if l.hasGPUs {
		n = l.GPUs.Add(n)
	}
	l.GPUs, l.hasGPUs = n, true
}

// gpus returns the GPUs that a container has reserved. A device cannot be
// overcommitted, so a request always comes with an equal limit.
func (r resources) gpus() metric.Value {
	if !r.Limits.hasGPUs || r.Limits.GPUs == metric.Of(0) {
		return noRequest
	}
	return r.Limits.GPUs
}

package agent

import (
	"context"
	"slices"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/gpu"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// Special values of [GPUs.Vendors].
const (
	AllVendors metric.Vendor = "all"
	NoVendors  metric.Vendor = "none"
)

// GPUs holds the settings of GPU sampling.
type GPUs struct {
	Vendors  []metric.Vendor
	Interval time.Duration
	Helper   string
}

// Open returns a reader of the GPUs, and makes it the source of a monitor's options.
// For detach, see [gpu.Options].
func (g *GPUs) Open(env *Env, m *monitor.Options, detach bool) (*gpu.Reader, error) {
	vendors := g.Vendors
	if slices.Contains(vendors, NoVendors) && len(vendors) > 1 {
		return nil, env.Invalid("gpus", "want none by itself")
	} else if slices.Contains(vendors, AllVendors) {
		vendors = gpu.Vendors()
	}
	reader := gpu.NewReader(gpu.Options{
		ProcRoot: m.ProcRoot, SysRoot: m.SysRoot, Vendors: vendors, Helper: g.Helper, Detach: detach, Logger: env.Log,
	})
	m.GPUs = collect.GPUs{Source: reader, Interval: g.Interval}
	return reader, nil
}

func (s *Sampler) configureGPUs() (err error) {
	s.GPUs, err = s.Settings.GPUs.Open(s.env, &s.Settings.Monitor, false)
	return err
}

// awaitGPUs lets NVIDIA's driver start, so that a command which takes only two
// samples has its figures. An agent does not wait.
func (s *Sampler) awaitGPUs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s.GPUs.Start(ctx)
}

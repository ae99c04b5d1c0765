package gpu

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"jiffymon/metric"
)

// A Reading is the state of every GPU, and their use since the last reading.
type Reading struct {
	Devices []Device
	// Hidden lists the processes that may use a GPU, and that we may not examine.
	Hidden []int
	// Fault says why NVIDIA's driver is loaded and cannot be read. The devices that
	// it had before are still listed, with every figure unavailable.
	Fault *Fault
}

// A Device is one GPU in a [Reading].
type Device struct {
	// GPU lacks its containers, and what is outside them. Its EnergyJoules is the
	// driver's own counter.
	GPU metric.GPU
	// Listed is available if Processes is complete, or else says why it is not.
	Listed    metric.Value
	Processes []Process // each pid once
}

// A Process is what one process uses of a [Device].
type Process struct {
	PID                  int
	Percent, MemoryBytes metric.Value // Percent is of the device's WindowSeconds
}

// Unavailable returns a device that has a name and no figures.
func Unavailable(g metric.GPU, reason metric.Reason) Device {
	g.Metrics = metric.GPUCatalogue().Absent(reason)
	return Device{GPU: g, Listed: metric.Absent(reason)}
}

// A Fault is why there are no figures.
type Fault struct {
	Reason metric.Reason `json:"reason"`
	Text   string        `json:"text"`
}

// Options configure a [Reader].
type Options struct {
	ProcRoot, SysRoot string
	Vendors           []metric.Vendor // whose GPUs to read
	// Helper is the path of jiffymon-nvml. By default it is looked for beside this
	// program, and then in /usr/libexec/jiffymon.
	Helper string
	// Detach is for a program that waits for all its children. The helper is then
	// no child, and only [Reader.Start] starts it.
	Detach bool
	Logger *slog.Logger
}

// Vendors lists the vendors whose GPUs can be read.
func Vendors() []metric.Vendor { return []metric.Vendor{metric.NVIDIA, metric.AMD, metric.Intel} }

// A Reader reads GPUs. Its methods are for one goroutine at a time, except Close.
type Reader struct {
	nvidia *supervisor // nil unless NVIDIA's GPUs are wanted
	pids   *pidCheck   // nil in the host's pid namespace
	drm    *drm
	cancel context.CancelFunc
}

// NewReader returns a Reader that has started and read nothing.
func NewReader(opts Options) *Reader {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	r := &Reader{drm: newDRM(&opts), cancel: cancel}
	if slices.Contains(opts.Vendors, metric.NVIDIA) {
		r.nvidia = newSupervisor(ctx, &opts)
	}
	if !inHostPIDNamespace() {
		r.pids = &pidCheck{procRoot: opts.ProcRoot}
	}
	return r
}

// Start starts the helper, if there is a driver, and waits until it is ready or
// ctx ends. It must come before any [Reader.Read], which would start the helper
// and not wait.
func (r *Reader) Start(ctx context.Context) {
	if r.nvidia != nil {
		r.nvidia.start()
		r.nvidia.awaitStart(ctx)
	}
}

// Read takes a reading. It can block for seconds.
func (r *Reader) Read() (reading Reading) {
	if r.nvidia != nil {
		reading.Devices, reading.Fault = r.nvidia.read()
	}
	if r.pids != nil {
		r.pids.apply(reading.Devices)
	}
	devices, hidden := r.drm.read()
	reading.Devices, reading.Hidden = slices.Concat(reading.Devices, devices), hidden
	return reading
}

// Fault returns the fault of the latest reading, or nil. Any goroutine may call it.
func (r *Reader) Fault() *Fault {
	if r.nvidia == nil {
		return nil
	}
	return r.nvidia.fault.Load()
}

// Close ends the helper.
func (r *Reader) Close() error {
	r.cancel()
	return nil
}

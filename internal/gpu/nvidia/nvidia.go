//go:build linux && cgo

// Package nvidia reads GPUs through NVML, NVIDIA's management library. Only the
// helper program links it. It changes no setting of a GPU, and needs no privilege.
package nvidia

import (
	"fmt"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

// reopenGap is how often NVML is started afresh while a GPU is lost. A handle from
// before a reset does not work again.
const reopenGap = 30 * time.Second

// A Driver implements [gpu.Driver].
type Driver struct {
	nvml    nvml.Interface
	library library
	devices []*device
	opened  time.Time
}

// New returns a Driver that has not loaded the library yet.
func New(lib nvml.Interface) *Driver { return &Driver{nvml: lib} }

// Open starts NVML and finds the devices.
func (d *Driver) Open() *gpu.Fault {
	if ret := d.nvml.Init(); ret != nvml.SUCCESS {
		return openFault(ret)
	}
	count, ret := d.nvml.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return openFault(ret)
	} else if count == 0 {
		return &gpu.Fault{Reason: metric.Unsupported, Text: "the driver shows no GPU; is /dev/nvidia0 open to this service?"}
	}
	version, _ := d.nvml.SystemGetDriverVersion() // it is only a label
	before := d.devices
	d.devices, d.opened, d.library = make([]*device, count), time.Now(), findLibrary()
	for i := range d.devices {
		d.devices[i] = openDevice(d.nvml, metric.GPU{Vendor: metric.NVIDIA, Index: i, Driver: version})
		for _, old := range before {
			if old.gpu.ID == d.devices[i].gpu.ID {
				d.devices[i].readAt = old.readAt
			}
		}
	}
	return nil
}

func openFault(ret nvml.Return) *gpu.Fault {
	switch ret {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return &gpu.Fault{Reason: metric.Unsupported, Text: "libnvidia-ml.so.1 cannot be loaded"}
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return &gpu.Fault{Reason: metric.Reset, Text: "libnvidia-ml.so.1 and the kernel module differ in version, as after an upgrade"}
	case nvml.ERROR_NO_PERMISSION, nvml.ERROR_OPERATING_SYSTEM, nvml.ERROR_DRIVER_NOT_LOADED: // the agent has seen the module
		return &gpu.Fault{Reason: metric.Denied, Text: fmt.Sprintf("cannot open /dev/nvidiactl or a GPU's device (%v)", ret)}
	}
	return &gpu.Fault{Reason: metric.Stale, Text: fmt.Sprintf("cannot start NVML (%v)", ret)}
}

// Read returns every device, and its use since the last call.
func (d *Driver) Read() ([]gpu.Device, *gpu.Fault) {
	// While we have the devices open, the old kernel module cannot be unloaded.
	if d.library.replaced() {
		return nil, &gpu.Fault{Reason: metric.Reset, Text: "libnvidia-ml.so.1 has been replaced"}
	}
	if time.Since(d.opened) >= reopenGap && slices.ContainsFunc(d.devices, (*device).needsReopen) {
		_ = d.nvml.Shutdown() // Open reports a library that no longer works
		if fault := d.Open(); fault != nil {
			return nil, fault
		}
	}
	devices := make([]gpu.Device, len(d.devices))
	for i, device := range d.devices {
		devices[i] = device.read()
	}
	return devices, nil
}

// reasonOf says what a failed call means for its figure.
func reasonOf(ret nvml.Return) metric.Reason {
	switch ret {
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND:
		return metric.Unsupported
	case nvml.ERROR_NO_PERMISSION, nvml.ERROR_OPERATING_SYSTEM:
		return metric.Denied
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED:
		return metric.Gone
	case nvml.ERROR_TIMEOUT, nvml.ERROR_NOT_READY, nvml.ERROR_NO_DATA:
		return metric.Stale
	}
	return metric.Malformed
}

// value converts the results of a call.
func value[N uint32 | uint64](n N, ret nvml.Return) metric.Value {
	if ret != nvml.SUCCESS {
		return metric.Absent(reasonOf(ret))
	}
	return metric.Of(uint64(n))
}

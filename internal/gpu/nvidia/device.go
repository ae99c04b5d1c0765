//go:build linux && cgo

package nvidia

import (
	"fmt"
	"strconv"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

// A device is one GPU.
type device struct {
	gpu    metric.GPU  // without figures
	handle nvml.Device // nil if it could not be opened
	status nvml.Return // of the opening, or of the last reading's first call
	readAt time.Time   // zero before the first reading

	// A call to a function that an older library lacks would end the process.
	hasMemoryV2, hasMIG, hasMPS bool
}

func openDevice(lib nvml.Interface, g metric.GPU) *device {
	has := func(symbol string) bool { return lib.Extensions().LookupSymbol(symbol) == nil }
	d := &device{
		gpu: g, hasMemoryV2: has("nvmlDeviceGetMemoryInfo_v2"), hasMIG: has("nvmlDeviceGetMigMode"),
		hasMPS: has("nvmlDeviceGetMPSComputeRunningProcesses"),
	}
	handle, ret := lib.DeviceGetHandleByIndex(g.Index)
	if ret == nvml.SUCCESS {
		d.gpu.ID, ret = handle.GetUUID()
	}
	if d.status = ret; ret != nvml.SUCCESS {
		return d
	}
	d.handle = handle
	d.gpu.Model, _ = handle.GetName() // it is only a label
	if minor, ret := handle.GetMinorNumber(); ret == nvml.SUCCESS {
		d.gpu.Device = "nvidia" + strconv.Itoa(minor)
	}
	if pci, ret := handle.GetPciInfo(); ret == nvml.SUCCESS {
		d.gpu.PCI = fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
	}
	return d
}

// needsReopen reports whether the device is lost. Some drivers call that an unknown error.
func (d *device) needsReopen() bool {
	return d.status == nvml.ERROR_UNKNOWN || reasonOf(d.status) == metric.Gone
}

func (d *device) read() gpu.Device {
	out := gpu.Device{GPU: d.gpu}
	m := &out.GPU.Metrics
	if d.handle != nil {
		d.status = d.readMemory(m)
	}
	if d.needsReopen() {
		d.readAt = time.Time{}
		return gpu.Unavailable(d.gpu, metric.Gone)
	} else if d.handle == nil {
		return gpu.Unavailable(d.gpu, reasonOf(d.status))
	}
	if d.hasMIG {
		mode, _, ret := d.handle.GetMigMode()
		out.GPU.MIG = ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	d.readUse(&out)
	d.readSensors(m)
	return out
}

func (d *device) readMemory(m *metric.GPUMetrics) nvml.Return {
	if d.hasMemoryV2 { // it tells the driver's own reserve from what is allocated
		memory, ret := d.handle.GetMemoryInfo_v2()
		m.MemoryUsedBytes, m.MemoryTotalBytes = value(memory.Used, ret), value(memory.Used+memory.Free, ret)
		return ret
	}
	memory, ret := d.handle.GetMemoryInfo()
	m.MemoryUsedBytes, m.MemoryTotalBytes = value(memory.Used, ret), value(memory.Total, ret)
	return ret
}

func (d *device) readSensors(m *metric.GPUMetrics) {
	h, milli := d.handle, metric.Of(1000)
	m.PowerWatts = value(h.GetPowerUsage()).Div(milli)
	m.PowerLimitWatts = value(h.GetEnforcedPowerLimit()).Div(milli)
	m.EnergyJoules = value(h.GetTotalEnergyConsumption()).Div(milli)
	m.TemperatureCelsius = value(h.GetTemperature(nvml.TEMPERATURE_GPU))
	m.ClockHertz = value(h.GetClockInfo(nvml.CLOCK_SM)).Mul(metric.Of(1e6))

	reasons, ret := h.GetCurrentClocksThrottleReasons() // its new name is only in drivers from 535
	slowed := func(mask uint64) metric.Value { return value(min(reasons&mask, 1), ret) }
	m.SlowedByPower = slowed(nvml.ClocksEventReasonSwPowerCap)
	m.SlowedByHeat = slowed(nvml.ClocksEventReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown)
	m.SlowedByHardware = slowed(nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown)
	m.SlowedBySetting = slowed(nvml.ClocksEventReasonApplicationsClocksSetting | nvml.ClocksEventReasonSyncBoost | nvml.ClocksEventReasonDisplayClockSetting)
}

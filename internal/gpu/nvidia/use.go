//go:build linux && cgo

package nvidia

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

// This file reads how busy a GPU was since its last reading, and with whose work.
// The driver takes several samples a second. Each has the GPU's utilisation and the one
// process that was on it at that moment, and NVML gives each process's mean over them.

// maxClockStep is how far the wall clock may have stepped within a window.
const maxClockStep = 100 * time.Millisecond

func (d *device) readUse(out *gpu.Device) {
	m, now := &out.GPU.Metrics, time.Now()
	since, window := uint64(d.readAt.UnixMicro()), now.Sub(d.readAt)
	switch {
	case d.readAt.IsZero():
		m.WindowSeconds = metric.Absent(metric.WarmingUp)
	case (now.Round(0).Sub(d.readAt.Round(0)) - window).Abs() > maxClockStep: // the driver dates its samples by that clock
		m.WindowSeconds = metric.Absent(metric.Reset)
	default:
		m.WindowSeconds = metric.Of(window.Seconds())
	}
	d.readAt = now

	// idle is the utilisation of a process that has no sample.
	var busy map[int]metric.Value
	idle := m.WindowSeconds
	if m.UtilizationPercent = idle; out.GPU.MIG {
		m.UtilizationPercent, idle = metric.Absent(metric.Unsupported), metric.Absent(metric.Unsupported)
	} else if m.WindowSeconds.Available() {
		m.UtilizationPercent = d.utilization(since)
		busy, idle = d.processUtilization(since)
	}

	var processes map[int]gpu.Process
	processes, out.Listed = d.listProcesses(idle)
	for pid, percent := range busy {
		p, running := processes[pid]
		if !running {
			p = gpu.Process{PID: pid, Percent: idle, MemoryBytes: metric.Of(0)}
		}
		p.Percent = p.Percent.Add(percent)
		processes[pid] = p
	}
	for _, pid := range slices.Sorted(maps.Keys(processes)) {
		out.Processes = append(out.Processes, processes[pid])
	}
}

// utilization returns the mean of the driver's samples since a time in Unix
// microseconds. GetUtilizationRates gives only the last of them.
func (d *device) utilization(since uint64) metric.Value {
	kind, samples, ret := d.handle.GetSamples(nvml.GPU_UTILIZATION_SAMPLES, since)
	var sum, n uint64
	for _, s := range samples {
		if ret == nvml.SUCCESS && kind == nvml.VALUE_TYPE_UNSIGNED_INT && s.TimeStamp > since {
			sum, n = sum+uint64(binary.NativeEndian.Uint32(s.SampleValue[:])), n+1
		}
	}
	if n > 0 {
		return percentage(metric.Of(sum).Div(metric.Of(n)))
	}
	rates, ret := d.handle.GetUtilizationRates()
	return percentage(value(rates.Gpu, ret))
}

// processUtilization returns the utilisation since a time of the processes that had
// any, and that of the others: zero, or the reason that none is known.
func (d *device) processUtilization(since uint64) (busy map[int]metric.Value, idle metric.Value) {
	samples, ret := d.handle.GetProcessUtilization(since)
	if ret == nvml.ERROR_NOT_FOUND {
		return nil, metric.Of(0)
	} else if ret != nvml.SUCCESS {
		return nil, metric.Absent(reasonOf(ret))
	}
	busy = map[int]metric.Value{}
	for _, s := range samples {
		// Some drivers count the unused rest of the buffer too.
		if s.Pid != 0 && s.Pid <= math.MaxInt32 && s.TimeStamp > since {
			busy[int(s.Pid)] = percentage(metric.Of(uint64(s.SmUtil)))
		}
	}
	return busy, metric.Of(0)
}

func percentage(v metric.Value) metric.Value {
	if f, _ := v.Float(); f > 100 {
		return metric.Absent(metric.Malformed)
	}
	return v
}

// listProcesses returns the processes that hold memory, each with the given utilisation.
func (d *device) listProcesses(percent metric.Value) (processes map[int]gpu.Process, listed metric.Value) {
	processes, listed = map[int]gpu.Process{}, metric.Flag(true)
	// add takes one of the driver's lists. A process that both computes and draws is in
	// two lists with all its memory, and one list can have it once for each MIG instance.
	add := func(list func() ([]nvml.ProcessInfo, nvml.Return), percent metric.Value, optional bool) {
		infos, ret := list()
		if ret != nvml.SUCCESS && (!optional || ret != nvml.ERROR_NOT_SUPPORTED) {
			listed = metric.Absent(reasonOf(ret))
		}
		inList := map[int]bool{}
		for _, info := range infos {
			p := gpu.Process{PID: int(info.Pid), Percent: percent, MemoryBytes: metric.Of(info.UsedGpuMemory)}
			if info.UsedGpuMemory == math.MaxUint64 { // NVML_VALUE_NOT_AVAILABLE
				p.MemoryBytes = metric.Absent(metric.Unsupported)
			}
			if inList[p.PID] {
				p.MemoryBytes = p.MemoryBytes.Add(processes[p.PID].MemoryBytes)
			}
			processes[p.PID], inList[p.PID] = p, true
		}
	}
	add(d.handle.GetComputeRunningProcesses, percent, false)
	computing := len(processes) > 0
	add(d.handle.GetGraphicsRunningProcesses, percent, true)
	if d.hasMPS && computing { // the MPS server computes, and the driver charges its clients' time to it
		add(d.handle.GetMPSComputeRunningProcesses, metric.Absent(metric.Unsupported), true)
	}
	return processes, listed
}

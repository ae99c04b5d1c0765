//go:build linux && cgo

package nvidia

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"jiffymon/internal/gpu"
	"jiffymon/metric"
)

func returns[T any](v T, ret nvml.Return) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return v, ret }
}

func holding(pid uint32, bytes uint64) nvml.ProcessInfo {
	return nvml.ProcessInfo{Pid: pid, UsedGpuMemory: bytes}
}

func lists(infos ...nvml.ProcessInfo) func() ([]nvml.ProcessInfo, nvml.Return) {
	return returns(infos, nvml.SUCCESS)
}

// newCard returns a GPU on which process 10 is busy and process 20 idle. The mocks
// panic at any call that they have no function for, such as one that changes a setting.
func newCard(uuid string) *mock.Device {
	const ok = nvml.SUCCESS
	return &mock.Device{
		GetUUIDFunc: returns(uuid, ok), GetNameFunc: returns("H100", ok), GetMinorNumberFunc: returns(3, ok),
		GetPciInfoFunc:       returns(nvml.PciInfo{Bus: 0x1b}, ok),
		GetMemoryInfo_v2Func: returns(nvml.Memory_v2{Total: 1000, Reserved: 100, Used: 300, Free: 600}, ok),
		GetMigModeFunc:       func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED },
		GetPowerUsageFunc:    returns(uint32(250_500), ok), GetEnforcedPowerLimitFunc: returns(uint32(700_000), ok),
		GetTotalEnergyConsumptionFunc:       returns(uint64(9000), ok),
		GetTemperatureFunc:                  func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 55, ok },
		GetClockInfoFunc:                    func(nvml.ClockType) (uint32, nvml.Return) { return 1980, ok },
		GetCurrentClocksThrottleReasonsFunc: returns(uint64(nvml.ClocksEventReasonSwThermalSlowdown|nvml.ClocksEventReasonGpuIdle), ok),
		GetUtilizationRatesFunc:             returns(nvml.Utilization{Gpu: 99}, ok),
		GetSamplesFunc: func(_ nvml.SamplingType, since uint64) (nvml.ValueType, []nvml.Sample, nvml.Return) {
			samples := []nvml.Sample{{TimeStamp: since}, {TimeStamp: since + 1}, {TimeStamp: since + 2}}
			for i, percent := range []uint32{100, 20, 60} {
				binary.NativeEndian.PutUint32(samples[i].SampleValue[:], percent)
			}
			return nvml.VALUE_TYPE_UNSIGNED_INT, samples, ok
		},
		GetProcessUtilizationFunc: func(since uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
			return []nvml.ProcessUtilizationSample{{Pid: 10, TimeStamp: since + 1, SmUtil: 40}, {Pid: 20, TimeStamp: since, SmUtil: 9}, {}}, ok
		},
		GetComputeRunningProcessesFunc:    lists(holding(10, 100), holding(20, 150)),
		GetGraphicsRunningProcessesFunc:   lists(holding(20, 150)),
		GetMPSComputeRunningProcessesFunc: returns([]nvml.ProcessInfo(nil), nvml.ERROR_NOT_SUPPORTED),
	}
}

func newLibrary(cards []*mock.Device, lacks ...string) *mock.Interface {
	extensions := &mock.ExtendedInterface{LookupSymbolFunc: func(symbol string) error {
		if slices.Contains(lacks, symbol) {
			return errors.New("undefined symbol")
		}
		return nil
	}}
	return &mock.Interface{
		InitFunc: func() nvml.Return { return nvml.SUCCESS }, ShutdownFunc: func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc:             func() nvml.ExtendedInterface { return extensions },
		SystemGetDriverVersionFunc: returns("580.1", nvml.SUCCESS), DeviceGetCountFunc: returns(len(cards), nvml.SUCCESS),
		DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) { return cards[i], nvml.SUCCESS },
	}
}

func open(t *testing.T, lib nvml.Interface) *Driver {
	t.Helper()
	d := New(lib)
	if fault := d.Open(); fault != nil {
		t.Fatal(fault)
	}
	return d
}

// after returns the devices after a while, and for each its utilisation, whether it is
// listed, and each process's pid=percent/bytes.
func after(t *testing.T, d *Driver, wait time.Duration) ([]gpu.Device, string) {
	t.Helper()
	time.Sleep(wait)
	devices, fault := d.Read()
	if fault != nil {
		t.Fatal(fault)
	}
	var all []string
	for _, device := range devices {
		words := []string{fmt.Sprint(device.GPU.Metrics.UtilizationPercent, device.Listed)}
		for _, p := range device.Processes {
			words = append(words, fmt.Sprintf("%d=%v/%v", p.PID, p.Percent, p.MemoryBytes))
		}
		all = append(all, strings.Join(words, " "))
	}
	return devices, strings.Join(all, "; ")
}

const usual = "40 1 10=40/100 20=0/150"

func TestFiguresAreInOurUnitsAndCoverTheTimeSinceTheLastReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		card := newCard("GPU-a")
		d := open(t, newLibrary([]*mock.Device{card}))
		if _, got := after(t, d, 0); got != "warming_up 1 10=warming_up/100 20=warming_up/150" {
			t.Errorf("at first: %s", got)
		}
		first := time.Now()
		devices, got := after(t, d, 5*time.Second)
		if since := card.GetProcessUtilizationCalls()[0].V; got != usual || since != uint64(first.UnixMicro()) {
			t.Errorf("got %s, since %d", got, since)
		}
		g, no := devices[0].GPU, metric.Of(0)
		if want := (metric.GPUMetrics{
			UtilizationPercent: metric.Of(40), WindowSeconds: metric.Of(5), MemoryUsedBytes: metric.Of(300), MemoryTotalBytes: metric.Of(900),
			PowerWatts: metric.Of(250.5), PowerLimitWatts: metric.Of(700), EnergyJoules: metric.Of(9), TemperatureCelsius: metric.Of(55),
			ClockHertz: metric.Of(1.98e9), SlowedByHeat: metric.Of(1), SlowedByPower: no, SlowedByHardware: no, SlowedBySetting: no,
		}); g.Metrics != want || g.Device != "nvidia3" || g.PCI != "0000:1b:00.0" {
			t.Errorf("got %+v", g)
		}
	})
}

func TestWhatTheDriverCannotSayHasAReason(t *testing.T) {
	samples := func(ret nvml.Return, samples ...nvml.ProcessUtilizationSample) func(*mock.Device) {
		return func(c *mock.Device) {
			c.GetProcessUtilizationFunc = func(uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) { return samples, ret }
		}
	}
	mig := func(c *mock.Device) {
		c.GetMigModeFunc = func() (int, int, nvml.Return) { return nvml.DEVICE_MIG_ENABLE, nvml.DEVICE_MIG_ENABLE, nvml.SUCCESS }
		c.GetComputeRunningProcessesFunc, c.GetGraphicsRunningProcessesFunc = lists(holding(10, 1), holding(10, 2)), lists()
	}
	for name, c := range map[string]struct {
		change func(*mock.Device)
		want   string
	}{
		"no sample is idle":        {samples(nvml.ERROR_NOT_FOUND), "40 1 10=0/100 20=0/150"},
		"no samples on this card":  {samples(nvml.ERROR_NOT_SUPPORTED), "40 1 10=unsupported/100 20=unsupported/150"},
		"a sample beyond all":      {samples(nvml.SUCCESS, nvml.ProcessUtilizationSample{Pid: 10, TimeStamp: math.MaxInt64, SmUtil: 4e9}), "40 1 10=malformed/100 20=0/150"},
		"a process that has ended": {samples(nvml.SUCCESS, nvml.ProcessUtilizationSample{Pid: 5, TimeStamp: math.MaxInt64, SmUtil: 7}), "40 1 5=7/0 10=0/100 20=0/150"},
		"MIG":                      {mig, "unsupported 1 10=unsupported/3"},
		"MIG without privilege": {func(c *mock.Device) {
			mig(c)
			c.GetComputeRunningProcessesFunc = returns([]nvml.ProcessInfo(nil), nvml.ERROR_NO_PERMISSION)
		}, "unsupported denied"},
		"a client of MPS": {func(c *mock.Device) { c.GetMPSComputeRunningProcessesFunc = lists(holding(30, 5)) }, usual + " 30=unsupported/5"},
		"memory that is not available": {func(c *mock.Device) { c.GetGraphicsRunningProcessesFunc = lists(holding(30, math.MaxUint64)) },
			usual + " 30=0/unsupported"},
		"no samples of the device": {func(c *mock.Device) {
			c.GetSamplesFunc = func(nvml.SamplingType, uint64) (nvml.ValueType, []nvml.Sample, nvml.Return) {
				return 0, nil, nvml.ERROR_NOT_FOUND
			}
		}, "99 1 10=40/100 20=0/150"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				card := newCard("GPU-a")
				c.change(card)
				d := open(t, newLibrary([]*mock.Device{card}))
				after(t, d, 0)
				if _, got := after(t, d, time.Second); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestAnOldLibraryIsAskedOnlyWhatItHas(t *testing.T) {
	card := newCard("GPU-a")
	card.GetMemoryInfo_v2Func, card.GetMigModeFunc, card.GetMPSComputeRunningProcessesFunc = nil, nil, nil
	card.GetMemoryInfoFunc = returns(nvml.Memory{Total: 1000, Used: 400}, nvml.SUCCESS)
	d := open(t, newLibrary([]*mock.Device{card}, "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetMigMode", "nvmlDeviceGetMPSComputeRunningProcesses"))
	if devices, _ := after(t, d, 0); devices[0].GPU.Metrics.MemoryUsedBytes != metric.Of(400) {
		t.Errorf("got %+v", devices[0])
	}
}

func TestAGPUThatIsResetComesBackAndTheOtherMissesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cards := []*mock.Device{newCard("GPU-a"), newCard("GPU-b")}
		d := open(t, newLibrary(cards))
		after(t, d, 0)
		cards[1].GetMemoryInfo_v2Func = returns(nvml.Memory_v2{}, nvml.ERROR_GPU_IS_LOST)
		cards[1] = newCard("GPU-b") // only a new handle works
		for _, step := range []struct {
			wait time.Duration
			want string
		}{{time.Second, "gone gone"}, {time.Second, "gone gone"}, {reopenGap, "warming_up 1 10=warming_up/100 20=warming_up/150"}, {time.Second, usual}} {
			if devices, got := after(t, d, step.wait); got != usual+"; "+step.want || devices[1].GPU.ID != "GPU-b" {
				t.Errorf("got %s of %s, want %s", got, devices[1].GPU.ID, step.want)
			}
		}
	})
}

func TestEachFailureToStartHasItsReason(t *testing.T) {
	for ret, want := range map[nvml.Return]metric.Reason{
		nvml.ERROR_LIBRARY_NOT_FOUND: metric.Unsupported, nvml.ERROR_LIB_RM_VERSION_MISMATCH: metric.Reset,
		nvml.ERROR_DRIVER_NOT_LOADED: metric.Denied, nvml.ERROR_UNKNOWN: metric.Stale, nvml.SUCCESS: metric.Unsupported, // with no GPU
	} {
		lib := newLibrary(nil)
		lib.InitFunc = func() nvml.Return { return ret }
		if fault := New(lib).Open(); fault == nil || fault.Reason != want {
			t.Errorf("%v gives %v, want %v", ret, fault, want)
		}
	}
}

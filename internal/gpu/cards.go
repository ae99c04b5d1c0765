package gpu

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A card is a GPU of AMD or Intel in sysfs.
type card struct {
	gpu metric.GPU // without figures
	dir string     // of its PCI device
}

var vendorOfModule = map[string]metric.Vendor{"amdgpu": metric.AMD, "i915": metric.Intel, "xe": metric.Intel}

// findCards returns the cards of some vendors, by vendor and PCI address.
func findCards(sysRoot string, vendors []metric.Vendor) (cards []card) {
	class := filepath.Join(sysRoot, "class/drm")
	names, _ := list(class) // a kernel without DRM has none
	for _, name := range names {
		// Connectors, such as card0-DP-1, and render nodes are the same devices again.
		if _, err := strconv.Atoi(strings.TrimPrefix(name, "card")); err != nil {
			continue
		}
		dir := filepath.Join(class, name, "device")
		uevent := readUevent(dir)
		if vendor, pci := vendorOfModule[uevent["DRIVER"]], uevent["PCI_SLOT_NAME"]; pci != "" && slices.Contains(vendors, vendor) {
			model := cmp.Or(metric.Clean(readText(dir, "product_name")), uevent["PCI_ID"])
			cards = append(cards, card{metric.GPU{ID: pci, Vendor: vendor, Device: name, PCI: pci, Model: model, Driver: uevent["DRIVER"]}, dir})
		}
	}
	slices.SortFunc(cards, func(a, b card) int {
		return cmp.Or(cmp.Compare(a.gpu.Vendor, b.gpu.Vendor), cmp.Compare(a.gpu.PCI, b.gpu.PCI))
	})
	for i := 1; i < len(cards); i++ {
		if cards[i].gpu.Vendor == cards[i-1].gpu.Vendor {
			cards[i].gpu.Index = cards[i-1].gpu.Index + 1
		}
	}
	return cards
}

func readUevent(dir string) map[string]string {
	uevent := map[string]string{}
	for line := range strings.Lines(readText(dir, "uevent")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		uevent[key] = metric.Clean(value)
	}
	return uevent
}

// read returns the figures that sysfs has.
func (c *card) read() (m metric.GPUMetrics) {
	m.MemoryUsedBytes, m.MemoryTotalBytes = readNumber(c.dir, "mem_info_vram_used"), readNumber(c.dir, "mem_info_vram_total")
	if readText(c.dir, "power/runtime_status") == "suspended" { // a look at its sensors could wake it
		m.UtilizationPercent = metric.Of(0)
		return m
	}
	m.UtilizationPercent = readNumber(c.dir, "gpu_busy_percent")
	sensors, _ := list(filepath.Join(c.dir, "hwmon")) // an integrated GPU may have none
	if len(sensors) == 0 {
		return m
	}
	dir, micro := filepath.Join(c.dir, "hwmon", slices.Min(sensors)), metric.Of(1e6)
	m.PowerWatts = readNumber(dir, "power1_average", "power1_input").Div(micro)
	m.PowerLimitWatts = readNumber(dir, "power1_cap", "power1_max").Div(micro)
	m.EnergyJoules = readNumber(dir, "energy1_input").Div(micro)
	m.TemperatureCelsius = readNumber(dir, "temp1_input", "temp2_input").Div(metric.Of(1000))
	m.ClockHertz = readNumber(dir, "freq1_input")
	return m
}

// readNumber reads the first of some files that exists.
func readNumber(dir string, names ...string) metric.Value {
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			return kernel.Count(bytes.TrimSpace(data)).Value()
		} else if !kernel.Absent(err) {
			return metric.Absent(kernel.Reason(err))
		}
	}
	return metric.Absent(metric.Unsupported)
}

// readText returns "" for a file that cannot be read.
func readText(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(bytes.TrimSpace(data))
}

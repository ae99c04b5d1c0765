package gpu

import (
	"bytes"
	"strings"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// An fdinfo is what the kernel says of one DRM descriptor. The format is in its
// Documentation/gpu/drm-usage-stats.rst.
type fdinfo struct {
	client      clientID
	engines     map[string]engine
	memoryBytes metric.Value
}

// A clientID is equal for the descriptors that were duplicated or inherited from one.
type clientID struct {
	pci string
	id  uint64
}

// An engine is a client's use of a group of like engines.
type engine struct {
	// busy is in nanoseconds, or else in cycles of which total have passed.
	busy, total metric.Count
	capacity    metric.Count // how many engines; one if unavailable
}

// parseFdinfo reports false for a descriptor that names no client.
func parseFdinfo(data []byte) (info fdinfo, ok bool) {
	info.engines = map[string]engine{}
	regions := map[string]metric.Value{}
	for line := range bytes.Lines(data) {
		name, text, _ := bytes.Cut(line, []byte(":"))
		word, rest := kernel.Word(text)
		unit, _ := kernel.Word(rest)
		key := string(name)
		setEngine := func(prefix string, field func(*engine) *metric.Count) bool {
			name, found := strings.CutPrefix(key, prefix)
			if found {
				e := info.engines[name]
				*field(&e) = kernel.Count(word)
				info.engines[name] = e
			}
			return found
		}
		switch {
		case key == "drm-pdev":
			info.client.pci = string(word)
		case key == "drm-client-id":
			info.client.id, ok = kernel.Uint(word)
		case setEngine("drm-engine-capacity-", func(e *engine) *metric.Count { return &e.capacity }):
		case setEngine("drm-engine-", func(e *engine) *metric.Count { return &e.busy }):
		case setEngine("drm-cycles-", func(e *engine) *metric.Count { return &e.busy }):
		case setEngine("drm-total-cycles-", func(e *engine) *metric.Count { return &e.total }):
		case strings.HasPrefix(key, "drm-resident-"), strings.HasPrefix(key, "drm-memory-"): // amdgpu gives both, for the same bytes
			regions[strings.SplitN(key, "-", 3)[2]] = size(word, unit)
		}
	}
	info.memoryBytes = sumRegions(regions, "vram", "local")
	if info.memoryBytes == metric.Absent(metric.Unsupported) { // an integrated GPU has none of its own
		info.memoryBytes = sumRegions(regions, "system", "gtt")
	}
	return info, ok
}

func size(number, unit []byte) metric.Value {
	switch string(unit) {
	case "":
		return kernel.Count(number).Value()
	case "KiB":
		return kernel.Count(number).Times(1 << 10).Value()
	case "MiB":
		return kernel.Count(number).Times(1 << 20).Value()
	}
	return metric.Absent(metric.Malformed)
}

// sumRegions sums the regions of some kinds, such as vram0 and vram1 for "vram".
func sumRegions(regions map[string]metric.Value, kinds ...string) metric.Value {
	var sum metric.Total
	found := false
	for name, bytes := range regions {
		for _, kind := range kinds {
			if strings.TrimRight(name, "0123456789") == kind {
				sum.Add(bytes)
				found = true
			}
		}
	}
	if !found {
		return metric.Absent(metric.Unsupported)
	}
	return sum.Whole()
}

// percentSince returns how busy a client kept the engines since an earlier reading.
// A counter may fall for a moment, and e then takes the earlier value.
func (e *engine) percentSince(earlier engine, nanoseconds metric.Value) metric.Value {
	busy, elapsed := e.busy.Since(earlier.busy), nanoseconds
	if busy == metric.Absent(metric.Reset) {
		busy, e.busy = metric.Of(0), earlier.busy
	}
	if e.total != (metric.Count{}) {
		elapsed = e.total.Since(earlier.total)
	}
	if busy == metric.Of(0) { // the cycles of a GPU that sleeps do not pass
		return busy
	}
	return busy.PercentOf(elapsed).Div(e.capacity.Value().Or(metric.Of(1)))
}

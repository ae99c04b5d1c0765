package cgroup

import (
	"bytes"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A file is a slot for one held descriptor. The v1 and v2 files for the same
// figure share a slot.
type file uint8

const (
	cpuUsageFile file = iota
	cpuSplitFile
	cpuThrottleFile
	cpuLocalFile
	cpuWeightFile
	cpuQuotaFile
	cpuPeriodFile
	cpusetFile
	memoryUsageFile
	memoryStatFile
	memorySwapFile
	memoryPeakFile
	memoryEventsFile
	memoryHitsFile
	memoryLimitFile
	ioBytesFile
	ioOperationsFile
	eventsFile
	threadsFile
	threadsEventsFile
	threadsLimitFile
	procsFile
	pidFile // a pidfd of one process, for the watcher
	cpuPressureFile
	memoryPressureFile
	ioPressureFile
	fileCount
)

// A directory is where a cgroup is in each hierarchy, and the files held open there.
// A file is unsupported if the cgroup is not in its hierarchy.
type directory struct {
	fs    *FS
	dirs  [hierarchyCount]string // empty where the cgroup is not in the hierarchy
	files [fileCount]kernel.File

	inodes [hierarchyCount]uint64  // 0 where it is not known
	places [kernel.PartCount]int32 // where its rows were last found
}

// directory returns the directory at a path in every hierarchy that is mounted.
func (f *FS) directory(path string) directory {
	d := directory{fs: f}
	for h, mount := range f.mounts {
		if mount != "" {
			d.dirs[h] = mount + path
		}
	}
	return d
}

func (d *directory) close() {
	for i := range d.files {
		d.files[i].Close()
	}
}

// home returns the hierarchy that has a controller: its own, if that is
// mounted, and otherwise the unified one.
func (f *FS) home(controller hierarchy) hierarchy {
	if f.mounts[controller] != "" {
		return controller
	}
	return unified
}

func (d *directory) read(r *Reader, slot file, h hierarchy, name string, parse func([]byte) bool) error {
	return d.fs.root.Read(&d.files[slot], d.dirs[h], name, &r.buf, parse)
}

func (d *directory) count(r *Reader, slot file, h hierarchy, name string) metric.Count {
	if v := [1]metric.Count{}; d.fromRows(r, slot, h, name, []string{""}, v[:]) {
		return v[0]
	}
	return d.fs.root.ReadCount(&d.files[slot], d.dirs[h], name, &r.buf)
}

func (d *directory) keys(r *Reader, slot file, h hierarchy, name string, keys []string, values []metric.Count) {
	if !d.fromRows(r, slot, h, name, keys, values) {
		d.fs.root.ReadKeys(&d.files[slot], d.dirs[h], name, &r.buf, keys, values)
	}
}

func (d *directory) key(r *Reader, slot file, h hierarchy, name, key string) metric.Count {
	var v [1]metric.Count
	d.keys(r, slot, h, name, []string{key}, v[:])
	return v[0]
}

// value reads a controller's file that holds one figure, under its v1 or its v2 name.
func (d *directory) value(r *Reader, slot file, controller hierarchy, v1, v2 string, parse func([]byte) metric.Value) (v metric.Value) {
	h, name := d.fs.home(controller), v1
	if h == unified {
		name = v2
	}
	if v, ok := d.figureFromRows(r, slot, h, name, ""); ok {
		return v
	}
	err := d.read(r, slot, h, name, func(data []byte) bool {
		v = parse(bytes.TrimSpace(data))
		return v != metric.Absent(metric.Malformed)
	})
	if err != nil {
		return metric.Absent(kernel.Reason(err))
	}
	return v
}

func parseCount(word []byte) metric.Value { return kernel.Count(word).Value() }

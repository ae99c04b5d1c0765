//go:build linux && cgo

package nvidia

import (
	"os"
	"strings"
)

// A library is the file that NVML was loaded from. The zero value is an unknown one.
type library struct {
	path string
	info os.FileInfo
}

func findLibrary() library {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, an upgrade goes unnoticed
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(line, "/libnvidia-ml.so") {
			path := strings.TrimSpace(line[start:])
			if info, err := os.Stat(path); err == nil {
				return library{path, info}
			}
		}
	}
	return library{}
}

// replaced reports whether the file has been removed, or another put in its place.
func (l library) replaced() bool {
	if l.info == nil {
		return false
	}
	info, err := os.Stat(l.path)
	return err != nil || !os.SameFile(info, l.info)
}

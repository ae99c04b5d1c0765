package procfs

import (
	"bytes"
	"math/big"
	"strconv"
	"strings"

	"jiffymon/internal/kernel"
)

// A CPUMask is a set of CPUs. The zero CPUMask is empty.
type CPUMask struct{ bits big.Int }

// AllowedCPUs returns the CPUs that a process's first thread may run on, by its cpuset
// and its own affinity. The mask is empty if that cannot be read.
func (f *FS) AllowedCPUs(pid int) (mask CPUMask) {
	_, rest, _ := bytes.Cut(f.root.Content(f.dir(pid), "status", new(kernel.Buffer)), []byte("\nCpus_allowed:\t"))
	words, _ := kernel.Line(rest)
	if _, ok := mask.bits.SetString(strings.ReplaceAll(string(words), ",", ""), 16); !ok {
		return CPUMask{}
	}
	return mask
}

// Union returns the CPUs that are in either mask.
func (m CPUMask) Union(other CPUMask) (both CPUMask) {
	both.bits.Or(&m.bits, &other.bits)
	return both
}

// String returns a list such as "0-3,8".
func (m CPUMask) String() string {
	var spans []string
	for cpu := 0; cpu < m.bits.BitLen(); cpu++ {
		first := cpu
		for m.bits.Bit(cpu) == 1 {
			cpu++
		}
		switch cpu - first {
		case 0:
		case 1:
			spans = append(spans, strconv.Itoa(first))
		default:
			spans = append(spans, strconv.Itoa(first)+"-"+strconv.Itoa(cpu-1))
		}
	}
	return strings.Join(spans, ",")
}

// Package quantity parses Kubernetes resource quantities.
package quantity

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"jiffymon/metric"
)

// Parse reads a quantity such as 50m, 32Mi or 1e3. A negative one is malformed.
func Parse(text string) metric.Value {
	digits := strings.TrimRight(text, "numkKMGTPEi")
	suffix, scale := text[len(digits):], 1.0
	if i := slices.Index([]string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}, suffix); i >= 0 {
		scale = math.Ldexp(1, 10*(i+1))
	} else if i := slices.Index([]string{"n", "u", "m", "", "k", "M", "G", "T", "P", "E"}, suffix); i < 0 {
		return metric.Absent(metric.Malformed)
	} else if suffix != "" {
		digits += "e" + strconv.Itoa(3*(i-3))
	}
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.Signbit(number) || strings.Trim(digits, "0123456789.eE+-") != "" {
		return metric.Absent(metric.Malformed)
	}
	return metric.Of(number * scale)
}

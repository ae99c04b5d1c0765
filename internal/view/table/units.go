package table

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"jiffymon/metric"
)

// Dash stands for a figure that is unavailable.
const Dash = "-"

// Format renders a figure for people, in a few characters. It is "-" for an
// unavailable figure, and 0 only for zero.
func Format(v metric.Value, unit metric.Unit) string {
	f, ok := v.Float()
	if !ok {
		return Dash
	}
	switch unit {
	case metric.Bytes:
		return formatBytes(f)
	case metric.Mebibytes:
		return formatBytes(f * (1 << 20))
	case metric.ByteSeconds:
		return formatBytes(f) + "·s"
	case metric.Seconds:
		return formatSeconds(f)
	case metric.Timestamp:
		return time.Unix(int64(f), 0).Format(time.DateTime)
	case metric.Percent:
		return formatFixed(f, 1)
	case metric.Cores, metric.VCores:
		return formatFixed(f, 2)
	case metric.Watts:
		return formatFixed(f, 0) + "W"
	case metric.Joules:
		return formatFixed(f/3600, 2) + "Wh"
	case metric.Celsius:
		return formatFixed(f, 0) + "°C"
	case metric.Hertz:
		return formatFixed(f/1e6, 0) + "MHz"
	case metric.Boolean:
		if f == 0 {
			return "no"
		}
		return "yes"
	}
	if f == math.Trunc(f) {
		return formatFixed(f, 0)
	}
	return formatFixed(f, 2)
}

// Money gives two decimals, or four for less than a tenth.
func Money(v metric.Value) string {
	f, ok := v.Float()
	switch {
	case !ok:
		return Dash
	case f != 0 && math.Abs(f) < 0.1:
		return strconv.FormatFloat(f, 'f', 4, 64)
	}
	return strconv.FormatFloat(f, 'f', 2, 64)
}

// formatFixed rounds to a number of decimals, but never down to nothing.
func formatFixed(f float64, decimals int) string {
	if step := math.Pow10(-decimals); f > 0 && f <= step/2 {
		return "<" + strconv.FormatFloat(step, 'f', decimals, 64)
	}
	return strconv.FormatFloat(f, 'f', decimals, 64)
}

// formatBytes uses binary prefixes, as Kubernetes writes them: 512Ki, 1.5Gi.
func formatBytes(f float64) string {
	suffix := "B"
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if math.Abs(f) < 1023.5 {
			break
		}
		f, suffix = f/1024, next
	}
	if suffix != "B" && math.Abs(f) < 99.95 {
		return formatFixed(f, 1) + suffix
	}
	return formatFixed(f, 0) + suffix
}

// formatSeconds gives the two largest units: 1.25s, 3m05s, 2h03m, 4d07h.
func formatSeconds(f float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch s := int64(math.Round(f)); {
	case f < 59.995 || f > math.MaxInt64/2:
		return formatFixed(f, 2) + "s"
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute)
	case s < day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", s/day, s%day/hour)
	}
}

// Explain says in a few words what a reason means.
func Explain(r metric.Reason) string {
	switch r {
	case metric.WarmingUp:
		return "a rate needs a second reading"
	case metric.Denied:
		return "the read was refused"
	case metric.Gone:
		return "the process or cgroup has vanished"
	case metric.Reset:
		return "the counter has started again"
	case metric.Malformed:
		return "the source makes no sense"
	case metric.Stale:
		return "no fresh answer came in time"
	case metric.Unlimited:
		return "no limit is set"
	}
	return "nothing provides it here"
}

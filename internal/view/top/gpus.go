package top

import (
	"fmt"
	"slices"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// withoutGPUs returns the fields that a list has where nothing has a GPU.
func withoutGPUs(fields []field) []field {
	return slices.DeleteFunc(fields, func(f field) bool { return strings.Contains(f.key, "gpu") })
}

// gpuSummary returns a node's line in the header, or nothing if it has no GPU.
func gpuSummary(s *metric.Snapshot, barWidth int) []line {
	n := &s.Node.Metrics
	if len(s.GPUs) == 0 {
		return nil
	}
	measured, slowed := 0, 0
	var outside metric.Total
	for i := range s.GPUs {
		m := &s.GPUs[i].Metrics
		if m.UtilizationPercent.Available() {
			measured++
			outside.Add(m.OutsidePercent)
		}
		if slices.ContainsFunc([]metric.Value{m.SlowedByPower, m.SlowedByHeat, m.SlowedByHardware}, positive) {
			slowed++
		}
	}
	note := fmt.Sprintf("of %s, %s in no container", plural(measured, "GPU"), table.WithPercentSign(outside.Whole().Div(metric.Of(measured))))
	l := meter("GPU", n.GPUPercent.Div(metric.Of(measured)), barWidth, note)
	if unmeasured := len(s.GPUs) - measured; unmeasured > 0 {
		l = append(l, span{fmt.Sprintf(", %d not measured", unmeasured), warning})
	}
	if slowed > 0 {
		l = append(l, span{fmt.Sprintf(", %d slowed", slowed), warning})
	}
	return []line{l}
}

package top

import (
	"math"
	"slices"
	"strings"

	"jiffymon/metric"
)

// trendField is the sparkline, which draws the field named "cpu".
const trendField = "trend"

func sparklineField() field {
	return textField(trendField, "Recent CPU use. The top is 100, or the row's highest value if that is more. It sorts by its mean.", 8, 0).sortedByValue()
}

// historyLength is the number of points of the widest sparkline.
const historyLength = 30

// A history holds the recent CPU figures of each row, oldest first.
type history map[string][]metric.Value

// extended returns a history with the sheets' new figures added, and without the
// rows that have gone. It gives each row's trend the value that it sorts by.
func (h history) extended(sheets ...*sheet) history {
	next := history{}
	for _, s := range sheets {
		if s == nil {
			continue
		}
		cpu, trend := s.index("cpu"), s.index(trendField)
		for _, r := range s.rows {
			points := h[r.id]
			next[r.id] = append(slices.Clip(points[max(0, len(points)-historyLength+1):]), r.cells[cpu].value)
			r.cells[trend].value = mean(next[r.id])
		}
	}
	return next
}

func (h history) withoutNewest() history {
	next := make(history, len(h))
	for id, points := range h {
		next[id] = points[:len(points)-1]
	}
	return next
}

// mean leaves out the points that are unavailable.
func mean(points []metric.Value) metric.Value {
	var sum metric.Total
	for _, p := range points {
		sum.Add(p)
	}
	return sum.Partial().Div(metric.Of(len(points) - sum.Missing()))
}

// sparkline draws the last points, the oldest at the left. A point that is
// unavailable is blank, and only an idle one is at the very bottom.
func sparkline(points []metric.Value, width int) string {
	levels := []rune("▁▂▃▄▅▆▇") // full blocks would join the row above
	points = points[max(0, len(points)-width):]
	top := metric.Of(100)
	for _, p := range points {
		top = top.Max(p).Or(top)
	}
	out := []rune(strings.Repeat(" ", width))
	for i, p := range points {
		if share, ok := p.Div(top).Float(); ok {
			const idle = 0.02
			level := int(math.Ceil(max(0, share-idle) / (1 - idle) * float64(len(levels)-1)))
			out[i] = levels[min(level, len(levels)-1)]
		}
	}
	return string(out)
}

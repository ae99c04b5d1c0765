package derive

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"jiffymon/metric"
)

func TestP95IsWithinFivePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Float64Range(histogramFloor, 100_000).Draw(t, "p95")
		var h Histogram
		for range 94 {
			h.Add(metric.Of(0))
		}
		h.Add(metric.Of(want))
		for range 5 {
			h.Add(metric.Of(100_000))
		}
		if got, _ := h.Quantile(0.95).Float(); !(math.Abs(got/want-1) <= 0.05) {
			t.Fatalf("got %v", got)
		}
	})
}

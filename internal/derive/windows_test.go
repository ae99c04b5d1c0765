package derive

import (
	"fmt"
	"math"
	"testing"
	"time"

	"jiffymon/metric"
)

func TestWindows(t *testing.T) {
	var cpu, memory Series
	// 15 minutes at 90%, 40 s with no figure, then 1% to 20% for a second each.
	for s := 1; s <= 900; s++ {
		cpu.Add(time.Duration(s)*time.Second, time.Second, metric.Of(90))
	}
	cpu.Add(940*time.Second, 40*time.Second, metric.Absent(metric.Stale))
	for s := 1; s <= 20; s++ {
		cpu.Add(time.Duration(940+s)*time.Second, time.Second, metric.Of(s))
	}
	got := Windows(&cpu, &memory, 960*time.Second)
	minute, quarter := got[0].CPU, got[2].CPU
	if want := (metric.Summary{
		Coverage: 1.0 / 3, Mean: metric.Of(10.5), StdDev: metric.Of(math.Sqrt(33.25)),
		P50: metric.Of(10), P95: metric.Of(19), P99: metric.Of(20), Max: metric.Of(20),
	}); minute != want {
		t.Errorf("the minute is %+v", minute)
	}
	if text := fmt.Sprint(got[2].Seconds, quarter.Coverage*900, quarter.P50, got[2].Memory.Coverage, got[2].Memory.Mean); text != "900 860 90 0 warming_up" {
		t.Errorf("the quarter is %s", text)
	}

	for tick := range 200_000 {
		memory.Add(time.Duration(tick+1)*10*time.Millisecond, 10*time.Millisecond, metric.Of(50))
	}
	if full := Windows(&cpu, &memory, 2000*time.Second)[2].Memory; len(memory.spans) > 1001 || full.Coverage != 1 {
		t.Errorf("%d spans cover %v", len(memory.spans), full.Coverage)
	}
}

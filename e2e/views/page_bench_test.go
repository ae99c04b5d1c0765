package views

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"jiffymon/e2e/internal/browser"
	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/history"
	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

// recordADay writes the history of 1,000 containers whose CPU and memory change at each sample.
// The last hour has every second. Before that the page reads only minutes, so two samples of each will do.
func recordADay(b *testing.B, dir string) {
	recorder := must(history.Open(history.Options{StateDir: dir, Logger: slog.Default()}))
	snapshots, random := make(chan *metric.Snapshot), rand.New(rand.NewPCG(1, 8))
	go func() {
		defer close(snapshots)
		s, end := metrictest.Busy(1000), time.Now().Add(time.Minute)
		for i := range s.Containers {
			m := &s.Containers[i].Metrics
			*m = metric.ContainerMetrics{Processes: m.Processes, CPUSeconds: m.CPUSeconds, MemoryLimitBytes: metric.Of(1 << 30), OOMKills: metric.Of(0)}
		}
		for at := end.Add(-24 * time.Hour); at.Before(time.Now()); at = at.Add(time.Duration(s.IntervalSeconds) * time.Second) {
			s = new(*s)
			s.Time, s.Seq, s.IntervalSeconds, s.Containers = at, s.Seq+1, 30, slices.Clone(s.Containers)
			if end.Sub(at) < time.Hour {
				s.IntervalSeconds = 1
			}
			for i := range s.Containers {
				m, percent := &s.Containers[i].Metrics, random.Float64()
				m.CPUPerCorePercent, m.CPUSeconds = metric.Of(percent), m.CPUSeconds.Add(metric.Of(percent*s.IntervalSeconds/100))
				m.MemoryFootprintBytes = metric.Of(4096 * (1000 + i + random.IntN(100)))
			}
			snapshots <- s
		}
	}()
	if recorder.Run(b.Context(), snapshots); recorder.Stats().DroppedParts > 0 {
		b.Fatalf("the history is not whole: %+v", recorder.Stats())
	}
}

// BenchmarkPage opens the console of an agent that has 1,000 containers and a day of history.
// It reports the milliseconds until the containers are listed, and until the charts are drawn.
func BenchmarkPage(b *testing.B) {
	dir := b.TempDir()
	recordADay(b, dir)
	agent := rig.Serve(b, rig.Command(b, append([]string{"agent", "--state-dir", dir}, crowd(b)...)...))
	tab := browser.New(b)
	tab.Call("Page.enable", nil, nil)
	tab.Call("Page.addScriptToEvaluateOnNewDocument", map[string]any{"source": `window.seen = {};
		new MutationObserver(() => { for (const s of ["tbody", "canvas"]) if (document.querySelector(s)) seen[s] ??= performance.now() })
			.observe(document, {childList: true, subtree: true})`}, nil)
	tab.Open(agent.URL)
	tab.Await("#containers h2", "of 1,000")
	for _, since := range []string{"1h", "24h"} {
		var list, charts []float64
		for range 5 {
			tab.Open("about:blank")
			tab.Until(`location.href === "about:blank"`)
			tab.Open(agent.URL + "/#since=" + since)
			tab.Until("Boolean(seen.tbody && seen.canvas)")
			list, charts = append(list, must(strconv.ParseFloat(tab.Eval("seen.tbody"), 64))), append(charts, must(strconv.ParseFloat(tab.Eval("seen.canvas"), 64)))
		}
		slices.Sort(list)
		slices.Sort(charts)
		b.ReportMetric(list[2], "list-"+since+"-ms")
		b.ReportMetric(charts[2], "charts-"+since+"-ms")
	}
	b.ReportMetric(0, "ns/op")
}

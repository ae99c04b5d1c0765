package report

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

const mib = 1 << 20

// A verdict is a suggestion as CSV gives it, its doubts, and the table's form.
type verdict struct{ value, doubts, cell string }

// verdictOf returns what a report of one group suggests, once all formats agree.
func verdictOf(t *testing.T, f figure, records ...metric.Record) verdict {
	t.Helper()
	r, key := reportOf(t, Options{By: ByUser}, records...), figureKeys[f]
	table, err := csv.NewReader(strings.NewReader(written(t, r.WriteCSV))).ReadAll()
	var doc struct{ Groups []jsonSums }
	if err != nil || json.Unmarshal([]byte(written(t, r.WriteJSON)), &doc) != nil {
		t.Fatal("the CSV or the JSON is not valid")
	}
	text := tableOf(t, r)
	cells := strings.Fields(strings.Split(text, "\n")[1])
	v := verdict{
		table[1][slices.Index(table[0], key)], table[1][slices.Index(table[0], key+"_doubts")],
		strings.Split(cells[len(cells)-1], "/")[f-suggestedCPU],
	}
	g := doc.Groups[0]
	if number := g.Metrics[key]; strings.Join(g.Doubts[key], " ") != v.doubts || number.Available() != (v.value != "") || number.Available() && number.String() != v.value {
		t.Errorf("JSON has %+v, and CSV %+v", g, v)
	}
	for doubt, meaning := range (^usage.Doubts(0)).All() {
		if slices.Contains(g.Doubts[key], doubt) && !strings.Contains(text, meaning) {
			t.Errorf("the table does not explain %s:\n%s", doubt, text)
		}
	}
	return v
}

func TestCPUSuggestionSaysWhatIsKnown(t *testing.T) {
	// The p95 is 1.25 cores, which is 2.5 vcores.
	limited := func(cores float64, throttledPeriods int) metric.Record {
		return job("c", "", 1, func(r *metric.Record) {
			r.Metrics.CPULimitCores, r.Metrics.CPUPeriods, r.Metrics.CPUThrottledPeriods = metric.Of(cores), metric.Of(1000), metric.Of(throttledPeriods)
		})
	}
	plain := job("c", "", 1)
	for name, c := range map[string]struct {
		records []metric.Record
		want    verdict
	}{
		"no limit":                  {[]metric.Record{plain}, verdict{"3", "", "3.00"}},
		"throttled in every period": {[]metric.Record{limited(1.3, 1000)}, verdict{"", "throttled", ">2.60"}},
		"one such run among others": {[]metric.Record{plain, limited(1.3, 1000), plain}, verdict{"", "throttled", ">2.60"}},
		"the p95 is the limit":      {[]metric.Record{limited(1.3, 100)}, verdict{"", "throttled", ">2.60"}},
		"starved by a shared quota": {[]metric.Record{limited(8, 900)}, verdict{"", "throttled", ">2.50"}},
		"throttled in bursts":       {[]metric.Record{limited(8, 100)}, verdict{"3", "cpu_limit", "3.00?"}},
		"throttled as it starts":    {[]metric.Record{limited(8, 10)}, verdict{"3", "", "3.00"}},
		"a cpuset is full":          {[]metric.Record{limited(1.25, 0)}, verdict{"3", "cpu_limit", "3.00?"}},
		"a lower bound": {
			[]metric.Record{job("c", "", 1, func(r *metric.Record) { r.Metrics.CPUComplete = metric.Of(0) })}, verdict{"3", "cpu_incomplete", "3.00?"},
		},
		"incomplete": {[]metric.Record{job("c", "", 1, func(r *metric.Record) { r.Complete = false })}, verdict{"3", "incomplete", "3.00?"}},
		"a record has no figures": {
			[]metric.Record{plain, job("c", "", 1, func(r *metric.Record) { r.Metrics = metric.LifetimeMetrics{} })}, verdict{"3", "no_figures", "3.00?"},
		},
	} {
		if got := verdictOf(t, suggestedCPU, c.records...); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMemorySuggestionSaysWhatIsKnown(t *testing.T) {
	type m = metric.LifetimeMetrics
	of := func(mebibytes int) metric.Value { return metric.Of(float64(mebibytes) * mib) }
	for name, c := range map[string]struct {
		source  metric.Origin
		metrics m
		want    verdict
	}{
		"a peak between samples": {
			metric.FromCgroup, m{MemoryPeakFootprintBytes: of(1), MemoryNeedBytes: of(300), MemoryNeedMaxBytes: of(301)}, verdict{"402653184", "", "384Mi"},
		},
		"cache could hide a peak": {
			metric.FromCgroup, m{MemoryPeakFootprintBytes: of(900), MemoryNeedBytes: of(30), MemoryNeedMaxBytes: of(900)}, verdict{"67108864", "unseen_peak", "64.0Mi?"},
		},
		"the kernel keeps no mark": {metric.FromCgroup, m{MemoryNeedBytes: of(30)}, verdict{"67108864", "unseen_peak", "64.0Mi?"}},
		"a process tree":           {metric.FromProcfs, m{MemoryPeakFootprintBytes: of(1), MemoryPeakBytes: of(300)}, verdict{"402653184", "unseen_peak", "384Mi?"}},
		"killed at its limit": {
			metric.FromCgroup, m{MemoryNeedBytes: of(256), MemoryNeedMaxBytes: of(256), MemoryLimitBytes: of(256), OOMKills: metric.Of(1)}, verdict{"402653184", "oom_killed", "384Mi?"},
		},

		"killed far below its limit": {
			metric.FromCgroup, m{MemoryNeedBytes: of(256), MemoryNeedMaxBytes: of(256), MemoryPeakBytes: of(256), MemoryLimitBytes: of(64_000), OOMKills: metric.Of(1)}, verdict{"402653184", "oom_killed", "384Mi?"},
		},

		// Records from before memory_need_bytes.
		"old, steady":    {metric.FromCgroup, m{MemoryPeakFootprintBytes: of(30), MemoryPeakBytes: of(40)}, verdict{"67108864", "", "64.0Mi"}},
		"old, a peak":    {metric.FromCgroup, m{MemoryPeakFootprintBytes: of(1), MemoryPeakBytes: of(300)}, verdict{"402653184", "may_include_cache", "384Mi?"}},
		"old, unsampled": {metric.FromCgroup, m{MemoryPeakBytes: of(300)}, verdict{"402653184", "may_include_cache", "384Mi?"}},
		"old, streams files": {
			metric.FromCgroup, m{MemoryPeakFootprintBytes: of(30), MemoryPeakBytes: of(2000), IOReadBytes: of(2000), IOWriteBytes: of(0)}, verdict{"", "cache_unknown", ">30.0Mi"},
		},
		"old, fills its limit": {
			metric.FromCgroup, m{MemoryPeakFootprintBytes: of(30), MemoryPeakBytes: of(512), MemoryLimitBytes: of(512)}, verdict{"", "cache_unknown", ">30.0Mi"},
		},
	} {
		rec := job("c", "", 1, func(r *metric.Record) { r.Source.Memory, r.Metrics = c.source, c.metrics })
		if got := verdictOf(t, suggestedMemory, rec); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

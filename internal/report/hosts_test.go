package report

import (
	"slices"
	"testing"

	"jiffymon/metric"
)

func inside(parents metric.Parents) func(*metric.Record) {
	return func(r *metric.Record) { r.Parent, r.Parents = "outer", parents }
}

func TestEachResourceCountsOnce(t *testing.T) {
	both := func(id string) metric.Parents { return metric.Parents{CPU: id, Memory: id} }
	// A job uses 1 vcore and 2 GiB for its hours.
	for name, c := range map[string]struct {
		records              []metric.Record
		vcoreHours, gibHours float64
		hosts                int
	}{
		"only memory is inside": {[]metric.Record{job("task", "", 1, inside(metric.Parents{Memory: "outer"})), job("outer", "", 5)}, 6, 2, 1},
		"only CPU is inside":    {[]metric.Record{job("task", "", 1, inside(metric.Parents{CPU: "outer"})), job("outer", "", 5)}, 1, 12, 1},
		"only I/O is inside":    {[]metric.Record{job("task", "", 1, inside(metric.Parents{IO: "outer"})), job("outer", "", 5)}, 6, 12, 0},
		"a host for each": {[]metric.Record{
			job("task", "", 1, inside(metric.Parents{CPU: "outer", Memory: "other"})), job("outer", "", 5), job("other", "", 3),
		}, 4, 12, 2},
		"three deep": {[]metric.Record{
			job("task", "", 1, inside(both("middle"))), job("middle", "", 3, inside(both("outer"))), job("outer", "", 5),
		}, 1, 2, 2},
	} {
		for range 2 {
			r := reportOf(t, Options{By: ByApp}, c.records...)
			row := groupsOf(t, r)[0]
			if row.values != r.total.values || row.values[usedCPU] != metric.Of(c.vcoreHours) || row.values[usedMemory] != metric.Of(c.gibHours) || r.hosts != c.hosts || row.missing != [figureCount]int{} {
				t.Errorf("%s: got\n%s", name, tableOf(t, r))
			}
			slices.Reverse(c.records)
		}
	}
}

func TestAHostThatEndsWithThousandsOfOthersIsFound(t *testing.T) {
	records := slices.Concat([]metric.Record{job("outer", "", 5)}, slices.Repeat([]metric.Record{job("other", "", 1)}, 10_000),
		[]metric.Record{job("task", "", 1, inside(metric.Parents{}))})
	if got := rows(t, reportOf(t, Options{By: ByContainer}, records...)); got != "other:10000 task:1" {
		t.Errorf("got %s", got)
	}
}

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

func TestWhatRunsInAPodIsPartOfIt(t *testing.T) {
	const pod = "/kubepods.slice/kubepods-pod1.slice"
	at := func(parent, cgroup string) func(*metric.Record) {
		return func(r *metric.Record) {
			r.Parent, r.Parents, r.Cgroup = parent, metric.Parents{CPU: parent, Memory: parent}, cgroup
		}
	}
	for name, records := range map[string][]metric.Record{
		"Docker in a pod": {job("b1", "", 1, at("c1", pod+"/c1/docker/b1")), job("c1", "ci", 5, at("", pod+"/c1"))},
		"a cluster in a pod": {
			job("a1", "test", 1, at("b1", pod+"/c1/docker/b1"+pod+"/a1")), job("b1", "", 2, at("c1", pod+"/c1/docker/b1")), job("c1", "ci", 5, at("", pod+"/c1")),
		},
		"a pod in Docker":    {job("c1", "ci", 5, at("d1", "/docker/d1"+pod+"/c1")), job("d1", "", 9, at("", "/docker/d1"))},
		"a pod's own cgroup": {job("c1", "ci", 5, at(pod, pod+"/c1")), job(pod, "", 9, at("", pod))},
		"a pod in a service": {job("c1", "ci", 5, at("k3s.service", "/k3s.service"+pod+"/c1")), job("k3s.service", "", 9, at("", "/k3s.service"))},
	} {
		r := reportOf(t, Options{By: ByApp}, records...)
		if rows(t, r) != "ci:1" || r.total.values[usedCPU] != metric.Of(5) || r.total.values[reservedCPU] != metric.Of(20) {
			t.Errorf("%s: got\n%s", name, tableOf(t, r))
		}
	}
}

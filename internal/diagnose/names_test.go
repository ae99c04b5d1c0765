package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

func TestAPodsNamePicksItAndAnAmbiguousOneListsTheChoices(t *testing.T) {
	s := &metric.Snapshot{Time: time.Unix(1e9, 0), IntervalSeconds: 1}
	for _, c := range [][4]string{{"1", "shop", "db-0", "main"}, {"2", "shop", "db-0", "backup"}, {"3", "test", "db-0", "main"}, {"4", "shop", "web-7d9c", "app"}} {
		s.Containers = append(s.Containers, metric.Container{
			Identity: metric.Identity{ID: c[0], Runtime: metric.Kubernetes, Queue: c[1], App: c[2], Name: c[3]},
			Metrics:  metric.ContainerMetrics{CPUSeconds: metric.Of(1)},
		})
	}
	for about, want := range map[string]struct{ ids, choices string }{
		"web-7d9c":       {"4", ""},
		"shop/db-0":      {"12", ""},
		"test/db-0/main": {"3", ""},
		"db-0":           {"123", "shop/db-0, test/db-0."},
		"test/web-7d9c":  {"", ""},
	} {
		inquiry := NewInquiry(time.Time{}, about)
		inquiry.Add(s)
		report := inquiry.Report()
		var ids, choices string
		for _, c := range report.Containers {
			ids += c.ID
		}
		if i := slices.IndexFunc(report.Notes, func(note string) bool { return strings.Contains(note, "matches several") }); i >= 0 {
			_, choices, _ = strings.Cut(report.Notes[i], "give its name: ")
		}
		if ids != want.ids || choices != want.choices {
			t.Errorf("%s: got %q and %q, want %+v", about, ids, choices, want)
		}
	}
}

func TestAnApplicationsNamePicksItsContainersAndTheirEndings(t *testing.T) {
	task := metric.Container{
		Identity: metric.Identity{ID: "task", Runtime: metric.YARN, Labels: map[string]string{metric.LabelAppName: "wordcount nightly"}},
		Metrics:  metric.ContainerMetrics{CPUSeconds: metric.Of(1)},
	}
	for _, about := range []string{"wordcount nightly", "wordcount"} {
		inquiry, at := NewInquiry(time.Time{}, about), time.Unix(1e9, 0)
		inquiry.Add(&metric.Snapshot{Time: at, IntervalSeconds: 1, Containers: []metric.Container{task}})
		inquiry.Add(&metric.Snapshot{Time: at.Add(time.Second), IntervalSeconds: 1, Ended: []metric.Ending{{ID: "task", End: at, ExitCode: metric.Of(42)}}})
		if found := inquiry.Report().Containers; len(found) != 1 || !strings.Contains(found[0].Text, "exit code 42") {
			t.Errorf("%s: got %+v", about, found)
		}
	}
}

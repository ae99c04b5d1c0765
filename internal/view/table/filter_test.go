package table

import (
	"testing"

	"jiffymon/metric"
)

func TestEachWordOfAFilterMustBeInOneNameInAnyCase(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, " \t": true, "ÉTL": true, " night  ROOT.b ": true, "night sales": false, "etlroot": false, "n.ght": false,
	} {
		if got := NewFilter(text).Matches("Nightly-étl", "root.batch"); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestAFilterMatchesWhatIsShownOfAContainerAndALongStartOfItsID(t *testing.T) {
	const hash = "0db1c2d3e4f5a6b70db1c2d3e4f5a6b70db1c2d3e4f5a6b70db1c2d3e4f5a6b7"
	pod := metric.Identity{ID: hash, Runtime: metric.Kubernetes, App: "web-7", Name: "proxy", Queue: "shop", Workload: "deployment/front"}
	unnamed := metric.Identity{ID: hash, Runtime: metric.Docker, App: "ffee"}
	task := metric.Identity{
		ID: "container_1_0007_01_000002", Runtime: metric.YARN, App: "application_1_0007", Name: "java", User: "ann",
		Labels: map[string]string{metric.LabelAppName: "Word Count"},
	}
	for _, c := range []struct {
		id   metric.Identity
		text string
		want bool
	}{
		{pod, "web-7/proxy", true},
		{pod, "SHOP front kube", true},
		{pod, "db", false},
		{pod, hash[:11], false},
		{pod, hash[:12] + " proxy", true},
		{pod, hash[1:20], false},
		{pod, hash + " other", false},
		{unnamed, "db", true}, // its row shows the start of the hash
		{unnamed, "ffe", false},
		{unnamed, "ffee", true}, // as a link from its application has it
		{task, "application_1_0007 ann count", true},
		{task, "java", false},
	} {
		if got := NewFilter(c.text).MatchesContainer(&c.id); got != c.want {
			t.Errorf("%q for %s: got %v", c.text, c.id.DisplayName(), got)
		}
	}
}

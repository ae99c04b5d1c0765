package hub

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

type findingList struct {
	Total    int
	Apps     []appFindings
	Findings []metric.Finding
}

func (r *rig) findingList(query string) (l findingList) {
	r.t.Helper()
	r.ask(http.MethodGet, "/api/v1/findings?"+query, "", &l)
	return l
}

func slowed(container, app string) metric.Finding {
	now := time.Now().UTC()
	return metric.Finding{
		Kind: metric.KindCPUContention, Container: container, Runtime: metric.YARN, App: app, Start: now, End: now, Ongoing: true,
		Text: container + " waited.", Culprits: []string{"hog"}, CulpritNames: []string{"the hog"},
	}
}

func TestFindingsAreListedOnceByApplicationAndOutliveTheirNodes(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		a, b := beat("a", 1, 1), beat("b", 1, 1)
		a.Findings, b.Findings = []metric.Finding{slowed("c1", "etl"), slowed("c2", "web")}, []metric.Finding{slowed("c3", "etl")}
		r.send(a, b)
		a.Findings[0].End, a.Findings[0].Text = time.Now(), "c1 waited longer."
		r.send(a, b)

		all, etl := r.findingList(""), r.findingList("app=etl")
		if first := etl.Findings[0]; all.Total != 3 || len(all.Apps) != 2 || etl.Total != 2 || etl.Apps[0].Nodes != 2 || etl.Apps[0].Findings[metric.KindCPUContention] != 2 ||
			first.Node != "a" || first.Text != "c1 waited longer." || first.CulpritNames[0] != "the hog" || !first.Ongoing {
			t.Errorf("got %+v, and for etl %+v", all, etl)
		}
		for query, want := range map[string]int{"node=b": 1, "kind=oom_kill": 0, "q=c2": 1, "since=2100-01-01T00:00:00Z": 0, "until=1999-01-01T00:00:00Z": 0, "limit=1": 3} {
			if got := r.findingList(query); got.Total != want {
				t.Errorf("%s: got %+v", query, got)
			}
		}
		r.wantRefusal(r.do(http.MethodGet, "/api/v1/findings?since=then", ""), malformed, "RFC 3339")

		r.pass(2 * staleAfter)
		if got := r.findingList(""); got.Findings[0].Ongoing {
			t.Errorf("once the nodes are stale: %+v", got)
		}
		r.pass(time.Hour)
		if got := r.findingList(""); got.Total != 3 || got.Findings[0].Ongoing {
			t.Errorf("after an hour: %+v", got)
		}
		r.pass(keepFindingsFor)
		if got := r.findingList(""); got.Total != 0 {
			t.Errorf("after a day: %+v", got)
		}
	})
}

func TestFindingsAreBoundedForEachNodeAndInAll(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		flood := func(node string, heartbeats int) {
			h := beat(node, 1, 1)
			for round := range heartbeats {
				h.Findings = nil
				for i := range metric.MaxHeartbeatFindings {
					h.Findings = append(h.Findings, slowed(fmt.Sprint(round, "-", i), "app"))
					h.Findings[i].Text = strings.Repeat("x", metric.MaxFindingText)
				}
				r.send(h)
			}
		}
		flood("quiet", 1)
		flood("loud", 12)
		if quiet, loud := r.findingList("node=quiet").Total, r.findingList("node=loud").Total; quiet != metric.MaxHeartbeatFindings || loud != maxNodeFindings {
			t.Errorf("the quiet node has %d, and the loud one %d", quiet, loud)
		}
		for i := range 8 {
			flood(fmt.Sprint("other", i), 8)
		}
		if bytes := r.findings.bytes; bytes > maxFindingBytes || r.findingList("node=quiet").Total > 0 || r.findingList("node=other7").Total != maxNodeFindings {
			t.Errorf("they take %d bytes, and the oldest must go first", bytes)
		}

		h := beat("hostile", 1, 1)
		h.Seq, h.Findings = 1, []metric.Finding{slowed("\x1b[2J", "app")}
		r.wantRefusal(r.post(h), invalid, "printable")
	})
}

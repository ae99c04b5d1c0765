package hub

import (
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestTheDecoderReadsWhatAnAgentSends(t *testing.T) {
	var d decoder // reused, so that anything left from the last heartbeat shows
	rapid.Check(t, func(t *rapid.T) {
		s := metrictest.Snapshot().Draw(t, "snapshot")
		s.Node.BootID, s.Node.Kernel = rapid.SampledFrom([]string{"", "b"}).Draw(t, "boot"), "6.1"
		s.Node.Windows = beat("", 12.5, 1e-9).Node.Windows[:rapid.IntRange(0, 3).Draw(t, "windows")]
		want := s.Heartbeat()
		want.AgentID, want.Seq, want.IntervalSeconds, want.AppsOmitted = "agent", 1<<63, 0.25, 7
		body := must(json.MarshalIndent(want, "", rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent")))
		got, refused := d.decode(body)
		if refused != nil {
			t.Fatalf("refused %s: %v", body, refused)
		}
		if got.Apps = append([]metric.App{}, got.Apps...); encode(got) != encode(want) {
			t.Fatalf("got  %s\nwant %s", encode(got), encode(want))
		}
	})
}

const sparseHeartbeat = `{"later":[{"a":null}],"version":1,"agent_id":"\u00e9","seq":1,"time":"2026-01-02T03:04:05Z","apps":null,
"node":{"name":"a","unavailable":{"vcores":"denied","containers":"stale","oom_kills":"later"},"metrics":{"later":"x","vcores":null,"containers":1E1}}}`

func TestAHeartbeatMayLackFiguresAndHaveNewOnes(t *testing.T) {
	h, refused := new(decoder).decode([]byte(sparseHeartbeat))
	if refused != nil {
		t.Fatal(refused)
	}
	if want := (metric.NodeMetrics{VCores: metric.Absent(metric.Denied), Containers: metric.Of(10)}); h.Node.Metrics != want || h.AgentID != "é" {
		t.Errorf("got %+v", h)
	}
}

func TestAHeartbeatMakesNoGarbageForEachApplication(t *testing.T) {
	allocations := func(apps int) float64 {
		h := metrictest.Busy(apps).Heartbeat()
		h.AgentID, h.Seq = "agent", 1
		body, d, s, seq := []byte(encode(h)), new(decoder), newStore(staleAfter, forgetAfter), uint64(0)
		return testing.AllocsPerRun(20, func() {
			h, refused := d.decode(body)
			if seq++; refused == nil {
				h.Seq = seq
				refused = s.apply(h, time.Now())
			}
			if refused != nil {
				t.Fatal(refused)
			}
		})
	}
	if few, many := allocations(1), allocations(200); many > few || few > 3 {
		t.Errorf("%v allocations with one application, and %v with 200", few, many)
	}
}

func FuzzHeartbeat(f *testing.F) {
	h := beat("a", 10, 20, running("app", "q", 1))
	h.Seq = 1
	f.Add([]byte(encode(h)))
	f.Add([]byte(sparseHeartbeat))
	f.Fuzz(func(t *testing.T, body []byte) {
		got, refused := new(decoder).decode(body)
		if refused != nil {
			return
		}
		var again metric.Heartbeat
		if err := json.Unmarshal([]byte(encode(got)), &again); err != nil || !json.Valid(body) || encode(again) != encode(got) {
			t.Fatalf("accepted as %s: %v", encode(got), err)
		}
		s := newStore(staleAfter, forgetAfter)
		if refused := s.apply(got, time.Now()); refused != nil {
			t.Fatal(refused)
		}
		if v := s.view(time.Now(), nil, nil); len(v.apps.rows) != len(got.Apps) {
			t.Fatalf("%d applications became %d", len(got.Apps), len(v.apps.rows))
		}
	})
}

package publish

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/metric"
)

// deltas adds up a metric's growth by the default rule of the Collector's
// cumulativetodelta processor, which has been running since before the node.
type deltas struct {
	last  map[string]float64 // by stream
	total map[string]float64 // by metric
}

func newDeltas() *deltas { return &deltas{map[string]float64{}, map[string]float64{}} }

func (d *deltas) receive(t tb, e *otlpEncoder, s *metric.Snapshot) {
	t.Helper()
	for _, r := range encode(t, e, s) {
		for _, m := range r.ScopeMetrics[0].Metrics {
			for _, p := range m.GetSum().GetDataPoints() {
				stream := fmt.Sprint(describe(r.Resource.Attributes), r.ScopeMetrics[0].Scope.Version, m.Name, describe(p.Attributes), p.StartTimeUnixNano)
				if last, known := d.last[stream]; known || p.StartTimeUnixNano != p.TimeUnixNano {
					d.total[m.Name] += max(0, p.GetAsDouble()-last)
				}
				d.last[stream] = p.GetAsDouble()
			}
		}
	}
}

func at(seconds int64, containers ...metric.Container) *metric.Snapshot {
	return &metric.Snapshot{Time: time.Unix(seconds, 0), Containers: containers}
}

// member returns a container of a pod. With a negative count it reports no network.
func member(id string, started int64, cpu, received int) metric.Container {
	c := metric.Container{Identity: metric.Identity{ID: id, Runtime: metric.Kubernetes, Labels: map[string]string{metric.LabelPodUID: "pod"}}}
	c.Metrics.StartTimeSeconds, c.Metrics.CPUSeconds = metric.Of(started), metric.Of(cpu)
	if received >= 0 {
		c.Metrics.Network.ReceiveBytes = metric.Of(received)
	}
	return c
}

func TestDeltasHoldEverythingOnce(t *testing.T) {
	named := func(c metric.Container) metric.Container { c.Name = "web"; return c }
	kept := func(c metric.Container) metric.Container { c.CountersStart = time.Unix(990, 0); return c }
	alone := func(c metric.Container) metric.Container { c.Labels = nil; return c }
	for name, c := range map[string]struct {
		exports       []*metric.Snapshot
		cpu, received float64
	}{
		"a pod's container restarts": {
			[]*metric.Snapshot{at(1000, member("a", 990, 1, 0)), at(1015, member("a", 990, 2, 5000)), at(1030), at(1330, member("b", 1320, 4, 5007))}, 6, 5007,
		},
		"the namespace passes to a sibling": {
			[]*metric.Snapshot{
				at(1000, member("a", 990, 0, 0), member("b", 991, 0, -1)), at(1015, member("a", 990, 0, 5000), member("b", 991, 0, -1)),
				at(1030, member("b", 991, 0, 5007)), at(1045, member("b", 991, 0, 5010)),
			}, 0, 5010,
		},
		"a pod with two namespaces": {
			[]*metric.Snapshot{
				at(1000, member("a", 990, 0, 0), member("b", 991, 0, 0)), at(1015, member("a", 990, 0, 10), member("b", 991, 0, 500)),
				at(1030, member("a", 990, 0, 20), member("b", 991, 0, 500)),
			}, 0, 520,
		},
		"a namespace that is shared outside a pod": {
			[]*metric.Snapshot{
				at(1000, alone(member("a", 990, 0, 0))), at(1015, alone(member("a", 990, 0, 5000))),
				at(1030, alone(member("b", 1020, 0, 5000))), at(1045, alone(member("b", 1020, 0, 5010))),
			}, 0, 5010,
		},
		"a name comes late": {
			[]*metric.Snapshot{at(1000, member("a", 990, 1, 0)), at(1015, member("a", 990, 8, 50)), at(1030, named(member("a", 990, 9, 60)))}, 9, 60,
		},
		"a new cgroup has the same id": {
			[]*metric.Snapshot{at(1000, member("a", 990, 3, -1)), at(1015, member("a", 1005, 4, -1)), at(1030, member("a", 1020, 1, -1))}, 8, 0,
		},
		"a kept cgroup runs again": {
			[]*metric.Snapshot{at(1000, member("a", 990, 3, -1)), at(1015), at(1030, kept(member("a", 1020, 4, -1))), at(2000), at(2015, kept(member("a", 2010, 6, -1)))}, 6, 0,
		},
		"a counter is set back": {
			[]*metric.Snapshot{at(1000, member("a", 990, 30, -1)), at(1015, member("a", 990, 20, -1)), at(1030, member("a", 990, 21, -1))}, 31, 0,
		},
	} {
		e, d := encoderOf(t), newDeltas()
		for _, s := range c.exports {
			d.receive(t, e, s)
		}
		if cpu, received := d.total["container.cpu.time"], d.total["container.network.io"]; cpu != c.cpu || received != c.received {
			t.Errorf("%s: the deltas hold %v s and %v bytes, want %v and %v", name, cpu, received, c.cpu, c.received)
		}
	}
}

func TestDeltasRepeatNothingWhenTheAgentRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		kept, damaged bool
		cpu, received float64
	}{
		"with a state directory": {true, false, 40, 300},
		// What grew between the two agents' exports is left out.
		"with a damaged file": {true, true, 30, 200},
		"without":             {false, false, 30, 200},
	} {
		for _, names := range [][]string{{"", "web", "web", "web"}, {"", "web", "", "web"}, {"web", "web", "", "web"}, {"web", "web", "web", "web"}} {
			var e *otlpEncoder
			d, file := newDeltas(), sumsFile{log: slog.New(slog.DiscardHandler)}
			if c.kept {
				file.dir = t.TempDir()
			}
			for i, containerName := range names {
				now := int64(1000 + 15*i)
				if i == 2 && c.damaged {
					if err := os.WriteFile(filepath.Join(file.dir, sumsFileName), []byte("x"), 0o600); err != nil {
						t.Fatal(err)
					}
				}
				if i%2 == 0 {
					e = encoderOf(t)
					e.sums = newSumStore(time.Unix(now-12, 0))
					file.load(e.sums)
				}
				s := at(now, member("a", 990, 10*(i+1), 100*i))
				s.Containers[0].Name = containerName
				d.receive(t, e, s)
				file.save(e.sums)
			}
			if cpu, received := d.total["container.cpu.time"], d.total["container.network.io"]; cpu != c.cpu || received != c.received {
				t.Errorf("%s, named %q: the deltas hold %v s and %v bytes, want %v and %v", name, names, cpu, received, c.cpu, c.received)
			}
		}
	}
}

func TestDeltasOfAPodFollowItsNamespace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e, d := encoderOf(t, "network_receive_bytes"), newDeltas()
		d.receive(t, e, at(1000, member("first", 0, 0, 0)))
		received, sent := 0, 0
		for i := range int64(rapid.IntRange(1, 12).Draw(t, "exports")) {
			received += rapid.IntRange(0, 1000).Draw(t, "traffic")
			s := at(1015 + 15*i)
			if id := rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "owner"); id != "" {
				s.Containers, sent = append(s.Containers, member(id, 1010+15*i, 0, received)), received
				s.Containers[0].Name = rapid.SampledFrom([]string{"", "web"}).Draw(t, "name")
			}
			if d.receive(t, e, s); d.total["container.network.io"] != float64(sent) {
				t.Fatalf("the deltas hold %v of %d bytes", d.total, sent)
			}
		}
	})
}

func TestAnUnknownStartIsSaidAgainUntilItArrives(t *testing.T) {
	e, d := encoderOf(t), newDeltas()
	encode(t, e, at(1000, member("a", 990, 1, 5000)))
	e.markLost()
	d.receive(t, e, at(1015, member("a", 990, 2, 5001)))
	d.receive(t, e, at(1030, member("a", 990, 3, 5003)))
	if d.total["container.network.io"] != 2 || d.total["container.cpu.time"] != 3 {
		t.Errorf("the deltas hold %v", d.total)
	}
}

func TestNodeCountersStartAtBootOrWithTheAgent(t *testing.T) {
	s := at(1000)
	s.Node.Metrics.CPUSeconds, s.Node.Metrics.FinishedContainers = metric.Of(50), metric.Of(1)
	got := map[string]uint64{}
	for _, m := range encode(t, encoderOf(t, "cpu_seconds", "finished_containers"), s)[0].ScopeMetrics[0].Metrics {
		got[m.Name] = pointsOf(m)[0].StartTimeUnixNano / 1e9
	}
	if got["jiffymon.node.cpu_seconds"] != 100 || got["jiffymon.node.finished_containers"] != 900 {
		t.Errorf("the starts are %v", got)
	}
}

func TestEndedContainersAreForgotten(t *testing.T) {
	e, s := encoderOf(t, "cpu_seconds"), at(1000)
	for i := range maxEnded + 10 {
		s.Containers = append(s.Containers, member(fmt.Sprint(i), 990, 1, -1))
	}
	encode(t, e, s)
	if encode(t, e, at(1015)); len(e.sums.ByOwner) != maxEnded {
		t.Errorf("%d are remembered", len(e.sums.ByOwner))
	}
	if encode(t, e, at(2000)); len(e.sums.ByOwner) != 0 {
		t.Errorf("%d are remembered for ever", len(e.sums.ByOwner))
	}
}

package usage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

const gib = 1 << 30

var quiet = slog.New(slog.DiscardHandler)

// A service has reserved 2 cores and 4 GiB since it started, and uses half a core and 1 GiB.
type service struct {
	metric.Identity
	start time.Time
	need  float64 // its highest so far
	kills int
}

func (s *service) record() metric.Record {
	seconds := metric.Of(time.Since(s.start).Seconds())
	cpu := seconds.Div(metric.Of(2))
	return metric.Record{Instance: s.ID, Identity: s.Identity, Start: s.start, End: time.Now(), Complete: true, Metrics: metric.LifetimeMetrics{
		DurationSeconds: seconds, CPUSeconds: cpu, CPUVCoreSeconds: cpu, CPUP95Percent: metric.Of(50), CPUPeakPercent: metric.Of(50), OOMKills: metric.Of(s.kills),
		MemoryMeanBytes: metric.Of(gib), MemoryByteSeconds: seconds.Mul(metric.Of(gib)), MemoryNeedBytes: metric.Of(max(gib, s.need)),
		AllocatedVCores: metric.Of(2), AllocatedMemoryBytes: metric.Of(4.0 * gib),
	}}
}

// A node runs a recorder on a fake clock, with a tick a minute.
type node struct {
	*Recorder
	services  []*service
	snapshots chan *metric.Snapshot
}

func startNode(t *testing.T, dir string, services ...*service) *node {
	r, err := NewRecorder(dir, quiet)
	if err != nil {
		t.Fatal(err)
	}
	n := &node{r, services, make(chan *metric.Snapshot)}
	go r.Run(n, n.snapshots)
	n.tick(gib)
	return n
}

func (n *node) Running(context.Context) (records []metric.Record, _ error) {
	for _, s := range n.services {
		records = append(records, s.record())
	}
	return records, nil
}

func (n *node) tick(need float64) {
	s := &metric.Snapshot{Time: time.Now()}
	for _, service := range n.services {
		service.need = max(service.need, need)
		s.Containers = append(s.Containers, metric.Container{Identity: service.Identity, MemoryNeed: metric.Of(need),
			Metrics: metric.ContainerMetrics{CPUPerCorePercent: metric.Of(50), MemoryFootprintBytes: metric.Of(gib), OOMKills: metric.Of(service.kills)}})
	}
	n.snapshots <- s
	synctest.Wait()
}

func (n *node) run(d time.Duration) {
	for range d / time.Minute {
		time.Sleep(time.Minute)
		n.tick(gib)
	}
}

func (n *node) stop() {
	close(n.snapshots)
	<-n.Done()
	n.Close()
}

func noRecords(func(*metric.Record) error) error { return nil }

// days returns a line for each entry: its workload, hours, vcore-hours and GiB-hours used, peak in GiB, and containers that ended.
func days(t *testing.T, source Source, q Query) (lines []string) {
	t.Helper()
	_, err := source(q, func(e *Entry) error {
		in := func(f Figure, unit float64) metric.Value {
			return e.Figures[f].Div(metric.Of(unit)).Mul(metric.Of(1000)).Add(metric.Of(0.5)).Floor().Div(metric.Of(1000))
		}
		lines = append(lines, fmt.Sprint(e.Workload, " ", in(Seconds, 3600), in(UsedCPU, 3600), in(UsedMemory, 3600.0*gib), in(PeakMemory, gib), e.Count(Ended)))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func web(start time.Time) *service {
	return &service{Identity: metric.Identity{ID: "c", Runtime: metric.Docker, Workload: "web"}, start: start}
}

// The fake clock starts at midnight.
func TestEachMomentCountsOnceOnItsDayAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, s := t.TempDir(), web(time.Now().Add(-1000*time.Hour))
		s.need = 3 * gib // long ago
		n := startNode(t, dir, s)
		n.run(30 * time.Hour)
		n.tick(2 * gib) // a peak between samples, below the old one
		n.stop()
		time.Sleep(2 * time.Hour)
		n = startNode(t, dir, s)
		n.run(20 * time.Hour)
		n.Finished(new(s.record()))
		n.services = nil
		n.stop()
		want := []string{"web 24 12 24 1 0", "web 22 11 22 2 0", "web 4 2 4 1 1"}
		if got := days(t, OfNode(InDir(dir, quiet), noRecords), Query{}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func sumOf(t *testing.T, n *node) (sum Summary) {
	t.Helper()
	if _, err := OfNode(n.Batches, noRecords)(Query{}, func(e *Entry) error { sum.Add(&e.Summary); return nil }); err != nil {
		t.Fatal(err)
	}
	return sum
}

func TestAKillOrANewPeakShowsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := web(time.Now())
		n := startNode(t, "", s)
		defer n.stop()
		n.run(61 * time.Minute)
		if n.tick(2 * gib); sumOf(t, n).Figures[PeakMemory] != metric.Of(2.0*gib) {
			t.Errorf("after a peak: %+v", sumOf(t, n))
		}
		s.kills++
		if n.tick(gib); sumOf(t, n).Figures[Kills] != metric.Of(1) {
			t.Errorf("after a kill: %+v", sumOf(t, n))
		}
	})
}

func TestAKillWhileNoAgentRanCountsForTheSizeAndAddsNoUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, hasEnded := range []bool{true, false} {
			s := web(time.Now())
			s.need, s.kills = 3*gib, 1
			time.Sleep(time.Hour)
			last := s.record()
			time.Sleep(time.Hour)
			var n *node
			if hasEnded {
				n = startNode(t, "")
				n.Finished(&last)
			} else {
				n = startNode(t, "", s)
			}
			n.run(time.Minute)
			if sum := sumOf(t, n); sum.Figures[KilledAt] != metric.Of(3.0*gib) || Exceeds(sum.Figures[Seconds], metric.Of(60)) || sum.Lacks(UsedCPU) != hasEnded {
				t.Errorf("ended %v: %+v", hasEnded, sum)
			}
			n.stop()
		}
	})
}

func TestAHostIsLeftOutForTheContainersInsideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, guest := web(time.Now()), web(time.Now())
		guest.ID, guest.Workload, guest.Parent, guest.Parents = "g", "guest", "c", metric.Parents{CPU: "c", Memory: "c"}
		n := startNode(t, "", host, guest)
		n.run(time.Hour)
		n.stop()
		if got := days(t, OfNode(n.Batches, noRecords), Query{}); fmt.Sprint(got) != "[guest 1 0.5 1 1 0]" {
			t.Errorf("got %q", got)
		}
	})
}

func TestRecordsStandInOnlyForTheTimeBeforeTheBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(2 * time.Hour)
		records := []metric.Record{web(time.Now().Add(-time.Hour)).record()}
		time.Sleep(time.Hour)
		s := web(time.Now())
		n := startNode(t, "", s)
		n.run(2 * time.Hour)
		records = append(records, s.record())
		n.Finished(&records[1])
		n.services = nil
		n.stop()
		source := OfNode(n.Batches, func(visit func(*metric.Record) error) error {
			return errors.Join(visit(&records[0]), visit(&records[1]))
		})
		if got := days(t, source, Query{}); fmt.Sprint(got) != "[web 3 1.5 3 1 2]" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnUploadFollowsAHubsPositionOrStartsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, dir := range []string{"", t.TempDir()} {
			n := startNode(t, dir, web(time.Now()))
			n.run(time.Hour)
			after := func(position string) (u Upload) {
				if body, err := n.Upload("n1", position); err != nil || body != nil && json.Unmarshal(body, &u) != nil {
					t.Fatal(err)
				}
				return u
			}
			all := after("0/").Batches
			if len(all) < 4 || !reflect.DeepEqual(after(all[1].String()).Batches, all[2:]) || after(all[len(all)-1].String()).Batches != nil ||
				len(after("2/another run").Batches) != len(all) || len(after("99/"+all[0].Run).Batches) != len(all) {
				t.Errorf("with the directory %q, got %+v", dir, all)
			}
			n.stop()
		}
	})
}

func randomSummary() *rapid.Generator[Summary] {
	return rapid.Custom(func(t *rapid.T) Summary {
		s := web(time.Now())
		rec := s.record()
		rec.Instance, rec.End = fmt.Sprint(rapid.IntRange(0, 40).Draw(t, "run")), time.Unix(rapid.Int64Range(0, 1<<31).Draw(t, "end"), 0)
		for def := range metric.LifetimeCatalogue().All() {
			// Small whole numbers add up exactly in any order.
			def.Set(&rec.Metrics, rapid.SampledFrom([]metric.Value{{}, metric.Of(0), metric.Of(100), metric.Of(400)}).Draw(t, def.Key))
		}
		rec.Metrics.AllocatedVCores, rec.Metrics.AllocatedMemoryBytes = metric.Of(rec.End.Unix()), metric.Value{}
		rec.Metrics.CPULimitCores, rec.Metrics.MemoryLimitBytes = metric.Value{}, metric.Value{}
		summary := Of(&rec)
		summary.describe(&rec)
		return summary
	})
}

func TestSummariesMergeInAnyOrderAndSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(randomSummary(), 1, 40).Draw(t, "parts")
		var inOrder, left, right Summary
		for i := range parts {
			inOrder.Add(&parts[i])
		}
		for i, part := range rapid.Permutation(parts).Draw(t, "order") {
			[]*Summary{&left, &right}[i%2].Add(&part)
		}
		decoded, err := ParseSummary(right.Append(nil))
		if left.Add(&decoded); err != nil || !bytes.Equal(left.Append(nil), inOrder.Append(nil)) {
			t.Errorf("got %+v (%v), want %+v", left, err, inOrder)
		}
	})
}

func TestAStreamThatIsCutShortIsAnError(t *testing.T) {
	var book Book
	for i := range 2000 {
		_ = book.Add(&Entry{Key: Key{Workload: fmt.Sprint(i)}, Summary: Of(new(web(time.Now()).record()))})
	}
	var whole bytes.Buffer
	_ = Write(&whole, func(_ Query, visit func(*Entry) error) (Coverage, error) { return Coverage{Nodes: 7}, book.Each(visit) }, Query{})
	firstLine, _, _ := strings.Cut(whole.String(), "\n")
	for text, want := range map[string]string{whole.String(): "2000 7 <nil>", firstLine + "\n": "cut short", "<html>": "not that of", `{"version":2}`: "version 2"} {
		entries := 0
		c, err := Read(strings.NewReader(text), func(*Entry) error { entries++; return nil })
		if got := fmt.Sprint(entries, c.Nodes, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzEntries(f *testing.F) {
	rec := web(time.Now()).record()
	e := &Entry{Key: KeyOf(&rec.Identity), Summary: Of(&rec)}
	e.describe(&rec)
	f.Add(e.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = ParseEntries(data, func(e *Entry) error {
			var sum Summary
			sum.Add(&e.Summary)
			sum.Add(&e.Summary)
			if count, _ := sum.Samples.Total(); math.IsNaN(count) || !metric.Printable(e.Workload) {
				t.Errorf("got %+v", e)
			}
			if _, err := ParseSummary(sum.Append(nil)); err != nil {
				t.Errorf("a hub could not read what it made of %+v: %v", e, err)
			}
			return nil
		})
	})
}

package top

import (
	"context"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/metric"
)

const mebibyte = 1 << 20

// writing returns a tick of a container that writes 1 MiB a second, as an agent reads it.
func writing(seq uint64, interval time.Duration) *metric.Snapshot {
	s := pods()
	s.Seq, s.IntervalSeconds, s.Time = seq, interval.Seconds(), s.Time.Add(time.Duration(seq)*interval)
	for !(&collect.Tick{Seq: seq, Interval: interval}).Turn(collect.SlowPace, 0) {
		seq--
	}
	s.Containers[0].Metrics.IOWriteBytes = metric.Of(mebibyte * (time.Duration(seq) * interval).Seconds())
	return s
}

func (l *counterLog) writeRate(s *metric.Snapshot) metric.Value {
	return l.add(s).inPlaceOfCounters(&s.Containers[0]).IOWriteBytes
}

func TestASteadyRateIsSteadyThoughItsCounterMovesInSteps(t *testing.T) {
	for _, interval := range []time.Duration{250 * time.Millisecond, time.Second, 2 * time.Second, time.Minute} {
		for _, stride := range []uint64{1, 3} { // a hub passes on only some snapshots
			var log counterLog
			for i := range uint64(200) {
				got := log.writeRate(writing(100+i*stride, interval))
				if warming := got == metric.Absent(metric.WarmingUp); got != metric.Of(mebibyte) && (!warming || i > 20) || i == 0 && !warming {
					t.Fatalf("snapshot %d, of every %d at %v: got %v", i, stride, interval, got)
				}
			}
			if len(log) > 2+int(longestWindow/interval) {
				t.Errorf("at %v it keeps %d samples", interval, len(log))
			}
		}
	}
}

func TestAFirstReadingThatIsOutOfTurnStartsNoRate(t *testing.T) {
	for _, first := range []uint64{1, 100} { // the agent's start, and the container's
		for slot := range uint64(5) {
			var log counterLog
			var got metric.Value
			for seq, read := first, first; seq < first+12; seq++ {
				if (&collect.Tick{Seq: seq, Interval: time.Second}).Turn(collect.SlowPace, slot) {
					read = seq
				}
				s := writing(seq, time.Second)
				m := &s.Containers[0].Metrics
				if m.IOWriteBytes = metric.Of(mebibyte * read); first > 1 {
					m.StartTimeSeconds = metric.Of(writing(first, time.Second).Time.Unix())
				}
				if got = log.writeRate(s); got.Available() && got != metric.Of(mebibyte) {
					t.Errorf("slot %d from tick %d: %v at tick %d", slot, first, got, seq)
				}
			}
			if !got.Available() {
				t.Errorf("slot %d from tick %d has no rate", slot, first)
			}
		}
	}
}

func TestNoRateIsTakenAcrossARestartOrWithoutBothCounters(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*metric.Snapshot)
		want   metric.Reason
	}{
		"the counter fell":     {func(s *metric.Snapshot) { s.Containers[0].Metrics.IOWriteBytes = metric.Of(1) }, metric.Reset},
		"it started again":     {func(s *metric.Snapshot) { s.Containers[0].Metrics.StartTimeSeconds = metric.Of(2) }, metric.Reset},
		"it cannot be read":    {func(s *metric.Snapshot) { s.Containers[0].Metrics.IOWriteBytes = metric.Absent(metric.Denied) }, metric.Denied},
		"it is new":            {func(s *metric.Snapshot) { s.Containers[0].ID = "new" }, metric.WarmingUp},
		"the agent was paused": {func(s *metric.Snapshot) { s.Time = s.Time.Add(time.Hour) }, metric.WarmingUp},
		"the agent restarted":  {func(s *metric.Snapshot) { s.Seq = 5 }, metric.WarmingUp},
	} {
		var log counterLog
		log.add(writing(10, time.Second))
		s := writing(15, time.Second)
		c.change(s)
		if got := log.writeRate(s); got != metric.Absent(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// writingPast has a snapshot of [writing] for each second.
type writingPast struct{ Past }

func (writingPast) Snapshot(_ context.Context, at time.Time, _ bool) (*metric.Snapshot, error) {
	return writing(uint64(at.Sub(pods().Time)/time.Second), time.Second), nil
}

func TestAPlainTableThatIsSortedByARateHasIt(t *testing.T) {
	snapshots := make(chan *metric.Snapshot, 10)
	for seq := range uint64(cap(snapshots)) {
		snapshots <- writing(seq+1, time.Second)
	}
	for _, feed := range []Feed{&Local{Snapshots: snapshots}, &Replay{Past: writingPast{}, Start: pods().Time.Add(time.Hour)}} {
		var out strings.Builder
		if err := Write(t.Context(), &out, feed, Options{Sort: "write/s"}); err != nil {
			t.Fatal(err)
		}
		wantAll(t, strings.Join(strings.Fields(out.String()), " "), "OOM WRITE/s checkout", "1.0Gi - 0 1.0Mi checkout", "1.0Gi - 0 0B")
	}
}

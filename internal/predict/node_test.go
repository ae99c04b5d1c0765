package predict

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"jiffymon/metric"
)

const gib = 1 << 30

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A machine has 32 cores and 128 GiB, a daily rhythm, noise, and a job at three each night.
type machine struct {
	*Node
	random   *rand.Rand
	now      time.Time
	reserved float64 // GiB
}

func newMachine(risk float64) *machine {
	return &machine{NewNode(risk), rand.New(rand.NewPCG(1, 6)), epoch, 100}
}

// run has a tick a minute, and returns each one's figures.
func (m *machine) run(d time.Duration) (ticks []metric.NodeMetrics) {
	for end := m.now.Add(d); m.now.Before(end); m.now = m.now.Add(time.Minute) {
		load := (3 + math.Sin(float64(m.now.Unix())/86400*2*math.Pi)) * math.Exp(0.05*m.random.NormFloat64())
		if m.now.Hour() == 3 {
			load += 4
		}
		f := metric.NodeMetrics{
			CPULogicalCores: metric.Of(32), CPUPerCorePercent: metric.Of(200 * load), CPUReservedCores: metric.Of(40),
			MemoryTotalBytes: metric.Of(128.0 * gib), MemoryUsedBytes: metric.Of(10 * load * gib), MemoryReservedBytes: metric.Of(m.reserved * gib),
		}
		m.Add(m.now, &f)
		ticks = append(ticks, f)
	}
	return ticks
}

func number(v metric.Value) float64 {
	f, _ := v.Float()
	return f
}

const day = 24 * time.Hour

func TestTheStatedRiskComesTrueAndIsPublished(t *testing.T) {
	for _, risk := range []float64{0.02, 0.1} {
		m := newMachine(risk)
		m.run(14 * day)
		ticks := m.run(14 * day)
		var exceeded, lastWeek, predictions, sum float64
		for i := 0; i+60 <= len(ticks); i += 5 {
			predicted, peak := number(ticks[i].MemoryPredictedPeakBytes), 0.0
			for _, later := range ticks[i : i+60] {
				peak = max(peak, number(later.MemoryUsedBytes))
			}
			// A prediction that the first minute exceeds is raised to that use at once, and so may equal the peak.
			if predictions, sum = predictions+1, sum+predicted; peak >= predicted {
				if exceeded++; i >= len(ticks)/2 {
					lastWeek++
				}
			}
		}
		// A prediction that ignored the hour of the day would have to be above the job's 80 GiB.
		if times := exceeded / predictions / risk; times > 1.4 || times < 0.5 || sum/predictions > 50*gib {
			t.Errorf("at %v: exceeded %.2f times that, with a mean of %.0f GiB", risk, times, sum/predictions/gib)
		}
		last := ticks[len(ticks)-1]
		if got, want := number(last.MemoryPredictionExceededPercent), 100*lastWeek/(predictions/2); !(math.Abs(got-want) < 0.2) {
			t.Errorf("it publishes %v%%, and it was %v%%", got, want)
		}
		if last.CPUReclaimableCores != metric.Of(32).Sub(last.CPUPredictedPeakCores) || last.MemoryReclaimableBytes != metric.Of(100.0*gib).Sub(last.MemoryPredictedPeakBytes) {
			t.Errorf("got %+v", last)
		}
	}
}

func TestAWeeklyJobIsExpectedMostOnItsOwnDay(t *testing.T) {
	var s series
	var beforeNoon []float64 // by day
	for i := range 15 * slotsPerDay {
		use := 10.0
		if i%slotsPerWeek == slotsPerDay/2 {
			use = 30
		}
		if s.add(use, 100); i%slotsPerDay == slotsPerDay/2-1 {
			beforeNoon = append(beforeNoon, s.predict(0.05))
		}
	}
	if own, other := beforeNoon[14], beforeNoon[13]; !(own > other+5) {
		t.Errorf("%v before the job, and %v a day earlier", own, other)
	}
}

func TestNothingIsPredictedFromLessThanADay(t *testing.T) {
	m, warming := newMachine(0.01), metric.Absent(metric.WarmingUp)
	for _, f := range m.run(22 * time.Hour) {
		if f.MemoryPredictedPeakBytes != warming || f.CPUReclaimableCores != warming || f.CPUPredictionExceededPercent != warming {
			t.Fatalf("got %+v", f)
		}
	}
	if m.run(2 * time.Hour); !m.run(time.Minute)[0].CPUPredictedPeakCores.Available() {
		t.Error("no prediction after a day")
	}
}

func TestANewReservationIsNotReclaimableForAnHour(t *testing.T) {
	m := newMachine(0.01)
	m.run(16*day + 12*time.Hour)
	m.reserved = 120
	ticks := m.run(70 * time.Minute)
	for minute, want := range map[int]float64{0: 100, 55: 100, 69: 120} {
		if f := ticks[minute]; math.Round(number(f.MemoryReclaimableBytes.Add(f.MemoryPredictedPeakBytes))/gib) != want {
			t.Errorf("after %d minutes: %v of %v", minute, f.MemoryReclaimableBytes, f.MemoryPredictedPeakBytes)
		}
	}
}

func TestThePastOutlastsARestartButNoPredictionOutlastsAGap(t *testing.T) {
	m := newMachine(0.01)
	m.run(3*day + time.Minute)
	data, err := m.Save()
	restarted := newMachine(0.01)
	if err = errors.Join(err, restarted.Load(data)); err != nil {
		t.Fatal(err)
	}
	restarted.now, restarted.random, m.random = m.now, rand.New(rand.NewPCG(2, 2)), rand.New(rand.NewPCG(2, 2))
	if got, want := restarted.run(day), m.run(day); got[len(got)-1].MemoryPredictedPeakBytes.Div(metric.Of(gib)).Floor() != want[len(want)-1].MemoryPredictedPeakBytes.Div(metric.Of(gib)).Floor() ||
		!got[0].MemoryPredictedPeakBytes.Available() {
		t.Errorf("got %+v, want %+v", got[len(got)-1], want[len(want)-1])
	}
	m.now = m.now.Add(6 * time.Hour)
	if ticks := m.run(6 * time.Minute); ticks[0].MemoryPredictedPeakBytes.Available() || !ticks[5].MemoryPredictedPeakBytes.Available() {
		t.Errorf("after a gap: %v, and then %v", ticks[0].MemoryPredictedPeakBytes, ticks[5].MemoryPredictedPeakBytes)
	}
	if err := NewNode(0.01).Load([]byte(`{"version":2,"slots":"new"}`)); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
}

package lifecycle

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

var (
	epoch     = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	testAgent = Agent{BootID: "boot", Since: epoch, Interval: time.Second}
)

// cgroupAt is a reading, so many seconds after the agent's start, of a cgroup
// that was created after one.
func cgroupAt(event Event, second float64, cpu time.Duration) *Observation {
	return &Observation{
		Event: event, ID: "c", At: epoch.Add(time.Duration(second * float64(time.Second))), Born: epoch.Add(time.Second),
		Anchor: Anchor{Inode: 7}, CPU: metric.CountOf(uint64(cpu)), Source: metric.FromCgroup,
		Figures: metric.LifetimeMetrics{CPUSeconds: metric.Of(cpu.Seconds())},
	}
}

func after(observations ...*Observation) (s State, e Effects) {
	for _, o := range observations {
		s, e = testAgent.Step(s, o)
	}
	return s, e
}

// The table in the manual is what Step does, over observations of every kind.
func TestManualHasTheTableOfTransitions(t *testing.T) {
	busy, emptied := cgroupAt(Busy, 2, time.Second), cgroupAt(Empty, 3, time.Second)
	vanished, stopping := cgroupAt(Vanished, 3, 0), cgroupAt(Stopping, 3, 0)
	histories := [][]*Observation{
		New: nil, Waiting: {cgroupAt(Empty, 2, 0)}, Running: {busy}, Emptied: {busy, emptied}, Ended: {busy, vanished},
		Idle: {busy, emptied, stopping}, Gone: {busy, vanished, stopping},
	}
	events := []Event{Found, Busy, Empty, Unreadable, Exited, Vanished, Final, Relaunched, Timer}
	var table strings.Builder
	table.WriteString("| |")
	for _, event := range events {
		fmt.Fprintf(&table, " %v |", event)
	}
	table.WriteString("\n|" + strings.Repeat("---|", len(events)+1) + "\n")
	for phase, history := range histories {
		from, _ := after(history...)
		if from.Phase != Phase(phase) {
			t.Fatalf("the history of %v leads to %v", Phase(phase), from.Phase)
		}
		fmt.Fprintf(&table, "| **%v** |", from.Phase)
		for _, event := range events {
			table.WriteString(strings.TrimRight(" "+strings.Join(outcomes(from, event), ", "), " ") + " |")
		}
		table.WriteString("\n")
	}
	manual, err := os.ReadFile("../../docs/development.md")
	if err != nil || !strings.Contains(string(manual), table.String()) {
		t.Errorf("docs/development.md (%v) lacks this table:\n%s", err, &table)
	}
}

// outcomes returns the other phases that an event can lead to. A star marks a record.
func outcomes(from State, event Event) (all []string) {
	for variant := range 32 {
		has := func(bit int) bool { return variant>>bit&1 == 1 }
		o := cgroupAt(event, 4, time.Duration(variant&1)*time.Minute)
		o.SeenCreated, o.Waits.Withdrawn, o.Waits.Lookups = has(1), has(2), has(3)
		if has(4) {
			o.Baseline, o.Emptied = &Baseline{}, o.At
		}
		to, effects := testAgent.Step(from, o)
		if text := to.Phase.String(); effects.Has(Record) {
			all = append(all, text+`\*`)
		} else if to.Phase != from.Phase {
			all = append(all, text)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestFinalTotalsCompleteARunThatWasNeverSeenEmpty(t *testing.T) {
	final := cgroupAt(Final, 60, 5*time.Second)
	final.Exact, final.Emptied = true, final.At
	for name, c := range map[string]struct {
		before []*Observation
		cpu    float64
	}{
		"never read":       {nil, 5},
		"last seen busy":   {[]*Observation{cgroupAt(Busy, 2, time.Second)}, 5},
		"seen removed":     {[]*Observation{cgroupAt(Busy, 2, time.Second), cgroupAt(Vanished, 3, 0)}, 5},
		"after an old run": {[]*Observation{cgroupAt(Busy, 2, time.Second), cgroupAt(Empty, 3, 2*time.Second), cgroupAt(Timer, 4, 0)}, 3},
	} {
		s, _ := after(append(c.before, final)...)
		if rec := s.Run.Record(); s.Phase != Ended || !rec.Complete || !rec.End.Equal(final.At) || rec.Metrics.CPUSeconds != metric.Of(c.cpu) {
			t.Errorf("%s: %v with %+v", name, s.Phase, rec)
		}
	}
}

func TestRunThatGoesOnAfterAnEmptyMomentIsNotComplete(t *testing.T) {
	s, _ := after(cgroupAt(Busy, 2, time.Second), cgroupAt(Empty, 3, time.Second), cgroupAt(Busy, 3.01, 2*time.Second))
	if rec := s.Run.Record(); s.Phase != Running || rec.Complete {
		t.Errorf("%v with %+v", s.Phase, rec)
	}
}

// Stored records hold these names, and the next agent finds a cgroup's runs by them.
func TestNamesAreThoseOfTheFirstRelease(t *testing.T) {
	if got := testAgent.name("c", Anchor{RootPID: 100, RootStart: 5}); got != "023523fa3b1404b9" {
		t.Errorf("got %s", got)
	}
}

func TestCgroupThatIsRemovedDuringItsFirstReadGetsARecord(t *testing.T) {
	undated := cgroupAt(Empty, 2, time.Millisecond)
	undated.SeenCreated, undated.Born = true, time.Time{}
	if s, _ := after(undated, cgroupAt(Final, 3, time.Millisecond)); s.Phase != Ended || s.Run.Record().Metrics.CPUSeconds != metric.Of(0.001) {
		t.Errorf("got %+v", s)
	}
}

package advise

import (
	"maps"
	"slices"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file makes workloads of the summaries of agents and hubs.

const (
	// maxSample is ample for a risk of 0.1%, and takes some 30 MiB.
	maxSample = 2000
	// maxPastRuns is more than a forecast and its trials go back.
	maxPastRuns = 60
	// latestDays is for how many of a workload's days a kill or throttling counts.
	latestDays = 3
)

// PastOf returns what a source shows of some time.
func PastOf(source usage.Source, q usage.Query) Past {
	return Past{sample: maxSample, each: func(forAdvice bool, visit func(*workload)) (Span, error) {
		span := Span{Unnamed: map[metric.Runtime]float64{}}
		var key usage.Key // the one with the latest entry
		var latest int64
		days := map[int]*usage.Summary{}
		flush := func() {
			if len(days) > 0 {
				visit(workloadOf(key, days, forAdvice))
				clear(days)
			}
			latest = 0
		}
		coverage, err := source(q, func(e *usage.Entry) error {
			if last := time.Unix(e.Last, 0).UTC(); last.After(span.End) {
				span.End = last
			}
			if e.Workload != key.Workload || e.Runtime != key.Runtime {
				flush()
			}
			if e.Last >= latest {
				key, latest = e.Key, e.Last
			}
			switch {
			case e.Workload == "":
				seconds, _ := e.Figures[usage.Seconds].Or(metric.Of(0)).Float()
				span.Unnamed[e.Runtime] += seconds / 3600
			case days[e.Day] == nil:
				days[e.Day] = &e.Summary
			default:
				days[e.Day].Add(&e.Summary)
			}
			return nil
		})
		flush()
		span.Missing = coverage.Missing
		return span, err
	}}
}

func workloadOf(key usage.Key, days map[int]*usage.Summary, forAdvice bool) *workload {
	w := &workload{name: key.Workload, runtime: key.Runtime, queue: key.Queue, basis: PerDay, all: new(usage.Summary), latest: new(usage.Summary)}
	numbers := slices.Sorted(maps.Keys(days))
	var runs []usage.Run
	hasAllRuns := true
	for i, day := range numbers {
		s := days[day]
		w.addDay(day, s)
		runs, hasAllRuns = usage.MergeRuns(runs[max(0, len(runs)-maxPastRuns):], s.Runs), hasAllRuns && s.Count(usage.UnlistedRuns) == 0
		s.Runs = nil
		if i >= len(numbers)-latestDays {
			w.latest.Add(s)
		}
		s.Samples = nil
		w.all.Add(s)
	}
	last := numbers[len(numbers)-1]
	isJob := w.all.OfRuns()
	next := last + 1
	for r := range w.series {
		if isJob {
			w.series[r].endAt(last)
		} else if forAdvice && w.all.Last-usage.StartOf(last).Unix() < wholeDay {
			w.series[r], next = w.series[r].foldDay(last), last
		}
	}
	for r := 0; forAdvice && r < int(resources); r++ {
		w.series[r].shift(next)
	}
	if isJob && hasAllRuns && len(runs) > 0 {
		w.setRuns(runs)
	}
	return w
}

func (w *workload) addDay(day int, s *usage.Summary) {
	f := &s.Figures
	if count, sum := s.Samples.Total(); count > 0 {
		peak, _ := f[usage.PeakCPU].Or(metric.Of(sum / count)).Float()
		w.series[cpu] = append(w.series[cpu], period{day, day, count, sum, peak, f[usage.CPURequest], s.Last, s.Samples})
	}
	// A container that was killed needed at least what it had.
	if peak, ok := f[usage.PeakMemory].Max(f[usage.KilledAt]).Or(f[usage.PeakMemory]).Or(f[usage.KilledAt]).Float(); ok {
		mean, _ := f[usage.UsedMemory].Div(f[usage.Seconds]).Min(metric.Of(peak)).Or(metric.Of(peak)).Float()
		w.series[memory] = append(w.series[memory], period{day, day, 1, mean, peak, f[usage.MemoryRequest], s.Last, nil})
	}
}

// setRuns has memory go by the run. A kill counts until as many runs have lived as a forecast needs.
func (w *workload) setRuns(runs []usage.Run) {
	w.basis, w.series[memory] = PerRun, nil
	killedAt := &w.latest.Figures[usage.KilledAt]
	*killedAt, w.latest.Figures[usage.Kills] = metric.Value{}, metric.Value{}
	for i, r := range runs {
		peak, _ := r.Memory.Or(metric.Of(0)).Float()
		day := usage.DayOf(time.Unix(r.Last, 0))
		w.series[memory] = append(w.series[memory], period{i - len(runs), day, 1, peak, peak, r.Request, r.Last, nil})
		if r.Killed && i >= len(runs)-leastRuns {
			*killedAt = r.Memory.Max(*killedAt).Or(r.Memory)
		}
	}
}

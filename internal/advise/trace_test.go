package advise

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

var trace = flag.String("samples", "", "plain CSV of virtual machines with their reservations, for BenchmarkTrace")

// BenchmarkTrace sizes each day of a trace from the eighth on. Sizes and use are capped at
// a machine's reservation. It reports how often each stated risk came true, and how far
// the sizes are below those of VPA and KRR, at the risk at which they overrun as often.
func BenchmarkTrace(b *testing.B) {
	if *trace == "" {
		b.Skip("needs -samples")
	}
	all := readTrace(b)
	var workloads []*workload
	for _, m := range all {
		workloads = append(workloads, m.asGiven)
	}
	for r, name := range [resources]string{"cpu", "memory"} {
		b.Run(name, func(b *testing.B) {
			r := resource(r)
			var rates, sizes []float64
			for _, risk := range []float64{0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.15} {
				s, byDay := newSizer(r, PerDay, risk, workloads), map[int]factors{}
				ours := func(m machine, p *period) float64 {
					if _, known := byDay[p.number]; !known {
						byDay[p.number] = s.calibrate(p.number)
					}
					size, _ := byDay[p.number].size(new(priorOf(m.asGiven, r, p.number)))
					return size
				}
				rate, size := scoreCapped(all, r, ours)
				if rates, sizes = append(rates, rate), append(sizes, size); slices.Contains([]float64{0.01, 0.02, 0.05}, risk) {
					worst := 0.0
					for _, large := range largestTenths(all, r) {
						rate, _ := scoreCapped(large, r, ours)
						worst = max(worst, rate)
					}
					b.ReportMetric(100*rate, fmt.Sprintf("%%over@%g", 100*risk))
					b.ReportMetric(100*worst, fmt.Sprintf("%%over-largest@%g", 100*risk))
				}
			}
			for name, rule := range map[string]func(series, resource, *period) float64{"vpa": vpa, "krr": krr} {
				rate, size := scoreCapped(all, r, func(m machine, p *period) float64 { return rule(m.series[r], r, p) })
				at, _ := slices.BinarySearch(rates, rate)
				at = min(max(at, 1), len(rates)-1)
				ours := sizes[at-1] + (sizes[at]-sizes[at-1])*(rate-rates[at-1])/(rates[at]-rates[at-1])
				b.ReportMetric(100*rate, "%over-"+name)
				b.ReportMetric(100*(1-ours/size), "%below-"+name)
			}
		})
	}
}

// A machine is a workload with its use capped, and what it had reserved at each sample of each day.
type machine struct {
	*workload
	asGiven  *workload // which is all that advise sees
	reserved map[int][resources][]float32
}

// readTrace takes the six columns in order. Days are numbered from the first whole one.
func readTrace(b *testing.B) (all []machine) {
	file, err := os.Open(*trace)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	given, samples, rows := NewSamples(usage.Query{}), NewSamples(usage.Query{}), newRows(file, ',')
	columns, reserved := &table{cells: 6, columns: []int{0, 1, 2, 3, 4, 5}}, map[string]map[int][resources][]float32{}
	first := math.MaxInt
	for row, err := rows.Read(); !errors.Is(err, io.EOF); row, err = rows.Read() {
		var s Sample
		if err == nil && columns.skips(row) {
			continue
		} else if err = cmp.Or(err, columns.parse(row, &s), given.Add(&s)); err != nil {
			b.Fatal(err)
		}
		s.CPU, s.Memory, first = s.CPU.Min(s.ReservedCPU), s.Memory.Min(s.ReservedMemory), min(first, usage.DayOf(s.Time.Add(12*time.Hour)))
		if err := samples.Add(&s); err != nil {
			b.Fatal(err)
		} else if reserved[s.Workload] == nil {
			reserved[strings.Clone(s.Workload)] = map[int][resources][]float32{}
		}
		day := reserved[s.Workload][usage.DayOf(s.Time)]
		for r, v := range [resources]metric.Value{s.ReservedCPU, s.ReservedMemory} {
			amount, _ := v.Float()
			day[r] = append(day[r], float32(amount))
		}
		reserved[s.Workload][usage.DayOf(s.Time)] = day
	}
	for _, name := range slices.Sorted(maps.Keys(samples.workloads)) {
		m := machine{samples.workloads[name], given.workloads[name], reserved[name]}
		for r := range resources {
			m.series[r].shift(first)
			m.asGiven.series[r].shift(first)
		}
		all = append(all, m)
	}
	return all
}

// scoreCapped returns the share of overruns, and the sum of the sizes.
func scoreCapped(machines []machine, r resource, rule func(machine, *period) float64) (rate, total float64) {
	var overs, all float64
	for _, m := range machines {
		for i := range m.series[r] {
			p := &m.series[r][i]
			if p.number < week || forecastOf(m.workload, r, p.number).scale == 0 {
				continue
			}
			size := rule(m, p)
			over, of := overrun(r, p, size)
			overs, all = overs+over, all+of
			for _, reserved := range m.reserved[p.day][r] {
				total += min(size, float64(reserved))
			}
		}
	}
	return overs / all, total
}

// largestTenths returns the workloads that are so by mean use, by peak and by reservation.
func largestTenths(all []machine, r resource) (tenths [3][]machine) {
	for i := range tenths {
		size := func(w machine) float64 {
			var sum, count, peak, reserved float64
			for _, p := range w.series[r] {
				has, _ := p.reserved.Float()
				sum, count, peak, reserved = sum+p.sum, count+p.count, max(peak, p.peak), max(reserved, has)
			}
			return [...]float64{sum / max(1, count), peak, reserved}[i]
		}
		tenths[i] = slices.SortedStableFunc(slices.Values(all), func(a, b machine) int { return cmp.Compare(size(b), size(a)) })[:len(all)/10]
	}
	return tenths
}

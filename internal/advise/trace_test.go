package advise

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"jiffymon/internal/usage"
)

var trace = flag.String("samples", "", "CSV of virtual machines with their reservations, for BenchmarkTrace")

// BenchmarkTrace sizes each day of a trace from the eighth on. Sizes and use are capped at
// a machine's reservation. It reports how often each stated risk came true, and how far
// the sizes are below those of VPA and KRR, at the risk at which they overrun as often.
func BenchmarkTrace(b *testing.B) {
	if *trace == "" {
		b.Skip("needs -samples")
	}
	all := readTrace(b)
	for r, name := range [resources]string{"cpu", "memory"} {
		b.Run(name, func(b *testing.B) {
			r := resource(r)
			var rates, sizes []float64
			for _, risk := range []float64{0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.15} {
				s, byDay := newSizer(r, PerDay, risk, all), map[int]factors{}
				ours := func(w *workload, p *period) float64 {
					if _, known := byDay[p.number]; !known {
						byDay[p.number] = s.calibrate(p.number)
					}
					size, _ := byDay[p.number].size(new(priorOf(w, r, p.number)))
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
				rate, size := scoreCapped(all, r, func(w *workload, p *period) float64 { return rule(w.series[r], r, p) })
				at, _ := slices.BinarySearch(rates, rate)
				at = min(max(at, 1), len(rates)-1)
				ours := sizes[at-1] + (sizes[at]-sizes[at-1])*(rate-rates[at-1])/(rates[at]-rates[at-1])
				b.ReportMetric(100*rate, "%over-"+name)
				b.ReportMetric(100*(1-ours/size), "%below-"+name)
			}
		})
	}
}

func readTrace(b *testing.B) (all []*workload) {
	file, err := os.Open(*trace)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	samples := NewSamples(usage.Query{})
	if err := samples.ReadCSV(file); err != nil {
		b.Fatal(err)
	}
	first := usage.DayOf(samples.last)
	_, _ = samples.Past().each(false, func(w *workload) { // samples in memory cannot fail
		if all = append(all, w); len(w.series[cpu]) > 0 && w.series[cpu][0].count > 100 { // an hour of the eve is no first day
			first = min(first, w.series[cpu][0].number)
		}
	})
	for _, w := range all {
		for _, s := range w.series {
			s.shift(first)
		}
	}
	return all
}

// scoreCapped returns the share of overruns, and the sum of the sizes.
func scoreCapped(workloads []*workload, r resource, rule func(*workload, *period) float64) (rate, total float64) {
	var overs, all float64
	for _, w := range workloads {
		for i := range w.series[r] {
			p := &w.series[r][i]
			if p.number < week || forecastOf(w, r, p.number).scale == 0 {
				continue
			}
			reserved, _ := p.reserved.Float()
			size := min(rule(w, p), reserved)
			over, of := overrun(r, p, size)
			if all, total = all+of, total+size*p.count; size < reserved {
				overs += over
			}
		}
	}
	return overs / all, total
}

// largestTenths returns the workloads that are so by mean use, by peak and by reservation.
func largestTenths(all []*workload, r resource) (tenths [3][]*workload) {
	for i := range tenths {
		size := func(w *workload) float64 {
			var sum, count, peak, reserved float64
			for _, p := range w.series[r] {
				has, _ := p.reserved.Float()
				sum, count, peak, reserved = sum+p.sum, count+p.count, max(peak, p.peak), max(reserved, has)
			}
			return [...]float64{sum / max(1, count), peak, reserved}[i]
		}
		tenths[i] = slices.SortedStableFunc(slices.Values(all), func(a, b *workload) int { return cmp.Compare(size(b), size(a)) })[:len(all)/10]
	}
	return tenths
}

package hub

import (
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/metric"
)

// A part is a share as a model of the store has it.
type part struct {
	metric.App
	stale bool
}

// freshSum adds parts up in arbitrary precision. It gives no reasons.
func freshSum(parts []part) (u metric.Usage) {
	total := func(figure func(metric.Usage) metric.Value) metric.Value {
		sum, known := new(big.Float).SetPrec(2000), false
		for _, p := range parts {
			if p.stale {
				n := p.Metrics.Containers
				p.Metrics = metric.Usage{Containers: n, CPUMissing: n, MemoryMissing: n, AllocationMissing: n, GPUMissing: n}
			}
			if f, ok := figure(p.Metrics).Float(); ok {
				sum, known = sum.Add(sum, big.NewFloat(f)), true
			}
		}
		if f, _ := sum.Float64(); known {
			return metric.Of(f)
		}
		return metric.Value{}
	}
	for d := range metric.UsageCatalogue().All() {
		d.Set(&u, total(func(m metric.Usage) metric.Value { return d.Get(&m) }))
	}
	weightedMean := func(figures func(metric.Usage) (percent, weight metric.Value)) metric.Value {
		return total(func(m metric.Usage) metric.Value {
			percent, weight := figures(m)
			return percent.Mul(weight)
		}).Div(total(func(m metric.Usage) metric.Value {
			percent, weight := figures(m)
			return percent.Mul(metric.Of(0)).Add(weight)
		}))
	}
	u.CPUAllocationPercent = weightedMean(func(m metric.Usage) (_, _ metric.Value) { return m.CPUAllocationPercent, m.AllocatedVCores })
	u.MemoryAllocationPercent = weightedMean(func(m metric.Usage) (_, _ metric.Value) { return m.MemoryAllocationPercent, m.AllocatedMemoryBytes })
	return u
}

func wantSum(t *rapid.T, what any, got metric.Usage, parts []part) {
	want := freshSum(parts)
	for d := range metric.UsageCatalogue().All() {
		g, gotOK := d.Get(&got).Float()
		w, wantOK := d.Get(&want).Float()
		tolerance := 1e-13 + 1e-15*w // a member's last place in fixed point, and the total's in a float
		if strings.HasSuffix(d.Key, "_allocation_percent") {
			tolerance = 1e-9 // a quotient of such totals
		} else if len(parts) == 1 {
			tolerance = 0
		}
		if gotOK != wantOK || math.Abs(g-w) > tolerance {
			t.Fatalf("%s of %v is %v, and a fresh sum gives %v", d.Key, what, d.Get(&got), d.Get(&want))
		}
	}
}

// anyApp mixes figures so far apart that floats would lose the small ones.
func anyApp(t *rapid.T) metric.App {
	a := metric.App{
		ID:      rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "id"),
		Runtime: rapid.SampledFrom([]metric.Runtime{metric.YARN, metric.Kubernetes}).Draw(t, "runtime"),
		Queue:   rapid.SampledFrom([]string{"", "p", "p.a", "p.a.x", "pa", "q.a"}).Draw(t, "queue"),
	}
	containers := rapid.IntRange(1, 5).Draw(t, "containers")
	for d := range metric.UsageCatalogue().All() {
		largest := map[metric.Unit]float64{metric.Bytes: 1 << 46, metric.VCores: 1 << 20, metric.Percent: 1000}[d.Unit]
		v := metric.Of(rapid.IntRange(1, containers).Draw(t, d.Key))
		if d.Unit != metric.Number {
			v = rapid.SampledFrom([]metric.Value{
				metric.Absent(metric.WarmingUp), metric.Of(0), metric.Of(0.004), metric.Of(1.0 / 3), metric.Of(largest), metric.Of(largest / 7),
			}).Draw(t, d.Key)
		}
		d.Set(&a.Metrics, v)
	}
	a.Metrics.Containers = metric.Of(containers)
	return a
}

func TestKeptTotalsEqualAFreshSumAfterAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, now, seq := newStore(staleAfter, forgetAfter), time.Unix(0, 0), uint64(0)
		accepted, at := map[string][]metric.App{}, map[string]time.Time{}
		t.Repeat(map[string]func(*rapid.T){
			"heartbeat": func(t *rapid.T) {
				apps := rapid.SliceOfNDistinct(rapid.Custom(anyApp), 0, 4, func(a metric.App) metric.AppKey { return a.Key() }).Draw(t, "apps")
				h := beat(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "node"), 1, 1, apps...)
				h.Node.Metrics = metric.NodeMetrics{} // of unknown size, so that any use is possible
				seq++
				h.AgentID = rapid.SampledFrom([]string{"x", "x", "x", "y"}).Draw(t, "agent")
				h.Seq = rapid.SampledFrom([]uint64{seq, seq, seq, 1}).Draw(t, "seq")
				if err := h.Check(); err != nil {
					t.Fatal(err)
				}
				if s.apply(h, now) == nil {
					accepted[h.Node.Name], at[h.Node.Name] = apps, now
				}
			},
			"wait": func(t *rapid.T) {
				now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, staleAfter / 2, staleAfter, forgetAfter}).Draw(t, "time"))
			},
			"read": func(t *rapid.T) {
				byApp, shares := map[metric.AppKey][]part{}, 0
				for node, apps := range accepted {
					for _, a := range apps {
						if silence := now.Sub(at[node]); silence <= staleAfter+forgetAfter {
							byApp[a.Key()], shares = append(byApp[a.Key()], part{a, silence > staleAfter}), shares+1
						}
					}
				}
				v, byQueue := s.view(now, nil, nil), map[queueKey][]part{}
				var nameBytes, tallies int
				for _, a := range v.apps.rows {
					parts, key := byApp[a.key()], a.queue()
					wantSum(t, a.key(), a.Metrics, parts)
					stale := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !p.stale })
					if int(a.nodes) != len(parts) || int(a.staleNodes) != len(stale) {
						t.Fatalf("%v is on %d nodes with %d stale, want %d with %d", a.key(), a.nodes, a.staleNodes, len(parts), len(stale))
					}
					byQueue[key] = append(byQueue[key], parts...)
					for i, c := range a.Queue {
						if above := (queueKey{a.Runtime, a.Queue[:i]}); c == '.' && a.Runtime == metric.YARN {
							byQueue[above] = append(byQueue[above], parts...)
						}
					}
					if nameBytes += a.bytes(); s.apps[a.key()].tally != nil {
						tallies++
					}
				}
				for _, q := range v.queues.rows {
					wantSum(t, q.queueKey, q.usage, byQueue[q.queueKey])
				}
				if s.nameBytes != nameBytes || s.tallies != tallies || len(s.queues) != len(byQueue) {
					t.Fatalf("the limits count %d bytes, %d tallies and %d queues, want %d, %d and %d", s.nameBytes, s.tallies, len(s.queues), nameBytes, tallies, len(byQueue))
				}
				if len(v.apps.rows) != len(byApp) || len(v.queues.rows) != len(byQueue) || s.shares != shares {
					t.Fatalf("%d applications, %d queues and %d shares, want %d, %d and %d",
						len(v.apps.rows), len(v.queues.rows), s.shares, len(byApp), len(byQueue), shares)
				}
			},
		})
	})
}

func TestAFigureWithNoCountOfMissingContainersIsStillCounted(t *testing.T) {
	var total tally
	total.change(joins, &metric.Usage{Containers: metric.Of(3), CPUMissing: metric.Of(0), MemoryFootprintBytes: metric.Of(1)}, false)
	if u := total.usage(); u.CPUMissing != metric.Of(3) || u.MemoryMissing != metric.Of(0) || u.AllocationMissing != metric.Of(3) {
		t.Errorf("got %+v", u)
	}
}

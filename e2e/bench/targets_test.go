package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"jiffymon/e2e/internal/rig"
)

// of returns a contender's cost, which is zero if it did not run.
func (c costs) of(scenario, contender string) cost {
	if result := c[scenario][contender]; result != nil {
		return *result
	}
	return cost{}
}

// behind reports whether the contender skipped many samples, as on a busy machine.
func (c cost) behind() bool { return c.sampling > 0 && c.rate < 0.9 }

// A target is a figure of one contender, in units of some base, and its limit.
type target struct {
	measure string
	limit   float64
	format  func(float64) string
	// of gives zero if that was not measured, and void if it means nothing.
	of func(contender string) float64
}

const void = -1

// against returns the cost of sampling in units of a peer's.
func against(ours, peer cost) float64 {
	base := cmp.Or(peer.sampling, peer.scrape) // it may sample only then
	switch {
	case ours.sampling == 0 || base == 0:
		return 0
	case ours.behind() || peer.behind(): // it looks cheaper than it is
		return void
	}
	return ours.sampling / base
}

func fraction(x float64) string { return fmt.Sprintf("1/%.3g", 1/x) }

func in(unit string) func(float64) string {
	return func(x float64) string { return fmt.Sprintf("%.3g %s", x, unit) }
}

// ratio is zero unless both were measured.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func (c costs) targets(binaryBytes int64) []target {
	const waking, idle, trees = "cgroups-1000-waking", "cgroups-1000-idle", "trees-1000-waking"
	sampling := func(scenario, peer string) func(string) float64 {
		return func(name string) float64 { return against(c.of(scenario, name), c.of(scenario, peer)) }
	}
	growth := func(figure func(cost) float64) func(string) float64 {
		return func(name string) float64 {
			return ratio(figure(c.of("growth-10000", name)), figure(c.of("growth-1000", name)))
		}
	}
	withHistory := func(figure func(with, without cost) float64) func(string) float64 {
		return func(name string) float64 {
			if with, without := c.of(waking, "jiffymon-history"), c.of(waking, "jiffymon-ledger"); name == "jiffymon" && with.rss > 0 && without.rss > 0 {
				return figure(with, without)
			}
			return 0
		}
	}
	return []target{
		{"Sampling cgroups, against cAdvisor", 1.0 / 25, fraction, sampling(waking, "cadvisor")},
		{"The same with a state directory, and so with history", 1.0 / 25, fraction, withHistory(func(with, _ cost) float64 { return against(with, c.of(waking, "cadvisor")) })},
		{"That, against a state directory without history", 1.2, in("times"), withHistory(against)},
		{"RSS that history adds", 16, in("MiB"), withHistory(func(with, without cost) float64 { return with.rss - without.rss })},
		{"Sampling idle cgroups, against cAdvisor", 1.0 / 15, fraction, sampling(idle, "cadvisor")},
		{"Sampling trees, against a process-exporter scrape", 1.0 / 80, fraction, sampling(trees, "process-exporter")},
		{"Sampling trees, against the floor", 2, in("times"), sampling(trees, "floor")},
		{"One scrape, against cAdvisor", 1.0 / 5, fraction, func(name string) float64 { return ratio(c.of(waking, name).scrape, c.of(waking, "cadvisor").scrape) }},
		{"RSS and kernel memory after 5 minutes", 64, in("MiB"), func(name string) float64 {
			if own := c.of(waking, name); own.settled > 0 {
				return own.settled + own.kmem
			}
			return 0
		}},
		{"RSS after 5 minutes", 48, in("MiB"), func(name string) float64 { return c.of(waking, name).settled }},
		{"The same at 100 containers", 24, in("MiB"), func(name string) float64 { return c.of("cgroups-100-waking", name).settled }},
		{"One sample of 10,000 containers, against 1,000", 11, in("times"), growth(func(c cost) float64 { return ratio(c.sampling, c.rate) })},
		{"RSS at 10,000 containers, against 1,000", 12, in("times"), growth(func(c cost) float64 { return c.rss })},
		{"Stripped binary", 28, in("MB"), func(string) float64 { return float64(binaryBytes) / 1e6 }},
	}
}

// printTargets holds the results against each target that they bear on. The path
// without privileges stands beside each, and is itself held against the baseline.
func printTargets(t *testing.T, c costs) {
	if len(c) == 0 {
		return
	}
	binary, err := os.Stat(rig.Binary(t))
	must(t, err)
	out := table{{"Measure", "At most", "Measured", "Verdict", "Without eBPF"}}
	for _, target := range c.targets(binary.Size()) {
		if ours := target.of("jiffymon"); ours != 0 {
			out.add(target.measure, target.format(target.limit), target.show(ours), target.verdict(ours), target.show(target.of("jiffymon-files")))
		}
	}
	for _, scenario := range slices.Sorted(maps.Keys(c)) {
		target := target{limit: 1.15, format: in("times")}
		if files := against(c.of(scenario, "jiffymon-files"), c.of(scenario, "baseline")); files != 0 {
			out.add("Sampling "+scenario+" without eBPF, against the baseline", target.format(target.limit), "-", target.verdict(files), target.show(files))
		}
	}
	out.print("Targets")
}

func (t target) show(figure float64) string {
	if figure <= 0 {
		return "-"
	}
	return t.format(figure)
}

func (t target) verdict(figure float64) string {
	if figure == void {
		return "void: a contender fell behind"
	}
	return verdict(figure <= t.limit)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

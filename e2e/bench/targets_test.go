package bench

import (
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

// printTargets holds the results against each target that they bear on.
func printTargets(t *testing.T, c costs) {
	if len(c) == 0 {
		return
	}
	out := table{{"Measure", "At most", "Measured", "Verdict"}}
	// The limit and the result are in units of base.
	target := func(measure string, ours, base, limit float64, format func(float64) string) {
		if ours > 0 && base > 0 {
			out.add(measure, format(limit), format(ours/base), verdict(ours/base <= limit))
		}
	}
	// A sampler that fell behind looks cheaper than it is.
	sampling := func(measure string, ours, peer cost, limit float64, format func(float64) string) {
		if ours.behind() || peer.behind() {
			out.add(measure, format(limit), "-", "void: a contender fell behind")
			return
		}
		base := peer.sampling
		if base == 0 {
			base = peer.scrape // it samples only then
		}
		target(measure, ours.sampling, base, limit, format)
	}
	fraction := func(x float64) string { return fmt.Sprintf("1/%.3g", 1/x) }
	in := func(unit string) func(float64) string {
		return func(x float64) string { return fmt.Sprintf("%.3g %s", x, unit) }
	}

	const waking, idle, trees = "cgroups-1000-waking", "cgroups-1000-idle", "trees-1000-waking"
	ours := func(scenario string) cost { return c.of(scenario, "jiffymon") }
	small, large := ours("growth-1000"), ours("growth-10000")
	binary, err := os.Stat(rig.Binary(t))
	must(t, err)

	sampling("Sampling cgroups, against cAdvisor", ours(waking), c.of(waking, "cadvisor"), 1.0/10, fraction)
	sampling("Sampling idle cgroups, against cAdvisor", ours(idle), c.of(idle, "cadvisor"), 1.0/15, fraction)
	sampling("Sampling trees, against a process-exporter scrape", ours(trees), c.of(trees, "process-exporter"), 1.0/30, fraction)
	sampling("Sampling trees, against the floor", ours(trees), c.of(trees, "floor"), 2, in("times"))
	target("One scrape, against cAdvisor", ours(waking).scrape, c.of(waking, "cadvisor").scrape, 1.0/5, fraction)
	target("RSS after 5 minutes, 1,000 containers", ours(waking).settled, 1, 48, in("MiB"))
	target("RSS after 5 minutes, 100 containers", ours("cgroups-100-waking").settled, 1, 24, in("MiB"))
	sampling("Sampling 10,000 containers, against 1,000", large, small, 12, in("times"))
	sampling("The same, with as many open files for each", large, c.of("growth-1000", "jiffymon-few-files"), 12, in("times"))
	target("RSS at 10,000 containers, against 1,000", large.rss, small.rss, 12, in("times"))
	for _, scenario := range slices.Sorted(maps.Keys(c)) {
		sampling("Sampling "+scenario+", against the baseline", ours(scenario), c.of(scenario, "baseline"), 1.15, in("times"))
	}
	target("Stripped binary", float64(binary.Size()), 1e6, 28, in("MB"))
	out.print("Targets")
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

package publish

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// A FindingSource has the findings of a running agent.
type FindingSource interface {
	// Findings returns the recent ones, the latest first.
	Findings() []metric.Finding
	// Counts returns how many there have been of each kind.
	Counts() map[metric.FindingKind]uint64
}

// freshFor is how long a finding that is over stays in scrapes and heartbeats.
const freshFor = 5 * time.Minute

func freshFindings(source FindingSource) []metric.Finding {
	return slices.DeleteFunc(slices.Clone(source.Findings()), func(f metric.Finding) bool { return time.Since(f.End) > freshFor })
}

func (h *handler) listFindings(w http.ResponseWriter, _ *http.Request) {
	if h.Findings == nil {
		respond.Error(w, http.StatusNotFound, "this agent does not look for findings")
		return
	}
	respond.JSON(w, http.StatusOK, map[string]any{"findings": append([]metric.Finding{}, h.Findings.Findings()...)})
}

// writeFindings leaves out their texts, which can name processes: a scrape needs no credential.
func writeFindings(w *familyWriter, source FindingSource) {
	counts := source.Counts()
	w.begin("jiffymon_findings_total", "Findings since the agent started.", metric.Counter)
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		w.add(metric.Of(counts[kind]), labelPairs("kind", string(kind)))
	}

	w.begin("jiffymon_finding", "A container's latest finding of a kind: 1 while it goes on, and 0 for five minutes after.", metric.Gauge)
	written := map[[2]string]bool{}
	for _, f := range freshFindings(source) {
		if key := [2]string{string(f.Kind), f.Container}; !written[key] {
			written[key] = true
			first := func(list []string) string { return append(slices.Clip(list), "")[0] }
			w.add(metric.Flag(f.Ongoing), labelPairs("app", f.App, "culprit", first(f.CulpritNames), "culprit_id", first(f.Culprits), "id", f.Container,
				"kind", string(f.Kind), "limit_cgroup", f.LimitCgroup, "name", f.Name, "queue", f.Queue, "runtime", string(f.Runtime)))
		}
	}
}

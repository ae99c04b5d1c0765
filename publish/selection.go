package publish

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"jiffymon/metric"
)

// A selection is the figures that an exporter sends, in catalogue order.
type selection struct {
	globs     []string
	node      []metric.Def[metric.NodeMetrics]
	container []metric.Def[metric.ContainerMetrics]
}

// selectFigures applies globs as [PrometheusOptions.Metrics] describes.
func selectFigures(globs []string) (selection, error) {
	nodes, containers := metric.NodeCatalogue(), metric.ContainerCatalogue()
	for _, glob := range globs {
		pattern := []string{strings.TrimPrefix(glob, "!")}
		if len(keep(nodes, pattern))+len(keep(containers, pattern)) == 0 {
			return selection{}, fmt.Errorf("%q matches no metric: want a glob over keys, such as cpu_* or !*_pressure_*", glob)
		}
	}
	return selection{slices.Clone(globs), keep(nodes, globs), keep(containers, globs)}, nil
}

func keep[M any](catalogue metric.Catalogue[M], globs []string) []metric.Def[M] {
	return slices.DeleteFunc(slices.Collect(catalogue.All()), func(d metric.Def[M]) bool { return !selected(d.Key, globs) })
}

func selected(key string, globs []string) bool {
	in := len(globs) == 0 || strings.HasPrefix(globs[0], "!")
	for _, glob := range globs {
		pattern, exclude := strings.CutPrefix(glob, "!")
		// A malformed pattern matches nothing, which selectFigures refuses.
		if ok, _ := path.Match(pattern, key); ok {
			in = !exclude
		}
	}
	return in
}

const unavailableHelp = "How many containers, or nodes, have no series for a figure, and why."

// countUnavailable reports each count that is not zero.
func (sel selection) countUnavailable(s *metric.Snapshot, report func(scope, key string, r metric.Reason, n int)) {
	for _, d := range sel.node {
		if r, absent := d.Get(&s.Node.Metrics).Reason(); absent {
			report("node", d.Key, r, 1)
		}
	}
	counts := make([]int, len(metric.Reasons()))
	for _, d := range sel.container {
		clear(counts)
		for i := range s.Containers {
			if r, absent := d.Get(&s.Containers[i].Metrics).Reason(); absent {
				counts[r]++
			}
		}
		for r, n := range counts {
			if n > 0 {
				report("container", d.Key, metric.Reason(r), n)
			}
		}
	}
}

// CheckMetrics reports whether globs is a valid [PrometheusOptions.Metrics].
func CheckMetrics(globs []string) error {
	_, err := selectFigures(globs)
	return err
}

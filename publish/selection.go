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
	gpu       []metric.Def[metric.GPUMetrics]
}

// gpuPrefix comes before the key of a GPU's figure in a glob.
const gpuPrefix = "gpu_"

// selectFigures applies globs as [PrometheusOptions.Metrics] describes.
func selectFigures(globs []string) (selection, error) {
	nodes, containers, gpus := metric.NodeCatalogue(), metric.ContainerCatalogue(), metric.GPUCatalogue()
	for _, glob := range globs {
		pattern := []string{strings.TrimPrefix(glob, "!")}
		if len(keep(nodes, "", pattern))+len(keep(containers, "", pattern))+len(keep(gpus, gpuPrefix, pattern)) == 0 {
			return selection{}, fmt.Errorf("%q matches no metric: want a glob over keys, such as cpu_* or !*_pressure_*", glob)
		}
	}
	return selection{slices.Clone(globs), keep(nodes, "", globs), keep(containers, "", globs), keep(gpus, gpuPrefix, globs)}, nil
}

func keep[M any](catalogue metric.Catalogue[M], prefix string, globs []string) []metric.Def[M] {
	return slices.DeleteFunc(slices.Collect(catalogue.All()), func(d metric.Def[M]) bool { return !selected(prefix+d.Key, globs) })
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

const unavailableHelp = "How many containers, nodes or GPUs have no series for a figure, and why."

// countUnavailable reports each count that is not zero.
func (sel selection) countUnavailable(s *metric.Snapshot, report func(scope, key string, r metric.Reason, n int)) {
	for _, d := range sel.node {
		if r, absent := d.Get(&s.Node.Metrics).Reason(); absent {
			report("node", d.Key, r, 1)
		}
	}
	countReasons("container", sel.container, len(s.Containers), func(i int) *metric.ContainerMetrics { return &s.Containers[i].Metrics }, report)
	countReasons("gpu", sel.gpu, len(s.GPUs), func(i int) *metric.GPUMetrics { return &s.GPUs[i].Metrics }, report)
}

func countReasons[M any](scope string, defs []metric.Def[M], subjects int, figures func(int) *M, report func(scope, key string, r metric.Reason, n int)) {
	counts := make([]int, len(metric.Reasons()))
	for _, d := range defs {
		clear(counts)
		for i := range subjects {
			if r, absent := d.Get(figures(i)).Reason(); absent {
				counts[r]++
			}
		}
		for r, n := range counts {
			if n > 0 {
				report(scope, d.Key, metric.Reason(r), n)
			}
		}
	}
}

// CheckMetrics reports whether globs is a valid [PrometheusOptions.Metrics].
func CheckMetrics(globs []string) error {
	_, err := selectFigures(globs)
	return err
}

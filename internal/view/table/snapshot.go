package table

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// WriteSnapshot writes a snapshot for people, within 80 columns where it can: a
// line for the node, then the containers, busiest first.
func WriteSnapshot(w io.Writer, s *metric.Snapshot) error {
	containers := make([]*metric.Container, len(s.Containers))
	for i := range containers {
		containers[i] = AsShown(&s.Containers[i])
	}
	slices.SortStableFunc(containers, func(a, b *metric.Container) int {
		return cmp.Or(
			Descending(a.Metrics.CPUPerCorePercent, b.Metrics.CPUPerCorePercent),
			Descending(a.Metrics.MemoryFootprintBytes, b.Metrics.MemoryFootprintBytes))
	})

	node := &s.Node.Metrics
	lines := []string{fmt.Sprintf("%s  %s  CPU %s of %s cores  memory %s of %s",
		Printable(s.Node.Name), s.Time.Local().Format(time.TimeOnly),
		WithPercentSign(node.CPUTotalCoresPercent), Format(node.CPULogicalCores, metric.Number),
		Format(node.MemoryUsedBytes, metric.Bytes), Format(node.MemoryTotalBytes, metric.Bytes))}
	if len(containers) == 0 {
		lines = append(lines, "no containers")
	} else {
		columns := snapshotColumns(s)
		lines = append(lines, containerTable(containers, columns).Lines(DefaultWidth)...)
		lines = append(lines, legend(containers, columns)...)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// AsShown returns c as tables show it. Under VCORES they give the same figure as a
// hub does: see [metric.Container.VCoresUsed].
func AsShown(c *metric.Container) *metric.Container {
	vcores := c.VCoresUsed()
	if vcores == c.Metrics.CPUVCores {
		return c
	}
	shown := *c
	shown.Metrics.CPUVCores = vcores
	return &shown
}

// Descending orders figures from the greatest, with the unavailable ones last.
func Descending(a, b metric.Value) int {
	x, _ := a.Float() // NaN, which cmp.Compare puts below every number
	y, _ := b.Float()
	return cmp.Compare(y, x)
}

// WithPercentSign formats a percentage, followed by its sign.
func WithPercentSign(v metric.Value) string {
	if !v.Available() {
		return Dash
	}
	return Format(v, metric.Percent) + "%"
}

type figureColumn struct {
	title string
	def   metric.Def[metric.ContainerMetrics]
}

// snapshotColumns has YARN's columns only where they would not repeat others.
func snapshotColumns(s *metric.Snapshot) []figureColumn {
	var columns []figureColumn
	add := func(title, key string) {
		def, _ := metric.ContainerCatalogue().Lookup(key)
		columns = append(columns, figureColumn{title, def})
	}
	add("CPU%", "cpu_per_core_percent")
	add("NODE%", "cpu_total_cores_percent")
	if node := &s.Node.Metrics; node.YARNCPULimitPercent.Or(metric.Of(100)) != metric.Of(100) ||
		node.VCores.Or(node.CPULogicalCores) != node.CPULogicalCores {
		add("YARN%", "cpu_yarn_capped_percent")
		add("VCORES", "cpu_vcores")
	} else {
		add("TIME", "cpu_seconds")
	}
	add("MEMORY", "memory_footprint_bytes")
	add("LIMIT", "memory_limit_bytes")
	if len(s.GPUs) > 0 {
		add("GPU%", "gpu_percent")
		add("GPUMEM", "gpu_memory_bytes")
	} else {
		add("THREADS", "threads")
	}
	return columns
}

func containerTable(containers []*metric.Container, figures []figureColumn) *Table {
	columns := []Column{{Title: "CONTAINER", MinWidth: 16}, {Title: "RUNTIME"}}
	for _, f := range figures {
		columns = append(columns, Column{Title: f.title, Right: true})
	}
	t := New(columns...)
	for _, c := range containers {
		row := []string{c.DisplayName(), string(c.Runtime)}
		for _, f := range figures {
			row = append(row, Format(f.def.Get(&c.Metrics), f.def.Unit))
		}
		t.Add(row...)
	}
	return t
}

// legend gives the reasons for a table's dashes, a line for each.
func legend(containers []*metric.Container, columns []figureColumn) []string {
	var lines []string
	for _, reason := range metric.Reasons() {
		var titles []string
		for _, column := range columns {
			if slices.ContainsFunc(containers, func(c *metric.Container) bool {
				return column.def.Get(&c.Metrics) == metric.Absent(reason)
			}) {
				titles = append(titles, column.title)
			}
		}
		if titles != nil {
			lines = append(lines, fmt.Sprintf("(%s in %s: %s)", Dash, strings.Join(titles, ", "), reason))
		}
	}
	return lines
}

package top

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// details is all that is known of one row.
type details struct {
	title   string
	facts   [][2]string // a label and a text
	figures []line
}

func containerDetails(c *metric.Container, width int) details {
	d := details{
		title:   c.DisplayName(),
		figures: figureLines(metric.ContainerCatalogue(), &c.Metrics, width),
		facts: [][2]string{
			{"id", c.ID}, {"runtime", string(c.Runtime)}, {"name", c.Name}, {"app", c.App}, {"queue", c.Queue},
			{"user", c.User}, {"inside", c.Parent}, {"cgroup", c.Cgroup},
		},
	}
	if c.Source != (metric.Source{}) {
		d.facts = append(d.facts, [2]string{"source", fmt.Sprintf("CPU from %s, memory from %s", c.Source.CPU, c.Source.Memory)})
	}
	for _, limit := range [][2]string{{"CPU", c.LimitCgroups.CPU}, {"memory", c.LimitCgroups.Memory}, {"pids", c.LimitCgroups.PIDs}} {
		if limit[1] != "" && limit[1] != c.Cgroup {
			d.facts = append(d.facts, [2]string{"limit", limit[0] + " shared under " + limit[1]})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		d.facts = append(d.facts, [2]string{"label", key + "=" + c.Labels[key]})
	}
	return d
}

// figureLines lays the figures out in as many columns as fit. An unavailable figure
// shows its reason, and the reasons are explained below.
func figureLines[M any](catalogue metric.Catalogue[M], figures *M, width int) []line {
	const keyWidth, valueWidth, gap = 29, 9, 2
	defs, cellWidth := slices.Collect(catalogue.All()), keyWidth+valueWidth
	for _, def := range defs {
		cellWidth = max(cellWidth, len(def.Key)+1)
	}
	columns := max(1, (width+gap)/(cellWidth+gap))
	lines := make([]line, (len(defs)+columns-1)/columns)
	var reasons []metric.Reason
	for i, def := range defs {
		text, style := table.Format(def.Get(figures), def.Unit), plain
		if r, absent := def.Get(figures).Reason(); absent {
			text, style, reasons = r.String(), faint, append(reasons, r)
		} else if def.Unit == metric.Percent {
			text += "%"
		}
		l := &lines[i%len(lines)]
		if len(*l) > 0 {
			*l = append(*l, span{strings.Repeat(" ", gap), plain})
		}
		*l = append(*l, span{table.Pad(def.Key, cellWidth-uniseg.StringWidth(text)-1, false) + " " + text, style})
	}
	slices.Sort(reasons)
	if len(reasons) > 0 {
		lines = append(lines, nil)
	}
	for _, r := range slices.Compact(reasons) {
		lines = append(lines, line{{r.String() + ": " + table.Explain(r), faint}})
	}
	return lines
}

// A Process is one process of a container.
type Process struct {
	PID         int
	Name, State string
	Threads     int
	// CPUPercent and CPUSeconds leave out its children. One busy core is 100.
	CPUPercent, CPUSeconds, RSSBytes metric.Value
}

// processLines lists the busiest processes. counted is the container's own count,
// which may include processes that we cannot see.
func processLines(processes []Process, counted metric.Value, width int) []line {
	const limit = 100
	processes = slices.SortedStableFunc(slices.Values(processes), func(a, b Process) int {
		return cmp.Or(table.Descending(a.CPUPercent, b.CPUPercent), table.Descending(a.RSSBytes, b.RSSBytes))
	})
	number := func(title string) table.Column { return table.Column{Title: title, Right: true} }
	list := table.New(number("PID"), table.Column{Title: "S"}, number("  CPU%"), number("   TIME"), number("    RSS"), number("THREADS"),
		table.Column{Title: "NAME", MinWidth: 8})
	shown := processes[:min(len(processes), limit)]
	for _, p := range shown {
		threads := table.Dash // the history has no count
		if p.Threads > 0 {
			threads = strconv.Itoa(p.Threads)
		}
		list.Add(strconv.Itoa(p.PID), cmp.Or(p.State, table.Dash), table.Format(p.CPUPercent, metric.Percent), table.Format(p.CPUSeconds, metric.Seconds),
			table.Format(p.RSSBytes, metric.Bytes), threads, p.Name)
	}
	var lines []line
	for _, text := range list.Lines(width) {
		lines = append(lines, line{{text, plain}})
	}
	lines[0] = bar(lines[0].String(), width, heading)
	seen := metric.Of(len(processes))
	if n, _ := counted.Max(seen).Or(seen).Float(); int(n) > len(shown) {
		lines = append(lines, line{{fmt.Sprintf("%d of %.0f processes", len(shown), n), faint}})
	}
	return lines
}

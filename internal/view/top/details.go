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
	figures []namedFigure
}

type namedFigure struct {
	key   string
	unit  metric.Unit
	value metric.Value
}

func figuresOf[M any](catalogue metric.Catalogue[M], m *M) (figures []namedFigure) {
	for def := range catalogue.All() {
		figures = append(figures, namedFigure{def.Key, def.Unit, def.Get(m)})
	}
	return figures
}

func containerDetails(c *metric.Container) details {
	d := details{
		title:   table.DisplayName(&c.Identity),
		figures: figuresOf(metric.ContainerCatalogue(), &c.Metrics),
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
func (d *details) figureLines(width int) []line {
	const keyWidth, valueWidth, gap = 29, 9, 2
	cellWidth := keyWidth + valueWidth
	for _, f := range d.figures {
		cellWidth = max(cellWidth, len(f.key)+1)
	}
	columns := max(1, (width+gap)/(cellWidth+gap))
	lines := make([]line, (len(d.figures)+columns-1)/columns)
	var reasons []metric.Reason
	for i, f := range d.figures {
		text, style := table.Format(f.value, f.unit), plain
		if r, absent := f.value.Reason(); absent {
			text, style, reasons = r.String(), faint, append(reasons, r)
		} else if f.unit == metric.Percent {
			text += "%"
		}
		l := &lines[i%len(lines)]
		if len(*l) > 0 {
			*l = append(*l, span{strings.Repeat(" ", gap), plain})
		}
		*l = append(*l, span{table.Pad(f.key, cellWidth-uniseg.StringWidth(text)-1, false) + " " + text, style})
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
	processes = slices.Clone(processes)
	slices.SortStableFunc(processes, func(a, b Process) int {
		return cmp.Or(table.Descending(a.CPUPercent, b.CPUPercent), table.Descending(a.RSSBytes, b.RSSBytes))
	})
	columns := []table.Column{{Title: "PID", Right: true}, {Title: "S"}}
	for _, title := range []string{"  CPU%", "   TIME", "    RSS", "THREADS"} {
		columns = append(columns, table.Column{Title: title, Right: true})
	}
	list := table.New(append(columns, table.Column{Title: "NAME", MinWidth: 8})...)
	shown := processes[:min(len(processes), limit)]
	for _, p := range shown {
		list.Add(strconv.Itoa(p.PID), p.State, table.Format(p.CPUPercent, metric.Percent), table.Format(p.CPUSeconds, metric.Seconds),
			table.Format(p.RSSBytes, metric.Bytes), strconv.Itoa(p.Threads), p.Name)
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

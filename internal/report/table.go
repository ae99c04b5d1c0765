package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"jiffymon/internal/advise"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// WriteTable writes the report for people, within width where it can. A width
// of 0 shortens no name.
func (r *Report) WriteTable(w io.Writer, width int) error {
	if c := &r.coverage; r.lastEnd.IsZero() && r.total.records == 0 && c.Hub {
		empty := fmt.Sprintf("The hub has nothing of this time. It moves --since and --until back to midnight UTC. Nodes that have reported: %d.", c.Nodes)
		return writeLines(w, append([]string{empty}, r.gaps()...))
	} else if r.lastEnd.IsZero() && r.total.records == 0 && r.opts.Wanted != nil {
		return writeLines(w, append([]string{"No container of this time matches the filter. For a pod, an application or a job, it is app=NAME."}, r.gaps()...))
	} else if r.lastEnd.IsZero() && r.total.records == 0 {
		return writeLines(w, append([]string{"No container ended in this time, and none that counts is running."}, r.gaps()...))
	}
	columns := []table.Column{{Title: strings.ToUpper(cmp.Or(r.opts.By.Label(), string(r.opts.By))), MinWidth: 12}}
	titles := []string{"RUNS", "VCORE-H", "USED", "GIB-H", "USED"}
	if r.hasGPUs() {
		titles = append(titles, "GPU-H", "USED", "IDLE")
	}
	titles = append(titles, "PEAK", "OOM", "UNUSED")
	if r.opts.Prices.Set() {
		titles = append(titles, "COST", "WASTED")
	}
	for _, title := range append(titles, "SUGGEST") {
		columns = append(columns, table.Column{Title: title, Right: true})
	}
	// The rows may be too many to keep, so they are read twice.
	t, out := table.New(columns...), bufio.NewWriter(w)
	if err := r.tableRows(func(cells []string) error { t.Measure(cells...); return nil }); err != nil {
		return err
	}
	out.WriteString(t.Lines(width)[0] + "\n")
	if err := r.tableRows(func(cells []string) error { return writeLines(out, []string{t.Line(cells...)}) }); err != nil {
		return err
	}
	return cmp.Or(writeLines(out, r.notes()), out.Flush())
}

func (r *Report) tableRows(visit func(cells []string) error) error {
	rows, err := r.sorted()
	if err != nil {
		return err
	}
	groups := 0
	err = rows.each(func(g *group) error {
		groups++
		return visit(append(r.cells(g, g.displayName()), g.suggestion()))
	})
	if err != nil || groups == 1 {
		return err
	}
	return visit(append(r.cells(&r.total, "(total)"), " ")) // no size is suggested for all
}

// cells returns a row of the table, up to its suggestion.
func (r *Report) cells(g *group, title string) []string {
	share := func(unused, reserved figure) string {
		if percent, ok := g.values[unused].PercentOf(g.values[reserved]).Float(); ok {
			return fmt.Sprintf("%.0f%%", max(0, percent))
		}
		return table.Dash
	}
	row := append(g.cells(title, r.hasGPUs()), share(unusedCPU, reservedCPU)+"/"+share(unusedMemory, reservedMemory))
	if costs := g.costs(r.opts.Prices); r.opts.Prices.Set() {
		row = append(row, table.Money(costs[0]), table.Money(costs[2]))
	}
	return row
}

func (r *Report) hasGPUs() bool { return r.total.known[usedGPU]+r.total.missing[usedGPU] > 0 }

func writeLines(w io.Writer, lines []string) error {
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// notes returns the lines below the table.
func (r *Report) notes() []string {
	const minute = "2006-01-02 15:04"
	lines := []string{
		"",
		fmt.Sprintf("Ended or last seen from %s to %s.", r.firstEnd.Local().Format(minute), r.lastEnd.Local().Format(minute+" MST")),
		fmt.Sprintf("Records: %d. Incomplete: %d. With no allocation of CPU or of memory: %d.", r.total.records+r.total.running, r.total.incomplete, r.total.unallocated),
	}
	if c := &r.coverage; c.Hub {
		lines = []string{"", fmt.Sprintf("From %s to %s. Nodes: %d.", c.Since.Local().Format(minute), r.lastEnd.Local().Format(minute+" MST"), c.Nodes),
			"A hub has whole days of UTC, and is up to 15 minutes behind. RUNS counts only the containers that ended."}
	}
	if r.total.running > 0 {
		lines = append(lines, fmt.Sprintf("Still running, and counted from their start: %d.", r.total.running))
	}
	if r.earlier > 0 {
		lines = append(lines, fmt.Sprintf("Of those, %d began before --since. A hub's report divides them by the day.", r.earlier))
	}
	lines = append(lines, r.gaps()...)
	if p := r.opts.Prices; p.Set() {
		lines = append(lines, strings.TrimSuffix("COST is that of what was reserved, and WASTED of what went unused, in "+p.Currency, ", in ")+".")
	}
	if r.hasGPUs() {
		lines = append(lines, "GPU-H is the GPU-hours reserved, and IDLE those that were seen to go unused.")
	}
	lines = append(lines,
		"VCORE-H and GIB-H are the hours reserved. PEAK, UNUSED and SUGGEST are",
		"vcores/memory. A + marks a figure that some records lack, and - one that all do.", r.rule())
	explain := func(heading string, d usage.Doubts) {
		if d != 0 {
			lines = append(lines, heading)
		}
		for _, text := range d.All() {
			lines = append(lines, "  "+text)
		}
	}
	explain("A > marks a need that is unknown, and above the figure shown:", r.doubts&usage.NeedUnknown)
	explain("A ? marks a size that is in doubt. JSON and CSV say which of these applies:", r.doubts&^usage.NeedUnknown)
	return lines
}

func (r *Report) rule() string {
	if r.advice == nil {
		return advise.Rule
	}
	return fmt.Sprintf("The suggested size is that of jiffymon advise, at a risk of %.4g%%.", 100*r.advice.Risk)
}

// gaps says what the sums leave out.
func (r *Report) gaps() (lines []string) {
	if r.hosts > 0 {
		lines = append(lines, fmt.Sprintf("Records whose CPU or memory is left out, as it includes other containers': %d.", r.hosts))
	}
	if missing := usage.DescribeMissing(r.coverage.Missing); missing != "" {
		lines = append(lines, table.Wrap(missing, table.DefaultWidth)...)
	}
	return lines
}

func (g *group) displayName() string {
	if g.runtime == string(metric.Kubernetes) && g.queue != "" && g.title == "" {
		return g.queue + "/" + g.name
	}
	return cmp.Or(g.title, g.name, "(none)")
}

// cells returns the start of a row.
func (g *group) cells(title string, withGPUs bool) []string {
	row, hours := []string{title, strconv.Itoa(g.records + g.running)}, []figure{reservedCPU, usedCPU, reservedMemory, usedMemory}
	if withGPUs {
		hours = append(hours, reservedGPU, usedGPU, idleGPU)
	}
	for _, f := range hours {
		row = append(row, formatHours(g.values[f])+g.mark(f))
	}
	peak := formatAmount(g.values[peakCPU]) + g.mark(peakCPU) + "/" + formatBytes(g.values[peakMemory]) + g.mark(peakMemory)
	return append(row, peak, table.Format(g.values[oomKills], metric.Number)+g.mark(oomKills))
}

func (g *group) suggestion() string {
	size := func(f, floor figure, format func(metric.Value) string) string {
		switch d := g.doubts(f); {
		case d&usage.NeedUnknown != 0 && g.values[floor].Available():
			return ">" + format(g.values[floor])
		case d != 0 && g.value(f).Available():
			return format(g.value(f)) + "?"
		}
		return format(g.value(f))
	}
	return size(suggestedCPU, minCPU, formatAmount) + "/" + size(suggestedMemory, peakMemory, formatBytes)
}

func (g *group) mark(f figure) string {
	if g.missing[f] > 0 && g.values[f].Available() {
		return "+"
	}
	return ""
}

func formatBytes(v metric.Value) string { return table.Format(v, metric.Bytes) }

// formatHours keeps the hours of jobs that last seconds apart.
func formatHours(v metric.Value) string {
	if f, _ := v.Float(); f >= 0.0001 && f < 0.1 {
		return strconv.FormatFloat(f, 'f', 4, 64)
	} else if f > 0 && f < 0.0001 {
		return "<0.0001"
	}
	return formatAmount(v)
}

// formatAmount gives two decimals, or none where they would only take room.
func formatAmount(v metric.Value) string {
	if f, _ := v.Float(); f >= 100 {
		return strconv.FormatFloat(f, 'f', 0, 64)
	}
	return table.Format(v, metric.VCores)
}

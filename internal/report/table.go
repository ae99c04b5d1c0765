package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// WriteTable writes the report for people, within width where it can. A width
// of 0 shortens no name.
func (r *Report) WriteTable(w io.Writer, width int) error {
	if r.total.records == 0 {
		return writeLines(w, append([]string{"No container ended in this time."}, r.hostsNote()...))
	}
	columns := []table.Column{{Title: strings.ToUpper(string(r.opts.By)), MinWidth: 12}}
	titles := []string{"RUNS", "VCORE-H", "USED", "GIB-H", "USED"}
	if r.hasGPUs() {
		titles = append(titles, "GPU-H", "USED", "IDLE")
	}
	for _, title := range append(titles, "PEAK", "OOM", "SUGGEST") {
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
		return visit(append(g.cells(g.displayName(), r.hasGPUs()), g.suggestion()))
	})
	if err != nil || groups == 1 {
		return err
	}
	return visit(append(r.total.cells("(total)", r.hasGPUs()), " ")) // no size is suggested for all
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
		fmt.Sprintf("Ended from %s to %s.", r.firstEnd.Local().Format(minute), r.lastEnd.Local().Format(minute+" MST")),
		fmt.Sprintf("Records: %d. Incomplete: %d. With no allocation of CPU or of memory: %d.", r.total.records, r.total.incomplete, r.total.unallocated),
	}
	lines = append(lines, r.hostsNote()...)
	if r.hasGPUs() {
		lines = append(lines, "GPU-H is the GPU-hours reserved, and IDLE those that were seen to go unused.")
	}
	lines = append(lines,
		"VCORE-H and GIB-H are the hours reserved. PEAK and SUGGEST are vcores/memory.",
		"A + marks a figure that some records lack, and a - one that all do.", rule)
	all := r.total.cpuDoubts | r.total.memoryDoubts
	explain := func(heading string, d doubts) {
		if d != 0 {
			lines = append(lines, heading)
		}
		for _, known := range doubtTexts {
			if d&known.doubt != 0 {
				lines = append(lines, "  "+known.text)
			}
		}
	}
	explain("A > marks a need that is unknown, and above the figure shown:", all&needUnknown)
	explain("A ? marks a size that is in doubt. JSON and CSV say which of these applies:", all&^needUnknown)
	return lines
}

func (r *Report) hostsNote() []string {
	if r.hosts == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Records whose CPU or memory is left out, as it includes other containers': %d.", r.hosts)}
}

func (g *group) displayName() string {
	if g.runtime == string(metric.Kubernetes) && g.queue != "" {
		return g.queue + "/" + g.name
	}
	return cmp.Or(g.title, g.name, "(none)")
}

// cells returns a row of the table, up to its suggestion.
func (g *group) cells(title string, withGPUs bool) []string {
	row, hours := []string{title, strconv.Itoa(g.records)}, []figure{reservedCPU, usedCPU, reservedMemory, usedMemory}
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
		case d&needUnknown != 0 && g.values[floor].Available():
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

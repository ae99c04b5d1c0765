package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

const (
	minNameWidth = 18
	// Spare room goes to the names up to this width, then to more fields.
	goodNameWidth = 44
	// Fields up to essentialRank are shown even if the names must be shortened.
	essentialRank = 2
	// Fields up to plainRank are in the plain table.
	plainRank = 4
)

// render returns the screen's lines. Any that is too wide is cut when drawn.
func (t *top) render(width, height int) []line {
	width = max(width, 1) // a terminal may not know its size
	lines := t.headerLines(width)
	if height < len(lines)+5 {
		lines = lines[len(lines)-1:] // the rows matter more, and the banner is last
	}
	t.page = max(1, height-len(lines)-2)
	var body []line
	var keys, position string
	switch {
	case t.help:
		body, position = t.scrolled(t.helpLines(width))
		keys = "↑↓ scroll,esc back,q quit"
	case t.open != nil:
		body, position = t.scrolled(t.detailLines(width))
		keys = "↑↓ scroll,esc back,? help,q quit"
	default:
		body, position = t.listLines(width)
		keys = "enter open,←→ sort,/ filter,g group,? help,q quit"
		if t.app != "" || t.filter != "" {
			keys = "esc back,enter open,←→ sort,/ filter,? help,q quit"
		}
	}
	lines = append(lines, body...)
	for len(lines) < height-1 {
		lines = append(lines, nil)
	}
	return append(lines[:max(0, height-1)], t.footer(keys, position, width))
}

// headerLines returns the header. Its last line is for an error or a note.
func (t *top) headerLines(width int) []line {
	f := t.frame
	stamp := line{{f.time.Local().Format(time.TimeOnly), plain}}
	if t.problem != nil {
		stamp = line{{"last figures at ", faint}, stamp[0]}
	}
	title := line{{table.Shorten(table.Printable(f.title), max(12, width/3)), strong}, {"  " + f.subtitle, plain}}
	lines := append([]line{apart(title, stamp, width)}, f.summary(width)...)
	var notes []string
	if t.app != "" {
		notes = append(notes, "application: "+table.Shorten(table.Printable(t.app), goodNameWidth))
	}
	if t.filter != "" && !t.typing {
		notes = append(notes, "filter: "+t.filter)
	}
	if t.problem != nil {
		for _, part := range table.Wrap("NOT LIVE: "+t.problem.Error(), width) {
			lines = append(lines, bar(part, width, banner))
		}
		return lines
	}
	if notes == nil {
		return append(lines, line{{f.note, faint}})
	}
	return append(lines, line{{strings.Join(notes, "  "), warning}})
}

func (t *top) footer(keys, position string, width int) line {
	var l line
	if t.typing {
		l, keys = line{{"filter: ", strong}, {t.filter, plain}, {" ", selected}, {"  ", plain}}, "enter keep,esc clear"
	}
	for hint := range strings.SplitSeq(keys, ",") {
		key, action, _ := strings.Cut(hint, " ")
		l = append(l, span{key, strong}, span{" " + action + "  ", faint})
	}
	return apart(l, line{{position, plain}}, width)
}

// scrolled returns the title of a long text, which is its first line, and the
// part of the rest that is in view.
func (t *top) scrolled(text []line) (part []line, position string) {
	lines := text[1:]
	t.lastScroll = max(0, len(lines)-t.page)
	start := min(t.scroll, t.lastScroll)
	end := min(len(lines), start+t.page)
	if len(lines) > t.page {
		position = fmt.Sprintf("lines %d-%d of %d", start+1, end, len(lines))
	}
	return slices.Concat(text[:1], lines[start:end]), position
}

// layout returns the width of each field, which is 0 for those left out.
func layout(s *sheet, rows, shown []*row, sortedBy string, width int) []int {
	longest := 0 // of all the names, so that scrolling moves no column
	for _, r := range rows {
		if len(r.cells[0].text) > longest {
			longest = max(longest, uniseg.StringWidth(table.Printable(r.cells[0].text)))
		}
	}
	rank := func(i int) int {
		if s.fields[i].name == sortedBy {
			return -1
		}
		return s.fields[i].rank
	}
	var candidates []int
	for i := 1; i < len(s.fields); i++ {
		candidates = append(candidates, i)
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return rank(a) - rank(b) })

	widths := make([]int, len(s.fields))
	widths[0] = width
	forNames := min(max(longest+1, minNameWidth), goodNameWidth)
	for _, i := range candidates {
		f := &s.fields[i]
		need := f.width
		for _, r := range shown {
			if f.key != "" { // a number is never shortened
				need = max(need, len(r.cells[i].format(f)))
			}
		}
		if left := widths[0] - need - 1; left < minNameWidth || left < forNames && rank(i) > essentialRank {
			break
		}
		widths[i], widths[0] = need, widths[0]-need-1
	}
	if trend := s.index(trendField); widths[trend] > 0 {
		spare := min(max(0, widths[0]-forNames), historyLength-widths[trend])
		widths[trend], widths[0] = widths[trend]+spare, widths[0]-spare
	}
	return widths
}

func (t *top) listLines(width int) (lines []line, position string) {
	s, o := t.sheet(), t.sortOrder()
	rows, cursor := t.list()
	t.offset = max(0, min(t.offset, cursor, len(rows)-t.page), cursor-t.page+1)
	shown := rows[t.offset:min(len(rows), t.offset+t.page)]
	widths := layout(s, rows, shown, o.name, width)

	t.sortable = nil
	var titles line
	for i := range s.fields {
		if f := &s.fields[i]; widths[i] > 0 {
			titles = append(titles, titleSpan(f, o, widths[i], i == 0))
			if !f.fixed {
				t.sortable = append(t.sortable, f.name)
			}
		}
	}
	lines = append(lines, titles)
	for i, r := range shown {
		l := t.rowLine(s, r, widths)
		if t.offset+i == cursor && t.cursor != "" {
			l = line{{l.String(), selected}}
		} else if t.offset+i == cursor {
			l[0].look = selected // only the name, until the user moves the selection
		}
		lines = append(lines, l)
	}
	if len(rows) == 0 {
		return append(lines, line{{t.emptyText(), faint}}), ""
	}
	return lines, fmt.Sprintf("%d-%d of %d", t.offset+1, t.offset+len(shown), len(rows)+s.total-len(s.rows))
}

func (t *top) emptyText() string {
	if t.filter != "" {
		return "nothing matches the filter"
	}
	return "no " + t.sheet().noun
}

func titleSpan(f *field, o order, width int, first bool) span {
	s := span{f.title, heading}
	if f.name == o.name {
		mark := "▲"
		if o.descends(f) {
			mark = "▼"
		}
		s = span{f.title + mark, sortHeading}
	}
	if s.text = table.Pad(s.text, width, f.key != ""); !first {
		s.text = " " + s.text
	}
	return s
}

func (t *top) rowLine(s *sheet, r *row, widths []int) (l line) {
	for i := range s.fields {
		f, c := &s.fields[i], &r.cells[i]
		switch {
		case widths[i] == 0:
		case i == 0:
			l = append(l, span{table.Pad(c.format(f), widths[i], false), plain})
		case f.name == trendField:
			l = append(l, span{" " + sparkline(t.history[r.id], widths[i]), accent})
		case f.key == "":
			l = append(l, span{" " + table.Pad(c.format(f), widths[i], false), faint})
		default:
			colour := severity(c.value, f.warn, f.alarm, plain)
			if share := s.index("memory-percent"); f.name == "memory" && share >= 0 && r.cells[share].value.Available() {
				// The share of the limit may not be on the screen.
				colour = severity(r.cells[share].value, s.fields[share].warn, s.fields[share].alarm, plain)
			}
			l = append(l, span{" " + table.Pad(c.format(f), widths[i], true), colour})
		}
	}
	return l
}

func (t *top) detailLines(width int) []line {
	s := t.sheet()
	i := slices.IndexFunc(s.rows, func(r row) bool { return r.id == t.open.id })
	if i >= 0 {
		t.open = &s.rows[i]
	}
	d := t.open.details()
	lines := append([]line{bar(table.Printable(d.title), width, sortHeading)}, labelled(d.facts, 8, width, faint)...)
	lines = append(lines, nil)
	if i < 0 {
		return append(lines, line{{"It has ended, or is no longer listed.", warning}})
	}
	if c, f := t.open.container, t.frame; c != nil {
		switch {
		case f.processesErr != nil:
			for _, part := range table.Wrap("Processes: "+f.processesErr.Error(), width) {
				lines = append(lines, line{{part, faint}})
			}
		case f.open == c.ID:
			lines = append(lines, processLines(f.processes, c.Metrics.Processes, width)...)
		}
		lines = append(lines, nil)
	}
	return append(append(lines, bar("FIGURES", width, heading)), d.figureLines(width)...)
}

func (t *top) helpLines(width int) []line {
	section := func(title string, entries [][2]string) []line {
		return append([]line{bar(title, width, heading)}, labelled(entries, 11, width, strong)...)
	}
	keys := section("HELP", [][2]string{
		{"↑ ↓ j k", "Select or scroll. Page Up, Page Down, Home and End work too."},
		{"enter esc", "Open a row, and go back."},
		{"← → < >", "Sort by another column. c is CPU, m is memory and r reverses."},
		{"/", "Filter by name, id, application, queue, user or runtime. A hub matches only names and ids, in their own case."},
		{"g", "Group by application. Throttling, waits and MEM% are then the worst container's, and the rest are sums."},
	})
	columns := [][2]string{{table.Dash, "Unavailable. Open the row for the reason."}, {"12.5+", "A sum that lacks some of its members."}}
	for _, f := range t.sheet().fields {
		columns = append(columns, [2]string{f.title, f.help})
	}
	return slices.Concat(keys, []line{nil}, section("COLUMNS", columns))
}

// plainLines returns the output for a pipe.
func (t *top) plainLines() []string {
	var lines []string
	for _, l := range t.headerLines(table.DefaultWidth) {
		if text := strings.TrimRight(l.String(), " "); text != "" {
			lines = append(lines, text)
		}
	}
	s, o := t.sheet(), t.sortOrder()
	rows, _ := t.list()
	if len(rows) == 0 {
		return append(lines, t.emptyText())
	}
	var fields []int
	var columns []table.Column
	for i, f := range s.fields {
		if f.name != trendField && (f.rank <= plainRank || f.name == o.name) {
			fields, columns = append(fields, i), append(columns, table.Column{Title: f.title, Right: f.key != ""})
		}
	}
	list := table.New(columns...)
	for _, r := range rows {
		var cells []string
		for _, i := range fields {
			cells = append(cells, r.cells[i].format(&s.fields[i]))
		}
		list.Add(cells...)
	}
	lines = append(lines, list.Lines(0)...)
	if more := s.total - len(s.rows); more > 0 {
		lines = append(lines, fmt.Sprintf("(and %d more)", more))
	}
	return lines
}

// nodeSummary is the header of a node: its CPU, its memory and its pressure.
func nodeSummary(n *metric.NodeMetrics, width int) []line {
	barWidth := min(max(width-62, 5), 50)
	sum := func(text string, missing metric.Value) string {
		if positive(missing) && text != table.Dash {
			return text + "+"
		}
		return text
	}
	pressure := func(label string, p metric.Pressure, warnAt, alarmAt float64) line {
		return line{{"  " + label + " ", plain}, {table.WithPercentSign(p.Recent), severity(p.Recent, warnAt, alarmAt, plain)}}
	}
	waits := slices.Concat(line{{"Waiting for", strong}},
		pressure("CPU", n.CPUPressure, 20, 50), pressure("memory", n.MemoryPressure, 1, 10), pressure("I/O", n.IOPressure, 20, 50))
	if limit := n.YARNCPULimitPercent; limit.Available() && (limit != metric.Of(100) || n.VCores != n.CPULogicalCores) {
		waits = apart(waits, line{{"YARN ", strong}, {table.Format(limit, metric.Number) + "% = " + table.Format(n.VCores, metric.Number) + " vcores", plain}}, width)
	}
	return []line{
		meter("CPU", n.CPUTotalCoresPercent, barWidth, fmt.Sprintf("of %s cores, %s in containers",
			table.Format(n.CPULogicalCores, metric.Number), sum(table.WithPercentSign(n.ContainersCPUTotalCoresPercent), n.ContainersCPUMissing))),
		meter("MEM", n.MemoryUsedPercent, barWidth, fmt.Sprintf("of %s, %s in containers",
			table.Format(n.MemoryTotalBytes, metric.Bytes), sum(table.Format(n.ContainersMemoryBytes, metric.Bytes), n.ContainersMemoryMissing))),
		waits,
	}
}

package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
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
		keys = t.listKeys()
	}
	if t.frame.past != nil && !t.help {
		keys = "space play,t T step,] [ jump,n N finding,? help,q quit"
	}
	lines = slices.Concat(lines, body, make([]line, height)) // blank lines fill the screen
	return append(lines[:max(0, height-1)], t.footer(keys, position, width))
}

func (t *top) listKeys() string {
	switch {
	case t.app != "" || t.filter != "" || t.node != "" || t.queue != queueName{}:
		return "esc back,enter open,←→ sort,/ filter,? help,q quit"
	case t.frame.cluster:
		return "enter open,←→ sort,/ filter,g " + [...]string{"apps", "queues", "nodes"}[t.grouping] + ",? help,q quit"
	}
	return "enter open,←→ sort,/ filter,g group,? help,q quit"
}

// headerLines returns the header. Its last line is for an error or a note.
func (t *top) headerLines(width int) []line {
	f := t.frame
	stamp := line{{f.time.Local().Format(time.TimeOnly), plain}}
	switch {
	case f.awaited != "":
		stamp = nil
	case f.past != nil:
		stamp = f.past.stamp(f.time, t.playback.playing)
	case t.problem != nil:
		stamp = line{{"last figures at ", faint}, stamp[0]}
	}
	title := line{{table.Shorten(table.Printable(f.title), max(12, width/3)), strong}, {"  " + f.subtitle, plain}}
	lines := append([]line{apart(title, stamp, width)}, f.summary(width)...)
	if f.alert != "" {
		lines = append(lines, line{{table.Shorten(f.alert, width), alarm}})
	}
	var notes []string
	if t.queue != (queueName{}) {
		notes = append(notes, "queue: "+table.Shorten(t.queue.String(), goodNameWidth))
	}
	if t.app != "" {
		notes = append(notes, "application: "+table.Shorten(table.Printable(t.app), goodNameWidth))
	}
	if t.filter != "" && !t.typing {
		notes = append(notes, "filter: "+t.filter)
	}
	switch {
	case f.past != nil && (t.problem != nil || f.past.text != ""):
		return append(lines, f.past.lines(t.problem, width)...)
	case t.problem != nil:
		for _, part := range table.Wrap("NOT LIVE: "+t.problem.Error(), width) {
			lines = append(lines, bar(part, width, banner))
		}
		return lines
	case notes == nil:
		return append(lines, line{{f.note, faint}})
	}
	return append(lines, line{{strings.Join(notes, "  "), warning}, {"  " + f.note, faint}})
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

func (t *top) listLines(width int) (lines []line, position string) {
	s, o := t.sheet(), t.sortOrder()
	rows, cursor := t.list()
	t.offset = max(0, min(t.offset, cursor, len(rows)-t.page), cursor-t.page+1)
	shown := rows[t.offset:min(len(rows), t.offset+t.page)]
	widths := layout(s, t.columns.choose(s, o.name), rows, shown, width)
	lines = append(lines, s.aligned(widths, func(i int) span { return titleSpan(&s.fields[i], o) }))
	for i, r := range shown {
		l := s.aligned(widths, func(i int) span { return t.cellSpan(s, r, i, widths[i]) })
		if t.offset+i == cursor && t.cursor != "" {
			l = line{{l.String(), selected}}
		} else if t.offset+i == cursor {
			l[0].style = selected // only the name, until the user moves the selection
		}
		lines = append(lines, l)
	}
	if len(rows) == 0 {
		return append(lines, line{{t.emptyText(), faint}}), ""
	}
	return lines, fmt.Sprintf("%d-%d of %d", t.offset+1, t.offset+len(shown), len(rows)+s.unsent)
}

func (t *top) emptyText() string {
	switch {
	case t.frame.awaited != "" && t.problem != nil:
		return ""
	case t.frame.awaited != "":
		return "waiting for " + t.frame.awaited
	case t.filter != "":
		return "nothing matches the filter"
	}
	return "no " + t.sheet().noun
}

// aligned lays out a line that has a span for each field in view.
func (s *sheet) aligned(widths []int, spanOf func(field int) span) (l line) {
	gap := ""
	for i, width := range widths {
		if width > 0 {
			part := spanOf(i)
			l, gap = append(l, span{gap + table.Pad(part.text, width, s.fields[i].key != ""), part.style}), " "
		}
	}
	return l
}

func titleSpan(f *field, o order) span {
	switch {
	case f.name != o.name:
		return span{f.title, heading}
	case o.descends(f):
		return span{f.title + "▼", sortHeading}
	}
	return span{f.title + "▲", sortHeading}
}

func (t *top) cellSpan(s *sheet, r *row, i, width int) span {
	f, text := &s.fields[i], r.cells[i].format(&s.fields[i])
	switch share := s.index("memory-percent"); {
	case i == 0:
		return span{text, plain}
	case f.name == trendField:
		return span{sparkline(t.history[r.id], width), accent}
	case f.name == "state" && positive(r.cells[i].value):
		return span{text, warning}
	case f.key == "":
		return span{text, faint}
	case f.name == "memory" && share >= 0 && r.cells[share].value.Available():
		i = share // whose column may not be on the screen
	}
	return span{text, severity(r.cells[i].value, s.fields[i].warn, s.fields[i].alarm, plain)}
}

func (t *top) detailLines(width int) []line {
	s := t.sheet()
	i := slices.IndexFunc(s.rows, func(r row) bool { return r.id == t.open.id })
	if i >= 0 {
		t.open = &s.rows[i]
	}
	d := t.open.details(width)
	lines := append([]line{bar(table.Printable(d.title), width, sortHeading)}, labelled(d.facts, 8, width, faint)...)
	lines = append(lines, nil)
	if i < 0 {
		return append(lines, line{{"It has ended, or is no longer listed.", warning}})
	}
	if c, f := t.open.container, t.frame; c != nil {
		if f.processesErr != nil {
			for _, part := range table.Wrap("Processes: "+f.processesErr.Error(), width) {
				lines = append(lines, line{{part, faint}})
			}
		} else if f.open == c.ID {
			lines = append(lines, processLines(f.processes, c.Metrics.Processes, width)...)
		}
		lines = append(lines, nil)
	}
	return append(append(lines, bar("FIGURES", width, heading)), d.figures...)
}

func (t *top) helpLines(width int) []line {
	const labelWidth = 11
	keys := [][2]string{
		{"↑ ↓ j k", "Select or scroll. Page Up, Page Down, Home and End work too."},
		{"enter esc", "Open a row, and go back. On a hub, a node opens to its containers and a queue to its applications."},
		{"i", "Show all the figures of a row."},
		{"← → < >", "Sort by another column, also one that had no room. c is CPU, m is memory and r reverses."},
		{"/", "Filter. Each word must be in a row's name, workload, application, queue, user or runtime, in any case."},
		{"g", "Group by application. Throttling, waits and MEM% are then the worst container's, and the rest are sums. On a hub, list nodes, applications or queues."},
	}
	if t.frame.past != nil {
		keys = append(keys, replayKeys()...)
	}
	columns := [][2]string{{table.Dash, "Unavailable. Open the row for the reason."}, {"12.5+", "A sum that lacks some of its members."}}
	for _, f := range t.sheet().fields {
		columns = append(columns, [2]string{f.title, f.help})
	}
	columns = append(columns, [2]string{"", "A column is left out where no row has its figure, and gives way to others while its rows are all alike."})
	return slices.Concat([]line{bar("HELP", width, heading)}, labelled(keys, labelWidth, width, strong),
		[]line{nil, bar("COLUMNS", width, heading)}, labelled(columns, labelWidth, width, strong))
}

// plainLines returns the output for a pipe.
func (t *top) plainLines() (lines []string) {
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
	if findField(s.fields, t.order.name) < 0 {
		lines = append(lines, fmt.Sprintf("These %s have no column %s, so they are sorted by CPU.", s.noun, t.order.name))
	}
	var fields []int
	var columns []table.Column
	for i, f := range s.fields {
		if f.name != trendField && (f.name == o.name || f.rank <= plainRank && !f.rate && !f.repeats && (f.name != appNameField || s.interestOf(i) > empty)) {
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
	if s.unsent > 0 {
		lines = append(lines, fmt.Sprintf("(and %d more)", s.unsent))
	}
	return lines
}

// nodeSummary is the header of a node: its CPU, its memory, its GPUs and its pressure.
func nodeSummary(s *metric.Snapshot, width int) []line {
	n, barWidth := &s.Node.Metrics, min(max(width-62, 5), 50)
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
	return slices.Concat([]line{
		meter("CPU", n.CPUTotalCoresPercent, barWidth, fmt.Sprintf("of %s cores, %s in containers",
			table.Format(n.CPULogicalCores, metric.Number), sum(table.WithPercentSign(n.ContainersCPUTotalCoresPercent), n.ContainersCPUMissing))),
		meter("MEM", n.MemoryUsedPercent, barWidth, fmt.Sprintf("of %s, %s in containers",
			table.Format(n.MemoryTotalBytes, metric.Bytes), sum(table.Format(n.ContainersMemoryBytes, metric.Bytes), n.ContainersMemoryMissing))),
	}, gpuSummary(s, barWidth), []line{waits})
}

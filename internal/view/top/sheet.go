package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A sheet is one of top's lists: containers, applications or nodes.
type sheet struct {
	noun   string  // what a row is, in the plural
	fields []field // the first is the name
	rows   []row
	unsent int // further rows, which a hub did not send
}

// A field is a column of a sheet.
type field struct {
	name, title, help string // name is for --sort
	// key is the figure's key in the catalogue. It is empty for a column of text.
	key   string
	unit  metric.Unit
	width int
	// rank says which fields a narrow terminal keeps: the lowest.
	rank int
	// warn and alarm are the values at which a figure takes a colour, unless 0.
	warn, alarm float64
	fixed       bool // the rows cannot be sorted by it
}

// A cell is a text or a figure.
type cell struct {
	text    string
	value   metric.Value
	partial bool // a sum that lacks some of its members
}

type row struct {
	id     string // stays the same between frames, and is unique among all sheets
	cells  []cell
	search string // what a filter looks in
	// Opening a row shows its details or, if it has none, the containers of its app.
	details   func(width int) details
	container *metric.Container
	app       string
}

// trendField is the sparkline, which draws the field named "cpu".
const trendField = "trend"

func textField(name, help string, width, rank int) field {
	return field{name: name, title: strings.ToUpper(name), help: help, width: width, rank: rank}
}

// figureFields returns a constructor of fields for the figures of a catalogue.
func figureFields[M any](catalogue metric.Catalogue[M]) func(name, title, key string, rank int) field {
	return func(name, title, key string, rank int) field {
		def, _ := catalogue.Lookup(key)
		return field{name: name, title: title, help: def.Help, key: key, unit: def.Unit, width: max(6, len(title)+1), rank: rank}
	}
}

func (f field) coloured(warn, alarm float64) field {
	f.warn, f.alarm = warn, alarm
	return f
}

func (f field) unsortable() field {
	f.fixed = true
	return f
}

func sparklineField() field {
	return textField(trendField, "Recent CPU use. The top is 100, or the row's highest value if that is more.", 8, 0).unsortable()
}

func containerFields() []field {
	figure := figureFields(metric.ContainerCatalogue())
	return []field{
		textField("name", "The container's name, or its id.", 0, 0),
		textField("runtime", "What started it.", 10, 4),
		textField("queue", "Its YARN queue or Kubernetes namespace.", 14, 11),
		figure("cpu", "CPU%", "cpu_per_core_percent", 0),
		sparklineField(),
		figure("node", "NODE%", "cpu_total_cores_percent", 1),
		figure("yarn", "YARN%", "cpu_yarn_capped_percent", 1),
		figureFields(metric.UsageCatalogue())("vcores", "VCORES", "cpu_vcores", 6),
		figure("time", "TIME", "cpu_seconds", 9),
		figure("throttled", "THRT%", "cpu_throttled_percent", 2).coloured(5, 25),
		figure("pressure", "WAIT%", "cpu_pressure_percent", 2).coloured(20, 50),
		figure("memory", "MEM", "memory_footprint_bytes", 0),
		figure("limit", "LIMIT", "memory_limit_bytes", 1),
		figure("memory-percent", "MEM%", "memory_limit_percent", 3).coloured(80, 95),
		figure("reserved", "RESVD", "allocated_memory_bytes", 8),
		figure("memory-pressure", "MWAIT%", "memory_pressure_percent", 5).coloured(1, 10),
		figure("io-pressure", "IOWAIT%", "io_pressure_percent", 5).coloured(20, 50),
		figure("oom", "OOM", "oom_kills", 10).coloured(1, 1),
		figure("threads", "THREADS", "threads", 7),
		figure("gpu", "GPU%", "gpu_percent", 0),
		figure("gpu-memory", "GPUMEM", "gpu_memory_bytes", 1),
		figure("gpus", "GPU-RESVD", "allocated_gpus", 3),
	}
}

// SortNames lists the columns that top can sort by.
func SortNames() (names []string) {
	for _, f := range containerFields() {
		if !f.fixed {
			names = append(names, f.name)
		}
	}
	return names
}

func (s *sheet) index(name string) int {
	return slices.IndexFunc(s.fields, func(f field) bool { return f.name == name })
}

// containerSheet has a row for each container.
func containerSheet(s *metric.Snapshot) *sheet {
	out := &sheet{noun: "containers", fields: containerFields(), rows: make([]row, len(s.Containers))}
	if len(s.GPUs) == 0 {
		out.fields = withoutGPUs(out.fields)
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		name := c.DisplayName()
		out.rows[i] = row{
			id: "container " + c.ID, container: c, app: appOf(c),
			cells:   cellsOf(out.fields, metric.ContainerCatalogue(), &table.AsShown(c).Metrics, name, string(c.Runtime), c.Queue),
			search:  strings.Join([]string{name, c.ID, c.Name, c.App, c.Queue, c.User, string(c.Runtime)}, "\n"),
			details: func(width int) details { return containerDetails(c, width) },
		}
	}
	return out
}

// cellsOf makes the cells of a row: the texts first, and then the figures.
func cellsOf[M any](fields []field, catalogue metric.Catalogue[M], figures *M, texts ...string) []cell {
	cells := make([]cell, len(fields))
	for i := range fields {
		if i < len(texts) {
			cells[i].text = texts[i]
		} else if def, ok := catalogue.Lookup(fields[i].key); ok {
			cells[i].value = def.Get(figures)
		}
	}
	return cells
}

// appOf identifies a container's application. Pods of one name can be in
// several namespaces.
func appOf(c *metric.Container) string {
	if c.App != "" && c.Runtime == metric.Kubernetes {
		return c.Queue + "/" + c.App
	}
	return c.App
}

// byApp returns a sheet in which one row stands for the containers of each
// application. A container of no application keeps its own.
func (s *sheet) byApp() *sheet {
	out := &sheet{noun: "applications and other containers", fields: s.fields}
	members := map[string][]row{}
	for _, r := range s.rows {
		members[r.app] = append(members[r.app], r)
	}
	for _, r := range s.rows {
		if r.app == "" {
			out.rows = append(out.rows, r)
		} else if r.container == members[r.app][0].container {
			out.rows = append(out.rows, s.combine(members[r.app]))
		}
	}
	return out
}

func (s *sheet) combine(members []row) row {
	first := &members[0]
	app := row{id: "app " + first.app, app: first.app, cells: slices.Clone(first.cells)}
	app.cells[0].text = fmt.Sprintf("%s (%d)", first.container.App, len(members))
	ids := map[string]bool{}
	var search []string
	for _, m := range members {
		ids[m.container.ID], search = true, append(search, m.search)
	}
	app.search = strings.Join(search, "\n")
	for j, f := range s.fields {
		if f.key == "" {
			continue
		}
		var sum metric.Total
		var worst metric.Value
		for _, m := range members {
			v := m.cells[j].value
			worst = v.Max(worst).Or(v).Or(worst)
			if !ids[m.container.Parent] { // otherwise its parent includes it
				sum.Add(v)
			}
		}
		switch f.name {
		case "throttled", "pressure", "memory-percent", "memory-pressure", "io-pressure": // shares of different wholes
			app.cells[j] = cell{value: worst}
		case "limit":
			app.cells[j] = cell{value: sum.Whole()}
		default:
			app.cells[j] = cell{value: sum.Partial(), partial: sum.Missing() > 0}
		}
	}
	return app
}

// An order is a field's name and a direction. Figures start with the greatest
// and texts with the first.
type order struct {
	name     string
	reversed bool
}

func (o order) descends(f *field) bool { return o.reversed == (f.key == "") }

// usable returns o, or the default order if the sheet cannot be sorted that way.
func (s *sheet) usable(o order) order {
	if i := s.index(o.name); i < 0 || s.fields[i].fixed {
		return order{name: "cpu"}
	}
	return o
}

// sort orders some of the sheet's rows. In either direction, what is unavailable comes last.
func (s *sheet) sort(rows []*row, o order) {
	by, memory := s.index(o.name), s.index("memory")
	known := func(c *cell) int {
		if c.text != "" || c.value.Available() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(rows, func(a, b *row) int {
		x, y := &a.cells[by], &b.cells[by]
		result := cmp.Or(strings.Compare(x.text, y.text), table.Descending(x.value, y.value))
		if o.reversed {
			result = -result
		}
		return cmp.Or(known(x)-known(y), result, table.Descending(a.cells[memory].value, b.cells[memory].value))
	})
}

func (c cell) format(f *field) string {
	switch {
	case f.key == "":
		return cmp.Or(table.Printable(c.text), table.Dash)
	case c.partial && c.value.Available():
		return table.Format(c.value, f.unit) + "+"
	}
	return table.Format(c.value, f.unit)
}

func positive(v metric.Value) bool {
	f, _ := v.Float()
	return f > 0
}

// historyLength is the number of points of the widest sparkline.
const historyLength = 30

// A history holds the recent CPU figures of each row, oldest first.
type history map[string][]metric.Value

// extended returns a history with the sheets' new figures added, and without the
// rows that have gone.
func (h history) extended(sheets ...*sheet) history {
	next := history{}
	for _, s := range sheets {
		cpu := s.index("cpu")
		for _, r := range s.rows {
			points := h[r.id]
			next[r.id] = append(slices.Clip(points[max(0, len(points)-historyLength+1):]), r.cells[cpu].value)
		}
	}
	return next
}

// sparkline draws the last points, the oldest at the left. A point that is
// unavailable is blank, and only an idle one is at the very bottom.
func sparkline(points []metric.Value, width int) string {
	levels := []rune("▁▂▃▄▅▆▇") // full blocks would join the row above
	points = points[max(0, len(points)-width):]
	top := metric.Of(100)
	for _, p := range points {
		top = top.Max(p).Or(top)
	}
	out := []rune(strings.Repeat(" ", width))
	for i, p := range points {
		if share, ok := p.Div(top).Float(); ok {
			const idle = 0.02
			level := int(math.Ceil(max(0, share-idle) / (1 - idle) * float64(len(levels)-1)))
			out[i] = levels[min(level, len(levels)-1)]
		}
	}
	return string(out)
}

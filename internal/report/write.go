package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// jsonVersion changes when a member of the JSON changes its meaning or goes.
const jsonVersion = 1

// WriteJSON writes the report as one object, with a line for each group.
func (r *Report) WriteJSON(w io.Writer) error {
	rows, err := r.sorted()
	if err != nil {
		return err
	}
	head, err := json.Marshal(struct {
		Version  int                 `json:"version"`
		By       Grouping            `json:"by"`
		Since    time.Time           `json:"since,omitzero"`
		Until    time.Time           `json:"until,omitzero"`
		FirstEnd time.Time           `json:"first_end,omitzero"`
		LastEnd  time.Time           `json:"last_end,omitzero"`
		Hosts    int                 `json:"hosts_omitted"`
		Rule     string              `json:"rule"`
		Currency string              `json:"currency,omitempty"`
		Nodes    int                 `json:"nodes"`
		Missing  []usage.MissingNode `json:"missing_nodes,omitempty"`
		Total    jsonSums            `json:"total"`
	}{
		jsonVersion, r.opts.By, cmp.Or(r.coverage.Since, r.opts.Since).UTC(), cmp.Or(r.coverage.Until, r.opts.Until).UTC(), r.firstEnd.UTC(), r.lastEnd.UTC(),
		r.hosts, strings.ReplaceAll(r.rule(), "\n", " "), r.opts.Prices.Currency, r.coverage.Nodes, r.coverage.Missing, r.total.jsonSums(r.opts.Prices),
	})
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	out.Write(head[:len(head)-1])
	out.WriteString(`,"groups":[`)
	separator := "\n"
	if err := rows.each(func(g *group) error {
		line, err := json.Marshal(jsonGroup{g.name, g.runtime, g.queue, g.node, g.jsonSums(r.opts.Prices)})
		if err != nil {
			return err
		}
		out.WriteString(separator)
		separator = ",\n"
		_, err = out.Write(line)
		return err
	}); err != nil {
		return err
	}
	out.WriteString("]}\n")
	return out.Flush()
}

type jsonGroup struct {
	Name    string `json:"name"`
	Runtime string `json:"runtime"`
	Queue   string `json:"queue"`
	Node    string `json:"node"`
	jsonSums
}

type jsonSums struct {
	Records     int                     `json:"records"`
	Running     int                     `json:"running"`
	Incomplete  int                     `json:"incomplete"`
	Unallocated int                     `json:"unallocated"`
	Metrics     map[string]metric.Value `json:"metrics"`
	Unavailable map[string]string       `json:"unavailable"`
	Missing     map[string]int          `json:"missing"`
	Doubts      map[string][]string     `json:"doubts"`
}

func (g *group) jsonSums(prices usage.Prices) jsonSums {
	s := jsonSums{g.records + g.running, g.running, g.incomplete, g.unallocated, map[string]metric.Value{}, map[string]string{}, map[string]int{}, map[string][]string{}}
	for f := range figureCount {
		key, v := figureKeys[f], g.value(f)
		s.Metrics[key] = v
		if reason, absent := v.Reason(); absent {
			s.Unavailable[key] = reason.String()
		}
		if g.missing[f] > 0 {
			s.Missing[key] = g.missing[f]
		}
		if d := g.doubts(f); d != 0 {
			s.Doubts[key] = d.Keys()
		}
	}
	for i, cost := range g.costs(prices) {
		if prices.Set() {
			s.Metrics[costKeys[i]] = cost
		}
		if reason, absent := cost.Reason(); absent && prices.Set() {
			s.Unavailable[costKeys[i]] = reason.String()
		}
	}
	return s
}

type csvColumn struct {
	title string
	cell  func(*group) string
}

// csvColumns lists the columns. New ones go last, since readers count them.
func csvColumns(prices usage.Prices) []csvColumn {
	columns := []csvColumn{
		{"name", func(g *group) string { return table.CSVText(g.name) }},
		{"runtime", func(g *group) string { return table.CSVText(g.runtime) }},
		{"queue", func(g *group) string { return table.CSVText(g.queue) }},
		{"node", func(g *group) string { return table.CSVText(g.node) }},
		{"records", func(g *group) string { return strconv.Itoa(g.records + g.running) }},
		{"incomplete", func(g *group) string { return strconv.Itoa(g.incomplete) }},
		{"unallocated", func(g *group) string { return strconv.Itoa(g.unallocated) }},
	}
	addFigures := func(first, end figure) {
		for f := first; f < end; f++ {
			columns = append(columns, csvColumn{figureKeys[f], func(g *group) string { return table.CSVValue(g.value(f)) }})
		}
		for f := first; f < end; f++ {
			columns = append(columns, csvColumn{figureKeys[f] + "_missing", func(g *group) string { return strconv.Itoa(g.missing[f]) }})
		}
	}
	addFigures(0, minCPU)
	addFigures(minCPU, reservedGPU)
	for _, f := range [...]figure{suggestedCPU, suggestedMemory} {
		columns = append(columns, csvColumn{figureKeys[f] + "_doubts", func(g *group) string { return strings.Join(g.doubts(f).Keys(), " ") }})
	}
	addFigures(reservedGPU, figureCount)
	columns = append(columns, csvColumn{"running", func(g *group) string { return strconv.Itoa(g.running) }})
	for i := 0; prices.Set() && i < len(costKeys); i++ {
		columns = append(columns, csvColumn{costKeys[i], func(g *group) string { return table.CSVValue(g.costs(prices)[i]) }})
	}
	return columns
}

// WriteCSV writes a header and a row for each group. It has no total, which a
// spreadsheet would add to the rest.
func (r *Report) WriteCSV(w io.Writer) error {
	rows, err := r.sorted()
	if err != nil {
		return err
	}
	out, columns := csv.NewWriter(w), csvColumns(r.opts.Prices)
	row := make([]string, len(columns))
	for i, column := range columns {
		row[i] = column.title
	}
	_ = out.Write(row) // a later Write or Error repeats any failure
	err = rows.each(func(g *group) error {
		for i, column := range columns {
			row[i] = column.cell(g)
		}
		return out.Write(row)
	})
	out.Flush()
	return cmp.Or(err, out.Error())
}

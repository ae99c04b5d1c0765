package table

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"jiffymon/metric"
)

// CSVText makes a cell of text that a spreadsheet will not run as a formula,
// by putting an apostrophe before text that starts like one. Where decimals
// have a comma, spreadsheets also start a cell after each semicolon.
func CSVText(s string) string {
	cells := strings.Split(Printable(s), ";")
	for i, cell := range cells {
		start := strings.TrimLeftFunc(cell, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		// The full-width forms start formulas in East Asian locales.
		if strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}

// CSVValue makes a cell of a figure: the unrounded number, or nothing.
func CSVValue(v metric.Value) string {
	if !v.Available() {
		return ""
	}
	return v.String()
}

// CSVTime makes a cell of a time: RFC 3339 in UTC, or nothing for the zero time.
func CSVTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z07:00")
}

// AppendCSVKeys appends the title of a column for each figure of a catalogue.
func AppendCSVKeys[M any](row []string, catalogue metric.Catalogue[M]) []string {
	for d := range catalogue.All() {
		row = append(row, d.Key)
	}
	return row
}

// AppendCSVValues appends the cells that go with [AppendCSVKeys].
func AppendCSVValues[M any](row []string, catalogue metric.Catalogue[M], figures *M) []string {
	for d := range catalogue.All() {
		row = append(row, CSVValue(d.Get(figures)))
	}
	return row
}

// A CSVWriter writes snapshots as CSV: one header, then a row for each
// container of each snapshot.
type CSVWriter struct {
	out     *csv.Writer
	started bool
}

// NewCSVWriter returns a CSVWriter that writes to w.
func NewCSVWriter(w io.Writer) *CSVWriter { return &CSVWriter{out: csv.NewWriter(w)} }

// Write writes the rows of s and flushes them.
func (w *CSVWriter) Write(s *metric.Snapshot) error {
	catalogue, gpu := metric.ContainerCatalogue().SplitGPU() // new columns go last, since readers count them
	if !w.started {
		w.started = true
		titles := []string{"time", "seq", "node", "id", "runtime", "name", "app", "queue", "user", "parent",
			"cpu_source", "memory_source"}
		titles = append(AppendCSVKeys(titles, catalogue), "cpu_parent", "memory_parent", "io_parent", "pids_parent",
			"cpu_limit_cgroup", "memory_limit_cgroup", "pids_limit_cgroup")
		if err := w.out.Write(AppendCSVKeys(titles, gpu)); err != nil {
			return err
		}
	}
	var row []string
	for i := range s.Containers {
		c := &s.Containers[i]
		row = append(row[:0], CSVTime(s.Time), strconv.FormatUint(s.Seq, 10))
		for _, text := range []string{s.Node.Name, c.ID, string(c.Runtime), c.Name, c.App, c.Queue, c.User, c.Parent,
			string(c.Source.CPU), string(c.Source.Memory)} {
			row = append(row, CSVText(text))
		}
		row = AppendCSVValues(row, catalogue, &c.Metrics)
		for _, text := range []string{c.Parents.CPU, c.Parents.Memory, c.Parents.IO, c.Parents.PIDs,
			c.LimitCgroups.CPU, c.LimitCgroups.Memory, c.LimitCgroups.PIDs} {
			row = append(row, CSVText(text))
		}
		row = AppendCSVValues(row, gpu, &c.Metrics)
		if err := w.out.Write(row); err != nil {
			return err
		}
	}
	w.out.Flush()
	return w.out.Error()
}

// Package table formats figures and snapshots as text, tables and CSV. It reads
// only the types of package metric.
package table

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// DefaultWidth is the width that a table aims for if there is no terminal.
const DefaultWidth = 80

// A Column describes one column of a [Table].
type Column struct {
	Title string
	Right bool // align to the right, as for numbers
	// MinWidth, if not zero, lets the column's cells be shortened to that many
	// terminal cells in a table that is too wide.
	MinWidth int
}

// A Table lays out text in aligned columns. An empty cell shows as a dash, and
// text that is not safe for a terminal is cleaned.
//
// Call Add for each row, and then Lines. If the rows are too many to keep, call
// Measure for each, then Lines for the titles, and then Line for each.
type Table struct {
	columns []Column
	needed  []int      // by each column's widest cell
	widths  []int      // as the last call of Lines fitted them
	rows    [][]string // the first is the titles
}

// New returns a table with no rows.
func New(columns ...Column) *Table {
	t := &Table{columns: columns, needed: make([]int, len(columns))}
	var titles []string
	for _, c := range columns {
		titles = append(titles, c.Title)
	}
	t.Add(titles...)
	return t
}

// Add adds a row with a cell for each column.
func (t *Table) Add(cells ...string) {
	t.Measure(cells...)
	t.rows = append(t.rows, slices.Clone(cells))
}

// Measure widens the columns to hold a row.
func (t *Table) Measure(cells ...string) {
	for i, cell := range cells {
		t.needed[i] = max(t.needed[i], uniseg.StringWidth(cmp.Or(Printable(cell), Dash)))
	}
}

// Lines returns the titles and the rows that were added. It first narrows the
// columns to fit in width terminal cells, as far as their MinWidth allows. A
// width of 0 shortens nothing.
func (t *Table) Lines(width int) []string {
	t.widths = slices.Clone(t.needed)
	total := len(t.widths) - 1 // the spaces between columns
	for _, w := range t.widths {
		total += w
	}
	for ; width > 0 && total > width; total-- {
		widest := -1
		for i, c := range t.columns {
			if c.MinWidth > 0 && t.widths[i] > c.MinWidth && (widest < 0 || t.widths[i] > t.widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		t.widths[widest]--
	}
	lines := make([]string, len(t.rows))
	for i, row := range t.rows {
		lines[i] = t.Line(row...)
	}
	return lines
}

// Line lays out one row in the widths of the last call of Lines.
func (t *Table) Line(cells ...string) string {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		padded[i] = Pad(cmp.Or(Printable(cell), Dash), t.widths[i], t.columns[i].Right)
	}
	return strings.TrimRight(strings.Join(padded, " "), " ")
}

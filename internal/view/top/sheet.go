package top

import (
	"cmp"
	"slices"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A sheet is one of top's lists: containers, applications, queues or nodes.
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
	width int // the least for a figure, and the most for a text
	// rank says which fields a narrow terminal keeps: the lowest.
	rank int
	// warn and alarm are the values at which a figure takes a colour, unless 0.
	warn, alarm float64
	// least is the value that some row must reach for the column to be worth its room.
	least    float64
	repeats  bool // it has the same figures as another field
	wideOnly bool // it is another field on a different scale
	rate     bool // its figure is the growth of key's counter in a second
	byValue  bool // a text that sorts by its cell's value, the greatest first
	local    bool // a hub cannot sort by it
}

// A cell is a text or a figure.
type cell struct {
	text    string
	value   metric.Value
	partial bool // a sum that lacks some of its members
}

type row struct {
	id        string // stays the same between frames, and is unique among all sheets
	cells     []cell
	matches   func(table.Filter) bool
	details   func(width int) details // nil for the sum of an application's containers
	container *metric.Container
	app       string
	// Opening a hub's row lists the containers of its node or the applications of its queue.
	node  string
	queue queueName
}

func textField(name, help string, width, rank int) field {
	return field{name: name, title: strings.ToUpper(name), help: help, width: width, rank: rank}
}

// figureFields returns a constructor of fields for the figures of a catalogue.
func figureFields[M any](catalogue metric.Catalogue[M]) func(name, title, key string, rank int) field {
	return func(name, title, key string, rank int) field {
		def, _ := catalogue.Lookup(key)
		return field{name: name, title: title, help: def.Help, key: key, unit: def.Unit, width: max(leastWidth(def.Unit), len(title)+1), rank: rank}
	}
}

// leastWidth holds the usual figures of a unit, so that columns seldom move.
func leastWidth(unit metric.Unit) int {
	if unit == metric.Number {
		return 4
	}
	return 6
}

func (f field) coloured(warn, alarm float64) field {
	f.warn, f.alarm = warn, alarm
	return f
}

func (f field) ranked(rank int) field {
	f.rank = rank
	return f
}

func (f field) quietBelow(least float64) field {
	f.least = least
	return f
}

func (f field) sortedByValue() field {
	f.byValue = true
	return f
}

func (s *sheet) index(name string) int {
	return slices.IndexFunc(s.fields, func(f field) bool { return f.name == name })
}

// named returns the filter test of a row that has some names.
func named(names ...string) func(table.Filter) bool {
	return func(f table.Filter) bool { return f.Matches(names...) }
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

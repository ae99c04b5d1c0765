package top

import (
	"slices"
	"time"

	"github.com/rivo/uniseg"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

const (
	minNameWidth = 20
	// Spare room goes to the names up to this width, then to more fields.
	goodNameWidth = 44
	wideTerminal  = 120
	// Fields up to essentialRank are shown even if the names must be shortened.
	essentialRank = 2
	// Fields up to plainRank are in the plain table.
	plainRank = 4
	// dullRank is added to the rank of a field whose rows are all alike.
	dullRank = 100
	// interestLasts is how long a column keeps its place after it had something to show.
	interestLasts = time.Minute
)

// An interest says how much a column has to show.
type interest int

const (
	empty    interest = iota // no row has it, or it repeats another column
	dull                     // the same text in every row, or figures of next to nothing
	telling                  // rows can be told apart by it
	alarming                 // some figure takes a colour
)

func (s *sheet) interestOf(field int) (most interest) {
	f := &s.fields[field]
	if f.repeats {
		return empty
	}
	for i := range s.rows {
		c := &s.rows[i].cells[field]
		switch n, known := c.value.Float(); {
		case known && f.warn > 0 && n >= f.warn:
			return alarming
		case known && n > 0 && n >= f.least, c.text != s.rows[0].cells[field].text:
			most = telling
		case known, c.text != "", c.value == metric.Absent(metric.WarmingUp):
			most = max(most, dull)
		}
	}
	return most
}

// columns remembers the interest of each field, so that they do not come and go with every frame.
type columns map[columnID]recentInterest

type columnID struct{ sheet, field string }

type recentInterest struct {
	interest
	at time.Time
}

func (c columns) observe(now time.Time, sheets ...*sheet) {
	for _, s := range sheets {
		for i := 0; s != nil && i < len(s.fields); i++ {
			id := columnID{s.noun, s.fields[i].name}
			if found := s.interestOf(i); found >= c[id].interest || now.Sub(c[id].at).Abs() > interestLasts {
				c[id] = recentInterest{found, now}
			}
		}
	}
}

// A column is a field that has something to show, and its rank at the moment.
type column struct{ field, rank int }

// choose returns a sheet's columns, from the one that is shown first. That is the name.
func (c columns) choose(s *sheet, sortedBy string) []column {
	chosen := []column{{0, -2}}
	for i := 1; i < len(s.fields); i++ {
		f := &s.fields[i]
		switch found := c[columnID{s.noun, f.name}].interest; {
		case f.name == sortedBy:
			chosen = append(chosen, column{i, -1})
		case f.rank == 0, found == telling:
			chosen = append(chosen, column{i, f.rank})
		case found == alarming:
			chosen = append(chosen, column{i, 1})
		case found == dull:
			chosen = append(chosen, column{i, f.rank + dullRank})
		}
	}
	slices.SortStableFunc(chosen, func(a, b column) int { return a.rank - b.rank })
	return chosen
}

// layout returns the width of each field, which is 0 for those left out.
func layout(s *sheet, chosen []column, rows, shown []*row, width int) []int {
	widths := make([]int, len(s.fields))
	widths[0] = width
	forNames := min(max(longestText(rows, 0)+1, minNameWidth), goodNameWidth)
	for _, c := range chosen[1:] {
		if s.fields[c.field].wideOnly && width < wideTerminal && c.rank > 0 {
			continue
		}
		need := s.widthOf(c.field, rows, shown)
		if left := widths[0] - need - 1; left < minNameWidth || left < forNames && c.rank > essentialRank {
			break
		}
		widths[c.field], widths[0] = need, widths[0]-need-1
	}
	if trend := s.index(trendField); widths[trend] > 0 {
		spare := min(max(0, widths[0]-forNames), historyLength-widths[trend])
		widths[trend], widths[0] = widths[trend]+spare, widths[0]-spare
	}
	return widths
}

func (s *sheet) widthOf(field int, rows, shown []*row) int {
	f := &s.fields[field]
	switch {
	case f.name == trendField:
		return f.width
	case f.key == "":
		return max(min(longestText(rows, field), f.width), len(f.title)+1)
	}
	width := f.width
	for _, r := range shown { // a number is never shortened
		width = max(width, len(r.cells[field].format(f)))
	}
	return width
}

// longestText is given the rows out of view too, so that scrolling moves no column.
func longestText(rows []*row, field int) (cells int) {
	for _, r := range rows {
		if text := r.cells[field].text; len(text) > cells {
			cells = max(cells, uniseg.StringWidth(table.Printable(text)))
		}
	}
	return cells
}

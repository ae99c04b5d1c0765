package hub

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	names "jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A schema says how rows of one kind are sorted, filtered and written.
type schema[R any] struct {
	name         string // of the list in JSON
	defaultOrder string // as the sort parameter gives it
	// figure returns the getter of the figure with that key, or nil.
	figure func(key string) func(R) metric.Value
	// compare orders rows by name, and never returns 0 for different rows.
	compare func(a, b R) int
	// matches applies the parameter q to the names that a row shows.
	matches func(row R, filter names.Filter) bool
	// fields are what a query can filter by.
	fields map[string]func(row R, want string) bool
	// encode is given the time of the row's view.
	encode func(row R, at time.Time) ([]byte, error)
}

// byName is the one order that is not by a figure.
const byName = "name"

// A table holds rows in their default order, and in each other order that has
// been asked for.
type table[R any] struct {
	// These are copied from the view that made the table.
	time     time.Time
	coverage coverage
	totals   *totals // only the nodes have them

	schema *schema[R]
	rows   []R
	orders map[string][]R // only the list's route uses it, for one query at a time
}

func newTable[R any](v *view, s *schema[R], rows []R) *table[R] {
	rows = s.sorted(rows, s.defaultOrder)
	return &table[R]{time: v.time, coverage: v.coverage, schema: s, rows: rows, orders: map[string][]R{s.defaultOrder: rows}}
}

// sorted puts rows that lack the figure last, whichever the direction: an
// unknown load is neither the least nor the greatest.
func (s *schema[R]) sorted(rows []R, order string) []R {
	key, descending := strings.CutPrefix(order, "-")
	if key == byName {
		out := slices.SortedFunc(slices.Values(rows), s.compare)
		if descending {
			slices.Reverse(out)
		}
		return out
	}
	type ranked struct {
		rank float64
		row  R
	}
	figure, all := s.figure(key), make([]ranked, len(rows))
	for i, row := range rows {
		f, ok := figure(row).Float()
		if !ok {
			f = math.Inf(1)
		} else if descending {
			f = -f
		}
		all[i] = ranked{f, row}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return s.compare(a.row, b.row)
	})
	out := make([]R, len(all))
	for i := range all {
		out[i] = all[i].row
	}
	return out
}

// page returns the rows that q asks for, and how many match it in all.
func (t *table[R]) page(q *query[R]) (rows []R, total int) {
	if rows = t.orders[q.order]; rows == nil {
		rows = t.schema.sorted(t.rows, q.order)
		t.orders[q.order] = rows
	}
	if len(q.filters) > 0 {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row R) bool {
			return slices.ContainsFunc(q.filters, func(matches func(R) bool) bool { return !matches(row) })
		})
	}
	total = len(rows)
	rows = rows[min(q.offset, total):]
	return rows[:min(q.limit, len(rows))], total
}

const (
	defaultLimit = 1000
	maxLimit     = 10000
)

// A query is a request for a page of a table.
type query[R any] struct {
	order         string
	filters       []func(R) bool
	offset, limit int
}

func (s *schema[R]) parseQuery(raw string) (*query[R], error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, fmt.Errorf("malformed query: %w", err)
	}
	q := &query[R]{order: s.defaultOrder, limit: defaultLimit}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if len(values[name]) > 1 {
			return nil, fmt.Errorf("%.40q is given more than once", name)
		}
		if want := s.set(q, name, values.Get(name)); want != "" {
			return nil, fmt.Errorf("%.40q=%.40q: want %s", name, values.Get(name), want)
		}
	}
	return q, nil
}

// set applies one parameter to q, or describes the valid values.
func (s *schema[R]) set(q *query[R], name, text string) (want string) {
	var err error
	switch field := s.fields[name]; {
	case name == "sort":
		q.order = text
		if key := strings.TrimPrefix(text, "-"); key != byName && s.figure(key) == nil {
			return "name or the key of a figure, after a - for the greatest first"
		}
	case name == "limit":
		if q.limit, err = strconv.Atoi(text); err != nil || q.limit < 1 || q.limit > maxLimit {
			return "a number from 1 to " + strconv.Itoa(maxLimit)
		}
	case name == "offset":
		if q.offset, err = strconv.Atoi(text); err != nil || q.offset < 0 {
			return "a number from 0"
		}
	case name == "q":
		filter := names.NewFilter(text)
		q.filters = append(q.filters, func(row R) bool { return s.matches(row, filter) })
	case field == nil:
		return "one of the parameters sort, limit, offset, q, " + strings.Join(slices.Sorted(maps.Keys(s.fields)), ", ")
	case (name == "stale" || name == "conflict") && text != "true" && text != "false":
		return "true or false"
	default:
		q.filters = append(q.filters, func(row R) bool { return field(row, text) })
	}
	return ""
}

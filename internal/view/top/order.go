package top

import (
	"cmp"
	"slices"
	"strings"

	"jiffymon/internal/view/table"
)

// An order is a field's name or heading, and a direction. Figures start with the
// greatest and texts with the first.
type order struct {
	name     string
	reversed bool
}

func (o order) descends(f *field) bool { return o.reversed == (f.key == "" && !f.byValue) }

// byRate reports whether containers in this order need their rates of disk or network.
func (o order) byRate() bool {
	fields := containerFields()
	i := findField(fields, o.name)
	return i >= 0 && fields[i].rate
}

func allFields() []field {
	return slices.Concat(containerFields(), nodeFields(), appFields(), queueFields())
}

// SortNames lists the names of the columns of all lists.
func SortNames() (names []string) {
	for _, f := range allFields() {
		if !slices.Contains(names, f.name) {
			names = append(names, f.name)
		}
	}
	return names
}

// IsSortKey reports whether a text is one of [SortNames], or a heading in any case.
func IsSortKey(text string) bool { return findField(allFields(), text) >= 0 }

// findField returns the index of the field that a text names, or -1. Of a hub's headings
// NODE and NODE%, "node" is the second, as it is among containers.
func findField(fields []field, text string) int {
	for _, is := range []func(f field) bool{
		func(f field) bool { return f.title == text },
		func(f field) bool { return f.name == text },
		func(f field) bool { return f.key != "" && strings.EqualFold(f.title, text) },
		func(f field) bool { return strings.EqualFold(f.title, text+"%") },
		func(f field) bool { return strings.EqualFold(f.title, text) },
	} {
		if i := slices.IndexFunc(fields, is); i >= 0 {
			return i
		}
	}
	return -1
}

// usable returns o with the name of its field, or the default order if the sheet has none such.
func (s *sheet) usable(o order) order {
	i := findField(s.fields, o.name)
	if i < 0 {
		return order{name: "cpu"}
	}
	return order{s.fields[i].name, o.reversed}
}

// sort orders some of the sheet's rows. In either direction, what is unavailable comes last.
func (s *sheet) sort(rows []*row, o order) {
	by, memory := s.index(o.name), s.index("memory")
	unknown := func(c *cell) int {
		if c.text != "" || c.value.Available() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(rows, func(a, b *row) int {
		x, y := &a.cells[by], &b.cells[by]
		result := cmp.Or(table.Descending(x.value, y.value), strings.Compare(x.text, y.text))
		if o.reversed {
			result = -result
		}
		return cmp.Or(unknown(x)-unknown(y), result, table.Descending(a.cells[memory].value, b.cells[memory].value))
	})
}

package report

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// sortBytes is the memory for the groups that a sorter has yet to sort.
	sortBytes = 8 << 20
	// mergeWidth is how many batches of a level are merged into one of the next.
	mergeWidth = 64
)

// A sorter sorts any number of groups in bounded memory, by merging sorted
// batches from a spool. It adds up groups that have the same key.
type sorter struct {
	order func(a, b *group) int
	spool *spool
	room  int // for the bytes of unsorted groups

	unsorted map[key]*group
	bytes    int
	batches  []batch // oldest first, so their levels never rise
}

// A batch is a sorted list of groups in a spool.
type batch struct {
	offset, length int64
	level          int // how many merges it has been through
}

func newSorter(order func(a, b *group) int, spool *spool, room int) *sorter {
	return &sorter{order: order, spool: spool, room: room, unsorted: map[key]*group{}}
}

// add adds g, which the caller must not use afterwards.
func (s *sorter) add(g *group) error {
	if known := s.unsorted[g.key]; known != nil {
		s.bytes -= known.size()
		known.add(g)
		g = known
	}
	s.unsorted[g.key] = g
	if s.bytes += g.size(); s.bytes < s.room {
		return nil
	}
	return s.flush()
}

func (s *sorter) flush() error {
	if len(s.unsorted) == 0 {
		return nil
	}
	groups := slices.SortedFunc(maps.Values(s.unsorted), s.order)
	clear(s.unsorted)
	s.bytes = 0
	latest, err := s.spool.write(func(put func(*group) error) error {
		for _, g := range groups {
			if err := put(g); err != nil {
				return err
			}
		}
		return nil
	})
	for err == nil {
		s.batches = append(s.batches, latest)
		first := len(s.batches) - mergeWidth
		if first < 0 || s.batches[first].level != latest.level {
			break
		}
		level := latest.level + 1
		latest, err = s.spool.write(func(put func(*group) error) error { return s.merge(s.batches[first:], put) })
		latest.level, s.batches = level, s.batches[:first]
	}
	return err
}

// each calls visit with every group in order, until that returns an error.
func (s *sorter) each(visit func(*group) error) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.merge(s.batches, visit)
}

// A cursor is the next group of a batch.
type cursor struct {
	*group
	age  int
	next func() (*group, error)
}

func (s *sorter) merge(batches []batch, visit func(*group) error) error {
	var cursors []cursor // in order, and the older first among equals
	advance := func(c cursor) (err error) {
		if c.group, err = c.next(); c.group == nil {
			return err
		}
		i, _ := slices.BinarySearchFunc(cursors, c, func(a, b cursor) int { return cmp.Or(s.order(a.group, b.group), a.age-b.age) })
		cursors = slices.Insert(cursors, i, c)
		return nil
	}
	for age, b := range batches {
		if err := advance(cursor{age: age, next: s.spool.read(b)}); err != nil {
			return err
		}
	}
	var sum *group
	for len(cursors) > 0 {
		first := cursors[0]
		cursors = slices.Delete(cursors, 0, 1)
		if sum == nil {
			sum = first.group
		} else {
			sum.add(first.group)
		}
		if err := advance(first); err != nil {
			return err
		}
		if len(cursors) == 0 || cursors[0].key != sum.key {
			if err := visit(sum); err != nil {
				return err
			}
			sum = nil
		}
	}
	return nil
}

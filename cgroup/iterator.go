package cgroup

import (
	"time"

	"jiffymon/internal/kernel"
)

// A RowSource reads a part of the figures of a whole hierarchy at once, as an eBPF
// iterator can.
type RowSource interface {
	// Rows returns those of the cgroups at and below a directory, and when it began
	// to read them. It may reuse spare.
	Rows(part kernel.Part, dir string, spare []kernel.CgroupRow) (_ []kernel.CgroupRow, began time.Time, _ error)
}

// An Iterator lets groups be read without their files. Their readings are the
// same either way. It is for one goroutine at a time.
type Iterator struct {
	fs     *FS
	source RowSource
	v1, v2 map[string][]column // by file
	audit  audit
}

// NewIterator returns an iterator over the root's hierarchies.
func (f *FS) NewIterator(source RowSource) *Iterator {
	return &Iterator{fs: f, source: source, v1: columnsV1(), v2: columnsV2()}
}

// hierarchyOf returns where a part's rows come from. PartMembers comes from both
// hierarchies that count CPU time.
func (f *FS) hierarchyOf(part kernel.Part) hierarchy {
	return f.home([kernel.PartCount]hierarchy{
		kernel.PartCPUV1: cpuacct, kernel.PartCPUV2: unified, kernel.PartBandwidth: cpu,
		kernel.PartMemory: memory, kernel.PartMemoryStat: memory, kernel.PartMemoryLimit: memory,
		kernel.PartPids: pids, kernel.PartIO: blkio, kernel.PartCpuset: cpuset,
		kernel.PartPressure: unified, kernel.PartMembers: cpuacct,
	}[part])
}

// serves reports whether a hierarchy is mounted, and is a source of a part.
func (f *FS) serves(h hierarchy, part kernel.Part) bool {
	if h == unified && part == kernel.PartCPUV1 {
		return false
	}
	return f.mounts[h] != "" && (h == f.hierarchyOf(part) || h == unified && part == kernel.PartMembers)
}

// MountsOf returns the directories over which a part would be read.
func (f *FS) MountsOf(part kernel.Part) (dirs []string) {
	for h := range hierarchyCount {
		if f.serves(h, part) {
			dirs = append(dirs, f.mounts[h])
		}
	}
	return dirs
}

// A sweep is the rows that a Reader has for one round of reads.
type sweep struct {
	iterator *Iterator // nil if the round has no rows
	full     bool
	passes   [kernel.PartCount][hierarchyCount]pass
}

// A pass is one part's rows from one hierarchy.
type pass struct {
	rows    []kernel.CgroupRow
	began   time.Time
	current bool             // the rows are this round's, and are trusted
	places  map[uint64]int32 // by inode; filled in when a round first needs it

	// These count the groups' questions in the last round that was not full, and in
	// the last that was. They are counted whether or not there were rows to answer.
	asked [2]int
}

// rowsPerFile is about how many rows can be had for the cost of reading one file.
const rowsPerFile = 8

// Sweep begins a round of reads with r, in place of [Reader.Forget]. It reads the
// rows that are worth their cost, going by the last such round. With full set, those
// include what only a full [Group.Read] needs.
//
// A full sweep also compares the rows of the cgroups at some paths with their files.
// If they disagree, that part is read from files until they agree again.
func (it *Iterator) Sweep(r *Reader, full bool, audited []string) {
	r.Forget()
	if !full {
		it.read(r, false, false)
		r.sweep.distrust(&it.audit)
		return
	}
	it.audit.review(it.compare(r, it.audit.subjects(audited), false))
	r.sweep.distrust(&it.audit)
}

// read fills r's passes: with all set, whether or not they have been asked for.
func (it *Iterator) read(r *Reader, full, all bool) {
	s := &r.sweep
	s.iterator, s.full = it, full
	for part := range kernel.PartCount {
		for h := range hierarchyCount {
			p := &s.passes[part][h]
			asked := &p.asked[s.kind()]
			wanted := all || p.began.IsZero() || *asked*rowsPerFile > len(p.rows)
			p.current, *asked = false, 0
			if !wanted || part >= kernel.FirstSlowPart && !full || !it.fs.serves(h, part) || it.audit.gaveUp(part) {
				continue
			}
			clear(p.places)
			rows, began, err := it.source.Rows(part, it.fs.mounts[h], p.rows)
			p.rows, p.began, p.current = rows, began, err == nil // the files serve after a failure
		}
	}
}

func (s *sweep) kind() int {
	if s.full {
		return 1
	}
	return 0
}

func (s *sweep) columns(h hierarchy) map[string][]column {
	if h == unified {
		return s.iterator.v2
	}
	return s.iterator.v1
}

func (s *sweep) distrust(a *audit) {
	for part := range s.passes {
		if a.parts[part].strikes > 0 {
			for h := range s.passes[part] {
				s.passes[part][h].current = false
			}
		}
	}
}

// find returns a cgroup's row, or nil. place is where it was the last time.
func (s *sweep) find(part kernel.Part, h hierarchy, inode uint64, place *int32) *kernel.CgroupRow {
	p := &s.passes[part][h]
	if p.asked[s.kind()]++; !p.current {
		return nil
	}
	if int(*place) < len(p.rows) && p.rows[*place].Inode == inode {
		return &p.rows[*place]
	}
	if len(p.places) == 0 {
		if p.places == nil {
			p.places = map[uint64]int32{}
		}
		for i := range p.rows {
			p.places[p.rows[i].Inode] = int32(i)
		}
	}
	i, found := p.places[inode]
	if !found {
		return nil
	}
	*place = i
	return &p.rows[i]
}

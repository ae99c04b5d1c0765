package cgroup

import (
	"fmt"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file checks an iterator against the files. The programs read the kernel's
// private structures, whose meaning any kernel may change.

// A Disagreement is a figure for which rows and files gave different readings.
type Disagreement struct {
	Part         kernel.Part
	Path, Figure string
	Rows, Files  metric.Value
}

func (d Disagreement) String() string {
	return fmt.Sprintf("%s of %q is %v, and %v by its files", d.Figure, d.Path, d.Rows, d.Files)
}

// maxStrikes is the number of disagreements in a row after which a part is given up.
// One proves nothing: a figure can move and return between two reads of its file.
const maxStrikes = 3

type audit struct {
	parts [kernel.PartCount]struct {
		strikes int
		last    Disagreement
	}
}

func (a *audit) gaveUp(part kernel.Part) bool { return a.parts[part].strikes >= maxStrikes }

// subjects adds the cgroups that are in dispute to some others.
func (a *audit) subjects(paths []string) []string {
	for part, p := range a.parts {
		if p.strikes > 0 && !a.gaveUp(kernel.Part(part)) && !slices.Contains(paths, p.last.Path) {
			paths = append(slices.Clip(paths), p.last.Path)
		}
	}
	return paths
}

// review takes the result of a comparison of subjects.
func (a *audit) review(c comparison) {
	for part := range kernel.PartCount {
		p := &a.parts[part]
		ofPart := func(d Disagreement) bool { return d.Part == part }
		again := slices.IndexFunc(c.disagreements, func(d Disagreement) bool { return ofPart(d) && d.Path == p.last.Path })
		switch first := slices.IndexFunc(c.disagreements, ofPart); {
		case a.gaveUp(part):
		case again >= 0:
			p.strikes, p.last = p.strikes+1, c.disagreements[again]
		case first >= 0:
			p.strikes, p.last = 1, c.disagreements[first]
		default:
			p.strikes, p.last = 0, Disagreement{}
		}
	}
}

// GivenUp returns the last disagreement of each part that is read from files for good.
func (it *Iterator) GivenUp() (all []Disagreement) {
	for part, p := range it.audit.parts {
		if it.audit.gaveUp(kernel.Part(part)) {
			all = append(all, p.last)
		}
	}
	return all
}

// Compare reads the cgroups at some paths both ways. It returns how many figures
// it compared, and those that disagreed each time in several tries.
func (it *Iterator) Compare(paths []string) (figures int, lasting []Disagreement) {
	var r Reader
	c := it.compare(&r, paths, true)
	figures, lasting = c.figures, c.disagreements
	for try := 1; try < maxStrikes && len(lasting) > 0; try++ {
		c = it.compare(&r, paths, true)
		lasting = slices.DeleteFunc(lasting, func(d Disagreement) bool {
			return !slices.ContainsFunc(c.disagreements, func(e Disagreement) bool { return e.Path == d.Path && e.Figure == d.Figure })
		})
	}
	return figures, lasting
}

type comparison struct {
	figures       int
	disagreements []Disagreement
}

// compare makes a full sweep, between two readings of some cgroups' files.
func (it *Iterator) compare(r *Reader, paths []string, all bool) (c comparison) {
	r.Forget()
	before := it.readEach(r, paths)
	it.read(r, true, all)
	r.sweep.iterator = nil
	clear(r.ancestors)
	after := it.readEach(r, paths)
	r.sweep.iterator = it
	clear(r.ancestors)
	for i, g := range it.readEach(r, paths) {
		if g == nil || before[i] == nil || after[i] == nil || g.Inode() != before[i].Inode() || !g.isSteady(r) {
			continue
		}
		for _, f := range figuresOf(g) {
			if !r.sweep.has(f.part) {
				continue
			}
			rows, files := f.get(&g.stats), f.get(&after[i].stats)
			slack := 0.0
			if before[i].stats.CPU.Usage != after[i].stats.CPU.Usage {
				slack = f.drift.Slack(files)
			}
			if c.figures++; !kernel.Between(rows, f.get(&before[i].stats), files, slack) {
				c.disagreements = append(c.disagreements, Disagreement{f.part, g.path, f.name, rows, files})
			}
		}
	}
	clear(r.ancestors) // they may hold what is in dispute
	return c
}

func (s *sweep) has(part kernel.Part) bool {
	return slices.ContainsFunc(s.passes[part][:], func(p pass) bool { return p.current })
}

// readEach reads cgroups afresh, and gives nil for one that cannot be read.
func (it *Iterator) readEach(r *Reader, paths []string) []*Group {
	groups := make([]*Group, len(paths))
	for i, path := range paths {
		if g, err := it.fs.Group(path, r); err == nil {
			if _, err := g.Read(r, true); err == nil {
				groups[i] = g
			}
			g.Close()
		}
	}
	return groups
}

// A figure is one in [Stats] that rows can give.
type figure struct {
	name  string
	part  kernel.Part
	drift kernel.Drift
	get   func(*Stats) metric.Value
}

// figuresOf lists them. Those that are worked out from several parts are left out.
func figuresOf(g *Group) []figure {
	cpu, _ := g.cpuPart()
	all := []figure{
		{"CPU time", cpu, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Usage.Value() }},
		{"user time", cpu, kernel.Size, func(s *Stats) metric.Value { return s.CPU.User.Value() }},
		{"system time", cpu, kernel.Size, func(s *Stats) metric.Value { return s.CPU.System.Value() }},
		{"emptiness", cpu, kernel.Steady, func(s *Stats) metric.Value { return metric.Flag(s.Empty) }},
		{"periods", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Periods.Value() }},
		{"throttled periods", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.ThrottledPeriods.Value() }},
		{"throttled time", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Throttled.Value() }},
		{"quota", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Own.Quota }},
		{"period", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Own.Period }},
		{"CPU limit", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Quota }},
		{"weight", kernel.PartBandwidth, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Weight.Or(s.CPU.Shares) }},
		{"cpuset", kernel.PartCpuset, kernel.Steady, func(s *Stats) metric.Value { return s.CPU.Cpuset }},
		{"memory usage", kernel.PartMemory, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Usage }},
		{"RSS", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.RSS }},
		{"cache", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Cache }},
		{"inactive cache", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Usage.Sub(s.Memory.WorkingSet) }},
		{"shared memory", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Shared }},
		{"slab", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Slab }},
		{"page faults", kernel.PartMemoryStat, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.Faults }},
		{"uncharges", kernel.PartMemoryStat, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.Uncharges }},
		{"reclaims", kernel.PartMemoryStat, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.Reclaims }},
		{"swap", kernel.PartMemoryStat, kernel.Size, func(s *Stats) metric.Value { return s.Memory.Swap }},
		{"memory peak", kernel.PartMemoryLimit, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.Peak }},
		{"own memory limit", kernel.PartMemoryLimit, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.OwnLimit }},
		{"memory limit", kernel.PartMemoryLimit, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.Limit }},
		{"OOM kills", kernel.PartMemoryLimit, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.OOMKills }},
		{"limit hits", kernel.PartMemoryLimit, kernel.Steady, func(s *Stats) metric.Value { return s.Memory.LimitHits }},
		{"threads", kernel.PartPids, kernel.Erratic, func(s *Stats) metric.Value { return s.Threads }},
		{"thread limit", kernel.PartPids, kernel.Steady, func(s *Stats) metric.Value { return s.ThreadsLimit }},
		{"refused threads", kernel.PartPids, kernel.Steady, func(s *Stats) metric.Value { return s.ThreadsRefused }},
		{"bytes of I/O", kernel.PartIO, kernel.Steady, func(s *Stats) metric.Value { return s.IO.ReadBytes.Add(s.IO.WriteBytes) }},
	}
	if g.fs.home(memory) == unified { // there swap is not in memory.stat
		all[slices.IndexFunc(all, func(f figure) bool { return f.name == "swap" })].part = kernel.PartMemoryLimit
	}
	for i, resource := range [...]string{"CPU", "memory", "I/O"} {
		of := func(s *Stats) *metric.Pressure {
			return [...]*metric.Pressure{&s.CPUPressure, &s.MemoryPressure, &s.IOPressure}[i]
		}
		all = append(all,
			figure{resource + " pressure", kernel.PartPressure, kernel.Steady, func(s *Stats) metric.Value { return of(s).Some }},
			figure{"full " + resource + " pressure", kernel.PartPressure, kernel.Steady, func(s *Stats) metric.Value { return of(s).Full }},
			figure{"recent " + resource + " pressure", kernel.PartPressure, kernel.Steady, func(s *Stats) metric.Value { return of(s).Recent }},
		)
	}
	return all
}

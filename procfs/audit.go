package procfs

import (
	"fmt"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// This file checks a [RowSource] against the files.

// A Disagreement is a figure for which a row and the files gave different readings.
type Disagreement struct {
	PID        int
	Figure     string
	Row, Files metric.Value
}

func (d Disagreement) String() string {
	return fmt.Sprintf("%s of process %d is %v, and %v by its files", d.Figure, d.PID, d.Row, d.Files)
}

// Compare reads some processes both ways. It returns how many figures it compared,
// and those that disagreed each time in several tries.
func (f *FS) Compare(source RowSource, pids []int) (figures int, lasting []Disagreement, err error) {
	const tries = 3
	figures, lasting, err = f.compare(source, pids)
	for try := 1; try < tries && len(lasting) > 0 && err == nil; try++ {
		var again []Disagreement
		_, again, err = f.compare(source, pids)
		lasting = slices.DeleteFunc(lasting, func(d Disagreement) bool {
			return !slices.ContainsFunc(again, func(e Disagreement) bool { return e.PID == d.PID && e.Figure == d.Figure })
		})
	}
	return figures, lasting, err
}

func (f *FS) compare(source RowSource, pids []int) (figures int, found []Disagreement, err error) {
	before := f.readEach(pids)
	rows, _, err := source.Processes(nil, maxProcesses)
	if err != nil {
		return 0, nil, err
	}
	after := f.readEach(pids)
	for i, pid := range pids {
		b, a := before[i], after[i]
		if b.err != nil || a.err != nil || b.stat.Start != a.stat.Start || a.stat.State == 'Z' {
			continue
		}
		at := slices.IndexFunc(rows, func(row kernel.ProcessRow) bool { return int(row.PID) == pid })
		if at < 0 { // see Tracker.lacksInit
			continue
		}
		row := &reading{times: timesOf(&rows[at], rows[at].Ended), io: ioOf(&rows[at])}
		f.setStat(&row.stat, &rows[at])
		mayHaveRun := b.stat != a.stat || a.stat.State != 'S' || a.stat.Threads > 1 || row.stat.Threads > 1
		for _, figure := range f.figures() {
			if files := figure.get(a); files.Available() && !rows[at].Torn {
				slack := figure.rounding
				if mayHaveRun {
					slack += figure.drift.Slack(files)
				}
				if figures++; !kernel.Between(figure.get(row), figure.get(b), files, slack) {
					found = append(found, Disagreement{pid, figure.name, figure.get(row), files})
				}
			}
		}
	}
	return figures, found, nil
}

func (f *FS) readEach(pids []int) []*reading {
	readings := make([]*reading, len(pids))
	var buf kernel.Buffer
	silent := *f
	silent.root.Fault = nil // another user's io file may well be denied
	for i, pid := range pids {
		readings[i] = &reading{dir: f.dir(pid), wantIO: true, transient: true}
		silent.readMember(readings[i], &buf)
	}
	return readings
}

// A figure is one of a reading that a row can give.
type figure struct {
	name     string
	rounding float64
	drift    kernel.Drift
	get      func(*reading) metric.Value
}

// figures lists them. The split of a process's own time is left out: it is an
// estimate, which the kernel bases on earlier reads of the file.
func (f *FS) figures() []figure {
	twoTicks := float64(2 * f.root.Tick) // stat rounds user and system time down
	return []figure{
		{"parent", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.stat.PPID) }},
		{"session", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.stat.Session) }},
		{"start", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.stat.Start) }},
		{"threads", 0, kernel.Erratic, func(r *reading) metric.Value { return metric.Of(r.stat.Threads) }},
		{"fork flag", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Flag(r.stat.Forked) }},
		{"CPU time", twoTicks, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.times.own) }},
		{"children's CPU time", twoTicks, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.times.children) }},
		{"children's system time", twoTicks / 2, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.times.childrenSystem) }},
		{"page faults", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.stat.Faults) }},
		{"children's page faults", 0, kernel.Steady, func(r *reading) metric.Value { return metric.Of(r.stat.ChildFaults) }},
		{"virtual memory", 0, kernel.Erratic, func(r *reading) metric.Value { return metric.Of(r.stat.VirtualBytes) }},
		{"RSS", 0, kernel.Size, func(r *reading) metric.Value { return metric.Of(r.stat.RSSPages * f.pageSize) }},
		{"bytes read", 0, kernel.Steady, func(r *reading) metric.Value { return r.io[0].Value() }},
		{"bytes written", 0, kernel.Steady, func(r *reading) metric.Value { return r.io[1].Value() }},
	}
}

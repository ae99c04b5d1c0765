package collect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"jiffymon/cgroup"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// processes looks inside the containers that are busy, waiting or growing. It finds
// the node's busiest processes, and the CPUs that those containers may run on.
//
// It reads only a few containers at each tick, so its cost does not grow with the node.
type processes struct {
	Host
	looks   map[*Container]*look
	applied *[]*look // the last reading that was taken in
}

const (
	looksPerTick = 3
	// maxLookPIDs is the most processes of a container that are read: its oldest and its newest.
	maxLookPIDs = 64
	// lookExpires is how long a look's processes are listed.
	lookExpires = 3 * SlowPace
	// These many processes are listed for their CPU use, and for their memory.
	listedByCPU, listedByMemory = 5, 3
)

// A look is one reading of a container's processes. It does not change once it is made.
type look struct {
	container *Container // only a key, for the worker
	at        time.Time
	footprint float64 // of the container, then
	cpus      string
	times     map[processID]uint64 // CPU time in ticks; for the next look
	hasRates  bool
	top       []metric.BusyProcess
}

type processID struct {
	pid   int
	start uint64
}

func newProcesses(host Host) Runner {
	return PerNode(Spec{Name: "processes", Timeout: SlowPace}, &processes{Host: host, looks: map[*Container]*look{}})
}

// urgency is zero for a container that needs no look now.
func (p *processes) urgency(t *Tick, c *Container) float64 {
	const leastCPU, leastWait, leastGrowth = 5, 0.5, 16 << 20
	var last look
	if l := p.looks[c]; l != nil {
		last = *l
	}
	cpu, _ := c.Metrics.CPUPerCorePercent.Or(metric.Of(0)).Float()
	wait, _ := c.Metrics.CPUPressure.Recent.Or(metric.Of(0)).Float()
	footprint, _ := c.Metrics.MemoryFootprintBytes.Float()
	grew := footprint-last.footprint >= max(leastGrowth, last.footprint/10)
	age := min(t.Time.Sub(last.at), time.Minute)
	switch {
	case cpu < leastCPU && wait < leastWait && !grew, age < time.Second*9/10:
		return 0
	case age < SlowPace && last.hasRates && !grew:
		return 0
	}
	return (leastCPU + cpu + 10*wait) * age.Seconds()
}

func (p *processes) Plan(t *Tick, _ *[]*look) Read[*[]*look] {
	type candidate struct {
		*Container
		urgency float64
	}
	var chosen []candidate
	for _, c := range t.Containers {
		if urgency := p.urgency(t, c); urgency > 0 {
			chosen = append(chosen, candidate{c, urgency})
			slices.SortStableFunc(chosen, func(a, b candidate) int { return cmp.Compare(b.urgency, a.urgency) })
			chosen = chosen[:min(len(chosen), looksPerTick)]
		}
	}
	if chosen == nil {
		return nil
	}
	var reads []func() *look
	for _, c := range chosen {
		next, last, id, path, pids := &look{container: c.Container}, p.looks[c.Container], c.ID, c.Cgroup, c.PIDs()
		next.footprint, _ = c.Metrics.MemoryFootprintBytes.Or(metric.Of(0)).Float()
		ends := min(len(pids), maxLookPIDs/2)
		pids = slices.Concat(pids[:ends], pids[max(ends, len(pids)-ends):])
		reads = append(reads, func() *look {
			if next.read(p.Proc, id, pids, last); next.cpus == "" {
				next.cpus = cpusOfCgroup(p.Cgroups, path)
			}
			return next
		})
	}
	return func() (*[]*look, error) {
		var looks []*look
		for _, read := range reads {
			looks = append(looks, read())
		}
		return &looks, nil
	}
}

func cpusOfCgroup(cgroups *cgroup.FS, path string) string {
	if cgroups == nil || path == "" {
		return ""
	}
	return metric.Clean(cgroups.AllowedCPUs(path))
}

// read skips a process that has ended or cannot be read: the container's own figures say so.
func (l *look) read(proc *procfs.FS, id string, pids []int, last *look) {
	l.at, l.times, l.hasRates = time.Now(), make(map[processID]uint64, len(pids)), last != nil && time.Since(last.at) < lookExpires
	type use struct {
		metric.BusyProcess
		ticks uint64 // since the last look, or else since its start
	}
	var all []use
	for _, pid := range pids {
		s, err := proc.Stat(pid)
		if err != nil || s.Ended() {
			continue
		}
		u := use{metric.BusyProcess{Container: id, PID: pid, CPUPercent: metric.Absent(metric.WarmingUp), RSSBytes: metric.Of(s.RSSPages * proc.PageSize())}, s.User + s.System}
		l.times[processID{pid, s.Start}] = u.ticks
		if last != nil {
			before, known := last.times[processID{pid, s.Start}]
			if u.ticks -= min(before, u.ticks); known && l.hasRates {
				u.CPUPercent = metric.Of(u.ticks).Mul(metric.Of(proc.Tick().Seconds())).PercentOf(metric.Of(l.at.Sub(last.at).Seconds()))
			}
		}
		all = append(all, u)
	}
	if all == nil {
		return
	}
	largest := slices.MaxFunc(all, func(a, b use) int { return compare(a.RSSBytes, b.RSSBytes) })
	slices.SortStableFunc(all, func(a, b use) int { return cmp.Or(cmp.Compare(b.ticks, a.ticks), cmp.Compare(b.PID, a.PID)) })
	// An idle shell that may run anywhere says nothing of the worker that it has pinned.
	least := (all[0].ticks + 9) / 10
	busiest := slices.DeleteFunc(all[:min(len(all), listedByCPU)], func(u use) bool { return u.ticks < least })
	var cpus procfs.CPUMask
	for _, u := range busiest {
		cpus = cpus.Union(proc.AllowedCPUs(u.PID))
	}
	if l.cpus = cpus.String(); !slices.Contains(busiest, largest) {
		busiest = append(busiest, largest)
	}
	for _, u := range busiest {
		if name, err := proc.Name(u.PID); err == nil {
			u.Name = metric.Clean(name)
			l.top = append(l.top, u.BusyProcess)
		}
	}
}

// compare puts a figure that is unavailable below every number.
func compare(a, b metric.Value) int {
	x, _ := a.Float()
	y, _ := b.Float()
	return cmp.Compare(x, y)
}

func (p *processes) Add(t *Tick, r Reading[*[]*look]) {
	if r.Value != p.applied && r.Value != nil {
		p.applied = r.Value
		for _, l := range *r.Value {
			p.looks[l.container] = l
		}
	}
	var candidates []metric.BusyProcess
	for _, c := range t.Containers {
		l := p.looks[c]
		if c.seq, c.CPUs = t.Seq, ""; l == nil {
			continue
		}
		if c.CPUs = l.cpus; t.Time.Sub(l.at) > lookExpires {
			continue
		}
		for _, process := range l.top {
			if cpu, _ := c.Metrics.CPUPerCorePercent.Float(); cpu < 1 { // it has stopped since the look
				process.CPUPercent = process.CPUPercent.Min(c.Metrics.CPUPerCorePercent)
			}
			// A process is listed once, under its innermost container.
			if at := slices.IndexFunc(candidates, func(b metric.BusyProcess) bool { return b.PID == process.PID }); at < 0 {
				candidates = append(candidates, process)
			} else if c.Parent == candidates[at].Container {
				candidates[at] = process
			}
		}
	}
	maps.DeleteFunc(p.looks, func(c *Container, _ *look) bool { return c.seq != t.Seq })
	t.Processes = busiestOf(candidates)
}

func busiestOf(all []metric.BusyProcess) (listed []metric.BusyProcess) {
	slices.SortStableFunc(all, func(a, b metric.BusyProcess) int { return compare(b.RSSBytes, a.RSSBytes) })
	largest := slices.Clone(all[:min(len(all), listedByMemory)])
	slices.SortStableFunc(all, func(a, b metric.BusyProcess) int { return compare(b.CPUPercent, a.CPUPercent) })
	for i, process := range all {
		if cpu, _ := process.CPUPercent.Float(); i < listedByCPU && cpu >= 1 || slices.Contains(largest, process) {
			listed = append(listed, process)
		}
	}
	return listed
}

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
	// maxRateWindow is the longest time between two looks over which a rate is taken.
	maxRateWindow = 5 * time.Minute
	// These many processes are listed for their CPU use, their memory and their I/O.
	listedByCPU, listedByMemory, listedByIO = 5, 3, 8
)

// A look is one reading of a container's processes. It does not change once it is made.
type look struct {
	container *Container // only a key, for the worker
	at        time.Time
	footprint float64 // of the container, then
	cpus      string
	wantIO    bool
	counters  map[processID]counters // for the next look
	newest    uint64                 // the latest start among them
	hasRates  bool
	top       []metric.BusyProcess
}

type processID struct {
	pid   int
	start uint64
}

type counters struct {
	ticks uint64
	io    metric.Value
}

func newProcesses(host Host) Runner {
	return PerNode(Spec{Name: "processes", Timeout: SlowPace}, &processes{Host: host, looks: map[*Container]*look{}})
}

// lacksIO holds on cgroup v1, where newer kernels count I/O only under a throttle rule.
func lacksIO(c *Container) bool { return c.Metrics.IOReadBytes == metric.Absent(metric.Unsupported) }

// urgency is zero for a container that needs no look now.
func (p *processes) urgency(t *Tick, c *Container) float64 {
	const leastCPU, leastWait, leastIOWait, leastGrowth = 5, 0.5, 2, 16 << 20
	var last look
	if l := p.looks[c]; l != nil {
		last = *l
	}
	cpu, _ := c.Metrics.CPUPerCorePercent.Or(metric.Of(0)).Float()
	wait, _ := c.Metrics.CPUPressure.Recent.Or(metric.Of(0)).Float()
	if ioWait, _ := c.Metrics.IOPressure.Recent.Max(t.Node.IOPressure.Recent.Mul(metric.Of(min(cpu, 1)))).Float(); lacksIO(c) && ioWait >= leastIOWait {
		wait += ioWait // its own comes seconds later than the node's
	}
	footprint, _ := c.Metrics.MemoryFootprintBytes.Float()
	grew := footprint-last.footprint >= max(leastGrowth, last.footprint/10)
	age := min(t.Time.Sub(last.at), 24*time.Hour)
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
		next, last, id, path, pids := &look{container: c.Container, wantIO: lacksIO(c.Container)}, p.looks[c.Container], c.ID, c.Cgroup, c.PIDs()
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

// A use is a process, and its CPU time in ticks: since the last look, or else since its start.
type use struct {
	metric.BusyProcess
	ticks uint64
}

// measure skips a process that has ended or cannot be read: the container's own figures say so.
func (l *look) measure(proc *procfs.FS, pids []int, last *look) (all []use) {
	l.at, l.counters = time.Now(), make(map[processID]counters, len(pids))
	l.hasRates = last != nil && l.at.Sub(last.at) < maxRateWindow
	for _, pid := range pids {
		s, err := proc.Stat(pid)
		if err != nil || s.Ended() {
			continue
		}
		now := counters{ticks: s.User + s.System}
		if l.wantIO {
			now.io = proc.DiskBytes(pid)
		}
		l.counters[processID{pid, s.Start}], l.newest = now, max(l.newest, s.Start)
		u := use{metric.BusyProcess{PID: pid, CPUPercent: metric.Absent(metric.WarmingUp), RSSBytes: metric.Of(s.RSSPages * proc.PageSize())}, now.ticks}
		if l.hasRates {
			before, known := last.counters[processID{pid, s.Start}]
			if s.Start > last.newest && len(last.counters) > 0 {
				before, known = counters{io: metric.Of(0)}, true
			}
			if seconds := metric.Of(l.at.Sub(last.at).Seconds()); known {
				u.ticks -= min(before.ticks, u.ticks)
				u.CPUPercent = metric.Of(u.ticks).Mul(metric.Of(proc.Tick().Seconds())).PercentOf(seconds)
				u.IORate = metric.Value{}.Or(now.io.Sub(before.io).Div(seconds).Floor())
			}
		}
		all = append(all, u)
	}
	return all
}

func (l *look) read(proc *procfs.FS, id string, pids []int, last *look) {
	all := l.measure(proc, pids, last)
	slices.SortStableFunc(all, func(a, b use) int { return cmp.Or(cmp.Compare(b.ticks, a.ticks), cmp.Compare(b.PID, a.PID)) })
	var cpus procfs.CPUMask
	var candidates []metric.BusyProcess
	for i, u := range all {
		// An idle shell that may run anywhere says nothing of the worker that it has pinned.
		if i < listedByCPU && 10*u.ticks >= all[0].ticks {
			cpus = cpus.Union(proc.AllowedCPUs(u.PID))
		}
		candidates = append(candidates, u.BusyProcess)
	}
	l.cpus = cpus.String()
	for _, process := range busiestOf(candidates) {
		if name, err := proc.Name(process.PID); err == nil {
			process.Container, process.Name = id, metric.Clean(name)
			l.top = append(l.top, process)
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
		if c.CPUs = l.cpus; t.Time.Sub(l.at) > max(lookExpires, 3*t.Interval) {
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

// busiestOf returns those that use the most of each resource, in the order of their CPU use.
func busiestOf(all []metric.BusyProcess) []metric.BusyProcess {
	listed := map[int]bool{}
	pick := func(most int, least float64, figure func(metric.BusyProcess) metric.Value) {
		slices.SortStableFunc(all, func(a, b metric.BusyProcess) int { return compare(figure(b), figure(a)) })
		for _, process := range all[:min(len(all), most)] {
			if f, _ := figure(process).Float(); f >= least {
				listed[process.PID] = true
			}
		}
	}
	pick(listedByIO, 64<<10, func(p metric.BusyProcess) metric.Value { return p.IORate })
	pick(listedByMemory, 0, func(p metric.BusyProcess) metric.Value { return p.RSSBytes })
	pick(listedByCPU, 1, func(p metric.BusyProcess) metric.Value { return p.CPUPercent })
	return slices.DeleteFunc(all, func(p metric.BusyProcess) bool { return !listed[p.PID] })
}

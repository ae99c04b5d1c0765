package diagnose

import (
	"cmp"
	"math"
	"strings"
	"time"

	"jiffymon/metric"
)

// A resource is something that containers compete for.
type resource int

const (
	cpuUse    resource = iota // cores
	memoryUse                 // bytes that cannot be reclaimed
	ioUse                     // bytes a second
	threadUse
	chargeUse // bytes, page cache included
	resources
)

// A track is what the detector remembers of one container.
type track struct {
	metric.Container                    // as last seen
	seen, born                time.Time // born is zero unless it started about when it was first seen
	cpus                      cpuSet
	busiest, largest, loudest process // by CPU, memory and I/O
	listedIO                  float64 // of its processes in the last snapshot

	atStart     counters // of the open window
	now, before rates    // of the last two windows
	past        past
	recent      [8]level // by snapshot
	snapshots   int

	busySince, lastBusy time.Time   // of its latest stretch of CPU use
	lastHit             time.Time   // of its own memory limit
	quotaOwner          string      // of the quota that last throttled it
	slowPast            [24]float32 // the least memory of each slowStep
	slowLow             float32
	slowAt              time.Time // when the open step began
	slowCount           int

	disksAtStart []metric.Disk
	activeDisks  []string

	episodes []*episode
}

// A process is one that a snapshot has listed.
type process struct {
	name string
	pid  int
	use  float64
	at   time.Time
}

// A level is a container's memory at one snapshot.
type level struct {
	at         time.Time
	held, peak float64
}

type counters struct {
	cpu, io, gpu                                float64
	cpuWait, anyCPUWait, memoryWait, ioWait     float64
	throttled, periods, throttledPeriods, forks float64
}

// rates are a container's figures over one window. Waits are shares of its length.
type rates struct {
	use                         [resources]float64
	cpuWait, memoryWait, ioWait float64
	queued                      float64 // its threads waited for each other
	throttled                   float64 // summed over CPUs, so it can pass 1
	periods, throttledPeriods   float64
	refused, gpus               float64
}

func countersOf(m *metric.ContainerMetrics) counters {
	return counters{
		cpu: number(m.CPUSeconds), io: number(m.IOReadBytes.Add(m.IOWriteBytes)), gpu: number(m.GPUSeconds),
		// Some includes the time that a container's threads wait for each other. Full does not.
		cpuWait:    number(m.CPUPressure.Full.Or(m.CPUPressure.Some)),
		anyCPUWait: number(m.CPUPressure.Some), memoryWait: number(m.MemoryPressure.Some), ioWait: number(m.IOPressure.Some),
		throttled: number(m.CPUThrottledSeconds), periods: number(m.CPUPeriods), throttledPeriods: number(m.CPUThrottledPeriods),
		forks: number(m.ThreadsRefused),
	}
}

// held returns the memory that the kernel cannot simply drop.
func held(c *metric.Container) float64 {
	m := &c.Metrics
	if c.Source.Memory == metric.FromProcfs {
		return number(m.MemoryFootprintBytes)
	}
	return number(m.MemoryRSSBytes.Add(m.MemorySharedBytes).Or(m.MemoryRSSBytes).Or(m.MemoryFootprintBytes))
}

// newTrack starts a container's. Previous is the time of the snapshot before, if any.
func newTrack(c *metric.Container, now, previous time.Time, window int) *track {
	t := &track{Container: *c, atStart: countersOf(&c.Metrics), past: past{first: window}}
	start := time.UnixMilli(int64(known(number(c.Metrics.StartTimeSeconds)) * 1000))
	switch {
	case !previous.IsZero() && start.After(previous.Add(-windowLength)):
		if t.born = start; c.CountersStart.IsZero() { // else they hold its cgroup's earlier runs
			t.atStart = counters{}
		}
	case now.Sub(start) < time.Minute:
		t.born, t.busySince, t.lastBusy, t.seen = start, start, now, now
	}
	if t.born.After(now) {
		t.born = now
	}
	return t
}

func (t *track) update(c *metric.Container, now time.Time) {
	m := &c.Metrics
	if number(m.MemoryLimitHits) > number(t.Metrics.MemoryLimitHits) {
		t.lastHit = now
	}
	if c.CPUs != t.CPUs || t.snapshots == 0 {
		t.cpus = parseCPUs(c.CPUs)
	}
	if number(m.CPUThrottledPercent) > 0 {
		t.quotaOwner = c.LimitCgroups.CPU
	}
	const busyPercent = 5
	if number(m.CPUPerCorePercent) >= busyPercent {
		if t.seen.Sub(t.lastBusy) > windowLength {
			t.busySince = now
		}
		t.lastBusy = now
	}
	t.Container, t.seen, t.listedIO = *c, now, 0
	t.recent[t.snapshots%len(t.recent)] = level{now, held(c), number(m.MemoryPeakBytes)}
	t.snapshots++
}

func (t *track) noteProcess(p *metric.BusyProcess, now time.Time) {
	note := func(best *process, use float64) {
		if use > best.use || use > 0 && best.at != now {
			*best = process{p.Name, p.PID, use, now}
		}
	}
	note(&t.busiest, number(p.CPUPercent))
	note(&t.largest, number(p.RSSBytes))
	note(&t.loudest, number(p.IORate))
	t.listedIO += known(number(p.IORate))
}

func (t *track) closeWindow(w *window) {
	now, start := countersOf(&t.Metrics), t.atStart
	rise := func(now, before float64) float64 {
		if now < before { // it is a new instance
			return now
		}
		return now - before
	}
	share := func(now, before float64) float64 { return min(1, rise(now, before)/w.seconds) }
	t.atStart, t.before, t.now = now, t.now, rates{
		use: [resources]float64{
			cpuUse: rise(now.cpu, start.cpu) / w.seconds, memoryUse: held(&t.Container),
			ioUse: rise(now.io, start.io) / w.seconds, threadUse: number(t.Metrics.Threads),
			chargeUse: number(t.Metrics.MemoryUsageBytes.Or(t.Metrics.MemoryFootprintBytes)),
		},
		cpuWait: share(now.cpuWait, start.cpuWait), memoryWait: share(now.memoryWait, start.memoryWait), ioWait: share(now.ioWait, start.ioWait),
		queued:    share(now.anyCPUWait, start.anyCPUWait) - share(now.cpuWait, start.cpuWait),
		throttled: rise(now.throttled, start.throttled) / w.seconds,
		periods:   rise(now.periods, start.periods), throttledPeriods: rise(now.throttledPeriods, start.throttledPeriods),
		refused: rise(now.forks, start.forks), gpus: rise(now.gpu, start.gpu) / w.seconds,
	}
	if math.IsNaN(t.now.use[ioUse]) {
		t.now.use[ioUse] = t.listedIO
	}
	t.past.add(w.number, &t.now)
	t.noteDisks()
	// A collected heap rises and falls. Its low points show a leak.
	if held := float32(t.now.use[memoryUse]); t.slowAt.IsZero() || held < t.slowLow {
		t.slowLow, t.slowAt = held, cmp.Or(t.slowAt, w.start)
	}
	if w.end.Sub(t.slowAt) >= slowStep-windowLength/2 {
		t.slowPast[t.slowCount%len(t.slowPast)], t.slowAt = t.slowLow, time.Time{}
		t.slowCount++
	}
}

// closeNodeWindow gives the node's track the use that is in no container.
func (t *track) closeNodeWindow(w *window, n *metric.NodeMetrics) {
	t.now = rates{use: [resources]float64{cpuUse: w.outside / float64(w.snapshots), chargeUse: number(n.OutsideMemoryBytes)}}
	t.seen = w.end
	t.past.add(w.number, &t.now)
}

// own returns the container's use in the last window, without that of containers inside it.
func (t *track) own(r resource) float64 { return float64(t.past.at(t.past.last)[r]) }

// hosts reports whether most of a container's use is that of containers inside it.
// They then have its waits too, and the findings.
func (t *track) hosts(r resource) bool { return t.own(r) < t.now.use[r]/2 }

// under reports whether the container is at or below a cgroup.
func (t *track) under(cgroup string) bool {
	return within(t.Cgroup, cgroup) || t.Cgroup == "" && cgroup != "" &&
		(t.LimitCgroups.CPU == cgroup || t.LimitCgroups.Memory == cgroup || t.LimitCgroups.PIDs == cgroup)
}

func within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(outer, "/"))
	return ok && path != "" && outer != "" && (rest == "" || rest[0] == '/')
}

// ioWaited is where a past window has its wait for I/O, after its use of each resource.
const ioWaited = resources

// past holds a container's last windows.
type past struct {
	windows     [16][resources + 1]float32
	first, last int // their numbers
}

func (p *past) at(window int) *[resources + 1]float32 { return &p.windows[window%len(p.windows)] }

func (p *past) oldest() int { return max(p.first, p.last-len(p.windows)+1) }

func (p *past) add(window int, r *rates) {
	for missed := max(p.last+1, p.first, window-len(p.windows)); missed < window; missed++ {
		clear(p.at(missed)[:])
	}
	p.last = window
	for i, use := range r.use {
		p.at(window)[i] = float32(use)
	}
	p.at(window)[ioWaited] = float32(r.ioWait)
}

// baseline returns a figure's mean in the half minute before an episode's first window:
// 0 if the container had not started, and NaN if nothing was recorded then.
func (t *track) baseline(r resource, onset int) float64 {
	// Pressure can show a window later than its cause.
	end := onset - 2
	if end < t.past.first && !t.born.IsZero() {
		return 0
	}
	if end < t.past.first {
		end = onset - 1
	}
	const windows = 6
	sum, n := 0.0, 0
	for w := max(end-windows+1, t.past.oldest()); w <= min(end, t.past.last); w++ {
		// A container's first window is not a whole one.
		if w > t.past.first || w == end || t.born.IsZero() {
			sum, n = sum+float64(t.past.at(w)[r]), n+1
		}
	}
	if n == 0 {
		return math.NaN()
	}
	return sum / float64(n)
}

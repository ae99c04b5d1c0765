// Package monitor samples containers and their node at a fixed interval and
// turns the readings into snapshots, and into a record of each container that
// ends.
//
// It is told what exists and measures it, through packages procfs and cgroup.
// It never signals a process, writes a cgroup or enforces a limit.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// slowAge is the greatest age of the figures that are not read at every tick:
// limits, peaks, OOM kills, I/O, pressure, network and process counts.
const slowAge = 5 * time.Second

// Options configure a Monitor. The zero value of each has a useful default.
type Options struct {
	Interval time.Duration // one second
	NodeName string        // the host name

	ProcRoot   string // /proc
	CgroupRoot string // /sys/fs/cgroup
	SysRoot    string // /sys

	// CPUSource and MemorySource force a source. By default a resource comes
	// from the container's cgroup where that has the controller, and otherwise
	// from its processes.
	CPUSource, MemorySource metric.Origin

	// NoExitAccounting keeps the monitor from following forks and exits. Where
	// privileges allow, it does so to make the CPU time of process trees complete.
	NoExitAccounting bool

	// MaxContainers bounds the targets that are measured, at 50,000 or fewer. The
	// rest are counted in containers_omitted.
	MaxContainers int

	Logger *slog.Logger // none
}

// A Monitor samples the targets of its inventory. [Monitor.Run] or
// [Monitor.Sample], and then [Monitor.Close], are for one goroutine. The other
// methods are for any.
type Monitor struct {
	opts           Options
	proc           *procfs.FS
	cgroups        *cgroup.FS // nil on a host without cgroups
	faults         *faults
	exitAccounting error

	inbox    inbox
	latest   atomic.Pointer[metric.Snapshot]
	outboxes outboxes

	// The rest belongs to the loop.

	tracker *procfs.Tracker
	sweeper kernel.Sweeper[scratch]
	node    *node
	yarn    yarnNode
	scale   scale
	disks   diskNames

	containers    []*container
	byID          map[string]*container // those not withdrawn
	probes        []*probe
	agenda        agenda
	bySlot        map[uint64]*container
	watcher       *cgroup.Watcher // nil unless Run watches live cgroups
	networkOwners map[metric.Count]*container
	limitOwners   map[string]*limitOwner // by path
	unsorted      bool
	epoch         uint64 // counts inventories
	admitted      uint64
	omitted       int
	unmatched     metric.Value
	discoveryGaps metric.Value

	began        time.Time // the first tick
	seq          uint64
	missedTicks  uint64
	ended        endedTotals
	victims      []*victim
	journal      journalling
	lifetimeDefs []metric.Def[metric.LifetimeMetrics]
}

// New returns a Monitor with an empty inventory.
func New(opts Options) (*Monitor, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	m := &Monitor{
		opts: opts, faults: newFaults(opts.Logger), agenda: agenda{},
		byID: map[string]*container{}, bySlot: map[uint64]*container{}, networkOwners: map[metric.Count]*container{},
		limitOwners: map[string]*limitOwner{},
	}
	m.inbox.arrived = make(chan struct{}, 1)
	m.lifetimeDefs = slices.Collect(metric.LifetimeCatalogue().All())

	proc, err := procfs.Open(opts.ProcRoot)
	if err != nil {
		return nil, err
	}
	m.proc = proc.WithFaults(m.faults.report)
	switch cgroups, err := cgroup.Open(cmp.Or(opts.CgroupRoot, "/sys/fs/cgroup")); {
	case err == nil:
		m.cgroups = cgroups.WithFaults(m.faults.report).WithDisks(opts.SysRoot, opts.ProcRoot)
	case opts.CgroupRoot != "":
		return nil, err
	}

	// A read is given up after one to two times this, so within an interval
	// unless that is very short.
	patience := min(max(opts.Interval/4, 100*time.Millisecond), time.Second)
	m.sweeper.Patience = patience
	m.tracker = m.proc.NewTracker(patience)
	m.exitAccounting = m.followExits()
	m.node = newNode(m.proc)
	return m, nil
}

func (o *Options) complete() error {
	if o.Interval < 0 {
		return fmt.Errorf("interval %v is negative", o.Interval)
	}
	for _, source := range []metric.Origin{o.CPUSource, o.MemorySource} {
		if source != "" && source != metric.FromCgroup && source != metric.FromProcfs {
			return fmt.Errorf("source %q is neither %s nor %s", source, metric.FromCgroup, metric.FromProcfs)
		}
	}
	if o.NodeName == "" {
		name, err := os.Hostname()
		if err != nil {
			return errors.Join(errors.New("the node has no name"), err)
		}
		o.NodeName = name
	}
	if !metric.Printable(o.NodeName) {
		o.NodeName = metric.Clean(o.NodeName)
	}
	o.Interval = cmp.Or(o.Interval, time.Second)
	o.MaxContainers = min(cmp.Or(o.MaxContainers, maxContainers), maxContainers)
	o.ProcRoot = cmp.Or(o.ProcRoot, "/proc")
	o.SysRoot = cmp.Or(o.SysRoot, "/sys")
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return nil
}

func (m *Monitor) followExits() error {
	if m.opts.NoExitAccounting {
		return errors.New("it is switched off")
	}
	cpus, err := os.ReadFile(filepath.Join(m.opts.SysRoot, "devices/system/cpu/possible"))
	if err != nil {
		return err
	}
	return m.tracker.FollowExits(strings.TrimSpace(string(cpus)))
}

// ExitAccounting returns why the CPU time of process trees is only a lower
// bound here, or nil if forks and exits are followed.
func (m *Monitor) ExitAccounting() error { return m.exitAccounting }

// Close gives up every descriptor.
func (m *Monitor) Close() error {
	for _, c := range m.containers {
		m.release(c)
	}
	m.containers = nil
	m.tracker.Close()
	m.setYARN(nil)
	m.sweeper.Retire(&m.node.probe, m.node.probe.reader.Close)
	m.outboxes.close()
	return nil
}

// Latest returns the newest snapshot, or nil before the first. It takes no lock.
func (m *Monitor) Latest() *metric.Snapshot { return m.latest.Load() }

// Run samples at once and then at every interval until ctx is done. Between
// ticks it looks after cgroups that begin or end. It returns nil.
func (m *Monitor) Run(ctx context.Context) error {
	defer m.outboxes.close()
	defer m.closeJournal()
	woken, stopWatching := m.watch()
	defer stopWatching()
	// The first sample opens everything and can be slow. The second must still
	// come a whole interval after it, to have rates.
	m.Sample()
	lastTick := time.Now()
	ticker := time.NewTicker(m.opts.Interval)
	defer ticker.Stop()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		if due, ok := m.agenda.next(); ok {
			alarm.Reset(time.Until(due))
		} else {
			alarm.Stop()
		}
		select {
		case <-ctx.Done():
			return nil
		case tick := <-ticker.C:
			if gap := tick.Sub(lastTick).Round(m.opts.Interval) / m.opts.Interval; gap > 1 {
				m.missedTicks += uint64(gap - 1)
			}
			lastTick = tick
			previous := m.Latest()
			if gap := m.Sample().Time.Sub(previous.Time); gap > previous.MaxAge() {
				m.faults.reportLapse(gap)
			}
		case <-m.inbox.arrived:
			m.applyInventory()
			m.attend()
			m.followNewYARNTrees()
		case slots := <-woken:
			m.wake(slots)
			m.attend()
		case <-alarm.C:
			m.attend()
		}
	}
}

// Sample takes one snapshot and publishes it. Rates need two.
func (m *Monitor) Sample() *metric.Snapshot {
	start := time.Now()
	if m.seq++; m.seq == 1 {
		m.began = start
	}
	m.applyInventory()
	m.tidy()
	clear(m.agenda) // every container is about to be read

	snap := &metric.Snapshot{
		Version:         metric.Version,
		Seq:             m.seq,
		IntervalSeconds: m.opts.Interval.Seconds(),
		Containers:      make([]metric.Container, 0, len(m.containers)),
	}
	m.sampleNode(&snap.Node)

	for _, c := range m.containers {
		c.slowTurn, c.wakes = m.slowTurn(c.slot), 0
	}
	m.readCgroups(m.containers)
	m.gatherLimits()
	for _, c := range m.containers {
		m.prepareTree(c)
	}
	m.tracker.Update()
	for _, c := range m.containers {
		m.observe(c, true)
	}
	m.nest()
	m.bindLimits(snap)
	snap.OOMKills = m.nameVictims()
	m.sampleNetworks()
	for _, c := range m.containers {
		if c.shown() {
			snap.Containers = append(snap.Containers, c.current)
		}
	}
	m.sumContainers(snap)
	m.sumYARN(snap)

	snap.Time = time.Now()
	snap.Sampler = metric.Sampler{
		TickSeconds: snap.Time.Sub(start).Seconds(),
		MissedTicks: m.missedTicks,
		StuckReads:  m.sweeper.Stuck() + m.tracker.Stuck(),
		ReadErrors:  m.faults.counts(),
	}
	m.keepJournal(false)
	m.latest.Store(snap)
	m.outboxes.send(snap)
	return snap
}

// slowTurn spreads the reading of slow figures evenly over the ticks.
func (m *Monitor) slowTurn(slot uint64) bool {
	period := uint64(max(1, slowAge/m.opts.Interval))
	return (m.seq+slot)%period == 0
}

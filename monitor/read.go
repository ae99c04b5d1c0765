package monitor

import (
	"cmp"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/collect"
	"jiffymon/internal/kernel"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// A reader is the first step of a tick. It reads the node, the cgroups and the
// process trees, and leaves behind any read that hangs.
type reader struct {
	opts    *Options
	proc    *procfs.FS
	cgroups *cgroup.FS // nil on a host without cgroups
	// pidsAgree says that the pids in cgroups are those under the proc root. The
	// pids in a copied cgroup tree would name other processes in the live /proc.
	pidsAgree         bool
	exitAccountingErr error // nil if exits are followed

	sweeper   kernel.Sweeper[scratch]
	tracker   *procfs.Tracker
	watcher   *cgroup.Watcher // nil unless Run watches the cgroups
	node      nodeProbe
	nodeKills metric.Value // the node's count of OOM kills

	// Each of these is nil without its observer.
	iterator *iterator
	totals   *totals
	tasks    TaskSource
	audits   int // counts the cgroups whose rows were compared with their files
	reported observerFaults

	probes   []*probe  // reused
	readings []reading // reused
}

// A reading is what one round of reads showed of a container. It is valid until
// the next round.
type reading struct {
	container *container
	onTick    bool          // else only its cgroup was read
	stats     *cgroup.Stats // nil without a reading of the cgroup
	reason    metric.Reason // why not
	tree      procfs.Usage  // all unsupported without a tree

	// The step that advances the container sets the rest.
	at       time.Time
	life     kernel.Life // zero unless the cgroup is new or has emptied, and is followed
	source   metric.Source
	measured bool // it gave the container's figures
}

// scratch is what the sweeper's worker keeps between reads.
type scratch struct {
	round   time.Time
	cgroups cgroup.Reader
	members map[memberKey][]int
}

// begin forgets what earlier rounds of reads have learnt.
func (s *scratch) begin(round time.Time) {
	if s.round != round {
		s.round, s.members = round, map[memberKey][]int{}
		s.cgroups.Forget()
	}
}

func newReader(opts *Options, faults *faults) (*reader, error) {
	proc, err := procfs.Open(opts.ProcRoot)
	if err != nil {
		return nil, err
	}
	r := &reader{opts: opts, proc: proc.WithFaults(faults.report)}
	switch cgroups, err := cgroup.Open(cmp.Or(opts.CgroupRoot, "/sys/fs/cgroup")); {
	case err == nil:
		r.cgroups = cgroups.WithFaults(faults.report).WithDisks(opts.SysRoot, opts.ProcRoot)
		r.pidsAgree = cgroups.Live() == proc.Live()
	case opts.CgroupRoot != "":
		return nil, err
	}
	r.sweeper.Timeout = opts.readTimeout()
	r.tracker = r.proc.NewTracker(opts.readTimeout())
	r.exitAccountingErr = r.followExits()
	r.node.reader = r.proc.NewNodeReader()
	return r, nil
}

func (r *reader) close() {
	r.tracker.Close()
	r.sweeper.Retire(&r.node, r.node.reader.Close)
}

// release closes a container's files.
func (r *reader) release(c *container) {
	if c.probe != nil {
		r.sweeper.Retire(c.probe, c.probe.close)
	}
	if c.probe != nil && r.totals != nil {
		r.totals.forget(c)
	}
	c.closeTree()
}

func (r *reader) stuck() int { return r.sweeper.Stuck() + r.tracker.Stuck() }

// readTick reads everything. The node's reading is nil if that read hangs.
func (r *reader) readTick(tick *collect.Tick, g *registry, journal *lifecycle.Journal) (*nodeReading, []reading) {
	node := r.readNode()
	slowTurn := func(c *container) bool { return tick.Turn(collect.SlowPace, c.slot) }
	cgroupTurn, round := slowTurn, time.Now()
	if r.iterator != nil {
		full := r.fullSweep(tick, g.all)
		r.sweepRows(g.all, full, round)
		cgroupTurn = func(*container) bool { return full }
	}
	for _, c := range g.all {
		c.wakes.count = 0
		c.wakes.wantFullRead = c.wakes.wantFullRead || cgroupTurn(c)
	}
	if r.readCgroups(g.all, g, round); r.totals != nil {
		r.totals.tidy(tick.Interval)
	}
	for _, c := range g.all {
		if r.prepareTree(c, journal); c.tree != nil && slowTurn(c) {
			c.tree.WantIO()
		}
	}
	r.tracker.Update()
	r.place(g)
	return node, r.results(g.all, true)
}

// readBetweenTicks reads only the cgroups of some containers.
func (r *reader) readBetweenTicks(containers []*container, g *registry) []reading {
	r.readCgroups(containers, g, time.Now())
	return r.results(containers, false)
}

func (r *reader) readCgroups(containers []*container, g *registry, round time.Time) {
	if r.watcher != nil {
		r.cgroups.ReserveWatches(len(g.all))
		r.proc.ReserveDescriptors(len(g.all))
	}
	if r.totals != nil {
		r.totals.gather()
	}
	r.probes = r.probes[:0]
	for _, c := range containers {
		p := c.probe
		if p == nil || c.released() {
			continue
		}
		if !p.Busy() {
			// A tree that stands in for a controller needs the cgroup's processes.
			standIn := c.current.Source.CPU == metric.FromProcfs || c.current.Source.Memory == metric.FromProcfs
			// The count of an OOM kill goes with the victim's cgroup, so look for it at once.
			p.full = c.wakes.wantFullRead || standIn || p.parentKills.node != r.nodeKills
			p.watch, c.wakes.wantFullRead = r.watcher != nil && c.wakes.count < maxWakes, false
			p.parentKills.node = r.nodeKills
			p.removed = r.totals != nil && p.group == nil && (r.totals.hasRun(p.path) || c.withdrawn && c.over())
		}
		r.probes = append(r.probes, p)
	}
	kernel.Sweep(&r.sweeper, r.probes, func(p *probe, s *scratch) {
		s.begin(round)
		r.readProbe(p, &s.cgroups)
		p.watched = p.watch && p.stats != nil && p.group.Watch(r.watcher, p.token)
	})
	if r.totals != nil {
		r.totals.gather()
	}
}

func (r *reader) results(containers []*container, onTick bool) []reading {
	clear(r.readings)
	r.readings = r.readings[:0]
	for _, c := range containers {
		if c.released() {
			continue
		}
		next := reading{container: c, onTick: onTick}
		if next.stats, next.reason = c.probe.result(); c.tree != nil {
			next.tree = c.tree.Usage()
		}
		r.readings = append(r.readings, next)
	}
	return r.readings
}

// cpu returns the counter that the container's rate is taken from.
func (r *reading) cpu() metric.Count {
	if r.source.CPU == metric.FromProcfs {
		return r.tree.CPU
	}
	if r.stats == nil {
		return metric.NoCount(metric.Unsupported)
	}
	return r.stats.CPU.Usage
}

// forCollectors returns a running container as collectors see it.
func (r *reading) forCollectors(pidsAgree bool) *collect.Container {
	c, out := r.container, &r.container.life.collected
	out.Container, out.Slot, out.Stats, out.Tree, out.CgroupPIDs = &c.current, c.slot, r.stats, nil, nil
	if r.measured {
		out.Tree = c.tree
	}
	if r.stats != nil && pidsAgree {
		out.CgroupPIDs = r.stats.PIDs
	}
	return out
}

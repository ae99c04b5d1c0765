package monitor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/derive"
	"jiffymon/internal/kernel"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// This file completes the records of cgroups from a [LifeSource].

const (
	// totalsWait is how long a record waits for the totals of a removed cgroup.
	totalsWait = 2 * time.Second
	// unlistedAfter is how long totals wait for discovery before they are pointed
	// out to it, and totalsKept how long they wait in all.
	unlistedAfter, totalsKept = 2 * time.Second, 30 * time.Second
)

// totals holds those of the removed cgroups that no container has claimed yet.
type totals struct {
	source   LifeSource
	unlisted func([]string) // may be nil
	byPath   map[string][]*unclaimed
	count    int
	dropped  uint64

	// readBy has the containers that have read a cgroup, by its path. A withdrawn one
	// may still be owed its totals when another has taken the path.
	readBy map[string][]*container
	// batchCodes has the exit codes of Slurm's batch scripts, by the job's path.
	batchCodes map[string]*unclaimed
}

type unclaimed struct {
	kernel.Totals
	came       time.Time
	pointedOut bool
}

func newTotals(source LifeSource, unlisted func([]string)) *totals {
	return &totals{
		source: source, unlisted: unlisted,
		byPath: map[string][]*unclaimed{}, readBy: map[string][]*container{}, batchCodes: map[string]*unclaimed{},
	}
}

var slurmBatchTask = regexp.MustCompile(`^(.*)/step_batch(?:/user)?/task_0$`)

// gather comes before a round of reads, and again after it, so that a cgroup which
// they found removed usually has its totals already.
func (t *totals) gather() {
	now := time.Now()
	for _, removed := range t.source.Removed() {
		u := &unclaimed{Totals: removed, came: now}
		if strings.HasSuffix(u.Path, "/task_0") {
			if found := slurmBatchTask.FindStringSubmatch(u.Path); found != nil && u.ExitCode.Available() {
				t.batchCodes[found[1]] = u
			}
		}
		if t.count == maxContainers {
			t.dropped++
			continue
		}
		t.byPath[u.Path], t.count = append(t.byPath[u.Path], u), t.count+1
	}
}

// hasRun reports whether the totals of a cgroup that was used are waiting at a path
// that nobody has read.
func (t *totals) hasRun(path string) bool {
	queue := t.byPath[path]
	return len(queue) > 0 && queue[len(queue)-1].CPU != metric.CountOf(0) && len(t.readBy[path]) == 0
}

// tidy runs once a tick.
func (t *totals) tidy() {
	now := time.Now()
	expired := func(u *unclaimed) bool { return now.Sub(u.came) > totalsKept }
	maps.DeleteFunc(t.batchCodes, func(_ string, u *unclaimed) bool { return expired(u) })
	var paths []string
	for path, queue := range t.byPath {
		if newest := queue[len(queue)-1]; !newest.pointedOut && now.Sub(newest.came) >= unlistedAfter && newest.CPU != metric.CountOf(0) {
			paths, newest.pointedOut = append(paths, path), true
		}
		t.remove(path, expired)
	}
	if len(paths) > 0 && t.unlisted != nil {
		t.unlisted(paths)
	}
}

func (t *totals) remove(path string, which func(*unclaimed) bool) {
	queue := t.byPath[path]
	rest := slices.DeleteFunc(queue, which)
	if t.count -= len(queue) - len(rest); len(rest) > 0 {
		t.byPath[path] = rest
	} else {
		delete(t.byPath, path)
	}
}

// noteReader records that a container has found a cgroup at its path.
func (t *totals) noteReader(c *container) {
	if path := c.probe.path; !slices.Contains(t.readBy[path], c) {
		t.readBy[path] = append(t.readBy[path], c)
	}
}

func (t *totals) forget(c *container) {
	path := c.probe.path
	if rest := slices.DeleteFunc(t.readBy[path], func(other *container) bool { return other == c }); len(rest) > 0 {
		t.readBy[path] = rest
	} else {
		delete(t.readBy, path)
	}
}

// claim takes the oldest totals at a container's path that are not another's. It
// returns nil at those of the cgroup with the inode current, which still seemed to exist.
func (t *totals) claim(c *container, current uint64) *unclaimed {
	path := c.probe.path
	for _, u := range t.byPath[path] {
		switch {
		case slices.Contains(u.Inodes, current):
			return nil
		case !u.of(c) && slices.ContainsFunc(t.readBy[path], u.of):
		case !u.of(c) && c.withdrawn && c.inode != 0: // a later cgroup belongs to a later target
		default:
			t.remove(path, func(other *unclaimed) bool { return other == u })
			return u
		}
	}
	return nil
}

// of reports whether the totals are those of the cgroup that a container read last.
func (u *unclaimed) of(c *container) bool { return slices.Contains(u.Inodes, c.inode) }

// exitCode returns a container's, given that of its cgroup's main process.
func (t *totals) exitCode(c *container, main metric.Value) metric.Value {
	switch path := c.probe.path; {
	case c.target.Runtime == metric.Slurm: // the main process is Slurm's own
		if batch := t.batchCodes[path]; batch != nil {
			return batch.ExitCode
		}
		return metric.Value{}
	case strings.HasSuffix(path, ".slice"): // it has many
		return metric.Value{}
	}
	return main
}

// lookUpLife asks after a cgroup that is new, or whose run may just have ended.
func (a *advancer) lookUpLife(r *reading) {
	c, t := r.container, a.reader.totals
	if t == nil || r.stats == nil {
		return
	}
	g := c.probe.group
	c.followed = t.source.Follows(g.Mount())
	isNew := c.probe.generation != c.generation
	if !c.followed || !r.stats.Empty && !(isNew && c.target.Fresh) {
		return
	}
	if r.stats.Empty && !isNew && !c.state.Phase.OwesRecord() && r.stats.CPU.Usage == c.state.Baseline.CPU {
		return
	}
	r.life = t.source.Life(g.Mount(), g.Inode())
	if r.stats.Empty && r.life.TaskCPU.Value().Available() && r.stats.CPU.Usage == metric.NoCount(metric.Unsupported) {
		stats := *r.stats // the group keeps its own
		stats.CPU.Usage = r.life.TaskCPU
		stats.CPU.User, stats.CPU.System = splitLike(r.life.TaskCPU, &c.state.Run.Last)
		r.stats = &stats
	}
}

// splitLike divides CPU time into user and system time in the proportion of some
// earlier figures.
func splitLike(total metric.Count, earlier *metric.LifetimeMetrics) (user, system metric.Count) {
	nanos, _ := total.Uint()
	share, known := earlier.CPUSystemSeconds.Div(earlier.CPUUserSeconds.Add(earlier.CPUSystemSeconds)).Float()
	if !known {
		return user, system
	}
	part := uint64(float64(nanos) * share)
	return metric.CountOf(nanos - min(part, nanos)), metric.CountOf(part)
}

// noteEnding follows the reading of a cgroup that is kept. It gives a run that has
// emptied its exit code, and has the record wait if more is to come.
func (a *advancer) noteEnding(r *reading) {
	c := r.container
	if !c.followed || c.life == nil {
		return
	}
	last := &c.state.Run.Last
	if !c.followsRoot() { // else the root's own status comes first
		last.ExitCode = metric.Value{}
	}
	c.totalsDue = time.Time{}
	if c.state.Phase == lifecycle.Emptied {
		last.ExitCode = last.ExitCode.Or(a.reader.totals.exitCode(c, r.life.ExitCode))
		// Slurm has yet to remove the batch script's cgroup.
		if r.life.Dying && r.stats.CPU.Usage == r.life.TaskCPU || c.target.Runtime == metric.Slurm && !last.ExitCode.Available() {
			c.totalsDue = c.state.Run.End.Add(totalsWait)
		}
	}
}

// observeTotals follows the cgroups that were removed from a container's path, and
// reports whether there were any. Each but the last gets its record at once.
func (a *advancer) observeTotals(r *reading) (found bool) {
	c, t := r.container, a.reader.totals
	if t == nil || c.probe == nil || r.stats == nil && r.reason != metric.Gone {
		return false
	}
	var current uint64
	if r.stats != nil {
		current = c.probe.group.Inode()
	}
	for u := t.claim(c, current); u != nil; u = t.claim(c, current) {
		run, phase, own := &c.state.Run, c.state.Phase, u.of(c)
		unread := phase == lifecycle.New || phase.OwesRecord() && run.Instance == ""
		switch {
		case !own && u.CPU == metric.CountOf(0) && (!unread || current != 0):
			continue // nothing ran in it
		case c.tree != nil && c.followsRoot() && !c.hasCgroup() && phase.OwesRecord():
			continue // the run is its tree's
		case phase == lifecycle.Gone && (own || run.Instance == "" && u.Emptied.Before(run.End)):
			continue // they have come after the record
		case !own && c.hasCgroup() && c.inode == current:
			t.dropped++
			continue // they have come after the next cgroup's run began
		case !own && !unread:
			a.step(c, lifecycle.Observation{Event: lifecycle.Vanished, At: r.at})
			a.step(c, lifecycle.Observation{Event: lifecycle.Relaunched})
		}
		a.stepWithTotals(c, u, own)
		found = true
	}
	return found
}

func (a *advancer) stepWithTotals(c *container, u *unclaimed, own bool) {
	if !own {
		c.inode, c.born = u.Inodes[0], u.Filled
	}
	o := lifecycle.Observation{Event: lifecycle.Final, At: u.Emptied, Anchor: lifecycle.Anchor{Inode: c.inode}, CPU: u.CPU, Source: metric.FromCgroup}
	switch {
	case c.life != nil && c.state.Run.Instance != "":
		o.Figures = c.state.Run.Last
	case c.state.Phase == lifecycle.Idle || c.state.Phase == lifecycle.Waiting:
		o.Figures = c.state.Baseline.Figures
	default:
		o.Figures = metric.LifetimeCatalogue().Absent(metric.Gone)
	}
	f, user, system := &o.Figures, u.User, u.System
	if o.Exact = u.CPU.Value().Available(); !o.Exact && u.TaskCPU.Value().Available() {
		o.CPU, o.Exact = u.TaskCPU, !u.Dying
		user, system = splitLike(o.CPU, f)
	}
	// No figure falls: a reading may have split CPU time otherwise, or have seen more descendants.
	raise := func(figure *metric.Value, to metric.Value) {
		if to.Available() {
			*figure = derive.Higher(*figure, to)
		}
	}
	raise(&f.CPUSeconds, derive.Seconds(o.CPU))
	raise(&f.CPUUserSeconds, derive.Seconds(user))
	raise(&f.CPUSystemSeconds, derive.Seconds(system))
	raise(&f.CPUPeriods, u.Periods.Value())
	raise(&f.CPUThrottledPeriods, u.ThrottledPeriods.Value())
	raise(&f.CPUThrottledSeconds, derive.Seconds(u.Throttled))
	raise(&f.OOMKills, u.OOMKills)
	if a.opts.MemorySource != metric.FromProcfs {
		raise(&f.MemoryPeakBytes, u.MemoryPeakBytes)
	}
	if o.Exact {
		f.CPUComplete = metric.Flag(true)
	} else if !o.CPU.Value().Available() {
		o.Source = cmp.Or(c.state.Run.Source, o.Source)
	}
	if !c.followsRoot() || !f.ExitCode.Available() {
		f.ExitCode = a.reader.totals.exitCode(c, u.ExitCode).Or(f.ExitCode)
	}

	c.current.Source = metric.Source{CPU: o.Source, Memory: cmp.Or(c.current.Source.Memory, metric.FromCgroup)}
	a.step(c, o)
	c.totalsDue, c.followedPID = time.Time{}, c.target.PID
	c.leaveCgroup()
}

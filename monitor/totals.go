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
	// out to it, and totalsKept how long they wait after that.
	unlistedAfter, totalsKept = 2 * time.Second, 30 * time.Second
)

// totals holds those of the removed cgroups that no container has claimed yet.
type totals struct {
	source   LifeSource
	unlisted func(map[string]time.Time) // may be nil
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
	since      time.Time // when they came, and then when they were pointed out
	pointedOut bool
}

func (u *unclaimed) end() time.Time { return cmp.Or(u.Emptied, u.Removed) }

func newTotals(source LifeSource, unlisted func(map[string]time.Time)) *totals {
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
		followed := func(d kernel.Directory) bool { return t.source.Follows(d.Mount) }
		if removed.CPU == metric.CountOf(0) && !slices.ContainsFunc(removed.Directories, followed) {
			continue // v1's cpu hierarchy, which YARN may use alone, does not show whether anything ran
		}
		u := &unclaimed{Totals: removed, since: now}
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
func (t *totals) tidy(interval time.Duration) {
	now := time.Now()
	maps.DeleteFunc(t.batchCodes, func(_ string, u *unclaimed) bool { return now.Sub(u.since) > totalsKept })
	ends := map[string]time.Time{}
	for path, queue := range t.byPath {
		for _, u := range queue {
			if u.pointedOut || now.Sub(u.since) < unlistedAfter {
				continue
			}
			if u.pointedOut, u.since = true, now; u.CPU != metric.CountOf(0) {
				ends[path] = u.end()
			}
		}
		t.remove(path, func(u *unclaimed) bool { return u.pointedOut && now.Sub(u.since) > totalsKept+interval })
	}
	if len(ends) > 0 && t.unlisted != nil {
		t.unlisted(ends)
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
// returns nil at those of the current cgroup, which still seemed to exist.
func (t *totals) claim(c *container, current kernel.Directory) *unclaimed {
	path := c.probe.path
	for _, u := range t.byPath[path] {
		switch {
		case slices.Contains(u.Directories, current):
			return nil
		case !u.of(c) && slices.ContainsFunc(t.readBy[path], u.of):
		// A later cgroup belongs to a later target. But a target that was never read may stand for several.
		case !u.of(c) && c.withdrawn && t.recognises(c) && slices.Contains(t.readBy[path], c):
		default:
			t.remove(path, func(other *unclaimed) bool { return other == u })
			return u
		}
	}
	return nil
}

// recognises reports whether totals can be matched to the directory that a container read
// last. They cannot if a v1 cgroup was read while it was only in a hierarchy such as blkio.
func (t *totals) recognises(c *container) bool {
	return c.directory.Inode != 0 && t.source.Follows(c.directory.Mount)
}

// of reports whether the totals are those of the cgroup that a container read last.
func (u *unclaimed) of(c *container) bool { return slices.Contains(u.Directories, c.directory) }

// exitCode returns a container's, given its cgroup's life.
func (t *totals) exitCode(c *container, life *kernel.Life) metric.Value {
	switch path := c.probe.path; {
	case c.target.Runtime == metric.Slurm: // the main process is Slurm's own
		if batch := t.batchCodes[path]; batch != nil {
			return batch.ExitCode
		}
		return metric.Value{}
	case strings.HasSuffix(path, ".slice"): // it has many
		return metric.Value{}
	case life.ExitCode == metric.Of(0) && life.Failed.After(c.recordedEnd): // the record has several runs, and one failed
		return metric.Value{}
	}
	return life.ExitCode
}

// lookUpLife asks after a cgroup that is new, or whose run may just have ended.
func (a *advancer) lookUpLife(r *reading) {
	c, t := r.container, a.reader.totals
	if t == nil || r.stats == nil {
		return
	}
	g := c.probe.group
	c.followed = true
	isNew := c.probe.generation != c.generation
	if !t.source.Follows(g.Mount()) || !r.stats.Empty && (!isNew || !c.target.Fresh) {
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
		last.ExitCode = last.ExitCode.Or(a.reader.totals.exitCode(c, &r.life))
		// Slurm has yet to remove the batch script's cgroup.
		if r.life.Dying && r.stats.CPU.Usage == r.life.TaskCPU || c.target.Runtime == metric.Slurm && !last.ExitCode.Available() {
			c.totalsDue = c.state.Run.End.Add(totalsWait)
		}
	}
}

// awaitsTotals reports whether a removed cgroup that is owed no record is to stay as
// it is for now. Only its totals can tell if it ran again, and no later container
// may take them for its own.
func (a *advancer) awaitsTotals(c *container, now time.Time) bool {
	if !c.followed || c.state.Phase.OwesRecord() {
		return false
	}
	if c.removedAt = cmp.Or(c.removedAt, now); now.Sub(c.removedAt) >= totalsWait {
		return false
	}
	a.containers.schedule.add(c, now.Add(lifecycle.TotalsEvery))
	return true
}

// observeTotals follows the cgroups that were removed from a container's path, and
// reports whether there were any. Each but the last gets its record at once.
func (a *advancer) observeTotals(r *reading) (found bool) {
	c, t := r.container, a.reader.totals
	if t == nil || c.probe == nil || r.stats == nil && r.reason != metric.Gone {
		return false
	}
	var current kernel.Directory
	if r.stats != nil {
		current = c.probe.directory()
	}
	for u := t.claim(c, current); u != nil; u = t.claim(c, current) {
		run, phase, own := &c.state.Run, c.state.Phase, u.of(c)
		unread := phase == lifecycle.New || phase.OwesRecord() && run.Instance == "" || c.hasCgroup() && !t.recognises(c)
		switch {
		case !own && u.CPU == metric.CountOf(0) && (!unread || r.stats != nil):
			continue // nothing ran in it
		case c.tree != nil && c.followsRoot() && !c.hasCgroup() && phase.OwesRecord():
			continue // the run is its tree's
		case phase == lifecycle.Gone && (own || run.Instance == "" && u.end().Before(run.End)):
			continue // they have come after the record
		case !own && c.hasCgroup() && c.directory == current:
			// They have come after the next cgroup's run began. Without CPU time, they are
			// only of a hierarchy that this one has left.
			if u.CPU.Value().Available() {
				t.dropped++
			}
			continue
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
		c.directory, c.born = u.Directories[0], u.Filled
	}
	o := lifecycle.Observation{
		Event: lifecycle.Final, At: u.end(), Emptied: u.Emptied, Anchor: lifecycle.Anchor{Inode: c.directory.Inode}, CPU: u.CPU, Source: metric.FromCgroup,
	}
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
	if c.life == nil || !c.state.Run.Complete { // the totals have no I/O
		f.IOComplete = metric.Flag(false)
	}
	if o.Exact {
		f.CPUComplete = metric.Flag(true)
	} else if !o.CPU.Value().Available() {
		o.Source = cmp.Or(c.state.Run.Source, o.Source)
	}
	if !c.followsRoot() || !f.ExitCode.Available() {
		f.ExitCode = a.reader.totals.exitCode(c, &u.Life).Or(f.ExitCode)
	}

	c.current.Source = metric.Source{CPU: o.Source, Memory: cmp.Or(c.current.Source.Memory, metric.FromCgroup)}
	a.step(c, o)
	c.totalsDue, c.followedPID = time.Time{}, c.target.PID
	c.leaveCgroup()
}

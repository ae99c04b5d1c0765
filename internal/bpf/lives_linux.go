package bpf

import (
	"bytes"
	"math/bits"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cilium/ebpf"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A hierarchy is one that lives.c follows. The order is that of preference for
// CPU time and for telling instances of a cgroup apart.
type hierarchy uint8

const (
	cpuacct hierarchy = iota
	unified
	memory
	pids
	cpu // it has the throttling counters, and no lives
	hierarchies
)

// These have the layouts of their namesakes in lives.c.
type (
	lifeKey struct {
		Inode       uint64
		Hierarchies uint64 // a bit for each
	}
	life struct {
		Filled, Emptied    uint64
		MainStart, MainEnd uint64
		MainStatus         uint32
		_, _               uint16
		Failed, KillsBelow uint64
		Exited, Freed      uint64
		Dying              int64
		Newcomers          uint64
	}
	removal struct {
		Key                                  lifeKey
		Life                                 life
		At                                   uint64
		CPU, User, System                    uint64
		Periods, ThrottledPeriods, Throttled uint64
		PeakPages, Kills, GroupKills         uint64
		Depth                                uint16
		HasCPU, HasMemory, HasThrottling     uint16
	}
)

// A report is a removal, and the path of its cgroup below the mount.
type report struct {
	removal
	path string
}

const (
	// The ring holds about 4,000 reports, and a container on v1 has up to five.
	drainRemovalsEvery = 500 * time.Millisecond
	maxReports         = 1 << 16
)

// lives is a [jiffymon/monitor.LifeSource].
type lives struct {
	mounts   [hierarchies]string // empty where there is none
	sumTasks bool
	table    *ebpf.Map
	loaded   *ebpf.Collection
	stream   *stream[report]
	spare    []report

	waiting []*departure          // oldest first
	byPath  map[string]*departure // the newest of those
}

func (l *loader) loadLives(fs *cgroup.FS) error {
	v := &lives{sumTasks: fs.Layout() == cgroup.V1, byPath: map[string]*departure{}}
	var inodes [hierarchies]uint64
	for h, name := range [hierarchies]string{"cpuacct", "unified", "memory", "pids", "cpu"} {
		if v.mounts[h] = fs.Mount(name); v.mounts[h] == "" {
			continue
		}
		info, err := os.Stat(v.mounts[h])
		if err != nil {
			return err
		}
		inodes[h] = info.Sys().(*syscall.Stat_t).Ino
	}
	spec, err := readObject("lives", map[string]any{"mounts": inodes, "sum_tasks": v.sumTasks})
	if err != nil {
		return err
	}
	// In this order, no life is added that nothing would complete or delete.
	names := []string{"removed", "freed", "exited", "populated"}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "freed" && !v.sumTasks })
	loaded, err := l.load(spec, nil, func(name string) bool { return slices.Contains(names, name) })
	if err != nil {
		return err
	}
	v.loaded, v.table = loaded, loaded.Maps["lives"]
	if v.stream, err = openStream(loaded.Maps["removals"], drainRemovalsEvery, maxReports, parseReport); err != nil {
		return err
	}
	var programs []*ebpf.Program
	for _, name := range names {
		programs = append(programs, loaded.Programs[name])
	}
	detach, err := attach(programs...)
	if err != nil {
		v.stream.close()
		return err
	}
	l.closeLater(detach, closeFunc(v.stream.close))
	l.Lives = v
	return nil
}

func (v *lives) Lost() uint64 { return lostBy(v.loaded) + v.stream.dropped.Load() }

// at returns the bits of the hierarchies that are mounted at a directory.
func (v *lives) at(mount string) (set uint64) {
	for h, dir := range v.mounts {
		if dir == mount {
			set |= 1 << h
		}
	}
	return set
}

func (v *lives) Follows(mount string) bool { return v.at(mount)&^(1<<cpu) != 0 }

func (v *lives) Life(mount string, inode uint64) kernel.Life {
	var found life
	key := lifeKey{inode, v.at(mount)}
	v.lookUp(&key, &found)
	return v.convert(&key, &found, readClock())
}

// lookUp leaves into as it is if the key has no life.
func (v *lives) lookUp(key *lifeKey, into *life) { _ = v.table.Lookup(bytesAt(key), bytesAt(into)) }

func (v *lives) convert(key *lifeKey, l *life, clock clock) kernel.Life {
	out := kernel.Life{Filled: clock.time(l.Filled), Emptied: clock.time(l.Emptied), Failed: clock.time(l.Failed)}
	if l.MainEnd != 0 {
		out.ExitCode = metric.Of(int(l.MainStatus))
	}
	if v.sumTasks && l.Filled != 0 && l.Newcomers == 0 && key.Hierarchies&(1<<memory|1<<pids) != 0 {
		out.TaskCPU, out.Dying = metric.CountOf(max(l.Exited, l.Freed)), l.Dying > 0
	}
	return out
}

// A departure gathers the removals of one cgroup from the hierarchies, which on v1
// come one by one.
type departure struct {
	path     string
	removals []removal
	from     uint64    // their hierarchies
	last     uint64    // the time of the newest
	absent   time.Time // since when its other hierarchies are known to lack it
	replaced bool      // a later cgroup at the path has been removed too
}

const (
	// reportDelay bounds the time from a directory's removal to the report of it.
	reportDelay = 50 * time.Millisecond
	// removalWait is how long a departure waits for the other hierarchies, which
	// may keep the cgroup for ever, and for its tasks to be freed.
	removalWait = time.Second
)

func (v *lives) Removed() (totals []kernel.Totals) {
	// What is removed from now on is left to the next call, even if it is read in this one.
	clock := readClock()
	v.spare = v.stream.take(v.spare)
	for i := range v.spare {
		v.add(&v.spare[i])
	}
	if clear(v.spare); len(v.waiting) == 0 {
		return nil
	}
	unfinished := map[string]bool{} // the cgroups at one path are reported in order
	v.waiting = slices.DeleteFunc(v.waiting, func(d *departure) bool {
		if unfinished[d.path] || !v.finished(d, clock) {
			unfinished[d.path] = true
			return false
		}
		if v.byPath[d.path] == d {
			delete(v.byPath, d.path)
		}
		totals = append(totals, v.total(d, clock))
		return true
	})
	return totals
}

func parseReport(record []byte, r *report) {
	path, _, _ := bytes.Cut(record[copy(bytesAt(&r.removal), record):], []byte{0})
	r.path = lastNames(string(path), int(r.Depth))
}

func (v *lives) add(r *report) {
	name := r.path
	d := v.byPath[name]
	if d == nil || d.from&r.Key.Hierarchies != 0 {
		if d != nil {
			d.replaced = true
		}
		d = &departure{path: name}
		v.byPath[name], v.waiting = d, append(v.waiting, d)
	}
	d.removals, d.from, d.last = append(d.removals, r.removal), d.from|r.Key.Hierarchies, r.At
}

// lastNames returns the end of a path that has so many names.
func lastNames(path string, names int) string {
	start := len(path)
	for range names {
		start = max(0, strings.LastIndexByte(path[:start], '/'))
	}
	return path[start:]
}

// finished reports whether nothing more will be learnt of a departure.
func (v *lives) finished(d *departure, clock clock) bool {
	age := clock.now.Sub(clock.time(d.last))
	counted := slices.ContainsFunc(d.removals, func(r removal) bool { return r.CPU > 0 })
	for i := range d.removals {
		if r := &d.removals[i]; r.Life.Dying > 0 && !counted {
			if v.lookUp(&r.Key, &r.Life); r.Life.Dying > 0 && age < removalWait {
				return false
			}
		}
	}
	if d.replaced || age >= removalWait {
		return true
	}
	reported := true
	for h, mount := range v.mounts {
		if mount == "" || d.from&(1<<h) != 0 {
			continue
		}
		if reported = false; d.absent.IsZero() && new(kernel.Buffer).Exists(mount, d.path[1:]) {
			return false
		}
	}
	// It may have left those a moment ago, after the reports were taken.
	if d.absent.IsZero() {
		d.absent = time.Now()
	}
	return reported || clock.now.Sub(d.absent) >= reportDelay
}

// used reports whether a cgroup has held a process. systemd makes and removes a
// service's cgroup in hierarchies that the service never joins.
func (r *removal) used() bool {
	return r.Life.Filled != 0 || r.Life.Emptied != 0 || r.CPU > 0 || r.PeakPages > 0 || r.Periods > 0
}

func (v *lives) total(d *departure, clock clock) kernel.Totals {
	t := kernel.Totals{Path: d.path, Removed: clock.time(d.last), CPU: metric.CountOf(0)}
	first := func(r removal) int { return bits.TrailingZeros64(r.Key.Hierarchies) }
	slices.SortFunc(d.removals, func(a, b removal) int { return first(a) - first(b) })
	var unused []kernel.Directory
	for _, r := range d.removals {
		if v.sumTasks {
			_ = v.table.Delete(bytesAt(&r.Key)) // it is there only if tasks were dying
		}
		directory := kernel.Directory{Mount: v.mounts[first(r)], Inode: r.Key.Inode}
		if !r.used() {
			unused = append(unused, directory)
			continue
		}
		if len(t.Directories) == 0 {
			// Linux 7.3 removes a cgroup while its last process is still leaving it.
			if r.Life.Emptied == 0 && (r.Life.Filled != 0 || r.Life.MainEnd != 0) {
				r.Life.Emptied = r.At
			}
			t.Life, t.CPU = v.convert(&r.Key, &r.Life, clock), metric.NoCount(metric.Unsupported)
		}
		t.Directories = append(t.Directories, directory)
		r.addCounters(&t)
	}
	t.Directories = append(t.Directories, unused...)
	return t
}

func (r *removal) addCounters(t *kernel.Totals) {
	if r.HasCPU != 0 && !t.CPU.Value().Available() {
		t.CPU, t.User, t.System = metric.CountOf(r.CPU), metric.CountOf(r.User), metric.CountOf(r.System)
	}
	if r.HasThrottling != 0 {
		t.Periods, t.ThrottledPeriods, t.Throttled = metric.CountOf(r.Periods), metric.CountOf(r.ThrottledPeriods), metric.CountOf(r.Throttled)
	}
	if r.HasMemory != 0 {
		t.MemoryPeakBytes = metric.CountOf(r.PeakPages).Times(uint64(os.Getpagesize())).Value()
		t.OOMKills = kernel.Victims(metric.Of(r.Kills), metric.Of(r.GroupKills))
	}
}

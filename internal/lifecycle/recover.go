package lifecycle

import (
	"crypto/sha256"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"jiffymon/metric"
)

// This file goes on from what an earlier agent left. If that was killed, its
// store has records that are newer than its checkpoint.

// ClaimWait is how long what an earlier agent left is kept for discovery to find.
const ClaimWait = time.Minute

// past is what an earlier agent left that no container has claimed yet.
type past struct {
	runs    map[string]*SavedRun      // by ID
	idle    map[string]*savedBaseline // by ID
	records map[string][]pastRecord   // by the name of their cgroup
	trees   map[string]SavedTree      // by ID
	quotas  map[string]SavedQuota     // of this boot, by path
}

// A pastRecord is the part of a record that the next run of its cgroup depends on.
type pastRecord struct {
	instance string
	end      time.Time
	source   metric.Origin // of its CPU time
	metrics  metric.LifetimeMetrics
}

// Recover makes the journal use a store, and reads what an earlier agent left
// there. A damaged checkpoint is logged and skipped. One from a later release is
// an error, so that it is left for that release.
func (j *Journal) Recover(store Store) error {
	j.past = past{runs: map[string]*SavedRun{}, idle: map[string]*savedBaseline{}, records: map[string][]pastRecord{}, quotas: map[string]SavedQuota{}}
	data, err := store.Recover(func(rec *metric.Record) {
		j.recorded.add(rec)
		if len(rec.Instance) > nameLength { // else it is a process tree, which runs once
			cgroup := rec.Instance[:nameLength]
			j.past.records[cgroup] = append(j.past.records[cgroup], pastRecord{rec.Instance, rec.End, rec.Source.CPU, rec.Metrics})
		}
	})
	if err != nil {
		return err
	}
	var last checkpoint
	if len(data) > 0 {
		if last, err = decodeCheckpoint(data); errors.Is(err, errNewerCheckpoint) {
			return err
		} else if err != nil {
			j.Log.Warn("starting without the checkpoint", "dir", store.Dir(), "error", err)
		}
	}
	for i := range last.Containers {
		s := &last.Containers[i]
		j.past.runs[s.Record.ID] = s
		if s.Quota != nil && s.BootID == j.BootID {
			for _, quota := range s.Quota.Ancestors {
				j.past.quotas[string(quota.Path)] = quota
			}
		}
	}
	for i := range last.Idle {
		j.past.idle[last.Idle[i].Base.ID] = &last.Idle[i]
	}
	if j.store = store; store.Dir() != "" {
		j.trees, j.past.trees = openTrees(store.Dir())
	}
	return nil
}

// Saved returns the unclaimed run that an earlier agent saved of a container, or nil.
func (j *Journal) Saved(id string, a Anchor) *SavedRun {
	if s := j.past.runs[id]; s != nil && s.BootID == j.BootID && s.Anchor == a {
		return s
	}
	return nil
}

// SavedQuota returns the reading up to which the last agent divided the
// throttling of a cgroup's quota.
func (j *Journal) SavedQuota(path string) (SavedQuota, bool) {
	quota, ok := j.past.quotas[path]
	return quota, ok
}

// recoverBaseline returns how much of a cgroup's counters is in records already,
// or nil if none is known to be.
func (j *Journal) recoverBaseline(id string, a Anchor) *Baseline {
	cgroup := j.name(id, a)
	idle, records := j.past.idle[id], j.past.records[cgroup]
	delete(j.past.idle, id)
	delete(j.past.records, cgroup)

	var base metric.LifetimeMetrics
	if saved := j.Saved(id, a); saved != nil {
		own := slices.IndexFunc(records, func(r pastRecord) bool { return r.instance == saved.Record.Instance })
		if own < 0 {
			return nil // that run goes on, or is still owed its record
		}
		delete(j.past.runs, id)
		if records = records[own:]; saved.Base != nil {
			base = saved.Base.Metrics
		}
	} else if idle != nil && idle.BootID == j.BootID && idle.Inode == a.Inode {
		base = idle.Base.Metrics
		records = slices.DeleteFunc(records, func(r pastRecord) bool { return !r.end.After(idle.Base.End) })
	}
	for _, r := range records {
		if r.source == metric.FromCgroup { // a tree that stood in for the cgroup starts from zero
			base = countersAfter(&base, r.metrics)
		}
	}
	if cpu, ok := base.CPUSeconds.Float(); ok && cpu >= 0 {
		return &Baseline{CPU: metric.CountOf(uint64(math.Round(cpu * 1e9))), Figures: base}
	}
	return nil
}

// countersAfter returns a cgroup's counters at the end of a run that began at base.
func countersAfter(base *metric.LifetimeMetrics, run metric.LifetimeMetrics) metric.LifetimeMetrics {
	for _, def := range figures {
		if def.Kind == metric.Counter {
			def.Set(&run, def.Get(&run).Add(def.Get(base)).Or(def.Get(&run)).Or(def.Get(base)))
		}
	}
	return run
}

// SettleUnclaimed makes the records of saved runs that have ended and that
// discovery has not listed. Lookup asks the kernel what has become of one, and
// answers [Running], [Emptied] or [Gone].
//
// A cgroup that is only empty waits for [ClaimWait]: discovery would bring its
// last counters, which its next run must start from.
func (j *Journal) SettleUnclaimed(lookup func(*SavedRun) Phase) {
	overdue := time.Since(j.Since) > ClaimWait
	for _, id := range slices.Sorted(maps.Keys(j.past.runs)) {
		s, phase := j.past.runs[id], Gone
		if s.BootID == j.BootID {
			phase = lookup(s)
		}
		if phase == Gone || overdue {
			delete(j.past.runs, id)
			if j.changed = true; phase != Running {
				j.Finished(s.Record)
			}
		}
	}
	if overdue {
		j.past = past{}
	}
}

// recentRuns remembers the runs that have a record, each for at least as long as
// a saved run can stay unclaimed. Under a flood it keeps the last maxRecent.
type recentRuns struct {
	older, newer map[[16]byte]bool
	rotated      time.Time
}

// maxRecent is twice the containers that a monitor can hold.
const maxRecent = 100_000

// add reports whether a record is the first of its run.
func (r *recentRuns) add(rec *metric.Record) bool {
	sum := sha256.Sum256([]byte(rec.Instance + "\x00" + rec.ID))
	key := [16]byte(sum[:])
	if r.older[key] || r.newer[key] {
		return false
	}
	if len(r.newer) >= maxRecent || time.Since(r.rotated) > 2*ClaimWait {
		r.older, r.newer, r.rotated = r.newer, map[[16]byte]bool{}, time.Now()
	}
	r.newer[key] = true
	return true
}

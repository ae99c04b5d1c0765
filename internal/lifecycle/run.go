package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"jiffymon/metric"
)

// An Anchor is what the kernel knows a container by during one boot: the inode
// of its cgroup, or else the root of its process tree.
type Anchor struct {
	Inode     uint64 `json:"inode,omitzero"`
	RootPID   int    `json:"root_pid,omitzero"`
	RootStart uint64 `json:"root_start,omitzero"`
}

// A Run is a container's time from its first process to its last.
type Run struct {
	Anchor    Anchor
	Instance  string    // empty until the container could be read
	Start     time.Time // zero if unknown
	Seen      time.Time // when it was last seen running
	End       time.Time // zero while it runs
	Complete  bool
	Witnessed bool // it began while this agent was sampling

	// Last holds the latest known value of each figure, and Base the counters that
	// earlier runs left in the same cgroup.
	Last, Base metric.LifetimeMetrics
	Source     metric.Origin // of Last's CPU time

	seenBy  observer
	seenCPU metric.Value // its CPU seconds at Seen
}

// An observer says who last saw a run running.
type observer uint8

const (
	nobody observer = iota
	earlierAgent
	thisAgent
)

var figures = slices.Collect(metric.LifetimeCatalogue().All())

// Record returns the part of a run's record that its counters give. For a run
// that goes on, that is the record if it had ended when it was last seen.
func (r *Run) Record() metric.Record {
	rec := metric.Record{Instance: r.Instance, Start: r.Start, End: r.End, Complete: r.Complete, Metrics: r.Last}
	if rec.End.IsZero() {
		rec.End = r.Seen
	}
	f := &rec.Metrics
	if r.Instance == "" {
		*f = metric.LifetimeCatalogue().Absent(metric.Gone)
	}
	for _, def := range figures {
		if def.Kind == metric.Counter {
			def.Set(f, def.Get(f).Sub(def.Get(&r.Base)).Or(def.Get(f)))
		}
	}
	if !r.Start.IsZero() {
		f.DurationSeconds = metric.Of(max(0, rec.End.Sub(r.Start).Seconds()))
	}
	f.CPUMeanPercent = f.CPUSeconds.PercentOf(f.DurationSeconds)
	if rec.End.Equal(r.Seen) { // the counters may go on past that
		f.CPUMeanPercent = r.seenCPU.Or(f.CPUSeconds).PercentOf(f.DurationSeconds)
	}
	return rec
}

// takeReading identifies the run, and updates its figures from the observation.
func (t *step) takeReading() {
	t.identify()
	r, o := &t.Run, t.o
	// Kills from before the agent started are not new.
	before := r.Last.OOMKills.Or(r.Base.OOMKills)
	if r.Witnessed {
		before = before.Or(metric.Of(0))
	}
	if kills, ok := o.Figures.OOMKills.Sub(before).Float(); ok && kills > 0 {
		t.Kills = kills
	}

	if r.Source == o.Source {
		carry(&r.Base.CPUSeconds, r.Last.CPUSeconds, o.Figures.CPUSeconds)
		carry(&r.Base.CPUUserSeconds, r.Last.CPUUserSeconds, o.Figures.CPUUserSeconds)
		carry(&r.Base.CPUSystemSeconds, r.Last.CPUSystemSeconds, o.Figures.CPUSystemSeconds)
	}
	r.Last, r.Source = o.merge(r.Last), o.Source
}

// carry handles a counter that was set back, as cgroup v1 allows. It subtracts the
// old value from the base, so that Last − Base still includes it.
func carry(base *metric.Value, before, now metric.Value) {
	if fall, ok := before.Sub(now).Float(); ok && fall > 0 {
		*base = base.Or(metric.Of(0)).Sub(before)
	}
}

// merge returns the newest figures. Where a file has failed or vanished, its
// last value stands.
func (o *Observation) merge(last metric.LifetimeMetrics) metric.LifetimeMetrics {
	if last == o.Figures {
		return last
	}
	o.merged = last
	for _, def := range figures {
		if v := def.Get(&o.Figures); v.Available() || v == metric.Absent(metric.Unlimited) || !def.Get(&o.merged).Available() {
			def.Set(&o.merged, v)
		}
	}
	return o.merged
}

// identify names the run, or recognises it as one that an earlier agent saved.
// The anchor can change early on: a tree gains a cgroup, or a v1 cgroup appears
// in a hierarchy that is preferred.
func (t *step) identify() {
	r, o := &t.Run, t.o
	if o.Anchor == (Anchor{}) || o.Anchor == r.Anchor {
		return
	}
	if r.Start.IsZero() && !t.Has(Begin) { // it was listed before it could be read
		r.Start, r.Witnessed = o.Born, t.agent.Witnessed(o.Born)
		t.Actions |= Dated
	}
	if o.Saved != nil {
		*r, t.Actions = o.Saved.run(), t.Actions|Resume
		return
	}
	// Every agent gives a tree the same name. A cgroup can run many times, so the
	// name of each run is the cgroup's followed by one of its own.
	r.Anchor, r.Instance = o.Anchor, t.agent.name(o.ID, o.Anchor)
	if o.Anchor.Inode != 0 {
		r.Instance += t.agent.name(o.ID, []any{o.At.UnixNano(), o.CPU})
	}
	t.Actions |= Named
}

// nameLength is the length of what name returns.
const nameLength = 16

// name hashes what tells a container from all others. Stored records hold these
// names, so the text that is hashed must not change.
func (a *Agent) name(id string, distinction any) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %v", a.BootID, id, distinction))
	return hex.EncodeToString(digest[:nameLength/2])
}

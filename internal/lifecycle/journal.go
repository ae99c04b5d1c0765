package lifecycle

import (
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"strings"
	"time"

	"jiffymon/metric"
)

// A Store keeps records. The sampling loop calls Finished, so that must not block.
type Store interface {
	// Recover returns the last checkpoint of an earlier agent, if there is one. It
	// calls visit with every record since a minute before that, oldest first.
	Recover(visit func(*metric.Record)) (checkpoint []byte, err error)
	// Finished receives a record, whose Seq is for the store to set.
	Finished(metric.Record)
	// Dir returns a directory that outlasts the agent, or "" if there is none.
	Dir() string
}

// A Checkpointer is a [Store] that also keeps the latest checkpoint.
type Checkpointer interface {
	// Checkpoint stores the result of encode after the records that came before it. It
	// must not block. Encoding is costly, so the store may skip all but the newest.
	Checkpoint(encode func() ([]byte, error))
}

// A Journal gives each run exactly one record, even if the agent is restarted or
// killed. It is the only part that knows how an agent goes on from an earlier
// one. Its methods are for one goroutine.
type Journal struct {
	Agent
	Log *slog.Logger

	store    Store // nil if records go nowhere
	past     past
	recorded recentRuns
	trees    *treesFile // nil without a directory

	written time.Time // the last checkpoint
	changed bool      // a run has begun or ended since
}

// Step is [Agent.Step] with what an earlier agent left of the container.
func (j *Journal) Step(s State, o *Observation) (State, Effects) {
	if o.Saved = j.Saved(o.ID, o.Anchor); o.Event == Found {
		o.Baseline = j.recoverBaseline(o.ID, o.Anchor)
	}
	s, effects := j.Agent.Step(s, o)
	if effects.Has(Resume) {
		delete(j.past.runs, o.ID)
	}
	j.changed = j.changed || effects.Has(Named)
	return s, effects
}

// Finished stores the record of a run, unless the run has one already.
func (j *Journal) Finished(rec metric.Record) {
	if rec.Instance == "" { // it was never read
		rec.Instance = j.name(rec.ID, rand.Text())
	}
	markIncomplete(&rec)
	if tree := j.past.trees[rec.ID]; tree.Anchor.Inode != 0 && strings.HasPrefix(rec.Instance, j.name(rec.ID, tree.Anchor)) {
		delete(j.past.trees, rec.ID) // a later run in the same cgroup must not go on from it
	}
	j.changed = true
	if j.store != nil && j.recorded.add(&rec) {
		j.store.Finished(rec)
	}
}

// markIncomplete keeps a record that may lack its last moments from claiming
// that its CPU time is complete.
func markIncomplete(rec *metric.Record) {
	if !rec.Complete {
		rec.Metrics.CPUComplete = metric.Flag(false)
	}
}

// HasStore reports whether this is an agent, whose counters Prometheus may have
// scraped from a predecessor.
func (j *Journal) HasStore() bool { return j.store != nil }

// SavesTrees reports whether the counters of process trees outlast the agent.
func (j *Journal) SavesTrees() bool { return j.trees != nil }

// CheckpointDue reports whether it is time for a checkpoint of so many containers.
func (j *Journal) CheckpointDue(containers int) bool {
	// A checkpoint takes about 20 µs and 2 kB per container, so a large node
	// writes it less often.
	gap := time.Duration(containers) * 20 * time.Millisecond
	if !j.changed {
		gap += 10 * time.Second
	}
	return j.store != nil && (j.written.IsZero() || time.Since(j.written) >= gap)
}

// A Checkpoint collects what the next agent needs in order to go on.
type Checkpoint struct {
	bootID string
	stored checkpoint
}

// AddRun saves a run that has no record yet. The caller fills in the record so
// far and the summaries.
func (c *Checkpoint) AddRun(r *Run, s SavedRun) {
	s.BootID, s.Anchor = c.bootID, r.Anchor
	markIncomplete(&s.Record)
	if r.Base != (metric.LifetimeMetrics{}) {
		s.Base = &metric.Record{Metrics: r.Base}
	}
	c.stored.Containers = append(c.stored.Containers, s)
}

// AddIdle saves the baseline of a cgroup in the phase [Idle].
func (c *Checkpoint) AddIdle(id string, inode uint64, b *Baseline) {
	base := metric.Record{Identity: metric.Identity{ID: id}, End: b.At, Metrics: b.Figures}
	c.stored.Idle = append(c.stored.Idle, savedBaseline{BootID: c.bootID, Inode: inode, Base: base})
}

// Checkpoint stores what fill adds, together with what the last agent left that
// no container has claimed yet.
func (j *Journal) Checkpoint(fill func(*Checkpoint)) {
	j.written, j.changed = time.Now(), false
	store, ok := j.store.(Checkpointer)
	if !ok {
		return
	}
	next := Checkpoint{j.BootID, checkpoint{Version: checkpointVersion, Containers: []SavedRun{}}}
	for _, s := range j.past.runs {
		next.stored.Containers = append(next.stored.Containers, *s)
	}
	for _, s := range j.past.idle {
		next.stored.Idle = append(next.stored.Idle, *s)
	}
	fill(&next)
	store.Checkpoint(func() ([]byte, error) { return json.Marshal(next.stored) })
}

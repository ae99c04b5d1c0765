package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"jiffymon/metric"
)

// A Journal receives the records of containers that end. The loop calls it, so
// it must not block.
type Journal interface {
	// Finished receives a record, whose Seq is for the journal to set.
	Finished(metric.Record)
	// Checkpoint receives, now and then and when Run ends, what the next
	// monitor needs in order to go on: see [Monitor.SetJournal]. It describes
	// no container whose record came before it. Encoding is costly and is left
	// to the journal's own goroutine, which may skip all but the newest.
	Checkpoint(encode func() ([]byte, error))
}

// ErrNewerCheckpoint says that a later release wrote a checkpoint, which should
// be left for it.
var ErrNewerCheckpoint = errors.New("the checkpoint is from a later release")

// journalling is the loop's state for its journal.
type journalling struct {
	Journal
	// What the last monitor left, and no container has claimed yet.
	saved    map[string]*savedLife     // by ID
	idle     map[string]*savedIdleness // by ID
	recalled map[string][]pastRun      // by the name of their cgroup

	trees *treesFile // nil unless they are kept

	written time.Time
	changed bool // a lifetime began or ended since
}

// SetJournal sends records to j. It must be called before the first sample.
//
// Given the last checkpoint of an earlier monitor, this one goes on from there:
// the counters of process trees and the summaries of lifetimes continue, and a
// container that ended in between, or with a reboot, gets an incomplete record.
// Its Instance shows whether j has a record of it already: see also
// [Monitor.Recall]. An error says that the checkpoint cannot be used; j is set
// all the same.
func (m *Monitor) SetJournal(j Journal, lastCheckpoint []byte) error {
	m.journal = journalling{Journal: j, saved: map[string]*savedLife{}, idle: map[string]*savedIdleness{}, trees: m.journal.trees}
	if len(lastCheckpoint) == 0 {
		return nil
	}
	// The version goes first, since the rest of a later format may not decode.
	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(lastCheckpoint, &header) == nil && header.Version > checkpointVersion {
		return fmt.Errorf("%w: it has version %d, and this one knows %d", ErrNewerCheckpoint, header.Version, checkpointVersion)
	}
	var last checkpoint
	if err := json.Unmarshal(lastCheckpoint, &last); err != nil {
		return fmt.Errorf("decode checkpoint: %w", err)
	}
	if last.Version != checkpointVersion {
		return errors.New("decode checkpoint: it has no version")
	}
	for i := range last.Containers {
		m.journal.saved[last.Containers[i].Record.ID] = &last.Containers[i]
	}
	for i := range last.Idle {
		m.journal.idle[last.Idle[i].Base.ID] = &last.Idle[i]
	}
	return nil
}

// keepJournal settles what is left of the last checkpoint and, when one is due,
// makes the next.
func (m *Monitor) keepJournal(final bool) {
	j := &m.journal
	if j.Journal == nil {
		return
	}
	m.settleUnclaimed()
	m.writeTrees()

	// A checkpoint takes about 20 µs and 2 kB per container, so a large node
	// writes it less often.
	gap := time.Duration(len(m.containers)) * 20 * time.Millisecond
	if !j.changed {
		gap += 10 * time.Second
	}
	if !final && !j.written.IsZero() && time.Since(j.written) < gap {
		return
	}
	j.written, j.changed = time.Now(), false
	next := checkpoint{Version: checkpointVersion, Containers: make([]savedLife, 0, len(m.containers))}
	for _, s := range j.saved {
		next.Containers = append(next.Containers, *s)
	}
	for _, s := range j.idle {
		next.Idle = append(next.Idle, *s)
	}
	for _, c := range m.containers {
		switch {
		case c.released:
		case c.life != nil && c.life.instance != "":
			next.Containers = append(next.Containers, m.save(c))
		case c.lived && c.idle != nil && c.current.Source.CPU == metric.FromCgroup:
			next.Idle = append(next.Idle, m.saveIdleness(c))
		}
	}
	j.Checkpoint(func() ([]byte, error) { return json.Marshal(next) })
}

// closeJournal hands over the records that were being held back, and a last
// checkpoint.
func (m *Monitor) closeJournal() {
	for _, c := range m.containers {
		if c.life != nil && !c.running() {
			m.record(c)
		}
	}
	m.keepJournal(true)
}

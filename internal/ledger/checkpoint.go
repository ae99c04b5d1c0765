package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"jiffymon/internal/store"
)

const (
	checkpointName   = "checkpoint"
	checkpointFormat = "jiffymon-checkpoint"

	// recentAge is the least time for which a record counts as recent.
	recentAge = time.Minute
	// maxRecent shortens that time under a flood. It is twice the containers
	// that a monitor can hold.
	maxRecent = 100_000
)

// A checkpointHeader is the first line of the checkpoint. The monitor's state follows it.
type checkpointHeader struct {
	store.Header
	Since uint64 `json:"since,omitempty"` // no container in the state has a record before this seq
	Next  uint64 `json:"next,omitempty"`  // every seq below this is used
	CRC   string `json:"crc,omitempty"`   // of the state
}

// recent marks the first record that [Ledger.Recover] will give the next agent.
type recent struct {
	since uint64    // stored with each checkpoint
	next  uint64    // becomes since when the records before it are old enough
	moved time.Time // when next was set
}

func (r *recent) advance(seq uint64) { *r = recent{r.next, seq, time.Now()} }

var errDamagedCheckpoint = errors.New("it is damaged")

// parseCheckpoint splits a checkpoint file. If only the state is damaged, it
// returns the header with the error.
func parseCheckpoint(file []byte) (h checkpointHeader, state []byte, err error) {
	line, state, _ := bytes.Cut(file, []byte("\n"))
	switch ok, err := store.ParseHeader(line, checkpointFormat, version, &h); {
	case !ok || h.Next > store.MaxSeq:
		return checkpointHeader{}, nil, cmp.Or(err, errDamagedCheckpoint)
	case h.CRC != store.Checksum(state):
		return h, nil, errDamagedCheckpoint
	}
	return h, state, nil
}

func (l *Ledger) writeCheckpoint(log *recordLog, encode func() ([]byte, error)) error {
	state, err := encode()
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	line, _ := json.Marshal(checkpointHeader{ // cannot fail
		Header: store.Header{Format: checkpointFormat, Version: version, Created: time.Now().UTC()},
		Since:  l.recent.since, Next: log.Next(), CRC: store.Checksum(state),
	})
	line = append(line, '\n')
	if size := int64(len(line) + len(state)); size > l.opts.MaxCheckpointBytes {
		return fmt.Errorf("the checkpoint takes %d bytes, and the limit is %d", size, l.opts.MaxCheckpointBytes)
	}
	if err := log.WriteFile(checkpointName, line, state); err != nil {
		return err
	}
	if time.Since(l.recent.moved) >= recentAge {
		l.recent.advance(log.Next())
	}
	return nil
}

// ReadCheckpoint returns the state that the agent of a directory last gave to
// [Ledger.Checkpoint], or nil if there is none. It takes no lock.
func ReadCheckpoint(dir string) ([]byte, error) {
	file, err := store.ReadFile(dir, checkpointName, DefaultMaxCheckpointBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_, state, err := parseCheckpoint(file)
	return state, err
}

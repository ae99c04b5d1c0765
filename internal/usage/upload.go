package usage

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// This file is how batches get to a hub. The hub's answer to a heartbeat says which
// batch it had last from that node, and the agent then posts those that follow. So a hub
// that is new or was set back catches up, and one that is busy need only say nothing.

// PositionHeader is the header of that answer.
const PositionHeader = "Jiffymon-Usage-Position"

// MaxUploadBytes bounds the JSON of an [Upload].
const MaxUploadBytes = 1 << 20

// An Upload is the body of POST /api/v1/usage.
type Upload struct {
	Version int     `json:"version"`
	Node    string  `json:"node"`
	Batches []Batch `json:"batches"` // the oldest first
}

// String returns the value of [PositionHeader].
func (p Position) String() string { return fmt.Sprintf("%d/%s", p.Seq, p.Run) }

// Upload returns what a hub lacks whose header has some value, or the start of that.
// It returns nil if the hub has everything.
func (r *Recorder) Upload(node, header string) ([]byte, error) {
	seq, run, _ := strings.Cut(header, "/")
	had := Position{Run: run}
	had.Seq, _ = strconv.ParseUint(seq, 10, 64) // with 0 it gets everything
	if had.Seq > 0 && had == *r.newest.Load() {
		return nil, nil
	}
	upload, bytes := Upload{Version: Version, Node: node}, 0
	take := func(b Batch) bool {
		upload.Batches, bytes = append(upload.Batches, b), bytes+len(b.Entries)+128
		return bytes < batchBytes
	}
	found := false
	err := r.after(max(1, had.Seq)-1, func(b Batch) bool {
		if found {
			return take(b)
		}
		found = b.Position == had
		return found
	})
	if err == nil && !found { // the hub passes over those that it has
		err = r.after(0, take)
	}
	if err != nil || upload.Batches == nil {
		return nil, err
	}
	return json.Marshal(upload)
}

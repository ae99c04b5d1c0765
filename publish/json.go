package publish

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// WriteJSON writes s as one line of JSON. Unlike [json.Marshal], it holds the
// encoding of only one container at a time.
func WriteJSON(w io.Writer, s *metric.Snapshot) error {
	head, err := json.Marshal(struct {
		*metric.Snapshot
		Containers struct{} `json:"containers,omitzero"` // hides the snapshot's
	}{Snapshot: s})
	if err != nil {
		return fmt.Errorf("encode snapshot: %w", err)
	}
	return writeList(w, string(head[:len(head)-1])+`,"containers":`, slices.Values(s.Containers))
}

// writeList finishes an object, begun by head, whose last member is items.
func writeList[T json.Marshaler](w io.Writer, head string, items iter.Seq[T]) error {
	out := bufio.NewWriter(w)
	out.WriteString(head)
	if err := respond.Array(out, items, T.MarshalJSON); err != nil {
		return err
	}
	out.WriteString("}\n")
	return out.Flush()
}

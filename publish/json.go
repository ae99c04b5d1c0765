package publish

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"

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
	out.WriteString(head + "[")
	i := 0
	for value := range items {
		if i > 0 {
			out.WriteByte(',')
		}
		item, err := value.MarshalJSON()
		if err != nil {
			return fmt.Errorf("encode item %d: %w", i, err)
		}
		if _, err := out.Write(item); err != nil {
			return err
		}
		i++
	}
	out.WriteString("]}\n")
	return out.Flush()
}

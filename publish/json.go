package publish

import (
	"bufio"
	"encoding/json"
	"io"
	"iter"
	"slices"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// WriteJSON writes s as one line of JSON. Unlike [json.Marshal], it holds the
// encoding of only one container at a time.
func WriteJSON(w io.Writer, s *metric.Snapshot) error {
	head := struct {
		*metric.Snapshot
		Containers struct{} `json:"containers,omitzero"` // hides the snapshot's
	}{Snapshot: s}
	return writeList(w, head, "containers", slices.Values(s.Containers))
}

// writeList writes a [respond.List] as one line.
func writeList[T json.Marshaler](w io.Writer, head any, name string, items iter.Seq[T]) error {
	out := bufio.NewWriter(w)
	if err := respond.List(out, head, name, items, T.MarshalJSON); err != nil {
		return err
	}
	out.WriteByte('\n')
	return out.Flush()
}

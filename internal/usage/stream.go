package usage

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"jiffymon/metric"
)

// This file is the answer of GET /api/v1/usage: lines of JSON, of which the last has the coverage.

// ContentType is that of the answer.
const ContentType = "application/jsonl"

const (
	lineBytes = 32 << 10 // of entries
	// maxStreamLine has room for a coverage in which every node of a hub is missing.
	maxStreamLine = 16 << 20
)

type line struct {
	Version  int       `json:"version"`
	Entries  []byte    `json:"entries,omitempty"`
	Coverage *Coverage `json:"coverage,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// Values returns the parameters of a request for q.
func (q Query) Values() url.Values {
	values := url.Values{}
	for name, t := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !t.IsZero() {
			values.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return values
}

// ParseQuery is the inverse of [Query.Values].
func ParseQuery(raw string) (q Query, err error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, fmt.Errorf("malformed query: %w", err)
	}
	for name := range values {
		t := map[string]*time.Time{"since": &q.Since, "until": &q.Until}[name]
		if t == nil || t.UnmarshalText([]byte(values.Get(name))) != nil {
			return q, fmt.Errorf("%.40q=%.40q: want since or until, with a time such as 2026-01-31T18:00:00Z", name, values.Get(name))
		}
	}
	return q, nil
}

// Write writes what a source has for a query. If the source fails, the last line says so.
func Write(w io.Writer, source Source, q Query) error {
	out := json.NewEncoder(w)
	var entries []byte
	flush := func() error {
		defer func() { entries = entries[:0] }()
		return out.Encode(line{Version: Version, Entries: entries})
	}
	coverage, err := source(q, func(e *Entry) error {
		if entries = e.Append(entries); len(entries) < lineBytes {
			return nil
		}
		return flush()
	})
	if errors.Is(err, ErrTooMuch) {
		return out.Encode(line{Version: Version, Error: err.Error()})
	} else if err != nil {
		return errors.Join(err, out.Encode(line{Version: Version, Error: "it cannot read its summaries: see its log"}))
	}
	return out.Encode(line{Version: Version, Entries: entries, Coverage: &coverage})
}

// Read is the inverse of [Write].
func Read(r io.Reader, visit func(*Entry) error) (Coverage, error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxStreamLine)
	for lines.Scan() {
		var l line
		switch err := json.Unmarshal(lines.Bytes(), &l); {
		case l.Version > Version:
			return Coverage{}, fmt.Errorf("its summaries have version %d, and this jiffymon reads version %d", l.Version, Version)
		case err != nil || l.Version == 0:
			return Coverage{}, cmp.Or(lines.Err(), errors.New("the answer is not that of an agent or a hub"))
		case l.Error != "":
			return Coverage{}, errors.New(metric.Clean(l.Error))
		}
		if err := ParseEntries(l.Entries, visit); err != nil {
			return Coverage{}, err
		} else if l.Coverage != nil {
			return *l.Coverage, nil
		}
	}
	return Coverage{}, cmp.Or(lines.Err(), errors.New("the answer was cut short"))
}

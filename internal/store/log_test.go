//go:build unix

package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Package ledger tests crashes, damage, full disks and the bounds through its own log.

type note struct {
	Seq  uint64 `json:"seq"`
	Text string `json:"text"`
}

func noteFormat() *Format[note] {
	return &Format[note]{
		Name: "notes", Version: 3, FilePrefix: "note", MaxLineBytes: 128,
		Encode: func(n note, seq uint64) ([]byte, error) { return json.Marshal(note{seq, n.Text}) },
		Decode: func(line []byte, seq uint64) (n note, ok bool) {
			ok = json.Unmarshal(line, &n) == nil && n.Seq == seq
			return n, ok
		},
	}
}

func TestALogKeepsRecordsOfAnyFormat(t *testing.T) {
	opts := Options{Dir: t.TempDir(), MaxBytes: 1 << 20, MaxAge: time.Hour, Logger: slog.New(slog.DiscardHandler)}
	var got []note
	collect := func(n note) bool {
		got = append(got, n)
		return true
	}
	if err := readAll(opts, collect); !errors.Is(err, ErrNoLog) {
		t.Errorf("an empty directory: %v", err)
	}
	for _, skipTo := range []uint64{0, 7} {
		l, err := Open(noteFormat(), opts)
		if err != nil {
			t.Fatal(err)
		}
		l.SkipTo(skipTo)
		consumed, refused, err := l.Append([]note{{Text: "a"}, {Text: strings.Repeat("x", 128)}, {Text: "b"}})
		if l.Close(); consumed != 3 || len(refused) != 1 || refused[1] == nil || err != nil {
			t.Fatalf("consumed %d, refused %v, %v", consumed, refused, err)
		}
	}
	err := readAll(opts, collect)
	if want := []note{{1, "a"}, {2, "b"}, {7, "a"}, {8, "b"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	file, err := os.ReadFile(filepath.Join(opts.Dir, "note-0000000000000007.jsonl"))
	if !bytes.HasPrefix(file, []byte(`{"format":"notes","version":3,"created":"`)) {
		t.Errorf("got %s, %v", file, err)
	}
}

func FuzzSegment(f *testing.F) {
	data := []byte(`{"format":"notes","version":3}` + "\n")
	for seq := range uint64(3) {
		data, _ = noteFormat().appendLine(data, note{Text: "a"}, seq+1)
	}
	f.Add(data)
	f.Add(data[:len(data)-2])
	f.Add(bytes.Replace(data, []byte(`"version":3`), []byte(`"version":4`), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		lines, last := noteFormat().newScanner(bytes.NewReader(data)), uint64(0)
		lines.decode(0, func(n note) bool {
			if n.Seq <= last {
				t.Fatalf("seq %d follows %d", n.Seq, last)
			}
			last = n.Seq
			return true
		})
		if whole := bytes.LastIndexByte(data, '\n') + 1; lines.err == nil && (lines.size != int64(whole) || lines.torn != (whole < len(data))) {
			t.Fatalf("size %d and torn %v, of %d bytes with %d in whole lines", lines.size, lines.torn, len(data), whole)
		}
	})
}

func readAll(opts Options, visit func(note) bool) error {
	view, err := OpenView(opts.Dir, noteFormat(), opts.Logger)
	if err != nil {
		return err
	}
	defer view.Close()
	return view.Read(0, view.Len(), visit)
}

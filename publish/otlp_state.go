package publish

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
)

const sumsFileName = "otlp-sums"

// A sumsFile keeps a [sumStore] across restarts of the agent. It is not synced:
// no container outlives a crash of the machine.
type sumsFile struct {
	dir     string // "" keeps nothing
	log     *slog.Logger
	failing bool
}

// load fills a new store.
func (f *sumsFile) load(st *sumStore) {
	if f.dir == "" {
		return
	}
	var saved sumStore
	content, err := os.ReadFile(filepath.Join(f.dir, sumsFileName))
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(content)).Decode(&saved)
	}
	// Without a file, nothing has been sent.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.log.Warn("cannot read which OTLP sums were sent; deltas begin at the first export", "dir", f.dir, "error", err)
		return
	}
	st.KnownSince = saved.KnownSince
	maps.Copy(st.ByOwner, saved.ByOwner)
}

func (f *sumsFile) save(st *sumStore) {
	if f.dir == "" {
		return
	}
	path := filepath.Join(f.dir, sumsFileName)
	var content bytes.Buffer
	err := gob.NewEncoder(&content).Encode(st)
	if err == nil {
		err = replaceFile(path, content.Bytes(), 0o640)
	}
	if err != nil && !f.failing {
		f.log.Warn("cannot note which OTLP sums were sent", "dir", f.dir, "error", err)
		_ = os.Truncate(path, 0) // the next agent must not trust an outdated file
	}
	f.failing = err != nil
}

package lifecycle

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/procfs"
)

// This file keeps the counters of process trees from falling when the agent is
// killed. They hold time that the kernel has forgotten, and the checkpoint is
// some seconds old. So each tick writes the trees' state before it is published.
//
// A reboot ends every tree, so nothing is synced. Two files are overwritten in
// turn: a rename would make some file systems write to disk at each tick.

// A SavedTree is a tree's state, and what tells its container from a successor.
type SavedTree struct {
	BootID string
	Anchor Anchor
	PID    int // of the target
	Tree   *procfs.SavedTree
}

type savedTrees struct {
	Seq  uint64
	ByID map[string]SavedTree
}

type treesFile struct {
	dir       string
	seq       uint64
	unclaimed int // how many of the last agent's trees the newest file holds
	failing   bool
	sweeper   kernel.Sweeper[struct{}]

	// The rest is for the sweeper's worker, so that a disk that hangs stops nothing.
	kernel.Gate
	path string
	data bytes.Buffer
	err  error
}

// treesHeader is the size of a file's length and checksum. Its gob follows, and
// then whatever a longer one has left.
const treesHeader = 8

func openTrees(dir string) (f *treesFile, trees map[string]SavedTree) {
	f = &treesFile{dir: dir}
	for turn := range uint64(2) {
		// A file that is missing or torn leaves the other, and the checkpoint.
		if saved, err := readTrees(f.name(turn)); err == nil && saved.Seq > f.seq {
			f.seq, f.unclaimed, trees = saved.Seq, len(saved.ByID), saved.ByID
		}
	}
	return f, trees
}

func (f *treesFile) name(seq uint64) string { return filepath.Join(f.dir, fmt.Sprint("trees.", seq%2)) }

func readTrees(path string) (saved savedTrees, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return saved, err
	}
	if len(data) >= treesHeader {
		size, sum, rest := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:]), data[treesHeader:]
		if int64(size) <= int64(len(rest)) && crc32.ChecksumIEEE(rest[:size]) == sum {
			return saved, gob.NewDecoder(bytes.NewReader(rest)).Decode(&saved)
		}
	}
	return saved, kernel.ErrMalformed
}

func (f *treesFile) encode(saved savedTrees) error {
	f.data.Reset()
	f.data.Write(make([]byte, treesHeader))
	err := gob.NewEncoder(&f.data).Encode(saved)
	data := f.data.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)-treesHeader))
	binary.BigEndian.PutUint32(data[4:], crc32.ChecksumIEEE(data[treesHeader:]))
	return err
}

func (f *treesFile) write(*struct{}) {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if f.err = err; err == nil {
		_, err = file.Write(f.data.Bytes())
		f.err = errors.Join(err, file.Close())
	}
}

// ClaimTree returns the latest state that an earlier agent left of a container's
// tree, or nil. Same reports whether an anchor is that of the container now.
func (j *Journal) ClaimTree(id string, pid int, same func(Anchor) bool) (latest *procfs.SavedTree) {
	consider := func(s SavedTree) {
		if s.Tree != nil && s.BootID == j.BootID && s.PID == pid && same(s.Anchor) && (latest == nil || !s.Tree.Before(latest)) {
			latest = s.Tree
		}
	}
	if s := j.past.runs[id]; s != nil {
		consider(SavedTree{s.BootID, s.Anchor, s.Record.PID, s.Tree})
	}
	consider(j.past.trees[id])
	delete(j.past.trees, id)
	return latest
}

// SaveTrees stores the trees that fill adds, by ID, if those or the unclaimed ones
// have changed. It waits for the disk for about timeout, and reports whether it stored them.
func (j *Journal) SaveTrees(changed bool, timeout time.Duration, fill func(map[string]SavedTree)) bool {
	f := j.trees
	if f == nil || f.Busy() || !changed && len(j.past.trees) == f.unclaimed {
		return false
	}
	saved := savedTrees{Seq: f.seq + 1, ByID: map[string]SavedTree{}}
	maps.Copy(saved.ByID, j.past.trees)
	fill(saved.ByID)
	err := f.encode(saved)
	if f.path, f.sweeper.Timeout = f.name(saved.Seq), timeout; err == nil {
		if kernel.Sweep(&f.sweeper, []*treesFile{f}, (*treesFile).write); !f.Fresh() {
			return false
		}
		err = f.err
	}
	if err == nil {
		f.seq, f.unclaimed = saved.Seq, len(j.past.trees)
	} else if !f.failing {
		j.Log.Warn("cannot store the counters of process trees", "error", err)
	}
	f.failing = err != nil
	return err == nil
}

// Stuck returns the number of writes that hang.
func (j *Journal) Stuck() int {
	if j.trees == nil {
		return 0
	}
	return j.trees.sweeper.Stuck()
}

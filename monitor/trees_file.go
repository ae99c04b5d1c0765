package monitor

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
	"jiffymon/metric"
	"jiffymon/procfs"
)

// This file keeps the counters of process trees from falling when the agent is
// killed. They hold time that the kernel has forgotten, and the checkpoint is
// some seconds old. So each tick writes the trees' state before it is published.
//
// A reboot ends every tree, so nothing is synced. Two files are overwritten in
// turn: a rename would make some file systems write to disk at each tick.

// A keptTree is a tree's state, and what tells its container from a successor.
type keptTree struct {
	BootID string
	Anchor anchor
	PID    int // of the target
	Tree   *procfs.SavedTree
}

type keptTrees struct {
	Seq  uint64
	ByID map[string]keptTree
}

// A treesFile is the loop's state for the two files.
type treesFile struct {
	dir       string
	seq       uint64
	unclaimed map[string]keptTree // the last monitor's
	written   treesDigest
	failing   bool

	// The rest is for the sweeper's worker, so that a disk can hang.
	kernel.Gate
	path string
	data bytes.Buffer
	err  error
}

// A treesDigest changes whenever the trees are worth writing.
type treesDigest struct {
	trees              int
	cpu, io, processes float64
}

// treesHeader is the size of a file's length and checksum. Its gob follows, and
// then whatever a longer one has left.
const treesHeader = 8

// KeepTrees has the counters of process trees go on from those that an earlier
// monitor kept in dir, even if that was killed. It must be called before the
// first sample, and no other monitor may be using dir.
func (m *Monitor) KeepTrees(dir string) {
	f := &treesFile{dir: dir}
	for turn := range uint64(2) {
		// A file that is missing or torn leaves the other, and the checkpoint.
		if kept, err := readTrees(f.name(turn)); err == nil && kept.Seq > f.seq {
			f.seq, f.unclaimed = kept.Seq, kept.ByID
		}
	}
	m.journal.trees = f
}

func (f *treesFile) name(seq uint64) string { return filepath.Join(f.dir, fmt.Sprint("trees.", seq%2)) }

func readTrees(path string) (kept keptTrees, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return kept, err
	}
	if len(data) >= treesHeader {
		size, sum, rest := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:]), data[treesHeader:]
		if int64(size) <= int64(len(rest)) && crc32.ChecksumIEEE(rest[:size]) == sum {
			return kept, gob.NewDecoder(bytes.NewReader(rest)).Decode(&kept)
		}
	}
	return kept, kernel.ErrMalformed
}

func (f *treesFile) encode(kept keptTrees) error {
	f.data.Reset()
	f.data.Write(make([]byte, treesHeader))
	err := gob.NewEncoder(&f.data).Encode(kept)
	data := f.data.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)-treesHeader))
	binary.BigEndian.PutUint32(data[4:], crc32.ChecksumIEEE(data[treesHeader:]))
	return err
}

func (f *treesFile) write(*scratch) {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if f.err = err; err == nil {
		_, err = file.Write(f.data.Bytes())
		f.err = errors.Join(err, file.Close())
	}
}

// countsByTree reports whether a container's counters are its tree's.
func (c *container) countsByTree() bool {
	return c.tree != nil && c.life != nil && c.current.Source.CPU == metric.FromProcfs
}

func (m *Monitor) digestTrees() (d treesDigest) {
	add := func(sum *float64, v metric.Value) {
		if n, ok := v.Float(); ok {
			*sum += n
		}
	}
	for _, c := range m.containers {
		if f := &c.current.Metrics; c.countsByTree() {
			d.trees++
			add(&d.cpu, f.CPUSeconds)
			add(&d.io, f.IOReadBytes.Add(f.IOWriteBytes))
			add(&d.processes, f.Processes)
		}
	}
	return d
}

// writeTrees stores the trees, if they have changed.
func (m *Monitor) writeTrees() {
	f := m.journal.trees
	if f == nil || f.Busy() {
		return
	}
	if time.Since(m.began) > claimWait {
		f.unclaimed = nil
	}
	digest := m.digestTrees()
	if digest == f.written {
		return
	}
	kept := keptTrees{Seq: f.seq + 1, ByID: make(map[string]keptTree, digest.trees)}
	maps.Copy(kept.ByID, f.unclaimed)
	for _, c := range m.containers {
		if c.countsByTree() {
			kept.ByID[c.target.ID] = keptTree{m.node.bootID, c.life.anchor, c.target.PID, c.tree.Save()}
		}
	}
	err := f.encode(kept)
	if f.path = f.name(kept.Seq); err == nil {
		if kernel.Sweep(&m.sweeper, []*treesFile{f}, (*treesFile).write); !f.Fresh() {
			return
		}
		err = f.err
	}
	if err == nil {
		f.seq, f.written = kept.Seq, digest
	} else if !f.failing {
		m.opts.Logger.Warn("cannot store the counters of process trees", "error", err)
	}
	f.failing = err != nil
}

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"jiffymon/internal/kernel"
)

// ErrGone says that a group's cgroup was removed. Another may have taken its
// path since.
var ErrGone = errors.New("cgroup was removed")

// A Reader is the scratch space of the goroutine that reads groups. The zero
// Reader is ready.
type Reader struct {
	buf         kernel.Buffer
	ancestors   map[string]*ancestor
	stacks      stackCache
	descendants int // seen in the current walk of a subtree

	sweep  sweep
	steady bool // the group that is being read may use the sweep's rows
}

// Forget drops the readings of ancestors, which the reader remembers so that
// siblings share one reading of them, and the rows of an [Iterator]. Call it before
// each round of reads.
func (r *Reader) Forget() {
	clear(r.ancestors)
	r.sweep.iterator = nil
}

// A Group is one instance of a cgroup. It never reads a later cgroup at the same
// path. It holds its files open while the open-file limit allows. It is for one
// goroutine at a time.
type Group struct {
	directory
	path string

	// The anchor is the hierarchy whose inode identifies the instance, and the
	// source of CPU time if any is. On v1 a cgroup enters the hierarchies one
	// by one, so the choice stays open until it has used some CPU.
	anchor   hierarchy
	anchored bool
	// unaccounted is set while its processes have only been in other hierarchies.
	unaccounted bool

	inner                     inner
	quotaDirs                 map[string]*directory // of the ancestors that have a quota, by path
	traffic                   traffic
	killsBelow, refusalsBelow descendantSum

	stats      Stats
	readInFull bool // stats holds a full reading
	listed     listing
	roll       roll // at that listing
	occupancy  occupancy

	watchesEvents bool // cgroup.events is registered with the watcher
	watchedPID    int  // the process behind pidFile, while that is held
	armed         bool // the watcher will report any change after the last read
}

// Group opens the cgroup at a path below the root, such as "/docker/4f2a". The
// error matches [fs.ErrNotExist] if no hierarchy has it.
func (f *FS) Group(name string, r *Reader) (*Group, error) {
	if !path.IsAbs(name) || path.Clean(name) != name || strings.ContainsRune(name, 0) {
		return nil, fmt.Errorf("cgroup path %q is not clean and absolute: %w", name, fs.ErrInvalid)
	}
	g := &Group{directory: directory{fs: f}, path: name, anchor: hierarchyCount}
	g.inner.fs, g.files[eventsFile].Watched = f, true
	if err := g.locate(r); g.anchor == hierarchyCount {
		return nil, &fs.PathError{Op: "open cgroup", Path: name, Err: err}
	}
	if g.onlyInnerCopied(r) {
		return f.Group(path.Join(name, innerName), r)
	}
	return g, nil
}

// locate looks for the cgroup in the hierarchies where it has not been seen. The
// error is ENOENT unless a lookup failed for another reason.
func (g *Group) locate(r *Reader) error {
	var failure error = syscall.ENOENT
	for h, mount := range g.fs.mounts {
		if mount == "" || g.dirs[h] != "" {
			continue
		}
		inode, err := g.fs.root.Identify(&r.buf, mount, g.path[1:])
		if err != nil {
			if !kernel.Absent(err) {
				failure = err
			}
			continue
		}
		g.dirs[h], g.inodes[h] = strings.TrimSuffix(mount+g.path, "/"), inode
		if h := hierarchy(h); h < g.anchor && !g.anchored {
			g.anchor = h
			g.files[cpuUsageFile].Close()
		}
	}
	return failure
}

// Inode tells this instance from others at the same path since boot.
func (g *Group) Inode() uint64 { return g.inodes[g.anchor] }

// RemnantOf reports whether g is what is left, in other hierarchies, of an
// earlier group at the same path.
func (g *Group) RemnantOf(earlier *Group) bool {
	// The earlier group may have been created in that hierarchy after its last lookup.
	return g.anchor > earlier.anchor && (g.Inode() == earlier.inodes[g.anchor] || earlier.dirs[g.anchor] == "")
}

// Dir returns the group's directory in the hierarchy that Inode refers to.
func (g *Group) Dir() string { return g.dirs[g.anchor] }

// Mount returns the directory of that hierarchy.
func (g *Group) Mount() string { return g.fs.mounts[g.anchor] }

// Created returns a time at or after the cgroup's creation, or zero if that is
// unknown. The kernel may forget a directory's time and set it anew.
func (g *Group) Created(r *Reader) time.Time {
	info, _ := g.fs.root.ObjectInfo(&r.buf, g.Dir(), "") // zero on failure
	return info.Modified
}

// Close gives up the group's descriptors.
func (g *Group) Close() {
	g.close()
	for _, dir := range g.quotaDirs {
		dir.close()
	}
	g.inner.close()
	g.watchesEvents = false
}

// Read reads the group and returns its figures, which the next Read overwrites.
// The only error is [ErrGone].
//
// With full set, every figure is read. Without it, CPU time and memory usage
// are, and the figures that move with them only if they moved: the split of CPU
// time, throttling, emptiness and the breakdown of memory. The rest keep their
// values from the last full read. So does emptiness if [Group.Watch] has
// succeeded since the last Read.
func (g *Group) Read(r *Reader, full bool) (*Stats, error) {
	full = full || !g.readInFull
	opens := r.buf.Opens
	if full || !g.anchored {
		_ = g.locate(r) // the anchor was found before; the rest are optional
	}

	r.steady = g.isSteady(r)
	defer func() { r.steady = false }()

	s := &g.stats
	before, user, system := s.CPU.Usage, s.CPU.User, s.CPU.System
	g.readCPUUsage(r)
	used, known := s.CPU.Usage.Uint()
	g.anchored = g.anchored || used > 0
	ran := full || !known || s.CPU.Usage != before
	switch {
	case r.steady:
		g.staysAsItWas(r, full)
	// A group that has stopped running may hold nothing but zombies.
	case full || s.Empty || ran && !g.armed || g.occupancy.assumed:
		wasEmpty := s.Empty
		populated, known := g.populated(r, full || !ran || s.Empty)
		s.Empty = known && !populated
		if s.Empty && (!wasEmpty || s.CPU.Usage != before) {
			g.readCPUUsage(r)
		}
		full = full || s.Empty != wasEmpty || s.Empty && ran
	}
	g.armed = false
	if ran || full {
		g.readCPUDetail(r, full)
		s.CPU.keepSplitRising(user, system)
	}
	cache := s.Memory.Cache
	g.readMemory(r, ran || full)
	if full {
		g.readSlowFigures(r)
		g.readInFull = true
	}
	if ran || full {
		g.readReclaimsV1(r, cache, full)
	}
	g.addInnerThrottling(r)
	g.readAncestorThrottling(r, full)
	g.withholdUnaccountedCPU()

	if r.buf.Opens != opens {
		inode, err := g.fs.root.Identify(&r.buf, g.Dir(), "")
		if err == nil && inode != g.Inode() || kernel.Absent(err) {
			return nil, ErrGone
		}
	}
	return s, nil
}

func (g *Group) readSlowFigures(r *Reader) {
	s := &g.stats
	if g.fs.home(cpu) == unified {
		s.CPU.Weight = g.count(r, cpuWeightFile, unified, "cpu.weight").Value()
	} else {
		s.CPU.Shares = g.count(r, cpuWeightFile, cpu, "cpu.shares").Value()
	}
	s.Memory.Peak = g.value(r, memoryPeakFile, memory, "memory.max_usage_in_bytes", "memory.peak", parseCount)
	if g.fs.home(memory) == unified { // v1 has it in memory.stat
		s.Memory.Swap = g.count(r, memorySwapFile, unified, "memory.swap.current").Value()
	}
	g.readMembers(r) // which finds the inner cgroup
	g.readLimits(r)
	g.readEvents(r)
	g.readIO(r)
	g.readPressure(r)
}

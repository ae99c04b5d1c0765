package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"jiffymon/metric"
)

const (
	privateName = "nmPrivate"
	pidSuffix   = ".pid"
	exitSuffix  = ".pid.exitcode"

	maxNumberFile = 4 << 10
	maxEntries    = 100_000 // of one directory

	// joinScans is the number of scans that a new launch gets to join its cgroup.
	joinScans = 2
	// lingerScans is the number of scans for which an ended launch is still
	// listed, so that its exit code can appear and reach the monitor.
	lingerScans = 2
)

// pidFiles finds containers by LOCAL/nmPrivate/APP/CONTAINER/CONTAINER.pid.
type pidFiles struct {
	localDirs []string
	roots     roots
	began     time.Time

	mu       sync.Mutex
	changed  func()             // tells discovery
	launches map[string]*launch // the latest of each container, by id
	replaced []launch           // launches that a relaunch has replaced since the last publish
	files    map[containerDir]*pidFile
	watcher  *fsnotify.Watcher // nil until run has one
	watched  map[string]bool   // its directories
	scans    int

	listing listing
	running atomic.Int64
	gaps    atomic.Int64 // times that launches came and went unseen
	found   atomic.Bool  // the latest scan found an nmPrivate
	denied  atomic.Bool  // the latest scan was denied access, in whole or in part
	health  health
	warned  sync.Once // that a directory is not watched
}

// A containerDir is a container's directory in one nmPrivate. It can have one in each.
type containerDir struct{ localDir, app, id string }

func (d containerDir) valid() bool { return identify(d.id).App == d.app }

func (d containerDir) path() string { return filepath.Join(d.localDir, privateName, d.app, d.id) }

// A pidFile is a pid file that has been read. Finding it again is not a new launch.
type pidFile struct {
	number
	eventSeen bool // its create event has been handled
	scan      int  // the latest scan that found it
}

// A number is the content of a file.
type number struct {
	value   int
	written time.Time
}

func newPIDFiles(localDirs []string, roots roots, log *slog.Logger) *pidFiles {
	return &pidFiles{
		localDirs: localDirs, roots: roots, began: time.Now(), health: health{log: log.With("source", "pid files")},
		launches: map[string]*launch{}, files: map[containerDir]*pidFile{}, watched: map[string]bool{},
	}
}

// poll scans the pid files, and [Node.Decorate] lists the result. A disk that
// fails hides neither the containers on other disks nor those already known.
func (p *pidFiles) poll(_ context.Context, changed func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed = changed
	// Most scans find nothing, and should not make discovery build an inventory.
	if aged := p.age(); p.scan() || aged {
		p.publish()
	}
}

// update makes a change under the lock, and publishes the result.
func (p *pidFiles) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.publish()
}

func (p *pidFiles) publish() {
	var running int64
	current := make([]launch, 0, len(p.launches))
	for _, l := range p.launches {
		if current = append(current, *l); !l.ended {
			running++
		}
	}
	p.listing.set(current, p.replaced, p.changed)
	p.replaced = nil
	p.running.Store(running)
	p.changed()
}

// age counts a scan for each launch, and reports whether any is new or has ended.
// It follows the root processes, not the pid files: the NodeManager deletes a file
// when it sends SIGTERM, which is before the container ends.
func (p *pidFiles) age() (changed bool) {
	for id, l := range p.launches {
		l.scans++
		l.ended = !p.roots.runs(l)
		young := l.scans <= joinScans
		switch changed = changed || young || l.ended; {
		case l.ended && l.lingered == lingerScans:
			delete(p.launches, id)
		case l.ended:
			l.lingered++
		case young && len(l.cgroups) == 0:
			l.cgroups = p.roots.cgroups(l)
		}
	}
	return changed
}

// scan looks for new launches in every nmPrivate, and reports whether anything changed.
func (p *pidFiles) scan() (changed bool) {
	p.scans++
	if p.watcher != nil { // forget the directories that have gone
		clear(p.watched)
		for _, dir := range p.watcher.WatchList() {
			p.watched[dir] = true
		}
	}
	listed, found := len(p.launches), false
	var worst error
	for _, localDir := range p.localDirs {
		names, err := p.list(localDir)
		if errors.Is(err, fs.ErrNotExist) {
			continue // the NodeManager goes on without a disk that has failed
		}
		for _, name := range names {
			if strings.HasPrefix(name, appPrefix) {
				err = worse(err, unlessGone(p.scanApp(localDir, name)))
			}
		}
		if found, worst = true, worse(worst, err); err == nil {
			// The scan of this disk was whole, so the pid files that it did not find are deleted.
			maps.DeleteFunc(p.files, func(dir containerDir, f *pidFile) bool {
				return dir.localDir == localDir && f.scan != p.scans && p.launches[dir.id] == nil
			})
		}
	}
	denied := errors.Is(worst, fs.ErrPermission)
	if !found {
		worst = fmt.Errorf("there is no %s in %.500s; start the NodeManager, or set --yarn-local-dir or --yarn-define user.name=USER",
			privateName, strings.Join(p.localDirs, ", "))
	} else if denied {
		worst = fmt.Errorf("%w; run as the NodeManager's user, or with CAP_DAC_READ_SEARCH", worst)
	}
	p.health.report(worst)
	wasFound, wasDenied := p.found.Swap(found), p.denied.Swap(denied)
	return len(p.launches) != listed || len(p.replaced) > 0 || wasFound != found || wasDenied != denied
}

func (p *pidFiles) scanApp(localDir, app string) error {
	ids, first := p.list(localDir, app)
	for _, id := range ids {
		dir := containerDir{localDir, app, id}
		if l := p.launches[id]; l != nil && !l.ended && (l.dir != dir || !p.needsWatch(dir.path())) || !dir.valid() {
			continue
		}
		first = worse(first, unlessGone(p.readDir(dir)))
	}
	return first
}

// list watches and lists nmPrivate, or a directory below it.
func (p *pidFiles) list(localDir string, below ...string) ([]string, error) {
	dir, err := openPrivate(localDir, below...)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	p.watch(dir.path)
	return dir.names()
}

// worse returns the first of two errors, unless only the second is a permission error.
func worse(first, second error) error {
	if errors.Is(second, fs.ErrPermission) && !errors.Is(first, fs.ErrPermission) {
		return second
	}
	return cmp.Or(first, second)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// readDir reads a container's two files. Its error is [fs.ErrNotExist] only if the
// directory is gone.
func (p *pidFiles) readDir(at containerDir) error {
	dir, err := openPrivate(at.localDir, at.app, at.id)
	if err != nil {
		return err
	}
	defer dir.close()
	p.watch(dir.path)
	// Read the exit code first, so that it cannot belong to a later launch than the pid.
	code, _ := readNumber(dir, at.id+exitSuffix, 0)
	pid, err := readNumber(dir, at.id+pidSuffix, 2) // 1 would make a container of the whole machine
	if known := p.files[at]; known != nil && known.number == pid {
		known.scan = p.scans
	} else if err == nil {
		err = p.adopt(at, pid, code)
	}
	if l := p.launches[at.id]; l != nil && l.dir == at {
		l.takeExitCode(code)
	}
	return unlessGone(err)
}

// adopt creates a launch for a new pid file. code is the exit-code file beside it, if any.
func (p *pidFiles) adopt(at containerDir, pid, code number) error {
	last := p.launches[at.id]
	if last != nil && p.roots.runs(last) {
		return nil
	}
	l := &launch{Identity: identify(at.id), dir: at}
	l.PID = pid.value
	if err := p.roots.find(l, pid.written); err != nil {
		return err
	}
	p.files[at] = &pidFile{number: pid, scan: p.scans}
	// Compare ages, not dates: the wall clock may have been stepped since we began.
	if age := time.Since(pid.written); l.ended && (age > time.Since(p.began) || age < -clockSlack) {
		return nil // it ended before we began
	}
	if l.seenRunning || code.written.Before(pid.written) {
		l.earlierExit = code.written
	}
	if last != nil && last.PID != 0 {
		if last.dir == at && l.earlierExit.Equal(code.written) {
			last.takeExitCode(code)
		}
		p.replaced = append(p.replaced, *last)
	}
	p.launches[at.id] = l
	return nil
}

func (l *launch) takeExitCode(code number) {
	if !code.written.IsZero() && !code.written.Equal(l.earlierExit) {
		l.exitCode = l.exitCode.Or(metric.Of(code.value))
	}
}

// readNumber returns the zero number with any error.
func readNumber(dir directory, name string, low int64) (number, error) {
	text, written, err := dir.read(name)
	if err != nil {
		return number{}, err
	}
	if value, found := firstNumber(text, low); found {
		return number{value, written}, nil
	}
	return number{}, fmt.Errorf("%s holds no container's pid or exit code", name)
}

// firstNumber returns the first line that is a number of at least low.
func firstNumber(text string, low int64) (n int, found bool) {
	for line := range strings.Lines(text) {
		if n, err := strconv.ParseInt(trim(line), 10, 32); err == nil && n >= low {
			return int(n), true
		}
	}
	return 0, false
}

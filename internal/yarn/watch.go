package yarn

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// This file reads a pid file or an exit-code file the moment that it appears.
// The NodeManager deletes both within milliseconds of a container's end, so a
// scan is too late for nearly every exit code, and for short containers.

// maxWatches leaves most of the user's inotify watches to cgroups.
const maxWatches = 4096

var errTooManyWatches = errors.New("there are too many directories")

// watches are the directories that are watched. A nil one watches nothing.
type watches struct {
	watcher *fsnotify.Watcher
	dirs    map[string]bool
	err     error // the first failure
}

// refresh forgets the directories that have gone.
func (w *watches) refresh() {
	if w == nil {
		return
	}
	clear(w.dirs)
	for _, dir := range w.watcher.WatchList() {
		w.dirs[dir] = true
	}
}

// has reports whether a directory is watched, or need not be.
func (w *watches) has(d containerDir) bool {
	return w == nil || w.dirs[filepath.Join(d.localDir, privateName, d.app, d.id)]
}

// run follows nmPrivate until ctx ends.
func (p *pidFiles) run(ctx context.Context, changed func()) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		p.warnUnwatched(err)
		return
	}
	defer watcher.Close()
	go p.follow(watcher, changed) // a read can hang on a failing disk, so nothing waits for it
	<-ctx.Done()
}

func (p *pidFiles) warnUnwatched(err error) {
	p.health.log.Warn("short-lived containers and exit codes may be missed; see fs.inotify.max_user_watches and max_user_instances", "error", err)
}

// watch must be called before a directory is read, or a file created in between
// would be missed.
func (p *pidFiles) watch(dir directory) {
	w := p.watches
	if w == nil || w.dirs[dir.path] {
		return
	}
	err := errTooManyWatches
	if len(w.dirs) < maxWatches {
		err = w.watcher.Add(dir.path)
	}
	switch {
	case err == nil:
		w.dirs[dir.path] = true
	case w.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fsnotify.ErrClosed):
		w.err = err
		p.warnUnwatched(err)
	}
}

func (p *pidFiles) follow(watcher *fsnotify.Watcher, changed func()) {
	p.update(func() {
		p.watches, p.changed = &watches{watcher: watcher, dirs: map[string]bool{}}, changed
		p.scan()
	})
	for {
		select {
		case event, open := <-watcher.Events:
			if !open {
				return
			}
			if event.Has(fsnotify.Create) { // a rename is reported as Create for the new name
				p.created(event.Name)
			}
		case err := <-watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				p.update(func() { p.gaps.Add(1) })
			}
		}
	}
}

// created reads a new file or directory. The next scan reports any error.
func (p *pidFiles) created(path string) {
	for _, localDir := range p.localDirs {
		below, found := strings.CutPrefix(path, filepath.Join(localDir, privateName)+"/")
		app, rest, _ := strings.Cut(below, "/")
		id, file, _ := strings.Cut(rest, "/")
		if !found || !strings.HasPrefix(app, appPrefix) {
			continue
		}
		dir := containerDir{localDir, app, id}
		switch {
		case id == "":
			p.update(func() { p.appCreated(localDir, app, path) })
		case !dir.valid():
		case file == "":
			p.update(func() { p.dirCreated(dir, path) })
		case file == id+pidSuffix:
			p.update(func() { p.pidFileCreated(dir) })
		case file == id+exitSuffix:
			p.update(func() { _ = p.readDir(dir) })
		}
	}
}

func (p *pidFiles) appCreated(localDir, app, path string) {
	delete(p.watches.dirs, path) // it may have existed before
	if err := p.scanApp(localDir, app); errors.Is(err, fs.ErrNotExist) {
		p.gaps.Add(1) // it is gone, with any containers that it had
	}
}

func (p *pidFiles) dirCreated(dir containerDir, path string) {
	delete(p.watches.dirs, path)
	if err := p.readDir(dir); errors.Is(err, fs.ErrNotExist) && p.launches[dir.id] == nil {
		p.missed(dir)
	}
}

func (p *pidFiles) pidFileCreated(dir containerDir) {
	_ = p.readDir(dir)
	switch file := p.files[dir]; {
	case file != nil && !file.eventSeen:
		file.eventSeen = true
	case p.launches[dir.id] == nil:
		p.missed(dir)
	default:
		p.gaps.Add(1) // a relaunch, whose file has been replaced or removed since
	}
}

// missed lists a container that ended before any of its files could be read.
func (p *pidFiles) missed(dir containerDir) {
	identity, _ := identify(dir.id)
	p.launches[dir.id] = &launch{Identity: identity, dir: dir, ended: true}
}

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

// run follows nmPrivate until ctx ends.
func (p *pidFiles) run(ctx context.Context, changed func()) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		p.warnUnwatched(err)
		return
	}
	context.AfterFunc(ctx, func() { _ = watcher.Close() })
	go p.follow(watcher, changed) // a read can hang on a failing disk, so nothing waits for it
	for err := range watcher.Errors {
		if errors.Is(err, fsnotify.ErrEventOverflow) {
			go p.update(func() { p.gaps.Add(1) })
		}
	}
}

func (p *pidFiles) warnUnwatched(err error) {
	p.warned.Do(func() {
		p.health.log.Warn("short-lived containers and exit codes may be missed; see fs.inotify.max_user_watches and max_user_instances", "error", err)
	})
}

// watch must be called before a directory is read, or a file created in between
// would be missed.
func (p *pidFiles) watch(path string) {
	if !p.needsWatch(path) {
		return
	}
	if len(p.watched) >= maxWatches {
		p.warnUnwatched(errors.New("there are too many directories"))
	} else if err := p.watcher.Add(path); err == nil {
		p.watched[path] = true
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fsnotify.ErrClosed) {
		p.warnUnwatched(err)
	}
}

func (p *pidFiles) needsWatch(path string) bool { return p.watcher != nil && !p.watched[path] }

func (p *pidFiles) follow(watcher *fsnotify.Watcher, changed func()) {
	p.update(func() {
		p.watcher, p.changed = watcher, changed
		p.scan()
	})
	for event := range watcher.Events {
		if event.Has(fsnotify.Create) { // a rename is reported as Create for the new name
			p.created(event.Name)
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
		if id == "" || dir.valid() && (file == "" || file == id+pidSuffix || file == id+exitSuffix) {
			p.update(func() { p.readCreated(dir, file, path) })
		}
	}
}

// readCreated reads what is new at path: a file of dir, dir itself or, if dir has
// no id, its application's directory.
func (p *pidFiles) readCreated(dir containerDir, file, path string) {
	delete(p.watched, path) // it may have existed before
	if dir.id == "" {
		if errors.Is(p.scanApp(dir.localDir, dir.app), fs.ErrNotExist) {
			p.gaps.Add(1) // it is gone, with any containers that it had
		}
		return
	}
	gone := errors.Is(p.readDir(dir), fs.ErrNotExist)
	switch known, isPID := p.files[dir], file == dir.id+pidSuffix; {
	case isPID && known != nil && !known.eventSeen:
		known.eventSeen = true
	case (isPID || gone && file == "") && p.launches[dir.id] == nil:
		// The container ended before any of its files could be read.
		p.launches[dir.id] = &launch{Identity: identify(dir.id), dir: dir, ended: true}
	case isPID:
		p.gaps.Add(1) // a relaunch, whose file has been replaced or removed since
	}
}

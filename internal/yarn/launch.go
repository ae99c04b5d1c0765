package yarn

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/procfs"
)

// clockSlack is how far a process may seem to have started after its pid file
// was written. Some file systems keep whole seconds.
const clockSlack = 2 * time.Second

// A launch is one run of a container. A relaunch has the same id and another pid.
type launch struct {
	metric.Identity // PID is 0 if the root ended and its pid was reused
	dir             containerDir

	seenRunning bool
	start       uint64   // of the root process, if that was seen running
	cgroups     []string // of the root, as far as they are named after the container
	ended       bool
	exitCode    metric.Value
	earlierExit time.Time // when the exit-code file of an earlier launch was written

	scans, lingered int // since it was found, and since it ended
}

// roots answers questions about containers' root processes.
type roots struct {
	proc *procfs.FS
	path string
}

// runs reports whether a launch's root process still runs. If /proc cannot be read,
// it assumes so.
func (r roots) runs(l *launch) bool {
	if l.ended {
		return false
	}
	stat, err := r.proc.Stat(l.PID)
	return err == nil && stat.Start == l.start && !stat.Ended() || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// find looks for the process that a pid file was written for. If that has
// ended, or its pid has been reused, the launch has ended.
func (r roots) find(l *launch, written time.Time) error {
	stat, err := r.proc.Stat(l.PID)
	if errors.Is(err, fs.ErrNotExist) && r.proc.HidesProcesses() {
		return fmt.Errorf("process %d of %s is not visible, and /proc hides other users' processes (see hidepid in proc(5)): %w", l.PID, l.ID, fs.ErrPermission)
	}
	if err == nil && !stat.Ended() && !stat.Kernel {
		l.start, l.cgroups = stat.Start, r.cgroups(l)
		// Any of three signs will do, since a step of the clock breaks the second.
		l.seenRunning = len(l.cgroups) > 0 || r.predates(stat, written) || r.launches(stat.PPID, l.ID)
	}
	if err == nil && !stat.Ended() && !l.seenRunning {
		l.PID = 0 // the pid now belongs to an unrelated process
	}
	l.ended = !l.seenRunning
	return unlessGone(err)
}

// predates reports whether a process had started when a file was written.
func (r roots) predates(stat procfs.Stat, written time.Time) bool {
	started, known := r.proc.StartTime(stat)
	return !known || started.Sub(written) <= clockSlack && time.Until(written) <= clockSlack
}

// launches reports whether a process is the executor of a container. The default
// executor's script and container-executor both have the id in their arguments.
// Reading those can hang on a busy process, so no other program's are read.
func (r roots) launches(pid int, id string) bool {
	if name, _ := r.proc.Name(pid); name != "bash" && name != "container-execu" { // the kernel keeps 15 bytes
		return false
	}
	arguments, err := readAtMost(filepath.Join(r.path, strconv.Itoa(pid), "cmdline"), 1<<20)
	return err == nil && strings.Contains(string(arguments), "/"+id+"/")
}

// cgroups returns the root process's cgroups that are named after the container,
// without the level that Docker adds below.
func (r roots) cgroups(l *launch) (dirs []string) {
	for _, cgroup := range r.proc.Cgroups(l.PID) {
		if parent, _, found := strings.Cut(cgroup+"/", "/"+l.ID+"/"); found {
			dirs = append(dirs, parent+"/"+l.ID)
		}
	}
	return dirs
}

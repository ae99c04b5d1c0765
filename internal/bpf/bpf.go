package bpf

import (
	"errors"
	"io"

	"jiffymon/cgroup"
	"jiffymon/monitor"
)

// ErrPrivileges says that the process may not load programs.
var ErrPrivileges = errors.New("it needs the capabilities CAP_BPF and CAP_PERFMON")

// Options say what is to be measured.
type Options struct {
	// Cgroups is the live cgroup root. Without it, no program for cgroups is loaded.
	Cgroups *cgroup.FS
	// Processes asks for the programs for process trees. Their pids are those of
	// our own namespace.
	Processes bool
}

// Names of features. Each [jiffymon/internal/kernel.Part] is one too, under its own name.
const (
	Totals    = "totals"    // the final figures of cgroups
	Processes = "processes" // reading processes without files, and their exact CPU time
)

// A Feature is the result of trying one.
type Feature struct {
	Name string
	Err  error // nil if it is on
}

// Programs are those that have loaded.
type Programs struct {
	monitor.Observers           // each is nil if its feature is off
	Features          []Feature // all that were tried

	closers []io.Closer
}

// Close unloads the programs. The observers must not be used afterwards.
func (p *Programs) Close() error {
	var failure error
	for _, closer := range p.closers {
		failure = errors.Join(failure, closer.Close())
	}
	p.closers = nil
	return failure
}

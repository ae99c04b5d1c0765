package discover

import (
	"context"
	"log/slog"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// Options configures [New].
type Options struct {
	ProcRoot, CgroupRoot string

	// PIDs are process trees that the operator names.
	PIDs []Process
	// Globs name cgroups, and are valid by [CheckGlob]. A cgroup that a glob
	// names has its path as its id, whatever a Matcher makes of it.
	Globs []string

	// Matchers are asked in order, and the first that knows a cgroup decides.
	Matchers []Matcher
	// ListUncovered lists, under their paths, cgroups whose processes are in no
	// container that a Matcher knows.
	ListUncovered bool

	Decorators []Decorator
	// Polls are called once a second, and may block. A poll is not called again
	// until it has returned. The first inventory waits a few seconds for them.
	Polls []Task
	// Background tasks each run in a goroutine until their context ends.
	Background []Task

	// A container is kept if it matches a pattern of Include, or Include is empty,
	// and matches none of Exclude. PIDs and Globs are not filtered.
	Include, Exclude []Pattern
	// Workloads are tried in order, before the names that runtimes give.
	Workloads []WorkloadRule

	// TopLevel lists the machine's top-level process trees as containers, if
	// nothing is named and the first pass finds nothing running.
	TopLevel bool

	Logger *slog.Logger
}

// A Task does the I/O of a [Decorator]. It calls changed, from any goroutine,
// when it may have something new. Discovery works out whether it has.
type Task func(ctx context.Context, changed func())

// A Process is the root of a tree, and the name that becomes its id.
type Process struct {
	Name string // not cleaned
	PID  int
}

// A Matcher recognises a cgroup by its raw path below the root, which has a
// leading slash. It is asked once per cgroup, so it must depend on nothing else.
type Matcher func(path string) (match Match, known bool)

// A Match is what a [Matcher] knows about a cgroup.
type Match struct {
	// Identity has cleaned strings. A Container or Service is listed under its
	// ID. If the ID is empty, the cgroup is recognised but not listed.
	metric.Identity
	Kind Kind
	// Hosts is true of a Container if the containers below it are listed too.
	// Otherwise they are parts of it, as Docker is of a YARN container.
	Hosts bool
	// Guess is true if other runtimes name their cgroups in the same way.
	Guess bool
}

// A Kind says how a cgroup relates to those below it.
type Kind uint8

// The kinds. The last three are listed, under their paths, only if they hold
// processes that are in no other target.
const (
	// A Container is a runtime's container, job or machine, with all below it.
	Container Kind = iota
	// A Service is like a Container with Hosts set. Inside a Container, a Guest
	// or another Service, it counts as part of that cgroup and is not listed.
	Service
	// A Group arranges other cgroups, as a slice or a pod does.
	Group
	// A Guest is measured together with everything below it, like a Container,
	// but belongs to no runtime. A systemd scope is one.
	Guest
	// A Helper is a Guest that serves one container and is nearly always idle,
	// such as conmon.
	Helper
)

// A Decorator adds what it knows to an inventory: names, allocations, the
// node's YARN settings.
type Decorator interface {
	// Decorate must answer from memory, at once. Each call gets new targets
	// with no earlier decoration, but their Labels maps are shared: replace a
	// map, never write to it.
	Decorate(inventory *monitor.Inventory)
}

// Package discover says which containers exist, and never measures them. It
// runs off the sampling loop and hands the monitor a whole inventory whenever
// that changes. When a part of it fails, what that part last found stands.
//
// An inventory is put together in this order: the processes that the operator
// names; the cgroups that a glob or a [Matcher] picks from one walk of the
// cgroup tree, and those that hold the remaining processes; the targets of each
// [Source]; and last the names and allocations that each [Decorator] knows. Then
// pause containers, and those that the operator excludes, are taken out.
//
// The package only reads.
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
	// Loose lists, under their paths, cgroups whose processes are in no
	// container that a Matcher knows.
	Loose bool

	Sources    []Source
	Decorators []Decorator
	// Background functions each run in a goroutine of their own until their
	// context ends. They do a Decorator's I/O, and call changed when it has news.
	Background []func(ctx context.Context, changed func())

	// Of the containers that the operator does not name, only those are kept
	// that match a pattern of Include, if it has any, and none of Exclude.
	Include, Exclude []Pattern

	// TopLevel stands the machine's top-level process trees in for containers
	// when nothing is named and the first pass finds nothing running.
	TopLevel bool

	Logger *slog.Logger
}

// A Process is the root of a tree, and the name that becomes its id.
type Process struct {
	Name string // not cleaned
	PID  int
}

// A Matcher recognises a cgroup by its raw path below the root, which has a
// leading slash. It is asked once per cgroup, so it must depend on nothing else.
type Matcher func(path string) (match Match, known bool)

// A Match is what a [Matcher] makes of a cgroup.
type Match struct {
	// Identity has cleaned strings. A Container or Service is listed under its
	// ID. With none, it is known and not wanted.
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
	// A Service is like a Container that hosts others. But inside a Container, a
	// Guest or another Service, it is only a part of that.
	Service
	// A Group arranges other cgroups, as a slice or a pod does.
	Group
	// A Guest is one thing with all below it, and no runtime's container.
	Guest
	// A Helper is a Guest that attends one container and is nearly always idle.
	Helper
)

// A Source finds targets that the cgroup walk cannot.
type Source interface {
	// Targets returns every target that exists now, in a stable order, and
	// must not change them afterwards. It is called once a second, never
	// concurrently, and may block. After an error the last answer stands.
	//
	// A target with the id and runtime of a cgroup from the walk replaces it,
	// and takes over its CgroupPath.
	Targets(ctx context.Context) ([]monitor.Target, error)
}

// A Decorator adds what it knows to an inventory: names, allocations, the
// node's YARN settings.
type Decorator interface {
	// Decorate must answer from memory, at once. Each call gets new targets
	// with no earlier decoration, but their Labels maps are shared: replace a
	// map, never write to it.
	Decorate(inventory *monitor.Inventory)
}

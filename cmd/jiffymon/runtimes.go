package main

import (
	"slices"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/metric"
)

// Values of --discover that are not runtimes.
const (
	allRuntimes metric.Runtime = "all"
	noRuntimes  metric.Runtime = "none"
)

// runtimes is the part of sampling that finds containers nobody has named.
type runtimes struct {
	chosen           []metric.Runtime
	include, exclude []discover.Pattern
}

func (r *runtimes) declare(flags *pflag.FlagSet) {
	choices := config.Enum(append([]metric.Runtime{allRuntimes, noRuntimes, metric.YARN}, discover.Runtimes()...)...)
	choices.Name = "list"
	config.ListVar(flags, &r.chosen, "discover", []metric.Runtime{allRuntimes}, choices,
		"runtimes whose containers to find: all, none, or some of yarn, kubernetes, docker, podman, systemd, slurm, nomad, lxc, cgroup (all others)")
	pattern := config.Type[discover.Pattern]{
		Name: "pattern", Accepts: "GLOB or FIELD=GLOB, where the field is id, name, app, queue, user, runtime or cgroup",
		Parse: discover.ParsePattern,
	}
	config.ListVar(flags, &r.include, "include", nil, pattern, "of the containers found, keep only those that match, such as 'queue=prod-*' (repeatable)")
	config.ListVar(flags, &r.exclude, "exclude", nil, pattern, "of the containers found, drop those that match, such as 'systemd-*' (repeatable)")
}

func (r *runtimes) configure(s *sampling) error {
	if slices.Contains(r.chosen, noRuntimes) && len(r.chosen) > 1 {
		return s.settings.Invalid("discover", "want none by itself")
	}
	chosen := slices.DeleteFunc(discover.Runtimes(), func(runtime metric.Runtime) bool { return !s.discovers(runtime) })
	s.discovery.Matchers = append(s.discovery.Matchers, discover.Matchers(chosen)...)
	s.discovery.Loose = s.discovers(metric.Cgroup)
	s.discovery.Include, s.discovery.Exclude = r.include, r.exclude
	return nil
}

// discovers reports whether --discover asks for the containers of a runtime.
func (s *sampling) discovers(runtime metric.Runtime) bool {
	for _, part := range s.parts {
		if r, ok := part.(*runtimes); ok {
			return slices.Contains(r.chosen, runtime) || slices.Contains(r.chosen, allRuntimes)
		}
	}
	return false
}

package discover

import (
	"errors"
	"path"
	"slices"
	"strings"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// A Pattern selects containers by one of their names.
type Pattern struct {
	text, field, glob string
}

// ParsePattern reads FIELD=GLOB, where the field is id, name, app, queue, user,
// workload, runtime, cgroup or label:KEY. A GLOB alone is tried on the id, the name and the cgroup.
// Its syntax is that of [CheckGlob], except that wildcards also match a slash.
func ParsePattern(text string) (Pattern, error) {
	p := Pattern{text: text, glob: text}
	if field, glob, found := strings.Cut(text, "="); found {
		if p.field, p.glob = field, glob; field == "" || p.subjects(&metric.Identity{}) == nil {
			return Pattern{}, errors.New("no such field")
		}
	}
	p.glob = hideSlashes(toPathPattern(p.glob))
	if _, err := path.Match(p.glob, ""); err != nil {
		return Pattern{}, errBracket
	}
	return p, nil
}

// String returns the pattern as it was written.
func (p Pattern) String() string { return p.text }

func hideSlashes(s string) string { return strings.ReplaceAll(s, "/", "\x00") }

func (p Pattern) subjects(t *metric.Identity) []string {
	if key, isLabel := strings.CutPrefix(p.field, "label:"); isLabel && key != "" {
		return []string{t.Labels[key]}
	}
	switch p.field {
	case "":
		return []string{t.ID, t.Name, t.Cgroup}
	case "id":
		return []string{t.ID}
	case "name":
		return []string{t.Name}
	case "app":
		return []string{t.App}
	case "queue":
		return []string{t.Queue}
	case "user":
		return []string{t.User}
	case "workload":
		return []string{t.Workload}
	case "runtime":
		return []string{string(t.Runtime)}
	case "cgroup":
		return []string{t.Cgroup}
	}
	return nil
}

// Matches reports whether p selects a container.
func (p Pattern) Matches(id *metric.Identity) bool {
	return slices.ContainsFunc(p.subjects(id), func(subject string) bool {
		ok, _ := path.Match(p.glob, hideSlashes(subject)) // the pattern has been checked
		return ok
	})
}

// Field returns what p looks at, or "" for a GLOB alone.
func (p Pattern) Field() string { return p.field }

// MatchesEachField reports whether, for each field that the patterns have, one of them selects a container.
func MatchesEachField(patterns []Pattern, id *metric.Identity) bool {
	return !slices.ContainsFunc(patterns, func(wanted Pattern) bool {
		return !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.field == wanted.field && p.Matches(id) })
	})
}

func anyMatches(patterns []Pattern, t *monitor.Target) bool {
	id := t.Identity
	id.Cgroup = t.CgroupPath
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Matches(&id) })
}

// filter applies Include and Exclude, except to the targets that the operator
// named. cgroups has the paths that a glob names.
func (o *Options) filter(targets []monitor.Target, cgroups map[string]bool) []monitor.Target {
	if len(o.Include)+len(o.Exclude) == 0 {
		return targets
	}
	return slices.DeleteFunc(targets, func(t monitor.Target) bool {
		named := t.Pinned || cgroups[t.CgroupPath]
		return !named && (len(o.Include) > 0 && !anyMatches(o.Include, &t) || anyMatches(o.Exclude, &t))
	})
}

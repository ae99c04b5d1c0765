package discover

import (
	"errors"
	"path"
	"slices"
	"strings"

	"jiffymon/monitor"
)

// A Pattern selects containers for [Options.Include] and [Options.Exclude].
type Pattern struct {
	text, field, glob string
}

// ParsePattern reads FIELD=GLOB, where the field is id, name, app, queue, user,
// runtime or cgroup. A GLOB alone is tried on the id, the name and the cgroup.
// Its syntax is that of [CheckGlob], except that wildcards also match a slash.
func ParsePattern(text string) (Pattern, error) {
	p := Pattern{text: text, glob: text}
	if field, glob, found := strings.Cut(text, "="); found {
		if p.field, p.glob = field, glob; field == "" || p.subjects(&monitor.Target{}) == nil {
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

func (p Pattern) subjects(t *monitor.Target) []string {
	switch p.field {
	case "":
		return []string{t.ID, t.Name, t.CgroupPath}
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
	case "runtime":
		return []string{string(t.Runtime)}
	case "cgroup":
		return []string{t.CgroupPath}
	}
	return nil
}

func anyMatches(patterns []Pattern, t *monitor.Target) bool {
	for _, p := range patterns {
		for _, subject := range p.subjects(t) {
			if ok, _ := path.Match(p.glob, hideSlashes(subject)); ok { // the pattern has been checked
				return true
			}
		}
	}
	return false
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

package inspect

import (
	"fmt"
	"strings"

	"jiffymon/internal/diagnose"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// maxCandidates is the most containers that a [NotFoundError] lists.
const maxCandidates = 20

// A NotFoundError says that a text names no container, or more than one.
type NotFoundError struct {
	error
	// Candidates is a table of the containers that may have been meant, or "".
	Candidates string
}

// fullName tells apart the containers of pods that have one name in several namespaces.
func fullName(c *metric.Container) string {
	if c.Runtime == metric.Kubernetes && c.App != "" && c.Queue != "" {
		return c.Queue + "/" + c.DisplayName()
	}
	return c.DisplayName()
}

func listCandidates(candidates []*metric.Container) string {
	if len(candidates) == 0 {
		return ""
	}
	list := table.New(table.Column{Title: "ID"}, table.Column{Title: "RUNTIME"}, table.Column{Title: "NAME"})
	for _, c := range candidates[:min(len(candidates), maxCandidates)] {
		name := fullName(c)
		if strings.HasPrefix(c.ID, name) {
			name = ""
		}
		list.Add(c.ID, string(c.Runtime), name)
	}
	lines := list.Lines(0)
	if more := len(candidates) - maxCandidates; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n") + "\n"
}

// Find returns the container that text names most closely, as why would. Any start of an
// id will do too. The error is a [NotFoundError].
func Find(s *metric.Snapshot, text string) (*metric.Container, error) {
	matching := func(match func(*metric.Container) bool) (found []*metric.Container) {
		for i := range s.Containers {
			if match(&s.Containers[i]) {
				found = append(found, &s.Containers[i])
			}
		}
		return found
	}
	closest := 1
	for i := range s.Containers {
		closest = max(closest, diagnose.Closeness(&s.Containers[i].Identity, text))
	}
	isClosest := func(c *metric.Container) bool { return diagnose.Closeness(&c.Identity, text) == closest }
	for _, match := range []func(*metric.Container) bool{
		func(c *metric.Container) bool { return isClosest(c) && c.Name == text }, // before a pod of that name
		isClosest,
		func(c *metric.Container) bool { return strings.HasPrefix(c.ID, text) },
	} {
		switch found := matching(match); {
		case len(found) == 1:
			return found[0], nil
		case len(found) > 1:
			return nil, &NotFoundError{fmt.Errorf("%.200q matches %d containers: give the id or the name of one", text, len(found)), listCandidates(found)}
		}
	}
	near := matching(func(c *metric.Container) bool { return strings.Contains(c.ID+"\n"+c.Name+"\n"+c.App, text) })
	if near == nil {
		near = matching(func(*metric.Container) bool { return true })
	}
	return nil, &NotFoundError{fmt.Errorf("no process or container matches %.200q", text), listCandidates(near)}
}

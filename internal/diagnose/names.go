package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"jiffymon/metric"
)

// Closeness says how well a text names a container. It is 0 if it does not.
func Closeness(id *metric.Identity, text string) int {
	switch appName := id.Labels[metric.LabelAppName]; {
	case id.ID == text:
		return 4
	case id.DisplayName() == text || id.Name == text || id.App == text || id.Cgroup == text || namesWithNamespace(id, text):
		return 3
	case path.Base(id.ID) == text || strings.TrimPrefix(id.ID, "/") == text || id.ID == "job_"+text || id.Name == text+".service" || appName != "" && appName == text:
		return 2
	case len(text) >= 4 && (strings.HasPrefix(id.ID, text) || strings.HasPrefix(id.App, text) || strings.HasPrefix(appName, text)):
		return 1
	}
	return 0
}

// namesWithNamespace reports whether a text is a container's NAMESPACE/POD or NAMESPACE/POD/NAME.
func namesWithNamespace(id *metric.Identity, text string) bool {
	namespace, rest, _ := strings.Cut(text, "/")
	return id.Runtime == metric.Kubernetes && id.App != "" && namespace == id.Queue && (rest == id.App || rest == id.DisplayName())
}

// Choices collects the pods, applications and other containers that a text names most
// closely. The zero value is ready.
type Choices struct {
	closeness int
	names     map[string]bool
}

// Add takes in a container, with the [Closeness] of the text to it.
func (c *Choices) Add(id *metric.Identity, closeness int) {
	if closeness > c.closeness {
		c.closeness, c.names = closeness, map[string]bool{}
	}
	if closeness == 0 || closeness < c.closeness || len(c.names) > maxFindings {
		return
	}
	name := cmp.Or(id.App, id.DisplayName())
	if id.Runtime == metric.Kubernetes && id.App != "" && id.Queue != "" {
		name = id.Queue + "/" + id.App
	}
	// Names come late, so the same container may be here already by its id.
	delete(c.names, (&metric.Identity{ID: id.ID, Runtime: id.Runtime}).DisplayName())
	c.names[name] = true
}

// Note lists the choices if the text is ambiguous, and is empty if not.
func (c *Choices) Note(text string) string {
	const most = 10
	if len(c.names) < 2 {
		return ""
	}
	names := slices.Sorted(maps.Keys(c.names))
	if len(names) > most {
		names = append(names[:most], "and more")
	}
	return fmt.Sprintf("%.200q matches several, and all are included. To pick one, give its name: %s.", text, strings.Join(names, ", "))
}

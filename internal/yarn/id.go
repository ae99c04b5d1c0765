package yarn

import (
	"path"
	"regexp"
	"strings"

	"jiffymon/internal/discover"
	"jiffymon/metric"
)

// containerID is container_[eEPOCH_]CLUSTER_APP_ATTEMPT_SEQUENCE. Hadoop pads
// the numbers, and lets them grow past the padding.
var containerID = regexp.MustCompile(`^container_(?:e\d{1,19}_)?(\d{1,19}_\d{1,10})_\d{1,10}_\d{1,19}$`)

const appPrefix = "application_"

// identify returns the identity of the container that has an id, or the zero
// value if the id is not valid.
func identify(id string) metric.Identity {
	if m := containerID.FindStringSubmatch(id); m != nil {
		return metric.Identity{ID: id, Runtime: metric.YARN, Name: id, App: appPrefix + m[1]}
	}
	return metric.Identity{}
}

// matchCgroup knows a container's cgroup by its name, which is the same on v1
// and v2. What Docker puts below it is part of the container.
//
// systemd lets users make cgroups under their user@.service, where a user could
// imitate someone else's container. Such a path counts only if it is configured.
func (n *Node) matchCgroup(p string) (discover.Match, bool) {
	parent, name := path.Split(p)
	if !containerID.MatchString(name) || strings.Contains(parent, "/user@") && !n.settings.inHierarchy(p) {
		return discover.Match{}, false
	}
	return discover.Match{Identity: identify(name)}, true
}

// SkipCgroup is the matcher for when YARN's containers are not wanted. It keeps
// them from being taken for another runtime's.
func SkipCgroup(p string) (discover.Match, bool) {
	return discover.Match{}, containerID.MatchString(path.Base(p))
}

package yarn

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

const (
	keyHierarchy   = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy"
	keyMountPath   = "yarn.nodemanager.linux-container-executor.cgroups.mount-path"
	keyV2Enabled   = "yarn.nodemanager.linux-container-executor.cgroups.v2.enabled"
	keyV2MountPath = "yarn.nodemanager.linux-container-executor.cgroups.v2.mount-path"

	defaultHierarchy = "/hadoop-yarn"
	usualCgroupRoot  = "/sys/fs/cgroup"
)

// readHierarchy works out the containers' parent cgroup. Hadoop puts its
// hierarchy at the top of a v1 controller, but on v2 below a "mount path" that
// can be any cgroup.
func (s *settings) readHierarchy(o *Options, p *properties) {
	hierarchy, origin, mount := o.Cgroup, o.Origin("yarn-cgroup"), ""
	if hierarchy == "" && o.ConfDir == "" {
		return
	}
	if hierarchy == "" {
		hierarchy, origin = p.text(keyHierarchy), p.origin(keyHierarchy)
		// As in CGroupsMountConfig, v2.mount-path counts only beside mount-path.
		if key := keyMountPath; p.isTrue(keyV2Enabled) && p.origin(key) != "" {
			if p.origin(keyV2MountPath) != "" {
				key = keyV2MountPath
			}
			mount = p.text(key)
			s.note(key, mount, p.origin(key))
		}
	}
	s.Cgroup, s.cgroupDir = path.Join("/", hierarchy), path.Join("/", mount, hierarchy)
	s.note(keyHierarchy, s.Cgroup, origin)
	root := path.Clean(cmp.Or(o.CgroupRoot, usualCgroupRoot))
	for _, top := range []string{path.Join(root, "unified"), root, usualCgroupRoot + "/unified", usualCgroupRoot} {
		if below, found := strings.CutPrefix(s.cgroupDir+"/", top+"/"); found {
			s.Cgroup = path.Join("/", below)
			return
		}
	}
}

// inHierarchy reports whether a cgroup is where the NodeManager is told to put containers.
func (s *settings) inHierarchy(cgroup string) bool {
	return sameCgroup(path.Join(cmp.Or(s.cgroupDir, defaultHierarchy), path.Base(cgroup)), cgroup)
}

// owns reports whether a cgroup that is named after a container may be measured
// as that container. The figures can get the container killed, so a cgroup that
// someone made elsewhere must not count. Links and bind mounts can lead the
// NodeManager outside its configured hierarchy, so a cgroup also counts if it
// holds the root process.
func (s *settings) owns(l *launch, cgroup string) bool {
	return !l.seenRunning || s.inHierarchy(cgroup) ||
		slices.ContainsFunc(l.cgroups, func(dir string) bool { return sameCgroup(dir, cgroup) })
}

// sameCgroup compares a path as the NodeManager or /proc gives it with one below
// our cgroup root. That root can be mounted anywhere and can be a subtree, so
// only the end of the path is common to both.
func sameCgroup(theirs, ours string) bool { return strings.HasSuffix(theirs, ours) }

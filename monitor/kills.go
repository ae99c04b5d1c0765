package monitor

import (
	"cmp"
	"log/slog"
	"path"

	"jiffymon/cgroup"
	"jiffymon/internal/derive"
	"jiffymon/metric"
)

// This file recovers the OOM kill that ended a container. systemd removes a
// cgroup the moment it empties, often before we can read it, but on v2 its
// parent goes on counting the kill.

// oomKills counts the kills in containers, and names their victims.
type oomKills struct {
	containers *registry
	log        *slog.Logger
	seq        uint64  // of the tick
	total      float64 // since the agent started
	victims    []*victim
}

// parentKills is what a probe knows of the OOM kills under its cgroup's parent.
type parentKills struct {
	node  metric.Value    // the node's own count, which the loop sets before a sweep
	count metric.Value    // as of the cgroup's last full reading
	basis [2]metric.Value // the node's and the cgroup's counts when that was read
}

// update follows a reading of the cgroup. It reads only if there has been a kill.
func (k *parentKills) update(g *cgroup.Group, r *cgroup.Reader, own metric.Value, full bool) {
	if own != k.basis[1] || full && (k.node != k.basis[0] || !k.node.Available()) {
		k.basis, k.count = [...]metric.Value{k.node, own}, g.ParentOOMKills(r)
	}
}

// afterRemoval follows the removal of the cgroup, and leaves k ready for the next.
func (k *parentKills) afterRemoval(g *cgroup.Group, r *cgroup.Reader) lostKills {
	lost := lostKills{before: k.count, after: g.ParentOOMKills(r)}
	if rise, ok := lost.after.Sub(lost.before).Float(); ok && rise > 0 {
		lost.siblings = g.SiblingOOMKills(r)
	}
	*k = parentKills{node: k.node}
	return lost
}

// lostKills is the parent's count at a cgroup's last full reading and after its
// removal, and the part of the latter in cgroups that still exist.
type lostKills struct{ before, after, siblings metric.Value }

// explain tells the siblings of c that their parent's kills are
// accounted for up to a count.
func (k *oomKills) explain(c *container, count metric.Value) {
	for _, other := range k.containers.all {
		if other.sibling(c) {
			other.explainedKills = derive.Higher(count, other.explainedKills)
		}
	}
}

func (c *container) sibling(other *container) bool {
	return c.probe != nil && path.Dir(c.probe.path) == path.Dir(other.probe.path)
}

// recoverLost settles the OOM kills of a running container whose cgroup was
// removed. A kill that may as well be a neighbour's makes the figure unknown.
func (k *oomKills) recoverLost(c *container) {
	lost := c.probe.lostKills
	kills, ok := lost.after.Sub(lost.before.Max(c.explainedKills).Or(lost.before)).Float()
	if !ok || kills <= 0 {
		return
	}
	suspects := []*container{c}
	for _, other := range k.containers.all {
		if stats, reason := other.probe.result(); other != c && stats == nil && reason == metric.Gone && other.running() && other.sibling(c) {
			suspects = append(suspects, other)
		}
	}
	// Outside a pod, the parent also holds cgroups that are no containers.
	likely := c.target.Runtime == metric.Kubernetes || c.state.Run.Last.MemoryLimitBytes.Available()
	figure := metric.Absent(metric.Gone)
	if likely && lost.siblings == metric.Of(0) {
		k.count(c, kills)
		k.explain(c, lost.after)
		if len(suspects) == 1 {
			figure = c.state.Run.Last.OOMKills.Add(metric.Of(kills))
		}
	}
	for _, suspect := range suspects {
		suspect.state.Run.Last.OOMKills, suspect.life.kills.unknown = figure, !figure.Available()
	}
}

// A killTally counts the OOM kills of a lifetime: those in its own cgroup's
// counter, and those of the containers inside it. The first should include the
// second, but v1 forgets a kill with the cgroup that it was in.
type killTally struct {
	own, nested float64
	unknown     bool      // a sibling may as well have had the last kill
	outer       *runStats // whose memory includes this one's, once a tick has shown that
}

// add returns by how much the kills are now known to have risen.
func (t *killTally) add(own, nested float64) (rise float64) {
	before := max(t.own, t.nested)
	t.own, t.nested = t.own+own, t.nested+nested
	return max(t.own, t.nested) - before
}

// count adds to the node's counter those of a container's new kills that no
// container around it has reported.
func (k *oomKills) count(c *container, kills float64) {
	kills = c.life.kills.add(kills, 0)
	for l, depth := c.life, 0; depth < maxNesting; depth++ {
		if l = cmp.Or(l.kills.outer, l.outer); l == nil {
			break
		}
		kills = l.kills.add(0, kills)
	}
	k.total += kills
	k.noteRise(c)
}

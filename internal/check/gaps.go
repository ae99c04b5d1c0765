package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"jiffymon/metric"
)

// A gap is a set of figures that a set of containers all lack, for one cause.
// A gap with no containers belongs to the node.
type gap struct {
	diagnosis
	reason     metric.Reason
	keys       []string
	containers []*metric.Container
}

func (n *Node) checkFigures() {
	n.section("Unavailable figures")
	for _, g := range n.gaps() {
		n.add(levelNote, n.describe(g), g.diagnosis)
	}
}

// gaps groups every figure that is unavailable by cause. Causes that have a fix come first.
func (n *Node) gaps() []*gap {
	var ofContainers, ofNode []*gap
	for def := range metric.ContainerCatalogue().All() {
		for _, g := range n.gapsOf(&def) {
			ofContainers = join(ofContainers, g)
		}
	}
	for def := range metric.NodeCatalogue().All() {
		if reason, absent := def.Get(&n.Snapshot.Node.Metrics).Reason(); absent {
			ofNode = join(ofNode, &gap{diagnosis: n.diagnoseNode(def.Key, reason), reason: reason, keys: []string{def.Key}})
		}
	}
	abbreviate(ofContainers, metric.ContainerCatalogue())
	abbreviate(ofNode, metric.NodeCatalogue())
	all := slices.Concat(ofContainers, ofNode)
	slices.SortStableFunc(all, func(a, b *gap) int { return min(len(b.fix), 1) - min(len(a.fix), 1) })
	return all
}

// gapsOf groups the containers that lack one figure by cause.
func (n *Node) gapsOf(def *metric.Def[metric.ContainerMetrics]) (gaps []*gap) {
	for i := range n.Snapshot.Containers {
		c := &n.Snapshot.Containers[i]
		reason, absent := def.Get(&c.Metrics).Reason()
		if !absent {
			continue
		}
		d := n.diagnose(c, def.Key, reason)
		at := slices.IndexFunc(gaps, func(g *gap) bool { return g.diagnosis == d && g.reason == reason })
		if at < 0 {
			at, gaps = len(gaps), append(gaps, &gap{diagnosis: d, reason: reason, keys: []string{def.Key}})
		}
		gaps[at].containers = append(gaps[at].containers, c)
	}
	return gaps
}

// join adds a gap to a list. It merges two gaps only if they have the same
// containers, so that the count and the example hold for every figure listed.
func join(gaps []*gap, more *gap) []*gap {
	for _, g := range gaps {
		if g.diagnosis == more.diagnosis && g.reason == more.reason && slices.Equal(g.containers, more.containers) {
			g.keys = append(g.keys, more.keys...)
			return gaps
		}
	}
	return append(gaps, more)
}

// describe says who lacks which figures.
func (n *Node) describe(g *gap) string {
	subject := "the node"
	if len(g.containers) > 0 {
		example := g.containers[0]
		subject = example.DisplayName()
		namesake := func(c metric.Container) bool { return c.ID != example.ID && c.DisplayName() == subject }
		if slices.ContainsFunc(n.Snapshot.Containers, namesake) {
			subject += " (" + example.ID + ")"
		}
	}
	if len(g.containers) > 1 {
		subject = fmt.Sprintf("%d containers, such as %s", len(g.containers), subject)
	}
	return fmt.Sprintf("%s for %s: %s", g.reason, subject, strings.Join(g.keys, " "))
}

// abbreviate replaces a family of keys with its pattern, in each gap that has them all.
func abbreviate[M any](all []*gap, catalogue metric.Catalogue[M]) {
	for _, pattern := range []string{"*", "*_pressure_*", "memory_*", "cpu_throttled_*", "network_*", "*gpu*", "yarn_*", "yarn_containers_*", "yarn_node_*"} {
		var family []string
		for def := range catalogue.All() {
			if matches, _ := path.Match(pattern, def.Key); matches { // the pattern is valid
				family = append(family, def.Key)
			}
		}
		for _, g := range all {
			rest := slices.DeleteFunc(slices.Clone(g.keys), func(key string) bool { return slices.Contains(family, key) })
			if family != nil && len(g.keys)-len(rest) == len(family) {
				g.keys = slices.Concat(rest, []string{pattern})
			}
		}
	}
}

package discover

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file settles which cgroup gets an id that several claim. The others are
// listed under their paths.

const (
	// startGrace is how long a new cgroup counts as starting: it may be empty
	// without having leaked, and its runtime may not have made its others yet.
	startGrace = 5 * time.Second
	// maxContenders bounds the cgroups that are read to settle one id.
	maxContenders = 8
)

// A claim is a cgroup's standing among those that have its id.
type claim struct {
	state  claimState
	rivals int32 // how many there were, itself included, when state was set
}

type claimState uint8

const (
	undecided claimState = iota
	holder
	displaced
)

// settleClaims decides the claims of found, and returns it without the cgroups
// that only repeat another. reserved has the ids of targets that are not from
// the walk: those are harder to fake than the name of a cgroup.
func (d *Discoverer) settleClaims(found []*node, reserved map[string]metric.Runtime, now time.Time) []*node {
	kept := make([]*node, 0, len(found))
	claimants := make(map[string][]*node, len(found))
	for _, n := range found {
		if n.hasID() {
			claimants[n.match.ID] = append(claimants[n.match.ID], n)
		} else {
			kept = append(kept, n)
		}
	}
	clash := ""
	for id, rivals := range claimants {
		rivals = withoutAliases(rivals)
		kept = append(kept, rivals...)
		if runtime, taken := reserved[id]; taken {
			rivals = slices.DeleteFunc(rivals, func(n *node) bool {
				if n.match.Runtime != runtime {
					n.claim, clash = claim{state: displaced}, id
				}
				return n.match.Runtime != runtime
			})
		}
		if len(rivals) > 1 {
			clash = id
		}
		if slices.ContainsFunc(rivals, func(n *node) bool { return int(n.claim.rivals) != len(rivals) }) {
			d.settle(rivals, now)
		}
	}
	d.note(clash != "", "several containers have one id; all but one are listed under their paths", "id", clash)
	return kept
}

// withoutAliases drops the cgroups that share no hierarchy with the main one.
// On v1 one container can have another path in each hierarchy.
func withoutAliases(rivals []*node) []*node {
	main := slices.MinFunc(rivals, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.owners, b.owners), bits.TrailingZeros8(a.ever)-bits.TrailingZeros8(b.ever), comparePaths(a, b))
	})
	return slices.DeleteFunc(rivals, func(n *node) bool { return n.ever&main.ever == 0 })
}

// settle gives an id to the best of rivals.
func (d *Discoverer) settle(rivals []*node, now time.Time) {
	var winner *node
	if len(rivals) == 1 && rivals[0].claim.state != displaced {
		winner = rivals[0]
	} else {
		winner = d.bestOf(rivals, now)
	}
	for _, n := range rivals {
		if n.claim = (claim{displaced, int32(len(rivals))}); n == winner {
			n.claim.state = holder
		}
	}
}

// bestOf returns the rival that should have the id, or nil if each of them is
// running under its path, and so has to keep that.
func (d *Discoverer) bestOf(rivals []*node, now time.Time) (best *node) {
	slices.SortFunc(rivals, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.owners, b.owners), last(a.claim.state == displaced)-last(b.claim.state == displaced),
			last(a.claim.state != holder)-last(b.claim.state != holder), last(a.match.Guess)-last(b.match.Guess), comparePaths(a, b))
	})
	var bestRank []int
	for _, n := range rivals[:min(len(rivals), maxContenders)] {
		running, starting := d.reader.occupancy(n.path) != empty, n.youngerThan(startGrace, now)
		if running && n.claim.state == displaced {
			continue
		}
		rank := []int{
			int(n.owners), // so that a container's owner cannot take an id from outside it
			last(n.claim.state != holder || !running || starting),
			last(n.match.Guess),
			last(!running && !starting),
		}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = n, rank
		}
	}
	return best
}

// last is a sort key that puts true after false.
func last(b bool) int {
	if b {
		return 1
	}
	return 0
}

func comparePaths(a, b *node) int {
	return cmp.Or(len(a.path)-len(b.path), strings.Compare(a.path, b.path))
}

package discover

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// This file decides which cgroup gets an id that several claim. The others are
// listed under their paths.

const (
	// startGrace is how long a new cgroup counts as starting: it may be empty
	// without having leaked, and its runtime may not have made its others yet.
	startGrace = 5 * time.Second
	// maxClaimantsRead bounds the cgroups that are read to decide on one id.
	maxClaimantsRead = 8
)

// A claim records whether a cgroup got the id that its name implies.
type claim struct {
	state     claimState
	claimants int32 // how many cgroups claimed the id when state was set
}

type claimState uint8

const (
	undecided claimState = iota
	holder
	displaced
)

// resolveClaims decides the claims of found, and returns it without the cgroups
// that are aliases of another. A process tree's id always wins, since anyone who
// can create a cgroup can choose its name.
func (d *Discoverer) resolveClaims(found []*node, processIDs map[string]bool, now time.Time) []*node {
	kept := make([]*node, 0, len(found))
	byID := make(map[string][]*node, len(found))
	for _, n := range found {
		if n.hasID() {
			byID[n.match.ID] = append(byID[n.match.ID], n)
		} else {
			kept = append(kept, n)
		}
	}
	clash := ""
	for id, claimants := range byID {
		claimants = withoutAliases(claimants)
		kept = append(kept, claimants...)
		if processIDs[id] || len(claimants) > 1 {
			clash = id
		}
		if processIDs[id] {
			for _, n := range claimants {
				n.claim = claim{state: displaced}
			}
		} else if slices.ContainsFunc(claimants, func(n *node) bool { return int(n.claim.claimants) != len(claimants) }) {
			d.award(claimants, now)
		}
	}
	d.warnOnce(clash != "", "several containers have one id; all but one are listed under their paths", "id", clash)
	return kept
}

// withoutAliases drops the cgroups that share no hierarchy with the main one.
// On v1 one container can have another path in each hierarchy.
func withoutAliases(claimants []*node) []*node {
	main := slices.MinFunc(claimants, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.owners, b.owners), bits.TrailingZeros8(a.ever)-bits.TrailingZeros8(b.ever), comparePaths(a, b))
	})
	return slices.DeleteFunc(claimants, func(n *node) bool { return n.ever&main.ever == 0 })
}

// award gives an id to its best claimant.
func (d *Discoverer) award(claimants []*node, now time.Time) {
	var winner *node
	if len(claimants) == 1 && claimants[0].claim.state != displaced {
		winner = claimants[0]
	} else {
		winner = d.bestClaimant(claimants, now)
	}
	for _, n := range claimants {
		if n.claim = (claim{displaced, int32(len(claimants))}); n == winner {
			n.claim.state = holder
		}
	}
}

// bestClaimant returns the cgroup that should have the id. A running cgroup that
// is already listed under its path keeps the path, so the result can be nil.
func (d *Discoverer) bestClaimant(claimants []*node, now time.Time) (best *node) {
	slices.SortFunc(claimants, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.owners, b.owners), last(a.claim.state == displaced)-last(b.claim.state == displaced),
			last(a.claim.state != holder)-last(b.claim.state != holder), last(a.match.Guess)-last(b.match.Guess), comparePaths(a, b))
	})
	var bestRank []int
	for _, n := range claimants[:min(len(claimants), maxClaimantsRead)] {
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

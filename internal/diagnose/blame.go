package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// This file decides whom to name. A neighbour is a suspect only if it used the same
// CPUs, disk or limit. It is a culprit only if it used a large part of that, and either
// rose when the trouble began or used far more than the victim.

const (
	maxSuspects = 16
	// maxExamined bounds the neighbours that are looked at for one victim.
	maxExamined = 256
)

// floors are the least use of each resource that can do harm.
var floors = [resources]float64{cpuUse: 0.05, memoryUse: 4 << 20, ioUse: 256 << 10, threadUse: 2, chargeUse: 4 << 20}

// A user is a container's use of a resource over an episode.
type user struct {
	track       *track
	sum, weight float64   // all of its use, and the part that competed with the victim; times seconds
	queued      float64   // seconds in which its threads waited for each other
	before      float64   // NaN if unknown
	since       time.Time // when it became busy, for CPU
	process     process
}

// blame is the evidence of who used a resource.
type blame struct {
	resource resource
	weighed  float64 // seconds
	victim   user
	suspects []*user
}

// ranked returns the window's users of a resource, the heaviest first. The node's
// track stands for what is in no container.
func (d *Detector) ranked(r resource) []*track {
	w := &d.window
	if w.byUse[r] == nil {
		w.byUse[r] = slices.DeleteFunc(append(slices.Clone(w.all), d.node), func(t *track) bool { return !(t.own(r) >= floors[r]/4) })
		slices.SortFunc(w.byUse[r], func(a, b *track) int { return cmp.Or(cmp.Compare(b.own(r), a.own(r)), cmp.Compare(a.ID, b.ID)) })
	}
	return w.byUse[r]
}

// A competition returns how much of a neighbour's use competed with the victim.
type competition func(neighbour *track, use float64) float64

// rivals calls visit with the heaviest of the neighbours that competed with a victim.
func (d *Detector) rivals(victim *track, r resource, competes competition, visit func(t *track, weight float64)) {
	ranked, found := d.ranked(r), 0
	for _, t := range ranked[:min(len(ranked), maxExamined)] {
		if weight := competes(t, t.own(r)); weight > 0 && (victim == d.node || !d.related(t, victim)) && t != victim {
			if visit(t, weight); found == maxSuspects-1 {
				return
			}
			found++
		}
	}
}

// rivalry returns the use that competed with a victim in the last window.
func (d *Detector) rivalry(victim *track, r resource, competes competition) (sum float64) {
	d.rivals(victim, r, competes, func(_ *track, weight float64) { sum += weight })
	return sum
}

// weigh adds the last window's use of a resource to an episode's evidence.
func (d *Detector) weigh(victim *track, e *episode, r resource, competes competition) {
	w := &d.window
	onset := e.first
	if w.number-onset > len(victim.past.windows)/2 { // one that joins in later is compared with its own last minute
		onset = w.number
	}
	add := func(u *user, weight float64) {
		u.sum, u.weight = u.sum+known(u.track.own(r))*w.seconds, u.weight+known(weight)*w.seconds
		u.queued += known(u.track.now.queued) * w.seconds
		if p := u.track.processFor(r); p.use > u.process.use && w.end.Sub(p.at) < 3*windowLength {
			u.process = p
		}
	}
	start := func(t *track) user { return user{track: t, before: t.baseline(r, onset), since: t.busySince} }
	if e.weighed == 0 {
		e.resource, e.victim = r, start(victim)
	}
	e.weighed += w.seconds
	add(&e.victim, victim.own(r))
	d.rivals(victim, r, competes, func(t *track, weight float64) {
		at := slices.IndexFunc(e.suspects, func(u *user) bool { return u.track == t })
		if at < 0 {
			at, e.suspects = len(e.suspects), append(e.suspects, new(start(t)))
		}
		add(e.suspects[at], weight)
	})
	if len(e.suspects) > 2*maxSuspects {
		slices.SortStableFunc(e.suspects, func(a, b *user) int { return cmp.Compare(b.weight, a.weight) })
		e.suspects = slices.Delete(e.suspects, maxSuspects, len(e.suspects))
	}
}

func (t *track) processFor(r resource) process {
	switch r {
	case cpuUse:
		return t.busiest
	case memoryUse, chargeUse:
		return t.largest
	case ioUse:
		return t.loudest
	}
	return process{}
}

func (b *blame) mean(u *user) float64 { return u.sum / b.weighed }

// rose reports whether a container used much more than before the episode.
func (b *blame) rose(u *user) bool {
	mean := b.mean(u)
	return mean-u.before >= max(floors[b.resource], 0.3*mean)
}

// cameAfter reports whether the victim became busy on CPUs that a suspect was using
// already. Windows are too coarse to tell if the two started a few seconds apart.
func (b *blame) cameAfter(u *user, start time.Time) bool {
	return b.resource == cpuUse && !u.since.IsZero() && b.victim.since.Sub(u.since) >= 2*time.Second && start.Sub(b.victim.since) < 3*windowLength
}

// A verdict is who caused an episode.
type verdict struct {
	culprits []*user // the likeliest first; one may be the node's track
	others   []*user // that shared the resource, the heaviest first
	// dominant says that the victim used most of the resource itself, and newcomer that
	// the trouble began when its own use rose.
	dominant, newcomer bool
}

func (e *episode) verdict() (v verdict) {
	own, all := e.victim.weight, 0.0
	suspects := slices.Clone(e.suspects)
	if e.resource == cpuUse { // their CPUs may have become known late
		suspects = slices.DeleteFunc(suspects, func(u *user) bool {
			return u.track.cpus != nil && e.victim.track.cpus != nil && u.track.cpus.common(e.victim.track.cpus) == 0 && u.weight >= u.sum
		})
	}
	slices.SortStableFunc(suspects, func(a, b *user) int { return cmp.Compare(b.weight, a.weight) })
	for _, u := range suspects {
		all += u.weight
	}
	v.others = slices.DeleteFunc(suspects, func(u *user) bool { return u.weight < all/10 || u.weight/e.weighed < floors[e.resource] })
	v.newcomer = e.rose(&e.victim) || slices.ContainsFunc(v.others, func(u *user) bool { return e.cameAfter(u, e.start) })
	if v.dominant = all < 0.6*own; v.dominant {
		return v
	}

	risers := slices.DeleteFunc(slices.Clone(v.others), func(u *user) bool { return !e.rose(u) || e.cameAfter(u, e.start) })
	if len(risers) > 0 && !v.newcomer {
		rise := func(u *user) float64 { return u.weight * (1 - u.before/e.mean(u)) }
		slices.SortStableFunc(risers, func(a, b *user) int { return cmp.Compare(rise(b), rise(a)) })
		v.culprits = slices.DeleteFunc(risers, func(u *user) bool { return u.weight < all/5 && u != risers[0] })
		return v
	}
	for i, u := range v.others {
		switch {
		case u.weight < all/5:
		case slices.Contains(risers, u): // with the victim
			if u.weight >= 2*own || !e.greedier(&e.victim, u) {
				v.culprits = append(v.culprits, u)
			}
		case math.IsNaN(u.before) && !v.newcomer: // any of them may have risen, so one must stand out
			if alone := i == 0 && (len(v.others) == 1 || u.weight >= 2*v.others[1].weight); alone && (u.weight >= 2*own || e.greedier(u, &e.victim)) {
				v.culprits = append(v.culprits, u)
			}
		case u.weight >= 2*own && (v.newcomer || e.resource != chargeUse): // memory that was held before did no harm then
			v.culprits = append(v.culprits, u)
		}
	}
	return v
}

// greedier reports whether the first had more threads at work than it had CPUs, and the second did not.
func (b *blame) greedier(first, second *user) bool {
	return b.resource == cpuUse && first.queued/b.weighed >= 0.2 && second.queued/b.weighed < 0.05
}

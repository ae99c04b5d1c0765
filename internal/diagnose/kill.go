package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"jiffymon/metric"
)

// This file explains an OOM kill: whose limit it was, who was killed, and who grew.

// explainKills emits a finding for each kill that is new, and reports whether there was one.
func (d *Detector) explainKills(s *metric.Snapshot) (found bool) {
	for i := range s.OOMKills {
		k := &s.OOMKills[i]
		// A kill is listed for a while, and one from before the first snapshot lacks its evidence.
		if at := k.Time.Round(0); !at.Equal(d.kills[k.ID]) && s.Time.Sub(k.Time) <= s.MaxAge() {
			d.kills[k.ID], found = at, true
			d.emit(d.explainKill(k, at))
		}
	}
	if len(d.kills) > 2*len(s.OOMKills) {
		maps.DeleteFunc(d.kills, func(_ string, at time.Time) bool { return s.Time.Sub(at).Abs() > 2*s.MaxAge() })
	}
	return found
}

func (d *Detector) explainKill(k *metric.OOMKill, at time.Time) metric.Finding {
	victim := d.tracks[k.ID]
	if victim == nil { // it lived between two snapshots
		victim = &track{born: at, seen: at}
		victim.Identity = metric.Identity{ID: k.ID, Runtime: k.Runtime, Name: k.Name, App: k.App, Queue: k.Queue, Cgroup: k.Cgroup}
	}
	// The monitor names a kill up to two ticks after it.
	f := newFinding(metric.KindOOMKill, &victim.Identity, at.Add(-min(d.last.maxAge, windowLength)/2), at)
	subject := "A process of " + f.who
	if p := victim.largest; p.name != "" && p.use >= victim.peakWithin(at, forgetAfter)/2 && at.Sub(p.at) < forgetAfter {
		subject += ", likely " + shorten(p.name) + ","
	}
	f.say("%s was killed for lack of memory at about %s.", subject, at.Local().Format(time.TimeOnly+" MST"))
	if k.Kills > 1 {
		f.say("That makes %d kills in this run.", k.Kills)
	}

	l := d.killingLimit(victim, k)
	f.LimitCgroup = l.cgroup
	switch {
	case l.shared:
		f.say("It ran into %s.", l.describe("limit", memoryUse))
		d.sayWhoGrew(f, victim, k, l.size, func(t *track) bool { return t.under(l.cgroup) })
		if f.Culprits != nil {
			f.say("%s, or give %s a limit of its own.", l.raise("limit", memoryUse, k.Runtime), f.target())
		} else {
			f.say("%s.", l.raise("limit", memoryUse, k.Runtime))
		}
	case l.cgroup != "":
		f.say("It ran into %s.", l.describe("limit", memoryUse))
		d.sayWhoGrew(f, victim, k, l.size, func(*track) bool { return false })
		f.say("%s if it needs that much, or else look for a leak.", l.raise("limit", memoryUse, k.Runtime))
	case d.nodeIsShort():
		f.say("It had reached no limit: the node ran out of memory.")
		d.sayWhoGrew(f, victim, k, number(d.last.node.MemoryTotalBytes), func(*track) bool { return true })
		f.say("Give the containers limits that add up to less than the node has.")
	default:
		f.say("No limit that the agent sees was full, and no sample shows the node short of memory. The kernel's log says whose limit it was.")
	}
	return f.finish()
}

// killingLimit returns the limit that a victim ran into, if it was one.
func (d *Detector) killingLimit(victim *track, k *metric.OOMKill) limit {
	since := k.Time.Add(-max(hitWithin, d.last.maxAge/2))
	tightest, peak := number(k.MemoryLimitBytes.Or(victim.Metrics.MemoryLimitBytes)), number(k.MemoryPeakBytes.Or(victim.Metrics.MemoryPeakBytes))
	own := limit{cgroup: victim.Cgroup, size: number(victim.Metrics.MemoryOwnLimitBytes)}
	shared := d.sharedMemoryLimit(victim.Cgroup, func(l *sharedLimit) bool { return l.lastHit.After(since) })
	if victim.snapshots == 0 { // only its tightest limit is known
		if l := d.sharedMemoryLimit(victim.Cgroup, func(l *sharedLimit) bool { return number(l.Metrics.MemoryLimitBytes) == tightest }); l.shared {
			return l
		}
		own.size = tightest
	}
	// The peak may be from long ago, so a shared limit that was hit just now comes first, as
	// does a node that is short. A pod's limit is only the sum of its containers', though.
	reachedOwn := peak >= 0.95*own.size || math.IsNaN(peak) && own.size > 0
	lately := !(victim.levelAt(since, &d.window).peak >= peak) || number(victim.Metrics.MemoryUsageBytes) >= 0.9*own.size
	switch {
	case own.size > 0 && victim.lastHit.After(since):
		return own
	case reachedOwn && (lately || !d.nodeIsShort()) && (!shared.shared || shared.size <= 1.02*own.size):
		return own
	case shared.shared || d.nodeIsShort():
		return shared
	}
	// The count of hits goes with the last container under a limit, and some kernels keep none.
	unseen := known(peak - held(&victim.Container))
	shared = d.sharedMemoryLimit(victim.Cgroup, func(l *sharedLimit) bool {
		size := number(l.Metrics.MemoryLimitBytes)
		return peak >= 0.9*size || max(l.fullest[0], l.fullest[1])/100+unseen/size >= 0.9
	})
	if !shared.shared && own.size > 0 && victim.seen.Before(k.Time.Add(-time.Second/2)) && k.MemoryPeakBytes == victim.Metrics.MemoryPeakBytes {
		return own // its cgroup went before its last peak was read, and nothing else was full
	}
	return shared
}

// peakWithin returns the most that the container held in a span before a time.
func (t *track) peakWithin(at time.Time, span time.Duration) (most float64) {
	for _, l := range t.recent {
		if at.Sub(l.at) <= span && !l.at.After(at) && l.held > most {
			most = l.held
		}
	}
	return most
}

// levelAt returns the container's memory at about a time, which is NaN if that was not recorded.
func (t *track) levelAt(at time.Time, w *window) level {
	if t.born.After(at) {
		return level{}
	}
	found, oldest := level{held: math.NaN()}, level{at: t.seen, peak: math.NaN()}
	for _, l := range t.recent[:min(t.snapshots, len(t.recent))] {
		if !l.at.After(at) && l.at.After(found.at) {
			found = l
		}
		if !l.at.After(oldest.at) {
			oldest = l
		}
	}
	ago := w.start.Sub(at)
	switch slowSteps := min(int(ago/slowStep), t.slowCount, len(t.slowPast)); {
	case !found.at.IsZero():
		return found
	case slowSteps > 0:
		found.held = float64(t.slowPast[(t.slowCount-slowSteps)%len(t.slowPast)])
	case w.number > t.past.first:
		found.held = float64(t.past.at(min(max(w.number-1-int(ago/windowLength), t.past.oldest()), t.past.last))[memoryUse])
	}
	found.peak = oldest.peak
	return found
}

// sayWhoGrew looks back over ever longer spans, until it finds one in which the victim or
// a neighbour took a twentieth of the limit.
func (d *Detector) sayWhoGrew(f *finding, victim *track, k *metric.OOMKill, limit float64, neighbour func(*track) bool) {
	type grower struct {
		*track
		from, to float64
	}
	hosts := map[string]bool{}
	for _, t := range d.tracks {
		hosts[t.Parents.Memory] = true
	}
	for _, span := range []time.Duration{4 * time.Second, 10 * time.Second, 30 * time.Second, 2 * time.Minute, 15 * time.Minute, 2 * time.Hour} {
		if span < d.last.maxAge/3 { // the interval
			continue
		}
		then := victim.levelAt(f.End.Add(-span), &d.window)
		growers := []grower{{victim, then.held, victim.peakWithin(f.End, span)}}
		// The victim's last rise is in no sample, only in the kernel's mark.
		if peak := number(k.MemoryPeakBytes); peak > then.peak {
			growers[0].to = max(growers[0].to, then.held+peak-then.peak)
		}
		for _, t := range d.tracks {
			if neighbour(t) && !d.related(t, victim) && !hosts[t.ID] && !t.seen.Before(f.Start.Add(-time.Second/2)) {
				growers = append(growers, grower{t, t.levelAt(f.End.Add(-span), &d.window).held, t.peakWithin(f.End, max(f.End.Sub(f.Start), d.last.maxAge/3))})
			}
		}
		growers = slices.DeleteFunc(growers, func(g grower) bool { return !(g.to-g.from >= limit/20) })
		slices.SortFunc(growers, func(a, b grower) int { return cmp.Or(cmp.Compare(b.to-b.from, a.to-a.from), cmp.Compare(a.ID, b.ID)) })
		for _, g := range growers[:min(len(growers), metric.MaxCulprits)] {
			if g.to-g.from < (growers[0].to-growers[0].from)/3 {
				break
			}
			name := (&user{track: g.track, process: g.largest}).name()
			if g.track == victim {
				name = f.who + " itself"
			} else if growers[0].track != victim {
				f.accuse(&g.Identity)
			}
			f.say("%s grew from %s to %s within the %s before.", name, size(g.from), size(g.to), duration(span.Seconds()))
		}
		if len(growers) > 0 {
			return
		}
	}
	f.say("No sample shows who grew.")
}

package monitor

import (
	"slices"
	"time"

	"jiffymon/metric"
)

// This file names the containers that lose processes to the OOM killer, in the
// log and in snapshots. Such a container often ends before the next scrape.

const (
	// victimAge is how long a victim is listed: long enough for any scrape and alert.
	victimAge  = 15 * time.Minute
	maxVictims = 256
	// victimLogGap keeps a container that is killed over and over from filling the log.
	victimLogGap = time.Minute
)

// A victim is a container whose count of kills has risen.
type victim struct {
	container *container
	life      *runStats
	seq       uint64         // the last tick before the rise was seen
	named     float64        // kills for which it has been named
	last      metric.OOMKill // without the names, which may come later
	logged    time.Time
}

// noteRise notes that a container's count of kills has risen.
func (k *oomKills) noteRise(c *container) {
	i := slices.IndexFunc(k.victims, func(v *victim) bool { return v.container.target.ID == c.target.ID })
	v := &victim{}
	if i >= 0 {
		v = k.victims[i]
		k.victims = slices.Delete(k.victims, i, i+1)
	}
	if v.life != c.life {
		v.container, v.life, v.named = c, c.life, 0
	}
	if v.seq == 0 {
		v.seq = k.seq
	}
	v.noteMemory()
	k.victims = append(k.victims[max(0, len(k.victims)+1-maxVictims):], v)
}

// nameVictims returns the recent victims. A kill also counts in the containers
// around the victim, which may be read first. So each rise waits for one more
// tick, and is a container's own if none inside it has reported it by then.
func (k *oomKills) nameVictims() (named []metric.OOMKill) {
	now := time.Now()
	k.victims = slices.DeleteFunc(k.victims, func(v *victim) bool {
		if v.seq != 0 && v.seq < k.seq {
			k.confirm(v, now)
		}
		if kill, id := v.last, &v.container.target.Identity; now.Sub(kill.Time) < victimAge {
			kill.ID, kill.Runtime, kill.Name, kill.App, kill.Queue, kill.Cgroup = id.ID, id.Runtime, id.Name, id.App, id.Queue, id.Cgroup
			named = append(named, kill)
			return false
		}
		return v.seq == 0
	})
	return named
}

func (k *oomKills) confirm(v *victim, now time.Time) {
	kills := v.life.kills.own - v.life.kills.nested
	if kills > v.named && !v.life.kills.unknown {
		if id := &v.container.target.Identity; now.Sub(v.logged) >= victimLogGap {
			k.log.Warn("a process was killed for lack of memory",
				"container", id.ID, "name", id.Name, "app", id.App, "queue", id.Queue, "kills", kills)
			v.logged = now
		}
		v.named, v.last.Time, v.last.Kills = kills, now, int(kills)
	}
	v.noteMemory()
	v.seq = 0
}

// noteMemory keeps the victim's limit and peak, which go with the end of its run.
func (v *victim) noteMemory() {
	last, kill := &v.container.state.Run.Last, &v.last
	kill.MemoryLimitBytes = metric.Value{}.Or(last.MemoryLimitBytes.Or(kill.MemoryLimitBytes))
	kill.MemoryPeakBytes = metric.Value{}.Or(last.MemoryPeakBytes.Or(kill.MemoryPeakBytes))
}

package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
	"jiffymon/procfs"
)

// The figures of a thread, as indexes of [figures].
const (
	cpuPercent = iota
	userPercent
	systemPercent
	waitPercent
	cpuSeconds
	userSeconds
	systemSeconds
	waitSeconds
	figureCount
)

type figures [figureCount]metric.Value

// A thread is one thread, or the sum of a pool's. A pool has no id but the PID.
type thread struct {
	PID      int    `json:"pid"`
	TID      int    `json:"tid,omitempty"`
	InnerTID int    `json:"inner_tid,omitempty"`
	NID      string `json:"nid,omitempty"` // InnerTID in hexadecimal, as in a thread dump up to Java 18
	Name     string `json:"name"`
	State    string `json:"state,omitempty"`
	Count    int    `json:"count"` // threads
	figures  figures
}

// A Report says what a subject's threads did between two readings.
type Report struct {
	time    time.Time
	window  time.Duration
	threads []thread // busiest first
	ended   int      // threads of the earlier reading that have exited, whose time is not counted
	pooled  bool
}

// Threads reads the subject's threads and compares them with those of the last
// call. The first report has no rates.
func (s *Subject) Threads() (*Report, error) {
	pids, err := s.pids()
	if err != nil {
		return nil, err
	}
	r := &Report{time: time.Now(), ended: len(s.threads)}
	r.window = r.time.Sub(s.began)
	readings := make(map[identity]procfs.Thread, len(s.threads))
	for _, pid := range pids {
		threads, err := s.proc.Threads(pid)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, now := range threads {
			key := identity{now.TID, now.Start}
			if _, twice := readings[key]; twice {
				continue // a threaded cgroup lists threads, and each one expands to its whole process
			}
			readings[key] = now
			before, known := s.threads[key]
			if known {
				r.ended--
			} else {
				before = s.baseline(&now)
			}
			r.threads = append(r.threads, compare(&now, &before))
		}
	}
	if s.began, s.threads = r.time, readings; len(readings) == 0 {
		return nil, errNoProcesses
	}
	r.sort()
	return r, nil
}

// baseline returns the earlier reading to assume for a thread that had none: zero
// counters if the thread started after the last call, and otherwise unavailable.
func (s *Subject) baseline(t *procfs.Thread) procfs.Thread {
	if s.began.IsZero() {
		return procfs.Thread{}
	}
	// Allow two ticks, because both the start time and the uptime are rounded down.
	if start, ok := s.proc.StartTime(procfs.Stat{Start: t.Start}); !ok || start.Before(s.began.Add(-2*s.proc.Tick())) {
		return procfs.Thread{}
	}
	zero := metric.CountOf(0)
	return procfs.Thread{At: s.began, User: zero, System: zero, Run: zero, Wait: zero}
}

func compare(now, before *procfs.Thread) thread {
	window, second := metric.Of(now.At.Sub(before.At)), metric.Of(time.Second)
	var f figures
	f[userPercent], f[userSeconds] = now.User.Since(before.User).PercentOf(window), now.User.Value().Div(second)
	f[systemPercent], f[systemSeconds] = now.System.Since(before.System).PercentOf(window), now.System.Value().Div(second)
	f[waitPercent], f[waitSeconds] = now.Wait.Since(before.Wait).PercentOf(window), now.Wait.Value().Div(second)
	f[cpuPercent] = f[userPercent].Add(f[systemPercent])
	f[cpuPercent] = now.Run.Since(before.Run).PercentOf(window).Or(f[cpuPercent])
	f[cpuSeconds] = now.Run.Value().Div(second).Or(f[userSeconds].Add(f[systemSeconds]))
	t := thread{
		PID: now.PID, TID: now.TID, InnerTID: now.InnerTID,
		Name: metric.Clean(now.Name), State: metric.Clean(string(rune(now.State))), Count: 1, figures: f,
	}
	if t.InnerTID != 0 {
		t.NID = fmt.Sprintf("%#x", t.InnerTID)
	}
	return t
}

func (r *Report) sort() {
	key := func(t *thread, figure int) float64 {
		f, _ := t.figures[figure].Float() // NaN, which sorts below every number
		return f
	}
	slices.SortStableFunc(r.threads, func(a, b thread) int {
		return cmp.Or(cmp.Compare(key(&b, cpuPercent), key(&a, cpuPercent)), cmp.Compare(key(&b, cpuSeconds), key(&a, cpuSeconds)))
	})
}

// Pool adds up the threads of each process whose names differ only in a final
// number, such as "worker-1" and "worker-12".
func (r *Report) Pool() {
	type key struct {
		pid  int
		stem string
	}
	index := map[key]int{}
	var pools []thread
	for _, t := range r.threads {
		k := key{t.PID, strings.TrimRight(t.Name, "0123456789")}
		i, found := index[k]
		if !found {
			index[k] = len(pools)
			pools = append(pools, thread{PID: t.PID, Name: t.Name, Count: 1, figures: t.figures})
			continue
		}
		pool := &pools[i]
		pool.Count++
		if pool.Name != t.Name {
			pool.Name = k.stem + "*"
		}
		for j := range pool.figures {
			pool.figures[j] = pool.figures[j].Add(t.figures[j])
		}
	}
	r.threads, r.pooled = pools, true
	r.sort()
}

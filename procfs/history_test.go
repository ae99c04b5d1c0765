package procfs

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/kernel"
)

// A world is a model of the kernel's process table.
type world struct {
	table []*task
	root  *task
	clock uint64
	used  uint64 // by the root and its descendants, ever
	// leaky allows what hides time from every observer of /proc: orphans that
	// leave the tree, and parents that ignore SIGCHLD.
	leaky   bool
	escaped bool // a process inside has been removed, and none inside has its time

	events []kernel.Event
	losing bool
}

func (*world) Start() error { return nil }
func (*world) Stop()        {}

func (w *world) Take([]kernel.Event) (events []kernel.Event, whole bool) {
	events, whole = w.events, !w.losing
	w.events, w.losing = nil, false
	return events, whole
}

type task struct {
	proc
	parent                      *task
	inside, subreaper, careless bool
}

func (w *world) pick(t *rapid.T, fits func(*task) bool) *task {
	candidates := slices.DeleteFunc(slices.Clone(w.table), func(k *task) bool { return !fits(k) })
	if len(candidates) == 0 {
		t.Skip("no such task")
	}
	return candidates[rapid.IntRange(0, len(candidates)-1).Draw(t, "task")]
}

func alive(k *task) bool { return k.State != 'Z' }

func (w *world) fork(t *rapid.T) {
	parent := w.pick(t, alive)
	pid := rapid.IntRange(96, 106).Draw(t, "pid") // so few that they are reused all the time
	if slices.ContainsFunc(w.table, func(k *task) bool { return k.PID == pid || k.Session == pid }) {
		t.Skip("pid in use")
	}
	w.clock++
	w.events = append(w.events, kernel.Event{Kind: kernel.Fork, PID: int32(pid), Parent: int32(parent.PID), Nanos: w.clock})
	w.table = append(w.table, &task{
		proc:   proc{PID: pid, PPID: parent.PID, Session: parent.Session, Start: w.clock, Faults: 1},
		parent: parent, inside: parent.inside,
		subreaper: rapid.Bool().Draw(t, "subreaper"),
		careless:  w.leaky && rapid.Bool().Draw(t, "ignores SIGCHLD"),
	})
}

func (w *world) run(t *rapid.T) {
	k := w.pick(t, alive)
	user, system := rapid.Uint64Range(0, 1000).Draw(t, "user"), rapid.Uint64Range(0, 1000).Draw(t, "system")
	k.User += user
	k.System += system
	if k.inside {
		w.used += user + system
	}
}

func (w *world) exit(t *rapid.T) {
	k := w.pick(t, func(k *task) bool { return alive(k) && k.PID != 1 && (w.leaky || k != w.root) })
	k.State = 'Z'
	w.events = append(w.events, kernel.Event{Kind: kernel.ThreadExit, PID: int32(k.PID), Parent: int32(k.PPID), Nanos: k.User + k.System, Faults: 1})
	reaper := k.parent
	for !reaper.subreaper {
		reaper = reaper.parent
	}
	for _, orphan := range w.table {
		if orphan.parent == k {
			orphan.parent, orphan.PPID = reaper, reaper.PID
		}
	}
	if k.parent.careless {
		w.escaped = w.escaped || k.inside && k != w.root
		w.remove(k)
	}
}

func (w *world) reap(t *rapid.T) {
	k := w.pick(t, func(k *task) bool { return !alive(k) })
	k.parent.ChildUser += k.User + k.ChildUser
	k.parent.ChildSystem += k.System + k.ChildSystem
	k.parent.ChildFaults += k.Faults + k.ChildFaults
	w.escaped = w.escaped || k.inside && !k.parent.inside && k != w.root
	w.remove(k)
}

func (w *world) remove(k *task) {
	w.table = slices.DeleteFunc(w.table, func(other *task) bool { return other == k })
}

func TestCountersNeverFallOrDouble(t *testing.T) {
	r := newRig(t)
	rapid.Check(t, func(t *rapid.T) {
		w := &world{clock: 1, leaky: rapid.Bool().Draw(t, "leaky")}
		first := &task{proc: proc{PID: 1, Session: 1}, subreaper: true}
		w.table = []*task{first, {proc: proc{PID: 100, PPID: 1, Session: 100, Start: 1, Faults: 1}, parent: first, inside: true, subreaper: !w.leaky}}
		w.root = w.table[1]
		r.tracker.Close()
		r.tracker.Update()
		r.tracker.follower.source = nil
		followed := rapid.Bool().Draw(t, "followed")
		if followed {
			r.tracker.follower.source = w
		}
		r.tree = r.tracker.NewTree()
		r.tree.Add(100)

		var last [3]uint64
		update := func(t *rapid.T) {
			var shown []proc
			for _, k := range w.table {
				shown = append(shown, k.proc)
			}
			u := r.show(shown...)
			settled := !w.escaped && !slices.ContainsFunc(w.table, func(k *task) bool { return !alive(k) }) && slices.Contains(w.table, w.root)
			now := [3]uint64{orZero(u.CPU), orZero(u.User), orZero(u.System)}
			// An orphan that only its fork event gives away is first read in the next round.
			lags := slices.ContainsFunc(r.tree.members, func(m *member) bool { return m.unseen && !m.exited })
			exact := followed && !lags || !w.leaky && r.tracker.follower.source == nil
			switch {
			case now[0] < last[0] || now[1] < last[1] || now[2] < last[2] || now[0] != now[1]+now[2]:
				t.Fatalf("total, user and system went from %v to %v", last, now)
			case u.Complete && (!followed || w.escaped) && len(r.tree.deductions) == 0, !u.Complete && followed && settled:
				t.Fatalf("complete = %v, with exits followed %v and escapes %v", u.Complete, followed, w.escaped)
			case now[0] > w.used || exact && now[0] != w.used:
				t.Fatalf("counted %d of %d", now[0], w.used)
			}
			last = now
		}
		update(t)
		t.Repeat(map[string]func(*rapid.T){
			"fork": w.fork, "fork more": w.fork, "run": w.run, "exit": w.exit, "reap": w.reap, "update": update,
			"lose events": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "luck") == 9 {
					w.losing, followed = true, false
				}
			},
			"restart": func(t *rapid.T) {
				var saved SavedTree
				if data, err := json.Marshal(r.tree.Save()); err != nil || json.Unmarshal(data, &saved) != nil {
					t.Fatalf("saved %s (%v)", data, err)
				}
				source := r.tracker.follower.source
				r.tracker.Close()
				r.tracker = r.tracker.fs.NewTracker(time.Minute)
				r.tracker.follower.source = source
				r.tree = r.tracker.RestoreTree(&saved)
				w.losing, followed = true, false // nobody was listening
			},
			"setsid": func(t *rapid.T) { k := w.pick(t, alive); k.Session = k.PID },
		})
		update(t)
	})
}

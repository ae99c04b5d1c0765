package lifecycle

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
)

// A memoryStore keeps what would be on disk.
type memoryStore struct {
	records []metric.Record
	newest  func() ([]byte, error) // the checkpoint that was last handed over
	durable []byte                 // the one that has reached the disk
}

func (s *memoryStore) Dir() string                              { return "" }
func (s *memoryStore) Finished(rec metric.Record)               { s.records = append(s.records, rec) }
func (s *memoryStore) Checkpoint(encode func() ([]byte, error)) { s.newest = encode }

func (s *memoryStore) Recover(visit func(*metric.Record)) ([]byte, error) {
	for i := range s.records {
		visit(&s.records[i])
	}
	return s.durable, nil
}

// A history is one container as the kernel has it, and the agents that watch it.
// Run n uses CPU in multiples of 64ⁿ seconds, so a figure shows whose time it holds.
type history struct {
	t    *testing.T
	tree bool // else it is a cgroup
	log  []string

	anchor  Anchor // zero if it does not exist
	made    uint64
	running bool
	counter float64 // CPU seconds, as the kernel has them
	runs    []*kernelRun

	store    memoryStore
	journal  *Journal
	state    State
	observed Anchor
	shown    map[string]float64 // the highest CPU time of each instance
}

type kernelRun struct {
	used, seen float64 // CPU seconds in all, and at the agent's last reading
	saved      float64 // in a checkpoint on disk
}

const runBase = 64

func (h *history) current() *kernelRun { return h.runs[len(h.runs)-1] }

// work uses CPU, in a new run if none is under way. Two runs of a cgroup can be
// told apart only if an agent saw it empty for a while, and made the record.
func (h *history) work() {
	if !h.running {
		if h.tree {
			h.remove()
		}
		if len(h.runs) == 3 || h.anchor != (Anchor{}) && h.state.Phase != Idle {
			return
		}
		if h.anchor == (Anchor{}) {
			if h.made++; h.tree {
				h.anchor = Anchor{RootPID: 100, RootStart: h.made}
			} else {
				h.anchor = Anchor{Inode: h.made}
			}
		}
		h.runs, h.running = append(h.runs, &kernelRun{}), true
	}
	unit := math.Pow(runBase, float64(len(h.runs)-1))
	h.current().used += unit
	h.counter += unit
}

func (h *history) remove() { h.anchor, h.running, h.counter = Anchor{}, false, 0 }

func (h *history) step(o Observation) {
	o.ID, o.At = "c", time.Now()
	var effects Effects
	h.state, effects = h.journal.Step(h.state, &o)
	h.log = append(h.log, fmt.Sprintf("(%v: %v)", o.Event, h.state.Phase))
	rec := h.draft()
	if cpu, ok := rec.Metrics.CPUSeconds.Float(); ok && h.state.Phase.OwesRecord() {
		if cpu < h.shown[rec.Instance] {
			h.t.Fatalf("the counter fell from %v to %v: %v", h.shown[rec.Instance], cpu, h.log)
		}
		h.shown[rec.Instance] = cpu
	}
	if effects.Has(Record) {
		h.journal.Finished(rec)
	}
}

func (h *history) draft() metric.Record {
	rec := h.state.Run.Record()
	rec.ID, rec.Source.CPU = "c", h.state.Run.Source
	return rec
}

// tick does for one container what the monitor does.
func (h *history) tick() {
	time.Sleep(time.Second)
	if h.observed != (Anchor{}) && h.observed != h.anchor {
		h.step(Observation{Event: Vanished})
		h.step(Observation{Event: Timer})
	}
	if h.anchor != (Anchor{}) {
		o := Observation{Event: Busy, Anchor: h.anchor, Source: metric.FromCgroup, CPU: metric.CountOf(uint64(h.counter * 1e9))}
		o.Figures.CPUSeconds = metric.Of(h.counter)
		switch {
		case h.tree && !h.running:
			o.Event, o.Source, o.Exact = Exited, metric.FromProcfs, true // a zombie, which every agent sees again
		case h.tree:
			o.Source = metric.FromProcfs
		case !h.running:
			o.Event = Empty
		}
		if !h.tree && h.observed != h.anchor {
			h.step(Observation{Event: Found, Anchor: h.anchor})
		}
		if !h.tree || h.observed != h.anchor || h.state.Phase == Running {
			h.step(o)
		}
		if h.state.Phase.OwesRecord() {
			h.current().seen = h.current().used
		}
		h.step(Observation{Event: Timer})
	}
	h.observed = h.anchor
	h.checkpoint()
}

func (h *history) checkpoint() {
	h.journal.SettleUnclaimed(func(s *SavedRun) Phase {
		switch {
		case s.Anchor != h.anchor:
			return Gone
		case !h.running:
			return Emptied
		}
		return Running
	})
	h.journal.Checkpoint(func(next *Checkpoint) {
		if h.state.Phase.OwesRecord() {
			next.AddRun(&h.state.Run, SavedRun{Record: h.draft()})
		} else if h.state.Phase == Idle {
			next.AddIdle("c", h.observed.Inode, &h.state.Baseline)
		}
	})
}

// flush has the newest checkpoint reach the disk.
func (h *history) flush() {
	var err error
	if h.store.durable, err = h.store.newest(); err != nil {
		h.t.Fatal(err)
	}
	for _, run := range h.runs {
		run.saved = run.seen
	}
}

// start starts an agent. What its predecessor had not saved is lost.
func (h *history) start() {
	time.Sleep(time.Second)
	h.journal = &Journal{Agent: Agent{BootID: "boot", Since: time.Now(), Interval: time.Second}, Log: slog.New(slog.DiscardHandler)}
	if err := h.journal.Recover(&h.store); err != nil {
		h.t.Fatal(err)
	}
	h.state, h.observed = State{}, Anchor{}
	for _, run := range h.runs {
		run.seen = run.saved
	}
	h.checkpoint()
}

func (h *history) do(action string) {
	h.log = append(h.log, action)
	switch action {
	case "work":
		h.work()
	case "exit":
		h.running = false
	case "remove":
		h.remove()
	case "tick":
		h.tick()
	case "flush":
		h.flush()
	case "restart":
		h.step(Observation{Event: Stopping})
		h.checkpoint()
		h.flush()
		h.start()
	case "kill":
		h.start()
	}
}

// check compares the records with what ran. A run may lack a record, or some of
// its time, only where no agent saw that and lived to save it.
func (h *history) check() {
	for n, run := range h.runs {
		var records []float64
		for _, rec := range h.store.records {
			cpu, _ := rec.Metrics.CPUSeconds.Float()
			unit := math.Pow(runBase, float64(n))
			if own := math.Mod(math.Floor(cpu/unit), runBase) * unit; own != 0 {
				if own != cpu || cpu > run.used || rec.Complete && cpu != run.used {
					h.t.Fatalf("run %d used %v, and a record has %v (complete: %v): %v", n, run.used, cpu, rec.Complete, h.log)
				}
				records = append(records, cpu)
			}
		}
		if len(records) > 1 || run.seen > 0 && (len(records) == 0 || records[0] < run.seen) {
			h.t.Fatalf("run %d was seen at %v, and has the records %v: %v", n, run.seen, records, h.log)
		}
	}
	if slices.ContainsFunc(h.store.records, func(rec metric.Record) bool { return rec.Metrics.CPUSeconds == metric.Of(0) }) {
		h.t.Fatalf("a record is of no run: %v", h.log)
	}
}

func TestEachRunGetsOneRecordAndNoCounterFalls(t *testing.T) {
	actions := []string{"work", "work", "exit", "remove", "tick", "tick", "tick", "flush", "restart", "kill"}
	synctest.Test(t, func(t *testing.T) {
		records := 0
		for seed := range uint64(3000) {
			random := rand.New(rand.NewPCG(seed, 13))
			h := &history{t: t, tree: seed%3 == 0, shown: map[string]float64{}}
			h.start()
			for range 30 {
				h.do(actions[random.IntN(len(actions))])
			}
			for _, action := range []string{"exit", "tick", "tick"} {
				h.do(action)
			}
			h.check()
			records += len(h.store.records)
		}
		if records < 3000 {
			t.Errorf("the histories made only %d records", records)
		}
	})
}

func TestIncompleteRecordOfAnOlderCheckpointLosesItsClaimToCompleteCPU(t *testing.T) {
	store := &memoryStore{durable: []byte(`{"version":1,"containers":[{"boot_id":"old","record":{"id":"c","instance":"i","metrics":{"cpu_complete":1}}}]}`)}
	j := &Journal{Agent: testAgent}
	if err := j.Recover(store); err != nil {
		t.Fatal(err)
	}
	if j.SettleUnclaimed(nil); len(store.records) != 1 || store.records[0].Metrics.CPUComplete != metric.Flag(false) {
		t.Errorf("got %+v", store.records)
	}
}

package monitor

import (
	"fmt"
	"math"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/lifecycle"
	"jiffymon/metric"

	"pgregory.net/rapid"
)

// A cgroupHistory does to one path what a runtime might, in any order with the
// ticks and restarts of the agent.
type cgroupHistory struct {
	*rig
	t *testing.T

	target       Target // with a PID, each run has a root process of its own
	exists, runs bool
	made         int           // cgroups that have been at the path
	usage        time.Duration // of the present one
	burnt        time.Duration // by all of them
	owed         time.Duration // the part of that which a tick has shown
	unseen       time.Duration
	ledger       []metric.Record
	stored       func() ([]byte, error) // the checkpoint that has reached the disk
}

func (h *cgroupHistory) run(cpu time.Duration) {
	if h.target.PID != 0 && !h.runs {
		h.target.PID++
		h.procs.Set(proc{PID: h.target.PID})
	}
	h.exists, h.runs = true, true
	h.usage, h.burnt, h.unseen = h.usage+cpu, h.burnt+cpu, h.unseen+cpu
	h.use("/c", h.usage)
}

func (h *cgroupHistory) stop() {
	if h.exists {
		h.runs = false
		h.procs.Reap(h.target.PID)
		h.empty("/c")
	}
}

// remove keeps the directory, so that no successor gets its inode.
func (h *cgroupHistory) remove() {
	if h.stop(); h.exists {
		h.made++
		if err := os.Rename(h.groups.Root+"/c", fmt.Sprint(h.groups.Root, "/removed", h.made)); err != nil {
			h.t.Fatal(err)
		}
		h.exists, h.usage, h.unseen = false, 0, 0
	}
}

func (h *cgroupHistory) tick() {
	if h.exists {
		h.track(h.target)
	} else {
		h.track()
	}
	if h.after(time.Second); h.runs {
		h.owed += h.unseen
	}
	h.unseen = 0
}

func (h *cgroupHistory) collect() { h.ledger = append(h.ledger, h.records.all()...) }

// startAgain starts the next agent from a checkpoint.
func (h *cgroupHistory) startAgain(checkpoint func() ([]byte, error)) {
	h.collect()
	saved, err := checkpoint()
	if err != nil {
		h.t.Fatal(err)
	}
	time.Sleep(time.Second)
	h.Monitor, h.records = startWith(h.t, h.opts, &memoryStore{lastCheckpoint: saved, lastRecords: h.ledger})
	h.Sample() // as Run does at once, perhaps before discovery has answered
	h.stored = h.records.checkpoint
}

func TestRecordsHoldAllTheTimeThatWasSeenAndNoneTwice(t *testing.T) {
	synctest.Test(t, func(outer *testing.T) {
		rapid.Check(quickTB{outer}, func(t *rapid.T) {
			h := &cgroupHistory{rig: newRig(outer, 1, Options{}), t: outer, target: group("/c")}
			h.target.Fresh, h.target.AwaitExitCode = rapid.Bool().Draw(t, "fresh"), rapid.Bool().Draw(t, "await")
			h.target.PID = rapid.SampledFrom([]int{0, 100}).Draw(t, "pid")
			h.tick()
			h.stored = h.records.checkpoint
			steps := rapid.SliceOfN(rapid.SampledFrom([]string{"run", "stop", "remove", "tick", "tick", "restart", "store", "kill"}), 8, 24)
			for i, step := range steps.Draw(t, "steps") {
				switch step {
				case "run":
					h.run(time.Second << i)
				case "stop":
					h.stop()
				case "remove":
					h.remove()
				case "tick":
					h.tick()
				case "restart":
					h.advancer.stop()
					h.startAgain(h.records.checkpoint)
				case "store":
					h.stored = h.records.checkpoint
				case "kill":
					h.startAgain(h.stored)
					h.owed = 0 // what no checkpoint holds may go with its cgroup
				}
			}
			h.stop()
			h.tick()
			h.after(lifecycle.ExitCodeWait)
			h.collect()
			// Each run has its own bit, so a sum shows which runs it holds.
			billed, owed, burnt := 0, int(h.owed/time.Second), int(h.burnt/time.Second)
			for _, rec := range h.ledger {
				if cpu, ok := rec.Metrics.CPUSeconds.Float(); ok {
					billed += int(math.Round(cpu))
				}
			}
			if billed&owed != owed || billed&^burnt != 0 {
				t.Fatalf("billed %b, of %b burnt and %b seen", billed, burnt, owed)
			}
		})
	})
}

package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
)

func TestAnIncompleteRecordNeverHasCompleteCPU(t *testing.T) {
	remove := func(t *testing.T, r *rig) {
		if err := os.RemoveAll(filepath.Join(r.groups.Root, "job")); err != nil {
			t.Fatal(err)
		}
	}
	for name, end := range map[string]func(*testing.T, *rig){
		"removed before its last read": remove,
		"removed while no agent runs": func(t *testing.T, r *rig) {
			r.restart(t)
			remove(t, r)
		},
		"emptied while no agent runs": func(t *testing.T, r *rig) {
			r.restart(t, group("/job"))
			r.empty("/job")
		},
		"emptied while the agent is paused": func(_ *testing.T, r *rig) {
			r.empty("/job")
			time.Sleep(time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 2, Options{})
				r.use("/job", time.Second)
				r.track(group("/job"))
				checkContainer(t, r.Sample(), "/job", want{"cpu_complete": "1"})
				end(t, r)
				r.after(time.Second)
				r.after(time.Second)
				checkRecord(t, r.records, 1, false, want{"cpu_seconds": "1", "cpu_complete": "0"})
			})
		})
	}
}

func TestACheckpointsDraftDoesNotSpoilARunThatGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, Options{})
		r.use("/job", time.Second)
		r.track(group("/job"))
		r.Sample()
		var saved struct {
			Containers []struct{ Record metric.Record }
		}
		if state, err := r.records.checkpoint(); err != nil || json.Unmarshal(state, &saved) != nil {
			t.Fatalf("no checkpoint: %v", err)
		}
		check(t, metric.LifetimeCatalogue(), &saved.Containers[0].Record.Metrics, want{"cpu_complete": "0"})
		r.restart(t, group("/job"))
		r.after(time.Second)
		r.end("/job")
		checkRecord(t, r.records, 1, true, want{"cpu_complete": "1"})
	})
}

func TestFinalTotalsCompleteTheRecordOfACgroupThatWasRemovedAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		script   string
		records  int
		complete bool
	}{
		"read before":              {"create list tick remove totals", 1, true},
		"never opened":             {"list totals", 1, true},
		"before discovery":         {"totals tick list", 1, true},
		"twice between two reads":  {"create list tick remove totals totals", 2, true},
		"after its record is made": {"list tick totals", 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var pending []Totals
				r := newRig(t, 2, Options{FinalTotals: func() (totals []Totals) {
					totals, pending = pending, nil
					return totals
				}})
				target, inode := group("/job"), uint64(1)
				target.Fresh = true
				for step := range strings.FieldsSeq(c.script + " tick tick tick") {
					switch step {
					case "create":
						r.use("/job", time.Second)
					case "list":
						r.track(target)
					case "tick":
						r.after(time.Second)
					case "remove":
						inode = r.containers.byID["/job"].inode
						r.groups.Remove("job")
					case "totals":
						pending = append(pending, Totals{CgroupPath: "/job", Inode: inode, End: time.Now(), CPU: metric.CountOf(1.5e9), OOMKills: metric.Of(1), ExitCode: metric.Of(137)})
						inode++
					}
				}
				figures := want{"cpu_seconds": "1.5", "cpu_complete": "1", "oom_kills": "1", "exit_code": "137"}
				if !c.complete {
					figures = want{"cpu_seconds": "gone"}
				}
				checkRecord(t, r.records, c.records, c.complete, figures)
			})
		})
	}
}

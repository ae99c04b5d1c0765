package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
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
	for name, readFirst := range map[string]bool{"read before": true, "never opened": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var pending []Totals
				r := newRig(t, 2, Options{FinalTotals: func() (totals []Totals) {
					totals, pending = pending, nil
					return totals
				}})
				inode := uint64(1)
				if r.track(group("/job")); readFirst {
					r.use("/job", time.Second)
					r.Sample()
					inode = r.containers.byID["/job"].inode
					r.groups.Remove("job")
				}
				pending = []Totals{{CgroupPath: "/job", Inode: inode, End: time.Now(), CPU: metric.CountOf(1.5e9), OOMKills: metric.Of(1), ExitCode: metric.Of(137)}}
				r.after(time.Second)
				r.after(time.Second)
				checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1.5", "cpu_complete": "1", "oom_kills": "1", "exit_code": "137"})
			})
		})
	}
}

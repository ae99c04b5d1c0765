package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/kernel"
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

// A fakeLives reports the removals that a test gives it.
type fakeLives struct{ removed []kernel.Totals }

func (*fakeLives) Follows(string) bool             { return true }
func (*fakeLives) Life(string, uint64) kernel.Life { return kernel.Life{} }
func (*fakeLives) Lost() uint64                    { return 0 }

func (f *fakeLives) Removed() (removed []kernel.Totals) {
	removed, f.removed = f.removed, nil
	return removed
}

func TestFinalTotalsCompleteTheRecordOfACgroupThatWasRemovedAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		script   string
		records  int
		complete bool
	}{
		"read before":               {"create list tick remove totals", 1, true},
		"never opened":              {"list totals", 1, true},
		"before discovery":          {"totals tick list", 1, true},
		"twice between two reads":   {"create list tick remove totals totals", 2, true},
		"after the removal is seen": {"create list tick remove tick totals", 1, true},
		"after it is withdrawn":     {"create list tick remove withdraw tick totals", 1, true},
		"after the next is made":    {"create list tick remove create tick totals", 1, true},
		"after an unused one":       {"list unused tick totals", 1, true},
		"nothing ran":               {"list tick unused", 0, false},
		"after its record is made":  {"list tick tick tick tick late", 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, lives := newRig(t, 2, Options{}), new(fakeLives)
				r.Observe(Observers{Lives: lives})
				target, directory, began := group("/job"), kernel.Directory{Inode: 1}, time.Now()
				target.Fresh = true
				report := func(cpu uint64, end time.Time) {
					lives.removed = append(lives.removed, kernel.Totals{
						Path: "/job", Directories: []kernel.Directory{directory}, CPU: metric.CountOf(cpu), OOMKills: metric.Of(1),
						Life: kernel.Life{Emptied: end, ExitCode: metric.Of(137)},
					})
					directory.Inode++
				}
				for step := range strings.FieldsSeq(c.script + " tick tick tick") {
					switch step {
					case "create":
						r.use("/job", time.Second)
					case "list":
						r.track(target)
					case "withdraw":
						r.track()
					case "tick":
						r.after(time.Second)
					case "remove":
						directory = r.containers.byID["/job"].directory
						r.groups.Remove("job")
					case "totals":
						report(1.5e9, time.Now())
					case "late":
						report(1.5e9, began)
					case "unused":
						report(0, time.Now())
					}
				}
				figures := want{"cpu_seconds": "1.5", "cpu_complete": "1", "oom_kills": "1", "exit_code": "137"}
				if !c.complete {
					figures = want{"cpu_seconds": "gone"}
				}
				if c.records == 0 {
					if records := r.records.all(); len(records) > 0 {
						t.Errorf("got %+v", records)
					}
					return
				}
				checkRecord(t, r.records, c.records, c.complete, figures)
			})
		})
	}
}

func TestARecordSaysIfItsIOWasReadAfterTheEnd(t *testing.T) {
	for seenEmpty, complete := range map[bool]string{true: "1", false: "0"} {
		synctest.Test(t, func(t *testing.T) {
			r, lives := newRig(t, 2, Options{}), new(fakeLives)
			r.Observe(Observers{Lives: lives})
			r.use("/job", time.Second)
			r.groups.Write("/job", files{"io.stat": "8:0 rbytes=10 wbytes=20 rios=1 wios=1\n"})
			r.track(group("/job"))
			r.after(time.Second)
			if seenEmpty {
				r.empty("/job")
				r.after(time.Second)
			}
			lives.removed = []kernel.Totals{{Path: "/job", Directories: []kernel.Directory{r.containers.byID["/job"].directory}, CPU: metric.CountOf(2e9), Life: kernel.Life{Emptied: time.Now()}}}
			r.groups.Remove("job")
			r.after(time.Second)
			checkRecord(t, r.records, 1, true, want{"cpu_complete": "1", "io_write_bytes": "20", "io_complete": complete})
		})
	}
}

func TestTotalsOfACgroupThatOwesNoRecordCountOnlyWhatIsNew(t *testing.T) {
	for name, c := range map[string]struct {
		ranFirst bool // under this agent; else it was empty from the start
		cpu      time.Duration
		again    bool // the kernel has seen it empty again
		want     []string
	}{
		"it was empty all along":      {false, time.Second, false, nil},
		"it has its record":           {true, time.Second + time.Millisecond, false, []string{"1"}},
		"it ran again":                {true, 5 * time.Second, true, []string{"1", "4"}},
		"it ran again for a moment":   {true, time.Second + time.Second/128, true, []string{"1", "0.0078125"}},
		"it ran after an empty start": {false, 3 * time.Second, true, []string{"2"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, lives := newRig(t, 2, Options{}), new(fakeLives)
				r.Observe(Observers{Lives: lives})
				r.use("/job", time.Second)
				if r.track(group("/job")); c.ranFirst {
					r.after(time.Second)
				}
				r.empty("/job")
				r.after(time.Second)
				r.after(time.Second)
				totals := kernel.Totals{Path: "/job", Directories: []kernel.Directory{r.containers.byID["/job"].directory}, CPU: metric.CountOf(uint64(c.cpu))}
				if totals.Removed = time.Now().Add(time.Millisecond); c.again {
					totals.Emptied = totals.Removed
				}
				// The totals come after it has been withdrawn, and its path is used again.
				r.groups.Remove("job")
				r.track()
				r.after(time.Second)
				lives.removed = []kernel.Totals{totals}
				r.use("/job", time.Second)
				r.track(group("/job"))
				r.after(time.Second / 2)
				r.after(time.Second)
				var got []string
				for _, rec := range r.records.all() {
					got = append(got, rec.Metrics.CPUSeconds.String())
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("the records have %v s, want %v", got, c.want)
				}
			})
		})
	}
}

func TestTotalsWaitForDiscoveryAtAnyInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lives := newRig(t, 2, Options{Interval: time.Minute}), new(fakeLives)
		r.Observe(Observers{Lives: lives, Unlisted: func(ends map[string]time.Time) {
			for path := range ends {
				target := group(path)
				target.Fresh = true
				r.track(target)
			}
		}})
		lives.removed = []kernel.Totals{{Path: "/job", Directories: []kernel.Directory{{Inode: 1}}, CPU: metric.CountOf(2e9), Life: kernel.Life{Emptied: time.Now()}}}
		for range 4 {
			r.after(time.Minute)
		}
		checkRecord(t, r.records, 1, true, want{"cpu_seconds": "2"})
	})
}

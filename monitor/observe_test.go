package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
)

// A lateName is a Lookup that is done once it has a name.
type lateName struct{ name string }

func (l *lateName) Complete(t *Target) bool {
	t.Name = l.name
	return l.name != ""
}

// endUnnamed runs a container whose name is pending, and withdraws it.
func endUnnamed(t *testing.T, r *rig) *lateName {
	t.Helper()
	lookup, target := new(lateName), group("/c")
	target.Pending = []Lookup{lookup}
	r.use("/c", time.Second)
	r.track(target)
	checkContainer(t, r.Sample(), "/c", want{"cpu_seconds": "1"})
	r.end("/c")
	r.groups.Remove("c")
	r.track()
	if snap := r.after(time.Second); len(snap.Containers) != 0 || len(r.records.all()) != 0 {
		t.Fatalf("%d containers are shown, and %d records did not wait", len(snap.Containers), len(r.records.all()))
	}
	return lookup
}

func TestRecordWaitsForItsLookups(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*rig, *lateName)
		name string
	}{
		"until they answer":     {func(r *rig, l *lateName) { l.name = "web"; r.after(time.Second) }, "web"},
		"ten seconds at most":   {func(r *rig, _ *lateName) { r.after(8 * time.Second) }, ""},
		"until the agent stops": {func(r *rig, _ *lateName) { r.advancer.stop() }, ""},
		"apart from a new cgroup at its path": {func(r *rig, l *lateName) {
			r.use("/c", time.Hour)
			r.after(time.Second)
			l.name = "web"
			r.end("/c")
		}, "web"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 1, Options{})
				c.then(r, endUnnamed(t, r))
				if rec := checkRecord(t, r.records, 1, true, want{"cpu_seconds": "1"}); rec.Name != c.name {
					t.Errorf("the record has the name %q", rec.Name)
				}
				r.Sample()
				if r.Sample(); len(r.containers.all) != 0 {
					t.Error("the container is kept after its record")
				}
			})
		})
	}
}

func TestSecondRunInACgroupSaysThatItsCountersAreOlder(t *testing.T) {
	live := nodetest.NewCgroups(t)
	first := live.Shell("/c", "work spin 10ms")
	m, records := start(t, Options{CgroupRoot: live.Root}, nil)
	m.SetInventory(Inventory{Targets: []Target{group("/c")}})
	if got := find(t, m.Sample(), "/c").CountersStart; !got.IsZero() {
		t.Errorf("the first run's counters are from %v", got)
	}
	began := time.Now()
	first.Resume()
	first.Wait()
	nodetest.WaitFor(t, "its record", func() bool { m.Sample(); return len(records.all()) == 1 })
	live.Shell("/c", "true")
	if got := find(t, m.Sample(), "/c").CountersStart; got.IsZero() || got.After(began) {
		t.Errorf("the second run's counters are from %v, and the first ran at %v", got, began)
	}
}

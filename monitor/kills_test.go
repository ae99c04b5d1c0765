package monitor

import (
	"testing"
	"time"
)

func TestKillOfARemovedCgroupIsFoundInItsParent(t *testing.T) {
	type step func(*rig)
	kills := func(path string, n int) step {
		return func(r *rig) { r.oomKills(path, n) }
	}
	remove := func(path string) step { return func(r *rig) { r.groups.Remove(path) } }
	tick := func(r *rig) { r.Sample() }
	attend := func(path string) step {
		return func(r *rig) {
			r.containers.wake([]uint64{r.containers.byID[path].slot})
			r.readDue()
		}
	}
	for name, c := range map[string]struct {
		steps      []step
		record     string
		nodeKills  string
		unconfined bool
	}{
		"no kill":                  {steps: nil, record: "0", nodeKills: "0"},
		"its last moment":          {steps: []step{kills("/p", 6)}, record: "1", nodeKills: "1"},
		"one that was seen":        {steps: []step{kills("/p", 6), kills("/p/a", 1), tick}, record: "1", nodeKills: "1"},
		"one seen and one not":     {steps: []step{kills("/p", 6), kills("/p/a", 1), tick, kills("/p", 7)}, record: "2", nodeKills: "2"},
		"a neighbour that is left": {steps: []step{kills("/p", 6), kills("/p/b", 1)}, record: "gone", nodeKills: "1"},
		"a neighbour that is gone": {steps: []step{kills("/p", 6), remove("/p/b"), attend("/p/b")}, record: "0", nodeKills: "1"},
		"a neighbour's, seen":      {steps: []step{kills("/p", 6), kills("/p/b", 1), attend("/p/b"), remove("/p/b")}, record: "0", nodeKills: "1"},
		"two are gone at once":     {steps: []step{kills("/p", 6), remove("/p/b")}, record: "gone", nodeKills: "1"},
		"it had no limit":          {steps: []step{kills("/p", 6)}, record: "gone", nodeKills: "0", unconfined: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			kills("/p", 5)(r)
			for _, path := range []string{"/p/a", "/p/b"} {
				r.use(path, time.Second)
				kills(path, 0)(r)
				if !c.unconfined {
					r.groups.Write(path, files{"memory.max": "4096\n"})
				}
			}
			r.track(group("/p/a"), group("/p/b"))
			r.Sample()
			for _, step := range c.steps {
				step(r)
			}
			r.groups.Remove("/p/a")
			checkNode(t, r.Sample(), want{"containers_oom_kills": c.nodeKills})
			var got []string
			for _, rec := range r.records.all() {
				if rec.ID == "/p/a" {
					got = append(got, rec.Metrics.OOMKills.String())
				}
			}
			if len(got) != 1 || got[0] != c.record {
				t.Errorf("its records have %v kills, want %s", got, c.record)
			}
		})
	}
}

func TestKillInANestedContainerCountsOnceWhoeverReportsIt(t *testing.T) {
	for name, reporters := range map[string][]string{
		"the inner first": {"/a/b", "/a"}, "the outer first": {"/a", "/a/b"}, "the inner alone, as on v1": {"/a/b"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, Options{})
			inner := group("/a/b")
			inner.Parent = "/a"
			for _, path := range []string{"/a", "/a/b"} {
				r.use(path, 0)
				r.oomKills(path, 0)
			}
			r.track(group("/a"), inner)
			r.Sample()
			for _, path := range reporters {
				r.oomKills(path, 1)
				checkNode(t, r.Sample(), want{"containers_oom_kills": "1"})
			}
		})
	}
}

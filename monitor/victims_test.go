package monitor

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestVictimIsNamedAfterItHasGoneAndItsHostIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, Options{})
		inner := group("/host/c")
		inner.Parent, inner.Name = "/host", "web"
		for _, path := range []string{"/host", "/host/c"} {
			r.use(path, 0)
			r.oomKills(path, 0)
		}
		r.track(group("/host"), inner)
		r.Sample()
		for _, path := range []string{"/host", "/host/c"} { // the kill falls between the two reads of a tick
			r.oomKills(path, 1)
			r.after(time.Second)
		}
		r.groups.Remove("/host/c")
		r.track(group("/host"))
		r.after(time.Second)

		if kills := r.after(victimAge - time.Minute).OOMKills; len(kills) != 1 || kills[0].Name != "web" {
			t.Errorf("got %+v", kills)
		}
		if log := r.log.String(); strings.Count(log, "killed") != 1 || !strings.Contains(log, "container=/host/c name=web") {
			t.Errorf("the log is %q", log)
		}
		if kills := r.after(time.Minute).OOMKills; len(kills) != 0 {
			t.Errorf("later: %+v", kills)
		}
	})
}

func TestRealKillOfAWholeCgroupCountsItsOneProcessOnce(t *testing.T) {
	live, m := livePod(t, "/c")
	w := live.Shell("/c", `export JIFFYMON_TEST_WORKLOAD=1; exec "$0" hold 256`)
	live.LimitMemory("/c", 64<<20)
	if live.Layout == "v2" { // v1 kills one process at a time
		live.Set("/c", "memory.oom.group", "1")
	}
	m.Sample()
	w.Resume()
	w.Wait()
	nodetest.WaitFor(t, "the victim's name", func() bool { return len(m.Sample().OOMKills) > 0 })
	if snap := m.Latest(); snap.OOMKills[0].ID != "/c" || snap.Node.Metrics.ContainersOOMKills != metric.Of(1) {
		t.Errorf("%v kills, in %+v", snap.Node.Metrics.ContainersOOMKills, snap.OOMKills)
	}
}

package monitor

import (
	"testing"

	"jiffymon/internal/nodetest"
)

func TestCgroupThatGoesDuringALateReadIsRecorded(t *testing.T) {
	for name, c := range map[string]struct{ readBefore, withdrawn bool }{
		"first read":            {},
		"first read, withdrawn": {withdrawn: true},
		"last read, withdrawn":  {readBefore: true, withdrawn: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, Options{Interval: 1})
			r.use("/c", 0)
			target := group("/c")
			target.Fresh = true
			if r.track(target); c.readBefore {
				r.Sample()
			}
			release := r.groups.Hang("c/cpu.stat")
			checkContainer(t, r.Sample(), "/c", want{"cpu_seconds": "stale"})
			if c.withdrawn {
				r.track()
				r.Sample()
			}
			release()
			r.groups.Remove("c")
			nodetest.WaitFor(t, "its record", func() bool { return len(r.Sample().Containers) == 0 && len(r.records.all()) == 1 })
		})
	}
}

func TestLateFirstReadStillDatesTheContainer(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		live.Shell("/c", "work hold 1")
		m, _ := start(t, Options{CgroupRoot: live.Root}, nil)
		m.SetInventory(Inventory{Targets: []Target{group("/c")}})
		m.applyInventory()
		m.advancer.advance(m.reader.results(m.containers.all, false)) // as after a read that was given up
		nodetest.WaitFor(t, "its start", func() bool { return find(t, m.Sample(), "/c").Metrics.StartTimeSeconds.Available() })
	})
}

package monitor

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryNeedOutlivesARestartAndIsNotTheNextRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, Options{})
		use := func(cpu time.Duration, cache int) {
			r.use("/job", cpu)
			r.groups.Write("/job", files{
				"memory.current": fmt.Sprintln(100 + cache), "memory.peak": "5000\n",
				"memory.stat": fmt.Sprintf("anon 100\nfile %d\nshmem 0\ninactive_file 0\n", cache),
			})
		}
		use(time.Second, 0)
		r.track(group("/job"))
		r.Sample()
		r.restart(t, group("/job"))
		use(2*time.Second, 4000)
		r.after(time.Second)
		r.end("/job")
		checkRecord(t, r.records, 1, true, want{"memory_need_bytes": "5000"})
		use(3*time.Second, 0)
		r.after(time.Second)
		r.end("/job")
		checkRecord(t, r.records, 2, true, want{"memory_need_bytes": "100", "memory_need_max_bytes": "5000"})
	})
}

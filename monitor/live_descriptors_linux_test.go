package monitor_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
)

func TestRealEndsAreNoticedWhenHeldFilesHaveTakenTheLimit(t *testing.T) {
	live := nodetest.NewCgroups(t)
	for i := range 300 {
		live.Shell(fmt.Sprint("/standing", i), ``)
	}
	// They are read last, and are too old to be polled.
	jobs := make([]*nodetest.Workload, 50)
	for i := range jobs {
		jobs[i] = live.Shell(fmt.Sprint("/z", i), `:`)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 4096, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()

	// With no further tick, only a watch can bring a record.
	a := startAgent(t, live, time.Hour)
	var ends sync.WaitGroup
	for _, job := range jobs {
		job.Resume()
		ends.Go(func() { job.Wait() })
	}
	ends.Wait()
	for i := range jobs {
		path := fmt.Sprint("/z", i)
		rec := a.recordsOf(t, path)[0]
		if cpu, _ := rec.Metrics.CPUSeconds.Float(); !rec.Complete || !(cpu > 0.9*live.CPU(path)) {
			t.Errorf("%s has %v of the kernel's %v s, and complete = %v", path, cpu, live.CPU(path), rec.Complete)
		}
	}
}

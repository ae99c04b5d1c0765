//go:build linux

package discover

import (
	"fmt"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// runJob runs a process to its end in a new cgroup, and removes that.
func runJob(cgroups *nodetest.Cgroups, path string) {
	job := cgroups.Shell(path, "work spin 2ms")
	job.Resume()
	job.Wait()
	cgroups.Remove(path)
}

func (f *fixture) wantGaps(count int) {
	f.t.Helper()
	if got := f.latest().DiscoveryGaps; got != metric.Of(count) || strings.Contains(f.logged(), "unseen") != (count > 0) {
		f.t.Errorf("%v gaps, want %d; the log is %q", got, count, f.logged())
	}
}

// Between two steps, a fixture is like an agent that is paused.
func TestJobsThatEndUnseenAreCounted(t *testing.T) {
	for name, c := range map[string]struct {
		whilePaused   func(*nodetest.Cgroups)
		gaps, records int
	}{
		"in a watched directory": {func(c *nodetest.Cgroups) { runJob(c, "/slurm/uid_1/job_1") }, 0, 1},
		"in a new directory": {func(c *nodetest.Cgroups) {
			for i := range 10 {
				runJob(c, fmt.Sprint("/slurm/uid_2/job_", i))
			}
		}, 1, 0},
		"two new directories deep": {func(c *nodetest.Cgroups) { runJob(c, "/slurm_n1/uid_2/job_1") }, 1, 0},
		"in a directory that is gone": {func(c *nodetest.Cgroups) {
			runJob(c, "/slurm/uid_2/job_1")
			c.Remove("/slurm/uid_2")
		}, 1, 0},
		"in a directory that was made again": {func(c *nodetest.Cgroups) {
			runJob(c, "/slurm/uid_2/job_1")
			c.Remove("/slurm/uid_2")
			c.Create("/slurm/uid_2")
		}, 1, 0},
		"twice at one path": {func(c *nodetest.Cgroups) {
			runJob(c, "/slurm/uid_1/job_1")
			runJob(c, "/slurm/uid_1/job_1")
		}, 1, 1},
		"none, for the job is still there": {func(c *nodetest.Cgroups) {
			job := c.Shell("/slurm/uid_2/job_1", "work spin 2ms; pause")
			job.Resume()
			job.Line()
		}, 0, 1},
		"none, for nothing ran": {func(c *nodetest.Cgroups) { c.Create("/slurm/uid_2") }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			nodetest.EachLayout(t, func(t *testing.T, cgroups *nodetest.Cgroups) {
				cgroups.Create("/slurm/uid_1")
				f := newFixture(t, Options{CgroupRoot: cgroups.Root, Matchers: Matchers(Runtimes())})
				c.whilePaused(cgroups)
				f.step()
				f.step()
				if f.wantGaps(c.gaps); len(f.births()) != c.records {
					t.Errorf("born %v, want %d", f.births(), c.records)
				}
			})
		})
	}
}

func TestDirectoryWithoutAWatchIsAGapOnlyIfSomethingRuns(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	f := newFixture(t, Options{CgroupRoot: cgroups.Root, Matchers: Matchers(Runtimes())})
	f.breakInotify()
	cgroups.Create("/slurm/uid_1")
	f.step()
	f.step()
	f.wantGaps(0)
	runJob(cgroups, "/slurm/uid_1/job_1")
	f.step()
	f.wantGaps(1)
}

package bench

import (
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

// TestChurn starts 200 containers a second beside others that stay, and removes each
// cgroup at once. The agents take turns. With eBPF, every record must be right.
func TestChurn(t *testing.T) {
	const rate, parent, mostCPU = 200, "/churn/docker", 15
	a := arena.Open(t, arena.Private)
	out := table{{"Beside", "Contender", "Starts/s", "Agent, % of a core", "Records", "Complete", "Exit codes", "CPU time", "Target"}}
	count := int(duration.Seconds() * rate)
	for _, beside := range []int{1, 1000} {
		scenario(t, fmt.Sprint("churn-", beside), func(t *testing.T) {
			n := startNode(t, a, shape{containers: beside, processes: 5, mode: "waking"})
			must(t, a.Create(parent))
			t.Cleanup(func() { must(t, a.Remove(parent)) })
			for _, c := range []contender{jiffymon("jiffymon"), withFiles(), baseline()} {
				t.Run("heat", func(t *testing.T) {
					for _, e := range enter(t, n, c) {
						time.Sleep(warmUp)
						start, agent, kernel := time.Now(), e.used(t), a.CPU(t, parent)
						churn := rig.Start(t, exec.Command("churn", append([]string{strconv.Itoa(rate), strconv.Itoa(count)}, a.Dirs(parent)...)...))
						var got tally
						for polled := start; !churn.Exited(); time.Sleep(50 * time.Millisecond) {
							if time.Since(polled) > 5*time.Second { // the agent keeps 2,000 records
								e.tally(t, &got)
								polled = time.Now()
							}
						}
						must(t, churn.Wait())
						elapsed := time.Since(start).Seconds()
						percent := 100 * (e.used(t) - agent).Seconds() / elapsed
						time.Sleep(2 * catchUp)

						e.tally(t, &got)
						off, target := 100*(got.seconds/(a.CPU(t, parent)-kernel).Seconds()-1), "-"
						if e.name == "jiffymon" {
							target = fmt.Sprintf("%d%%: %s", mostCPU, verdict(percent <= mostCPU))
							if got.records != count || got.complete != count || got.codes != count || math.Abs(off) > 0.2 {
								t.Errorf("of %d containers: %+v, and %+.2f%% off", count, got, off)
							}
						}
						of := func(n int) string { return fmt.Sprintf("%d of %d", n, count) }
						out.add(strconv.Itoa(beside), e.name, fmt.Sprintf("%.0f", float64(count)/elapsed), fmt.Sprintf("%.1f", percent),
							of(got.records), of(got.complete), of(got.codes), fmt.Sprintf("%+.2f%%", off), target)
					}
				})
			}
		})
	}
	out.print("Cgroups that are removed at once")
}

// A tally sums up the records of testdata/churn.c's containers.
type tally struct {
	records, complete int
	codes             int // that are right
	seconds           float64
	seq               uint64 // of the last
}

// tally adds the records that are new.
func (e *entrant) tally(t *testing.T, sum *tally) {
	t.Helper()
	for {
		var reply struct{ Finished []metric.Record }
		must(t, rig.GetJSON(fmt.Sprintf("%s/api/v1/finished?after=%d", strings.TrimSuffix(e.url, "/metrics"), sum.seq), &reply))
		if len(reply.Finished) == 0 {
			return
		}
		for _, rec := range reply.Finished {
			sum.seq = rec.Seq
			number, err := strconv.ParseInt(rec.ID, 16, 64)
			if err != nil {
				continue // an earlier contender's own cgroup
			}
			seconds, _ := rec.Metrics.CPUSeconds.Or(metric.Of(0)).Float()
			if sum.records, sum.seconds = sum.records+1, sum.seconds+seconds; rec.Complete {
				sum.complete++
			}
			if rec.Metrics.ExitCode == metric.Of(number%100) {
				sum.codes++
			}
		}
	}
}
